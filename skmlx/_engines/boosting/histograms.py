"""Add rows to a histogram: int64 (2 * n_slots,), a gradient and a mass for each slot, updated by one vector add."""

from typing import Any

import numpy as np

from skmlx._engines.boosting.binning import BinnedRows
from skmlx._engines.boosting.lanes import BYTE_STRIDE
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import prefetch
from skmlx._runtime.jit import Array, helper, inline
from skmlx._runtime.on_demand import on_demand

BLOCK = 1024  # rows gathered at a time
_WORDS = 2 * BLOCK + 8  # in scratch, their derivatives come first and then four words each
SCRATCH_SIZE = _WORDS + 4 * BLOCK
_AHEAD = 16


@inline
def _add(histogram: Array, slot: Any, pair: Any) -> None:
    simd.add_to(histogram, 2 * slot, pair)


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


@on_demand
def _share_out(lanes: Array, code_slots: Array, index: int, histogram: Array) -> None:
    """Build the histograms of a shared lane's features from the lane's own."""
    lane, following = lanes[index], lanes[index + 1]
    clear(histogram, lane.first_slot, following.first_slot)
    sums, n_features = histogram[2 * index * BYTE_STRIDE :], following.first_feature - lane.first_feature
    for code in range(lane.n_codes):
        if sums[2 * code + 1]:
            pair, slots = simd.load(sums, 2 * code, 2), code_slots[lane.first_entry + code * n_features :]
            for j in range(n_features):
                _add(histogram, np.int64(slots[j]), pair)


@inline
def _upcoming(rows: Array, index: int) -> int:
    return np.int64(rows[np.uint64(min(index, len(rows) - 1))])  # type: ignore[return-value]


@helper
def _add_narrow(words: Array, pairs: Array, rows: Array, histogram: Array) -> None:
    for i in range(len(rows)):
        upcoming, row = _upcoming(rows, i + _AHEAD), np.int64(rows[i])
        prefetch(pairs, 2 * upcoming)
        prefetch(words, upcoming)
        _add_word(histogram, simd.lane(simd.load(words, row, 1), 0), simd.load(pairs, 2 * row, 2), 8)


@helper
def _add_wide(words: Array, pairs: Array, rows: Array, first: int, last: int, histogram: Array, scratch: Array) -> None:
    """A block of rows is gathered once, and then added eight lanes at a time: their histograms fit in L1 cache."""
    n_words = words.shape[1]
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        for lane in range(first, last, 32):
            leading = histogram[2 * lane * BYTE_STRIDE :]
            for i in range(len(block)):  # the first word is added on the way, which hides the wait for memory
                upcoming, row = _upcoming(rows, start + i + _AHEAD), np.int64(block[i])
                prefetch(pairs, 2 * upcoming)
                prefetch(words, upcoming * n_words + (lane >> 3))
                prefetch(words, upcoming * n_words + (lane >> 3) + min(n_words - 1, 3))
                pair, four = simd.load(pairs, 2 * row, 2), simd.load(words, row * n_words + (lane >> 3), 4)
                simd.store(scratch, 2 * i, pair)
                simd.store(scratch, _WORDS + 4 * i, four)
                _add_word(leading, simd.lane(four, 0), pair, 8)
            for word in range(1, min(4, (last - lane + 7) >> 3)):
                n_left, following = last - lane - 8 * word, leading[16 * word * BYTE_STRIDE :]
                if n_left > 4:
                    _add_gathered(following, scratch, len(block), word, 8)
                elif n_left > 2:
                    _add_gathered(following, scratch, len(block), word, 4)
                else:
                    _add_gathered(following, scratch, len(block), word, 2)


@helper
def add_bytes(
    data: BinnedRows, pairs: Array, rows: Array, first: int, last: int, histogram: Array, scratch: Array
) -> None:
    """Build the histograms of the features in the lanes from `first`, a multiple of 8, to `last`."""
    for lane in range(first, last):
        clear(histogram, lane * BYTE_STRIDE, lane * BYTE_STRIDE + data.lanes[lane].n_codes)
    if data.words.shape[1] == 1:
        _add_narrow(data.words, pairs, rows, histogram)
    else:
        _add_wide(data.words, pairs, rows, first, last, histogram, scratch)
    for lane in range(first, last):
        if data.lanes[lane + 1].first_feature > data.lanes[lane].first_feature + 1:
            _share_out(data.lanes, data.code_slots, lane, histogram)


@on_demand
def add_columns(
    data: BinnedRows, pairs: Array, rows: Array, first: int, last: int, wanted: Array, histogram: Array, scratch: Array
) -> None:
    """As `add_bytes`, for only the features that `wanted` marks by their column of X. An addition costs more here."""
    chosen, n_chosen, features = scratch[_WORDS:], 0, data.features
    for position in range(data.lanes[first].first_feature, data.lanes[last].first_feature):
        if wanted[features[position].index]:
            feature, chosen[n_chosen] = features[position], position
            clear(histogram, feature.first_slot, feature.first_slot + feature.n_bins + 1)
            n_chosen += 1
    for start in range(0, len(rows) if n_chosen else 0, BLOCK):
        block = rows[start : start + BLOCK]
        for i in range(len(block)):
            simd.store(scratch, 2 * i, simd.load(pairs, 2 * np.int64(block[i]), 2))
        for j in range(0, n_chosen, 2):  # by twos, so that an addition need not wait for the last one to its slot
            a, b = chosen[j], chosen[min(j + 1, n_chosen - 1)]
            bins_a, bins_b = data.columns[a], data.columns[b]
            sums_a, sums_b = histogram[2 * features[a].first_slot :], histogram[2 * features[b].first_slot :]
            for i in range(len(block)):
                pair, row = simd.load(scratch, 2 * i, 2), block[i]
                _add(sums_a, np.int64(bins_a[row]), pair)
                if a != b:
                    _add(sums_b, np.int64(bins_b[row]), pair)


@on_demand
def add_entries(data: BinnedRows, pairs: Array, rows: Array, last: int, histogram: Array) -> None:
    """Build the histograms of the entry features before position `last`, short of the rows that are not stored.

    The slots of later features are left with no meaning.
    """
    stop = data.features[last].first_slot if last < len(data.features) else len(histogram) >> 1
    clear(histogram, data.features[len(data.columns)].first_slot, stop)
    for i in range(len(rows)):
        far, near = _upcoming(rows, i + _AHEAD), np.uint64(_upcoming(rows, i + _AHEAD // 2))
        prefetch(data.row_start, far)
        prefetch(pairs, 2 * far)
        prefetch(data.row_slots, data.row_start[near])
        prefetch(data.row_slots, data.row_start[near] + 15)
        row = np.int64(rows[i])
        pair = simd.load(pairs, 2 * row, 2)
        for j in range(data.row_start[row], data.row_start[row + 1]):
            _add(histogram, np.int64(data.row_slots[np.uint64(j)]), pair)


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
