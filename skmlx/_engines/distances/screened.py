"""Brute force for Euclidean distances and their kin: 16-bit scores pick a shortlist, and float64 settles it.

The shortlist holds every row whose lower bound is within the k-th smallest upper bound, so nothing is missed.
A query whose shortlist overflows, because the grid is too coarse for its neighbourhood, gets the plain search.
"""

from typing import Any

import numpy as np

from skmlx._engines.distances import codes
from skmlx._engines.distances.blocks import LANES, as_queries
from skmlx._engines.distances.index import BruteIndex, Pairs, dense, new_heaps, offer_pairs
from skmlx._math import heaps
from skmlx._math.distances import Cosine, Euclidean, Formula, WholeMinkowski, reduced_distance
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import trailing_zeros
from skmlx._runtime.jit import Array, helper, kernel
from skmlx._runtime.threads import run_chunks

_OVERFLOWED = -1
_CLOSED = np.iinfo(np.int32).min  # a limit that no score is below
_L1_BYTES = 2**14


def can_screen(formula: Formula) -> bool:
    return isinstance(formula, Euclidean | Cosine) or (isinstance(formula, WholeMinkowski) and formula.p == 2)


def squares_of(formula: Formula) -> tuple[Array | None, float]:
    """The feature weights of a formula that can be screened, and the factor that makes it a squared distance."""
    return getattr(formula, "weights", None), 2.0 if isinstance(formula, Cosine) else 1.0


@helper
def _prune(shortlist: Array, count: int, limit: int) -> int:
    kept = 0
    for entry in range(count):
        score, slot = shortlist[entry, 0], shortlist[entry, 1]
        shortlist[kept, 0], shortlist[kept, 1] = score, slot
        kept += score < limit
    return kept


@kernel
def _shortlist(
    table: codes.Table,
    queries: codes.Codes,
    reach: Array,
    ceilings: Array,
    slots: Array,
    limits: Array,
    scores: Array,
    shortlists: Array,
    counts: Array,
) -> None:
    """Write shortlists[q, :counts[q]]: the (score, slot) of each row that may be within reach[q] grid units.

    `ceilings` and `slots` are heaps of upper bounds, which shorten the reach unless they have no room.
    `limits` (a multiple of four long, all `_CLOSED`) and `scores` (a tile) are scratch.
    """
    panels, pairs, norms = table.panels, queries.pairs, queries.norms
    n_panels, n_pairs, _ = panels.shape
    last, capacity, slack = len(pairs) - 1, shortlists.shape[1], codes.slack(n_pairs)
    for q in range(len(pairs)):
        limits[q] = codes.score_limit(reach[q], norms[q], slack)
    step = max(1, _L1_BYTES // (4 * LANES * n_pairs))
    for block in range(0, n_panels, step):
        for tile in range(0, len(pairs), 4):
            a, b = pairs[tile], pairs[min(tile + 1, last)]
            c, d = pairs[min(tile + 2, last)], pairs[min(tile + 3, last)]
            for panel in range(block, min(block + step, n_panels)):
                half_norms = simd.load(table.half_norms, panel * LANES, LANES)
                s0, s1, s2, s3 = codes.score_tile(panels, panel * n_pairs * LANES, half_norms, a, b, c, d)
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
                    if ceilings.shape[1]:
                        ceiling = codes.distance_at_most(score, norms[q], queries.errors[q] + table.errors[slot])
                        heaps.offer(ceilings[q], slots[q], ceiling, slot)
                        limits[q] = codes.score_limit(ceilings[q, 0], norms[q], slack)
    for q in range(len(pairs)):
        if counts[q] != _OVERFLOWED:
            counts[q] = _prune(shortlists[q], counts[q], limits[q])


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
    for pair in range(n_pairs):
        out.values[pair] = reduced_distance(formula, queries[out.queries[pair]], X[out.rows[pair]])


class ScreenedIndex(BruteIndex):
    def __init__(self, formula: Formula, X: Array, n_threads: int) -> None:
        super().__init__(formula, X)
        n_rows, n_features = X.shape
        self.largest_chunk = min(512, max(32, 2**17 // n_features))  # their codes stay in the L2 cache
        weights, self._to_square = squares_of(formula)
        self._grid = codes.grid_for(codes.sample_rows(X), weights)
        # In scattered order the k-th best so far falls quickly, even if the rows come sorted.
        self._table = table = codes.new_table(codes.scattered(n_rows, n_rows), n_features)
        chunk = LANES * max(1, 2**14 // n_features)
        run_chunks(codes.fill_table, n_rows, chunk, n_threads, table, self._grid, self.X)
        if isinstance(formula, Cosine):  # a zero row is farther from the others than its position suggests
            table.errors[:n_rows][np.take(~X.any(axis=1), table.rows)] = np.inf

    @staticmethod
    def cost(n_rows: int, n_features: int) -> float:
        return 1000 + 10 * n_features + n_rows * (0.05 + 0.012 * n_features)

    def _screen(self, queries: Array, k: int, reach: Array, capacity: int) -> tuple[Pairs, Array]:
        """Pairs that include all that matter, and the queries for which there was no room."""
        n_queries = len(queries)
        encoded = codes.encode(self._grid, queries, np.arange(n_queries))
        if isinstance(self.formula, Cosine):
            encoded.errors[~queries.any(axis=1)] = np.inf
        shortlists, counts = np.empty((n_queries, capacity, 2), np.int32), np.zeros(n_queries, np.int64)
        scratch = np.full(n_queries + 3, _CLOSED, np.int32), np.empty(4 * LANES, np.int32)
        _shortlist(self._table, encoded, reach, *new_heaps(n_queries, k), *scratch, shortlists, counts)
        overflowed = np.flatnonzero(counts == _OVERFLOWED)
        n_pairs = counts.sum() + len(overflowed)
        pairs = Pairs(np.empty(n_pairs, np.int64), np.empty(n_pairs, np.int64), np.empty(n_pairs))
        _settle(self.formula, queries, self.X, self._table.rows, shortlists, counts, pairs)
        return pairs, overflowed

    def _nearest(self, queries: Any, k: int) -> tuple[Array, Array]:
        if 16 * k > self.n_rows:
            return super()._nearest(queries, k)
        queries = as_queries(dense(queries))
        capacity = 2 * k + min(self.n_rows // 16, 1000)
        pairs, overflowed = self._screen(queries, k, np.full(len(queries), np.inf), capacity)
        values, rows = new_heaps(len(queries), k)
        offer_pairs(pairs, values, rows)
        if len(overflowed):
            values[overflowed], rows[overflowed] = super()._nearest(queries[overflowed], k)
        return values, rows

    def _within(self, queries: Any, limits: Array) -> Pairs:
        queries = as_queries(dense(queries))
        reach = np.sqrt(limits * self._to_square) * self._grid.unit
        pairs, overflowed = self._screen(queries, 0, reach, min(self.n_rows // 16 + 1, 4000))
        parts = [pairs.take(pairs.values <= limits[pairs.queries])]
        if len(overflowed):
            rest = super()._within(queries[overflowed], limits[overflowed])
            parts.append(rest._replace(queries=overflowed[rest.queries]))
        return Pairs.join(parts)
