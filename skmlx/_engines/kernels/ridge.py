"""Solutions of (K + alpha I) x = targets, with a column of targets for each alpha."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from skmlx._runtime.jit import Array


def _shifted(matrix: Array, alpha: float) -> Array:
    # In bands, since a mask of the whole would be a second matrix.
    if not all(np.isfinite(matrix[start : start + 256]).all() for start in range(0, len(matrix), 256)):
        raise ValueError("The kernel is not finite on these rows. Scale X, or change the kernel's parameters.")
    matrix.reshape(-1)[:: len(matrix) + 1] += alpha
    return matrix.T  # as LAPACK stores it, so that it works in place


def _solve(new_matrix: Callable[[bool], Array], alpha: float, targets: Array) -> Array:
    solution, failure = lapack.dposv(_shifted(new_matrix(True), alpha), targets, overwrite_a=True)[1:]
    if not failure:
        return solution
    warnings.warn(
        "Singular matrix in solving dual problem: the kernel plus alpha is not positive definite. Using a "
        "least-squares solution instead.",
        stacklevel=6,
    )
    matrix, cutoff = _shifted(new_matrix(False), alpha), len(targets) * np.finfo(float).eps
    work = lapack.dgelsy_lwork(*matrix.shape, targets.shape[1], cutoff)[0]
    return lapack.dgelsy(matrix, targets, np.zeros(len(matrix), np.int32), cutoff, int(work), overwrite_a=True)[1]


def solve_in_place(new_matrix: Callable[[bool], Array], alphas: Array, targets: Array) -> Array:
    """`new_matrix(lower_only)` makes K. A factorisation destroys it, and making it again is cheap beside that."""
    solution = np.empty(targets.shape)
    for alpha in np.unique(alphas):
        solution[:, alphas == alpha] = _solve(new_matrix, alpha, targets[:, alphas == alpha])
    return solution


def solve_linear(X: Array, alphas: Array, targets: Array) -> tuple[Array, Array]:
    """For K = XX' and positive alphas, without forming K. Also returns X'x, which multiplying out would blur."""
    U, singular_values, Vt = linalg.svd(X, full_matrices=False, check_finite=False)
    explained = U.T @ targets
    shrunk = explained / (singular_values[:, None] ** 2 + alphas)
    return U @ shrunk + (targets - U @ explained) / alphas, Vt.T @ (singular_values[:, None] * shrunk)
