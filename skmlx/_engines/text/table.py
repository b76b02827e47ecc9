"""A hash table that numbers byte strings in the order in which it first meets them."""

from typing import Any

import numpy as np

from skmlx._engines.text.spans import SLACK, Spans, copy_bytes, eight_bytes
from skmlx._runtime.intrinsics import leading_zeros, prefetch
from skmlx._runtime.jit import Array, inline, kernel, readonly

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_LOOKAHEAD = 12


class TermTable:
    """Open addressing, at most half full. Any number of threads may `find`, but only one may `add`."""

    def __init__(self, capacity: int = 2048) -> None:
        self._allocate(capacity, 8 * capacity)

    @classmethod
    def of(cls, terms: Spans) -> "TermTable":
        table = cls(len(terms.starts))
        table.add(terms)
        return table

    def _allocate(self, capacity: int, n_bytes: int) -> None:
        capacity = 1 << capacity.bit_length()
        self._slots = np.zeros(4 * capacity, np.uint64)  # pairs of a key, which is never zero, and a term's number
        self._offsets = np.zeros(capacity + 1, np.int64)
        self._pool = np.empty(n_bytes + SLACK, np.uint8)
        self.size = 0

    def terms(self) -> Spans:
        return Spans(readonly(self._pool), self._offsets[: self.size], self._offsets[1 : self.size + 1])

    def find(self, terms: Spans) -> Array:
        """Each term's number, or -1."""
        numbers = np.empty(len(terms.starts), np.int32)
        _look_up(self._slots, self._pool, self._offsets, self.size, *terms, 0, False, numbers)
        return numbers

    def add(self, terms: Spans) -> Array:
        """Each term's number, after adding those that are new."""
        numbers, done = np.empty(len(terms.starts), np.int32), 0
        while True:
            done, self.size = _look_up(self._slots, self._pool, self._offsets, self.size, *terms, done, True, numbers)
            if done == len(numbers):
                return numbers
            self._make_room(int(terms.stops[done] - terms.starts[done]))

    def _make_room(self, length: int) -> None:
        if self.size < len(self._offsets) - 1:
            self._pool = np.concatenate([self._pool, np.empty(len(self._pool) + length, np.uint8)])
        elif self.size >= 2**30:
            raise ValueError("The text has more than 2**30 distinct terms, which is the limit.")
        else:
            known = self.terms()
            self._allocate(min(3 * self.size, 2**30 - 1), 4 * int(known.stops[-1]))
            self.add(known)


@inline
def _mix(bits: Any) -> Any:
    return (bits ^ (bits >> np.uint64(32))) * _MULTIPLIER


@inline
def _key(text: Array, start: int, length: int) -> Any:
    """Up to 7 bytes stand for themselves, below their length. Longer terms are hashed, below a byte of ones."""
    if length < 8:
        mask = (np.uint64(1) << np.uint64(8 * length)) - np.uint64(1)
        return (eight_bytes(text, start) & mask) | np.uint64((length + 1) << 56)
    bits = _mix(_mix(eight_bytes(text, start + length - 8)) + np.uint64(length))
    for k in range(0, length - 8, 8):
        bits = _mix(bits ^ eight_bytes(text, start + k))
    return (bits >> np.uint64(8)) | np.uint64(0xFF00000000000000)


@inline
def _holds(pool: Array, offsets: Array, number: int, text: Array, start: int, length: int) -> bool:
    """Whether term `number` is this one, which has 8 bytes or more."""
    offset = offsets[number]
    if offsets[number + 1] - offset != length:
        return False
    difference = eight_bytes(pool, offset + length - 8) ^ eight_bytes(text, start + length - 8)
    for k in range(0, length - 8, 8):
        difference |= eight_bytes(pool, offset + k) ^ eight_bytes(text, start + k)
    return difference == 0


@kernel
def _look_up(
    slots: Array,
    pool: Array,
    offsets: Array,
    size: int,
    text: Array,
    starts: Array,
    stops: Array,
    first: int,
    add: bool,
    numbers: Array,
) -> tuple[int, int]:
    """Write `numbers[first:]`. Return how far it came before the table was full, and the table's new size."""
    mask, shift = np.uint64(len(slots) - 2), np.uint64(leading_zeros(np.uint64(len(slots) - 1)))
    for i in range(first, len(starts)):
        if size > 8192 and i + _LOOKAHEAD < len(starts):
            ahead = np.uint64(i + _LOOKAHEAD)
            prefetch(slots, _mix(_key(text, starts[ahead], stops[ahead] - starts[ahead])) >> shift)
        start, length = starts[np.uint64(i)], stops[np.uint64(i)] - starts[np.uint64(i)]
        key = _key(text, start, length)
        slot, number = (_mix(key) >> shift) & mask, np.int64(-1)
        while slots[slot]:
            found = np.int64(slots[slot + np.uint64(1)])
            if slots[slot] == key and (length < 8 or _holds(pool, offsets, found, text, start, length)):
                number = found
                break
            slot = (slot + np.uint64(2)) & mask
        if number < 0 and add:
            if size + 1 == len(offsets) or offsets[size] + length + SLACK > len(pool):
                return i, size
            copy_bytes(text, start, length, pool, offsets[size])
            offsets[size + 1] = offsets[size] + length
            slots[slot], slots[slot + np.uint64(1)], number = key, size, np.int64(size)
            size += 1
        numbers[np.uint64(i)] = number
    return len(starts), size
