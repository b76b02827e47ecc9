"""A Newton step under an L1 penalty, solved exactly: for Hessians on which coordinate descent makes no headway.

The Hessian is a scatter about zero, and is kept as the centred matrix and `mass * outer(mean, mean)`. Beside
timestamps, their sum would round the first away.
"""

import numpy as np
from scipy.linalg import lapack

from skmlx._engines.linear.scatter import Scatter
from skmlx._runtime.jit import Array

_JITTER = 1e-14
_LEAST_VARIANCE = 1e-26  # of a squared mean
_SLACK = 1e-6  # of a penalty: a coefficient that pulls no harder than this beyond it stays at zero


def _direction(matrix: Array, mean: Array, mass: float, slopes: Array, level: float) -> tuple[Array, float]:
    """The move and the `force` for which `matrix @ move + force * mean = -slopes`.

    The force is `mass * (level + mean @ move)`, which is left to the solve since that sum cancels.
    """
    scale = (np.abs(matrix.diagonal()) + _LEAST_VARIANCE * mass * mean**2 + 1e-200) ** -0.5
    unit = 1 / max(np.abs(scale * mean).max(initial=0.0), mass**-0.5)
    system, scale = np.empty((len(mean) + 1, len(mean) + 1)), np.append(scale, unit)
    system[:-1, :-1], system[-1, -1] = matrix, -1 / mass
    system[-1, :-1] = system[:-1, -1] = mean
    system *= np.outer(scale, scale)
    system[np.diag_indices(len(mean))] += _JITTER
    solution = scale * lapack.dgesv(system.T, -scale * np.append(slopes, level), overwrite_a=True)[2]
    return solution[:-1], solution[-1]


def exact_step(hessian: Scatter, gradient: Array, l1: Array, l2: Array, w: Array, guess: Array) -> Array:
    """From `w` to the minimum of the model plus the L1 penalty. `l2` adds to the diagonal, and `guess` is a step.

    Each solve fixes the signs, and goes as far as they hold. Once they all do, the coefficients that want to leave
    zero join together, and at least one of them stays.
    """
    matrix, mean, best = hessian.matrix + np.diag(l2), hessian.mean, w + guess
    along = (gradient @ mean) / (mean @ mean or 1.0)  # this part is huge, and would cost the rest its digits
    across, signs, settled = gradient - along * mean, np.sign(best), set()
    for _ in range(50 + 10 * len(w)):
        free, slopes = np.flatnonzero((signs != 0) | (l1 == 0)), across + matrix @ (best - w)
        pulls, level = (slopes + l1 * signs)[free], mean @ (best - w) + along / hessian.mass
        move, force = _direction(matrix[np.ix_(free, free)], mean[free], hessian.mass, pulls, level)
        shrinking = free[is_shrinking := move * signs[free] * l1[free] < 0]
        if (rooms := -best[shrinking] / move[is_shrinking]).min(initial=1.0) < 1:
            best[free] += rooms.min() * move
            stopped = shrinking[rooms == rooms.min()]
            best[stopped] = signs[stopped] = 0.0
            continue
        best[free] += move
        slopes += matrix[:, free] @ move + force * mean
        excess = (np.abs(slopes) - (1 + _SLACK) * l1) * (signs == 0) * (l1 > 0)
        if excess.max() <= 0 or signs.tobytes() in settled:  # only rounding leads back to the same signs
            break
        settled.add(signs.tobytes())
        signs[excess > 0] = -np.sign(slopes[excess > 0])
    return best - w
