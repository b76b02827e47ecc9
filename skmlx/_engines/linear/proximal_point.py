"""Long axes, for solvers of the dual, which need rows of moderate length and cannot scale them.

Shortening an axis raises the penalty on its slope. Let the extra penalty be on the distance from the last solution,
and the solutions converge to that of the true problem (Rockafellar's proximal point method). In the dual, such a
penalty only adds a fixed `prior` to the slopes.
"""

from collections.abc import Callable

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._engines.linear.rotation import Rotation
from skmlx._runtime.jit import Array

_ROUGHNESS = 0.1  # a solve's tolerance, over the shift of the scores in the one before
_SLOW, _GROWTH = 0.5, 2.0  # axes grow whenever a shift is more than this share of the one before
_FARTHEST = 1e4  # times the length that suits the duals
_MOST_SOLVES = 1000

Solve = Callable[[Design, Array, float], tuple[Array, float, bool]]


def solve_shortened(rotation: Rotation, cost: float, unit: float, tol: float, solve: Solve) -> tuple[Array, bool]:
    """The coefficients of the original columns, and whether they converged.

    `solve(design, prior, tol)` returns the coefficients under a penalty centred on `prior`, the largest dual, and
    whether it converged. `cost` is a typical bound on the duals, and `unit` a typical score.
    """
    lengths = rotation.lengths
    rest = rotation.rest.row_squares[rotation.counted].mean() if rotation.rest else 0.0
    reach, shift, factors = np.sqrt(max(rest, unit / cost) / len(lengths)), np.inf, np.empty(0)
    slopes = np.zeros((len(lengths), 1))
    for _ in range(_MOST_SOLVES):
        if not np.array_equal(factors, factors := reach / np.maximum(lengths, reach)):
            design = rotation.design(factors)
        prior = np.zeros((design.n_columns + 1, slopes.shape[1]))
        prior[rotation.span] = (1 / factors - factors)[:, None] * slopes
        goal = max(tol, _ROUGHNESS * min(shift, unit))
        coef, largest_dual, has_converged = solve(design, prior, goal)
        slopes, last_slopes, last_shift = factors[:, None] * coef[rotation.span], slopes, shift
        shift = np.linalg.norm(((1 - factors**2) * lengths)[:, None] * (slopes - last_slopes), axis=0).max()
        # Where the classes separate, the duals are small, and a small shift only shows that the axes are too short.
        suitable = np.sqrt(unit / max(largest_dual, 1e-300) / len(lengths))
        is_short = reach < min(suitable, lengths.max())
        if not has_converged or (goal == tol and shift <= tol and not is_short):
            return rotation.undo(coef, factors), has_converged
        if is_short or (shift > _SLOW * last_shift and reach < _FARTHEST * suitable):
            reach = max(_GROWTH * reach, suitable)
    return rotation.undo(coef, factors), False
