"""The elastic net of several targets that share their columns: L1 is on the length of each column's coefficients."""

import math

import numpy as np
from scipy import sparse

from skmlx._engines.linear.design import Design, NonFiniteError
from skmlx._engines.linear.lasso import Outcome, Settings
from skmlx._engines.linear.shuffling import shuffle
from skmlx._math.penalties import Penalty, soft_threshold
from skmlx._math.rows import Rows
from skmlx._math.single_rows import add_row, row_dot
from skmlx._runtime.jit import Array, kernel

_EPOCHS_BETWEEN_GAPS = 5


@kernel
def _epoch(
    columns: Rows, squares: Array, order: Array, l1: float, l2: float, w: Array, residuals: Array, pull: Array
) -> None:
    """Block descent. Writes `w` (n_columns, n_targets), `residuals` (n_targets, n_rows) and scratch `pull`."""
    for j in order:
        length = 0.0
        for k in range(len(pull)):
            pull[k] = row_dot(columns, j, residuals[k]) + squares[j] * w[j, k]
            length = math.hypot(length, pull[k])
        share = soft_threshold(length, l1) / length / (squares[j] + l2) if length and squares[j] else 0.0
        for k in range(len(pull)):
            if share * pull[k] != w[j, k]:
                add_row(columns, j, w[j, k] - share * pull[k], residuals[k])
                w[j, k] = share * pull[k]


class MultiTaskLasso:
    """Without an intercept. Like a `LassoProblem` it keeps its solution, `w` (n_columns, n_targets)."""

    def __init__(self, design: Design, targets: Array, weights: Array | None) -> None:
        self.mass = float(design.n_rows if weights is None else weights.sum())
        if weights is not None:
            design.require_finite()  # also in the rows that have no weight
            roots = sparse.diags_array(np.sqrt(weights))
            design, targets = Design(roots @ design.X, design.n_threads), roots @ targets
        self._design, self._columns, self._targets = design, design.transposed, targets
        self._columns.require_finite()
        self.target_square = float(np.vdot(targets, targets))
        if not np.isfinite(self.target_square):
            raise NonFiniteError
        self.start_from(np.zeros((design.n_columns, targets.shape[1])))

    def start_from(self, w: Array) -> None:
        self.w = np.array(w, np.float64, order="C")
        self._residuals = np.ascontiguousarray((self._targets - self._design.X @ self.w).T)

    def strongest_useful_l1(self, positive: bool) -> float:
        """The least L1 penalty under which every coefficient is zero. There is no positive form of this problem."""
        return np.linalg.norm(self._design.correlate(self._targets)[:-1], axis=1).max() / self.mass

    def _duality_gap(self, l1: float, l2: float) -> float:
        pull = self._design.correlate(self._residuals.T)[:-1]
        pulls, lengths = np.linalg.norm(pull, axis=1), np.linalg.norm(self.w, axis=1)
        penalty, product = l1 * lengths.sum() + l2 / 2 * lengths @ lengths, np.vdot(pull, self.w)
        if l2:
            return penalty - product + np.square((pulls - l1).clip(0)).sum() / (2 * l2)
        if not l1:  # least squares has no gap: take what each column alone could gain
            return (pulls**2 / self._columns.row_squares.clip(np.finfo(float).tiny)).sum() / 2
        share = l1 / max(l1, pulls.max())  # of the residuals, which makes them a feasible dual point
        return penalty - share * product + (1 - share) ** 2 * np.vdot(self._residuals, self._residuals) / 2

    def solve(self, penalty: Penalty, settings: Settings) -> Outcome:
        l1, l2, allowed = penalty.l1 * self.mass, penalty.l2 * self.mass, max(settings.tol, 1e-14) * self.target_square
        epochs, order, pull = 0, np.arange(len(self.w)), np.empty(self.w.shape[1])
        while (gap := self._duality_gap(l1, l2)) > allowed and epochs < settings.max_epochs:
            for _ in range(min(_EPOCHS_BETWEEN_GAPS, settings.max_epochs - epochs)):
                if settings.key >= 0:
                    shuffle(order, settings.key // 2 + epochs)
                _epoch(self._columns.rows, self._columns.row_squares, order, l1, l2, self.w, self._residuals, pull)
                epochs += 1
        return Outcome(epochs, gap / self.mass, allowed / self.mass)
