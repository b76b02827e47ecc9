"""The command line: `python -m skmlx run`, `info` and `warmup`."""

import argparse
import platform
import sys
from importlib.metadata import version

import skmlx
from skmlx._run import run
from skmlx._runtime import cache, devices, threads
from skmlx._warmup import families, warm_up


def print_info() -> None:
    files = cache.entries()
    facts = {
        "skmlx": skmlx.__version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: version(name) for name in ("scikit-learn", "numba", "numpy", "scipy")},
        "threads": threads.thread_count(None),
        "cache": f"{cache.directory()} ({len(files)} kernels, {sum(f.stat().st_size for f in files) / 1e6:.1f} MB)",
        "gpu": devices.describe_gpu(),
    }
    for name, fact in facts.items():
        print(f"{name:<13}{fact}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m skmlx")
    commands = parser.add_subparsers(dest="command", required=True)
    runner = commands.add_parser("run", help="run a script with skmlx's estimators in place of scikit-learn's")
    runner.add_argument("-m", action="store_true", dest="as_module", help="the script is the name of a module")
    runner.add_argument("script")
    runner.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the script as they are")
    commands.add_parser("info", help="print versions, threads, cache and GPU")
    warmup = commands.add_parser("warmup", help="compile the kernels into the cache ahead of use")
    warmup.add_argument("--only", nargs="+", choices=families(), default=families(), help="just these families")
    arguments = parser.parse_args()
    if arguments.command == "run":
        # argparse drops a `--` that follows the script's name, so take what follows it from the source.
        after_script = sys.argv.index(arguments.script, 2) + 1
        run(arguments.script, sys.argv[after_script:], as_module=arguments.as_module)
    elif arguments.command == "info":
        print_info()
    elif not cache.is_writable():
        parser.exit(1, f"Cannot write to {cache.directory()}. Set SKMLX_CACHE_DIR to a folder that you can write to.\n")
    else:
        for family in arguments.only:
            print(f"{family}: {warm_up(family):.1f} s", flush=True)


if __name__ == "__main__":
    main()
