"""Ranks, and the pairs of rows on whose order two vectors agree."""

import math

import numpy as np

from skmlx._runtime import simd
from skmlx._runtime.jit import Array, kernel

_LANES = np.arange(8)


def _ties(values: Array) -> tuple[Array, Array]:
    """The rising order, and the bounds of its runs of equal values. NumPy's vectorised sort is not a stable one."""
    order = np.argsort(values)
    rising = values[order]
    return order, np.flatnonzero(np.concatenate([[True], rising[1:] != rising[:-1], [True]]))


def mean_ranks(values: Array) -> Array:
    """Ranks from 1. Ties get their mean."""
    order, bounds = _ties(values)
    ranks = np.empty(len(values))
    ranks[order] = np.repeat((bounds[:-1] + bounds[1:] + 1) / 2, np.diff(bounds))
    return ranks


def tau_b(x: Array, y: Array) -> float:
    """Kendall's, for two vectors that vary."""
    (x_order, x_bounds), (y_order, y_bounds) = _ties(x), _ties(y)
    ranks, n_ranks = np.empty(len(y), np.int64), len(y_bounds) - 1
    y_untied = _number_runs(y_order, y_bounds, ranks)
    counters = np.zeros(n_ranks + n_ranks // 7 + 256, np.int64)
    balance, x_untied = _compare_pairs(ranks[x_order], x_bounds, np.zeros(n_ranks, np.int64), counters)
    return min(max(balance / math.sqrt(x_untied * y_untied), -1.0), 1.0)


@kernel
def _number_runs(order: Array, bounds: Array, ranks: Array) -> int:
    """Write each row's run to `ranks`. Return how many pairs of rows are in different runs."""
    untied = 0
    for run in range(len(bounds) - 1):
        untied += bounds[run] * (bounds[run + 1] - bounds[run])
        for i in range(bounds[run], bounds[run + 1]):
            ranks[np.uint64(order[np.uint64(i)])] = run
    return untied


@kernel
def _compare_pairs(ranks: Array, bounds: Array, seen: Array, counters: Array) -> tuple[int, int]:
    """Of the pairs in different runs: how many more have rising ranks than falling ones, and how many there are.

    `seen` counts the earlier runs' rows by rank. `counters` is a tree over the ranks' octal digits, in which a node
    counts those under its lower siblings. So a level takes one load to read, and one vector addition to update.
    """
    lanes, ones, zeros = simd.load(_LANES, 0, 8), simd.splat(np.int64(1), 8), simd.splat(np.int64(0), 8)
    balance = untied = 0
    for run in range(len(bounds) - 1):
        start, stop = bounds[run], bounds[run + 1]
        untied += start * (stop - start)
        for rank in ranks[start:stop]:
            lower, level, prefix, size = 0, 0, rank, len(seen)
            while size:
                lower += counters[np.uint64(level + prefix)]
                level, prefix, size = level + (size | 7) + 1, prefix >> 3, size >> 3
            balance += lower - (start - lower - seen[np.uint64(rank)])
        for rank in ranks[start:stop]:
            seen[np.uint64(rank)] += 1
            level, prefix, size = 0, rank, len(seen)
            while size:
                at, is_higher = level + (prefix & ~7), lanes > simd.splat(prefix & 7, 8)
                simd.add_to(counters, at, simd.where(is_higher, ones, zeros))
                level, prefix, size = level + (size | 7) + 1, prefix >> 3, size >> 3
    return balance, untied
