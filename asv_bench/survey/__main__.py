"""Time skmlx beside its peers through every way in, and print the peer's time over ours, worst first.

python -m asv_bench.survey --subject KMeans PCA --way fit --size small
python -m asv_bench.survey --row KMeans/predict/polars/large/k-60/wide --other-peers
python -m asv_bench.survey --output survey.jsonl --memory   # also fills the kernel cache
python -m asv_bench.survey --output survey.jsonl --budget 0.02
"""

import argparse
import itertools
import json
import time
import warnings
from pathlib import Path

from ..benchmarks.common import settle
from . import cells, measure
from .cells import Cell
from .counterparts import find
from .report import report
from .subjects import SUBJECTS

OTHER_PEERS = ["sklearnex", "skglm"]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for factor in Cell._fields:
        parser.add_argument(f"--{factor}", nargs="+", help=f"only the planned rows with this {factor}")
    parser.add_argument("--row", nargs="+", help="exactly these rows, planned or not")
    parser.add_argument("--other-peers", action="store_true", help=f"also {' and '.join(OTHER_PEERS)}")
    parser.add_argument("--budget", type=float, default=0.3, help="seconds for which to repeat each call")
    parser.add_argument("--memory", action="store_true", help="measure skmlx's peak memory instead of times")
    parser.add_argument("--output", type=Path, help="keep the records here, and skip those that it already has")
    parser.add_argument("--stop-after", type=float, default=float("inf"), help="seconds; 0 only prints the records")
    return parser.parse_args()


def chosen_cells(arguments):
    if arguments.row:
        return [Cell(*row.split("/")) for row in arguments.row]
    filters = {factor: wanted for factor in Cell._fields if (wanted := getattr(arguments, factor))}
    planned = itertools.chain.from_iterable(map(cells.plan, arguments.subject or SUBJECTS))
    return [cell for cell in planned if all(getattr(cell, factor) in wanted for factor, wanted in filters.items())]


def observe(cell, library, arguments):
    try:
        calls = {n_jobs: cells.call_of(cell, library, n_jobs) for n_jobs in cells.thread_settings(cell, library)}
        if not all(calls.values()):
            return {}
        if arguments.memory:
            return {"bytes": measure.peak_bytes(calls[None])}
        min_calls = 1 + (cell.size == "small")  # these come first, and would otherwise pay for lazy imports
        times = {n_jobs: measure.best_seconds(call, arguments.budget, min_calls) for n_jobs, call in calls.items()}
        fastest = min(times, key=times.get)
        return {"seconds": times[fastest], "quality": cells.quality(cell, library, fastest)}
    except Exception as error:  # one failure must not cost the other rows
        return {"error": f"{type(error).__name__}: {error}".splitlines()[0][:120]}


def survey(chosen, done, arguments):
    """Each library takes all of a subject's rows in one turn, so that its idle threads rarely need waiting for."""
    deadline = time.monotonic() + arguments.stop_after
    for name, adjacent in itertools.groupby(chosen, key=lambda cell: cell.subject):
        group, peers = list(adjacent), [SUBJECTS[name].peer, *OTHER_PEERS * arguments.other_peers]
        for library in ["skmlx", *([] if arguments.memory else filter(None, peers))]:
            waiting = [cell for cell in group if (str(cell), library, arguments.memory) not in done]
            if not waiting or time.monotonic() >= deadline or not find(library, name):
                continue
            settle()
            for cell in itertools.takewhile(lambda _: time.monotonic() < deadline, waiting):
                key = {"row": str(cell), "library": library, "memory": arguments.memory}
                yield key | observe(cell, library, arguments)


def main():
    arguments = parse_arguments()
    warnings.simplefilter("ignore")  # few of these fits run to convergence
    output, chosen = arguments.output, chosen_cells(arguments)
    records = list(map(json.loads, output.read_text().splitlines())) if output and output.exists() else []
    for record in survey(chosen, {(old["row"], old["library"], old["memory"]) for old in records}, arguments):
        records.append(record)
        if output:
            with output.open("a") as file:
                print(json.dumps(record), file=file)
    rows = set(map(str, chosen))
    print(report([record for record in records if record["row"] in rows]))


if __name__ == "__main__":
    main()
