"""Token patterns that are a run of one class of characters, which a table can follow in place of Python's `re`."""

import functools
import re

import numpy as np

from skmlx._engines.text.characters import SPOILS_WORD, roles_of_class, word_roles
from skmlx._engines.text.cutting import Cutter, words

_RUN = re.compile(
    r"""(?:\(\?u\))? (?P<opens>\\b)?
    (?P<run> (?P<one> \\[wWsSdD] | \[ \^?+ \]?+ (?: \\. | [^\]\\] )* \] ) (?P=one)* )
    (?: \+ | \{ (?P<fewest> [1-9]\d? ) ,\} ) (?P<closes>\\b)?""",
    re.VERBOSE,
)


@functools.lru_cache(8)
def run_cutter(pattern: str, keep_marks: bool) -> Cutter | None:
    """What finds the matches of such a pattern, or None for any other. `keep_marks` is as in `word_roles`."""
    if not (parts := _RUN.fullmatch(pattern)):
        return None
    min_length = len(parts["run"]) // len(parts["one"]) - 1 + int(parts["fewest"] or 1)
    if parts["one"] == r"\w":  # whose runs start and end at boundaries anyway
        return functools.partial(words, roles=word_roles(keep_marks=keep_marks), min_length=min_length)
    roles = roles_of_class(parts["one"])
    if parts["opens"] or parts["closes"]:
        any_word = word_roles(keep_marks=False)
        if not (parts["opens"] and parts["closes"]) or (roles > any_word).any():
            return None
        roles = np.where(roles < any_word, SPOILS_WORD, roles)
    return functools.partial(words, roles=roles, min_length=min_length)
