"""Between raw predictions and the targets' own scale, for whole arrays."""

import numpy as np
from scipy import special

from skmlx._math.losses import ABSOLUTE, EXPONENTIAL, GAMMA, HUBER, LOGISTIC, PINBALL, POISSON, SOFTMAX, TWEEDIE, Loss
from skmlx._runtime.jit import Array

_LOG_LINK = (POISSON, GAMMA, TWEEDIE)
_LEAST_PROBABILITY = 10 * np.finfo(float).eps


def link(loss: Loss, mean: Array) -> Array:
    """The raw prediction that stands for a mean or a probability."""
    if loss.kind in (LOGISTIC, EXPONENTIAL):
        log_odds = special.logit(np.clip(mean, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        return log_odds if loss.kind == LOGISTIC else log_odds / 2
    if loss.kind == SOFTMAX:
        logs = np.log(np.clip(mean, _LEAST_PROBABILITY, None))
        return logs - logs.mean(axis=-1, keepdims=True)
    return np.log(np.maximum(mean, np.finfo(float).tiny)) if loss.kind in _LOG_LINK else mean


def inverse_link(loss: Loss, raw: Array) -> Array:
    if loss.kind in (LOGISTIC, EXPONENTIAL):
        return special.expit(raw if loss.kind == LOGISTIC else 2 * raw)
    if loss.kind == SOFTMAX:
        odds = np.exp(raw - raw.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)
    return np.exp(raw) if loss.kind in _LOG_LINK else raw


def weighted_quantile(values: Array, level: float, weights: Array | None) -> float:
    """The minimiser of the pinball loss; the midpoint where a whole interval minimises it."""
    if weights is None:
        return float(np.quantile(values, level, method="averaged_inverted_cdf"))
    order = np.argsort(values)
    mass = np.cumsum(weights[order])
    slack = mass[-1] * 1e-12
    low, high = np.searchsorted(mass, [level * mass[-1] - slack, level * mass[-1] + slack]).clip(max=len(mass) - 1)
    return float(values[order[low]] / 2 + values[order[high]] / 2)


def best_constant(loss: Loss, y: Array, weights: Array | None, n_classes: int = 0) -> Array:
    """The raw prediction, (1,) or (n_classes,), that a model starts from. For softmax, `y` holds class numbers."""
    if loss.kind == SOFTMAX:
        mass = np.bincount(y.astype(np.intp), weights, n_classes)
        return link(loss, mass / mass.sum())
    if loss.kind in (ABSOLUTE, HUBER, PINBALL):
        return np.array([weighted_quantile(y, loss.parameter if loss.kind == PINBALL else 0.5, weights)])
    return link(loss, np.array([np.average(y, weights=weights)]))
