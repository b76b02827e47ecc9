"""Weighted means and variances of columns, leaving out NaN. Those of parts of a matrix merge into the whole's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmlx._engines.scaling.layout import as_stored, rows_per_task
from skmlx._math.rows import Csr, as_rows, row_entry, row_span
from skmlx._runtime.jit import Array, helper, inline, kernel, readonly
from skmlx._runtime.simd import add_to, load, multiply_add, splat
from skmlx._runtime.threads import run_chunks

_WEIGHT, _CENTRE, _DEVIATION, _SQUARES = range(4)
_STORED = _DEVIATION  # sparse input needs the weight of its stored entries instead
_SETTLED = -1.0  # in its place, once a column is done
_LANE_OF_POWER = np.eye(4)[[_STORED, _CENTRE, _SQUARES]].ravel()  # where 1, x and x * x are summed


class Moments(NamedTuple):
    """An entry for each column. Where the weight is zero, so are the others."""

    weight: Array
    mean: Array
    squares: Array  # the weighted sum of squared deviations from the mean


def merge(parts: Sequence[Moments]) -> Moments:
    if len(parts) == 1:
        return parts[0]
    return merge_rows(Moments(*(np.array(field, np.float64) for field in zip(*parts, strict=True))))


def merge_rows(stacked: Moments) -> Moments:
    """Merge along the first axis. The weights' last axis may have one entry for all columns."""
    weights, means, squares = stacked
    merged, spread = np.zeros((3, means[0].size)), np.empty(means.shape)
    spread[...] = weights
    _merge(*(readonly(np.ascontiguousarray(a).reshape(len(means), -1)) for a in (spread, means, squares)), *merged)
    weight, mean, squares = merged.reshape(3, *means.shape[1:])
    return Moments(weight[..., : weights.shape[-1]], mean, squares)


@kernel
def _merge(weights: Array, means: Array, squares: Array, weight: Array, mean: Array, square: Array) -> None:
    """Fill the last three, which start as zeros. Until the end, `square` holds what makes a constant's mean exact."""
    for part in range(len(means)):
        for j in range(len(mean)):
            weight[j] += weights[part, j]
    for part in range(len(means)):
        for j in range(len(mean)):
            mean[j] += weights[part, j] / (weight[j] if weight[j] > 0 else 1.0) * means[part, j]
    for part in range(len(means)):
        for j in range(len(mean)):
            square[j] += weights[part, j] / (weight[j] if weight[j] > 0 else 1.0) * (means[part, j] - mean[j])
    for j in range(len(mean)):
        mean[j], square[j] = mean[j] + square[j], 0.0
    for part in range(len(means)):
        for j in range(len(mean)):
            gap = means[part, j] - mean[j]
            square[j] += squares[part, j] + weights[part, j] * gap * gap


def column_moments(X: Any, weights: Array | None, n_threads: int) -> Moments:
    """For a dense or canonical sparse matrix, and positive weights. An infinity makes its column's moments NaN."""
    weights = readonly(np.empty(0) if weights is None else weights)
    if sparse.issparse(X):
        stored, add_up, n_entries = as_rows(X), _sum_entries, X.nnz
    else:
        stored, by_column = as_stored(X)
        add_up, n_entries = _sum_columns if by_column else _sum_rows, X.size

    def moments(start: int, stop: int) -> Moments:
        # Entries come in any order of columns, so each column's sums share a cache line.
        sums = np.zeros((4, X.shape[1]), order="F" if add_up is _sum_entries else "C")
        add_up(stored, weights, sums, start, stop)
        return Moments(sums[_WEIGHT], sums[_CENTRE], sums[_SQUARES])

    return merge(run_chunks(moments, X.shape[0], rows_per_task(X.shape[0], X.shape[1], n_entries), n_threads))


@inline
def _include(sums: Array, j: Any, x: float, weight: float) -> None:
    """Welford's update."""
    before, gap = sums[_WEIGHT, j], x - sums[_CENTRE, j]
    step = gap * (weight / (before + weight))
    sums[_WEIGHT, j] += weight
    sums[_CENTRE, j] += step
    sums[_SQUARES, j] += before * step * gap


