"""Input that lives on the GPU, and results that go back to where it came from."""

import sys
from typing import Any

import numpy as np

from skmlx._base.inputs import FLOATS, check_names, check_target, check_width, encode_labels
from skmlx._runtime.devices import is_device_array, require_gpu, to_host
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each


def uses_gpu(estimator: Any, X: Any) -> bool:
    """Whether the estimator's `device` is the GPU. Raises if that cannot be had, or if X is there and it is not."""
    if estimator.device == "cuda":
        require_gpu()
    elif estimator.device not in ("cpu", None):
        raise ValueError(f"device must be 'cpu' or 'cuda', got {estimator.device!r}.")
    elif is_device_array(X):
        raise TypeError(f"X is on the GPU, but {type(estimator).__name__} is not. Set device='cuda', or copy X.")
    return estimator.device == "cuda"


def as_cupy(array: Any) -> Any:
    """Any device array as a CuPy array on the same memory."""
    from skmlx._runtime import cuda

    xp = cuda.arrays()
    viewed = xp.from_dlpack(array) if _is_tensor(array) else xp.asarray(array)  # DLPack also waits for its stream
    if viewed.device != xp.cuda.Device():
        raise ValueError(f"The array is on {viewed.device}, but the current card is {xp.cuda.Device()}.")
    return viewed


def on_host(array: Any) -> Any:
    """A host copy of a device array, such as targets or weights, for the ordinary checks. Anything else as it is."""
    return to_host(as_cupy(array)) if is_device_array(array) else array


def check_device_features(
    estimator: Any, X: Any, *, reset: bool, finite: bool | str = True, has_categories: bool = False
) -> Any:
    """`check_features` for a device array: a CuPy array of floats, on the same memory if it held floats."""
    if has_categories:
        raise TypeError("Categories are matched by name on the host. Pass X as a NumPy array or a data frame.")
    X = as_cupy(X)
    if X.ndim != 2 or not X.size or X.dtype.kind not in "biuf":
        raise ValueError(f"X must be a 2D array of real numbers and not empty, got {X.dtype} of shape {X.shape}.")
    check_names(estimator, X, reset=reset)
    check_width(estimator, X.shape[1], reset=reset)
    X = X if X.dtype in FLOATS else X.astype(np.float64)
    if finite:  # reductions, which need no second array of X's size
        extremes = (X.min(), X.max()) if finite is True else (np.nanmin(X), np.nanmax(X))
        if any(np.isinf(extreme) or (finite is True and np.isnan(extreme)) for extreme in map(float, extremes)):
            raise ValueError(f"Input X contains {'NaN or ' if finite is True else ''}infinity.")
    return X


def read_labels(estimator: Any, y: Any, n_rows: int, multi_output: bool = False) -> tuple[Array, Array]:
    """The classes of a y on either device, and its class numbers in its own shape, both on the host."""
    if is_device_array(y) and (y := as_cupy(y)).shape == (n_rows,):  # encode there, and fetch a byte a row
        found = np.unique(y)
        classes, _ = encode_labels(check_target(estimator, np.repeat(to_host(found), 3), 3 * len(found)))
        return classes, to_host(np.searchsorted(found, y).astype(np.min_scalar_type(len(found))))
    y = check_target(estimator, on_host(y), n_rows, multi_output=multi_output)
    classes, numbers = encode_labels(each(np.ravel, y))
    narrow = np.min_scalar_type(len(classes))
    return classes, each(lambda numbers, y: numbers.astype(narrow).reshape(y.shape), numbers, y)


def _is_tensor(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def like_input(result: Any, X: Any) -> Any:
    """A NumPy or CuPy result where the user's X lives: NumPy, a tensor, or CuPy. Text stays on the host."""
    if not is_device_array(X) or result.dtype.kind not in "biuf":
        return to_host(result)
    from skmlx._runtime import cuda

    result = cuda.to_device(result)
    return sys.modules["torch"].from_dlpack(result) if _is_tensor(X) else result


def labels_like_input(classes: Array, numbers: Any, X: Any) -> Any:
    """The classes with these numbers, looked up on the numbers' device if they can be."""
    if is_device_array(numbers) and classes.dtype.kind in "biuf":
        return like_input(like_input(classes, numbers)[numbers], X)
    return classes[to_host(numbers)]


def zeros_beside(X: Any, n_columns: int) -> Any:
    """A float64 result with a row for each of a checked X, on its device."""
    return np.zeros((X.shape[0], n_columns), like=X) if is_device_array(X) else np.zeros((X.shape[0], n_columns))
