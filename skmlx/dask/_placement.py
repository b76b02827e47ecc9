"""Bring each partition of X into a worker's memory, put its targets and weights beside it, and cut them for threads."""

import collections
import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Client, Future, wait

from skmlx.dask._host import Cut
from skmlx.dask._tables import Outline, as_partition, blocks_of, joined, outline, rows_between

SECONDS_BETWEEN_CHECKS = 0.25
_FEWEST_ROWS_FOR_A_THREAD = 4096


class WorkerLostError(RuntimeError):
    """A worker that held rows of a fit has died or left the cluster."""

    def __str__(self) -> str:
        return f"The Dask worker {self.args[0]} was lost, with its part of the fit. Nothing was fitted: run it again."


class Share(NamedTuple):
    """A worker's rows."""

    partitions: list[Future]
    cuts: list[Cut]
    n_threads: int


class _Table(NamedTuple):
    partitions: list[Any]  # futures; or the whole table, if the client holds it
    bounds: list[int]  # the global position of each partition's first row, and then the number of rows


def results_of(client: Client, futures: dict[str, Future]) -> dict[str, Any]:
    """Of tasks that are each tied to a worker, and so would wait for ever if it left."""
    while True:
        with contextlib.suppress(TimeoutError):
            wait(list(futures.values()), timeout=SECONDS_BETWEEN_CHECKS)
            return client.gather(futures)
        if lost := futures.keys() - client.nthreads().keys():
            raise WorkerLostError(lost.pop())


def _bounds(name: str, outlines: list[Outline]) -> list[int]:
    filled = [found for found in outlines if found.n_rows]
    if not filled:
        raise ValueError(f"{name} has no rows.")
    for found in filled:
        if found.form != filled[0].form:
            raise ValueError(f"The partitions of {name} differ: one is {filled[0].form}, and another {found.form}.")
    return [0, *itertools.accumulate(found.n_rows for found in outlines)]


def _persisted(client: Client, tables: dict[str, Any]) -> dict[str, _Table]:
    blocks = {name: blocks_of(table) for name, table in tables.items() if dask.is_dask_collection(table)}
    futures = iter(client.compute(list(itertools.chain(*blocks.values())), optimize_graph=False))
    partitions = {name: list(itertools.islice(futures, len(own))) for name, own in blocks.items()}
    outlines = client.gather({name: client.map(outline, own) for name, own in partitions.items()})
    for name in tables.keys() - partitions.keys():
        partitions[name] = [as_partition(tables[name])]
        outlines[name] = [outline(partitions[name][0])]
    return {name: _Table(partitions[name], _bounds(name, outlines[name])) for name in tables}


def _rows_for(client: Client, worker: str, table: _Table, start: int, stop: int) -> Future:
    """Rows by global position, which a worker can fetch."""
    if not isinstance(table.partitions[0], Future):
        try:
            return client.scatter([rows_between(table.partitions[0], start, stop)], [worker], hash=False)[0]
        except OSError as error:
            raise WorkerLostError(worker) from error
    first, last = np.searchsorted(table.bounds, [start, stop - 1], side="right") - 1
    if table.bounds[first : first + 2] == [start, stop]:
        return table.partitions[first]
    spans = zip(table.partitions[first : last + 1], itertools.pairwise(table.bounds[first:]), strict=False)
    parts = [
        client.submit(rows_between, part, max(start - low, 0), min(stop, high) - low) for part, (low, high) in spans
    ]
    return client.submit(joined, parts)


def _homes(client: Client, X: _Table, workers: Sequence[str]) -> list[str]:
    """The worker that has each partition; of several, the one with the fewest rows so far."""
    holders = client.who_has(X.partitions) if isinstance(X.partitions[0], Future) else {}
    homes, n_rows = [], collections.Counter[str]()
    for partition, size in zip(X.partitions, np.diff(X.bounds).tolist(), strict=True):
        candidates = [worker for worker in holders[partition.key] if worker in workers] if holders else []
        homes.append(min(candidates or workers, key=n_rows.__getitem__))
        n_rows[homes[-1]] += size
    return homes


def place(client: Client, tables: dict[str, Any], groups: list[list[str]], most_threads: int) -> dict[str, Share]:
    """Each worker's share. A group names an X, and the tables that have a row for each of its rows."""
    persisted, piece_numbers = _persisted(client, tables), itertools.count()
    # Only now, since an adaptive cluster starts its workers when it has tasks.
    shares = {worker: Share([], [], min(count, most_threads)) for worker, count in client.nthreads().items()}
    if not shares:
        raise WorkerLostError("that held the rows")
    for names in groups:
        X = persisted[names[0]]
        if len(set(counts := [persisted[name].bounds[-1] for name in names])) > 1:
            raise ValueError(f"Found input variables with inconsistent numbers of samples: {counts}, in {names}.")
        homes, sizes = np.array(_homes(client, X, list(shares)), object), np.diff(X.bounds)
        for worker, (start, stop) in zip(homes, itertools.pairwise(X.bounds), strict=True):
            if start == stop:
                continue
            partitions, cuts, n_threads = shares[worker]
            # Partitions stay whole, unless a worker has too few to keep its threads busy.
            most_rows = max(_FEWEST_ROWS_FOR_A_THREAD, sizes[homes == worker].sum() / (2 * n_threads - 1))
            edges = np.linspace(0, stop - start, math.ceil((stop - start) / most_rows) + 1).astype(int).tolist()
            for span in itertools.pairwise(edges):
                piece = next(piece_numbers)
                cuts += [Cut(name, piece, len(partitions) + i, *span) for i, name in enumerate(names)]
            partitions += [_rows_for(client, worker, persisted[name], start, stop) for name in names]
    return {worker: share for worker, share in shares.items() if share.cuts}
