"""A matrix less a row, as something to multiply by. Hold BLAS to one thread around it: its tasks each call BLAS."""

import functools
import operator
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.linear.origin import typical_row
from skmlx._engines.linear.products import add_outer_products, add_weighted_rows, times_matrix
from skmlx._engines.linear.scatter import shifted_sparse
from skmlx._engines.thin.affine import Affine
from skmlx._math.rows import Csr, as_rows
from skmlx._runtime.jit import Array, readonly
from skmlx._runtime.threads import run_chunks

_WORK_PER_TASK = 2**22  # multiplications
_MOST_PARTIAL_SUMS = 16
_MILD_OFFSET = 16  # a squared mean up to this many total variances costs a product only two bits


def even_chunk(n_rows: int, most_parts: int) -> int:
    """The rows in each of a power of two of parts, which threads can share evenly."""
    return -(-n_rows // 2 ** (max(1, most_parts).bit_length() - 1))


def matmul(A: Array, B: Array, n_threads: int, *, in_place: bool = False) -> Array:
    """`A @ B` for a thin B, split along the longer side of A. `in_place` lets a square B overwrite a tall A."""
    length, chunk = max(A.shape), 256 + _WORK_PER_TASK // (max(1, min(A.shape)) * (B.shape[1] + 8))
    if length <= chunk:
        return A @ B
    if length == len(A):
        out = A if in_place else np.empty((length, B.shape[1]), np.result_type(A, B))
        run_chunks(lambda start, stop: np.matmul(A[start:stop], B, out=out[start:stop]), length, chunk, n_threads)
        return out
    chunk = max(chunk, 4 * len(A), -(-length // _MOST_PARTIAL_SUMS)) if length > 8 * len(A) else -(-length // 2)
    return np.sum(run_chunks(lambda start, stop: A[:, start:stop] @ B[start:stop], length, chunk, n_threads), axis=0)


def _sparse_product(X: Csr, B: Array, offset: Array, n_threads: int) -> Array:
    """`X @ B + offset` in float64."""
    if 4 * (n_entries := len(X.data)) < len(B):  # they meet so few rows of B that the rest are not worth copying
        own_columns = readonly(np.arange(n_entries, dtype=np.uint32))
        X, B = Csr(X.data, own_columns, X.indptr, (X.shape[0], n_entries)), B[X.indices]
    (n_rows, n_columns), coef = X.shape, np.empty((len(B) + 1, B.shape[1]))
    coef[:n_columns], coef[n_columns], out = B, offset, np.empty((n_rows, B.shape[1]))

    chunk = 1 + _WORK_PER_TASK * n_rows // ((len(X.data) + n_rows) * (B.shape[1] + 16))
    run_chunks(lambda start, stop: times_matrix(X, start, coef, out[start:stop]), n_rows, chunk, n_threads)
    return out


def _sparse_transpose_product(X: Csr, B: Array, offset: Array, n_threads: int) -> Array:
    """`X.T @ B + offset` in float64, from partial sums that together are not much larger than X."""
    (n_rows, n_columns), B = X.shape, np.ascontiguousarray(B)

    def add_up(start: int, stop: int) -> Array:
        sums = np.zeros((n_columns, B.shape[1]))
        if B.shape[1] == 1:
            add_weighted_rows(X, start, B[start:stop, 0], sums[:, 0])
        else:
            add_outer_products(X, start, B[start:stop], sums)
        return sums

    worthwhile = 1 + len(X.data) * (B.shape[1] + 16) // _WORK_PER_TASK
    affordable = max(2, len(X.data) // (n_columns * B.shape[1]))
    parts = run_chunks(add_up, n_rows, even_chunk(n_rows, min(worthwhile, affordable, _MOST_PARTIAL_SUMS)), n_threads)
    return functools.reduce(operator.iadd, [*parts, offset])


def _is_far(mean: Array, total_variance: float) -> bool:
    """Whether the mean must be subtracted before a product, rather than its own product afterwards."""
    return bool(np.square(mean, dtype=np.float64).sum() > _MILD_OFFSET * float(total_variance))


def project(X: Any, axes: Array, mean: Array | None, total_variance: float, n_threads: int) -> Array:
    """`(X - mean) @ axes`, without a centred copy of dense X."""
    dtype = np.result_type(X.dtype, axes.dtype)
    if sparse.issparse(X):
        return Centred(X, mean, total_variance, n_threads).times(axes).astype(dtype, copy=False)
    if mean is None and axes.size > 2**12:
        return matmul(X, axes, n_threads)
    subtracts_first = mean is not None and (len(X) <= 8 or _is_far(mean, total_variance))
    shift = np.zeros(axes.shape[1], dtype) if mean is None or subtracts_first else -mean @ axes
    multiply, out = Affine(axes, shift, dtype, len(X)), np.empty((len(X), axes.shape[1]), dtype)
    height = max(2**17 // X.shape[1] + 1, min(512, 8 * axes.shape[1]))

    def fill(start: int, stop: int) -> None:
        multiply(X[start:stop] - mean if subtracts_first else X[start:stop], out[start:stop])

    run_chunks(fill, len(X), height, n_threads)
    return out


class Centred:
    """`X - mean`, or X itself without one. X is copied only if its mean dwarfs its spread."""

    def __init__(self, X: Any, mean: Array | None, total_variance: float, n_threads: int) -> None:
        self.shape, self.n_threads, self._is_sparse = X.shape, n_threads, sparse.issparse(X)
        self.dtype = np.dtype(np.float64) if self._is_sparse else X.dtype
        if mean is not None and _is_far(mean, total_variance):
            origin = typical_row(X) if self._is_sparse else mean.astype(X.dtype)
            X, mean = shifted_sparse(X, origin) if self._is_sparse else X - origin, mean - origin
        elif not self._is_sparse and not X.flags.forc:
            X = np.ascontiguousarray(X)
        self._mean = None if mean is None else mean.astype(self.dtype)
        self._X, self._products = X, (_sparse_product, _sparse_transpose_product)
        if self._is_sparse and X.format == "csc":  # which is its transpose in CSR
            self._X, self._products = as_rows(X.T), self._products[::-1]
        elif self._is_sparse:
            self._X = as_rows(X)

    def times(self, B: Array) -> Array:
        """For B of shape (columns, k)."""
        B = B.astype(self.dtype, copy=False)
        offset = np.zeros(B.shape[1], self.dtype) if self._mean is None else -self._mean @ B
        if self._is_sparse:
            return self._products[0](self._X, B, offset, self.n_threads)
        out = matmul(self._X, B, self.n_threads)
        return out if self._mean is None else np.add(out, offset, out=out)

    def transpose_times(self, B: Array) -> Array:
        """For B of shape (rows, k)."""
        B = B.astype(self.dtype, copy=False)
        if self._is_sparse:
            out = self._products[1](self._X, B, np.zeros(B.shape[1]), self.n_threads)
        else:
            out = matmul(self._X.T, B, self.n_threads)
        if self._mean is not None:
            out -= np.outer(self._mean, np.ones(len(B), self.dtype) @ B)
        return out
