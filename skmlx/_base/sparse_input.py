"""Sparse matrices, made safe to index. SciPy's constructors accept malformed ones, and its own routines trust them."""

import copy
from typing import Any

from skmlx._runtime.jit import Array


def _in_range(indices: Array, limit: int) -> bool:
    return indices.dtype.kind == "i" and (not len(indices) or (indices.min() >= 0 and indices.max() < limit))


def check_structure(X: Any) -> None:
    if max(X.shape) >= 2**31:
        raise ValueError(f"A sparse matrix of shape {X.shape} is past the limit of 2**31 - 1 rows or columns.")
    fault = None
    if X.ndim == 2 and X.format in ("csr", "csc", "bsr"):
        n_major, n_minor = X.shape[::-1] if X.format == "csc" else X.shape
        if X.format == "bsr":
            n_major, n_minor = n_major // X.blocksize[0], n_minor // X.blocksize[1]
        if X.indptr.shape != (n_major + 1,) or X.indptr[0] != 0 or (X.indptr[1:] < X.indptr[:-1]).any():
            fault = "indptr must start at 0, never fall, and have one entry more than there are rows or columns"
        elif len(X.indices) != len(X.data) or X.indptr[-1] > len(X.data):
            fault = "data, indices and indptr disagree about the number of entries"
        elif not _in_range(X.indices[: X.indptr[-1]], n_minor):
            fault = "an index is out of range"
    elif X.format == "coo" and not all(
        len(indices) == len(X.data) and _in_range(indices, limit)
        for indices, limit in zip(X.coords, X.shape, strict=True)
    ):
        fault = "a coordinate is missing or out of range"
    if fault:
        raise ValueError(f"The sparse matrix is malformed: {fault}.")


def canonical(X: Any) -> Any:
    """The matrix with sorted indices and no duplicates; a copy if it had either."""
    # A fresh wrapper, because the flags that SciPy caches on X go stale when users edit its arrays.
    X = copy.copy(X)
    for flag in ("_has_canonical_format", "_has_sorted_indices"):
        vars(X).pop(flag, None)
    if X.indptr[-1] < len(X.data) or not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
