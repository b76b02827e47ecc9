"""Crammer and Singer's machine by Mehrotra's interior point method, to which the units of the columns do not matter.

A row's loss is the `level` above all its scores, each plus one unless it is the row's own, less its own score. The
`slacks` are the distances up to the level, and the `shares` are their multipliers, which add up to the row's cost.
"""

import numpy as np

from skmlx._engines.linear.curvature import Coupled
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.objective import Objective, Point
from skmlx._math.losses import SOFTMAX
from skmlx._math.penalties import Penalty
from skmlx._runtime.jit import Array

_BOLDNESS = 0.99  # of the way to the boundary


def _longest_step(*moves: tuple[Array, Array]) -> float:
    return 1 / max(1.0, *((-change / value).max() for value, change in moves))


class InteriorPoint:
    """For a design with no intercept, and costs that are all positive."""

    def __init__(self, design: Design, labels: Array, n_classes: int, costs: Array) -> None:
        self._design, self._labels, self._costs = design, labels, costs
        self._is_own = labels[:, None] == np.arange(n_classes)
        self._slacks, self._shares = 1.0 + self._is_own, np.outer(costs, np.full(n_classes, 1 / n_classes))
        self.coef, self.n_iter, self.has_converged = np.zeros((design.n_columns + 1, n_classes)), 0, False

    def _direction(self, hessian: Coupled, stiffness: Array, chances: Array, aims: Array) -> tuple[Array, Array, Array]:
        """Newton's step towards `slacks * shares == aims`, for the coefficients, the slacks and the shares."""
        wanted = aims / self._slacks - self._shares
        duals = -(self._shares + wanted - chances * wanted.sum(axis=1, keepdims=True)) * ~self._is_own
        duals[self._is_own] = -duals.sum(axis=1)  # which keeps the digits of small ones
        descent = self._design.correlate(duals) - self.coef
        descent[-1] = 0.0
        scores = self._design.scores(step := hessian.solve(descent))
        scores -= np.take_along_axis(scores, chances.argmax(axis=1)[:, None], 1)  # or its stiffness magnifies rounding
        level = (wanted + stiffness * scores).sum(axis=1, keepdims=True) / stiffness.sum(axis=1, keepdims=True)
        return step, level - scores, wanted - stiffness * (level - scores)

    def _iterate(self) -> None:
        slacks, shares = self._slacks, self._shares
        weights = (stiffness := shares / slacks).sum(axis=1)
        chances = stiffness / weights[:, None]
        # With the levels eliminated, the system is the Hessian of a weighted softmax.
        softmax = Objective(self._design, self._labels, weights, SOFTMAX, shares.shape[1], Penalty(0.0, 1.0), 0.0)
        system = Coupled(softmax, Point(self.coef, 0.0, self.coef, chances), np.inf), stiffness, chances
        _, slack_step, share_step = self._direction(*system, 0 * slacks)
        length, gap = _longest_step((slacks, slack_step), (shares, share_step)), np.vdot(slacks, shares)
        centring = (np.vdot(slacks + length * slack_step, shares + length * share_step) / gap) ** 3
        aims = centring * gap / shares.sum() / shares.shape[1] * self._costs[:, None] - slack_step * share_step
        step, slack_step, share_step = self._direction(*system, aims)
        length = _BOLDNESS * _longest_step((slacks, slack_step), (shares, share_step))
        self.coef += length * step
        slacks += length * slack_step
        shares += length * share_step

    def run(self, tol: float, max_iter: int) -> "InteriorPoint":
        while self.n_iter < max_iter and not self.has_converged:
            self._iterate()
            self.n_iter += 1
            value = self._costs @ self._slacks[self._is_own] + np.vdot(self.coef, self.coef) / 2
            self.has_converged = np.vdot(self._slacks, self._shares) <= max(tol**1.75, 1e-10) * value
        return self
