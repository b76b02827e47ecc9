"""Quickselect on finite or infinite keys, which carries a second array along."""

from typing import Any

import numpy as np

from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, helper, inline


@inline
def partition(keys: Array, rows: Array, start: int, stop: int, pivot: Any) -> Any:
    """Move the keys below the pivot to the front, without branches, and return where the others begin."""
    boundary = np.uint64(start)
    for position in range(np.uint64(start), np.uint64(stop)):
        key, row = keys[position], rows[position]
        keys[position], rows[position] = keys[boundary], rows[boundary]
        keys[boundary], rows[boundary] = key, row
        boundary += np.uint64(key < pivot)
    return np.int64(boundary)


@helper
def split_at_rank(keys: Array, rows: Array, rank: int) -> None:
    """Reorder so that no key before `rank` is greater than any from there on."""
    start, stop, state = 0, len(keys), np.uint64(len(keys))
    while start < rank < stop:
        # Pivots come from pseudo-random places, so that no natural order of the rows is slow.
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        size = stop - start
        a = keys[start + (np.int64(state >> np.uint64(43)) * size >> 21)]
        b = keys[start + (np.int64(state >> np.uint64(22) & np.uint64(2**21 - 1)) * size >> 21)]
        pivot = max(min(a, b), min(max(a, b), keys[rank]))
        boundary = partition(keys, rows, start, stop, pivot)
        if boundary == start:  # the pivot is the least key: set aside all that equal it
            start = partition(keys, rows, start, stop, np.nextafter(pivot, np.inf)) if pivot < np.inf else stop
        else:
            start, stop = select(boundary < rank, boundary, start), select(boundary < rank, stop, boundary)
