"""The products of a few columns with each other."""

import numpy as np

from skmlx._math.indices import padded
from skmlx._math.tile import HEIGHT, WIDTH, product
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, kernel, readonly

MOST_COLUMNS = 64
_BLOCK = 64  # rows, which stay in the first cache


def narrow_products(X: Array, extra: Array, origin: Array, weights: Array | None) -> Array:
    """The weighted products of the columns of `[X - origin, extra]`, in float64."""
    n_columns = X.shape[1] + extra.shape[1]
    width, roots = padded(n_columns, WIDTH), np.empty(0) if weights is None else np.sqrt(weights, dtype=np.float64)
    lower, origin = np.zeros((width, width)), np.array(origin, np.float64)
    extra = np.asarray(extra, np.float64)
    steps = [stride // each.itemsize for each in (X, extra) for stride in each.strides]
    corners = readonly(X[:1, :1]), readonly(extra[:1, :1])
    _add_products(*corners, *steps, len(X), extra.shape[1], origin, roots, np.zeros((_BLOCK, width)), lower)
    lower = lower[:n_columns, :n_columns]
    return np.where(np.tri(n_columns, dtype=bool), lower, lower.T)


@kernel
def _add_products(
    X: Array,
    extra: Array,
    down: int,
    along: int,
    extra_down: int,
    extra_along: int,
    n: int,
    n_extra: int,
    origin: Array,
    roots: Array,
    block: Array,
    lower: Array,
) -> None:
    """Add to `lower`. The two matrices are known by their first entries and their steps. `block` starts as zeros."""
    d, width = len(origin), len(lower)
    in_vectors = d & ~3 if along == 1 else 0
    for first in range(0, n, _BLOCK):
        height = min(_BLOCK, n - first)
        for i in range(height):
            row, root = first + i, roots[first + i] if len(roots) else 1.0
            for j in range(0, in_vectors, 4):
                gaps = simd.convert(simd.load(X, row * down + j, 4), np.float64) - simd.load(origin, j, 4)
                simd.store(block, i * width + j, gaps * simd.splat(root, 4))
            for j in range(in_vectors, d):
                gap = simd.convert(simd.load(X, row * down + j * along, 1), np.float64) - simd.load(origin, j, 1)
                simd.store(block, i * width + j, gap * simd.splat(root, 1))
            for j in range(n_extra):
                value = simd.load(extra, row * extra_down + j * extra_along, 1)
                simd.store(block, i * width + d + j, value * simd.splat(root, 1))
        for column in range(0, width, WIDTH):
            for j in range(column, d + n_extra, HEIGHT):
                tile = product(block, j, 1, width, block, column, width, height)
                for i in range(HEIGHT):
                    at = (j + i) * width + column
                    simd.add_to(lower, at, tile[i])
