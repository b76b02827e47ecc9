"""Brute force on the GPU.

The rows come in scattered order, in rounds that at most quadruple the number seen, so that few of a round's rows
beat a query's k-th best so far. One kernel lists those, and another offers them to the query's heap.

For Euclidean distances and their kin the rounds run on float16 scores, as `screened` does on the CPU: the heap
holds upper bounds, and only the final shortlist is measured. A query whose list overflows gets the plain rounds.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.distances import cuda_codes
from skmlx._engines.distances.codes import scattered
from skmlx._engines.distances.cuda_codes import PULLED, aligned, launch_over, on_card
from skmlx._engines.distances.index import Index, Pairs
from skmlx._engines.distances.metrics import Metric, normalise, unchanged, unit_rows
from skmlx._engines.distances.screened import power_of
from skmlx._math import heaps
from skmlx._math.distances import Cosine, Formula, reduced_distance
from skmlx._runtime import cuda as gpu
from skmlx._runtime.cuda import DeviceArray, cuda
from skmlx._runtime.devices import is_device_array, to_host
from skmlx._runtime.jit import Array

_MOST_SCORES, _MOST_LISTED, _MOST_QUERIES = 2**30, 2**25, 2**15
_TIES = 500  # further room in a shortlist, for rows that the scores cannot tell apart
_CLOSED = -1.0  # the limit of a query whose list has overflowed
_LOADS = 8  # in flight in each thread
_ONE = np.uint64(1)
_SIGNS, _EACH_HALF = np.uint64(0x8000_8000_8000_8000), np.uint64(0x0001_0001_0001_0001)


class _Heaps(NamedTuple):
    values: DeviceArray  # (queries, k)
    rows: DeviceArray


class _Lists(NamedTuple):
    values: DeviceArray  # (queries, capacity): reduced distances, or scores
    rows: DeviceArray  # or slots in the table
    counts: DeviceArray  # past the capacity, the list has overflowed


@gpu.device_function
def _append(lists: _Lists, q: int, value: float, row: int) -> None:
    place = cuda.atomic.add(lists.counts, q, 1)
    if place < lists.rows.shape[1]:
        lists.values[q, place], lists.rows[q, place] = value, row


@gpu.kernel
def _collect(formula: Formula, queries: Any, X: DeviceArray, rows: DeviceArray, best: _Heaps, lists: _Lists) -> None:
    """Neighbouring threads share a row, so the queries should be in Fortran order."""
    for pair in range(cuda.grid(1), len(queries) * len(rows), cuda.gridsize(1)):
        q, row = pair % len(queries), rows[pair // len(queries)]
        value = reduced_distance(formula, queries[q], X[row])
        if heaps.precedes(value, row, best.values[q, 0], best.rows[q, 0]):
            _append(lists, q, value, row)


@gpu.kernel
def _merge(formula: Formula, queries: Any, X: DeviceArray, rows: DeviceArray, best: _Heaps, lists: _Lists) -> None:
    for q in range(cuda.grid(1), len(queries), cuda.gridsize(1)):
        if lists.counts[q] <= lists.rows.shape[1]:
            for place in range(lists.counts[q]):
                heaps.offer(best.values[q], best.rows[q], lists.values[q, place], lists.rows[q, place])
        else:  # the order of the rows was most unlucky
            for row in rows:
                heaps.offer(best.values[q], best.rows[q], reduced_distance(formula, queries[q], X[row]), row)
        lists.counts[q] = 0


@gpu.kernel
def _sort(best: _Heaps) -> None:
    for q in range(cuda.grid(1), len(best.rows), cuda.gridsize(1)):
        heaps.sort(best.values[q], best.rows[q])


@gpu.device_function
def _under(word: np.uint64, limit: np.uint64) -> np.uint64:
    """The sign bit of each of a word's four float16 that is negative or within the limit. They order as integers."""
    return ((limit | _SIGNS) - (word & ~_SIGNS) | word) & _SIGNS


