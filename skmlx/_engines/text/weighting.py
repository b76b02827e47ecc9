"""Document frequencies, and the step from counts to tf-idf weights."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._math.rows import as_rows
from skmlx._runtime.jit import Array, kernel, readonly
from skmlx._runtime.threads import run_chunks

_ENTRIES_PER_TASK = 2**17


def document_frequencies(X: Any) -> Array:
    """In how many rows of an array or a canonical CSR matrix each column is not zero."""
    if not sparse.issparse(X):
        return np.einsum("ij->j", X != 0, dtype=np.int64)
    frequencies = np.zeros(X.shape[1], np.int64)
    _tally(as_rows(X).indices, X.data != 0, frequencies)  # type: ignore[union-attr]
    return frequencies


def compress(X: Array) -> tuple[Array, Array, Array]:
    """The data, indices and indptr of an array's CSR form."""
    n_entries = np.count_nonzero(X != 0)
    index_type = np.int32 if max(n_entries, X.shape[1]) < 2**31 else np.int64
    data, indices = np.empty(n_entries + 1, X.dtype), np.empty(n_entries + 1, index_type)
    _compress(as_rows(X), data, indices, indptr := np.zeros(len(X) + 1, index_type))
    return data[:-1], indices[:-1], indptr


def weigh(X: Any, idf: Array | None, sublinear: bool, relative: bool, norm: str | None, n_threads: int) -> None:
    """Turn the floating-point counts of a canonical CSR matrix into weights, in place."""
    idf = readonly(np.empty(0) if idf is None else np.ascontiguousarray(idf, np.float64))
    chunk = max(1, _ENTRIES_PER_TASK * X.shape[0] // (X.nnz + 1))
    power = {None: 0, "l1": 1, "l2": 2}[norm]
    arrays = X.data, readonly(X.indices), readonly(X.indptr), idf
    run_chunks(_weigh_rows, X.shape[0], chunk, n_threads, *arrays, bool(sublinear), bool(relative), power)


@kernel
def _compress(X: Array, data: Array, indices: Array, indptr: Array) -> None:
    """Zeros are written too, and then overwritten, which takes no branch but one spare entry."""
    size = np.uint64(0)
    for i in range(len(X)):
        for j in range(X.shape[1]):
            data[size], indices[size] = X[i, j], j
            size += np.uint64(X[i, j] != 0)
        indptr[i + 1] = size


@kernel
def _tally(columns: Array, present: Array, frequencies: Array) -> None:
    for i in range(len(columns)):
        frequencies[columns[i]] += present[i]


@kernel
def _weigh_rows(
    data: Array,
    indices: Array,
    indptr: Array,
    idf: Array,
    sublinear: bool,
    relative: bool,
    power: int,
    start: int,
    stop: int,
) -> None:
    """Rewrite `data`. `power` is that of the norm, or 0 for none; an empty `idf` stands for ones."""
    for row in range(start, stop):
        entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        length = size = 0.0
        for i in entries:
            weight = np.float64(data[i])
            if weight == 0:
                continue
            length += weight
            if sublinear and weight != 1:
                weight = np.float64(1 + math.log(weight))
            if len(idf):
                weight *= idf[np.uint64(indices[i])]
            size += weight * weight if power == 2 else abs(weight)
            data[i] = weight
        # A norm cancels the division by the length.
        divisor = math.sqrt(size) if power == 2 else size if power == 1 else length if relative else 1.0
        if divisor != 0:
            for i in entries:
                data[i] /= divisor
