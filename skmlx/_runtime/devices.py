"""What code that may run on either device needs to know. Importing this touches no GPU."""

import functools
from typing import Any

from skmlx._runtime.jit import Array

_INSTALL = "Install skmlx with its extra `cuda13`, or `cuda12` for a driver older than 580"


@functools.cache
def gpu_problem() -> str | None:
    """Why `device="cuda"` cannot work here, and what to do; None if it can."""
    try:
        from skmlx._runtime import cuda
    except (ImportError, AttributeError) as error:  # numba-cuda raises the latter on NumPy 2.5
        return f"The CUDA libraries cannot be imported ({error}). {_INSTALL}"
    if not cuda.cuda.is_available():
        return "No CUDA card or driver was found. Check that `nvidia-smi` lists a card"
    try:
        cuda.arrays()
    except ImportError as error:
        return f"CuPy cannot be imported ({error}). {_INSTALL}"
    return None


def require_gpu() -> None:
    if problem := gpu_problem():
        raise RuntimeError(f"{problem}, or set device='cpu'.")


def describe_gpu() -> str:
    if problem := gpu_problem():
        return f"none. {problem}."
    from skmlx._runtime import cuda

    return cuda.card().name


def is_device_array(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def to_host(array: Any) -> Array:
    """A NumPy or CuPy array as a NumPy array."""
    return array.get() if is_device_array(array) else array
