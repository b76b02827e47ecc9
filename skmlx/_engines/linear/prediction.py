"""A fitted model's scores in one pass over X. Zero coefficients are not skipped, so NaN and infinity always show."""

from typing import Any

import numpy as np

from skmlx._engines.linear.products import times_vector
from skmlx._math.rows import Csr
from skmlx._math.single_rows import row_dot
from skmlx._runtime.jit import Array, kernel, readonly
from skmlx._runtime.threads import run_chunks, thread_count

_TASK_ENTRIES = 2**18
_INDEX_TYPES, _VALUE_TYPES = {np.dtype("i4"), np.dtype("i8")}, {np.dtype("f4"), np.dtype("f8")}
_STRIP = 1024  # rows, whose scores stay in the first cache


@kernel
def _sparse_scores(indptr: Array, indices: Array, data: Array, coef: Array, out: Array, start: int, stop: int) -> bool:
    """Write a run of rows of `out` (n_rows, n_outputs). Return False instead if those rows are malformed."""
    is_sound = indptr[start] >= 0 and indptr[stop] <= len(indices)
    for row in range(start, stop):
        is_sound &= indptr[row] <= indptr[row + 1]
    stored, lowest, highest = indices[indptr[start] : indptr[stop]], np.int32(0), np.int32(0)
    for position in range(len(stored)):
        lowest, highest = min(lowest, stored[position]), max(highest, stored[position])
    if not is_sound or lowest < 0 or highest >= coef.shape[1]:
        return False
    X = Csr(data, indices, indptr, (len(out), coef.shape[1]))
    for k in range(len(coef)):
        for row in range(start, stop):
            out[row, k] = row_dot(X, row, coef[k])
    return True


@kernel
def _times_columns(columns: Array, coef: Array, out: Array, start: int, stop: int) -> None:
    """`times_vector`, given the transpose of X."""
    for first in range(start, stop, _STRIP):
        scores = out[first : min(first + _STRIP, stop)]
        for i in range(len(scores)):
            scores[i] = coef[-1]
        for j in range(len(columns)):
            column, factor = columns[j, first:], coef[j]
            for i in range(len(scores)):
                scores[i] += factor * column[i]


def _share_out(task: Any, n_rows: int, n_entries: int, n_jobs: int | None, *args: Any) -> list[Any]:
    if n_entries < _TASK_ENTRIES:
        return [task(*args, 0, n_rows)]
    return run_chunks(task, n_rows, -(-n_rows // (n_entries // _TASK_ENTRIES + 1)), thread_count(n_jobs), *args)


def sparse_products(X: Any, coef: Array, n_jobs: int | None) -> Array | None:
    """`X @ coef.T` for a CSR matrix of the right width that nobody has checked; its entries may be in any order.

    None if X is malformed or held in an unusual way, or if another order of `coef` would pay.
    """
    indptr, indices, data, n_rows, lines = X.indptr, X.indices, X.data, X.shape[0], coef.reshape(-1, X.shape[1])
    is_usual = (
        indptr.dtype == indices.dtype in _INDEX_TYPES
        and {data.dtype, coef.dtype} <= _VALUE_TYPES
        and indptr.shape == (n_rows + 1,)
        and data.shape == indices.shape == (data.size,)
        and indptr.flags.aligned & indices.flags.aligned & data.flags.aligned & lines.flags.aligned
    )
    if not (is_usual and n_rows and indptr[0] == 0) or (len(lines) > 1 and len(data) > X.shape[1]):
        return None
    out = np.empty((n_rows, len(lines)), np.promote_types(data.dtype, coef.dtype))
    arrays = map(np.ascontiguousarray, (indptr, indices, data, lines))  # `readonly` would cost as much as a few rows
    is_sound = all(_share_out(_sparse_scores, n_rows, 2 * len(data), n_jobs, *arrays, out))
    return (out if coef.ndim == 2 else out[:, 0]) if is_sound else None


def dense_scores(X: Array, coef: Array, n_jobs: int | None) -> Array:
    """For contiguous X of either order, and one output. The last of `coef` is the intercept."""
    out, rows = np.empty(len(X)), readonly(X)
    if X.flags.c_contiguous:
        _share_out(lambda start, stop: times_vector(rows, start, coef, out[start:stop]), len(X), X.size, n_jobs)
    else:
        _share_out(_times_columns, len(X), X.size, n_jobs, rows.T, coef, out)
    return out
