"""Cut documents into words and n-grams. Each function gives the pieces, and the bounds of each document's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skmlx._engines.text.characters import ENDS_WORD, MAKES_WORD, non_space_roles
from skmlx._engines.text.spans import SLACK, Spans, character_starts, join
from skmlx._engines.text.table import TermTable
from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, inline, kernel, readonly

Pieces = tuple[Spans, Array]
Cutter = Callable[[Spans], Pieces]
_SPACE = ord(" ")


def words(documents: Spans, roles: Array, min_length: int) -> Pieces:
    starts, stops = np.empty((2, len(documents.text) // 2 + len(documents.starts)), np.int64)
    bounds = np.zeros(len(documents.starts) + 1, np.int64)
    count = _find_words(*documents, roles, min_length, starts, stops, bounds)
    return Spans(documents.text, starts[:count], stops[:count]), bounds


def word_ngrams(documents: Spans, sizes: tuple[int, int], split: Cutter, stop_words: TermTable | None) -> Pieces:
    found, bounds = split(documents)
    if stop_words is not None:
        kept = np.flatnonzero(stop_words.find(found) < 0)
        found, bounds = found.take(kept), kept.searchsorted(bounds)
    return (found, bounds) if sizes == (1, 1) else _ngrams(join(found, _SPACE), bounds, sizes, keep_short=False)


def character_ngrams(documents: Spans, sizes: tuple[int, int]) -> Pieces:
    text, edges = np.empty(len(documents.text) + SLACK, np.uint8), np.empty(len(documents.text), np.int64)
    bounds = np.zeros(len(documents.starts) + 1, np.int64)
    count = _squeeze_spaces(*documents, non_space_roles(), text, edges, bounds)
    return _ngrams(Spans(readonly(text), edges[:count], edges[1 : count + 1]), bounds, sizes, keep_short=False)


def padded_word_ngrams(documents: Spans, sizes: tuple[int, int]) -> Pieces:
    """The character n-grams of each word with a space on either side."""
    found, word_bounds = words(documents, non_space_roles(), 1)
    text, starts, _ = join(found, _SPACE, width=2)
    end = len(text) - SLACK - 1
    edges = character_starts(text[: end + 1])
    character_bounds = edges.searchsorted(np.concatenate([starts - 1, [end]]))
    grams, bounds = _ngrams(Spans(text, edges[:-1], edges[1:]), character_bounds, sizes, keep_short=True)
    return grams, bounds[word_bounds]


def _ngrams(units: Spans, bounds: Array, sizes: tuple[int, int], keep_short: bool) -> Pieces:
    """Runs of consecutive units within each group. With `keep_short`, a group that has none counts as one."""
    smallest, largest = min(sizes[0], len(units.starts) + 1), min(sizes[1], len(units.starts) + 1)
    gram_bounds = np.zeros(len(bounds), np.int64)
    starts, stops = np.empty((2, _count_ngrams(bounds, smallest, largest, keep_short, gram_bounds)), np.int64)
    _list_ngrams(units.starts, units.stops, bounds, smallest, largest, keep_short, starts, stops)
    return Spans(units.text, starts, stops), gram_bounds


@inline
def read_character(text: Array, position: int) -> tuple[Any, Any]:
    """The code point, and where the next one starts."""
    first = np.int64(text[np.uint64(position)])
    if first < 0x80:
        return np.uint64(first), position + 1
    width = 2 + (first >= 0xE0) + (first >= 0xF0)
    code = first & (0x7F >> width)
    for k in range(1, width):
        code = code << 6 | (text[np.uint64(position + k)] & 0x3F)
    return np.uint64(code), position + width


@kernel
def _find_words(
    text: Array, firsts: Array, ends: Array, roles: Array, min_length: int, starts: Array, stops: Array, bounds: Array
) -> int:
    """Write `starts`, `stops` and `bounds`. No branch depends on where a word ends, which cannot be predicted."""
    count = 0
    for document in range(len(firsts)):
        position = start = firsts[document]
        end, length = ends[document], 0
        while position < end:
            code, following = read_character(text, position)
            inside = roles[code] + (length != 0) >= MAKES_WORD
            starts[np.uint64(count)], stops[np.uint64(count)] = start, position
            count += select(inside, 0, length) >= min_length
            length, start = select(inside, length + 1, 0), select(inside, start, following)
            position = following
        starts[count], stops[count] = start, end
        count += length >= min_length
        bounds[document + 1] = count
    return count


@kernel
def _squeeze_spaces(
    text: Array, firsts: Array, ends: Array, roles: Array, out: Array, edges: Array, bounds: Array
) -> int:
    """Copy to `out` with one space for each run of two or more blanks. `edges` gets where its characters start."""
    count = size = 0
    for document in range(len(firsts)):
        position, after_blank = firsts[document], False
        while position < ends[document]:
            code, following = read_character(text, position)
            blank = roles[code] == ENDS_WORD
            if blank and after_blank:
                out[edges[count - 1]] = _SPACE
                size = edges[count - 1] + 1
            else:
                edges[count] = size
                count += 1
                for k in range(position, following):
                    out[size] = text[k]
                    size += 1
            position, after_blank = following, blank
        bounds[document + 1] = count
    edges[count] = size
    return count


@inline
def _sizes(length: int, smallest: int, largest: int, keep_short: bool) -> range:
    return range(length if keep_short and length < smallest else smallest, min(largest, length) + 1)


@kernel
def _count_ngrams(bounds: Array, smallest: int, largest: int, keep_short: bool, gram_bounds: Array) -> int:
    count = 0
    for group in range(len(bounds) - 1):
        length = bounds[group + 1] - bounds[group]
        for size in _sizes(length, smallest, largest, keep_short):
            count += length - size + 1
        gram_bounds[group + 1] = count
    return count


@kernel
def _list_ngrams(
    firsts: Array,
    ends: Array,
    bounds: Array,
    smallest: int,
    largest: int,
    keep_short: bool,
    starts: Array,
    stops: Array,
) -> None:
    count = np.uint64(0)
    for group in range(len(bounds) - 1):
        for size in _sizes(bounds[group + 1] - bounds[group], smallest, largest, keep_short):
            for unit in range(bounds[group], bounds[group + 1] - size + 1):
                starts[count], stops[count] = firsts[np.uint64(unit)], ends[np.uint64(unit + size - 1)]
                count += np.uint64(1)
