"""Products of a run of rows with a thin matrix, where BLAS cannot serve: sparse rows, and float32 rows in float64."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from skmlx._math.rows import Csr, Rows, row_entry, row_span
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import prefetch
from skmlx._runtime.jit import Array, inline, kernel

_INLINED = {"forceinline": True, "fastmath": False}
_AHEAD = 8  # rows
_MOST_PREFETCHED = 256  # entries; past these, the hardware has seen the stream and takes over


def _prefetch_row(X: Rows, row: int, later_row: int) -> None:
    """Start loading a row, and what says where a later one is."""


@overload(_prefetch_row, jit_options=_INLINED, strict=False)
def _overload_prefetch_row(X: Any, row: Any, later_row: Any) -> Any:
    is_dense = isinstance(X, types.Array)
    per_line = 512 // (X if is_dense else X[0]).dtype.bitwidth

    def dense(X: Array, row: int, later_row: int) -> None:
        for offset in range(0, min(X.shape[1], _MOST_PREFETCHED) + per_line - 1, per_line):
            prefetch(X, row * X.shape[1] + offset)

    def sparse(X: Csr, row: int, later_row: int) -> None:
        prefetch(X.indptr, later_row)
        # A little over the mean length, whatever this row's: a loop of fixed length is never mispredicted.
        start, length = X.indptr[row], min(len(X.data) // X.shape[0] * 9 // 8, _MOST_PREFETCHED)
        for offset in range(0, length + per_line, per_line):
            prefetch(X.data, start + offset)
        for offset in range(0, length + 16, 16):
            prefetch(X.indices, start + offset)

    return dense if is_dense else sparse


@inline
def look_ahead(X: Rows, table: Array, order: Array, turn: int, n_turns: int) -> None:
    """Prefetch the row of X, and of `table`, whose turn is coming."""
    upcoming = order[np.uint64(min(turn + _AHEAD, n_turns - 1))]
    prefetch(table, upcoming)
    _prefetch_row(X, upcoming, order[np.uint64(min(turn + 2 * _AHEAD, n_turns - 1))])


def row_dot(X: Rows, row: Any, vector: Array) -> float:
    """A row's product with the start of a contiguous float64 vector."""
    return sum(value * vector[column] for column, value in (row_entry(X, row, at) for at in row_span(X, row)))


def add_row(X: Rows, row: Any, factor: float, vector: Array) -> None:
    for position in row_span(X, row):
        column, value = row_entry(X, row, position)
        vector[column] += factor * value


# Rows are often short. Left to itself, the compiler spends much of one on alias checks and scalar remainders.


@inline
def _four(X: Array, index: int) -> Any:
    return simd.convert(simd.load(X, index, 4), np.float64)


@inline
def _term(X: Rows, row: int, position: int, vector: Array) -> float:
    column, value = row_entry(X, row, position)
    return value * vector[column]


@overload(row_dot, jit_options=_INLINED, strict=False)
def _row_dot(X: Any, row: Any, vector: Any) -> Any:
    def dense(X: Array, row: int, vector: Array) -> float:
        n, start = X.shape[1], row * X.shape[1]
        wide = simd.splat(0.0, 16)
        for j in range(0, n - 15, 16):
            wide = simd.multiply_add(
                simd.convert(simd.load(X, start + j, 16), np.float64), simd.load(vector, j, 16), wide
            )
        narrow, rest = simd.splat(0.0, 4), 0.0
        for j in range(n & ~15, n - 3, 4):
            narrow = simd.multiply_add(_four(X, start + j), simd.load(vector, j, 4), narrow)
        for j in range(n & 3):
            rest += _term(X, row, (n & ~3) + j, vector)
        return simd.sum_lanes(wide) + (simd.sum_lanes(narrow) + rest)

    def sparse(X: Csr, row: int, vector: Array) -> float:
        start, stop = X.indptr[row], X.indptr[row + 1]
        even = odd = 0.0
        for position in range(start, stop - 1, 2):
            even += _term(X, row, position, vector)
            odd += _term(X, row, position + 1, vector)
        return even + odd + (_term(X, row, stop - 1, vector) if (stop - start) & 1 else 0.0)

    return dense if isinstance(X, types.Array) else sparse


@overload(add_row, jit_options=_INLINED, strict=False)
def _add_row(X: Any, row: Any, factor: Any, vector: Any) -> Any:
    def dense(X: Array, row: int, factor: float, vector: Array) -> None:
        n, factors = X.shape[1], simd.splat(np.float64(factor), 4)
        for j in range(0, n - 3, 4):
            simd.store(vector, j, simd.multiply_add(factors, _four(X, row * n + j), simd.load(vector, j, 4)))
        for j in range(n & 3):
            column, value = row_entry(X, row, (n & ~3) + j)
            vector[column] += factor * value

    return dense if isinstance(X, types.Array) else add_row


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
