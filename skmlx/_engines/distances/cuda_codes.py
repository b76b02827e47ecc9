"""Rows as float16 codes, so that the tensor cores give half their squared distances in one matrix product.

The grid is that of `codes`, with a smaller ball. A query's code is (position, half its squared length in two
parts, 1, 1), and a row's is (-position, 1, 1, half its squared length in two parts). The bounds below allow for:

- rounding the query's position, as measured;
- rounding the row's, by 2**-11 of its length, which is at most the query's plus the distance;
- the product's float32 sums, by `drift` of the two squared lengths;
- rounding the score to float16.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.distances import codes
from skmlx._math.indices import padded
from skmlx._runtime import cuda as gpu
from skmlx._runtime.cuda import DeviceArray, cuda
from skmlx._runtime.devices import to_host
from skmlx._runtime.jit import Array, inline

ALIGNMENT = 8  # the tensor cores want sizes that are multiples of this
MOST_FEATURES = 2**17  # past this, the sums' drift is too large for the bounds to hold
_RADIUS, _FAR = 128.0, 60_000.0  # no real score is much above 2 * _RADIUS**2
_ROUNDING, _UNDERFLOW = 1.01 * 2.0**-11, 2.0**-14
_SUM_IN_FLOAT32 = 16  # cuBLAS's CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION


LENGTH, ERROR, PULLED = range(3)


class HalfCodes(NamedTuple):
    values: DeviceArray  # (rows, width) float16, padded to aligned sizes; a row that pads scores `_FAR`
    facts: DeviceArray  # (rows, 3) float32: the code's length, its rounding error, and the row's distance from the ball


def aligned(size: int) -> int:
    return padded(size, ALIGNMENT)


def launch_over(kernel: Any, n_items: int, *args: Any) -> None:
    """Launch a kernel that strides over some items. Few items get small blocks, to reach every processor."""
    n_threads = gpu.threads(256 if n_items > 2**16 else 32)
    kernel[gpu.blocks(n_items, n_threads, per_processor=64), n_threads](*args)


def on_card(X: Any) -> DeviceArray:
    """Host or device rows, on the device in C order; in place if they already are."""
    if X.shape[1] > MOST_FEATURES:
        raise ValueError(f"device='cuda' takes up to {MOST_FEATURES:,} features. Set device='cpu'.")
    return gpu.arrays().ascontiguousarray(gpu.to_device(X))


def half_grid(X: DeviceArray, weights: Array | None = None) -> codes.Grid:
    origin, scales, unit = codes.grid_for(to_host(codes.sample_rows(X)), weights, _RADIUS)
    return codes.Grid(gpu.to_device(origin), gpu.to_device(scales), unit)


@gpu.kernel
def _encode(X: DeviceArray, rows: DeviceArray, grid: codes.Grid, is_query: bool, out: HalfCodes) -> None:
    n_features = X.shape[1]
    for i in range(cuda.grid(1), len(rows), cuda.gridsize(1)):
        row, code, total = X[rows[i]], out.values[i], 0.0
        for feature in range(n_features):
            total += codes.on_grid(row[feature], grid.origin[feature], grid.scales[feature]) ** 2
        length, half, error = math.sqrt(total), 0.0, 0.0
        shrink = _RADIUS / max(length, _RADIUS) * (1.0 if is_query else -1.0)
        for feature in range(n_features):
            position = shrink * codes.on_grid(row[feature], grid.origin[feature], grid.scales[feature])
            code[feature] = position
            rounded = np.float64(code[feature])
            half, error = half + 0.5 * rounded * rounded, error + (rounded - position) ** 2
        own, other = (n_features, n_features + 2) if is_query else (n_features + 2, n_features)
        code[own] = half
        code[own + 1] = half - np.float64(code[own])
        code[other] = code[other + 1] = 1.0
        out.facts[i, LENGTH], out.facts[i, ERROR] = math.sqrt(2 * half), math.sqrt(error)
        out.facts[i, PULLED] = max(0.0, 1.000001 * length - _RADIUS)


def encode(grid: codes.Grid, X: DeviceArray, rows: DeviceArray, *, is_query: bool) -> HalfCodes:
    xp = gpu.arrays()
    values = xp.zeros((aligned(len(rows)), aligned(X.shape[1] + 4)), np.float16)
    out = HalfCodes(values, xp.empty((len(rows), 3), np.float32))
    if not is_query:
        values[len(rows) :, X.shape[1] + 2] = _FAR
    launch_over(_encode, len(rows), X, rows, grid, is_query, out)
    return out


def scores(a: DeviceArray, b: DeviceArray, space: DeviceArray) -> DeviceArray:
    """The scores of codes `a` against codes `b`, written to the front of `space`."""
    out, xp = space[: len(a) * len(b)].reshape(len(a), len(b)), gpu.arrays()
    if gpu.SIMULATED:
        return xp.dot(a, b.T, out=out)
    cublas, handle = xp.cuda.cublas, xp.cuda.Device().cublas_handle
    mode = cublas.getMathMode(handle)
    cublas.setMathMode(handle, _SUM_IN_FLOAT32)
    try:
        return xp.dot(a, b.T, out=out)
    finally:
        cublas.setMathMode(handle, mode)


class Margins(NamedTuple):
    """What the bounds need to know about one query."""

    length: float
    error: float
    row_error: float  # the most rounding error of any row, if that is known to be small
    drift: float


@inline
def margins_of(facts: DeviceArray, n_features: int, row_error: float) -> Margins:
    return Margins(np.float64(facts[LENGTH]), np.float64(facts[ERROR]), row_error, (n_features + 16) * 2.0**-22)


@inline
def _displacement(distance: float, margins: Margins) -> float:
    return margins.error + min(margins.row_error, _ROUNDING * (distance + margins.length)) + _UNDERFLOW


@inline
def _score_error(half_square: float, margins: Margins) -> float:
    return (_ROUNDING + 6 * margins.drift) * half_square + 4 * margins.drift * margins.length**2 + 2.0**-22


@inline
def score_at_most(distance: float, margins: Margins) -> float:
    """The highest score of any row within this distance of the query, in grid units."""
    half_square = 0.5 * (distance + _displacement(distance, margins)) ** 2
    return half_square + _score_error(half_square, margins)


@inline
def distance_at_least(score: float, margins: Margins) -> float:
    distance = math.sqrt(2 * max(0.0, score - _score_error(max(0.0, score), margins)))
    return distance - _displacement(distance, margins)


@inline
def distance_at_most(score: float, margins: Margins) -> float:
    """Between the positions in the ball. Add how far the two rows were pulled."""
    distance = math.sqrt(2 * (max(0.0, score) + _score_error(max(0.0, score), margins)))
    return distance + _displacement(distance, margins)
