"""L-BFGS on top of a preconditioner that is rebuilt, better each time, as the steps add up.

Each iteration spends about as much on curvature as on steps. So a small problem gets Newton's method, a tall one
sampled Hessians, and a wide one a diagonal, unless it proves hard enough to repay more.
"""

import collections

import numpy as np
from scipy.linalg.blas import daxpy

from skmlx._engines.linear.curvature import Diagonal, Preconditioner, best_preconditioner
from skmlx._engines.linear.newton import NewtonSolver
from skmlx._engines.linear.objective import Objective
from skmlx._engines.linear.sampling import one_row_in_each
from skmlx._math.losses import SOFTMAX
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each

_MEMORY = 10
_GROWTH, _MOST_STEPS = 1.4, 50
_PILOT_SHARE, _PILOT_ROWS_PER_COLUMN, _LEAST_PILOT = 16, 20, 2000


class QuasiNewton(NewtonSolver):
    def __init__(self, objective: Objective, start: Array | None, tol: float) -> None:
        if start is None:
            start = _pilot_solution(objective)
        elif objective.loss == SOFTMAX:  # steps keep the classes' sum, and the solution has it zero
            start = start - start.mean(axis=1, keepdims=True)
        super().__init__(objective, start, tol)
        self._allowance = 1.0  # steps per iteration
        self._pairs: collections.deque[tuple[Array, Array, float]] = collections.deque(maxlen=_MEMORY)

    def _iterate(self) -> None:
        preconditioner, cost = best_preconditioner(self._objective, self._point, self._allowance)
        n_steps = max(1, int(min(self._allowance, cost / 2) if preconditioner.is_exact else self._allowance))
        self._allowance = min(_GROWTH * self._allowance, _MOST_STEPS)
        if preconditioner.is_exact or (n_steps < 4 and cost < np.inf):  # the new Hessian knows more than they do
            self._pairs.clear()
        for _ in range(n_steps):
            start, step = self._point, self._direction(preconditioner)
            gain = -float(np.vdot(start.gradient, step))
            if self._is_close_enough(gain, preconditioner):
                return self._finish(step)
            if not (end := self._search(step, gain)):
                return
            moved, turned = (end.coef - start.coef).ravel(), (end.gradient - start.gradient).ravel()
            if (bend := moved @ turned) > 1e-10 * gain:
                self._pairs.append((moved, turned, bend))

    def _direction(self, preconditioner: Preconditioner) -> Array:
        shape, rest, shares = self.coef.shape, -self._point.gradient.ravel(), []
        for moved, turned, bend in reversed(self._pairs):
            shares.append(moved @ rest / bend)
            daxpy(turned, rest, a=-shares[-1])
        step = preconditioner.solve(rest.reshape(shape)).ravel()
        if self._pairs and isinstance(preconditioner, Diagonal):
            _, turned, bend = self._pairs[-1]
            step *= bend / (turned @ preconditioner.solve(turned.reshape(shape)).ravel())
        for (moved, turned, bend), share in zip(self._pairs, reversed(shares), strict=True):
            daxpy(moved, step, a=share - turned @ step / bend)
        return step.reshape(shape)

    def _is_close_enough(self, gain: float, preconditioner: Preconditioner) -> bool:
        objective, point, tol = self._objective, self._point, self._tol
        if not isinstance(preconditioner, Diagonal):
            return gain <= objective.negligible(point, tol**2 / 4)
        if gain > objective.negligible(point, tol**1.5):
            return False
        # A diagonal cannot see a narrow valley between correlated columns. Strong convexity bounds what is left.
        gradient = preconditioner.centred(point.gradient)[:-1]
        is_proved = float(np.vdot(gradient, gradient)) <= 2 * objective.penalty.l2 * objective.negligible(point, tol)
        return is_proved or gain <= objective.negligible(point, tol**3)


def _pilot_solution(objective: Objective) -> Array:
    """Where to start: a rough fit to a sample of the rows, if there are enough for that to be close."""
    design = objective.design
    size = design.n_rows // _PILOT_SHARE
    if size < max(_LEAST_PILOT, _PILOT_ROWS_PER_COLUMN * design.n_columns):
        return objective.null_model()
    pilot = objective.take_rows(one_row_in_each(_PILOT_SHARE, objective.y))
    if pilot.class_sums(each(np.sign, pilot.weights)).min() < 30:
        return objective.null_model()
    return QuasiNewton(pilot, None, 0.1).run(10).coef
