"""Scoring wide rows in stages of features, so that a tile can stop once all of its pairs are out of reach.

The distance over some of the features is a lower bound on the whole. The stages that vary most go first.
"""

from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.distances.blocks import LANES
from skmlx._engines.distances.codes import NO_SCORE, Codes, Grid
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, inline, kernel

_STAGE_PAIRS = 64


class Stages(NamedTuple):
    firsts: Array  # the first pair of features in each
    row_norms: Array  # (panels, stages, LANES): what each stage adds to a slot's score
    query_rests: Array  # (queries, stages): how much of a query's norm is still to come, in units of score


def stage_order(sample: Array, grid: Grid) -> Array:
    starts = np.arange(0, sample.shape[1], 2 * _STAGE_PAIRS)
    with np.errstate(over="ignore", invalid="ignore"):
        spreads = np.add.reduceat(np.abs(sample - grid.origin).mean(axis=0) * grid.scales, starts)
    return starts[np.argsort(-spreads, kind="stable")] // 2


@kernel
def _accumulate(values: Array, firsts: Array, squares: bool, out: Array) -> None:
    for row in range(len(values)):
        total = np.int64(0)
        for stage in range(len(firsts)):
            part, norm = values[row, 2 * firsts[stage] : 2 * (firsts[stage] + _STAGE_PAIRS)], np.int32(0)
            for feature in range(len(part)):
                norm = np.int32(norm + np.int32(part[feature]) * (part[feature] if squares else 1))
            total += np.int64(norm)
            out[row, stage] = total >> squares


def running_norms(encoded: Codes, firsts: Array, squares: bool) -> Array:
    """Each code's norm up to the end of each stage, in units of score."""
    out = np.empty((len(encoded.pairs), len(firsts)), np.int32)
    _accumulate(encoded.pairs.view(np.int16), firsts, squares, out)
    return out


def staged(score_tile: Any) -> Any:
    """`score_tile` for the four queries from `tile` on; all `NO_SCORE` if none is below its limit."""

    def score_in_stages(panels: Array, panel: int, stages: Stages, tile: int, limits: Array, queries: Any) -> Any:
        (a, b, c, d), rests = queries, stages.query_rests[tile:]
        s0 = s1 = s2 = s3 = simd.splat(np.int32(0), LANES)
        for stage in range(len(stages.firsts)):
            first = stages.firsts[stage]
            span, norms = slice(first, first + _STAGE_PAIRS), simd.load(stages.row_norms[panel], stage * LANES, LANES)
            t0, t1, t2, t3 = score_tile(panels[panel], first * LANES, norms, a[span], b[span], c[span], d[span])
            s0, s1, s2, s3 = s0 + t0, s1 + t1, s2 + t2, s3 + t3
            hope = _below(s0, rests[0, stage], limits[tile]) | _below(s1, rests[1, stage], limits[tile + 1])
            hope |= _below(s2, rests[2, stage], limits[tile + 2]) | _below(s3, rests[3, stage], limits[tile + 3])
            if not simd.mask_bits(hope):
                s0 = s1 = s2 = s3 = simd.splat(np.int32(NO_SCORE), LANES)
                break
        return s0, s1, s2, s3

    score_in_stages.__qualname__ = f"staged_{score_tile.__qualname__}"
    return inline(score_in_stages)


@inline
def _below(scores: Any, rest: int, limit: int) -> Any:
    return scores - simd.splat(rest, LANES) < simd.splat(limit, LANES)
