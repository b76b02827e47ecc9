"""What a solver does with one row, dense or sparse: fetch it ahead of time, multiply it, and add it to a vector."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from skmlx._math.rows import Csr, Rows, prefetch_row, row_entry, row_span
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import prefetch, select
from skmlx._runtime.jit import Array, inline

_INLINED = {"forceinline": True, "fastmath": False}
_ZERO_AND_ONE = np.array([0.0, 1.0])
_AHEAD = 8  # rows
_MOST_PREFETCHED = 256  # entries; past these, the hardware has seen the stream and takes over


def _prefetch_either(X: Rows, row: int, later_row: int) -> None:
    """Start loading a row, and what says where a later one is."""


@overload(_prefetch_either, jit_options=_INLINED, strict=False)
def _overload_prefetch_either(X: Any, row: Any, later_row: Any) -> Any:
    def dense(X: Array, row: int, later_row: int) -> None:
        prefetch_row(X, row, _MOST_PREFETCHED)

    def sparse(X: Csr, row: int, later_row: int) -> None:
        prefetch(X.indptr, later_row)
        # A little over the mean length, whatever this row's: a loop of fixed length is never mispredicted.
        start, length = X.indptr[row], min(len(X.data) // X.shape[0] * 9 // 8, _MOST_PREFETCHED)
        per_line = 64 // X.data.itemsize
        for offset in range(0, length + per_line, per_line):
            prefetch(X.data, start + offset)
        for offset in range(0, length + 16, 16):
            prefetch(X.indices, start + offset)

    return dense if isinstance(X, types.Array) else sparse


@inline
def look_ahead(X: Rows, table: Array, order: Array, turn: int, n_turns: int) -> None:
    """Prefetch the row of X, and of `table`, whose turn is coming."""
    upcoming = order[np.uint64(min(turn + _AHEAD, n_turns - 1))]
    prefetch(table, upcoming)
    _prefetch_either(X, upcoming, order[np.uint64(min(turn + 2 * _AHEAD, n_turns - 1))])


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
def _sixteen(X: Array, index: int) -> Any:
    return simd.convert(simd.load(X, index, 16), np.float64)


@inline
def _term(X: Rows, row: int, position: int, vector: Array) -> float:
    column, value = row_entry(X, row, position)
    return value * vector[column]


@inline
def _term_up_to(X: Csr, row: int, position: int, last: int, vector: Array) -> float:
    return _term(X, row, select(position < last, position, last), vector) * _ZERO_AND_ONE[np.uint64(position <= last)]


@inline
def _add_entry(X: Rows, row: int, position: int, factor: float, vector: Array) -> None:
    column, value = row_entry(X, row, position)
    vector[column] += factor * value


@overload(row_dot, jit_options=_INLINED, strict=False)
def _row_dot(X: Any, row: Any, vector: Any) -> Any:
    def dense(X: Array, row: int, vector: Array) -> float:
        n, start = X.shape[1], row * X.shape[1]
        narrow, rest = simd.splat(0.0, 4), 0.0
        if n >= 16:
            wide = simd.splat(0.0, 16)
            for j in range(0, n - 15, 16):
                wide = simd.multiply_add(_sixteen(X, start + j), simd.load(vector, j, 16), wide)
            half = simd.shuffle(wide, wide, (0, 1, 2, 3, 4, 5, 6, 7))
            half += simd.shuffle(wide, wide, (8, 9, 10, 11, 12, 13, 14, 15))
            narrow = simd.shuffle(half, half, (0, 1, 2, 3)) + simd.shuffle(half, half, (4, 5, 6, 7))
        for j in range(0, n & 12, 4):
            narrow = simd.multiply_add(_four(X, start + (n & ~15) + j), simd.load(vector, (n & ~15) + j, 4), narrow)
        for j in range(n & 3):
            rest += _term(X, row, (n & ~3) + j, vector)
        return simd.sum_lanes(narrow) + rest

    def sparse(X: Csr, row: int, vector: Array) -> float:
        # The last four repeat the last entry as needed: a loop over the remainder would be mispredicted.
        position, last = X.indptr[np.uint64(row)], X.indptr[np.uint64(row) + np.uint64(1)] - 1
        if last < position:
            return 0.0
        even = odd = 0.0
        while position + 3 < last:
            even += _term(X, row, position, vector) + _term(X, row, position + 2, vector)
            odd += _term(X, row, position + 1, vector) + _term(X, row, position + 3, vector)
            position += 4
        even += _term(X, row, position, vector) + _term_up_to(X, row, position + 2, last, vector)
        odd += _term_up_to(X, row, position + 1, last, vector) + _term_up_to(X, row, position + 3, last, vector)
        return even + odd

    return dense if isinstance(X, types.Array) else sparse


@overload(add_row, jit_options=_INLINED, strict=False)
def _add_row(X: Any, row: Any, factor: Any, vector: Any) -> Any:
    def dense(X: Array, row: int, factor: float, vector: Array) -> None:
        n, factors = X.shape[1], simd.splat(np.float64(factor), 4)
        for j in range(0, n - 3, 4):
            simd.store(vector, j, simd.multiply_add(factors, _four(X, row * n + j), simd.load(vector, j, 4)))
        for j in range(n & 3):
            _add_entry(X, row, (n & ~3) + j, factor, vector)

    def sparse(X: Csr, row: int, factor: float, vector: Array) -> None:
        position, last = X.indptr[np.uint64(row)], X.indptr[np.uint64(row) + np.uint64(1)] - 1
        if last < position:
            return
        while position + 3 < last:
            for offset in range(4):
                _add_entry(X, row, position + offset, factor, vector)
            position += 4
        for offset in range(4):
            share = factor * _ZERO_AND_ONE[np.uint64(position + offset <= last)]
            _add_entry(X, row, select(position + offset < last, position + offset, last), share, vector)

    return dense if isinstance(X, types.Array) else sparse


def add_then_dot(X: Rows, row: Any, factor: float, vector: Array, next_row: Any) -> float:
    """`add_row`, and then `row_dot` for another row."""
    add_row(X, row, factor, vector)
    return row_dot(X, next_row, vector)


@overload(add_then_dot, jit_options=_INLINED, strict=False)
def _add_then_dot(X: Any, row: Any, factor: Any, vector: Any, next_row: Any) -> Any:
    def dense(X: Array, row: int, factor: float, vector: Array, next_row: int) -> float:
        # In one loop, memory delivers the next row while the last one, which is in the cache, is added.
        n, factors, sums, rest = X.shape[1], simd.splat(factor, 16), simd.splat(0.0, 16), 0.0
        for j in range(0, n - 15, 16):
            moved = simd.multiply_add(factors, _sixteen(X, row * n + j), simd.load(vector, j, 16))
            simd.store(vector, j, moved)
            sums = simd.multiply_add(_sixteen(X, next_row * n + j), moved, sums)
        for j in range(n & ~15, n):
            _add_entry(X, row, j, factor, vector)
            rest += _term(X, next_row, j, vector)
        return simd.sum_lanes(sums) + rest

    return dense if isinstance(X, types.Array) else add_then_dot
