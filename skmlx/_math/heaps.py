"""The k nearest candidates so far, in two arrays of length k with the worst at index 0.

Candidates are ordered by value and then by row, so the outcome does not depend on the order of arrival.
Short heaps are kept fully sorted, which is quicker to update and is still a heap.
"""

import numpy as np

from skmlx._runtime.jit import Array, helper, inline

NO_ROW = np.iinfo(np.int64).max
_LONGEST_SORTED = 32


@inline
def precedes(value: float, row: int, other_value: float, other_row: int) -> bool:
    return value < other_value or (value == other_value and row < other_row)


@inline
def _sift_down(values: Array, rows: Array, size: int, value: float, row: int) -> None:
    slot, child = 0, 1
    while child < size:
        if child + 1 < size:
            left, right = values[child], values[child + 1]
            child += left < right if left != right else rows[child] < rows[child + 1]
        if not precedes(value, row, values[child], rows[child]):
            break
        values[slot], rows[slot] = values[child], rows[child]
        slot, child = child, 2 * child + 1
    values[slot], rows[slot] = value, row


@inline
def offer(values: Array, rows: Array, value: float, row: int) -> None:
    """Replace the worst candidate, if this one is better."""
    if not precedes(value, row, values[0], rows[0]):
        return
    if len(values) > _LONGEST_SORTED:
        _sift_down(values, rows, len(values), value, row)
        return
    slot = 0
    while slot + 1 < len(values) and precedes(value, row, values[slot + 1], rows[slot + 1]):
        values[slot], rows[slot] = values[slot + 1], rows[slot + 1]
        slot += 1
    values[slot], rows[slot] = value, row


@helper
def sort(values: Array, rows: Array) -> None:
    """Turn the heap into a list with the best first."""
    size = len(values)
    if size > _LONGEST_SORTED:
        for last in range(size - 1, 0, -1):
            value, row = values[last], rows[last]
            values[last], rows[last] = values[0], rows[0]
            _sift_down(values, rows, last, value, row)
    else:
        for front in range(size // 2):
            back = size - 1 - front
            values[front], values[back] = values[back], values[front]
            rows[front], rows[back] = rows[back], rows[front]
