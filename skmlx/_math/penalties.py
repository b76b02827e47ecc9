"""The elastic net, of which the lasso and ridge penalties are the two ends."""

from typing import NamedTuple

from skmlx._runtime.jit import inline


class Penalty(NamedTuple):
    """`l1 * |w|_1 + l2 / 2 * |w|_2^2`"""

    l1: float
    l2: float


def elastic_net(strength: float, l1_ratio: float) -> Penalty:
    return Penalty(float(strength * l1_ratio), float(strength * (1.0 - l1_ratio)))


@inline
def soft_threshold(value: float, threshold: float) -> float:
    """Move `value` towards zero by `threshold`, and no further than zero."""
    return value - max(min(value, threshold), -threshold)
