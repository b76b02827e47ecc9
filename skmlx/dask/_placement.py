"""Bring each partition of X into a worker's memory, put its targets and weights beside it, and cut them for threads."""

import bisect
import collections
import contextlib
import itertools
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from dask.highlevelgraph import HighLevelGraph
from distributed import Client, Future

from skmlx.dask._host import Cut
from skmlx.dask._tables import Outline, as_partition, blocks_of, is_spread, joined, outline, rows_between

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
            for future in futures.values():
                future.exception(timeout=SECONDS_BETWEEN_CHECKS)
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


def _computed(client: Client, tables: dict[str, Any]) -> dict[str, list[Future]]:
    """The futures of each table's partitions."""
    blocks = [blocks_of(table) for table in tables.values()]
    # Each block carries its table's whole graph, which `client.compute` would handle once for each of them.
    graph = HighLevelGraph.merge(*(own[0].dask for own in blocks))
    futures = client.get(graph, [[block.key for block in own] for own in blocks], sync=False)
    return dict(zip(tables, futures, strict=True))


def _persisted(client: Client, tables: dict[str, Any]) -> dict[str, _Table]:
    partitions = _computed(client, {name: table for name, table in tables.items() if is_spread(table)})
    outlines = client.gather({name: client.map(outline, own) for name, own in partitions.items()})
    for name in tables.keys() - partitions.keys():
        partitions[name] = [as_partition(tables[name])]
        outlines[name] = [outline(partitions[name][0])]
    return {name: _Table(partitions[name], _bounds(name, outlines[name])) for name in tables}


def _rows_between(client: Client, table: _Table, start: int, stop: int) -> Future:
    first, last = (bisect.bisect_right(table.bounds, row) - 1 for row in (start, stop - 1))
    if table.bounds[first : first + 2] == [start, stop]:
        return table.partitions[first]
    spans = zip(table.partitions[first : last + 1], itertools.pairwise(table.bounds[first : last + 2]), strict=True)
    parts = [
        client.submit(rows_between, part, max(start - low, 0), min(stop, high) - low) for part, (low, high) in spans
    ]
    return client.submit(joined, parts)


def _rows_for(client: Client, worker: str, table: _Table, spans: list[tuple[int, int]]) -> list[Future]:
    """Rows by global position, which a worker can fetch."""
    if isinstance(table.partitions[0], Future):
        return [_rows_between(client, table, *span) for span in spans]
    try:
        return client.scatter([rows_between(table.partitions[0], *span) for span in spans], [worker], hash=False)
    except OSError as error:
        raise WorkerLostError(worker) from error


def _spans_by_worker(client: Client, X: _Table, workers: Collection[str]) -> dict[str, list[tuple[int, int]]]:
    """The rows of each worker's partitions. Of several workers that have one, it goes to that with the fewest rows."""
    holders = client.who_has(X.partitions) if isinstance(X.partitions[0], Future) else {}
    spans, n_rows = collections.defaultdict(list), collections.Counter[str]()
    for partition, (start, stop) in zip(X.partitions, itertools.pairwise(X.bounds), strict=True):
        if start < stop:
            candidates = [worker for worker in holders[partition.key] if worker in workers] if holders else []
            spans[home := min(candidates or workers, key=n_rows.__getitem__)].append((start, stop))
            n_rows[home] += stop - start
    return spans


def place(client: Client, tables: dict[str, Any], groups: list[list[str]], most_threads: int) -> dict[str, Share]:
    """Each worker's share. A group names an X, and the tables that have a row for each of its rows."""
    persisted = _persisted(client, tables)
    # Only now, since an adaptive cluster starts its workers when it has tasks.
    shares = {worker: Share([], [], min(count, most_threads)) for worker, count in client.nthreads().items()}
    if not shares:
        raise WorkerLostError("that held the rows")
    n_earlier = 0  # rows of the earlier groups, so that all pieces have their own numbers
    for names in groups:
        if len(set(counts := [persisted[name].bounds[-1] for name in names])) > 1:
            raise ValueError(f"Found input variables with inconsistent numbers of samples: {counts}, in {names}.")
        for worker, spans in _spans_by_worker(client, persisted[names[0]], shares).items():
            partitions, cuts, n_threads = shares[worker]
            pieces = _pieces(spans, n_threads)
            for name in names:
                cuts += [Cut(name, n_earlier + first, len(partitions) + i, *span) for first, i, span in pieces]
                partitions += _rows_for(client, worker, persisted[name], spans)
        n_earlier += counts[0]
    return {worker: share for worker, share in shares.items() if share.cuts}


def _pieces(spans: list[tuple[int, int]], n_threads: int) -> list[tuple[int, int, tuple[int, int]]]:
    """For each piece: the global position of its first row, its partition, and its rows in that.

    Partitions stay whole, unless a worker has too few to keep its threads busy.
    """
    most_rows = max(_FEWEST_ROWS_FOR_A_THREAD, sum(stop - start for start, stop in spans) / (2 * n_threads - 1))
    pieces = []
    for i, (start, stop) in enumerate(spans):
        edges = np.linspace(0, stop - start, math.ceil((stop - start) / most_rows) + 1).astype(int).tolist()
        pieces += [(start + low, i, (low, high)) for low, high in itertools.pairwise(edges)]
    return pieces
