"""One reduction of a symmetric matrix, after which each ridge costs two products instead of a factorisation."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from skmlx._runtime.jit import Array

_LEAST_TRIDIAGONAL = 100  # order; below it, the calls that a solve takes cost more than eigenvectors


def repays_reducing(order: int, n_ridges: int) -> bool:
    """Half of a reduction's arithmetic waits for memory, so the larger it is, the more Cholesky factors it costs."""
    return n_ridges >= (6 + order / 150 if order >= _LEAST_TRIDIAGONAL else 12 + order / 20)


class Spectrum:
    def __init__(self, matrix: Array) -> None:
        self._values, self._vectors = np.linalg.eigh(matrix)
        self.least, self.greatest = self._values[0], self._values[-1]

    def solve(self, ridge: float, right: Array) -> Array:
        return self._vectors @ (self._vectors.T @ right / (self._values + ridge)[:, None])


class Tridiagonal:
    """`Q @ T @ Q.T`, which costs a third of what eigenvectors would."""

    def __init__(self, matrix: Array) -> None:
        n_work = int(lapack.dsytrd_lwork(len(matrix), lower=True)[0])
        packed, self.diagonal, self.band, self._factors, _ = lapack.dsytrd(matrix, lower=True, lwork=n_work)
        self._reflectors = np.asfortranarray(packed[1:, :-1])
        self.least, self.greatest = (
            linalg.eigvalsh_tridiagonal(self.diagonal, self.band, "i", (end, end))[0] for end in (0, len(matrix) - 1)
        )

    def _rotated(self, columns: Array, transpose: str) -> Array:
        """`Q @ columns`, with "N"; or `Q.T @ columns`, with "T"."""
        rest = lapack.dormqr("L", transpose, self._reflectors, self._factors, columns[1:], columns.shape[1])[0]
        return np.vstack([columns[:1], rest])

    def solve(self, ridge: float, right: Array) -> Array:
        return self._rotated(lapack.dptsv(self.diagonal + ridge, self.band, self._rotated(right, "T"))[2], "N")


class Shifted(NamedTuple):
    """The matrix plus `ridge` times the identity. Unlike `Cholesky`, it measures all columns in one unit."""

    matrix: Spectrum | Tridiagonal
    ridge: float
    succeeded: bool = True

    def condition(self) -> float:
        least = self.matrix.least + self.ridge
        return (self.matrix.greatest + self.ridge) / least if least > 0 else np.inf

    def solve(self, right: Array) -> Array:
        return self.matrix.solve(self.ridge, right)


def reduced(matrix: Array) -> Spectrum | Tridiagonal:
    return Tridiagonal(matrix) if len(matrix) >= _LEAST_TRIDIAGONAL else Spectrum(matrix)
