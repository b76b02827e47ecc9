"""Solvers that factorise. Each gives singular values, falling, and the right singular vectors as rows."""

import functools
import operator
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse

from skmlx._engines.linear.remote_design import typical_row_of
from skmlx._engines.linear.scatter import Scatter, dense_products, shifted_sparse, sparse_gram
from skmlx._engines.spectra.operator import even_chunk
from skmlx._runtime.jit import Array, readonly
from skmlx._runtime.remote import Remote, is_sparse, merged, rows_at, total
from skmlx._runtime.threads import run_chunks

_WIDE = 256  # columns
_SLAB = 2048  # rows
_QR_PANEL = 32
_MILD_OFFSET = 16  # a squared origin up to this many variances costs four bits, and leaving it in spares a copy
_CLOSE = 1e-3  # eigenvalues within this ratio keep four digits in float32
_BLURRED = 1e-10  # an eigenvalue this far below the largest has only a few right digits

_INDEPENDENT = 1e-3  # correlations with no eigenvalue below this keep twelve digits of every variance
_LEAST_NORM = 1e-140  # below this, squares underflow


def scatter_of(X: Any, n_threads: int) -> Scatter:
    """The rows' mean and scatter in one pass, about a typical row."""
    with np.errstate(invalid="ignore", over="ignore"):
        origin = _origin_for(X)
        return Scatter.about(origin, total(_products_about, X, origin, n_threads))


