"""The words that a user's regular expression finds: by an automaton if it has one, and otherwise by Python's `re`."""

import contextlib
import functools
import itertools
import re
from typing import NamedTuple

import numpy as np

from skmlx._engines.text.automaton import DEAD, END_OF_TEXT, Automaton, Expression, Kind, UnsupportedError
from skmlx._engines.text.cutting import Cutter, Pieces, read_character
from skmlx._engines.text.spans import Spans, bounds_of, pack, unpack
from skmlx._runtime.jit import Array, kernel

_UNKNOWN_CHARACTER = -1


@functools.lru_cache(8)
def pattern_cutter(pattern: re.Pattern[str]) -> Cutter:
    with contextlib.suppress(UnsupportedError):
        return _Matcher(pattern)
    return functools.partial(_find_all, pattern)


def _find_all(pattern: re.Pattern[str], documents: Spans) -> Pieces:
    found = list(map(pattern.findall, unpack(documents)))
    return pack(list(itertools.chain.from_iterable(found))), bounds_of(found)


class _Alphabet(NamedTuple):
    """The characters met so far. Threads share it, so it is replaced and never changed."""

    table: Array  # by code point: the number of its kind, or zero if it is new
    numbers: dict[Kind, int]
    automaton: Automaton


class _Matcher:
    """Characters are sorted into kinds as they turn up, since testing all of Unicode takes longer than most corpora."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern, self._expression = pattern, Expression(pattern)
        self._alphabet: _Alphabet | None = _Alphabet(np.zeros(0, np.uint16), {}, self._expression.automaton([]))

    def _extended(self, alphabet: _Alphabet, text: Array) -> _Alphabet:
        characters = text.tobytes().decode("utf-8", "surrogatepass")
        codes = np.frombuffer(characters.encode("utf-32-le", "surrogatepass"), "<u4")
        is_present, numbers = np.bincount(codes, minlength=len(alphabet.table)) > 0, dict(alphabet.numbers)
        table = np.pad(alphabet.table, (0, len(is_present) - len(alphabet.table)))
        for code in np.flatnonzero(is_present & (table == 0)).tolist():
            table[code] = numbers.setdefault(self._expression.kind_of(chr(code)), len(numbers) + 1)
        automaton = alphabet.automaton if numbers == alphabet.numbers else self._expression.automaton(list(numbers))
        return _Alphabet(table, numbers, automaton)

    def __call__(self, documents: Spans) -> Pieces:
        starts, stops = np.empty((2, len(documents.text)), np.int64)
        bounds, alphabet = np.zeros(len(documents.starts) + 1, np.int64), self._alphabet
        while alphabet:
            count = _find_matches(*documents, alphabet.table, *alphabet.automaton, starts, stops, bounds)
            if count != _UNKNOWN_CHARACTER:
                return Spans(documents.text, starts[:count], stops[:count]), bounds
            try:
                alphabet = self._alphabet = self._extended(alphabet, documents.text)
            except UnsupportedError:
                alphabet = self._alphabet = None
        return _find_all(self._pattern, documents)


@kernel
def _find_matches(
    text: Array, firsts: Array, ends: Array, kinds: Array, entries: Array, moves: Array, starts: Array, stops: Array,
    bounds: Array,
) -> int:  # fmt: skip
    """Write `starts`, `stops` and `bounds`, and return the number of matches or `_UNKNOWN_CHARACTER`."""
    count = 0
    for document in range(len(firsts)):
        start, end, before = firsts[document], ends[document], np.uint16(END_OF_TEXT)
        while start < end:
            # The next attempt starts after the first character, or else after the last match.
            position, state, resume, stop, last = start, entries[before], start, start, before
            while state != DEAD:
                kind, following = np.uint16(END_OF_TEXT), position
                if position < end:
                    code, following = read_character(text, position)
                    kind = kinds[code] if code < np.uint64(len(kinds)) else np.uint16(0)
                    if not kind:
                        return _UNKNOWN_CHARACTER
                move = moves[state, kind]
                if position == start:
                    resume, before = following, kind
                elif move & 1:
                    resume, stop, before = position, position, last
                position, state, last = following, np.uint16(move >> 1), kind
            starts[np.uint64(count)], stops[np.uint64(count)] = start, stop
            count, start = count + (stop > start), resume
        bounds[document + 1] = count
    return count
