"""From the numbered terms of a batch of documents to rows of a count matrix."""

from typing import NamedTuple

import numpy as np

from skmlx._runtime.jit import Array, helper, kernel
from skmlx._runtime.simd import load, splat, store, sum_lanes, where

_RANKED_UP_TO = 160  # longer rows are quicker to sort by radix


class CountRows(NamedTuple):
    columns: Array  # int32
    counts: Array  # int32
    lengths: Array  # the number of entries in each row

    def sort(self) -> "CountRows":
        """Put each row's columns in rising order, in place."""
        longest = len(self.columns) if len(self.columns) <= 1024 else int(self.lengths.max())
        _sort_rows(*self, np.empty((4, longest + 8), np.int32), np.empty(256, np.int64))
        return self


def count_rows(numbers: Array, bounds: Array, n_terms: int) -> CountRows:
    """Count each document's terms. Their numbers are below `n_terms`, and negative for those to leave out."""
    columns, counts = np.empty((2, len(numbers)), np.int32)
    lengths = np.empty(len(bounds) - 1, np.int64)
    size = _count(numbers, bounds, np.empty(n_terms, np.uint32), columns, counts, lengths)
    return CountRows(columns[:size].copy(), counts[:size].copy(), lengths)


@kernel
def _count(numbers: Array, bounds: Array, places: Array, columns: Array, counts: Array, lengths: Array) -> int:
    """`places` is where in its row each term was last seen. The row confirms it, so it never needs clearing."""
    first = np.uint64(0)
    for document in range(len(lengths)):
        length = np.uint64(0)
        for i in range(bounds[document], bounds[document + 1]):
            number = numbers[np.uint64(i)]
            if number < 0:
                continue
            place = np.uint64(places[np.uint64(number)])
            if place < length and columns[first + place] == number:
                counts[first + place] += 1
            else:
                columns[first + length], counts[first + length], places[np.uint64(number)] = number, 1, length
                length += np.uint64(1)
        lengths[document] = length
        first += length
    return np.int64(first)  # type: ignore[return-value]


@helper
def _sort_by_rank(keys: Array, values: Array, length: int, sorted_keys: Array, sorted_values: Array) -> None:
    """Each key goes where the number of smaller ones says, which takes no branch."""
    store(keys, length, splat(np.int32(2**31 - 1), 8))
    zero, one = splat(np.int32(0), 8), splat(np.int32(1), 8)
    for i in range(length):
        key, smaller = splat(keys[i], 8), zero
        for j in range(0, length, 8):
            smaller += where(load(keys, j, 8) < key, one, zero)
        rank = np.uint32(sum_lanes(smaller))
        sorted_keys[rank], sorted_values[rank] = keys[i], values[i]


@helper
def _radix_pass(keys: Array, values: Array, shift: int, heads: Array, new_keys: Array, new_values: Array) -> None:
    for digit in range(256):
        heads[digit] = 0
    for i in range(len(keys)):
        heads[keys[i] >> shift & 255] += 1
    total = 0
    for digit in range(256):
        heads[digit], total = total, total + heads[digit]
    for i in range(len(keys)):
        digit = keys[i] >> shift & 255
        place = np.uint64(heads[digit])
        new_keys[place], new_values[place] = keys[i], values[i]
        heads[digit] += 1


@kernel
def _sort_rows(columns: Array, counts: Array, lengths: Array, scratch: Array, heads: Array) -> None:
    first = 0
    for length in lengths:
        row, row_counts = columns[first : first + length], counts[first : first + length]
        keys, values, spare_keys, spare_values = scratch[0], scratch[1], scratch[2], scratch[3]
        first += length
        bits = 0
        for i in range(length):
            keys[i], values[i] = row[i], row_counts[i]
            bits |= row[i]
        if length <= _RANKED_UP_TO:
            _sort_by_rank(keys, values, length, row, row_counts)
            continue
        shift = np.int64(0)
        while bits >> shift > 255:
            _radix_pass(keys[:length], values, shift, heads, spare_keys, spare_values)
            keys, values, spare_keys, spare_values = spare_keys, spare_values, keys, values
            shift += 8
        _radix_pass(keys[:length], values, shift, heads, row, row_counts)
