"""The two random choices of word2vec: which tokens to train on, and which words to contrast them with."""

from typing import Any

import numpy as np

from skmlx._engines.embeddings.corpus import BOUNDARY
from skmlx._math.streams import draw, uniform
from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, inline, kernel


def keep_probabilities(counts: Array, sample: float) -> Array:
    """The rule of the original word2vec program, which gensim shares."""
    if not sample:
        return np.ones(len(counts))
    rarity = sample * counts.sum() / counts
    return np.minimum(np.sqrt(rarity) + rarity, 1)


@kernel
def subsample(numbers: Array, row_of: Array, keep: Array, key: int, out: Array) -> int:
    """Write the rows of the tokens that are kept, and the boundaries, to `out`. Return how many they are."""
    count = 0
    for i in range(len(numbers)):
        if numbers[i] == BOUNDARY:
            out[count] = BOUNDARY
            count += 1
        else:
            row = row_of[numbers[i]]
            out[count] = row
            count += (row >= 0) & (uniform(key, i) < keep[row])
    return count


def alias_table(weights: Array) -> Array:
    """Walker's table: for each word, the 32-bit chance that a draw of it stands, and the word taken otherwise."""
    shares = weights * (len(weights) / weights.sum())
    aliases = np.arange(len(weights))
    _pair_up(shares, np.argsort(shares, kind="stable"), aliases)
    return np.column_stack([np.clip(shares * 2.0**32, 0, 2.0**32 - 1), aliases]).astype(np.uint32)


@kernel
def _pair_up(shares: Array, rising: Array, aliases: Array) -> None:
    """Top up each share below 1 from the greatest one left. A donor that falls below 1 is topped up next."""
    low, high = 0, len(rising) - 1
    while low < high:
        if shares[rising[high]] < 1:
            poor = rising[high]
            high -= 1
        else:
            poor = rising[low]
            low += 1
        aliases[poor] = rising[high]
        shares[rising[high]] -= 1 - shares[poor]


@inline
def draw_word(table: Array, key: Any, index: int) -> Any:
    bits = draw(key, index)
    word = ((bits >> np.uint64(32)) * np.uint64(len(table))) >> np.uint64(32)
    return select(np.uint32(bits) < table[word, 0], np.int64(word), np.int64(table[word, 1]))
