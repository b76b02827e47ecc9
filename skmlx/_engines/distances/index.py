"""What every search shares: chunks of queries on threads, and the two reductions over blocks of distances."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.distances import long_heaps
from skmlx._engines.distances.blocks import LANES, distance_blocks
from skmlx._math import heaps
from skmlx._math.distances import Formula
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import prefetch, trailing_zeros
from skmlx._runtime.jit import Array, inline, kernel, readonly
from skmlx._runtime.threads import run_chunks

_LEAST_TASK_NANOSECONDS = 100_000  # below this, waking a thread costs more than it saves
_FIRST_LINE = np.arange(1)


class Pairs(NamedTuple):
    """Queries and rows that lie close together, with their reduced distances."""

    queries: Array
    rows: Array
    values: Array

    @staticmethod
    def join(parts: list["Pairs"]) -> "Pairs":
        return Pairs(*map(np.concatenate, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]

    def take(self, which: Array) -> "Pairs":
        return Pairs(self.queries[which], self.rows[which], self.values[which])


def new_heaps(n_queries: int, k: int) -> tuple[Array, Array]:
    return np.full((n_queries, k), np.inf), np.full((n_queries, k), heaps.NO_ROW)


@inline
def lanes_within(values: Array, first: int, limit: float) -> np.uint64:
    """A bit for each of `LANES` values that is at most `limit`."""
    return simd.mask_bits(simd.load(values, first, LANES) <= simd.splat(limit, LANES))


@kernel
def offer_block(block: Array, start: int, values: Array, rows: Array) -> None:
    """Offer block[q, r], as row `start + r`, to the heap of each query q."""
    width = block.shape[1]
    for q in range(len(block)):
        line, best_values, best_rows = block[q], values[q], rows[q]
        for first in range(0, width, LANES):
            whole = first + LANES <= width
            hits = lanes_within(line, first, best_values[0]) if whole else np.uint64((1 << (width - first)) - 1)
            while hits:
                row = first + trailing_zeros(hits)
                heaps.offer(best_values, best_rows, line[row], start + row)
                hits &= hits - np.uint64(1)


@kernel
def offer_pairs(pairs: Pairs, values: Array, rows: Array) -> None:
    for pair in range(len(pairs.rows)):
        q = pairs.queries[pair]
        heaps.offer(values[q], rows[q], pairs.values[pair], pairs.rows[pair])


@inline
def write_sorted(values: Array, rows: Array, out_values: Array, out_rows: Array) -> None:
    for slot in range(len(out_rows)):
        out_values[slot], out_rows[slot] = values[slot], rows[slot]
    heaps.sort(out_values, out_rows)


@kernel
def _deliver(values: Array, rows: Array, queries: Array, out_values: Array, out_rows: Array) -> None:
    """Write the heaps of some queries, sorted."""
    k = out_rows.shape[1]
    for i, q in enumerate(queries):
        prefetch(out_values, queries[min(i + 8, len(queries) - 1)] * k)
        prefetch(out_rows, queries[min(i + 8, len(queries) - 1)] * k)
        write_sorted(values[i], rows[i], out_values[q], out_rows[q])


class Index:
    """An exact search among fixed rows. Distances are reduced ones, and ties go to the lowest row.

    Only a search among sparse rows takes sparse queries.
    A subclass supplies `_blocks`, or replaces the methods that consume them.
    """

    n_rows: int
    query_nanoseconds: float  # a rough cost, to size tasks and to choose between searches
    largest_chunk = 128

    def nearest(self, queries: Any, k: int, n_threads: int) -> tuple[Array, Array]:
        """The distances and the numbers of each query's k nearest rows, nearest first. k is at most `n_rows`."""
        n_queries = queries.shape[0]
        values, rows = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)
        if n_queries == 1:
            self._answer(values, rows, queries, _FIRST_LINE)
        else:
            self._run(functools.partial(self._answer, values, rows), queries, self._threads(n_threads))
        return values, rows

    def _answer(self, values: Array, rows: Array, queries: Any, lines: Array) -> object:
        """Write the neighbours of some queries to their lines of the result."""
        deliver = _deliver if rows.shape[1] < long_heaps.SHORTEST else long_heaps.deliver
        return deliver(*self._nearest(queries, rows.shape[1]), lines, values, rows)

    def within(self, queries: Any, limits: Array, n_threads: int) -> Pairs:
        """The pairs no farther apart than the query's limit, ordered by query and then by row."""

        def search(start: int, stop: int) -> Pairs:
            found = self._within(queries[start:stop], limits[start:stop])
            found = found.take(np.argsort(found.queries * self.n_rows + found.rows))
            return found._replace(queries=found.queries + start)

        n_threads = self._threads(n_threads)
        return Pairs.join(run_chunks(search, len(limits), self._chunk(len(limits), n_threads), n_threads))

    def _threads(self, n_threads: int) -> int:
        return n_threads

    def _chunk(self, n_queries: int, n_threads: int) -> int:
        worthwhile = int(_LEAST_TASK_NANOSECONDS / self.query_nanoseconds) + 1
        rounds = -(-n_queries // (n_threads * max(self.largest_chunk, 4 * worthwhile)))
        return max(worthwhile, -(-n_queries // (n_threads * rounds)))

    def _run(self, search: Any, queries: Any, n_threads: int) -> None:
        """Call `search` with batches that between them cover the queries, and with the queries' numbers."""
        n_queries = queries.shape[0]
        chunk = self._chunk(n_queries, n_threads)
        run_chunks(lambda start, stop: search(queries[start:stop], np.arange(start, stop)), n_queries, chunk, n_threads)

    def _blocks(self, queries: Any, k: int, limits: Array | None) -> Iterator[tuple[int, Array]]:
        """As `distance_blocks`. An entry outside the k nearest, or past the limit, need only show that it is."""
        raise NotImplementedError

    def _nearest(self, queries: Any, k: int) -> tuple[Array, Array]:
        values, rows = new_heaps(queries.shape[0], k)
        for start, block in self._blocks(queries, k, None):
            if not start and long_heaps.SHORTEST <= k <= block.shape[1] // 2:
                long_heaps.bound(readonly(block), values)
            offer_block(readonly(block), start, values, rows)
        return values, rows

    def _within(self, queries: Any, limits: Array) -> Pairs:
        parts = []
        for start, block in self._blocks(queries, 0, limits):
            close = np.flatnonzero(block <= limits[:, None])
            found, rows = np.divmod(close, block.shape[1])
            parts.append(Pairs(found, start + rows, block.take(close)))
        return Pairs.join(parts)


class BruteIndex(Index):
    """Every distance, in float64."""

    def __init__(self, formula: Formula, X: Array) -> None:
        self.formula, self.X, self.n_rows = formula, readonly(np.ascontiguousarray(X)), len(X)
        self.query_nanoseconds = self.cost(*X.shape)

    @staticmethod
    def cost(n_rows: int, n_features: int) -> float:
        return 200 + n_rows * (0.6 + 0.08 * n_features)

    def _blocks(self, queries: Any, k: int, limits: Array | None) -> Iterator[tuple[int, Array]]:
        return distance_blocks(self.formula, queries, self.X)
