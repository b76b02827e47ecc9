"""Keys: integers that are ordered as floats are, with room beyond the infinities at both ends."""

import numpy as np

from skmlx._math.elementary import bits_of
from skmlx._runtime.jit import Array, inline

LOWEST, HIGHEST = -(2**63), 2**63 - 1


@inline
def key_of(number: float) -> int:
    """Both zeros have the key 0."""
    bits = bits_of(number)
    return LOWEST - bits if bits < 0 else bits


def floats_of(keys: Array) -> Array:
    return np.where(keys < 0, LOWEST - keys, keys).view(np.float64)
