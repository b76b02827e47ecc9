"""Coordinate ascent on the duals of linear support vector machines (Hsieh et al. 2008).

Rows that have settled at a bound are set aside, and all are checked again before the end. The intercept is the
coefficient of a constant column, so it is penalised like any other.

That column ties all rows together, and would shorten every step. So an epoch also holds the intercept near where the
last one left it, which amounts to a shorter column and has the same fixed point (the proximal point method).
"""

from typing import NamedTuple

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._engines.linear.shuffling import shuffle
from skmlx._math.rows import Rows
from skmlx._math.single_rows import add_row, look_ahead, row_dot
from skmlx._runtime.jit import Array, helper, kernel

_WORK_BETWEEN_INTERRUPTS = 2**27
_OVERSHOOT = 0.4  # over-relaxation, which saves up to a third of the visits on text
_COUPLING = 0.1  # the square of the intercept's column, over a row's curvature
HINGE_TOLERANCE = 0.25  # of tol: under the hinge, the objective's error is of first order in the violations

# What a visit needs to know of a row, on one cache line.
_ROW = np.dtype([(name, "f8") for name in ("dual", "sign", "bound", "ridge", "step")])


class Progress(NamedTuple):
    epochs: int
    n_active: int
    slack: float  # rows further than this from wanting to move are set aside
    has_converged: bool


@helper
def advance(progress: Progress, n_kept: int, n_rows: int, violation: float, tol: float) -> Progress:
    """The state after an epoch that kept `n_kept` rows."""
    if violation > tol:
        return Progress(progress.epochs + 1, n_kept, violation, False)
    return Progress(progress.epochs + 1, n_rows, np.inf, progress.n_active == n_rows)


@kernel
def _binary_epochs(
    X: Rows,
    rows: Array,
    order: Array,
    coef: Array,
    anchor: Array,
    constant: float,
    pull: float,
    tol: float,
    key: int,
    progress: Progress,
    stop: int,
) -> Progress:
    """Writes `rows`, `order`, `coef` (n_columns + 1,) and `anchor` (1,).

    The intercept is `constant` times the sum of the signed duals, plus `pull` times the `anchor`.
    """
    while progress.epochs < stop and not progress.has_converged:
        shuffle(order[: progress.n_active], key + progress.epochs)
        n_kept, highest, lowest = 0, 0.0, 0.0
        for turn in range(progress.n_active):
            look_ahead(X, rows, order, turn, progress.n_active)
            i = order[turn]
            row = rows[i]
            gradient = row.sign * (row_dot(X, i, coef) + coef[-1]) - 1.0 + row.ridge * row.dual
            dual = min(max(row.dual - gradient * row.step, 0.0), row.bound)
            if dual != row.dual:
                highest, lowest = max(highest, gradient), min(lowest, gradient)
                add_row(X, i, (dual - row.dual) * row.sign, coef)
                coef[-1] += (dual - row.dual) * row.sign * constant
                row.dual = dual
            elif abs(gradient) > 0.5 * progress.slack:
                continue
            order[turn], order[n_kept] = order[n_kept], i
            n_kept += 1
        shift, anchor[0] = pull * (coef[-1] - anchor[0]), coef[-1]
        coef[-1] += shift
        progress = advance(progress, n_kept, len(order), max(highest - lowest, abs(shift)), tol)
    return progress


class DualSvm:
    """Minimises `|w|^2 / 2 + sum(costs * loss)` for the hinge or its square. `y` holds 0 and 1."""

    def __init__(
        self, design: Design, y: Array, costs: Array, is_squared: bool, intercept_scale: float, tol: float, key: int
    ) -> None:
        design.require_finite()
        self._design, self._order = design, np.flatnonzero(costs)
        self._rows = rows = np.zeros(design.n_rows, _ROW)
        squares, whole = design.row_squares, float(intercept_scale**2)
        constant = min(whole, _COUPLING * float(costs @ squares + 0.5 * len(self._order)) / (costs.sum() or 1e-300))
        self._anchor, pull = np.zeros(1), 1 - constant / whole if whole else 0.0
        self._settings = float(constant), float(pull), tol * (1.0 if is_squared else HINGE_TOLERANCE), key // 2
        rows["sign"], rows["bound"] = 2 * y - 1, np.inf if is_squared else costs
        if is_squared:
            rows["ridge"] = 0.5 / np.maximum(costs, 1e-300)
        curvatures = np.maximum(squares + constant + rows["ridge"], 1e-300)
        rows["step"] = (1 + _OVERSHOOT * (1 - rows["ridge"] / curvatures)) / curvatures  # the ridge ties no rows
        self.coef = np.zeros((design.n_columns + 1, 1))
        self._progress = Progress(0, len(self._order), np.inf, False)

    @property
    def n_iter(self) -> int:
        return self._progress.epochs

    @property
    def has_converged(self) -> bool:
        return self._progress.has_converged

    def run(self, max_iter: int) -> "DualSvm":
        arrays = self._design.rows, self._rows, self._order, self.coef.ravel(), self._anchor
        while self.n_iter < max_iter and not self.has_converged:
            stop = min(max_iter, self.n_iter + 1 + _WORK_BETWEEN_INTERRUPTS // (self._design.n_entries + 1))
            self._progress = _binary_epochs(*arrays, *self._settings, self._progress, stop)
        return self