@kernel
def _sum_entries(X: Csr, weights: Array, sums: Array, start: int, stop: int) -> None:
    """Fill `sums`, of shape (4, columns) in Fortran order.

    In a column that is at least half zeros, the mean makes up at most half of the plain sum of squares, so taking
    it out loses one bit. Other columns, and those with NaN, get a second pass.
    """
    by_column, total = sums.T, 0.0
    for i in range(start, stop):
        weight = weights[i] if len(weights) else 1.0
        total += weight
        constant = load(_LANE_OF_POWER, 0, 4) * splat(weight, 4)
        linear = load(_LANE_OF_POWER, 4, 4) * splat(weight, 4)
        square = load(_LANE_OF_POWER, 8, 4) * splat(weight, 4)
        for position in row_span(X, i):
            j, x = row_entry(X, i, position)
            place, xs = np.int64(j) * 4, splat(np.float64(x), 4)
            powers = multiply_add(multiply_add(square, xs, linear), xs, constant)
            add_to(by_column, place, powers)
    any_left = False
    for k in range(sums.shape[1]):
        if 2 * sums[_STORED, k] <= total and sums[_SQUARES, k] < np.inf:
            mean = sums[_CENTRE, k] / total
            sums[_SQUARES, k] -= mean * sums[_CENTRE, k]
            sums[_WEIGHT, k], sums[_CENTRE, k], sums[_STORED, k] = total, mean, _SETTLED
        else:
            sums[_WEIGHT, k] = sums[_CENTRE, k] = sums[_STORED, k] = sums[_SQUARES, k] = 0.0
            any_left = True
    if any_left:
        _sum_unsettled(X, weights, sums, total, start, stop)


@helper
def _sum_unsettled(X: Csr, weights: Array, sums: Array, total: float, start: int, stop: int) -> None:
    """Each column's absent entries are added last, all at once."""
    for i in range(start, stop):
        weight = weights[i] if len(weights) else 1.0
        for position in row_span(X, i):
            j, x = row_entry(X, i, position)
            if sums[_STORED, j] != _SETTLED:
                sums[_STORED, j] += weight  # in the order of `total`, so that a full column's equals it exactly
                if x == x:
                    _include(sums, j, x, weight)
    for k in range(np.uint64(sums.shape[1])):
        if 0 <= sums[_STORED, k] < total:
            _include(sums, k, 0.0, total - sums[_STORED, k])


@inline
def _correct(sums: Array) -> None:
    """The deviations from the first pass's centre would sum to zero but for rounding, which they thus reveal."""
    for j in range(sums.shape[1]):
        error = sums[_DEVIATION, j] / sums[_WEIGHT, j] if sums[_WEIGHT, j] > 0 else 0.0
        sums[_CENTRE, j] += error
        squares = sums[_SQUARES, j] - error * sums[_DEVIATION, j]
        sums[_SQUARES, j] = 0.0 if squares < 0 else squares


@kernel
def _sum_rows(X: Array, weights: Array, sums: Array, start: int, stop: int) -> None:
    """Fill `sums`, of shape (4, columns), in two passes, of which the second finds the rows in the cache."""
    totals, centres, deviations, squares = sums[_WEIGHT], sums[_CENTRE], sums[_DEVIATION], sums[_SQUARES]
    for i in range(start, stop):
        weight = weights[i] if len(weights) else 1.0
        for j in range(X.shape[1]):
            x = X[i, j]
            totals[j] += weight if x == x else 0.0
            centres[j] += weight * x if x == x else 0.0
    for k in range(len(centres)):
        centres[k] = centres[k] / totals[k] if totals[k] > 0 else 0.0
    for i in range(start, stop):
        weight = weights[i] if len(weights) else 1.0
        for j in range(X.shape[1]):
            deviation = X[i, j] - centres[j] if X[i, j] == X[i, j] else 0.0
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
