"""Every pointwise loss, with its derivatives in the raw prediction. Binary targets are 0 and 1.

A loss is a number and one parameter, so one compiled loop serves them all. Called with a constant `kind`, the
formulas fold to a single branch and the loop vectorises.
"""

import math
from typing import NamedTuple

import numpy as np

from skmlx._math.elementary import exp, log, sigmoid, softplus
from skmlx._runtime.jit import Array, inline

SQUARED = 0  # half the squared error
ABSOLUTE = 1
PINBALL = 2  # parameter: the quantile
HUBER = 3  # parameter: where it turns linear
PSEUDO_HUBER = 4  # parameter: likewise
SQUARED_LOG = 5
EPSILON_INSENSITIVE = 6  # parameter: the half-width of the tube
SQUARED_EPSILON_INSENSITIVE = 7  # parameter: likewise
POISSON = 8  # this and the next two have a log link, and leave out terms in y alone
GAMMA = 9
TWEEDIE = 10  # parameter: the power, neither 1 nor 2
LOGISTIC = 11
EXPONENTIAL = 12
HINGE = 13  # parameter: the margin, which is 0 for the perceptron
SQUARED_HINGE = 14  # parameter: likewise
MODIFIED_HUBER = 15
SOFTMAX = 16  # not pointwise: see `softmax`


class Loss(NamedTuple):
    kind: int
    parameter: float = 0.0


@inline
def loss_value(kind: int, parameter: float, y: float, raw: float) -> float:
    error, margin = raw - y, (2.0 * y - 1.0) * raw
    if kind == SQUARED:
        return 0.5 * error * error
    if kind == LOGISTIC:
        return softplus(-abs(raw)) + (1.0 - y if raw > 0 else -y) * raw
    if kind == ABSOLUTE:
        return abs(error)
    if kind == PINBALL:
        return (1.0 - parameter if error > 0 else -parameter) * error
    if kind == HUBER:
        return 0.5 * error * error if abs(error) <= parameter else parameter * (abs(error) - 0.5 * parameter)
    if kind == PSEUDO_HUBER:
        return error * error / (math.sqrt(1.0 + (error / parameter) * (error / parameter)) + 1.0)
    if kind == SQUARED_LOG:
        error = log((1.0 + max(raw, -1.0 + 1e-6)) / (1.0 + y))
        return 0.5 * error * error
    if kind == POISSON:
        return exp(raw) - y * raw
    if kind == GAMMA:
        return raw + y * exp(-raw)
    if kind == TWEEDIE:
        return exp((2.0 - parameter) * raw) / (2.0 - parameter) - y * exp((1.0 - parameter) * raw) / (1.0 - parameter)
    if kind == EXPONENTIAL:
        return y * exp(-raw) + (1.0 - y) * exp(raw)
    if kind == MODIFIED_HUBER:
        shortfall = max(1.0 - margin, 0.0)
        return shortfall * shortfall if margin >= -1.0 else -4.0 * margin
    excess = max(parameter - margin if kind >= HINGE else abs(error) - parameter, 0.0)
    return excess if kind == HINGE or kind == EPSILON_INSENSITIVE else excess * excess  # noqa: SIM109


@inline
def derivatives(kind: int, parameter: float, y: float, raw: float) -> tuple[float, float]:
    """The gradient and the hessian. Where the loss is piecewise linear: a subgradient, and 1."""
    error, sign = raw - y, 2.0 * y - 1.0
    if kind == SQUARED:
        return error, 1.0
    if kind == LOGISTIC:
        unlikely = sigmoid(-abs(raw))  # not 1 - p, which would lose a confident prediction's gradient
        return ((1.0 - y) - unlikely if raw > 0 else unlikely - y), unlikely * (1.0 - unlikely)
    if kind == ABSOLUTE:
        return (1.0 if error > 0 else -1.0), 1.0
    if kind == PINBALL:
        return (1.0 - parameter if error > 0 else -parameter), 1.0
    if kind == HUBER:
        return (error, 1.0) if abs(error) <= parameter else (math.copysign(parameter, error), 0.0)
    if kind == PSEUDO_HUBER:
        stretch = 1.0 + (error / parameter) * (error / parameter)
        return error / math.sqrt(stretch), 1.0 / (stretch * math.sqrt(stretch))
    if kind == SQUARED_LOG:
        shifted = 1.0 + max(raw, -1.0 + 1e-6)
        error = log(shifted / (1.0 + y))
        return error / shifted, max((1.0 - error) / (shifted * shifted), 1e-6)
    if kind == POISSON:
        mean = exp(raw)
        return mean - y, mean
    if kind == GAMMA:
        ratio = y * exp(-raw)
        return 1.0 - ratio, ratio
    if kind == TWEEDIE:
        rising, falling = exp((2.0 - parameter) * raw), y * exp((1.0 - parameter) * raw)
        return rising - falling, (2.0 - parameter) * rising - (1.0 - parameter) * falling
    if kind == EXPONENTIAL:
        rising, falling = (1.0 - y) * exp(raw), y * exp(-raw)
        return rising - falling, rising + falling
    if kind == HINGE:
        return (-sign if sign * raw <= parameter else 0.0), 1.0
    if kind == EPSILON_INSENSITIVE:
        return (math.copysign(1.0, error) if abs(error) > parameter else 0.0), 1.0
    if kind == SQUARED_EPSILON_INSENSITIVE:
        excess = abs(error) - parameter
        return (math.copysign(2.0 * excess, error), 2.0) if excess > 0 else (0.0, 0.0)
    shortfall = (parameter if kind == SQUARED_HINGE else 1.0) - sign * raw
    if kind == MODIFIED_HUBER and shortfall > 2.0:
        return -4.0 * sign, 0.0
    return (-2.0 * sign * shortfall, 2.0) if shortfall > 0 else (0.0, 0.0)


@inline
def softmax(scores: Array) -> float:
    """Turn one row's scores (n_classes,) into probabilities in place, and return their log-sum-exp."""
    top = scores[0]
    for k in range(1, len(scores)):
        top = max(top, scores[k])
    for k in range(len(scores)):
        scores[k] = exp(np.float64(scores[k] - top))
    total = 0.0
    for k in range(len(scores)):
        total += scores[k]
    for k in range(len(scores)):
        scores[k] /= total
    return top + log(total)
