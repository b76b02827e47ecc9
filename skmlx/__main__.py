"""The command line: `python -m skmlx info` and `python -m skmlx warmup`."""

import argparse
import platform
from importlib.metadata import version

import skmlx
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
    commands.add_parser("info", help="print versions, threads, cache and GPU")
    warmup = commands.add_parser("warmup", help="compile the kernels into the cache ahead of use")
    warmup.add_argument("--only", nargs="+", choices=families(), default=families(), help="just these families")
    arguments = parser.parse_args()
    if arguments.command == "info":
        print_info()
    elif not cache.is_writable():
        parser.exit(1, f"Cannot write to {cache.directory()}. Set SKMLX_CACHE_DIR to a folder that you can write to.\n")
    else:
        for family in arguments.only:
            print(f"{family}: {warm_up(family):.1f} s", flush=True)


if __name__ == "__main__":
    main()
