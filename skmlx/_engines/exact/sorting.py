"""Sort `key << 32 | item` pairs. The array has two halves for pairs, and then room for counters."""

import numpy as np
from numba import uint64

from skmlx._runtime import simd
from skmlx._runtime.intrinsics import leading_zeros
from skmlx._runtime.jit import Array, helper

ITEM = 2**32 - 1
_COUNTERS, _PADDING = 2048, 8
_FEW = 56


def new_pairs(n_pairs: int) -> Array:
    return np.empty(2 * (n_pairs + _PADDING) + _COUNTERS, np.int64)


@helper
def sort_pairs(pairs: Array, n: int, low: int, high: int) -> int:
    """Sort `pairs[:n]`, whose keys are in [low, high]. Return where the result starts. It ends with -1."""
    counters = len(pairs) - _COUNTERS
    source, target = 0, counters >> 1
    if n <= _FEW:  # count the pairs that go before each, which takes no branch that depends on them
        zeros, ones = simd.splat(np.int64(0), 8), simd.splat(np.int64(1), 8)
        for block in range(-(-n // 8)):
            these, before = simd.load(pairs, 8 * block, 8), zeros
            for i in range(n):
                before += simd.where(simd.splat(pairs[i], 8) < these, ones, zeros)
            simd.store(pairs, counters + 8 * block, before)
        for i in range(n):
            pairs[uint64(target + pairs[uint64(counters + i)])] = pairs[i]
        source = target
    else:
        n_bits = 64 - leading_zeros(uint64(high - low | 1))
        n_passes = -(-n_bits // (11 if n > 1000 else 9 if n > 200 else 6))
        width = -(-n_bits // n_passes)
        mask, origin = (1 << width) - 1, low << 32
        for shift in range(32, 32 + n_bits, width):
            for digit in range(mask + 1):
                pairs[uint64(counters + digit)] = 0
            for i in range(source, source + n):
                pairs[uint64(counters + (pairs[uint64(i)] - origin >> shift & mask))] += 1
            place = target
            for digit in range(counters, counters + mask + 1):
                pairs[uint64(digit)], place = place, place + pairs[uint64(digit)]
            for i in range(source, source + n):
                pair = pairs[uint64(i)]
                counter = uint64(counters + (pair - origin >> shift & mask))
                place = pairs[counter]
                pairs[uint64(place)], pairs[counter] = pair, place + 1
            source, target = target, source
    pairs[uint64(source + n)] = -1
    return source
