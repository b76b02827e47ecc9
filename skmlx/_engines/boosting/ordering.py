"""Searching, selecting and sorting short runs of integers, without branches to mispredict."""

from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, helper


@helper
def lower_bound(ascending: Array, value: int) -> int:
    """How many entries are below `value`."""
    position, n_candidates = 0, len(ascending) + 1
    while n_candidates > 1:
        half = n_candidates >> 1
        position += select(ascending[position + half - 1] < value, half, 0)
        n_candidates -= half
    return position


@helper
def move_smallest_first(keys: Array, count: int) -> None:
    """Reorder distinct keys so that the `count` smallest come first."""
    low, high = 0, len(keys)
    while low < count < high:
        middle = (low + high) >> 1
        pivot, keys[middle] = keys[middle], keys[high - 1]
        run, n_below = keys[low : high - 1], 0
        for i in range(len(run)):
            key = run[i]
            run[i], run[n_below] = run[n_below], key
            n_below += key < pivot
        place = low + n_below
        keys[high - 1] = keys[place]
        keys[place] = pivot
        low, high = (place + 1, high) if place < count else (low, place)


@helper
def sort_into(keys: Array, out: Array) -> None:
    """Sort distinct keys by counting the smaller ones, which vectorises: the fastest way for a hundred or so."""
    for i in range(len(keys)):
        rank = 0
        for j in range(len(keys)):
            rank += keys[j] < keys[i]
        out[rank] = keys[i]
