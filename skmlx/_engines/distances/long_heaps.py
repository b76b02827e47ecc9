"""Shortcuts for many neighbours a query, where keeping and sorting the heap would cost more than the distances."""

import numpy as np

from skmlx._math import heaps
from skmlx._math.selection import split_at_rank
from skmlx._runtime.jit import Array, helper, kernel

SHORTEST = 33  # the shorter heaps are kept sorted
_CROWD = 32  # more in one bucket make insertion slower than the heap's own sort


@kernel
def _bound(block: Array, minima: Array, spare: Array, values: Array) -> None:
    k, n_groups = values.shape[1], len(minima)
    for q in range(len(block)):
        for group in range(n_groups):
            minima[group] = np.inf
        for first in range(0, block.shape[1], n_groups):
            entries = block[q, first : first + n_groups]
            for group in range(len(entries)):
                minima[group] = entries[group] if entries[group] < minima[group] else minima[group]
        split_at_rank(minima, spare, k)
        limit = -np.inf
        for group in range(k):
            limit = max(limit, minima[group])
        for slot in range(k):
            values[q, slot] = limit


def bound(block: Array, values: Array) -> None:
    """Fill each query's empty heap with a value that k entries of its line are within, so that few others get in.

    It is the k-th least of the minima of 2k groups of entries.
    """
    _bound(block, np.empty(2 * values.shape[1]), np.empty(2 * values.shape[1], np.int64), values)


@helper
def _sorted_by_buckets(values: Array, rows: Array, starts: Array, out_values: Array, out_rows: Array) -> bool:
    """Write the heap in order, unless its values are too unevenly spread."""
    least = values[0]
    for value in values:
        least = min(least, value)
    scale = (len(starts) - 2) / (values[0] - least)
    if not 0 < scale < np.inf:
        return False
    for bucket in range(len(starts)):
        starts[bucket] = 0
    for value in values:
        starts[np.uint64((value - least) * scale)] += 1
    total = largest = 0
    for bucket in range(len(starts)):
        size = starts[bucket]
        starts[bucket], total, largest = total, total + size, max(largest, size)
    if largest > _CROWD:
        return False
    for entry in range(len(values)):
        home = np.uint64((values[entry] - least) * scale)
        out_values[starts[home]], out_rows[starts[home]] = values[entry], rows[entry]
        starts[home] += 1
    for entry in range(1, len(values)):
        value, row, slot = out_values[entry], out_rows[entry], entry
        while slot and heaps.precedes(value, row, out_values[slot - 1], out_rows[slot - 1]):
            out_values[slot], out_rows[slot] = out_values[slot - 1], out_rows[slot - 1]
            slot -= 1
        out_values[slot], out_rows[slot] = value, row
    return True


@kernel
def _deliver(values: Array, rows: Array, queries: Array, starts: Array, out_values: Array, out_rows: Array) -> None:
    for i, q in enumerate(queries):
        if not _sorted_by_buckets(values[i], rows[i], starts, out_values[q], out_rows[q]):
            heaps.sort(values[i], rows[i])
            for slot in range(values.shape[1]):
                out_values[q, slot], out_rows[q, slot] = values[i, slot], rows[i, slot]


def deliver(values: Array, rows: Array, queries: Array, out_values: Array, out_rows: Array) -> None:
    """Write the heaps of some queries, sorted. They may be reordered."""
    _deliver(values, rows, queries, np.empty(4 * values.shape[1], np.int64), out_values, out_rows)
