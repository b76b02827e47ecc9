"""Products of a run of rows with a thin matrix, where BLAS cannot serve: sparse rows, and float32 rows in float64."""

import numpy as np

from skmlx._math.rows import Csr, Rows, row_entry, row_span
from skmlx._math.single_rows import add_row, row_dot
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, inline, kernel


@inline(reorder=True)
def row_square(X: Rows, row: int) -> float:
    total = 0.0
    for position in row_span(X, row):
        value = np.float64(row_entry(X, row, position)[1])
        total += value * value
    return total


@kernel(reorder=True)
def row_squares(X: Rows, out: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        out[row] = row_square(X, row)


@kernel
def times_vector(X: Rows, start: int, coef: Array, out: Array) -> None:
    """Write the scores of the rows from `start` on into `out` (n,). The last of `coef` is the intercept."""
    for i in range(len(out)):
        out[i] = row_dot(X, start + i, coef) + coef[-1]


@kernel
def add_weighted_rows(X: Rows, start: int, factors: Array, out: Array) -> None:
    """Add the rows from `start` on, times `factors` (n,), to `out`."""
    for i in range(len(factors)):
        add_row(X, start + i, factors[i], out)  # even times zero, so that a NaN in X always shows


@kernel
def times_matrix(X: Csr, start: int, coef: Array, out: Array) -> None:
    """`times_vector` for several outputs: `coef` is (n_columns + 1, n_outputs) and `out` is (n, n_outputs).

    A vector that reaches past a row of `coef` ends within the next, and the last row is only the intercepts.
    """
    flat, k = coef.reshape(-1), out.shape[1]  # which compiles only for C order
    for i in range(len(out)):
        if k == 1:  # a vector would reach past the intercept
            out[i, 0] = row_dot(X, start + i, flat) + flat[-1]
            continue
        for j in range(0, k - 15, 16):
            wide = simd.load(flat, len(flat) - k + j, 16)
            for position in row_span(X, start + i):
                column, value = row_entry(X, start + i, position)
                factors = simd.load(flat, np.int64(column) * k + j, 16)
                wide = simd.multiply_add(simd.splat(np.float64(value), 16), factors, wide)
            simd.store(out.reshape(-1), i * k + j, wide)
        for j in range(k & ~15, k, 8):
            low, high, second = simd.splat(0.0, 4), simd.splat(0.0, 4), j + 4 * (k - j > 4)
            for position in row_span(X, start + i):
                column, value = row_entry(X, start + i, position)
                values, at = simd.splat(np.float64(value), 4), np.int64(column) * k
                low = simd.multiply_add(values, simd.load(flat, at + j, 4), low)
                high = simd.multiply_add(values, simd.load(flat, at + second, 4), high)
            sums = simd.shuffle(low, high, (0, 1, 2, 3, 4, 5, 6, 7))
            for lane in range(min(8, k - j)):
                out[i, j + lane] = simd.lane(sums, lane) + coef[-1, j + lane]


@kernel(reorder=True)
def add_outer_products(X: Csr, start: int, factors: Array, out: Array) -> None:
    """`add_weighted_rows` for several outputs: `factors` is (n, n_outputs) and `out` is (n_columns + 1, n_outputs)."""
    for i in range(len(factors)):
        for position in row_span(X, start + i):
            column, value = row_entry(X, start + i, position)
            for k in range(factors.shape[1]):
                out[column, k] += value * factors[i, k]


@kernel(reorder=True)
def add_lower_gram(X: Csr, weights: Array, start: int, stop: int, out: Array) -> None:
    """Add the lower triangle of the rows' weighted Gram matrix to `out` (n_columns, n_columns)."""
    for row in range(start, stop):
        for position in row_span(X, row):
            column, value = row_entry(X, row, position)
            for earlier in range(X.indptr[row], position + 1):
                other_column, other_value = row_entry(X, row, earlier)
                out[column, other_column] += weights[row] * value * other_value
