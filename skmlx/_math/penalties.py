"""The elastic net, of which the lasso and ridge penalties are the two ends."""

from typing import NamedTuple

import numpy as np

from skmlx._runtime.jit import Array, inline


class Penalty(NamedTuple):
    """`l1 * |w|_1 + l2 / 2 * |w|_2^2`"""

    l1: float
    l2: float


def elastic_net(strength: float, l1_ratio: float) -> Penalty:
    return Penalty(float(strength * l1_ratio), float(strength * (1.0 - l1_ratio)))


def penalty_value(penalty: Penalty, coef: Array) -> float:
    value = 0.5 * penalty.l2 * np.vdot(coef, coef)
    return float(value + penalty.l1 * np.abs(coef).sum() if penalty.l1 else value)


@inline
def soft_threshold(value: float, threshold: float) -> float:
    """Move `value` towards zero by `threshold`, and no further than zero."""
    return value - max(min(value, threshold), -threshold)
