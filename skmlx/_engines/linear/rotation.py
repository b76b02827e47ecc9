"""Columns such as timestamps, under a penalty that also covers the intercept.

Centring would change that problem, and without it the columns are too nearly parallel for products in float64. But
an L2 penalty is the same in any orthogonal basis, and along the principal axes nothing is parallel.
"""

import numpy as np
from scipy import linalg

from skmlx._engines.linear.design import Design
from skmlx._runtime.jit import Array

_STIFF = 1e6  # an entry, at a cost of one, from which the penalty starts to drown in the loss's rounding
_FREE = 1e5  # along a longer axis, the penalty on a score of one is below 1e-10
_WIDEST, _MOST_FILLED = 1000, 2**24
_ROWS_PER_AXIS = 4


def needs_rotation(design: Design, costs: Array) -> bool:
    if min(design.n_rows, design.n_columns) > _WIDEST:
        return False
    if design.n_rows * design.n_columns > max(4 * design.n_entries, _MOST_FILLED):
        return False
    rows = design.dense_block(slice(None, None, 1 + design.n_rows // 16))
    return bool(np.abs(rows).max() * costs.max() ** 0.5 > _STIFF)


class Rotation:
    """`design` is `[X, intercept_scale]` along axes that span its rows, so it needs no intercept of its own.

    With `shortens`, axes that are as good as unpenalised are made no longer than that takes. The hinge needs it,
    since it can be left with no curvature but the penalty's.
    """

    def __init__(self, design: Design, costs: Array, intercept_scale: float, *, shortens: bool) -> None:
        design.require_finite()
        rows = np.flatnonzero(costs)
        sample = design.take_rows(rows[:: max(1, len(rows) // (_ROWS_PER_AXIS * (design.n_columns + 1)))])
        block = np.column_stack([sample.dense_block(slice(None)), np.full(sample.n_rows, intercept_scale)])
        _, lengths, axes = linalg.svd(block / len(block) ** 0.5, full_matrices=False)
        longest = _FREE * max(1.0, costs.max() ** -0.5)
        self._axes = np.ascontiguousarray(axes.T / (np.maximum(lengths / longest, 1) if shortens else 1))
        self._axes[-1] *= intercept_scale
        self.design = Design(design.scores(self._axes), design.n_threads)

    def undo(self, coef: Array) -> Array:
        """The slopes and intercepts that give the same scores."""
        return self._axes @ coef[:-1]
