"""The twin of `codes` for Manhattan distances, with the same functions and the same two bounds.

Rows are clipped to a box, not pulled into a ball, and rounding moves each by at most features / 2. A code's norm
is its plain sum, since |a - b| = a + b - 2 min(a, b). Codes are shifted so that none is negative, or else the
zeros that pad a table would change its `NO_SCORE`.
"""

from typing import Any

import numpy as np

from skmlx._engines.distances import codes
from skmlx._engines.distances.codes import NO_SCORE, Codes, Grid
from skmlx._runtime.integer_dot import subtract_pair_minima
from skmlx._runtime.jit import Array, inline, kernel, readonly


@inline
def _half_width(n_features: int) -> int:
    return min(2**14 - 1, 2**28 // n_features)  # so that every score fits an int32


def grid_for(sample: Array, weights: Array | None) -> Grid:
    n_features = sample.shape[1]
    return codes.fit_grid(sample, np.ones(n_features) if weights is None else weights, np.inf, _half_width(n_features))


@inline
def slack(n_pairs: int) -> float:
    return 2.0 * n_pairs + 0.5


@kernel(reorder=True)
def _encode(X: Array, rows: Array, origin: Array, scales: Array, out: Array, norms: Array, errors: Array) -> None:
    edge = np.float64(_half_width(X.shape[1]))
    for i in range(len(rows)):
        row, code, norm, outside = X[rows[i]], out[i], 0, 0.0
        for feature in range(len(row)):
            position = codes.on_grid(row[feature], origin[feature], scales[feature])
            clipped = position if position < edge else edge
            clipped = clipped if clipped > -edge else -edge
            whole: Any = np.int16(np.int32(clipped + edge + 0.5))
            code[feature], norm, outside = whole, norm + whole, outside + abs(position - clipped)
        norms[i], errors[i] = norm, 1.000001 * (0.5 * slack(len(code) // 2) + outside)


def encode(grid: Grid, X: Array, rows: Array) -> Codes:
    out = codes.new_codes(len(rows), X.shape[1])
    _encode(readonly(X), rows, grid.origin, grid.scales, out.pairs.view(np.int16), out.norms, out.errors)
    return out


# A score is the distance between two codes, less the norm of the first.
score_tile: Any = codes.tile_of(subtract_pair_minima, "minimum_tile")


@inline
def distance_at_most(score: int, norm: int, errors: float) -> float:
    return np.float64(norm + score) + errors


@inline
def score_limit(distance: float, norm: int, slack: float) -> np.int32:
    limit = distance + slack - norm + 2.0
    return np.int32(limit if limit < NO_SCORE else NO_SCORE)
