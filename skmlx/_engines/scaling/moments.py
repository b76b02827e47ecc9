"""Weighted means and variances of columns, leaving out NaN. Those of parts of a matrix merge into the whole's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmlx._engines.scaling.layout import as_stored, rows_per_task
from skmlx._math.rows import Rows, as_rows, row_entry, row_span
from skmlx._runtime.jit import Array, inline, kernel, readonly
from skmlx._runtime.threads import run_chunks

_WEIGHT, _CENTRE, _DEVIATION, _SQUARES = range(4)


class Moments(NamedTuple):
    """An entry for each column. Where the weight is zero, so are the others."""

    weight: Array
    mean: Array
    squares: Array  # the weighted sum of squared deviations from the mean


def merge(parts: Sequence[Moments]) -> Moments:
    if len(parts) == 1:
        return parts[0]
    weights, means, squares = (np.array(field, np.float64) for field in zip(*parts, strict=True))
    weight = weights.sum(axis=0)
    shares = weights / np.where(weight > 0, weight, 1)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = (shares * means).sum(axis=0)
        mean += (shares * (means - mean)).sum(axis=0)  # makes the mean of a constant exact
        return Moments(weight, mean, (squares + weights * (means - mean) * (means - mean)).sum(axis=0))


def column_moments(X: Any, weights: Array | None, n_threads: int) -> Moments:
    """The moments of a dense or canonical sparse matrix. They are not finite where a column has an infinity."""
    weights = readonly(np.empty(0) if weights is None else weights)
    if not sparse.issparse(X):
        stored, by_column = as_stored(X)
        return _gather(_sum_columns if by_column else _sum_rows, stored, X.shape, X.size, weights, n_threads)
    X = X.tocsr()
    entries = _gather(_sum_rows, as_rows(X), X.shape, X.nnz, weights, n_threads)
    nothing = np.zeros(X.shape[1])
    return merge([entries, Moments(_weight_of_absent(X, weights, entries.weight), nothing, nothing)])


def _weight_of_absent(X: Any, weights: Array, weight_of_numbers: Array) -> Array:
    gaps = np.flatnonzero(np.isnan(X.data))
    rows, columns = X.indptr.searchsorted(gaps, "right") - 1, X.indices[gaps]
    if not len(weights):
        return X.shape[0] - weight_of_numbers - np.bincount(columns, minlength=X.shape[1])
    absent = weights.sum() - weight_of_numbers - np.bincount(columns, weights[rows], X.shape[1])
    return np.where(np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0], np.maximum(absent, 0), 0)


def _gather(add_up: Any, X: Rows, shape: tuple[int, int], n_entries: int, weights: Array, n_threads: int) -> Moments:
    def moments(start: int, stop: int) -> Moments:
        sums = np.zeros((4, shape[1]))
        add_up(X, weights, sums, start, stop)
        return Moments(sums[_WEIGHT], sums[_CENTRE], sums[_SQUARES])

    return merge(run_chunks(moments, shape[0], rows_per_task(*shape, n_entries), n_threads))


@inline
def _correct(sums: Array) -> None:
    """The deviations from the first pass's centre would sum to zero but for rounding, which they thus reveal."""
    for j in range(sums.shape[1]):
        error = sums[_DEVIATION, j] / sums[_WEIGHT, j] if sums[_WEIGHT, j] > 0 else 0.0
        sums[_CENTRE, j] += error
        squares = sums[_SQUARES, j] - error * sums[_DEVIATION, j]
        sums[_SQUARES, j] = 0.0 if squares < 0 else squares


@kernel
def _sum_rows(X: Rows, weights: Array, sums: Array, start: int, stop: int) -> None:
    """Fill `sums`, of shape (4, columns), in two passes, of which the second finds the rows in the cache."""
    totals, centres, deviations, squares = sums[_WEIGHT], sums[_CENTRE], sums[_DEVIATION], sums[_SQUARES]
    for i in range(start, stop):
        weight = weights[i] if len(weights) else 1.0
        for position in row_span(X, i):
            j, x = row_entry(X, i, position)
            totals[j] += weight if x == x else 0.0
            centres[j] += weight * x if x == x else 0.0
    for k in range(len(centres)):
        centres[k] = centres[k] / totals[k] if totals[k] > 0 else 0.0
    for i in range(start, stop):
        weight = weights[i] if len(weights) else 1.0
        for position in row_span(X, i):
            j, x = row_entry(X, i, position)
            deviation = x - centres[j]
            deviation = deviation if x == x else 0.0
            deviations[j] += weight * deviation
            squares[j] += weight * deviation * deviation
    _correct(sums)


@kernel(reorder=True)
def _sum_columns(columns: Array, weights: Array, sums: Array, start: int, stop: int) -> None:
    """`_sum_rows` for the transpose."""
    rows = range(np.uint64(start), np.uint64(stop))
    for j in range(len(columns)):
        total = centre = deviations = squares = 0.0
        for i in rows:
            x, weight = columns[j, i], weights[i] if len(weights) else 1.0
            total += weight if x == x else 0.0
            centre += weight * x if x == x else 0.0
        centre = centre / total if total > 0 else 0.0
        for i in rows:
            x, weight = columns[j, i], weights[i] if len(weights) else 1.0
            deviation = x - centre if x == x else 0.0
            deviations += weight * deviation
            squares += weight * deviation * deviation
        sums[_WEIGHT, j], sums[_CENTRE, j], sums[_DEVIATION, j], sums[_SQUARES, j] = total, centre, deviations, squares
    _correct(sums)
