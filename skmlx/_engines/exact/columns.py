"""Read one column's keys for the rows of a node."""

import numpy as np
from numba import uint32, uint64

from skmlx._engines.exact.state import KEYS, TAKEN_ITEMS, TAKEN_KEYS, Record
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import leading_zeros, select
from skmlx._runtime.jit import Array, helper, inline
from skmlx._runtime.on_demand import on_demand


@inline
def prefers_entries(column: Record, n_rows: int) -> bool:
    return column.dense_at < 0 or 0 <= column.n_entries < n_rows


@inline
def read_dense(dense: Array, column: Record, rows: Array, start: int, n: int, keys: Array) -> tuple[int, int]:
    """Write the keys of `rows[start : start + n]`, and return the lowest and the highest."""
    origin, log_width = column.dense_at, np.int64(column.log_width)
    mask = simd.splat(uint32((1 << (8 << log_width)) - 1), 4)
    low, high = mask, simd.splat(uint32(0), 4)  # vectors, because the compiler turns scalar minima into branches
    for i in range(n):
        word = simd.load(dense, origin + (np.int64(rows[uint64(start + i)]) << log_width), 4)
        key = simd.splat(simd.lane(simd.reinterpret(word, uint32), 0), 4) & mask
        keys[i], low, high = simd.lane(key, 0), simd.minimum(key, low), simd.maximum(key, high)
    return np.int64(simd.lane(low, 0)), np.int64(simd.lane(high, 0))  # type: ignore[return-value]


@on_demand
def read_entries(
    entries: Array, column: Record, rows: Array, places: Array, start: int, n: int, keys: Array, items: Array
) -> int:
    """Write the keys that the column lists for a node's rows, and those rows' places in the node. Return how many."""
    first, n_entries, found = column.first_entry, np.int64(column.n_entries), uint64(0)
    if n_entries < 3 * n * (64 - leading_zeros(uint64(n_entries))):
        for entry in range(first, first + n_entries):
            item = uint32(places[entries[uint64(2 * entry)]] - start)
            keys[found], items[found] = entries[uint64(2 * entry + 1)], item
            found += uint64(item < n)
    elif n_entries:
        for i in range(n):
            row, entry, span = rows[uint64(start + i)], first, n_entries
            while span > 1:
                half = span >> 1
                entry, span = select(entries[uint64(2 * (entry + half))] <= row, entry + half, entry), span - half
            keys[found], items[found] = entries[uint64(2 * entry + 1)], i
            found += uint64(entries[uint64(2 * entry)] == row)
    return np.int64(found)  # type: ignore[return-value]


@inline
def key_range(keys: Array, m: int, known: int) -> tuple[int, int]:
    """The lowest and the highest among `m` keys and a `known` one."""
    low = high = known
    for i in range(m):
        low, high = min(low, keys[i]), max(high, keys[i])
    return low, high


@on_demand
def spread_entries(
    entries: Array, column: Record, rows: Array, places: Array, start: int, n: int, lists: Array
) -> None:
    """Write the key of each of a node's rows to `lists[KEYS]`."""
    keys, listed, items = lists[KEYS], lists[TAKEN_KEYS], lists[TAKEN_ITEMS]
    for i in range(n):
        keys[i] = column.zero
    for i in range(read_entries(entries, column, rows, places, start, n, listed, items)):
        keys[items[i]] = listed[i]


@helper
def take(keys: Array, items: Array, m: int, low: int, high: int, flip: int, to_keys: Array, to_items: Array) -> int:
    """Copy the keys in [low, high], with the bits of `flip` inverted, and their items. Return how many."""
    found = uint64(0)
    for i in range(m):
        to_keys[found], to_items[found] = keys[i] ^ flip, items[i]
        found += uint64(uint64(keys[i] - low) <= uint64(high - low))
    return np.int64(found)  # type: ignore[return-value]
