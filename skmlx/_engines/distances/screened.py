"""Brute force for Euclidean, cosine and Manhattan distances: 16-bit scores pick a shortlist, float64 settles it.

The shortlist holds every row whose lower bound is within the k-th smallest upper bound, so nothing is missed.
A query whose shortlist overflows, because the grid is too coarse for its neighbourhood, gets the plain search.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.distances import codes, manhattan_codes
from skmlx._engines.distances.blocks import LANES, as_queries
from skmlx._engines.distances.index import BruteIndex, Pairs, new_heaps, offer_pairs
from skmlx._engines.distances.stages import Stages, running_norms, stage_order, staged
from skmlx._math import lane_heaps
from skmlx._math.distances import Cosine, Euclidean, Formula, Manhattan, add_term, finish
from skmlx._math.lane_heaps import HEAP_LANES
from skmlx._math.selection import split_at_rank
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import prefetch, trailing_zeros
from skmlx._runtime.jit import Array, helper, inline, kernel
from skmlx._runtime.threads import run_chunks

_OVERFLOWED = -1
_CLOSED = np.iinfo(np.int32).min  # a limit that no score is below
_L1_BYTES = 2**14


def power_of(formula: Formula) -> Any:
    """The p for which the formula orders rows as a weighted Minkowski distance does, if it has one."""
    powers: dict[type, int] = {Euclidean: 2, Cosine: 2, Manhattan: 1}
    return powers.get(type(formula)) or getattr(formula, "p", None)


def can_screen(formula: Formula) -> bool:
    return power_of(formula) in (1, 2)


@helper
def _prune(shortlist: Array, count: int, limit: int) -> int:
    kept = 0
    for entry in range(count):
        score, slot = shortlist[entry, 0], shortlist[entry, 1]
        shortlist[kept, 0], shortlist[kept, 1] = score, slot
        kept += score < limit
    return kept


class _Ceilings(NamedTuple):
    """The k least upper bounds of each query: `lane_heaps`, or for larger k a list that is thinned when it is full."""

    k: int
    values: Array
    counts: Array
    spare: Array

    @staticmethod
    def empty(n_queries: int, k: int) -> "_Ceilings":
        values = np.full((n_queries, HEAP_LANES if k <= HEAP_LANES else 3 * k // 2), np.inf)
        values[:, k:HEAP_LANES] = -np.inf
        return _Ceilings(k, values, np.zeros(n_queries, np.int64), np.empty(values.shape[1], np.int64))


@helper
def _thin(values: Array, spare: Array, k: int) -> float:
    """Move the k least to the front, and return the greatest of them."""
    split_at_rank(values, spare, k)
    greatest = 0.0
    for value in values[:k]:
        greatest = max(greatest, value)
    return greatest


@inline
def _offer(ceilings: _Ceilings, q: int, ceiling: float) -> float:
    """Returns a distance that k rows are within, or infinity if there is no news."""
    values = ceilings.values[q]
    if ceilings.k <= HEAP_LANES:
        simd.store(values, 0, lane_heaps.offer_value(simd.load(values, 0, HEAP_LANES), ceiling))
        return values[0]
    values[ceilings.counts[q]] = ceiling
    ceilings.counts[q] += 1
    if ceilings.counts[q] < len(values):
        return np.inf
    ceilings.counts[q] = ceilings.k
    return _thin(values, ceilings.spare, ceilings.k)


@functools.cache
def _shortlister(space: Any) -> Any:
    """The screening kernel for `codes` or for `manhattan_codes`."""
    score_in_stages = staged(space.score_tile)

    def shortlist(
        table: codes.Table,
        queries: codes.Codes,
        stages: Stages,
        reach: Array,
        ceilings: _Ceilings,
        limits: Array,
        scores: Array,
        shortlists: Array,
        counts: Array,
    ) -> None:
        """Write shortlists[q, :counts[q]]: the (score, slot) of each row that may be within reach[q] grid units.

        The ceilings shorten the reach as rows are found, unless their k is zero.
        `limits` (a multiple of four long, all `_CLOSED`) and `scores` (a tile) are scratch.
        """
        panels, pairs, norms = table.panels, queries.pairs, queries.norms
        n_panels, n_pairs, _ = panels.shape
        last, capacity, slack = len(pairs) - 1, shortlists.shape[1], space.slack(n_pairs)
        for q in range(len(pairs)):
            limits[q] = space.score_limit(reach[q], norms[q], slack)
        step = max(1, _L1_BYTES // (4 * LANES * n_pairs))
        lines_a_tile = min(16, 4 * step * n_pairs // len(pairs) + 1)  # between them, the tiles fetch the next block
        for block in range(0, n_panels, step):
            for tile in range(0, len(pairs), 4):
                ahead = (block + step) * n_pairs + tile // 4 * lines_a_tile
                for line in range(ahead, ahead + lines_a_tile):
                    prefetch(panels, line * LANES)
                a, b = pairs[tile], pairs[min(tile + 1, last)]
                c, d = pairs[min(tile + 2, last)], pairs[min(tile + 3, last)]
                for panel in range(block, min(block + step, n_panels)):
                    if len(stages.firsts) > 1:
                        s0, s1, s2, s3 = score_in_stages(panels, panel, stages, tile, limits, (a, b, c, d))
                    else:
                        row_norms = simd.load(table.norms, panel * LANES, LANES)
                        s0, s1, s2, s3 = space.score_tile(panels, panel * n_pairs * LANES, row_norms, a, b, c, d)
                    m0, m1 = s0 < simd.splat(limits[tile], LANES), s1 < simd.splat(limits[tile + 1], LANES)
                    m2, m3 = s2 < simd.splat(limits[tile + 2], LANES), s3 < simd.splat(limits[tile + 3], LANES)
                    if not simd.mask_bits(m0 | m1 | m2 | m3):
                        continue
                    simd.store(scores, 0, s0)
                    simd.store(scores, LANES, s1)
                    simd.store(scores, 2 * LANES, s2)
                    simd.store(scores, 3 * LANES, s3)
                    hits = simd.mask_bits(m0) | simd.mask_bits(m1) << np.uint64(LANES)
                    hits |= (simd.mask_bits(m2) | simd.mask_bits(m3) << np.uint64(LANES)) << np.uint64(2 * LANES)
                    while hits:
                        hit = trailing_zeros(hits)
                        hits &= hits - np.uint64(1)
                        q, slot, score = tile + hit // LANES, panel * LANES + hit % LANES, scores[hit]
                        if score >= limits[q]:
                            continue
                        if counts[q] == capacity:
                            counts[q] = _prune(shortlists[q], capacity, limits[q])
                            if 4 * counts[q] > 3 * capacity:
                                counts[q], limits[q] = _OVERFLOWED, _CLOSED
                                continue
                        shortlists[q, counts[q], 0], shortlists[q, counts[q], 1] = score, slot
                        counts[q] += 1
                        if ceilings.k:
                            ceiling = space.distance_at_most(score, norms[q], queries.errors[q] + table.errors[slot])
                            limits[q] = min(limits[q], space.score_limit(_offer(ceilings, q, ceiling), norms[q], slack))
        for q in range(len(pairs)):
            if counts[q] != _OVERFLOWED:
                if ceilings.k > HEAP_LANES:
                    last_reach = _thin(ceilings.values[q], ceilings.spare, ceilings.k)
                    limits[q] = space.score_limit(last_reach, norms[q], slack)
                counts[q] = _prune(shortlists[q], counts[q], limits[q])

    shortlist.__qualname__ = f"shortlist_{space.__name__.rpartition('.')[2]}"
    return kernel(shortlist)


@inline
def _add(formula: Formula, total: float, ends: tuple[Array, Array], feature: int) -> float:
    return add_term(formula, total, ends[0][feature], np.float64(ends[1][feature]), feature)


@kernel
def _settle(
    formula: Formula, queries: Array, X: Array, rows: Array, shortlists: Array, counts: Array, out: Pairs
) -> None:
    """Write each shortlisted pair with its exact distance."""
    n_pairs = 0
    for q in range(len(queries)):
        for entry in range(counts[q]):
            out.queries[n_pairs], out.rows[n_pairs] = q, rows[shortlists[q, entry, 1]]
            n_pairs += 1
    for first in range(0, n_pairs, 4):  # four at a time, since each sum must wait for its last addition
        a, b, c, d = first, min(first + 1, n_pairs - 1), min(first + 2, n_pairs - 1), min(first + 3, n_pairs - 1)
        total_a = total_b = total_c = total_d = 0.0
        ends_a, ends_b = (queries[out.queries[a]], X[out.rows[a]]), (queries[out.queries[b]], X[out.rows[b]])
        ends_c, ends_d = (queries[out.queries[c]], X[out.rows[c]]), (queries[out.queries[d]], X[out.rows[d]])
        for feature in range(X.shape[1]):
            total_a, total_b = _add(formula, total_a, ends_a, feature), _add(formula, total_b, ends_b, feature)
            total_c, total_d = _add(formula, total_c, ends_c, feature), _add(formula, total_d, ends_d, feature)
        out.values[a], out.values[b], out.values[c], out.values[d] = total_a, total_b, total_c, total_d
    for pair in range(n_pairs):
        out.values[pair] = finish(formula, out.values[pair], queries[out.queries[pair]], X[out.rows[pair]])


class ScreenedIndex(BruteIndex):
    def __init__(self, formula: Formula, X: Array, n_threads: int) -> None:
        super().__init__(formula, X)
        n_rows, n_features = X.shape
        self.largest_chunk = min(512, max(32, 100_000 // n_features))  # their codes stay in the L2 cache
        self._squares, sample = power_of(formula) == 2, codes.sample_rows(X)
        self._space: Any = codes if self._squares else manhattan_codes
        self._grid = self._space.grid_for(sample, getattr(formula, "weights", None))
        # In scattered order the k-th best so far falls quickly, even if the rows come sorted.
        self._table = codes.new_table(codes.scattered(n_rows, n_rows), n_features)
        self._firsts = stage_order(sample, self._grid)
        stage_norms = np.zeros((len(self._table.norms), len(self._firsts)), np.int32)
        stage_norms[n_rows:, -1] = codes.NO_SCORE
        run_chunks(self._fill, n_rows, LANES * max(1, 2**14 // n_features), n_threads, stage_norms)
        self._stage_norms = stage_norms.reshape(-1, LANES, len(self._firsts)).transpose(0, 2, 1).copy()

    def _fill(self, stage_norms: Array, start: int, stop: int) -> None:
        encoded = self._encode(self.X, self._table.rows[start:stop])
        codes.transpose(encoded, self._squares, self._table, start)
        if len(self._firsts) > 1:
            stage_norms[start:stop] = np.diff(running_norms(encoded, self._firsts, self._squares), prepend=0)

    def _encode(self, X: Array, rows: Array) -> codes.Codes:
        encoded = self._space.encode(self._grid, X, rows)
        if isinstance(self.formula, Cosine):  # a row of zeros is farther from the others than its position suggests
            suspects = np.flatnonzero(X[rows, 0] == 0)
            encoded.errors[suspects[~X[rows[suspects]].any(axis=1)]] = np.inf
        return encoded

    def _stages(self, queries: codes.Codes) -> Stages:
        rests = np.zeros((len(queries.norms) + 3, len(self._firsts)), np.int32)
        if len(self._firsts) > 1:
            norms = running_norms(queries, self._firsts, self._squares)
            rests[: len(norms)] = norms[:, -1:] - norms
        return Stages(self._firsts, self._stage_norms, rests)

    @staticmethod
    def cost(n_rows: int, n_features: int) -> float:
        return 1000 + 10 * n_features + n_rows * (0.05 + 0.012 * n_features)

    def _screen(self, queries: Array, k: int, reach: Array, capacity: int) -> tuple[Pairs, Array]:
        """Pairs that include all that matter, and the queries for which there was no room."""
        n_queries = len(queries)
        encoded = self._encode(queries, np.arange(n_queries))
        shortlists, counts = np.empty((n_queries, capacity, 2), np.int32), np.zeros(n_queries, np.int64)
        scratch = np.full(n_queries + 3, _CLOSED, np.int32), np.empty(4 * LANES, np.int32)
        stages, ceilings = self._stages(encoded), _Ceilings.empty(n_queries, k)
        _shortlister(self._space)(self._table, encoded, stages, reach, ceilings, *scratch, shortlists, counts)
        overflowed = np.flatnonzero(counts == _OVERFLOWED)
        n_pairs = counts.sum() + len(overflowed)
        pairs = Pairs(np.empty(n_pairs, np.int64), np.empty(n_pairs, np.int64), np.empty(n_pairs))
        _settle(self.formula, queries, self.X, self._table.rows, shortlists, counts, pairs)
        return pairs, overflowed

    def _nearest(self, queries: Any, k: int) -> tuple[Array, Array]:
        if 16 * k > self.n_rows:
            return super()._nearest(queries, k)
        queries = as_queries(queries)
        capacity = 3 * k + min(self.n_rows // 16, 1000)
        pairs, overflowed = self._screen(queries, k, np.full(len(queries), np.inf), capacity)
        values, rows = new_heaps(len(queries), k)
        offer_pairs(pairs, values, rows)
        if len(overflowed):
            values[overflowed], rows[overflowed] = super()._nearest(queries[overflowed], k)
        return values, rows

    def _within(self, queries: Any, limits: Array) -> Pairs:
        queries = as_queries(queries)
        powered = 2 * limits if isinstance(self.formula, Cosine) else limits
        reach = powered ** (1 / power_of(self.formula)) * self._grid.unit
        pairs, overflowed = self._screen(queries, 0, reach, min(self.n_rows // 16 + 1, 4000))
        parts = [pairs.take(pairs.values <= limits[pairs.queries])]
        if len(overflowed):
            rest = super()._within(queries[overflowed], limits[overflowed])
            parts.append(rest._replace(queries=overflowed[rest.queries]))
        return Pairs.join(parts)
