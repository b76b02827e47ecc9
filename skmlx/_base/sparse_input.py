"""Sparse matrices, made safe to index. SciPy's constructors accept malformed ones, and its own routines trust them."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._runtime import simd
from skmlx._runtime.intrinsics import count_ones
from skmlx._runtime.jit import Array, kernel, readonly

_LONGEST_COUNTED = 150  # entries of a typical row


@kernel
def _survey(indptr: Array, indices: Array, limit: int) -> tuple[bool, bool]:
    """Given a sound `indptr`: whether all indices are below `limit`, and whether they rise within each row."""
    stored = indices[: indptr[-1]]
    if not len(stored):
        return True, True
    lowest = highest = stored[0]
    following, n_falls = stored[1:], np.uint32(0)
    for i in range(len(following)):  # across the ends of rows too, so that this vectorises
        lowest, highest = min(lowest, following[i]), max(highest, following[i])
        n_falls = np.uint32(n_falls + np.uint32(following[i] <= stored[i]))
    for row in range(1, len(indptr) - 1):
        if 0 < indptr[row] < indptr[row + 1]:
            n_falls = np.uint32(n_falls - np.uint32(stored[indptr[row]] <= stored[indptr[row] - 1]))
    return lowest >= 0 and highest < limit, n_falls == 0 and len(stored) < 2**32


@kernel
def _sorting_order(indptr: Array, indices: Array, order: Array) -> bool:
    """Write the positions in sorted order, by counting each entry's lesser neighbours. False on a duplicate."""
    for row in range(len(indptr) - 1):
        start = indptr[row]
        columns, rank_sum = indices[start : indptr[row + 1]], 0
        n = len(columns)
        for i in range(n):
            rank = 0
            for j in range(0, n, 8):  # lanes past the row's end are not counted, and `indices` has room for them
                is_less = simd.load(columns, j, 8) < simd.splat(columns[i], 8)
                is_own = simd.lane_numbers(np.int32, 8) < simd.splat(np.int32(n - j), 8)
                rank += count_ones(simd.mask_bits(is_less & is_own))
            order[start + rank] = start + i
            rank_sum += rank
        if rank_sum != n * (n - 1) // 2:
            return False
    return True


def _sorted_copy(X: Any) -> Any:
    """None where SciPy's sort is needed. That is slow on the short rows that scikit-learn's vectorisers give."""
    n_entries = int(X.indptr[-1])
    if n_entries > _LONGEST_COUNTED and np.square(np.diff(X.indptr), dtype=float).sum() > _LONGEST_COUNTED * n_entries:
        return None
    indices, order = np.zeros(n_entries + 8, np.int32), np.empty(n_entries, np.int64)
    indices[:n_entries] = X.indices[:n_entries]
    if not _sorting_order(X.indptr.astype(np.int64), indices, order):
        return None
    X = copy.copy(X)
    X.data, X.indices, X.indptr = X.data.take(order), X.indices.take(order), X.indptr.copy()
    X.has_canonical_format = True
    return X


def _in_range(indices: Array, limit: int) -> bool:
    return indices.dtype.kind == "i" and (not len(indices) or (indices.min() >= 0 and indices.max() < limit))


def _malformed(fault: str) -> ValueError:
    return ValueError(f"The sparse matrix is malformed: {fault}.")


def check_structure(X: Any) -> bool:
    """Raise if X is malformed. Return whether it is compressed and known to have sorted indices and no duplicates."""
    if max(X.shape) >= 2**31:
        raise ValueError(f"A sparse matrix of shape {X.shape} is past the limit of 2**31 - 1 rows or columns.")
    for coordinates, limit in zip(X.coords, X.shape, strict=True) if X.format == "coo" else ():
        if not coordinates.shape == X.data.shape == (X.data.size,) or not _in_range(coordinates, limit):
            raise _malformed("a coordinate is missing or out of range")
    if X.ndim != 2 or X.format not in ("csr", "csc", "bsr"):
        return False
    n_major, n_minor = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        n_major, n_minor = n_major // X.blocksize[0], n_minor // X.blocksize[1]
    indptr, indices = np.ascontiguousarray(X.indptr), np.ascontiguousarray(X.indices)
    if indptr.dtype.kind + indices.dtype.kind != "ii" or indices.ndim != 1:
        raise _malformed("indices and indptr must be vectors of signed integers")
    if indptr.shape != (n_major + 1,) or indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise _malformed("indptr must start at 0, never fall, and have one entry more than there are rows or columns")
    if X.data.shape != (len(indices), *getattr(X, "blocksize", ())) or indptr[-1] > len(indices):
        raise _malformed("data, indices and indptr disagree about the number of entries")
    in_range, is_rising = _survey(readonly(indptr), readonly(indices), int(n_minor))
    if not in_range:
        raise _malformed("an index is out of range")
    return is_rising and indptr[-1] == len(indices)


def refuse_malformed(*values: Any) -> None:
    """For input that SciPy will cut or stack before any estimator checks it."""
    for matrix in filter(sparse.issparse, values):
        check_structure(matrix)


def canonical(X: Any) -> Any:
    """A CSR or CSC matrix, checked, with sorted indices and no duplicates; a copy if it had either."""
    if not check_structure(X):
        if (ordered := _sorted_copy(X)) is not None:
            return ordered
        X = X.copy()
        X.sum_duplicates()
        return X
    X = copy.copy(X)  # a wrapper of our own, since the flag that SciPy keeps goes stale when users edit the arrays
    X.has_canonical_format = True
    return X