@gpu.kernel(max_threads=256)
def _shortlist(scores: Any, words: DeviceArray, start: int, n_rows: int, limits: DeviceArray, lists: _Lists) -> None:
    """A block takes a query. `words` and `limits` are the scores, four at a time, and their limits, as bits."""
    n_words, width = np.uint64(words.shape[1]), np.uint64(cuda.blockDim.x)
    for q in range(cuda.blockIdx.x, len(limits), cuda.gridDim.x):
        line, limit, first = words[q], np.uint64(limits[q]) * _EACH_HALF, np.uint64(cuda.threadIdx.x)
        while first < n_words and not limit & _SIGNS:
            hits = np.uint64(0)
            for step in range(_LOADS):
                word = line[min(first + np.uint64(step) * width, n_words - _ONE)]
                hits |= _under(word, limit) >> np.uint64(15 - step)
            while hits:
                bit = np.int64(cuda.popc(~hits & (hits - _ONE)))  # the simulator has `ffs` for 32 bits only
                hits &= hits - _ONE
                column = 4 * (np.int64(first) + bit % 16 * np.int64(width)) + bit // 16
                if column < scores.shape[1] and start + column < n_rows:
                    _append(lists, q, np.float64(scores[q, column]), start + column)
            first += np.uint64(_LOADS) * width


@gpu.kernel
def _tighten(facts: Any, row_facts: Any, n_features: int, start: int, best: _Heaps, lists: _Lists, limits: Any) -> None:
    """Offer the upper bounds of slots from `start` on, lower the limits to match, and prune the lists."""
    for q in range(cuda.grid(1), len(limits), cuda.gridsize(1)):
        count, kept, margins = lists.counts[q], 0, cuda_codes.margins_of(facts[q], n_features, np.inf)
        if count > lists.rows.shape[1]:
            limits[q] = _CLOSED
            continue
        for place in range(count):
            slot = lists.rows[q, place]
            if slot >= start:
                ceiling = cuda_codes.distance_at_most(lists.values[q, place], margins)
                heaps.offer(best.values[q], best.rows[q], ceiling + facts[q, PULLED] + row_facts[slot, PULLED], slot)
        limit = cuda_codes.score_at_most(best.values[q, 0], margins)
        for place in range(count):
            score, slot = lists.values[q, place], lists.rows[q, place]
            if score <= limit:
                lists.values[q, kept], lists.rows[q, kept], kept = score, slot, kept + 1
        lists.counts[q], limits[q] = kept, limit  # rounding is monotone, so the float16 limit loses no score


@gpu.kernel
def _measure(formula: Formula, queries: Any, X: DeviceArray, order: DeviceArray, lists: _Lists) -> None:
    """Turn the lists' scores and slots into distances and rows. A block takes a query."""
    for q in range(cuda.blockIdx.x, len(queries), cuda.gridDim.x):
        for place in range(cuda.threadIdx.x, lists.counts[q], cuda.blockDim.x):
            row = order[lists.rows[q, place]]
            lists.values[q, place], lists.rows[q, place] = reduced_distance(formula, queries[q], X[row]), row


@gpu.kernel
def _normalise(X: DeviceArray) -> None:
    for row in range(cuda.grid(1), len(X), cuda.gridsize(1)):
        normalise(X[row])


def _unit_rows(X: Any) -> DeviceArray:
    X = on_card(X).astype(np.float64)
    launch_over(_normalise, len(X), X)
    return X


def for_gpu(metric: Metric) -> Metric:
    """The metric, with an `embed` that takes device arrays too, and gives the bits that it does on the CPU."""
    if metric.embed is unchanged:
        return metric
    return metric._replace(embed=_unit_rows if metric.embed is unit_rows else lambda X: metric.embed(to_host(X)))


def require_room(metric: Metric, X: Any) -> None:
    is_there = is_device_array(X) and X.flags.c_contiguous
    entry_bytes = 2 + X.dtype.itemsize * (not is_there) + 8 * (metric.embed is not unchanged)
    gpu.require_memory(len(X) * (40 + X.shape[1] * entry_bytes), "Searching these rows")


def _new_heaps(n_queries: int, k: int) -> _Heaps:
    return _Heaps(gpu.arrays().full((n_queries, k), np.inf), gpu.arrays().full((n_queries, k), heaps.NO_ROW))


def _capacity(k: int) -> int:
    return 8 * k + 120  # a round adds about 3k


