"""Weighted quantiles of groups of values: the minimisers of the pinball loss, and the midpoint where many are."""

import math
from typing import NamedTuple

import numpy as np

from skmlx._math.keys import HIGHEST, LOWEST, floats_of, key_of
from skmlx._runtime.jit import Array, helper, kernel
from skmlx._runtime.remote import Remote, merged

_SLACK = 1e-12  # of a group's weight: sums this close count as equal, whatever the order that they were made in
_BUCKET_BITS = 8


class Groups(NamedTuple):
    values: Array  # float64, one group after another
    weights: Array  # float64, positive
    start: Array  # int64 (n_groups + 1,)


@helper(reorder=True)
def _weigh(values: Array, weights: Array, pivot: float) -> tuple[float, float]:
    """The weight below the pivot, and at it."""
    below = equal = 0.0
    for i in range(len(values)):
        below += weights[i] * (values[i] < pivot)
        equal += weights[i] * (values[i] == pivot)
    return below, equal


@helper
def _keep_side(values: Array, weights: Array, pivot: float, sign: float) -> int:
    """Copy the values above the pivot to the front, or with a `sign` of -1 those below, and return how many."""
    n_kept = 0
    for i in range(len(values)):
        value = values[i]
        values[np.uint64(n_kept)], weights[np.uint64(n_kept)] = value, weights[i]
        n_kept += sign * value > sign * pivot
    return n_kept


@helper
def _quickselect(values: Array, weights: Array, wanted: float, slack: float) -> float:
    n_left, above = len(values), np.inf
    while True:
        pivot = values[n_left >> 1]
        if not math.isfinite(pivot):  # the fit has diverged, which the driver reports
            return pivot
        below, equal = _weigh(values[:n_left], weights, pivot)
        is_lower = (below > 0) & (below >= wanted - slack)
        n_left = _keep_side(values[:n_left], weights, pivot, -1.0 if is_lower else 1.0)
        if is_lower:
            above = pivot
            continue
        wanted -= below + equal
        if wanted <= slack or n_left == 0:
            for i in range(n_left):
                above = min(above, values[i])
            return pivot / 2 + above / 2 if wanted >= -slack and above < np.inf else pivot


@kernel
def _select(groups: Groups, level: float, found: Array) -> None:
    for group in range(len(found)):
        own, total = slice(groups.start[group], groups.start[group + 1]), 0.0
        for weight in groups.weights[own]:
            total += weight
        if total:
            found[group] = _quickselect(groups.values[own], groups.weights[own], level * total, _SLACK * total)


class _Buckets(NamedTuple):
    """Each (n_groups, 2**_BUCKET_BITS)."""

    weights: Array
    lowest_keys: Array
    highest_keys: Array


@kernel
def _fill_buckets(groups: Groups, lows: Array, highs: Array, shifts: Array, buckets: _Buckets) -> None:
    for group in range(len(lows)):
        low, high, shift = lows[group], highs[group], np.uint64(shifts[group])
        for i in range(groups.start[group], groups.start[group + 1]):
            key = key_of(groups.values[i])
            if (low <= key) & (key <= high):
                bucket = np.uint64(key) - np.uint64(low) >> shift
                buckets.weights[group, bucket] += groups.weights[i]
                buckets.lowest_keys[group, bucket] = min(buckets.lowest_keys[group, bucket], key)
                buckets.highest_keys[group, bucket] = max(buckets.highest_keys[group, bucket], key)


def _buckets(groups: Groups, lows: Array, highs: Array) -> _Buckets:
    shape = len(lows), 2**_BUCKET_BITS
    widths = ((high - low).bit_length() for low, high in zip(lows.tolist(), highs.tolist(), strict=True))
    buckets = _Buckets(np.zeros(shape), np.full(shape, HIGHEST), np.full(shape, LOWEST))
    _fill_buckets(groups, lows, highs, np.maximum(np.fromiter(widths, np.int64) - _BUCKET_BITS, 0), buckets)
    return buckets


def _both(a: _Buckets, b: _Buckets) -> _Buckets:
    return _Buckets(a[0] + b[0], np.minimum(a[1], b[1]), np.maximum(a[2], b[2]))


def _narrow_down(groups: Remote, n_groups: int, level: float) -> Array:
    """Find the bucket that holds each quantile, and cut that into buckets, until it holds one value."""
    lows, highs, above = np.full(n_groups, LOWEST), np.full(n_groups, HIGHEST), np.full(n_groups, HIGHEST)
    each_group, places, wanted = np.arange(n_groups), np.arange(2**_BUCKET_BITS), None
    while (lows < highs).any():
        weights, lowest, highest = merged(_both, _buckets, groups, lows, highs)
        through = weights.cumsum(axis=1)
        if wanted is None:
            wanted, slack = level * through[:, -1], _SLACK * through[:, -1]
        reaches = (weights > 0) & (through >= np.minimum(wanted - slack, through[:, -1])[:, None])
        chosen = reaches.argmax(axis=1)
        above = np.minimum(above, np.where(places > chosen[:, None], lowest, HIGHEST).min(axis=1))
        lows, highs, own = lowest[each_group, chosen], highest[each_group, chosen], weights[each_group, chosen]
        wanted = wanted - (through[each_group, chosen] - own)
    assert wanted is not None
    is_between = (wanted - own >= -slack) & (floats_of(above) < np.inf)
    return np.where(is_between, floats_of(lows) / 2 + floats_of(above) / 2, floats_of(lows))


def quantiles(groups: Groups | Remote, n_groups: int, level: float) -> Array:
    """NaN for an empty group. Local groups are used up."""
    if isinstance(groups, Remote):
        return _narrow_down(groups, n_groups, level)
    _select(groups, float(level), found := np.full(n_groups, np.nan))
    return found
