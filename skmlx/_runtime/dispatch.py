"""Calls that skip Numba's look at the arguments' types, which takes a microsecond for each record."""

from collections.abc import Callable
from typing import Any

import numba


def entry_point(kernel: Any, *args: Any) -> Callable[..., Any]:
    """A kernel's machine code for arguments like these. It checks no type, nor an array's order."""
    return kernel.compile(tuple(map(numba.typeof, args)))
