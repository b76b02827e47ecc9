"""What each Unicode character does to a word, as tables by code point that agree with Python's `re`."""

import functools
import re
import sys
import unicodedata

import numpy as np

from skmlx._runtime.jit import Array

ENDS_WORD, EXTENDS_WORD, MAKES_WORD, SPOILS_WORD = range(4)  # the last joins a word, which is then dropped
_PLANES_WITH_MARKS = (0, 1, 14)


def _every_character() -> Array:
    return np.arange(sys.maxunicode + 1, dtype=np.uint32).view("U1")


@functools.cache
def combining_marks() -> str:
    characters = (chr(code) for plane in _PLANES_WITH_MARKS for code in range(plane << 16, (plane + 1) << 16))
    return "".join(mark for mark in filter(str.isprintable, characters) if unicodedata.category(mark)[0] == "M")


@functools.cache
def word_roles(*, keep_marks: bool) -> Array:
    r"""Words are runs of `\w`. With `keep_marks`, a combining mark belongs to the word that it follows."""
    roles = np.strings.isalnum(_every_character()) * np.uint8(MAKES_WORD)
    roles[ord("_")] = MAKES_WORD
    if keep_marks:
        roles[list(map(ord, combining_marks()))] = EXTENDS_WORD
    return roles


def roles_of_class(one: str) -> Array:
    """Words are runs of what `one`, a regular expression for a single character, matches."""
    roles = np.zeros(sys.maxunicode + 1, np.uint8)
    for run in re.finditer(one + "+", _every_character().tobytes().decode("utf-32", "surrogatepass")):
        roles[run.start() : run.end()] = MAKES_WORD
    return roles


@functools.cache
def non_space_roles() -> Array:
    r"""Words are runs of `\S`."""
    return ~np.strings.isspace(_every_character()) * np.uint8(MAKES_WORD)
