"""Whether several columns lie far from zero, where no free intercept can centre them.

The Hessian is then their scatter plus a huge multiple of `outer(mean, mean)`, which all but fixes `mean @ step` and
leaves coordinate descent no room to move.
"""

import numpy as np

from skmlx._engines.linear.scatter import Scatter
from skmlx._runtime.jit import Array

_WIDEST = 1500
_FAR = 1e3  # a squared mean over a variance


def look_far(X: Array) -> bool:
    """Whether a few rows suggest that the scatter is worth forming, to ask `are_far`."""
    spreads = np.ptp(X[:8], axis=0)
    return X.shape[1] <= _WIDEST and int(np.count_nonzero((spreads > 0) & (np.abs(X[0]) > 10 * spreads))) > 1


def are_far(scatter: Scatter) -> bool:
    """A single such column has nothing to cancel its mean against."""
    return int(np.count_nonzero(scatter.mass * scatter.mean**2 > _FAR * scatter.matrix.diagonal())) > 1
