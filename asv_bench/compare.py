"""Run asv benchmarks in this process and print the fastest peer's time over ours.

python asv_bench/compare.py boosting.BoostingFit --cases adult wide --libraries skmlx xgboost
"""

import argparse
import contextlib
import importlib
import inspect
import itertools

from survey.measure import warm_seconds


def best_seconds(method, case, library, repeats):
    number = getattr(method, "number", 1)

    def calls():
        for _ in range(number):
            method(case, library)

    return min(itertools.islice(warm_seconds(calls), repeats)) / number


def run(benchmark, case, library, repeats):
    """Each method's name and result, with the hooks that asv would call."""
    benchmark.setup(case, library)
    for name in dir(benchmark):
        if not name.startswith(("time_", "track_")) or name == "track_memory":  # that needs a process of its own
            continue
        method = getattr(benchmark, name)
        if setup := getattr(method, "setup", None):
            setup(case, library)
        yield name, best_seconds(method, case, library, repeats) if name.startswith("time_") else method(case, library)
        if teardown := getattr(method, "teardown", None):
            teardown(case, library)


def measure(benchmark_class, case, libraries, repeats):
    """{method name: {library: result}}"""
    results = {}
    for library in libraries:
        with contextlib.suppress(NotImplementedError):
            for name, result in run(benchmark_class(), case, library, repeats):
                results.setdefault(name, {})[library] = result
    return results


def compare(benchmark_class, cases, libraries, repeats):
    for case in benchmark_class.params[0]:
        if cases and case not in cases:
            continue
        for name, results in measure(benchmark_class, case, libraries or benchmark_class.params[1], repeats).items():
            line = "  ".join(f"{library} {result:.4g}" for library, result in results.items())
            peers = [result for library, result in results.items() if library != "skmlx"]
            if name.startswith("time_") and peers and "skmlx" in results:
                line += f"  => {min(peers) / results['skmlx']:.2f}x"
            print(f"{case:<22} {name:<16} {line}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", help="a module under asv_bench/benchmarks, or module.Class")
    parser.add_argument("--cases", nargs="+")
    parser.add_argument("--libraries", nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    path, _, wanted = arguments.benchmark.partition(".")
    module = importlib.import_module(f"benchmarks.{path}")
    for name, found in inspect.getmembers(module, inspect.isclass):
        if name == wanted or (not wanted and found.__module__ == module.__name__ and hasattr(found, "params")):
            compare(found, arguments.cases, arguments.libraries, arguments.repeats)


if __name__ == "__main__":
    main()