def _origin_for(X: Any) -> Array:
    """In the type that the products are to have."""
    (n, d), origin = X.shape, typical_row_of(X)
    if is_sparse(X) or (d <= _WIDE and X.dtype != np.float32):
        return origin
    gaps = rows_at(X, np.arange(0, n, n // 32 + 1)) - origin
    if d > _WIDE and (origin**2 <= _MILD_OFFSET * np.mean(gaps**2, axis=0)).all():
        origin = np.zeros(d)
    # float32 squares overflow and underflow early; otherwise they are summed in float64, block by block.
    return origin.astype(X.dtype) if 1e-12 < np.abs(gaps).max() < 1e12 else origin


def _products_about(X: Any, origin: Array, n_threads: int) -> Array:
    n, d = X.shape
    if sparse.issparse(X):
        ones = np.ones(n)
        shifted = sparse.hstack([shifted_sparse(X, origin), sparse.csr_array(ones[:, None])], format="csr")
        products = functools.partial(sparse_gram, shifted, readonly(ones))
    elif d > _WIDE:
        return _wide_products(X, origin, n_threads)
    else:
        products = functools.partial(dense_products, X, np.broadcast_to(1.0, (n, 1)), origin, None)

    def part(start: int, stop: int) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):  # each thread has its own setting
            return products(start, stop)

    chunk = even_chunk(n, min(X.size // 2**17, n // (2 * d), 32))
    return functools.reduce(operator.iadd, run_chunks(part, n, chunk, n_threads))


def _wide_products(X: Array, origin: Array, n_threads: int) -> Array:
    """`dense_products` with a column of ones, for matrices so large that the threads must reuse theirs."""
    (n, d), needs_copy = X.shape, bool(origin.any() or origin.dtype != X.dtype or not X.flags.forc)
    height = even_chunk(n, 2 * n // _SLAB)
    n_slots, products, ones = min(n_threads, -(-n // height)), np.zeros((d + 1, d + 1)), np.ones(height, origin.dtype)
    slabs, results = (np.empty((n_slots, size, d), origin.dtype) for size in (height * needs_copy, d))

    def multiply(wave: Array, start: int, stop: int) -> tuple[Array, Array]:
        rows, slot = wave[start:stop], start // height
        with np.errstate(invalid="ignore", over="ignore"):
            rows = np.subtract(rows, origin, out=slabs[slot, : len(rows)]) if needs_copy else rows
            return np.matmul(rows.T, rows, out=results[slot]), ones[: len(rows)] @ rows

    for wave in np.split(X, range(n_slots * height, n, n_slots * height)):
        for squares, sums in run_chunks(multiply, len(wave), height, n_threads, wave):
            products[:d, :d] += squares
            products[d, :d] += sums
    products[:, d] = np.append(products[d, :d], n)
    return products


def from_scatter(matrix: Array, count: int, dtype: np.dtype) -> tuple[Array, Array]:
    """At least `count` of them. Data in float32 gets a float32 solver if the eigenvalues wanted are not far apart."""
    d, scales = len(matrix), matrix.diagonal()[matrix.diagonal() > 0]
    largest = scales.max(initial=0) or 1.0
    if 0 < 8 * count < d and d > 32:
        for precision in dict.fromkeys([dtype.type, np.float64]):
            unit = np.divide(matrix, largest, out=np.empty(matrix.shape, precision, order="F"))
            values, vectors = scipy.linalg.eigh(
                unit, subset_by_index=(d - count, d - 1), overwrite_a=True, check_finite=False
            )
            if values[0] > _CLOSE * values[-1]:
                break
        values = values * np.float64(largest)
    else:
        values, vectors = np.linalg.eigh(matrix)
    if count and max(values[-count], scales.min(initial=largest)) < _BLURRED * largest:
        return _from_graded_scatter(matrix)
    return np.sqrt(np.maximum(values[::-1], 0)), vectors.T[::-1]


def _from_graded_scatter(matrix: Array) -> tuple[Array, Array]:
    """In very mixed units, an eigensolver loses the small variances. A pivoted square root keeps them."""
    root, pivots, rank, _ = scipy.linalg.lapack.dpstrf(matrix, tol=0)
    root[rank:] = 0
    _, values, vectors = np.linalg.svd(np.triu(root))
    return values, vectors[:, np.argsort(pivots)]


def full_svd(X: Any, mean: Array) -> tuple[Array, Array]:
    """The left vectors of a tall matrix are never formed: its triangular factor has the same right ones."""
    root = merged(lambda one, other: _triangle(np.vstack([one, other])), _root, X, mean, type(X) is Remote)
    if len(root) < root.shape[1]:
        vectors, values, _ = scipy.linalg.svd(root.T, full_matrices=False, overwrite_a=True, check_finite=False)
        return values, vectors.T
    return scipy.linalg.svd(root, full_matrices=False, overwrite_a=True, check_finite=False)[1:]


def _root(X: Array, mean: Array, must_travel: bool) -> Array:
    """A new matrix with the singular values and right vectors of `X - mean`."""
    n, d = X.shape
    if n >= 4 * d and (root := _cholesky_root(X, mean)) is not None:
        return root.astype(X.dtype)
    origin = mean.astype(X.dtype)
    centred = np.subtract(X, origin, order="F" if n >= d else "C")
    if X.dtype != mean.dtype:
        centred -= (mean - origin).astype(X.dtype)
    return _triangle(centred) if must_travel or n > 1.2 * d else centred


def _cholesky_root(X: Array, mean: Array) -> Array | None:
    """QR's triangle from the columns' products, in a fraction of the time. None if squaring would cost digits."""
    with np.errstate(all="ignore"):
        products = dense_products(X, X[:, :0], mean.astype(np.float64), None, 0, len(X))
        norms = np.sqrt(products.diagonal())
        cosines = products / norms / norms[:, None]
    if not (norms.min() > _LEAST_NORM and np.isfinite(norms).all()):
        return None
    _, is_dependent = scipy.linalg.lapack.dpotrf(cosines - _INDEPENDENT * np.eye(len(norms)))
    return None if is_dependent else scipy.linalg.lapack.dpotrf(cosines)[0] * norms


def _triangle(matrix: Array) -> Array:
    """The R of a QR factorisation, which may overwrite the matrix."""
    factorise = scipy.linalg.get_lapack_funcs("geqrt", [matrix])
    return np.triu(factorise(min(_QR_PANEL, *matrix.shape), matrix, overwrite_a=True)[0][: matrix.shape[1]])


def with_fixed_signs(vectors: Array, dtype: np.dtype) -> Array:
    """A copy in which the largest entry of each row is positive."""
    vectors = np.array(vectors, dtype, order="C")
    vectors[vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)] < 0] *= -1
    return vectors
