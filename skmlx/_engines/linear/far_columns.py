"""A Newton step under an L1 penalty, when several columns lie far from zero and no free intercept can centre them.

The Hessian is then their scatter plus a huge multiple of `outer(mean, mean)`, which all but fixes `mean @ step` and
leaves coordinate descent no room to move. The method of multipliers solves it through a few gentler problems.
"""

from collections.abc import Callable

import numpy as np

from skmlx._engines.linear.scatter import Scatter
from skmlx._runtime.jit import Array

_FAR = 1e5  # a squared mean over a variance
_STIFFNESS, _ROUNDS = 100.0, 5  # each round divides the multiplier's error by about the stiffness


def _remoteness(scatter: Scatter) -> float:
    """That of the second farthest column that varies: a single one has nothing to cancel its mean against."""
    squares = scatter.matrix.diagonal()
    ratios = np.sort(scatter.mass * scatter.mean[squares > 0] ** 2 / squares[squares > 0])
    return float(ratios[-2]) if len(ratios) > 1 else 0.0


def are_far(scatter: Scatter) -> bool:
    return _remoteness(scatter) > _FAR


def far_step(scatter: Scatter, gradient: Array, w: Array, solve: Callable[[Array, Array], Array]) -> Array:
    """`solve(hessian, gradient)` gives the step from `w` for a well-conditioned model."""
    mass, mean, pivot = scatter.mass, scatter.mean, np.abs(scatter.mean).argmax()
    along = gradient[pivot] / mean[pivot]
    across, share = gradient - along * mean, 1 / (1 + _remoteness(scatter) / _STIFFNESS)
    hessian, multiplier = scatter.matrix + np.outer(share * mass * mean, mean), 0.0
    for _ in range(_ROUNDS):
        multiplier += share * (along - multiplier)
        step = solve(hessian, across + multiplier * mean)
        multiplier += share * mass * (mean @ step)
    # One coefficient takes up the rest: if it can be, one that is not zero anyway.
    pivot = (np.abs(mean) * np.where(w + step != 0, 10, 1)).argmax()
    step[pivot] += ((multiplier - along) / mass - mean @ step) / mean[pivot]
    return step
