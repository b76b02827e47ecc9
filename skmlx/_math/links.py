"""Between raw predictions and the targets' own scale, for whole arrays."""

import numpy as np
from scipy import special

from skmlx._math.losses import EXPONENTIAL, GAMMA, LOGISTIC, POISSON, SOFTMAX, TWEEDIE, Loss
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
