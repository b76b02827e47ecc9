"""A point near the rows, about which their squares lose no digits to an offset."""

from typing import Any

import numpy as np
from scipy import sparse

from skmlx._math.indices import joined_ranges
from skmlx._math.origin import central_row, sample_stride
from skmlx._runtime.jit import Array


def positions_of(X: Any, lines: Array) -> Array:
    """Where the entries of some rows of a CSR matrix, or columns of a CSC one, are stored. SciPy is slow to cut."""
    starts = X.indptr[lines]
    return joined_ranges(starts, X.indptr[lines + 1] - starts)


def typical_row(X: Any) -> Array:
    """Medians of a few rows. Subtracting them removes offsets, and leaves constant and mostly zero columns exact.

    Shifting copies a sparse matrix, so there only offsets that are large beside the spread are worth it.
    """
    if not sparse.issparse(X):
        return central_row(X)
    medians = np.zeros(X.shape[1])
    filled, sample = _filled_sample(X, sample_stride(X.shape[0]))
    if len(filled):
        middle = central_row(sample)
        medians[filled] = middle * (np.abs(middle) > 4 * np.ptp(sample, axis=0))
    return medians


def _filled_sample(X: Any, stride: int) -> tuple[Array, Array]:
    """The columns that have an entry in every sampled row of a canonical matrix, and those entries."""
    n_sampled = -(-X.shape[0] // stride)
    if X.format == "csc":
        if not len(dense := np.flatnonzero(2 * np.diff(X.indptr) > X.shape[0])):
            return dense, np.empty((n_sampled, 0))
        sample = X[:, dense][::stride].toarray()
        return dense[is_filled := sample.all(axis=0)], sample[:, is_filled]
    positions = positions_of(X, np.arange(0, X.shape[0], stride))
    columns = X.indices[positions]
    is_filled = np.bincount(columns) == n_sampled
    return np.flatnonzero(is_filled), X.data[positions[is_filled[columns]]].reshape(n_sampled, -1)
