"""The only module that decides how Python becomes machine code.

`@kernel` marks an entry point: Python calls it, it releases the GIL and it is cached on disk. `@helper` and
`@inline` mark what kernels call. Those stay plain Python functions, so tests and the GPU can use them too.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from skmlx._runtime.cache import KernelCache
from skmlx._runtime.linking import KernelCompiler, register_helper

Array = NDArray[Any]
Function = Callable[..., Any]

# A child must not inherit the lock from a thread that was compiling, and that it does not have.
if hasattr(os, "register_at_fork"):
    _lock = global_compiler_lock._lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)


def _options(reorder: bool) -> dict[str, Any]:
    # Always explicit: a callee with no setting would inherit its first caller's.
    fastmath = {"reassoc", "contract"} if reorder else False
    return {"fastmath": fastmath, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function | None = None, *, reorder: bool = False, allocates: bool = False) -> Any:
    """Compile an entry point.

    `reorder` lets floating-point sums be reassociated and fused, which reductions need in order to vectorise.
    `allocates` lets the kernel and its helpers create arrays, at the price of atomic reference counts on every
    array that they pass around. A kernel made in a factory needs its own `__qualname__` for each variant.
    """
    if function is None:
        return functools.partial(kernel, reorder=reorder, allocates=allocates)
    dispatcher = numba.njit(function, nogil=True, _nrt=allocates, pipeline_class=KernelCompiler, **_options(reorder))
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = KernelCache(function)
    return dispatcher


def helper(function: Function | None = None, *, reorder: bool = False, always_inline: bool = False) -> Any:
    """Make a function callable from kernels."""
    if function is None:
        return functools.partial(helper, reorder=reorder, always_inline=always_inline)
    options = _options(reorder) | {"forceinline": always_inline}
    register_helper(function, options)
    return function


def inline(function: Function | None = None, *, reorder: bool = False) -> Any:
    """A helper that is always inlined, so that constants fold and the loop around it can vectorise."""
    return helper(function, reorder=reorder, always_inline=True)


def readonly(array: Array) -> Array:
    """A read-only view. Users' arrays come both ways, and Numba would compile a kernel again for each."""
    view = array.view()
    view.setflags(write=False)
    return view
