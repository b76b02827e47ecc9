"""Coordinate ascent on the duals of linear support vector machines (Hsieh et al. 2008; Keerthi et al. 2008).

Rows that have settled at a bound are set aside, and all are checked again before the end. The intercept is the
coefficient of a constant column, so it is penalised like any other.
"""

from typing import NamedTuple

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._engines.linear.shuffling import shuffle
from skmlx._engines.linear.single_rows import add_row, look_ahead, row_dot
from skmlx._math.rows import Rows
from skmlx._runtime.jit import Array, helper, kernel

_WORK_BETWEEN_INTERRUPTS = 2**27
_OVERSHOOT = 1.4  # over-relaxation, which saves up to a third of the visits on text
_HINGE_TOLERANCE = 0.25  # of tol: under the hinge, the objective's error is of first order in the violations

# What a visit needs to know of a row, on one cache line.
_ROW = np.dtype([(name, "f8") for name in ("dual", "sign", "bound", "ridge", "step")])


class _Progress(NamedTuple):
    epochs: int
    n_active: int
    slack: float  # rows further than this from wanting to move are set aside
    has_converged: bool


@helper
def _advance(progress: _Progress, n_kept: int, n_rows: int, violation: float, tol: float) -> _Progress:
    """The state after an epoch that kept `n_kept` rows."""
    if violation > tol:
        return _Progress(progress.epochs + 1, n_kept, violation, False)
    return _Progress(progress.epochs + 1, n_rows, np.inf, progress.n_active == n_rows)


@kernel
def _binary_epochs(
    X: Rows,
    rows: Array,
    order: Array,
    coef: Array,
    constant: float,
    tol: float,
    key: int,
    progress: _Progress,
    stop: int,
) -> _Progress:
    """Writes `rows`, `order` and `coef` (n_columns + 1,). `constant` is the square of the intercept's column."""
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
        progress = _advance(progress, n_kept, len(order), highest - lowest, tol)
    return progress


@helper
def _project(wanted: Array, label: int, bound: float) -> None:
    """Move to the nearest point that sums to zero, with `bound` as the most for `label` and zero for the others."""
    wanted[label] -= bound
    level, n_below = np.inf, -1
    while True:  # Michelot's iteration
        total, count = bound, 0
        for value in wanted:
            if value < level:
                total += value
                count += 1
        if count == n_below or count == 0:
            break
        level, n_below = min(level, total / count), count
    for k in range(len(wanted)):
        wanted[k] = min(wanted[k] - level, 0.0)
    wanted[label] += bound


@kernel
def _joint_epoch(
    X: Rows, labels: Array, bounds: Array, squares: Array, duals: Array, order: Array, coef: Array, wanted: Array,
    constant: float, tol: float, progress: _Progress,
) -> _Progress:  # fmt: skip
    """Crammer and Singer's machine. Writes `duals` (n_rows, n_classes), `order`, `coef` (n_classes, n_columns + 1)."""
    n_kept, violation = 0, 0.0
    for turn in range(progress.n_active):
        look_ahead(X, bounds, order, turn, progress.n_active)
        i, highest, lowest, runner_up = order[turn], -np.inf, np.inf, -np.inf
        n_free = 0
        for k in range(len(coef)):
            gradient = row_dot(X, i, coef[k]) + coef[k, -1] + (k != labels[i])
            highest = max(highest, gradient)
            if duals[i, k] < (bounds[i] if k == labels[i] else 0.0):
                lowest = min(lowest, gradient)
                n_free += 1
            else:
                runner_up = max(runner_up, gradient)
            wanted[k] = duals[i, k] - gradient / squares[i]
        if highest > lowest:
            violation = max(violation, highest - lowest)
            _project(wanted, labels[i], bounds[i])
            for k in range(len(coef)):
                if wanted[k] != duals[i, k]:
                    add_row(X, i, wanted[k] - duals[i, k], coef[k])
                    coef[k, -1] += (wanted[k] - duals[i, k]) * constant
                    duals[i, k] = wanted[k]
        elif n_free == 1 and lowest - runner_up > 0.5 * progress.slack:
            continue
        order[turn], order[n_kept] = order[n_kept], i
        n_kept += 1
    return _advance(progress, n_kept, len(order), violation, tol)


class DualSvm:
    """Minimises `|w|^2 / 2 + sum(costs * loss)` for the hinge or its square. `y` holds 0 and 1."""

    def __init__(
        self, design: Design, y: Array, costs: Array, is_squared: bool, intercept_scale: float, tol: float, key: int
    ) -> None:
        design.require_finite()
        self._design, self._order = design, np.flatnonzero(costs)
        self._rows = rows = np.zeros(design.n_rows, _ROW)
        self._settings = float(intercept_scale**2), tol * (1.0 if is_squared else _HINGE_TOLERANCE), key // 2
        rows["sign"], rows["bound"] = 2 * y - 1, np.inf if is_squared else costs
        if is_squared:
            rows["ridge"] = 0.5 / np.maximum(costs, 1e-300)
        rows["step"] = _OVERSHOOT / np.maximum(design.row_squares + intercept_scale**2 + rows["ridge"], 1e-300)
        self.coef = np.zeros((design.n_columns + 1, 1))
        self._progress = _Progress(0, len(self._order), np.inf, False)

    @property
    def n_iter(self) -> int:
        return self._progress.epochs

    @property
    def has_converged(self) -> bool:
        return self._progress.has_converged

    def run(self, max_iter: int) -> "DualSvm":
        arrays = self._design.rows, self._rows, self._order, self.coef.ravel()
        while self.n_iter < max_iter and not self.has_converged:
            stop = min(max_iter, self.n_iter + 1 + _WORK_BETWEEN_INTERRUPTS // (self._design.n_entries + 1))
            self._progress = _binary_epochs(*arrays, *self._settings, self._progress, stop)
        return self


def crammer_singer(
    design: Design,
    labels: Array,
    n_classes: int,
    costs: Array,
    intercept_scale: float,
    tol: float,
    max_iter: int,
    key: int,
) -> tuple[Array, int, bool]:
    """The coefficients, the work done in passes over all rows, and whether it converged."""
    design.require_finite()
    squares = design.row_squares + intercept_scale**2
    order, coef = np.flatnonzero(costs * squares), np.zeros((n_classes, design.n_columns + 1))
    arrays = design.rows, labels, costs, squares, np.zeros((design.n_rows, n_classes)), order, coef, np.empty(n_classes)
    progress, visits = _Progress(0, len(order), np.inf, False), 0
    while visits < max_iter * design.n_rows and not progress.has_converged:
        shuffle(order[: progress.n_active], key // 2 + progress.epochs)
        visits += progress.n_active
        progress = _joint_epoch(*arrays, float(intercept_scale**2), _HINGE_TOLERANCE * tol, progress)
    return coef.T, min(max_iter, -(-visits // design.n_rows)), progress.has_converged
