"""Rows as vectors of 16-bit integers, whose distances bound the real Euclidean ones from both sides.

A row is shifted and scaled onto a `Grid`, pulled back into the grid's ball if it lies outside, and rounded.
In grid units, with `c` the distance between two codes:

- Pulling into a ball never moves two points apart, and rounding moves each by at most sqrt(features) / 2.
  So the real distance is at least `c - slack(features)`, whatever the data.
- Each code lies within its own `error` of its row, so the real distance is at most `c` plus the two errors.

An outlier therefore loosens no bounds but its own. The ball is small enough for every score to fit an int32.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.distances.blocks import LANES
from skmlx._math.distances import STRIDE, load_wide
from skmlx._math.elementary import ROUNDER, bits_of
from skmlx._math.indices import padded
from skmlx._runtime import simd
from skmlx._runtime.alignment import aligned_zeros
from skmlx._runtime.integer_dot import add_pair_products
from skmlx._runtime.jit import Array, helper, inline, kernel, readonly

NO_SCORE = np.iinfo(np.int32).max
SAMPLE_ROWS = 256
_SAFETY = 0.05  # in grid units: far more than all floating-point rounding, float32 bounds included


class Grid(NamedTuple):
    origin: Array
    scales: Array  # for each feature
    unit: float  # grid units in a unit of distance


class Codes(NamedTuple):
    pairs: Array  # (rows, ceil(features / 2)) int32, each holding two int16
    norms: Array  # int32, squared
    errors: Array  # float32; NaN for a row that is not finite

    def part(self, rows: slice) -> "Codes":
        return Codes(self.pairs[rows], self.norms[rows], self.errors[rows])


class Table(NamedTuple):
    """Codes, transposed for `score_tile`. Slots past the last row score `NO_SCORE`."""

    panels: Array  # (panels, pairs, LANES) int32
    norms: Array  # (slots,) int32: what each score starts from
    errors: Array  # (slots,) float32
    rows: Array  # (slots,) the row in each


def scattered(n_rows: int, count: int, arrays: Any = np) -> Array:
    """The first `count` of all rows in an order that spreads them evenly, as the golden ratio does."""
    stride = int(0.6180339887 * n_rows) + 1
    while math.gcd(stride, n_rows) > 1:
        stride += 1
    return arrays.arange(min(count, n_rows)) * stride % n_rows


def fit_grid(sample: Array, stretch: Array, norm: float, radius: float) -> Grid:
    """A grid on which all but the wildest rows, their features stretched, are within a radius of zero by a norm."""
    sample = sample.astype(np.float64)
    origin = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.sort(np.linalg.norm((sample - origin) * stretch, norm, axis=1))
    reach = min(2 * lengths[-1], 4 * lengths[int(0.98 * len(lengths))] or np.inf)
    unit = float(radius / reach) if 1e-140 < reach < 1e140 else 1.0
    return Grid(origin, stretch * unit, unit)


def grid_for(sample: Array, weights: Array | None = None, radius: float = 2**15) -> Grid:
    """`weights` multiply the squared gaps."""
    return fit_grid(sample, np.ones(sample.shape[1]) if weights is None else np.sqrt(weights), 2, radius)


def sample_rows(X: Any) -> Any:
    return X[scattered(X.shape[0], SAMPLE_ROWS)]


@inline
def slack(n_pairs: int) -> float:
    return np.sqrt(2.0 * n_pairs) + _SAFETY


@inline
def on_grid(value: float, origin: float, scale: float) -> float:
    # Clamping, which keeps the squares finite, moves no two points apart either.
    position: Any = (np.float64(value) - origin) * scale
    position = position if position < 1e100 else 1e100
    return position if position > -1e100 else -1e100


@inline
def _round_row(row: Array, origin: Array, scales: Array, code: Array) -> float:
    """Write the code of a row that lies in the ball, and return its squared norm, which shows whether it does."""
    norm, n_whole = 0.0, len(row) & -STRIDE
    if n_whole:
        norms, rounder = simd.splat(0.0, STRIDE), simd.splat(ROUNDER, STRIDE)
        for first in range(0, n_whole, STRIDE):
            shifted = (load_wide(row, first) - load_wide(origin, first)) * load_wide(scales, first) + rounder
            simd.store(code, first, simd.convert(simd.reinterpret(shifted, np.int64), np.int16))
            norms = simd.multiply_add(shifted - rounder, shifted - rounder, norms)
        norm = simd.sum_lanes(norms)
    for rest in range(len(row) & (STRIDE - 1)):
        feature = n_whole + rest
        shifted_one = (row[feature] - origin[feature]) * scales[feature] + ROUNDER
        code[feature] = bits_of(shifted_one)
        norm += (shifted_one - ROUNDER) * (shifted_one - ROUNDER)
    return norm


@helper
def _pull_in(row: Array, origin: Array, scales: Array, radius: float, code: Array) -> tuple[float, float]:
    """Write the code of any row, and return its squared norm and how far it was pulled: NaN unless it is finite."""
    total = 0.0
    for feature in range(len(row)):
        total += on_grid(row[feature], origin[feature], scales[feature]) ** 2 + 0.0 * row[feature]
    shrink, norm = radius / np.sqrt(total) if total > radius * radius else 1.0, 0.0
    for feature in range(len(row)):
        shifted = shrink * on_grid(row[feature], origin[feature], scales[feature]) + ROUNDER
        code[feature] = bits_of(shifted)
        norm += (shifted - ROUNDER) ** 2
    return norm, (1.000001 - shrink) * np.sqrt(total)


@kernel
def _encode(X: Array, rows: Array, origin: Array, scales: Array, codes: Array, norms: Array, errors: Array) -> None:
    rounding = 0.5 * slack(codes.shape[1] // 2)
    radius = 32766.0 - rounding
    for i in range(len(rows)):
        row = X[np.uint64(rows[i])]
        norm, pulled = _round_row(row, origin, scales, codes[i]), 0.0
        if not norm <= (radius - rounding) * (radius - rounding):
            norm, pulled = _pull_in(row, origin, scales, radius, codes[i])
        norms[i], errors[i] = np.int32(norm) if norm < NO_SCORE else 0, rounding + pulled


def new_codes(n_rows: int, n_features: int) -> Codes:
    pairs = (np.zeros if n_features % 2 else np.empty)((n_rows, (n_features + 1) // 2), np.int32)  # a half may be spare
    return Codes(pairs, np.empty(n_rows, np.int32), np.empty(n_rows, np.float32))


def encode(grid: Grid, X: Array, rows: Array, out: Codes | None = None) -> Codes:
    """The codes of some rows of a contiguous X."""
    out = out or new_codes(len(rows), X.shape[1])
    _encode(readonly(X), rows, grid.origin, grid.scales, out.pairs.view(np.int16), out.norms, out.errors)
    return out


def new_table(rows: Array, n_features: int) -> Table:
    """A table for these rows, still to be filled. Its panels start on cache lines."""
    n_slots, n_pairs = padded(len(rows), LANES), (n_features + 1) // 2
    panels = aligned_zeros((n_slots // LANES, n_pairs, LANES), np.int32)
    return Table(panels, np.full(n_slots, NO_SCORE, np.int32), np.zeros(n_slots, np.float32), rows)


@kernel
def transpose(encoded: Codes, for_products: bool, table: Table, start: int) -> None:
    """Put codes in the slots from `start` on. For products they are negated, and their norms halved."""
    for i in range(len(encoded.pairs)):
        slot, code = start + i, encoded.pairs[i]
        panel = table.panels[slot // LANES]
        for pair in range(len(code)):
            negated = -code[pair] & 0xFFFF | -(code[pair] >> 16) << 16
            panel[pair, slot % LANES] = negated if for_products else code[pair]
        table.norms[slot], table.errors[slot] = encoded.norms[i] >> for_products, encoded.errors[i]


def fill_table(table: Table, grid: Grid, X: Array, start: int, stop: int) -> None:
    transpose(encode(grid, X, table.rows[start:stop]), True, table, start)


def tile_of(accumulate: Any, name: str) -> Any:
    def score_tile(panels: Array, first: int, norms: Any, a: Array, b: Array, c: Array, d: Array) -> Any:
        """The scores of four codes against the slots that start at `panels.flat[first]`, as four vectors."""
        score_a = score_b = score_c = score_d = norms
        for pair in range(len(a)):
            index = first + pair * LANES
            score_a = accumulate(score_a, panels, index, a[pair])
            score_b = accumulate(score_b, panels, index, b[pair])
            score_c = accumulate(score_c, panels, index, c[pair])
            score_d = accumulate(score_d, panels, index, d[pair])
        return score_a, score_b, score_c, score_d

    score_tile.__qualname__ = name
    return inline(score_tile)


# A score is half of: the squared distance between two codes, less the squared norm of the first.
score_tile = tile_of(add_pair_products, "product_tile")


@inline
def distance_at_least(score: int, norm: int, slack: float) -> float:
    return np.sqrt(np.float32(max(0, norm + 2 * score))) - slack


@inline
def distance_at_most(score: int, norm: int, errors: float) -> float:
    return np.sqrt(np.float32(norm + 2 * score + 1)) + errors  # half norms are rounded down


@inline
def score_limit(distance: float, norm: int, slack: float) -> np.int32:
    """Every row within this distance, in grid units, scores less than the result."""
    limit = 0.5 * ((distance + slack) * (distance + slack) - norm) + 2.0
    return np.int32(limit if limit < NO_SCORE else NO_SCORE)
