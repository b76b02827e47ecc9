"""Category splits. A node's categories are put in order of their mean target, and then searched like numbers.

That finds the best of all subsets for one numeric target or two classes (Fisher, 1958; Breiman and others, 1984).
With more, each of several sums gives an order to try. A category's key is its number plus one.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from skmlx._engines.exact.sorting import ITEM, sort_pairs
from skmlx._engines.exact.state import HEAD, MISSING_KEY, SUM, WEIGHT, Record
from skmlx._math.elementary import bits_of
from skmlx._runtime.jit import Array, helper

MOST_ORDERS = 8
_STEPS = 2**30


class Categories(NamedTuple):
    sums: Array  # (n_keys, 2): weight and amount; blank between uses
    places: Array  # uint32 (n_keys,)
    keys: Array  # uint32 (n_rows,): those of the node's rows
    order: Array  # uint32 (n_keys + 1,): how many are present, and then their keys in order
    chosen: Array  # the `order` of the best split


def new_categories(n_categories: int, n_rows: int) -> Categories:
    lists = np.empty((3, n_categories + 2), np.uint32)
    return Categories(np.zeros((n_categories + 1, 2)), lists[0], np.empty(n_rows, np.uint32), lists[1], lists[2])


@helper
def order_categories(search: Record, items: Array, pairs: Array, categories: Categories, lane: int, keys: Array) -> int:
    """Write to `keys` the place, from 1, of each row's category in a lane's order. Return how many there are."""
    sums, places, codes, order, _ = categories
    stride, n_present = search.stride, 0
    for i in range(search.n_rows):
        code, item = codes[i], i * stride
        order[uint64(n_present)] = code
        n_present += sums[code, 0] == 0
        amount = items[uint64(item + SUM)] if stride == HEAD else 0.0
        at = item + HEAD
        while at < item + stride:
            amount += items[uint64(at + 1)] * (bits_of(items[uint64(at)]) == lane)
            at += 2
        sums[code, 0] += items[uint64(item + WEIGHT)]
        sums[code, 1] += amount
    least, most = np.inf, -np.inf
    for i in range(n_present):
        sums[order[i], 1] = mean = sums[order[i], 1] / sums[order[i], 0]
        least, most = min(least, mean), max(most, mean)
    scale = _STEPS / (most - least) if most > least else 0.0
    for i in range(n_present):
        code = order[i]
        step = np.int64((sums[code, 1] - least) * scale)
        pairs[i] = step << 32 | code
        sums[code, 0] = sums[code, 1] = 0.0
    first = sort_pairs(pairs, n_present, np.int64(0), np.int64(_STEPS))
    order[0] = n_present
    for place in range(1, n_present + 1):
        order[place] = code = pairs[first + place - 1] & ITEM
        places[code] = place
    for i in range(search.n_rows):
        keys[i] = places[codes[i]]
    return n_present


@helper
def write_bits(search: Record, categories: Categories, bits: Array, keys: Array) -> bool:
    """Write the best split's `bits`, and turn the node's `keys` into 1 for left and 2 for right. Return whether
    missing values go right. They follow the larger child if the node has none, and absent categories follow them.
    """
    chosen, sides = categories.chosen, categories.places
    missing_right = 2 * search.best_count <= search.n_rows
    for place in range(1, chosen[0] + 1):
        sides[chosen[place]] = 1 + (place > search.best_cut)
        if chosen[place] == MISSING_KEY:
            missing_right = place > search.best_cut
    for word in range(len(bits)):
        bits[word] = 0xFFFFFFFF if missing_right else 0
    for place in range(1, chosen[0] + 1):
        if chosen[place] != MISSING_KEY and (place > search.best_cut) != missing_right:
            category = chosen[place] - 1
            bits[category >> 5] ^= 1 << (category & 31)
    for i in range(search.n_rows):
        keys[i] = sides[keys[i]]
    return missing_right
