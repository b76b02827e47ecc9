"""The objective of a linear classifier with a smooth loss: the weighted sum of losses, plus an elastic net."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._engines.linear.responses import loss_and_gradient
from skmlx._math.losses import SOFTMAX, SQUARED_HINGE
from skmlx._math.penalties import Penalty
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each, total, unpacked


class Point(NamedTuple):
    coef: Array
    value: float  # of the whole objective
    gradient: Array  # of all but the L1 term
    # (n_rows, n_outputs): weighted second derivatives, or for softmax the probabilities. The next point takes it over.
    bends: Any


@dataclasses.dataclass(frozen=True)
class Objective:
    """What has an entry for each row is `Remote` if the design is."""

    design: Design
    y: Any  # float64: 0 and 1, or class numbers for softmax
    weights: Any
    loss: int  # LOGISTIC, SQUARED_HINGE or SOFTMAX
    n_outputs: int
    penalty: Penalty
    # The intercept is penalised as the coefficient of a column of this value: at 0 there is none, at inf it is free.
    intercept_scale: float

    @functools.cached_property
    def mass(self) -> float:
        return float(self.weights.sum())

    @functools.cached_property
    def heaviest(self) -> float:
        return float(self.weights.max())

    @functools.cached_property
    def l1(self) -> Array:
        """(n_columns + 1, 1)"""
        return self._per_coefficient(self.penalty.l1, self.intercept_scale)

    @functools.cached_property
    def l2(self) -> Array:
        return self._per_coefficient(self.penalty.l2, self.intercept_scale**2)

    def _per_coefficient(self, strength: float, intercept_divisor: float) -> Array:
        strengths = np.full((self.design.n_columns + 1, 1), strength)
        strengths[-1] = strength / intercept_divisor if intercept_divisor else 0.0
        return strengths

    def take_rows(self, rows: Any) -> "Objective":
        y, weights = each(operator.getitem, self.y, rows), each(operator.getitem, self.weights, rows)
        return dataclasses.replace(self, design=self.design.take_rows(rows), y=y, weights=weights)

    def class_sums(self, values: Any) -> Array:
        n_classes = max(self.n_outputs, 2)
        return total(lambda y, values: np.bincount(y.astype(np.intp), values, n_classes), self.y, values)

    def null_model(self) -> Array:
        """Zero slopes, and the best intercepts for them if those are free. Under an L1 penalty they are nearly so."""
        coef = np.zeros((self.design.n_columns + 1, self.n_outputs))
        if self.intercept_scale == np.inf or (self.intercept_scale and self.penalty.l1):
            masses = self.class_sums(self.weights)
            logs = np.log(masses + 1e-12 * masses.sum())
            odds = logs - logs.mean() if self.loss == SOFTMAX else logs[1] - logs[0]
            coef[-1] = np.tanh(odds / 2) if self.loss == SQUARED_HINGE else odds
        return coef

    @functools.cached_property
    def _bends(self) -> Any:
        return each(lambda y, width: np.empty((len(y), width)), self.y, self.n_outputs)

    def at(self, coef: Array) -> Point:
        bends = self._bends
        value, gradient = total(loss_and_gradient, self.design.pieces, self.loss, self.y, self.weights, bends, coef)
        if self.penalty.l2:
            decay = self.l2 * coef
            value += 0.5 * np.vdot(decay, coef)
            gradient += decay
        if self.penalty.l1:
            value += self.l1_term(coef)
        if not self.intercept_scale:
            gradient[-1] = 0.0
        return Point(coef, float(value), gradient, bends)

    def l1_term(self, coef: Array) -> float:
        return float(self.penalty.l1 * np.abs(coef[:-1]).sum() + self.l1[-1, 0] * np.abs(coef[-1]).sum())

    def curvatures(self, point: Point) -> Any:
        """(n_rows, n_outputs): each row's second derivative in each of its scores."""
        if self.loss != SOFTMAX:
            return point.bends
        return each(lambda weights, chances: weights[:, None] * chances * (1 - chances), self.weights, point.bends)

    def curvatures_by_output(self, point: Point) -> Sequence[Any]:
        return unpacked(each(np.transpose, self.curvatures(point)), self.n_outputs)

    def negligible(self, point: Point, tol: float) -> float:
        """A gain too small to pursue. The floor ends a fit of separable classes with little or no penalty."""
        return max(tol, 1e-28) * (point.value + (1e-7 if any(self.penalty) else 1e-4) * self.mass)
