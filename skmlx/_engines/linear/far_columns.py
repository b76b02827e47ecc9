"""A Newton step under an L1 penalty, when several columns lie far from zero and no free intercept can centre them.

The Hessian is then their scatter plus a huge multiple of `outer(mean, mean)`, which all but fixes `mean @ step` and
leaves coordinate descent no room to move. The method of multipliers solves it through a few gentler problems.
"""

from collections.abc import Callable

import numpy as np

from skmlx._engines.linear.scatter import Scatter
from skmlx._runtime.jit import Array

_WIDEST = 1500
_FAR = 1e3  # a squared mean over a variance
_STIFFNESS, _MOST_ROUNDS = 100.0, 30  # at best, a round divides the multiplier's error by the stiffness


def _remoteness(scatter: Scatter) -> float:
    """That of the second farthest column that varies: a single one has nothing to cancel its mean against."""
    squares = scatter.matrix.diagonal()
    ratios = np.sort(scatter.mass * scatter.mean[squares > 0] ** 2 / squares[squares > 0])
    return float(ratios[-2]) if len(ratios) > 1 else 0.0


def look_far(X: Array) -> bool:
    """Whether a few rows suggest that the scatter is worth forming, to ask `are_far`."""
    spreads = np.ptp(X[:8], axis=0)
    return X.shape[1] <= _WIDEST and int(np.count_nonzero((spreads > 0) & (np.abs(X[0]) > 10 * spreads))) > 1


def are_far(scatter: Scatter) -> bool:
    return _remoteness(scatter) > _FAR


def far_step(scatter: Scatter, gradient: Array, w: Array, solve: Callable[[Array, Array, Array], Array]) -> Array:
    """`solve(hessian, gradient, guess)` gives the step from `w` for a well-conditioned model."""
    mass, mean, pivot = scatter.mass, scatter.mean, np.abs(scatter.mean).argmax()
    along = gradient[pivot] / mean[pivot]
    across, share = gradient - along * mean, 1 / (1 + _remoteness(scatter) / _STIFFNESS)
    hessian, multiplier = scatter.matrix + np.outer(share * mass * mean, mean), 0.0
    step = np.zeros(len(w))
    for _ in range(_MOST_ROUNDS):
        multiplier += share * (along - multiplier)
        step = solve(hessian, across + multiplier * mean, step)
        multiplier += share * mass * (mean @ step)
        rest = (multiplier - along) / mass - mean @ step
        if abs(rest) <= 1e-6 * abs(mean[pivot]) * np.abs(step).max():
            break
    # One coefficient takes up the rest: if it can be, one that is not zero anyway.
    pivot = (np.abs(mean) * np.where(w + step != 0, 10, 1)).argmax()
    step[pivot] += rest / mean[pivot]
    return step
