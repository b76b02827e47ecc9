"""Ridge on many float64 columns, by a float32 Gram matrix, which takes half the time, and refinement in float64."""

import numpy as np

from skmlx._engines.linear.design import Design, NonFiniteError
from skmlx._engines.linear.factors import Cholesky
from skmlx._runtime.jit import Array

_LEAST_COLUMNS, _LEAST_ROWS_PER_COLUMN = 500, 4  # from here on, the time saved pays for the passes
_MOST_CONDITION = 3e5  # times float32's rounding, it leaves every direction to converge quickly
_FARTHEST = 1e3  # a mean over a spread: residuals are taken without centring
_LEAST_VARIANCE = 1e-20  # float32 squares are far from underflow
_ROUNDING = 1e-6  # of a float32 sum over a block
_LEFT_OVER, _SLOWEST_PROGRESS = 1e-9, 0.03  # of the solution, and of the step before


def suits_rough_gram(design: Design, targets: Array, alphas: Array) -> bool:
    if not design.is_local or design.is_sparse or design.X.dtype != np.float64 or targets.shape[1] > 1:
        return False
    if not (alphas[0] > 0 and _LEAST_COLUMNS <= design.n_columns <= design.n_rows // _LEAST_ROWS_PER_COLUMN):
        return False
    spreads = np.ptp(sample := design.X[:: design.n_rows // 16], axis=0)
    return bool(((spreads == 0) | (np.abs(sample[0]) < _FARTHEST * spreads)).all())


def refined_ridge(design: Design, y: Array, weights: Array | None, centre: bool, alpha: float) -> Array | None:
    """The coefficients of the `LeastSquares` problem, or None if they need its float64 Gram matrix."""
    try:
        scatter = design.scatter(weights, y[:, None], rough=True)
    except NonFiniteError:
        return None
    scatter = scatter if centre else scatter.about_zero()
    gram, mean, level = scatter.matrix[:-1, :-1], scatter.mean[:-1, None], scatter.mean[-1]
    is_live = gram.diagonal() > _LEAST_VARIANCE * max(scatter.mass, 1.0)
    if not is_live.any() or (design.X[:, ~is_live] != centre * design.X[0, ~is_live]).any():
        return None
    if (condition := (factors := Cholesky(gram, alpha)).condition()) > _MOST_CONDITION:
        return None

    def respond(scores: Array, first: int, total: Array) -> float:
        rows = slice(first, first + len(scores))
        scores[:, 0] = (y[rows] - level - scores[:, 0]) * (1.0 if weights is None else weights[rows])
        total += scores.sum()
        return 0.0

    coef, norms = np.zeros((design.n_columns + 1, 1)), np.sqrt(gram.diagonal().clip(0))[:, None]

    def advance(pull: Array, shift: Array | float) -> float:
        step = factors.solve(pull) * is_live[:, None]
        coef[:-1] += step
        coef[-1] += shift - np.vdot(mean, step)
        return np.abs(norms * step).max()

    advance(scatter.matrix[:-1, -1:], 0.0)
    previous = np.inf
    while True:
        sums = design.sweep(coef, respond)[1]
        length = advance(sums[:-1] - mean * sums[-1] - alpha * coef[:-1], centre * sums[-1] / scatter.mass)
        if not length < _SLOWEST_PROGRESS * previous:
            return None
        # A step leaves the share of the error that the matrix has wrong: by its condition, or as the first step showed.
        size = np.abs(norms * coef[:-1]).max() or 1.0
        if length * min(1.0, max(_ROUNDING * condition, 10 * length / min(previous, size))) <= _LEFT_OVER * size:
            coef[-1] += level
            return coef
        previous = length
