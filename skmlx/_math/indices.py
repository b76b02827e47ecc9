"""Arithmetic on sizes and positions, for drivers."""

import numpy as np

from skmlx._runtime.jit import Array


def padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def joined_ranges(starts: Array, sizes: Array) -> Array:
    """The ranges that have these starts and sizes, end to end."""
    return np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
