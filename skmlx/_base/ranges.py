"""Numbers that float64 cannot hold, which would otherwise give a wrong answer in silence."""

from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from skmlx._base.frames import is_frame
from skmlx._engines.distances.underflow import refuse_underflow
from skmlx._engines.scaling.corners import corners
from skmlx._math.distances import Euclidean
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import Remote

SUSPECT_VARIANCE = 1e-200  # above it, squares are far from underflow
_EXACT, _SAMPLE, _BLOCK = 2**53, 256, 2**17
_MOST_MERGED = 0.01  # of the distinct values; a few events of a log within 256 ns of each other are mere rounding


def all_finite(values: Array, allows_nan: bool = False) -> bool:
    """A block at a time, so that the mask stays in the cache."""
    if values.dtype.kind != "f":
        return True
    if values.size <= _BLOCK:
        # A search of the bytes, because `all` takes over a microsecond to start.
        return 1 not in np.isinf(values).tobytes("A") if allows_nan else 0 not in np.isfinite(values).tobytes("A")
    if values.flags.forc or len(values) == 1:
        values = values.ravel("K")
    step = max(1, _BLOCK * len(values) // values.size)
    return all(all_finite(values[start : start + step], allows_nan) for start in range(0, len(values), step))


def finite_result(estimator: Any, result: Array, X: Any = None) -> Array:
    """`result`, unless it has NaN or infinity: then the fault is X's own, if that is given unscanned, or overflow."""
    if not all_finite(result):
        name = type(estimator).__name__
        if X is not None:
            assert_all_finite(X, estimator_name=name, input_name="X")
        raise ValueError(f"The data has values so large that {name}'s results overflow {result.dtype}. Rescale it.")
    return result


def refuse_tiny_spread(values: Any, name: str) -> None:
    """Raise if the rows of a vector or matrix differ, but so little that the squares of their gaps underflow."""
    refuse_underflow(Euclidean(), corners(values) if type(values) is Remote else values, name)


def _integers(given: Any, j: int) -> tuple[Any, Array]:
    """The name of a column as the user holds it, and those of its entries that are integers."""
    if sparse.issparse(given):
        return j, given.tocsc()[:, [j]].data
    if is_frame(given):
        series = nw.from_native(given.iloc[:, [j]])[:, 0] if hasattr(given, "iloc") else nw.from_native(given)[:, j]
        name, entries = series.name, series.drop_nulls().to_numpy()
    else:
        name, entries = j, (given if isinstance(given, np.ndarray) else np.array(given, object))[:, j]
    if entries.dtype == object:
        entries = np.array([int(entry) for entry in entries if isinstance(entry, Integral)], object)
    return name, entries if entries.dtype.kind in "iuO" else np.empty(0, int)


def refuse_merged_integers(given: Any, X: Any) -> None:
    """Raise if many distinct integers in a column of `given` became equal in X, its checked matrix."""
    dtype = getattr(given, "dtype", None)
    if isinstance(dtype, np.dtype) and (dtype.kind not in "iuO" or dtype.itemsize < 8):
        return
    # A sample finds the columns, so that ordinary tables are not read twice.
    if type(X) is np.ndarray:
        is_huge = np.abs(X[:: 1 + len(X) // _SAMPLE]) >= _EXACT
        suspects = np.flatnonzero(is_huge.any(axis=0)) if is_huge.any() else ()
    elif sparse.issparse(X) and (np.abs(X.data[:: 1 + X.nnz // _SAMPLE**2]) >= _EXACT).any():
        suspects = np.unique((entries := X.tocoo()).col[np.abs(entries.data) >= _EXACT])
    else:
        return
    for j in suspects:
        name, integers = _integers(given, int(j))
        integers = np.unique(integers)
        rounded = integers.astype(np.float64)
        if len(merged := np.flatnonzero(rounded[1:] == rounded[:-1])) > _MOST_MERGED * len(integers):
            raise ValueError(
                f"Column {name!r} has integers beyond 2**53 that float64 cannot tell apart, such as "
                f"{integers[merged[0]]} and {integers[merged[0] + 1]}. Subtract an origin or use a coarser unit, or "
                "convert the column to floats if rounding does no harm."
            )
