"""Arrays that start on a cache line and share none with another: no vector straddles two, and no thread contends."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from skmlx._runtime.jit import Array

_LINE = 64  # bytes


def _carved(allocate: Callable[..., Array], shape: tuple[int, ...], dtype: Any) -> Array:
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = allocate(n_bytes + 4 * _LINE, np.uint8)
    return buffer[2 * _LINE - buffer.ctypes.data % _LINE :][:n_bytes].view(dtype).reshape(shape)


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """A vector load may run a cache line past its end."""
    return _carved(np.empty, shape, dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    return _carved(np.zeros, shape, dtype)
