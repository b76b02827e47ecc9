"""Shift and scale each column. The arithmetic is in float64 whatever the type of X, so offsets cost no accuracy."""

from typing import Any

import numpy as np

from skmlx._engines.scaling.layout import ENTRIES_PER_TASK, as_stored
from skmlx._runtime.jit import Array, inline, kernel, readonly
from skmlx._runtime.threads import run_chunks

_MIN_ROW = 64  # narrower rows are read several at a time, as one


def rescale(
    X: Array, shift: Array, scale: Array, *, divide: bool, in_place: bool, n_threads: int
) -> tuple[Array, bool]:
    """`(X - shift) / scale` if `divide`, or else `X * scale + shift`; and whether X holds an infinity."""
    stored, by_column = as_stored(X)
    in_place = in_place and X.flags.writeable and X.flags.forc
    result = X if in_place else np.empty(X.shape, X.dtype, order="F" if by_column else "C")
    shift, scale = np.asarray(shift, np.float64), np.asarray(scale, np.float64)
    if not by_column and X.shape[1] < _MIN_ROW < len(X):
        shift, scale = np.tile(shift, 16), np.tile(scale, 16)
    shift, scale = readonly(np.ascontiguousarray(shift)), readonly(np.ascontiguousarray(scale))
    arrays = None if in_place else stored.reshape(-1), shift, scale, result.ravel("K")
    period = len(X) if by_column else len(shift)
    return result, any(run_chunks(_rescale, X.size, ENTRIES_PER_TASK, n_threads, *arrays, period, by_column, divide))


def rescale_entries(X: Any, scale: Array, out: Array, *, divide: bool, n_threads: int) -> bool:
    """Write the entries of a CSR matrix, divided or multiplied by their column's scale. Return whether one is inf."""
    arrays = readonly(np.ascontiguousarray(X.data)), readonly(X.indices), readonly(np.ascontiguousarray(scale, float))
    return any(run_chunks(_rescale_entries, X.nnz, ENTRIES_PER_TASK // 2, n_threads, *arrays, out, divide))


@kernel
def _rescale_entries(
    data: Array, columns: Array, scale: Array, out: Array, divide: bool, start: int, stop: int
) -> bool:
    infinite = False
    for i in range(np.uint64(start), np.uint64(stop)):
        infinite |= abs(data[i]) == np.inf
        out[i] = _apply(data[i], 0.0, scale[np.uint64(columns[i])], divide)
    return infinite


@inline
def _apply(x: float, shift: float, scale: float, divide: bool) -> float:
    return (x - shift) / scale if divide else x * scale + shift


@kernel
def _rescale(
    source: Array | None,
    shift: Array,
    scale: Array,
    out: Array,
    period: int,
    by_column: bool,
    divide: bool,
    start: int,
    stop: int,
) -> bool:
    """Write `out[start:stop]`. The values lie in runs of `period`, each of which is a column or else a row.

    With no `source` they are `out`'s own: given one array twice, the compiler would not use its vector loop.
    """
    infinite = False
    if source is None:  # noqa: SIM108  (Numba prunes only a statement)
        values = out
    else:
        values = source
    for run in range(start // period, (stop - 1) // period + 1):
        first = np.uint64(run * period)
        span = range(np.uint64(max(start - run * period, 0)), np.uint64(min(stop - run * period, period)))
        if by_column:
            column_shift, column_scale = shift[run], scale[run]
            for k in span:
                infinite |= abs(values[first + k]) == np.inf
                out[first + k] = _apply(values[first + k], column_shift, column_scale, divide)
        else:
            for k in span:
                infinite |= abs(values[first + k]) == np.inf
                out[first + k] = _apply(values[first + k], shift[k], scale[k], divide)
    return infinite
