"""The leave-one-out residuals of ridge regression for many penalties, from one Gram matrix."""

import numpy as np
from scipy import linalg

from skmlx._engines.linear.factors import Cholesky, triangle_of
from skmlx._engines.linear.least_squares import LeastSquares
from skmlx._runtime.jit import Array

_MOST_FACTORED = 6  # alphas
_RESOLVED = 1e-9  # the least penalty, over the largest eigenvalue, that an eigendecomposition resolves


def leave_one_out_residuals(problem: LeastSquares, alphas: Array, use_svd: bool) -> Array:
    """(n_rows, n_targets, n_alphas), each times the root of its row's weight."""
    return _from_rows(problem, alphas, use_svd) if problem.is_wide else _from_columns(problem, alphas, use_svd)


def _from_columns(problem: LeastSquares, alphas: Array, use_svd: bool) -> Array:
    """A residual grows by `1 / (1 - leverage)` when its row is left out."""
    if not len(problem.live):
        squares, axes = np.empty(0), np.empty((0, 0))
    elif use_svd or alphas.min() < _RESOLVED * problem.gram().trace():
        _, singular, right = linalg.svd(problem.root.matrix, full_matrices=False, check_finite=False)
        squares, axes = singular**2, right.T
    else:
        squares, axes = linalg.eigh(problem.gram(), driver="evd", check_finite=False)
    shrinkage = 1 / (squares[:, None] + alphas)
    slopes = ((axes.T @ problem.cross)[:, :, None] * shrinkage[:, None]).reshape(
        len(squares), problem.cross.shape[1] * len(alphas)
    )
    out = np.empty((*problem.targets.shape, len(alphas)))
    free = 1 - problem.centre * problem.root_weights**2 / problem.mass

    def fill(rows: slice) -> None:
        rotated = problem.centred_rows(rows) @ axes
        residuals = problem.centred_targets(rows)[:, :, None] - (rotated @ slopes).reshape(out[rows].shape)
        out[rows] = residuals / (free[rows, None] - np.square(rotated, out=rotated) @ shrinkage)[:, None]

    problem.design.over_blocks(fill, len(squares) + 2)
    return out


def _right_sides(problem: LeastSquares) -> Array:
    return np.hstack([problem.centred_targets(), problem.long_axes])


def _residuals(problem: LeastSquares, solved: Array, diagonal: Array) -> Array:
    """From the inverse Gram matrix's product with `_right_sides`, and its diagonal, which both lack the long axes."""
    duals, solved_axes = solved[:, : problem.targets.shape[1]], solved[:, problem.targets.shape[1] :]
    if solved_axes.size:  # Woodbury's identity
        shares = Cholesky(problem.long_axes.T @ solved_axes, 1.0).solve(solved_axes.T).T
        duals, diagonal = duals - shares @ (problem.long_axes.T @ duals), diagonal - (shares * solved_axes).sum(axis=1)
    return duals / diagonal[:, None]


def _by_factors(problem: LeastSquares, constant: Array, alpha: float) -> Array:
    """`_from_rows` for one alpha, at a tenth of the cost of eigenvectors."""
    half, square = Cholesky(problem.gram() + np.outer(constant, constant), alpha).inverse_root(), constant @ constant
    diagonal = np.einsum("ij,ij->j", half, half) - (constant**2 / square / (square + alpha) if square else 0.0)
    return _residuals(problem, half.T @ (half @ _right_sides(problem)), diagonal)


def _from_rows(problem: LeastSquares, alphas: Array, use_svd: bool) -> Array:
    """A residual is the row's dual coefficient over its diagonal entry of the inverse Gram matrix."""
    gram = problem.gram()
    # The intercept is one more column that no penalty restrains: give it the largest eigenvalue, and drop that.
    constant = problem.centre * problem.root_weights * np.sqrt((2 * gram.trace() or 1.0) / problem.mass)
    if problem.may_be_dense and (use_svd or alphas.min() < _RESOLVED * gram.trace()):
        columns = np.column_stack([problem.centred_rows(), constant])
        axes, singular, _ = linalg.svd(triangle_of(columns.T).T, check_finite=False)
        squares, axes = np.pad(singular**2, (0, len(axes) - len(singular)))[::-1], axes[:, ::-1]
    elif len(alphas) <= _MOST_FACTORED and alphas.min() >= _RESOLVED * gram.trace():
        return np.stack([_by_factors(problem, constant, alpha) for alpha in alphas], axis=2)
    else:
        squares, axes = linalg.eigh(gram + np.outer(constant, constant), driver="evd", check_finite=False)
    if problem.centre:
        squares, axes = squares[:-1], axes[:, :-1]
    shrinkage = 1 / (squares.clip(0)[:, None] + alphas)
    solved = np.tensordot(axes, (axes.T @ _right_sides(problem))[:, :, None] * shrinkage[:, None], 1)
    diagonals = axes**2 @ shrinkage
    return np.stack([_residuals(problem, solved[:, :, k], diagonals[:, k]) for k in range(len(alphas))], axis=2)
