"""Rows times a small matrix, plus a row."""

import numpy as np

from skmlx._math.indices import padded
from skmlx._math.tile import HEIGHT, WIDTH, product_onto, store_first
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, kernel, readonly

_MOST_BYTES = 2**15  # the matrix must stay in the first cache
_FEWEST_ROWS = 64  # that repay padding it


def tiles(n_rows: int, depth: int, width: int, dtype: np.dtype) -> bool:
    """Whether `Affine` multiplies by a matrix (depth, width) in registers, and so without BLAS."""
    return n_rows >= _FEWEST_ROWS and width > 1 and depth * padded(width, WIDTH) * dtype.itemsize <= _MOST_BYTES


class Affine:
    """`X @ matrix + shift`, but not below `floor`, in `dtype`; for about `n_rows` rows, which may come in runs."""

    def __init__(self, matrix: Array, shift: Array, dtype: np.dtype, n_rows: int, floor: float = -np.inf) -> None:
        (d, k), self._padded, self._floor = matrix.shape, None, floor
        self._matrix, self._shift = np.asarray(matrix, dtype), np.array(shift, dtype).reshape(k)
        if tiles(n_rows, d, k, dtype):
            self._padded = np.zeros((d + 1, padded(k, WIDTH)), dtype)
            self._padded[:d, :k], self._padded[d, :k] = matrix, shift

    def __call__(self, X: Array, out: Array | None = None) -> Array:
        """`out` must be in C order."""
        matrix = self._matrix
        if X.shape[1] != len(matrix):
            raise ValueError(f"Rows of {X.shape[1]} values cannot be multiplied by a matrix of shape {matrix.shape}.")
        out = np.empty((len(X), matrix.shape[1]), matrix.dtype) if out is None else out
        if self._padded is None or len(X) < HEIGHT:
            _shift_rows(np.matmul(X, matrix, out), self._shift, self._floor)
        else:
            X = X.astype(matrix.dtype, copy=False)
            _multiply(readonly(X[:1, :1]), len(X), *_steps(X), self._padded, self._floor, out)
        return out


def _steps(X: Array) -> tuple[int, int]:
    return X.strides[0] // X.itemsize, X.strides[1] // X.itemsize


@kernel
def _shift_rows(rows: Array, shift: Array, floor: float) -> None:
    least = rows.dtype.type(floor)
    for i in range(len(rows)):
        for j in range(len(shift)):
            value = rows[i, j] + shift[j]
            rows[i, j] = least if value < least else value


@kernel
def _multiply(corner: Array, n: int, down: int, along: int, coef: Array, floor: float, out: Array) -> None:
    """Write `out`. X is known by its first entry and its steps, so that one kernel serves every order."""
    d, width, k = len(coef) - 1, coef.shape[1], out.shape[1]
    floors = simd.splat(out.dtype.type(floor), WIDTH)
    for start in range(0, n, HEIGHT):
        i = min(start, n - HEIGHT)
        # From the right, so that what a short last tile spills into the next row is then overwritten.
        for j in range(width - WIDTH, -1, -WIDTH):
            tile = product_onto(simd.load(coef, d * width + j, WIDTH), corner, i * down, down, along, coef, j, width, d)
            for row in range(HEIGHT):
                at = (i + row) * k + j
                store_first(out, at, simd.maximum(floors, tile[row]), n * k - at)
