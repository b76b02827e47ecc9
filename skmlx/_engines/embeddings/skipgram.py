"""Skip-gram with negative sampling.

The words of one window share their negative samples (Ji et al., 2016). The expected gradient is the usual one,
but each sampled row comes from memory, and changes hands between cores, once a window and not once a pair.
Threads update the vectors without locks, so only one thread gives the same vectors every time.
"""

from typing import Any

import numpy as np

from skmlx._engines.embeddings.corpus import BOUNDARY, Corpus
from skmlx._engines.embeddings.sampling import alias_table, draw_word, keep_probabilities, subsample
from skmlx._math.rows import prefetch_row
from skmlx._math.streams import below, draw
from skmlx._runtime.alignment import aligned_zeros
from skmlx._runtime.jit import Array, inline, kernel
from skmlx._runtime.simd import (
    convert,
    lane,
    lane_numbers,
    load,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    shuffle,
    splat,
    store,
    where,
)
from skmlx._runtime.threads import run_chunks

LANES = 8
_BLOCK = 6  # targets learnt at once: the true one and the usual five others
_CENTRES_PER_TASK = 8192


class SkipGram:
    """The vectors under training. Rows are padded to whole SIMD vectors with zeros, which stay zero."""

    def __init__(
        self,
        corpus: Corpus,
        counts: Array,
        row_of: Array,
        *,
        size: int,
        window: int,
        negative: int,
        exponent: float,
        sample: float,
        seed: int,
    ) -> None:
        self._corpus, self._row_of, self._negative = corpus, row_of, negative
        self._window, self._margin = window, min(window, corpus.longest_document)
        self._keep = keep_probabilities(counts, sample)
        powers = exponent * np.log(counts)
        self._noise = alias_table(np.exp(powers - powers.max()))
        self._rng = np.random.default_rng(seed)
        self._inputs, self._outputs = (aligned_zeros((len(counts), size + -size % LANES), np.float32) for _ in range(2))
        self.vectors = self._inputs[:, :size]
        self.vectors[:] = (2 * self._rng.random(self.vectors.shape, np.float32) - 1) / size

    def run_epoch(self, first_rate: float, last_rate: float, n_threads: int) -> None:
        """One pass over the corpus, with a learning rate that changes linearly."""
        margin, done = self._margin, 0
        slope = (last_rate - first_rate) / self._corpus.length
        # Each slab starts with the end of the one before, so that no window is cut.
        overlap = np.full(2 * margin, BOUNDARY, np.int32)
        for slab in self._corpus.slabs():
            words = np.full(len(slab) + 3 * margin, BOUNDARY, np.int32)
            words[: 2 * margin] = overlap
            keys = self._rng.integers(2**63, size=2).tolist()
            n_centres = subsample(slab, self._row_of, self._keep, keys[0], words[2 * margin :])
            overlap = words[n_centres:][: 2 * margin]
            rate, done = first_rate + slope * done, done + len(slab)
            if done == self._corpus.length:
                n_centres += margin
            rates = rate, slope * len(slab) / max(n_centres, 1)
            run_chunks(self._train, n_centres, _CENTRES_PER_TASK, n_threads, words, keys[1], rates)

    def _train(self, words: Array, key: int, rates: tuple[float, float], start: int, stop: int) -> None:
        model, targets = (self._inputs, self._outputs, self._noise), np.zeros((2, self._negative + _BLOCK), np.int64)
        _train(*model, words, self._window, self._margin, self._negative, key, *rates, targets, start, stop)


@inline
def _all(value: float) -> Any:
    return splat(np.float32(value), 8)


@inline
def _sigmoid(x: Any) -> Any:
    """To within 1e-4, from `exp(-x) = 2**whole * 2**fraction`."""
    power = minimum(maximum(x, _all(-30)), _all(30)) * _all(-1.442695) + _all(127)
    biased_whole = convert(power, np.int32)
    f = power - convert(biased_whole, np.float32)
    series = multiply_add(f, multiply_add(f, multiply_add(f, _all(0.0782), _all(0.2262)), _all(0.6956)), _all(1))
    return _all(1) / multiply_add(series, reinterpret(biased_whole * splat(np.int32(2**23), 8), np.float32), _all(1))


@inline
def _add_row(inputs: Any, outputs: Array, index: int, step: Any, total: Any) -> Any:
    """Move part of an output row towards `inputs`, and add what it was to the input's own move."""
    output = load(outputs, index, 8)
    store(outputs, index, multiply_add(step, inputs, output))
    return multiply_add(step, output, total)


