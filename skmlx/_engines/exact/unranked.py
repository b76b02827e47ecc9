"""Random splits on X as it is. One tree reads too few of its values to repay ranking them all.

A node reads a feature's values, draws a threshold between the least and the greatest, and gives each row the key of
its side. From there on, the search goes as it does on ranks.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from scipy import sparse

from skmlx._engines.exact.columns import read_entries
from skmlx._engines.exact.ranking import new_columns, require_few_entries
from skmlx._engines.exact.state import KEYS, LISTED_ITEMS, MISSING_KEY, Record, Table, Work
from skmlx._engines.exact.thresholds import between
from skmlx._math.elementary import bits_of, float_from
from skmlx._runtime.intrinsics import prefetch
from skmlx._runtime.jit import Array, helper, inline, readonly

_LEFT = 1
_ROWS_AHEAD = 16


class Unranked(NamedTuple):
    """A dense column's values are `step` apart from its `dense_at`. A sparse entry's key is its place in `values`."""

    values: Array
    step: int


def leave_unranked(X: Any, directions: Any) -> tuple[Table, Unranked]:
    """In place of `rank_features`."""
    columns, no_keys = new_columns(X, 0, directions), np.empty(0, np.uint8)
    if sparse.issparse(X):
        X = X.tocsc()
        require_few_entries(X)
        columns["dense_at"], columns["first_entry"], columns["n_entries"] = -1, X.indptr[:-1], np.diff(X.indptr)
        entries = np.stack([X.indices.astype(np.uint32), np.arange(X.nnz, dtype=np.uint32)], axis=1)
        return Table(columns, no_keys, entries.ravel()), Unranked(readonly(np.ascontiguousarray(X.data)), 0)
    by_column = X.flags.f_contiguous
    columns["dense_at"], columns["n_entries"] = np.arange(X.shape[1]) * (len(X) if by_column else 1), -1
    unranked = Unranked(readonly(X.ravel("F" if by_column else "C")), 1 if by_column else X.shape[1])
    return Table(columns, no_keys, np.empty(0, np.uint32)), unranked


@inline
def side_of(value: float, threshold: float) -> int:
    return _LEFT + (value > threshold) if value == value else MISSING_KEY


@helper
def read_values(unranked: Unranked, table: Table, column: Record, work: Work, start: int, n: int) -> int:
    """Write a node's values to `work.pairs`, as bits, and return how many. Of a sparse column, also list the items."""
    values, step, origin, rows, bits = unranked.values, unranked.step, column.dense_at, work.rows, work.pairs
    if origin >= 0:
        for i in range(n):
            prefetch(values, origin + step * rows[uint64(start + min(i + _ROWS_AHEAD, n - 1))])
            bits[i] = bits_of(np.float64(values[uint64(origin + step * rows[uint64(start + i)])]))
        return n
    places = work.lists[KEYS]
    m = read_entries(table.entries, column, rows, work.places, start, n, places, work.lists[LISTED_ITEMS])
    for i in range(m):
        bits[i] = bits_of(np.float64(values[places[i]]))
    return m


@helper
def draw_sides(bits: Array, m: int, n: int, fraction: float, keys: Array) -> tuple[float, int, int]:
    """Write the sides of `m` values; the rest of `n` are zeros. Return the threshold and the range of the keys."""
    least, most = (0.0, 0.0) if m < n else (np.inf, -np.inf)
    n_missing = 0
    for i in range(m):
        value = float_from(bits[i])
        least, most = value if value < least else least, value if value > most else most
        n_missing += value != value
    threshold = between(least, most, fraction)
    for i in range(m):
        keys[i] = side_of(float_from(bits[i]), threshold)
    return threshold, MISSING_KEY if n_missing else _LEFT, MISSING_KEY if n_missing == n else _LEFT + (least < most)


@helper
def read_sides(
    unranked: Unranked, table: Table, column: Record, work: Work, start: int, n: int, threshold: float
) -> None:
    """Write the side of each of a node's rows to its keys."""
    m, keys = read_values(unranked, table, column, work, start, n), work.lists[KEYS]
    for i in range(n if m < n else 0):
        keys[i] = side_of(0.0, threshold)
    for i in range(m):
        item = uint64(i if column.dense_at >= 0 else work.lists[LISTED_ITEMS, i])
        keys[item] = side_of(float_from(work.pairs[i]), threshold)
