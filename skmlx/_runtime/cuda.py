"""The only module that imports the CUDA libraries. Import it only once `devices.require_gpu()` has passed.

Kernels are written against `cuda`, and may call any `@helper` or `@inline` formula. Device memory is CuPy's, from
`arrays()`. Under `NUMBA_ENABLE_CUDASIM=1` that is NumPy and each thread is a Python thread, so size launches with
`threads` and `blocks`, and let kernels stride by `cuda.blockDim` and `cuda.gridDim`. Declare each shared array on a
line of its own: the simulator tells them apart by line.
"""

import functools
import importlib
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numba_cuda
import numpy as np
from numba import config, cuda

from skmlx._runtime.cache import KernelCache
from skmlx._runtime.devices import is_device_array, to_host
from skmlx._runtime.jit import Array, Function
from skmlx._runtime.threads import run_chunks

__all__ = ["cuda"]

SIMULATED = bool(config.ENABLE_CUDASIM)
DeviceArray = Any
_STATIC_SHARED_BYTES = 48 * 1024
_STAGING_BYTES = 2**23


def _mend_simulator() -> None:
    """Two of its threads that declare a shared array at the same moment can each get their own."""
    memory = importlib.import_module("numba.cuda.simulator.kernelapi").FakeCUDAShared
    dynamic = memory.array

    def array(self: Any, shape: Any, dtype: Any) -> Array:
        line = sys._getframe(1).f_code, sys._getframe(1).f_lineno
        return self._allocations.setdefault(line, np.empty(shape, dtype)) if shape else dynamic(self, shape, dtype)

    memory.array = array


if SIMULATED:
    _mend_simulator()


@functools.cache
def arrays() -> Any:
    return np if SIMULATED else importlib.import_module("cupy")


class Card(NamedTuple):
    name: str
    n_processors: int
    shared_bytes: int  # the most that one block may ask for


@functools.cache
def card() -> Card:
    if SIMULATED:
        return Card("Numba's simulator", 2, 2**17)
    facts = arrays().cuda.runtime.getDeviceProperties(arrays().cuda.Device().id)
    return Card(facts["name"].decode(), facts["multiProcessorCount"], facts["sharedMemPerBlockOptin"])


def threads(wanted: int) -> int:
    """The size of a block: as wanted, but tiny in the simulator."""
    return min(wanted, 4) if SIMULATED else wanted