@inline
def _pair_sums(a: Any, b: Any) -> Any:
    return shuffle(a, b, (0, 2, 8, 10, 4, 6, 12, 14)) + shuffle(a, b, (1, 3, 9, 11, 5, 7, 13, 15))


@inline
def _learn(inputs: Array, outputs: Array, word: int, targets: Array, first: int, truths: Any, rates: Any) -> None:
    """One step of logistic regression from `word` to six `targets`, whose sums all stay in registers."""
    width = inputs.shape[1]
    source = word * width
    a, b, c = targets[first] * width, targets[first + 1] * width, targets[first + 2] * width
    d, e, f = targets[first + 3] * width, targets[first + 4] * width, targets[first + 5] * width
    sa = sb = sc = sd = se = sf = _all(0)
    for k in range(0, width, LANES):
        x = load(inputs, source + k, 8)
        sa, sb = multiply_add(x, load(outputs, a + k, 8), sa), multiply_add(x, load(outputs, b + k, 8), sb)
        sc, sd = multiply_add(x, load(outputs, c + k, 8), sc), multiply_add(x, load(outputs, d + k, 8), sd)
        se, sf = multiply_add(x, load(outputs, e + k, 8), se), multiply_add(x, load(outputs, f + k, 8), sf)
    low, high = _pair_sums(_pair_sums(sa, sb), _pair_sums(sc, sd)), _pair_sums(_pair_sums(se, sf), _all(0))
    dots = shuffle(low, high, (0, 1, 2, 3, 8, 9, 10, 11)) + shuffle(low, high, (4, 5, 6, 7, 12, 13, 14, 15))
    steps = (truths - _sigmoid(dots)) * rates
    sa, sb, sc = splat(lane(steps, 0), 8), splat(lane(steps, 1), 8), splat(lane(steps, 2), 8)
    sd, se, sf = splat(lane(steps, 3), 8), splat(lane(steps, 4), 8), splat(lane(steps, 5), 8)
    for k in range(0, width, LANES):
        x = load(inputs, source + k, 8)
        moved = _add_row(x, outputs, b + k, sb, _add_row(x, outputs, a + k, sa, x))
        moved = _add_row(x, outputs, d + k, sd, _add_row(x, outputs, c + k, sc, moved))
        store(inputs, source + k, _add_row(x, outputs, f + k, sf, _add_row(x, outputs, e + k, se, moved)))


@inline
def _draw_targets(outputs: Array, noise: Array, centre: int, negative: int, key: Any, targets: Array) -> int:
    """Write the centre and then the noise words other than it, start to fetch their rows, and return their number."""
    targets[0], count = centre, 1
    for k in range(negative):
        targets[count] = draw_word(noise, key, k)
        count += targets[count] != centre
    for t in range(count):
        prefetch_row(outputs, targets[t], outputs.shape[1])
    for t in range(count, count + _BLOCK - 1):  # these fill the last block, and get no weight
        targets[t] = centre
    return count


@kernel
def _train(
    inputs: Array,
    outputs: Array,
    noise: Array,
    words: Array,
    window: int,
    margin: int,
    negative: int,
    key: int,
    first_rate: float,
    slope: float,
    targets: Array,
    start: int,
    stop: int,
) -> None:
    """Update `inputs` and `outputs` for the windows centred on `words[margin + start : margin + stop]`.

    The targets of each window are drawn, and their rows fetched, while the one before it is learnt.
    """
    n_upcoming, lanes = 0, lane_numbers(np.float32, 8)
    for i in range(start - 1, stop):
        centre, n_targets, n_upcoming = margin + i, n_upcoming, 0
        if i + 1 < stop and words[centre + 1] != BOUNDARY:
            stream = draw(key, 2 * i + 2)
            n_upcoming = _draw_targets(outputs, noise, words[centre + 1], negative, stream, targets[~i & 1])
            prefetch_row(inputs, words[centre + 1 + margin], inputs.shape[1])
        if not n_targets:
            continue
        reach = min(1 + below(key, 2 * i + 1, window), margin)
        left = right = centre
        while left > centre - reach and words[left - 1] != BOUNDARY:
            left -= 1
        while right < centre + reach and words[right + 1] != BOUNDARY:
            right += 1
        for j in range(left, right + 1):
            for first in range(0, 0 if j == centre else n_targets, _BLOCK):
                truths = where(lanes == _all(-first), _all(1), _all(0))
                rates = where(lanes < _all(n_targets - first), _all(first_rate + slope * i), _all(0))
                _learn(inputs, outputs, words[j], targets[i & 1], first, truths, rates)
