"""Counter-based random numbers: draw `i` of stream `key` is a pure function of the two.

So a task, a row or a tree can have its own stream, and the result depends on neither threads nor devices.
The mixing function is SplitMix64's.
"""

import numpy as np

from skmlx._runtime.jit import inline


@inline
def draw(key: int, index: int) -> np.uint64:
    """64 random bits, which also serve as the key of a child stream."""
    z = np.uint64(key) + (np.uint64(index) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def uniform(key: int, index: int) -> float:
    """A float in [0, 1)."""
    return np.int64(draw(key, index) >> np.uint64(11)) * 2.0**-53


@inline
def below(key: int, index: int, limit: int) -> np.int64:
    """An integer in [0, limit)."""
    return np.int64(uniform(key, index) * limit)
