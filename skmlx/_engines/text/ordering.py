"""Sort distinct byte strings: multikey quicksort on 7 bytes at a time."""

from typing import Any

import numpy as np

from skmlx._engines.text.spans import Spans
from skmlx._math.selection import partition
from skmlx._math.streams import below
from skmlx._runtime.jit import Array, inline, kernel
from skmlx._runtime.simd import lane, load, reinterpret, shuffle


def alphabetical_order(terms: Spans) -> Array:
    count = len(terms.starts)
    order = np.arange(count)
    _sort(*terms, np.empty(count, np.uint64), np.empty((count + 1, 3), np.int64), order)
    return order


@inline
def _sort_key(text: Array, start: int, length: int) -> Any:
    """The first 7 bytes, then the length up to 8. Two distinct strings tie only if both go on."""
    first = load(text, start, 8)
    big_endian = lane(reinterpret(shuffle(first, first, (7, 6, 5, 4, 3, 2, 1, 0)), np.uint64), 0)
    return (big_endian & ~(~np.uint64(0) >> np.uint64(8 * min(length, 7)))) | np.uint64(min(length, 8))


@kernel
def _sort(text: Array, starts: Array, stops: Array, keys: Array, stack: Array, order: Array) -> None:
    """Permute `order`. The stack holds ranges whose strings share their first `depth` bytes."""
    for i in range(len(order)):
        keys[i] = _sort_key(text, starts[i], stops[i] - starts[i])
    low, high, depth, height = 0, len(order), 0, 0
    while high - low > 1 or height:
        if high - low <= 1:
            height -= 1
            low, high, depth = stack[height, 0], stack[height, 1], stack[height, 2]
            continue
        pivot = keys[low + below(low, high + depth, high - low)]
        middle = partition(keys, order, low, high, pivot)
        pivot_is_least = middle == low
        if pivot_is_least:
            middle = partition(keys, order, low, high, pivot + np.uint64(1))
        if high - middle > 1:
            stack[height, 0], stack[height, 1], stack[height, 2] = middle, high, depth
            height += 1
        high = middle
        if pivot_is_least and high - low > 1:
            depth += 7
            for i in range(low, high):
                start = starts[order[i]] + depth
                keys[i] = _sort_key(text, start, stops[order[i]] - start)
