"""Factorisations of small symmetric systems, which measure each column in its own units."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from skmlx._runtime.jit import Array


class Cholesky:
    """Of `matrix + diag(ridge)`, whose diagonal must be positive; scaled to make that `1 + jitter`."""

    def __init__(self, matrix: Array, ridge: float | Array = 0.0, jitter: float = 0.0) -> None:
        self._scale = (1 / np.sqrt(matrix.diagonal() + ridge))[:, None]
        self._scaled = matrix * self._scale * self._scale.T
        np.fill_diagonal(self._scaled, 1 + jitter)
        self._lower, failure = lapack.dpotrf(self._scaled.T, lower=True)
        self.succeeded = not failure

    def condition(self) -> float:
        """An estimate, in the 1-norm and after scaling."""
        if not self.succeeded:
            return np.inf
        return 1 / max(lapack.dpocon(self._lower, np.abs(self._scaled).sum(axis=0).max(), uplo="L")[0], 1e-300)

    def solve(self, right: Array) -> Array:
        return self._scale * lapack.dpotrs(self._lower, self._scale * right, lower=True)[0]

    def root(self) -> Array:
        """The triangle whose Gram matrix this factorises."""
        return self._lower.T / self._scale.T

    def inverse_root(self) -> Array:
        """A triangle whose Gram matrix is the inverse."""
        return lapack.dtrtri(self._lower, lower=True)[0] * self._scale.T


def definite_cholesky(matrix: Array, ridge: float | Array = 0.0) -> Cholesky:
    """The factors of a matrix that may be singular, with the least jitter that makes it definite."""
    jitter = 1e-12
    while not (factors := Cholesky(matrix, ridge, jitter)).succeeded and jitter < len(matrix):
        jitter *= 1e3
    return factors


def triangle_of(matrix: Array) -> Array:
    """The R of a QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


class Root(NamedTuple):
    """A least-squares problem with as few rows as it has rank, and the same solutions as the full one."""

    matrix: Array  # (rank, n_columns)
    targets: Array  # (rank, n_targets)
    error: float  # a bound on the relative error of a solution


def truncated_root(matrix: Array, targets: Array, sizes: Array, noise: float) -> Root:
    """Drop the directions that are under `noise` when each column is divided by its size."""
    left, singular, right = linalg.svd(matrix / sizes, full_matrices=False, check_finite=False)
    rank = np.count_nonzero(singular > noise)
    error = np.finfo(float).eps * (singular[0] / singular[rank - 1]) ** 2 if rank else 0.0
    return Root(singular[:rank, None] * right[:rank] * sizes, left[:, :rank].T @ targets, error)


class RidgeOfRoot:
    """Solves a root's ridge problem by QR. Of several solutions it gives the shortest."""

    def __init__(self, root: Root, alpha: float) -> None:
        rank, n_columns = root.matrix.shape
        self._basis = np.eye(rank) if rank == n_columns else _row_basis(root.matrix, alpha)
        stacked = np.vstack([root.matrix @ self._basis, np.sqrt(alpha) * np.eye(rank if alpha else 0, rank)])
        left, self._triangle = linalg.qr(stacked, mode="economic", check_finite=False)
        self._projection = left[:rank].T

    def fit(self, targets: Array) -> Array:
        return self._basis @ linalg.solve_triangular(self._triangle, self._projection @ targets, check_finite=False)

    def solve(self, right: Array) -> Array:
        """Apply the inverse of the regularised Gram matrix."""
        return self._basis @ linalg.cho_solve((self._triangle, False), self._basis.T @ right, check_finite=False)


def _row_basis(matrix: Array, alpha: float) -> Array:
    """Orthonormal columns that span the rows, which is where the shortest solution lies."""
    norms = np.linalg.norm(matrix, axis=0)
    if not alpha and norms.max() > 1e7 * norms.min():
        # Length in such mixed units is decided by the rounding of the large columns: use each column's own unit.
        norms = np.maximum(norms, np.finfo(float).eps * norms.max())
        return linalg.qr((matrix / norms).T, mode="economic", check_finite=False)[0] / norms[:, None]
    order = np.argsort(-norms)  # with pivoting, sorted rows keep QR accurate for the small ones too
    return linalg.qr(matrix.T[order], mode="economic", pivoting=True, check_finite=False)[0][np.argsort(order)]
