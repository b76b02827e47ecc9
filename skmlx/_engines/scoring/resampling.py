"""Resamples as weights: a row of bytes that says how often each example is drawn.

Resample r depends only on the key and on r. A count cannot reach 256 with fewer rows than that, and with more its
chance is below 1e-500.
"""

from collections.abc import Callable

import numpy as np

from skmlx._math.rows import Csr, row_entry, row_span
from skmlx._math.streams import below, draw
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_chunks

_WEIGHTS_PER_TASK = 2**19


def bootstrap(score: Callable[[Array], Array], n_rows: int, n_resamples: int, key: int, n_threads: int) -> Array:
    """`score(weights)` for draws of `n_rows` rows with replacement, block after block."""

    def run(start: int, stop: int) -> Array:
        weights = np.zeros((stop - start, n_rows), np.uint8)
        _draw_rows(key, start, weights)
        return score(weights)

    return np.concatenate(run_chunks(run, n_resamples, _block(n_rows), n_threads))


def swap(score: Callable[[Array], Array], n_rows: int, n_resamples: int, key: int, n_threads: int) -> Array:
    """Differences in score between two halves of `2 * n_rows` rows, after a coin toss for each pair i, n_rows + i."""

    def run(start: int, stop: int) -> Array:
        weights = np.empty((2, stop - start, 2 * n_rows), np.uint8)
        _toss_coins(key, start, weights)
        return score(weights[0]) - score(weights[1])

    return np.concatenate(run_chunks(run, n_resamples, _block(2 * n_rows), n_threads))


def _block(n_rows: int) -> int:
    return min(_WEIGHTS_PER_TASK // n_rows + 1, 2048)


def weighted_totals(weights: Array, quantities: Csr) -> Array:
    """`weights @ quantities.T`, where each row of the sparse matrix has a quantity's value for every example."""
    totals = np.empty((len(weights), quantities.shape[0]))
    _add_up(weights, quantities, totals)
    return totals


def weighted_auc(weights: Array, negatives: Array, positives: Array, lower: Array, not_higher: Array) -> Array:
    """`negatives` lists those rows by rising score. Each of `positives` outscores `lower` of them."""
    areas = np.empty(len(weights))
    _areas(weights, negatives, positives, lower, not_higher, np.zeros(len(negatives) + 1, np.int64), areas)
    return areas


@kernel
def _draw_rows(key: int, first: int, weights: Array) -> None:
    n_rows = weights.shape[1]
    for r in range(len(weights)):
        stream = draw(key, first + r)
        for i in range(n_rows):
            weights[r, np.uint64(below(stream, i, n_rows))] += 1


@kernel
def _toss_coins(key: int, first: int, weights: Array) -> None:
    n_rows = weights.shape[2] // 2
    for r in range(weights.shape[1]):
        stream, one, other = draw(key, first + r), weights[0, r], weights[1, r]
        for start in range(0, n_rows, 32):
            bits = np.uint32(draw(stream, start))
            for k in range(np.uint64(min(32, n_rows - start))):
                one[np.uint64(start) + k] = (bits >> np.uint32(k)) & np.uint32(1)
        for i in range(np.uint64(n_rows)):
            one[np.uint64(n_rows) + i] = one[i] ^ 1
        for i in range(len(other)):
            other[i] = one[i] ^ 1


@kernel(reorder=True)
def _add_up(weights: Array, quantities: Csr, totals: Array) -> None:
    for r in range(len(weights)):
        for q in range(totals.shape[1]):
            total = 0.0
            for position in row_span(quantities, q):
                i, value = row_entry(quantities, q, position)
                total += weights[r, i] * value
            totals[r, q] = total


@kernel
def _areas(
    weights: Array, negatives: Array, positives: Array, lower: Array, not_higher: Array, below_rank: Array, areas: Array
) -> None:
    for r in range(len(weights)):
        n_negative = n_positive = twice_the_wins = np.int64(0)
        for k in range(len(negatives)):
            n_negative += np.int64(weights[r, negatives[k]])
            below_rank[k + 1] = n_negative
        for k in range(len(positives)):
            weight = np.int64(weights[r, positives[k]])
            n_positive += weight
            twice_the_wins += weight * (below_rank[lower[k]] + below_rank[not_higher[k]])
        areas[r] = twice_the_wins / (2.0 * n_negative * n_positive)
