"""Bootstrap samples. A seed draws the rows that it does in scikit-learn, so tools that work out a tree's sample from
its `random_state` stay right.
"""

import numpy as np
from numba import uint32, uint64

from skmlx._runtime.intrinsics import leading_zeros
from skmlx._runtime.jit import Array, inline, kernel

_WORDS, _LAG = 624, 397
_COUNTS_A_BATCH = 2**16


@inline
def _twisted(first: int, second: int, lagged: int) -> int:
    joined = uint32(first & 0x80000000 | second & 0x7FFFFFFF)
    return uint32(lagged ^ joined >> 1 ^ -(joined & 1) & 0x9908B0DF)


@inline
def _tempered(word: int) -> int:
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18


@kernel
def _count_even_draws(seeds: Array, n_draws: int, words: Array, counts: Array) -> None:
    """Add the draws of `RandomState(seed).randint` to each seed's row of `counts`. `words` is scratch for two states.

    This is the Mersenne Twister of Matsumoto and Nishimura. NumPy's holds the GIL for longer than a small tree grows.
    """
    n_rows = counts.shape[1]
    mask = (1 << 64 - leading_zeros(uint64(n_rows - 1 | 1))) - 1
    for tree in range(len(seeds)):
        word, n_left = seeds[tree] & 0xFFFFFFFF, n_draws
        for i in range(_WORDS):
            words[i], word = word, 1812433253 * (word ^ word >> 30) + i + 1 & 0xFFFFFFFF
        while n_left:
            for i in range(_WORDS):
                words[_WORDS + i] = _twisted(words[i], words[i + 1], words[i + _LAG])
            for i in range(_WORDS):
                words[i] = words[_WORDS + i]
                row = _tempered(np.int64(words[i])) & mask
                is_kept = (row < n_rows) & (n_left > 0)
                counts[tree, uint64(row >> (row >= n_rows))] += is_kept  # a refused draw adds nothing, in bounds
                n_left -= is_kept


class Bootstrap:
    """Draws `n_draws` of `n_rows` rows by weight."""

    def __init__(self, n_rows: int, n_draws: int, weights: Array | None) -> None:
        self._n_rows, self._n_draws, self._below = n_rows, n_draws, None
        if weights is not None:
            self._below = np.cumsum(weights / weights.sum())
            self._below /= self._below[-1]

    def rows(self, seed: int) -> Array:
        stream = np.random.RandomState(seed)
        if self._below is None:
            return stream.randint(0, self._n_rows, self._n_draws)
        return self._below.searchsorted(stream.random_sample(self._n_draws), "right")

    def counts(self, seeds: Array) -> Array:
        """How often each seed draws each row, as floats."""
        counts = np.zeros((len(seeds), self._n_rows))
        if self._below is None:
            _count_even_draws(seeds.astype(np.int64), self._n_draws, np.empty(2 * _WORDS, np.uint32), counts)
            return counts
        stream = np.random.RandomState(0)
        for seed, own in zip(seeds.tolist(), counts, strict=True):
            stream.seed(seed)
            points = np.sort(stream.random_sample(self._n_draws))  # which makes the search much faster
            own += np.bincount(self._below.searchsorted(points, "right"), minlength=self._n_rows)
        return counts

    def left_out(self, seeds: Array) -> Array:
        """Whether each seed fails to draw each row."""
        batches = np.array_split(seeds, min(1 + len(seeds) * self._n_rows // _COUNTS_A_BATCH, len(seeds)))
        return np.concatenate([self.counts(batch) == 0 for batch in batches])