def _new_lists(n_queries: int, capacity: int) -> _Lists:
    xp, shape = gpu.arrays(), (n_queries, capacity)
    return _Lists(xp.empty(shape), xp.empty(shape, np.int64), xp.zeros(n_queries, np.int32))


class CudaIndex(Index):
    def __init__(self, formula: Any, X: Any) -> None:
        self._X, self.n_rows = on_card(X), len(X)
        self._formula = type(formula)(*(gpu.to_device(part) if np.ndim(part) else part for part in formula))
        self._order, self._is_screened = scattered(len(X), len(X), gpu.arrays()), power_of(formula) == 2
        if self._is_screened:
            self._grid = cuda_codes.half_grid(self._X, getattr(formula, "weights", None))
            self._table = self._encode(self._X, self._order, is_query=False)
        self._most_scores = min(_MOST_SCORES, gpu.free_bytes() // 8)

    def _encode(self, X: DeviceArray, rows: DeviceArray, *, is_query: bool) -> cuda_codes.HalfCodes:
        encoded = cuda_codes.encode(self._grid, X, rows, is_query=is_query)
        if isinstance(self._formula, Cosine):  # a zero row is farther from the others than its position suggests
            encoded.facts[:, PULLED] += np.where(X.any(axis=1)[rows], 0, np.inf)
        return encoded

    def nearest(self, queries: Any, k: int, n_threads: int) -> tuple[Array, Array]:
        values, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        step = max(1, min(_MOST_QUERIES, _MOST_LISTED // (_capacity(k) + _TIES)))
        for start in range(0, len(rows), step):
            span = slice(start, start + step)
            batch = on_card(queries[span]).astype(np.float64, copy=False)
            best = self._screened(batch, k) if self._is_screened else self._plain(batch, k)
            launch_over(_sort, len(batch), best)
            values[span], rows[span] = to_host(best.values), to_host(best.rows)
        return values, rows

    def within(self, queries: Any, limits: Array, n_threads: int) -> Pairs:
        raise ValueError("device='cuda' has no radius queries. Set device='cpu' for those.")

    def _rounds(self, k: int, longest: int) -> Iterator[slice]:
        start, stop = 0, min(longest, aligned(4 * k + 100))
        while start < self.n_rows:
            yield slice(start, stop)
            start, stop = stop, stop + min(longest, 3 * stop)

    def _plain(self, queries: DeviceArray, k: int) -> _Heaps:
        best, lists, queries = _new_heaps(len(queries), k), _new_lists(len(queries), _capacity(k)), queries.copy("F")
        for span in self._rounds(k, self.n_rows):
            rows = self._order[span]
            launch_over(_collect, len(queries) * len(rows), self._formula, queries, self._X, rows, best, lists)
            launch_over(_merge, len(queries), self._formula, queries, self._X, rows, best, lists)
        return best

    def _screened(self, queries: DeviceArray, k: int) -> _Heaps:
        xp, table, (n_queries, n_features) = gpu.arrays(), self._table, queries.shape
        encoded = self._encode(queries, xp.arange(n_queries), is_query=True)
        ceilings, lists = _new_heaps(n_queries, k), _new_lists(n_queries, _capacity(k) + _TIES)
        longest = aligned(min(self.n_rows, self._most_scores // aligned(n_queries) + 1))
        space, limits = xp.empty(aligned(n_queries) * longest, np.float16), xp.full(n_queries, np.inf, np.float16)
        block_each = gpu.blocks(n_queries, 1, per_processor=256), gpu.threads(128)
        for span in self._rounds(k, longest):
            scores = cuda_codes.scores(encoded.values, table.values[span], space)
            _shortlist[block_each](
                scores, scores.view(np.uint64), span.start, self.n_rows, limits.view(np.uint16), lists
            )
            launch_over(
                _tighten, n_queries, encoded.facts, table.facts, n_features, span.start, ceilings, lists, limits
            )
        best, overflowed = _new_heaps(n_queries, k), xp.flatnonzero(limits < 0)
        lists.counts[overflowed] = 0
        _measure[block_each](self._formula, queries, self._X, self._order, lists)
        launch_over(_merge, n_queries, self._formula, queries, self._X, self._order, best, lists)
        if len(overflowed):
            best.values[overflowed], best.rows[overflowed] = self._plain(queries[overflowed], k)
        return best
