"""Iterative least squares and ridge, for problems too large to factorise."""

import numpy as np

from skmlx._engines.linear.design import Design, NonFiniteError
from skmlx._engines.linear.remote_design import weighted_mean
from skmlx._engines.linear.rotation import swamping_columns
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each, total

_SAFETY = 0.1  # of the tolerance: the residual that is tested is a scaled one


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


def _filled(design: Design, weights: Array) -> Array:
    return Design((design.X != 0).astype(np.float32), design.n_threads).correlate(weights)[:-1]


def _gram_product(design: Design, weights: Array | None, coef: Array) -> Array:
    def weigh(scores: Array, first_row: int, sums: Array) -> float:
        if weights is not None:
            scores *= weights[first_row : first_row + len(scores), None]
        return 0.0  # centred scores sum to zero, so `sums` stands

    return design.sweep(coef, weigh)[1][:-1]


def _curvatures(design: Design, weights: Array, squares: Array, alphas: Array) -> Array:
    """The diagonal preconditioner. Without a penalty it picks among the solutions, so it only evens out units."""
    if alphas.all():
        return squares + alphas
    if design.n_columns > design.n_rows:
        evened, swamping = np.ones_like(squares), swamping_columns(squares[:, 0], design.n_rows)
        evened[swamping] = squares[swamping] / np.delete(squares, swamping).sum()
        return evened
    filled = total(_filled, design.pieces, weights)
    return np.divide(squares, filled, out=np.ones_like(squares), where=(squares > 0) & (filled > 0))


def solve_iteratively(
    design: Design, targets: Array, weights: Array | None, centre: bool, alphas: Array, tol: float, max_iter: int
) -> tuple[Array, Array, bool]:
    """The coefficients of the `LeastSquares` problem, each target's iterations, and whether all converged."""
    row_weights = each(
        lambda y, weights: np.ones((len(y), 1)) if weights is None else weights[:, None], targets, weights
    )
    mean, squares = design.column_moments(row_weights)
    if not np.isfinite(squares).all():
        raise NonFiniteError
    if not centre:
        mean, squares = 0 * mean, squares + row_weights.sum() * mean**2
    level = centre * weighted_mean(targets, weights)
    scale = 1 / _curvatures(design, row_weights, squares, alphas)

    slopes, n_iter = np.zeros((design.n_columns, len(alphas))), np.zeros(len(alphas), np.int32)
    residual = design.correlate(each(lambda y, weights: (y - level) * weights, targets, row_weights))[:-1]
    if not np.isfinite(residual).all():
        raise NonFiniteError
    unit = np.ldexp(1.0, np.frexp(np.abs(residual).max(axis=0))[1])  # so that its squares neither overflow nor vanish
    residual /= unit
    padded = np.zeros((design.n_columns + 1, len(alphas)))
    direction = np.multiply(scale, residual, out=padded[:-1])
    size = _dots(residual, direction)
    goal = max(_SAFETY * tol, 1e-15) ** 2 * size
    for _ in range(max_iter):
        if not (active := size > goal).any():
            break
        n_iter += active
        padded[-1] = -mean.T @ direction
        product = total(_gram_product, design.pieces, weights, padded)
        product += alphas * direction
        step = np.divide(size, _dots(direction, product), out=np.zeros_like(size), where=active)
        slopes += step * direction
        residual -= step * product
        scaled = scale * residual
        size, previous = _dots(residual, scaled), size
        direction *= np.divide(size, previous, out=np.zeros_like(size), where=active)
        direction += scaled
    slopes *= unit
    return np.vstack([slopes, level - mean.T @ slopes]), np.maximum(n_iter, 1), bool((size <= goal).all())
