"""A matrix of any size and order, times a few columns."""

import numpy as np

from skmlx._math.indices import padded
from skmlx._math.tile import HEIGHT, WIDTH, product
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, kernel, readonly

_MOST_COLUMNS = 3 * WIDTH
_DEPTH = 64  # rows of the thin matrix, which stay in the first cache


def add_product(A: Array, B: Array, out: Array) -> None:
    """`out += A @ B`, for float64. B and `out` are in C order."""
    if len(A) >= HEIGHT and 1 < B.shape[1] <= _MOST_COLUMNS:
        panel = np.zeros((_DEPTH, padded(B.shape[1], WIDTH)))
        _add_product(readonly(A[:1, :1]), A.strides[0] // 8, A.strides[1] // 8, readonly(B), panel, out)
    else:
        with np.errstate(all="ignore"):  # callers test for what is not finite
            out += A @ B


@kernel
def _add_product(corner: Array, down: int, along: int, B: Array, panel: Array, out: Array) -> None:
    """A is known by its first entry and its steps. `panel` starts as zeros, which a short tile adds to the next row."""
    (n_rows, n_columns), width = out.shape, panel.shape[1]
    for first in range(0, len(B), _DEPTH):
        depth = min(_DEPTH, len(B) - first)
        for step in range(depth):
            for j in range(n_columns):
                panel[step, j] = B[np.uint64(first + step), j]
        for start in range(0, n_rows, HEIGHT):
            i = min(start, n_rows - HEIGHT)  # the last tile overlaps the one before
            for j in range(0, width, WIDTH):
                tile = product(corner, i * down + first * along, down, along, panel, j, width, depth)
                for row in range(start - i, HEIGHT):
                    at = (i + row) * n_columns + j
                    if at + WIDTH <= n_rows * n_columns:
                        simd.add_to(out, at, tile[row])
                    else:
                        for lane in range(min(WIDTH, n_columns - j)):
                            out[i + row, j + lane] += simd.lane(tile[row], lane)
