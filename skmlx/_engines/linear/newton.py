"""What the solvers of an `Objective` share: their interface, the first point and the line search."""

import abc
from typing import Self

import numpy as np

from skmlx._engines.linear.design import NonFiniteError
from skmlx._engines.linear.objective import Objective, Point
from skmlx._runtime.jit import Array

_SUFFICIENT_GAIN = 1e-4
_MOST_TRIALS = 40
_ROUNDING = 1e-14  # of the objective


class NewtonSolver(abc.ABC):
    def __init__(self, objective: Objective, start: Array, tol: float) -> None:
        self._objective, self._tol = objective, tol
        self._point = objective.at(np.ascontiguousarray(start, np.float64))
        if not np.isfinite(self._point.value + self._point.gradient.sum()):
            raise NonFiniteError
        self.coef, self.n_iter = self._point.coef, 0
        self.has_stopped = self.has_converged = False

    @abc.abstractmethod
    def _iterate(self) -> None: ...

    def iterate(self) -> None:
        """Measure the curvature, and take one or more steps with it."""
        self.n_iter += 1
        self._iterate()

    def run(self, max_iter: int) -> Self:
        while self.n_iter < max_iter and not self.has_stopped:
            self.iterate()
        return self

    def _finish(self, step: Array) -> None:
        """End with a step that promises little. It may still overshoot, along a column whose curvature was missed."""
        if self._objective.at(end := self._point.coef + step).value <= (1 + 100 * _ROUNDING) * self._point.value:
            self.coef = end
        self.has_stopped = self.has_converged = True

    def _shorter(self, step: Array, length: float, gain: float, rise: float) -> float:
        """The length to try after one that failed: the foot of a parabola."""
        shrink = 0.5 * length * gain / (rise + length * gain)
        return length * (min(shrink, 0.5) if shrink > 0.05 else 0.05)

    def _search(self, step: Array, gain: float) -> Point | None:
        """Go along a step whose first-order `gain` is given. If no length of it gains, stop."""
        start, length = self._point, 1.0
        for _ in range(_MOST_TRIALS):
            trial = self._objective.at(start.coef + length * step)
            rise = trial.value - start.value
            if rise <= -_SUFFICIENT_GAIN * length * gain + _ROUNDING * start.value:
                self._point, self.coef = trial, trial.coef
                return trial
            if length * gain < _ROUNDING * start.value:
                break
            length = self._shorter(step, length, gain, rise)
        # Large offsets put more rounding into the objective than a small gain can show through.
        self.has_stopped, self.has_converged = True, gain <= 1e-7 * start.value
        return None
