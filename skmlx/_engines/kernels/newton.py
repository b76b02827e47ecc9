"""Newton steps on the free variables of `smo`, for matrices so ill-conditioned that pairs only zigzag."""

import numpy as np
from scipy.linalg import lapack

from skmlx._engines.kernels.smo import Variables, slopes
from skmlx._runtime.jit import Array

_MOST_WORK = 2**28  # the cubes of the systems' sizes, added up
_JITTER = 2.0**-48


def _direction(matrix: Array, gains: Array) -> Array:
    """The best move that sums to zero. Where the matrix is flat it is huge, and a bound will cut it short."""
    means = matrix.mean(axis=0)
    centred = matrix - means - means[:, None] + means.mean()
    centred[np.diag_indices_from(centred)] += _JITTER * (np.abs(matrix.diagonal()).sum() or 1)
    move = lapack.dgesv(centred, gains - gains.mean())[2]  # if it fails, the line search still does no harm
    return move - move.mean()


@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def settle_free(matrix: Array, variables: Variables, epsilon: float) -> None:
    """Head for the minimum over the free variables, and drop each one that meets a bound on the way."""
    values, residuals, lower, upper = variables
    work = 0
    while work < _MOST_WORK:
        free = np.flatnonzero((lower < values) & (values < upper) & (values != 0))
        if len(free) < 2 or len(free) ** 3 > _MOST_WORK:
            return
        work += len(free) ** 3
        block, gains, now = matrix[np.ix_(free, free)], slopes(variables, epsilon)[0][free], values[free]
        move = _direction(block, gains)
        floors, ceilings = np.where(now > 0, 0, lower[free]), np.where(now > 0, upper[free], 0)
        limits = np.where(move > 0, ceilings, floors)
        rooms = np.abs((limits - now) / move)
        gain = (gains - gains.mean()) @ move
        step = min(rooms.min(), gain / max(move @ block @ move, 0))
        if not (gain > 0 and step < np.inf):
            return
        values[free] = np.where(rooms == step, limits, (now + step * move).clip(floors, ceilings))
        residuals -= (values[free] - now) @ matrix[free]
        if step < rooms.min():
            return