def blocks(n_items: int, per_block: int, per_processor: int = 8) -> int:
    """The size of a grid that strides over some items."""
    return max(1, min(-(-n_items // per_block), card().n_processors * (1 if SIMULATED else per_processor)))


def free_bytes() -> int:
    if SIMULATED:
        return 2**32
    return arrays().cuda.Device().mem_info[0] + arrays().get_default_memory_pool().free_bytes()


def require_memory(n_bytes: float, purpose: str) -> None:
    if n_bytes > (free := free_bytes()):
        raise ValueError(
            f"{purpose} needs {n_bytes / 2**30:,.1f} GiB on the GPU, and {free / 2**30:,.1f} GiB is free. "
            "Use fewer rows or features, or device='cpu'."
        )


def to_device(array: Any, n_threads: int = 4) -> DeviceArray:
    """A device array as it is, or a copy of a host array, in C order unless it was in Fortran order."""
    xp = arrays()
    if SIMULATED:
        return np.array(array)
    if is_device_array(array) or array.nbytes < 4 * _STAGING_BYTES or not array.flags.forc:
        return xp.asarray(array)
    # Pageable memory reaches the card through one core's memcpy. Several cores can feed pinned buffers.
    order: Any = "C" if array.flags.c_contiguous else "F"
    copy, device = xp.empty(array.shape, array.dtype, order), xp.cuda.Device()
    source = array.ravel(order).view(np.uint8)
    xp.cuda.get_current_stream().synchronize()  # the pool's memory may still be in use on this stream

    def send(start: int, stop: int) -> None:
        with xp.cuda.Device(device.id):
            staged = np.frombuffer(xp.cuda.alloc_pinned_memory(_STAGING_BYTES), np.uint8, stop - start)
            staged[:] = source[start:stop]
            (copy.data + start).copy_from_host(staged.ctypes.data, stop - start)

    run_chunks(send, len(source), _STAGING_BYTES, n_threads)
    return copy


class Records:
    """A structured array on the device, which CuPy lacks. Every field is 8 bytes wide."""

    def __init__(self, words: DeviceArray, dtype: np.dtype) -> None:
        self.words, self.dtype = words.reshape(-1, dtype.itemsize // 8), dtype

    @classmethod
    def zeros(cls, length: int, dtype: np.dtype) -> "Records":
        return cls(arrays().zeros(length * dtype.itemsize // 8, np.int64), dtype)

    @classmethod
    def of(cls, array: Array) -> "Records":
        return cls(to_device(array.view(np.int64)), array.dtype)

    def get(self) -> Array:
        return to_host(self.words).ravel().view(self.dtype)


def _argument(value: Any) -> Any:
    """Wrap device arrays ourselves: Numba would wait for their stream at every launch."""
    if isinstance(value, tuple):
        items = [_argument(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, Records):
        if SIMULATED:
            return value.get().view(np.recarray)
        layout = {"shape": (len(value.words),), "typestr": value.dtype, "data": (value.words.data.ptr, False)}
    elif is_device_array(value):
        strides = None if value.flags.c_contiguous else value.strides
        layout = {"shape": value.shape, "strides": strides, "typestr": value.dtype, "data": (value.data.ptr, False)}
    else:
        return value
    return cuda.from_cuda_array_interface(layout | {"version": 2}, owner=value, sync=False)


class _DeviceCache(KernelCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        self._codegen = context.codegen()
        compiled = self.read(signature, self._codegen)
        return compiled and cuda.dispatcher._Kernel._rebuild(**compiled)

    def save_overload(self, signature: Any, result: Any) -> None:
        self.write(signature, self._codegen, result._reduce_states())


class Kernel:
    """Launch as `kernel[n_blocks, n_threads](...)` on CuPy's current stream; a third item asks for shared bytes."""

    every: list["Kernel"] = []

    def __init__(self, function: Function, max_threads: int | None) -> None:
        self.function, self.max_threads = function, max_threads
        self.every.append(self)
        if not SIMULATED:
            self._dispatcher = cuda.jit(function, launch_bounds=max_threads)
            self._dispatcher._cache = _DeviceCache(function, numba_cuda.__version__)

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        return lambda *args: self.launch(_argument(args), *shape)

    def launch(self, args: tuple[Any, ...], n_blocks: Any, n_threads: Any, shared_bytes: int = 0) -> None:
        if SIMULATED:  # through a closure, since the simulator would copy arrays in and out
            on_device = cuda.jit(self.function, device=True)

            def thread() -> None:
                with np.errstate(all="ignore"):
                    on_device(*args)

            cuda.jit(thread)[n_blocks, n_threads, 0, shared_bytes]()
            return
        pointer = arrays().cuda.get_current_stream().ptr
        with warnings.catch_warnings(action="ignore", category=cuda.core.errors.NumbaPerformanceWarning):  # small grids
            launch = self._dispatcher[n_blocks, n_threads, _stream(pointer), shared_bytes]
        launch.pre_launch_callbacks[:] = [_allow_shared_memory] if shared_bytes > _STATIC_SHARED_BYTES else []
        launch(*args)


@functools.lru_cache(64)
def _stream(pointer: int) -> Any:
    return cuda.external_stream(pointer) if pointer else 0


def _allow_shared_memory(compiled: Any, launch: Any) -> None:
    driver, function = cuda.cudadrv.driver, compiled.library.get_cufunc()
    limit = driver.binding.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    n_bytes = card().shared_bytes - function.attrs.shared
    driver.driver.cuKernelSetAttribute(limit, n_bytes, function.handle, arrays().cuda.Device().id)


def kernel(function: Function | None = None, *, max_threads: int | None = None) -> Any:
    """Compile a GPU entry point, cached on disk. `max_threads` caps its registers so that such a block fits."""
    return functools.partial(kernel, max_threads=max_threads) if function is None else Kernel(function, max_threads)


def device_function(function: Function) -> Any:
    """A helper that uses `cuda`. A plain formula needs only `@inline`."""
    return cuda.jit(function, device=True) if SIMULATED else cuda.jit(function, device=True, forceinline=True)


class Replay:
    """Repeats a sequence of launches as one CUDA graph. It must not allocate, wait, or depend on Python state."""

    def __init__(self, launches: Callable[[], None]) -> None:
        self._launches, self._is_compiled = launches, False
        self._graph: Any = None

    def __call__(self) -> None:
        if SIMULATED or not self._is_compiled:
            self._launches()
            self._is_compiled = True
            return
        if self._graph is None:
            with arrays().cuda.Stream(non_blocking=True) as stream:
                stream.begin_capture()
                try:
                    self._launches()
                finally:
                    self._graph = stream.end_capture()
        self._graph.launch()
