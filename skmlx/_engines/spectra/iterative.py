"""Solvers that only multiply. Each gives singular values, falling, and the right singular vectors as rows.

A matrix with a row for each row of X may be `Remote`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from skmlx._engines.spectra.operator import Centred, matmul
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import ByPiece, Remote, collect, each, merged, total

Product = Callable[[Array], Array]

_SMALL_GRAM, _SLAB = 192, 32  # columns


def _qr(Y: Array) -> tuple[Array, Array]:
    return scipy.linalg.qr(Y, mode="economic", check_finite=False)


def _householder_basis(Y: Any) -> Any:
    """On a cluster, each piece is factorised, and then the stack of their triangles."""
    if type(Y) is not Remote:
        return _qr(Y)[0]
    triangles = collect(lambda factors: factors[1], factors := each(_qr, Y))
    blocks = np.split(_qr(np.vstack(triangles))[0], np.cumsum([len(triangle) for triangle in triangles[:-1]]))
    return each(lambda factors, block: factors[0] @ block, factors, ByPiece(blocks))


def _lu_basis(Y: Any) -> Any:
    """Pivots cannot be sought across a cluster, and any basis of the same span gives the same result."""
    return _householder_basis(Y) if type(Y) is Remote else scipy.linalg.lu(Y, permute_l=True, check_finite=False)[0]


NORMALISERS: dict[str, Product] = {"QR": _householder_basis, "LU": _lu_basis, "none": lambda Y: Y}


def _inner(A: Array, B: Array, n_threads: int) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return matmul(A.T, B, n_threads)


def _cholesky_qr(Y: Array, n_threads: int) -> Array | None:
    """A nearly orthonormal basis of Y's columns from two products, or None if they are too close to dependent.

    The basis may overwrite Y.
    """
    gram = total(_inner, Y, Y, n_threads)
    squares, limits = gram.diagonal(), np.finfo(gram.dtype)
    upper, failed = scipy.linalg.lapack.dpotrf(gram)
    if failed or not squares.min() >= limits.tiny / limits.eps:
        return None
    inverse = scipy.linalg.lapack.dtrtri(upper, overwrite_c=True)[0]
    # About the squared condition number of Y with columns of unit length; NaN if they overflowed.
    if not np.einsum("i,ij,ij", squares, inverse, inverse) * limits.eps < 1e-2:
        return None
    inverse = inverse.astype(gram.dtype, copy=False)
    return each(lambda Y: matmul(Y, inverse, n_threads, in_place=True), Y)


def _orthonormal(Y: Array, n_threads: int) -> Array:
    """Cholesky QR squares the condition number, so a second round makes up the digits. May overwrite Y."""
    for _ in range(2):
        if (basis := _cholesky_qr(Y, n_threads)) is None:
            return NORMALISERS["QR"](Y)
        Y = basis
    return Y


def _short_side_first(A: Centred) -> tuple[Product, Product]:
    """The product that maps the shorter side to the longer, and the one that maps it back."""
    return (A.times, A.transpose_times) if A.shape[0] >= A.shape[1] else (A.transpose_times, A.times)


def _ritz(Y: Array, basis: Array, wants_basis: bool, count: int, n_threads: int) -> tuple[Array, Array]:
    """The SVD of `Y @ basis.T` for an orthonormal basis, with the vectors on the basis's side or on the other."""
    Q = _orthonormal(each(np.ndarray.copy, Y), n_threads)
    left, values, right = np.linalg.svd(total(_inner, Q, Y, n_threads), full_matrices=False)
    vectors = matmul(basis, right[:count].T, n_threads) if wants_basis else matmul(Q, left[:, :count], n_threads)
    return values[:count], vectors.T


def randomized(
    A: Centred, count: int, n_extra: int, n_iter: int, normaliser: str, random: np.random.RandomState
) -> tuple[Array, Array]:
    """Subspace iteration from a random start, after Halko, Martinsson and Tropp."""
    there, back = _short_side_first(A)
    Q, normalise = random.normal(size=(min(A.shape), count + n_extra))[:, : min(A.shape)], NORMALISERS.get(normaliser)
    for _ in range(n_iter):
        Y = there(Q)
        # While the columns stay well apart, the long side needs no normalising.
        quick = None if normalise else _cholesky_qr(back(Y), A.n_threads)
        careful = normalise or NORMALISERS["LU"]
        Q = careful(back(careful(Y))) if quick is None else quick
        del Y
    Q = _orthonormal(there(Q), A.n_threads)
    return _ritz(back(Q), Q, A.shape[0] < A.shape[1], count, A.n_threads)


def lanczos(A: Centred, count: int, tol: float, random: np.random.RandomState) -> tuple[Array, Array]:
    """ARPACK on the smaller of the two Gram matrices, which is formed only if that takes fewer passes over X."""
    (there, back), size = _short_side_first(A), min(A.shape)
    start = random.uniform(-1, 1, size)
    scale = merged(max, lambda image: np.abs(image).max(), there(start[:, None]))
    if not scale:  # ARPACK fails on zeros, and its tolerance has a floor
        return np.zeros(count), np.eye(count, A.shape[1])

    def gram(vectors: Array) -> Array:
        return back(there(vectors.reshape(size, -1) / scale)) / scale

    if size <= _SMALL_GRAM:
        matrix = np.hstack([gram(np.eye(size, min(_SLAB, size - first), -first)) for first in range(0, size, _SLAB)])
        vectors = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)[1]
    else:
        vectors = eigsh(LinearOperator((size, size), gram, dtype=A.dtype), count, tol=tol**2, v0=start)[1]
    basis = _orthonormal(vectors.astype(A.dtype, copy=False), A.n_threads)
    return _ritz(there(basis), basis, A.shape[0] >= A.shape[1], count, A.n_threads)


def power(
    gram: Product, size: int, count: int, tol: float, max_iter: int, eps: float, random: np.random.RandomState
) -> tuple[Array, Array, bool]:
    """Power iteration with deflation, given the product with X'X. Also returns whether every vector converged.

    A vector has converged when its residual is within `tol` of its eigenvalue, or within rounding of the first.
    """
    vectors, images, converged, noise = np.zeros((count, size)), np.zeros((count, size)), True, 0.0

    def deflated(vector: Array) -> Array:
        return vector - vectors @ vector @ vectors

    for index in range(count):
        image = deflated(random.normal(size=size))
        for _ in range(max_iter):
            vector = deflated(image / np.abs(image).max())  # again, as the first time may have cancelled
            vector /= np.linalg.norm(vector)
            images[index] = gram(vector[:, None])[:, 0]
            image = deflated(images[index])
            value = vector @ image
            noise = max(noise, 8 * eps * value)
            if scipy.linalg.norm(image - value * vector, check_finite=False) <= tol * value + noise:
                break
        else:
            converged = False
        vectors[index] = vector
    # Vectors with close eigenvalues separate slowly, but their span is right much sooner.
    values, rotation = np.linalg.eigh(vectors @ images.T)
    return np.sqrt(np.maximum(values[::-1], 0)), rotation.T[::-1] @ vectors, converged
