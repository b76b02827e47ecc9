"""What each Unicode character does to a word, as tables by code point that agree with Python's `re`."""

import functools
import sys
import unicodedata

import numpy as np

from skmlx._runtime.jit import Array

ENDS_WORD, EXTENDS_WORD, MAKES_WORD = range(3)
_PLANES_WITH_MARKS = (0, 1, 14)


def _every_character() -> Array:
    return np.arange(sys.maxunicode + 1, dtype=np.uint32).view("U1")


@functools.cache
def combining_marks() -> str:
    characters = (chr(code) for plane in _PLANES_WITH_MARKS for code in range(plane << 16, (plane + 1) << 16))
    return "".join(mark for mark in filter(str.isprintable, characters) if unicodedata.category(mark)[0] == "M")


@functools.cache
def word_roles() -> Array:
    r"""Words are runs of `\w`, and a combining mark belongs to the word that it follows."""
    roles = np.strings.isalnum(_every_character()) * np.uint8(MAKES_WORD)
    roles[ord("_")], roles[list(map(ord, combining_marks()))] = MAKES_WORD, EXTENDS_WORD
    return roles


@functools.cache
def non_space_roles() -> Array:
    r"""Words are runs of `\S`."""
    return ~np.strings.isspace(_every_character()) * np.uint8(MAKES_WORD)
