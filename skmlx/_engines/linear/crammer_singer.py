"""Crammer and Singer's machine for many classes, by ascent on one row's duals at a time (Keerthi et al. 2008)."""

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._engines.linear.dual_svm import HINGE_TOLERANCE, Progress, advance
from skmlx._engines.linear.interior_point import InteriorPoint
from skmlx._engines.linear.proximal_point import solve_shortened
from skmlx._engines.linear.rotation import Rotation, columns_to_rotate
from skmlx._engines.linear.shuffling import shuffle
from skmlx._math.rows import Rows
from skmlx._math.single_rows import add_row, look_ahead, row_dot
from skmlx._runtime.jit import Array, helper, kernel

_PATIENCE = 100  # passes, after which the columns are taken to be too long or too correlated
_LARGEST_SYSTEM = 4000  # coefficients
_LEAST_DUAL = 1e-8  # of its bound, to whose rounding it is known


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
    constant: float, tol: float, progress: Progress,
) -> Progress:  # fmt: skip
    """Writes `duals` (n_rows, n_classes), `order`, `coef` (n_classes, n_columns + 1)."""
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
    return advance(progress, n_kept, len(order), violation, tol)


class CrammerSinger:
    """`n_iter` is the work done, in passes over all rows."""

    def __init__(
        self, design: Design, labels: Array, n_classes: int, costs: Array, intercept_scale: float, tol: float, key: int
    ) -> None:
        design.require_finite()
        self._design, self._labels, self._costs, self._scale = design, labels, costs, float(intercept_scale)
        self._tol, self._key, self._duals = HINGE_TOLERANCE * tol, key // 2, np.zeros((design.n_rows, n_classes))
        self._visits = self._epochs = self.n_iter = 0
        self.coef, self.has_converged = np.zeros((design.n_columns + 1, n_classes)), False

    def _ascend(self, design: Design, scale: float, start: Array, tol: float, max_iter: int) -> tuple[Array, bool]:
        squares, coef = design.row_squares + scale**2, np.array(start.T, order="C")
        order = np.flatnonzero(self._costs * squares)
        arrays = design.rows, self._labels, self._costs, squares, self._duals, order, coef, np.empty(len(coef))
        progress = Progress(self._epochs, len(order), np.inf, False)
        while self._visits < max_iter * design.n_rows and not progress.has_converged:
            shuffle(order[: progress.n_active], self._key + progress.epochs)
            self._visits += progress.n_active
            progress = _joint_epoch(*arrays, scale**2, tol, progress)
        self._epochs, self.n_iter = progress.epochs, min(max_iter, -(-self._visits // design.n_rows))
        return coef.T, progress.has_converged

    def run(self, max_iter: int, patience: int = _PATIENCE) -> "CrammerSinger":
        design, costs, scale, tol = self._design, self._costs, self._scale, self._tol
        self.coef, self.has_converged = self._ascend(design, scale, self.coef, tol, min(max_iter, patience))
        if self.has_converged or self.n_iter == max_iter:
            return self
        if not len(columns := columns_to_rotate(design, costs)):
            self.coef, self.has_converged = self._ascend(design, scale, self.coef, tol, max_iter)
            return self

        rotation = Rotation(design, columns, costs, scale)
        n_classes, rows = self.coef.shape[1], rotation.counted
        if n_classes * rotation.span.stop <= _LARGEST_SYSTEM:
            solver = InteriorPoint(rotation.design().take_rows(rows), self._labels[rows], n_classes, costs[rows])
            solver.run(tol, max_iter - self.n_iter)
            self.coef, self.has_converged = rotation.undo(solver.coef), solver.has_converged
            self.n_iter += solver.n_iter
            return self

        def solve(design: Design, prior: Array, tol: float) -> tuple[Array, float, bool]:
            start = prior + design.correlate(self._duals)
            start[-1] = 0.0
            coef, has_converged = self._ascend(design, 0.0, start, tol, max_iter)
            return coef, max(self._duals.max(), _LEAST_DUAL * costs.max()), has_converged

        self.coef, self.has_converged = solve_shortened(rotation, costs[rows].mean(), 1.0, tol, solve)
        return self
