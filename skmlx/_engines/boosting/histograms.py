"""Add rows to a histogram: int64 (2 * n_slots,), a gradient and a mass for each slot, updated by one vector add."""

from typing import Any

import numpy as np

from skmlx._engines.boosting.binning import BYTE_STRIDE, BinnedRows
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import prefetch
from skmlx._runtime.jit import Array, helper, inline

BLOCK = 1024  # rows gathered at a time
_WORDS = 2 * BLOCK + 8  # in scratch, their derivatives come first and then four words each
SCRATCH_SIZE = _WORDS + 4 * BLOCK
_AHEAD = 16


@inline
def _add(histogram: Array, slot: Any, pair: Any) -> None:
    simd.store(histogram, 2 * slot, simd.load(histogram, 2 * slot, 2) + pair)


@inline
def _add_word(histogram: Array, word: int, pair: Any, n_lanes: int) -> None:
    for lane in range(n_lanes):
        _add(histogram, lane * BYTE_STRIDE + (word >> 8 * lane & 255), pair)


@inline
def _add_gathered(histogram: Array, scratch: Array, n_rows: int, word: int, n_lanes: int) -> None:
    words = scratch[_WORDS + word :]
    for i in range(n_rows):
        _add_word(histogram, words[4 * i], simd.load(scratch, 2 * i, 2), n_lanes)


@helper
def clear(histogram: Array, start: int, stop: int) -> None:
    slots = histogram[2 * start : 2 * stop]
    for i in range(len(slots)):
        slots[i] = 0


@helper
def add_bytes(
    data: BinnedRows, pairs: Array, rows: Array, first: int, last: int, histogram: Array, scratch: Array
) -> None:
    """Build the histograms of the byte features from `first`, a multiple of 8, to `last`.

    A block of rows is gathered once, and then added eight features at a time: their histograms fit in L1 cache.
    """
    for position in range(first, last):
        clear(histogram, position * BYTE_STRIDE, position * BYTE_STRIDE + data.features[position].n_bins + 1)
    n_words = data.words.shape[1]
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        for position in range(first, last, 32):
            leading = histogram[2 * position * BYTE_STRIDE :]
            for i in range(len(block)):  # the first word is added on the way, which hides the wait for memory
                upcoming, row = np.int64(rows[np.uint64(min(start + i + _AHEAD, len(rows) - 1))]), np.int64(block[i])
                prefetch(pairs, 2 * upcoming)
                prefetch(data.words, upcoming * n_words + (position >> 3))
                prefetch(data.words, upcoming * n_words + (position >> 3) + min(n_words - 1, 3))
                pair, words = simd.load(pairs, 2 * row, 2), simd.load(data.words, row * n_words + (position >> 3), 4)
                simd.store(scratch, 2 * i, pair)
                simd.store(scratch, _WORDS + 4 * i, words)
                _add_word(leading, simd.lane(words, 0), pair, 8)
            for word in range(1, min(4, (last - position + 7) >> 3)):
                n_left, following = last - position - 8 * word, leading[16 * word * BYTE_STRIDE :]
                if n_left > 4:
                    _add_gathered(following, scratch, len(block), word, 8)
                elif n_left > 2:
                    _add_gathered(following, scratch, len(block), word, 4)
                else:
                    _add_gathered(following, scratch, len(block), word, 2)


@helper
def add_entries(data: BinnedRows, pairs: Array, rows: Array, histogram: Array) -> None:
    """Build the histograms of all entry features, short of the rows that are not stored."""
    clear(histogram, data.features[len(data.columns)].first_slot, len(histogram) >> 1)
    for i in range(len(rows)):
        far, near = rows[min(i + _AHEAD, len(rows) - 1)], rows[min(i + _AHEAD // 2, len(rows) - 1)]
        prefetch(data.row_start, far)
        prefetch(pairs, 2 * np.int64(far))
        prefetch(data.row_slots, data.row_start[near])
        prefetch(data.row_slots, data.row_start[near] + 15)
        row = np.int64(rows[i])
        pair, slots = simd.load(pairs, 2 * row, 2), data.row_slots[data.row_start[row] : data.row_start[row + 1]]
        for j in range(len(slots)):
            _add(histogram, np.int64(slots[j]), pair)


@helper
def combine(into: Array, other: Array, start: int, stop: int, subtract: bool) -> None:
    flip = -np.int64(subtract)
    target, source = into[2 * start : 2 * stop], other[2 * start : 2 * stop]
    for i in range(len(target)):
        target[i] += (source[i] ^ flip) - flip


@helper
def stored_sums(bins: Array) -> tuple[int, int]:
    gradient = mass = 0
    for i in range(len(bins) >> 1):
        gradient += bins[2 * i]
        mass += bins[2 * i + 1]
    return gradient, mass
