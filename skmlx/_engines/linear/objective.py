"""The objective of a linear classifier with a smooth loss: the weighted sum of losses, plus an elastic net."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._math.elementary import exp, log
from skmlx._math.losses import LOGISTIC, SOFTMAX, SQUARED_HINGE, derivatives, loss_value
from skmlx._math.penalties import Penalty
from skmlx._runtime.jit import Array, inline, kernel


class Point(NamedTuple):
    coef: Array
    value: float  # of the whole objective
    gradient: Array  # of all but the L1 term
    bends: Array  # (n_rows, n_outputs): weighted second derivatives, or for softmax the probabilities


@inline(reorder=True)
def _respond(kind: int, y: Array, weights: Array, bends: Array, scores: Array, first: int, sums: Array) -> float:
    value = total = 0.0
    for i in range(len(scores)):
        row, score = np.uint64(first + i), scores[i, 0]
        slope, bend = derivatives(kind, 1.0, y[row], score)
        value += weights[row] * loss_value(kind, 1.0, y[row], score)
        scores[i, 0], bends[row, 0] = weights[row] * slope, weights[row] * bend
        total += weights[row] * slope
    sums[0] += total
    return value


@kernel
def _pointwise_response(
    kind: int, y: Array, weights: Array, bends: Array, scores: Array, first: int, sums: Array
) -> float:
    """A response for `Design.sweep`, which also writes `bends`."""
    if kind == LOGISTIC:
        return _respond(LOGISTIC, y, weights, bends, scores, first, sums)
    return _respond(SQUARED_HINGE, y, weights, bends, scores, first, sums)


@kernel
def _softmax_response(y: Array, weights: Array, probabilities: Array, scores: Array, first: int, sums: Array) -> float:
    """As `_pointwise_response`. The exponentials of a whole block are one loop, so that it vectorises."""
    n_rows, n_classes = scores.shape
    value = 0.0
    for i in range(n_rows):
        top = scores[i, 0]
        for k in range(n_classes):
            top = max(top, scores[i, k])
        for k in range(n_classes):
            scores[i, k] -= top
        value -= weights[first + i] * scores[i, int(y[first + i])]
    for entry in range(scores.size):
        scores.flat[entry] = exp(scores.flat[entry])
    for i in range(n_rows):
        row, total = first + i, 0.0
        for k in range(n_classes):
            total += scores[i, k]
        value += weights[row] * log(total)
        for k in range(n_classes):
            probabilities[row, k] = probability = scores[i, k] * (1.0 / total)
            scores[i, k] = weights[row] * (probability - (k == y[row]))
            sums[k] += scores[i, k]
    return value


@dataclasses.dataclass(frozen=True)
class Objective:
    design: Design
    y: Array  # float64: 0 and 1, or class numbers for softmax
    weights: Array
    loss: int  # LOGISTIC, SQUARED_HINGE or SOFTMAX
    n_outputs: int
    penalty: Penalty
    # The intercept is penalised as the coefficient of a column of this value: at 0 there is none, at inf it is free.
    intercept_scale: float

    @functools.cached_property
    def mass(self) -> float:
        return float(self.weights.sum())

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

    def take_rows(self, rows: Array) -> "Objective":
        return dataclasses.replace(self, design=self.design.take_rows(rows), y=self.y[rows], weights=self.weights[rows])

    def null_model(self) -> Array:
        """Zero slopes, and the best intercepts for them if those are free."""
        coef = np.zeros((self.design.n_columns + 1, self.n_outputs))
        if self.intercept_scale == np.inf:
            masses = np.bincount(self.y.astype(np.intp), self.weights, max(self.n_outputs, 2))
            logs = np.log(masses + 1e-12 * masses.sum())
            coef[-1] = logs - logs.mean() if self.loss == SOFTMAX else logs[1] - logs[0]
        return coef

    def _response(self, bends: Array) -> functools.partial:
        if self.loss == SOFTMAX:
            return functools.partial(_softmax_response, self.y, self.weights, bends)
        return functools.partial(_pointwise_response, self.loss, self.y, self.weights, bends)

    def at(self, coef: Array) -> Point:
        bends = np.empty((self.design.n_rows, self.n_outputs))
        value, gradient = self.design.sweep(coef, self._response(bends))
        decay = self.l2 * coef
        value += 0.5 * np.vdot(decay, coef) + (self.l1_term(coef) if self.penalty.l1 else 0.0)
        gradient += decay
        if not self.intercept_scale:
            gradient[-1] = 0.0
        return Point(coef, float(value), gradient, bends)

    def l1_term(self, coef: Array) -> float:
        return float((self.l1.T @ np.abs(coef)).sum())

    def curvatures(self, point: Point) -> Array:
        """(n_rows, n_outputs): each row's second derivative in each of its scores."""
        return self.weights[:, None] * point.bends * (1 - point.bends) if self.loss == SOFTMAX else point.bends

    def negligible(self, point: Point, tol: float) -> float:
        """A gain too small to pursue. The floor ends a fit of separable classes with little or no penalty."""
        return max(tol, 1e-28) * (point.value + (1e-7 if any(self.penalty) else 1e-4) * self.mass)
