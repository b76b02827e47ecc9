"""Solvers that factorise. Each gives singular values, falling, and the right singular vectors as rows."""

import functools
import operator
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse

from skmlx._engines.linear.scatter import Scatter, dense_products, shifted_sparse, sparse_gram, typical_row
from skmlx._runtime.jit import Array, readonly
from skmlx._runtime.threads import run_chunks

_QR_PANEL = 32
_BLURRED = 1e-10  # an eigenvalue this far below the largest has only a few right digits


def scatter_of(X: Any, n_threads: int) -> Scatter:
    """The rows' mean and scatter in one pass, about a typical row. Those of sets of rows add."""
    (n, d), origin = X.shape, typical_row(X)
    if sparse.issparse(X):
        ones = np.ones(n)
        shifted = sparse.hstack([shifted_sparse(X, origin), sparse.csr_array(ones[:, None])], format="csr")
        products = functools.partial(sparse_gram, shifted, readonly(ones))
    else:
        # float32 squares overflow and underflow early; otherwise they are summed in float64, block by block.
        is_moderate = 1e-12 < np.abs(X[:: n // 32 + 1] - origin).max() < 1e12
        origin = origin.astype(X.dtype if is_moderate else np.float64)
        products = functools.partial(dense_products, X, np.broadcast_to(1.0, (n, 1)), origin, None)

    def part(start: int, stop: int) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return products(start, stop)

    n_parts = int(np.clip(min(X.size // 2**17, n // (2 * d)), 1, 16 if d > 128 else 64))
    parts = run_chunks(part, n, -(-n // 2 ** (n_parts.bit_length() - 1)), n_threads)
    with np.errstate(invalid="ignore", over="ignore"):
        return Scatter.about(origin, functools.reduce(operator.iadd, parts))


def from_scatter(matrix: Array, count: int) -> tuple[Array, Array]:
    d = len(matrix)
    if 0 < 8 * count < d:
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(d - count, d - 1), check_finite=False)
    else:
        values, vectors = np.linalg.eigh(matrix)
    scales = matrix.diagonal()[matrix.diagonal() > 0]
    if count and len(scales) and max(values[-count], scales.min()) < _BLURRED * scales.max():
        return _from_graded_scatter(matrix)
    return np.sqrt(np.maximum(values[::-1], 0)), vectors.T[::-1]


def _from_graded_scatter(matrix: Array) -> tuple[Array, Array]:
    """In very mixed units, an eigensolver loses the small variances. A pivoted square root keeps them."""
    root, pivots, rank, _ = scipy.linalg.lapack.dpstrf(matrix, tol=0)
    root[rank:] = 0
    _, values, vectors = np.linalg.svd(np.triu(root))
    return values, vectors[:, np.argsort(pivots)]


def full_svd(X: Array, mean: Array) -> tuple[Array, Array]:
    """The left vectors of a tall matrix are never formed: its triangular factor has the same right ones."""
    n, d = X.shape
    origin = mean.astype(X.dtype)
    centred = np.subtract(X, origin, order="F" if n >= d else "C")
    if X.dtype != mean.dtype:
        centred -= (mean - origin).astype(X.dtype)
    if n < d:
        vectors, values, _ = scipy.linalg.svd(centred.T, full_matrices=False, overwrite_a=True, check_finite=False)
        return values, vectors.T
    if n > 1.2 * d:
        factorise = scipy.linalg.get_lapack_funcs("geqrt", [centred])
        centred = np.triu(factorise(min(_QR_PANEL, d), centred, overwrite_a=True)[0][:d])
    return scipy.linalg.svd(centred, full_matrices=False, overwrite_a=True, check_finite=False)[1:]


def with_fixed_signs(vectors: Array, dtype: np.dtype) -> Array:
    """A copy in which the largest entry of each row is positive."""
    vectors = np.array(vectors, dtype, order="C")
    vectors[vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)] < 0] *= -1
    return vectors
