"""Rows as vectors of 16-bit integers, whose distances bound the real Euclidean ones from both sides.

A row is shifted and scaled onto a `Grid`, pulled back into the grid's ball if it lies outside, and rounded.
In grid units, with `c` the distance between two codes:

- Pulling into a ball never moves two points apart, and rounding moves each by at most sqrt(features) / 2.
  So the real distance is at least `c - slack(features)`, whatever the data.
- Each code lies within its own `error` of its row, so the real distance is at most `c` plus the two errors.

An outlier therefore loosens no bounds but its own. The ball is small enough for every score to fit an int32.
"""

from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.distances.blocks import LANES
from skmlx._runtime.integer_dot import add_pair_products
from skmlx._runtime.jit import Array, inline, kernel, readonly

NO_SCORE = np.iinfo(np.int32).max
_SAMPLE_ROWS = 256
_SCORE_NOISE = 32  # in a squared distance: half norms are rounded down, and callers may overwrite a score's 4 low bits
_SAFETY = 0.01  # in grid units: far more than all floating-point rounding, float32 bounds included


class Grid(NamedTuple):
    origin: Array
    scales: Array  # for each feature
    unit: float  # grid units in a unit of distance


class Codes(NamedTuple):
    pairs: Array  # (rows, ceil(features / 2)) int32, each holding two int16
    norms: Array  # int32, squared
    errors: Array  # float32


class Table(NamedTuple):
    """Codes, negated and transposed for `score_tile`. Slots past the last row score `NO_SCORE`."""

    panels: Array  # (panels, pairs, LANES) int32
    half_norms: Array  # (slots,) int32
    errors: Array  # (slots,) float32
    rows: Array  # (slots,) the row in each


def scattered(n_rows: int, count: int) -> Array:
    """The first `count` of all rows in an order that spreads them evenly, as the golden ratio does."""
    stride = int(0.6180339887 * n_rows) + 1
    while np.gcd(stride, n_rows) > 1:
        stride += 1
    return np.arange(min(count, n_rows)) * stride % n_rows


def grid_for(sample: Array, weights: Array | None = None, radius: float = 2**15) -> Grid:
    """A grid whose ball holds all but the wildest rows. `weights` multiply the squared gaps."""
    sample = sample.astype(np.float64)
    origin = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
    stretch = np.ones(len(origin)) if weights is None else np.sqrt(weights)
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.sort(np.sqrt(np.square((sample - origin) * stretch).sum(axis=1)))
    reach = min(2 * lengths[-1], 4 * lengths[int(0.98 * len(lengths))] or np.inf)
    unit = float(radius / reach) if 1e-150 < reach < 1e150 else 1.0
    return Grid(origin, stretch * unit, unit)


def sample_rows(X: Any) -> Any:
    return X[scattered(X.shape[0], _SAMPLE_ROWS)]


@inline
def slack(n_pairs: int) -> float:
    return np.sqrt(2.0 * n_pairs) + _SAFETY


@inline
def _on_grid(value: float, origin: float, scale: float) -> float:
    # Clamping, which keeps the squares finite, moves no two points apart either.
    position: Any = (np.float64(value) - origin) * scale
    position = position if position < 1e100 else 1e100
    return position if position > -1e100 else -1e100


@kernel(reorder=True)
def _encode(X: Array, rows: Array, origin: Array, scales: Array, codes: Array, norms: Array, errors: Array) -> None:
    n_features = X.shape[1]
    rounding = 0.5 * slack(codes.shape[1] // 2)
    radius = 32766.0 - rounding
    for i in range(len(rows)):
        row, code = X[rows[i]], codes[i]
        total = 0.0
        for feature in range(n_features):
            position = _on_grid(row[feature], origin[feature], scales[feature])
            total += position * position
        shrink, error = 1.0, rounding
        if total > radius * radius:
            shrink, error = radius / np.sqrt(total), rounding + 1.000001 * np.sqrt(total) - radius
        norm = np.int32(0)
        for feature in range(n_features):
            whole = np.int32(np.rint(shrink * _on_grid(row[feature], origin[feature], scales[feature])))
            code[feature] = whole
            norm = np.int32(norm + whole * whole)
        norms[i], errors[i] = norm, error


def new_codes(n_rows: int, n_features: int) -> Codes:
    pairs = np.zeros((n_rows, (n_features + 1) // 2), np.int32)
    return Codes(pairs, np.empty(n_rows, np.int32), np.empty(n_rows, np.float32))


def encode(grid: Grid, X: Array, rows: Array, out: Codes | None = None) -> Codes:
    """The codes of some rows of a contiguous X."""
    out = out or new_codes(len(rows), X.shape[1])
    _encode(readonly(X), rows, grid.origin, grid.scales, out.pairs.view(np.int16), out.norms, out.errors)
    return out


def new_table(rows: Array, n_features: int) -> Table:
    """A table for these rows, still to be filled. Its panels start on cache lines."""
    n_slots, n_pairs = -(-len(rows) // LANES) * LANES, (n_features + 1) // 2
    space = np.zeros(n_slots * n_pairs + LANES, np.int32)
    skip = -space.__array_interface__["data"][0] % 64 // 4
    panels = space[skip : skip + n_slots * n_pairs].reshape(-1, n_pairs, LANES)
    return Table(panels, np.full(n_slots, NO_SCORE, np.int32), np.zeros(n_slots, np.float32), rows)


@kernel
def _transpose(pairs: Array, panels: Array, start: int) -> None:
    for i in range(len(pairs)):
        panel, lane = panels[(start + i) // LANES], (start + i) % LANES
        for pair in range(pairs.shape[1]):
            panel[pair, lane] = pairs[i, pair]


def fill_table(table: Table, grid: Grid, X: Array, start: int, stop: int) -> None:
    codes = encode(grid, X, table.rows[start:stop])
    _transpose((-codes.pairs.view(np.int16)).view(np.int32), table.panels, start)
    table.half_norms[start:stop], table.errors[start:stop] = codes.norms >> 1, codes.errors


@inline
def score_tile(panels: Array, first: int, half_norms: Any, a: Array, b: Array, c: Array, d: Array) -> Any:
    """The scores of four codes against the slots that start at `panels.flat[first]`, as four vectors.

    A score is half of: the squared distance between two codes, less the squared norm of the first.
    """
    score_a = score_b = score_c = score_d = half_norms
    for pair in range(len(a)):
        index = first + pair * LANES
        score_a = add_pair_products(score_a, panels, index, a[pair])
        score_b = add_pair_products(score_b, panels, index, b[pair])
        score_c = add_pair_products(score_c, panels, index, c[pair])
        score_d = add_pair_products(score_d, panels, index, d[pair])
    return score_a, score_b, score_c, score_d


@inline
def distance_at_least(score: int, norm: int, slack: float) -> float:
    return np.sqrt(np.float64(max(0, norm + 2 * score - _SCORE_NOISE))) - slack


@inline
def distance_at_most(score: int, norm: int, errors: float) -> float:
    return np.sqrt(np.float64(norm + 2 * score + _SCORE_NOISE)) + errors


@inline
def score_limit(distance: float, norm: int, slack: float) -> np.int32:
    """Every row within this distance, in grid units, scores less than the result."""
    limit = 0.5 * ((distance + slack) * (distance + slack) - norm) + 2.0
    return np.int32(limit if limit < NO_SCORE else NO_SCORE)
