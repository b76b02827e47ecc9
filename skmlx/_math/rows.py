"""Dense and CSR rows behind one set of functions, so that a kernel is written once for both:

for position in row_span(X, i):
    column, value = row_entry(X, i, position)
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from scipy import sparse

from skmlx._runtime.intrinsics import prefetch
from skmlx._runtime.jit import Array, inline, readonly


class Csr(NamedTuple):
    """Canonical CSR: sorted columns and no duplicates."""

    data: Array
    indices: Array  # uint32
    indptr: Array  # int64
    shape: tuple[int, int]


Rows = Array | Csr


def as_rows(X: Any) -> Rows:
    """The kernels' read-only view of a checked matrix. For the columns of a CSC matrix, pass its transpose."""
    if not sparse.issparse(X):
        return readonly(np.ascontiguousarray(X))
    X = X.tocsr()
    indices = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
    arrays = np.ascontiguousarray(X.data), indices, np.ascontiguousarray(X.indptr, np.int64)
    return Csr(readonly(arrays[0]), readonly(arrays[1]), readonly(arrays[2]), (int(X.shape[0]), int(X.shape[1])))


def row_span(X: Rows, row: int) -> range:
    """The positions of a row's stored entries."""
    return range(X.indptr[row], X.indptr[row + 1]) if isinstance(X, Csr) else range(X.shape[1])


def row_entry(X: Rows, row: int, position: int) -> tuple[Any, Any]:
    """The column (unsigned) and the value at a position from `row_span`."""
    return (X.indices[position], X.data[position]) if isinstance(X, Csr) else (position, X[row, position])


@overload(row_span, jit_options={"forceinline": True}, strict=False)
def _row_span(X: Any, row: Any) -> Any:
    if isinstance(X, types.Array):
        return lambda X, row: range(X.shape[1])
    return lambda X, row: range(X.indptr[row], X.indptr[row + 1])


@overload(row_entry, jit_options={"forceinline": True}, strict=False)
def _row_entry(X: Any, row: Any, position: Any) -> Any:
    if isinstance(X, types.Array):
        return lambda X, row, position: (np.uint64(position), X[np.uint64(row), np.uint64(position)])
    return lambda X, row, position: (np.uint64(X.indices[np.uint64(position)]), X.data[np.uint64(position)])


@inline
def prefetch_row(X: Array, row: int, most_entries: int) -> None:
    """Start loading the first entries of a dense row. The hardware sees the stream and fetches the rest."""
    start, length = row * X.shape[1], min(X.shape[1], most_entries)
    for offset in range(0, length, 64 // X.itemsize):
        prefetch(X, start + offset)
    prefetch(X, start + length - 1)  # a row may start anywhere in a cache line
