"""Judge cuts. A cut parts a node into a prefix, the items up to some key, and the rest.

A prefix of weight w in a node of weight W, whose sums are a distance d from w times the node's shares, gains
d² W / (w (W - w)) in Gini impurity or squared error. With each lane divided by its share, the same expression is
Pearson's chi-square, which is never below the gain in entropy or Poisson deviance. So it screens cuts for all four.
"""

import math
from typing import Any

import numpy as np
from numba import uint64

from skmlx._engines.exact.sorting import ITEM
from skmlx._engines.exact.state import (
    COUNT,
    ENTROPY,
    HEAD,
    METRIC,
    POISSON,
    REACH,
    SHARE,
    SUM,
    TOTAL,
    WEIGHT,
    Record,
)
from skmlx._math.elementary import bits_of
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, helper, inline


@inline
def tolerance(search: Record) -> float:
    """Gains this close are ties, which go to the first trial and then to the lowest cut, whatever the rounding."""
    return search.gain * 2.0**-38 + search.ceiling * 2.0**-48


@inline
def is_allowed(search: Record, count: float, weight: float) -> bool:
    lighter = min(weight, search.weight - weight)
    return (count >= search.min_rows) & (count <= search.most_rows) & (lighter >= search.min_weight)


@inline
def is_hopeless(search: Record, n_items: int) -> bool:
    """Whether no prefix of so few items can beat the best cut, even if all are the heaviest and the steepest."""
    weight = n_items * search.heaviest
    return weight * search.weight * (1 + 2.0**-20) < search.gain * search.gentlest**2 * (search.weight - weight)


@inline
def are_hopeless(search: Record, items: Array, which: Array, m: int) -> bool:
    """As `is_hopeless`, for known items. By Cauchy and Schwarz, d² / w is at most their sum of reach² / weight."""
    weight = most = 0.0
    for i in range(m):
        item = simd.load(items, which[i] * search.stride, 4)
        weight += simd.lane(item, WEIGHT)
        most += simd.lane(item, REACH) * simd.lane(item, REACH) / simd.lane(item, WEIGHT)
    return most * search.weight * (1 + 2.0**-20) < search.gain * (search.weight - weight)


@inline
def offer(search: Record, gain: float, count: int, cut: int, prefix_value: float, rest_value: float) -> None:
    """Keep a cut if it is the best yet and obeys the monotonic constraints. The values are in the sums' units."""
    if not gain >= search.bar:
        return
    order = 2 * search.n_rows - count if search.flipped else count
    if search.best_trial == search.trial and order >= search.best_order and gain <= search.gain + tolerance(search):
        return
    if search.direction:
        if (rest_value - prefix_value) * (-search.direction if search.flipped else search.direction) < 0:
            return
        least = search.centre + min(prefix_value, rest_value) * search.value_unit
        most = search.centre + max(prefix_value, rest_value) * search.value_unit
        if least < search.lower or most > search.upper:
            return
        search.pivot = least / 2 + most / 2
    search.gain, search.best_trial, search.best_flipped = gain, search.trial, search.flipped
    search.best_cut, search.best_order, search.best_count = cut, order, count
    search.bar = gain - tolerance(search)


@inline
def _surprise(seen: float, expected: float) -> float:
    return seen * math.log1p((seen - expected) / expected) - (seen - expected) if seen > 0 else expected


@helper
def _log_gain(search: Record, whole: Array, cells: Array, at: int) -> float:
    weight, gain = cells[at + WEIGHT], 0.0
    rest = search.weight - weight
    for lane in range(search.first_sum, search.stop_sum):
        part, total, share = cells[at + lane], whole[TOTAL, lane], whole[SHARE, lane]
        if search.criterion == POISSON and total > 0 and not 0 < part < total:
            return -np.inf  # a child would predict zero
        gain += _surprise(part, share * weight) + _surprise(total - part, share * rest)
        if search.criterion == ENTROPY and lane == SUM:  # the other of two classes
            share = (search.weight - total) / search.weight
            gain += _surprise(weight - part, share * weight) + _surprise(rest - (total - part), share * rest)
    return max(gain, 0.0)


@inline
def excess_of(head: Any, node_weight: float, node_sum: float, share: float) -> float:
    """How far a prefix's one sum is from its share, up to sign. It is taken on the lighter side of the cut: on the
    heavier, rounding would swamp a light side's gain, and make it depend on which side is the prefix.
    """
    weight, part = simd.lane(head, WEIGHT), simd.lane(head, SUM)
    is_heavier = weight + weight > node_weight
    return select(is_heavier, node_sum - part, part) - share * min(weight, node_weight - weight)


@inline
def squared_distance(search: Record, whole: Array, head: Any, cells: Array, at: int) -> float:
    """d² for the cell at `at`, whose first lanes are `head`."""
    if search.width == HEAD:
        excess = excess_of(head, search.weight, whole[TOTAL, SUM], whole[SHARE, SUM])
        return whole[METRIC, SUM] * excess * excess
    weight = simd.lane(head, WEIGHT)
    is_heavier = 1.0 if weight + weight > search.weight else 0.0
    squares, weights = simd.splat(0.0, 4), simd.splat(weight - is_heavier * search.weight, 4)
    for block in range(1, search.width >> 2):
        shares = simd.load(whole, SHARE * whole.shape[1] + 4 * block, 4)
        totals = simd.load(whole, TOTAL * whole.shape[1] + 4 * block, 4) * simd.splat(is_heavier, 4)
        excesses = (simd.load(cells, at + 4 * block, 4) - totals) - shares * weights
        squares += simd.load(whole, METRIC * whole.shape[1] + 4 * block, 4) * excesses * excesses
    return simd.sum_lanes(squares)


@helper
def consider(search: Record, whole: Array, cells: Array, at: int, cut: int) -> None:
    """Offer the cut whose prefix is the cell at `at`."""
    head = simd.load(cells, at, 4)
    count, weight, part = simd.lane(head, COUNT), simd.lane(head, WEIGHT), simd.lane(head, SUM)
    rest = search.weight - weight
    gain = squared_distance(search, whole, head, cells, at) * search.weight / (weight * rest)
    if (gain >= search.bar) & is_allowed(search, count, weight):
        if search.criterion == ENTROPY or search.criterion == POISSON:
            gain = _log_gain(search, whole, cells, at)
        offer(search, gain, int(count), cut, part / weight, (whole[TOTAL, SUM] - part) / rest)


@helper
def try_window(
    search: Record,
    whole: Array,
    items: Array,
    cells: Array,
    keys: Array,
    which: Array,
    m: int,
    low: int,
    high: int,
    cut: int,
) -> None:
    """Consider the one cut whose prefix is the items with keys in [low, high]."""
    stride, blank = search.stride, len(items) - HEAD
    this = other = simd.splat(0.0, 4)
    for i in range(m):
        item = select(uint64(keys[i] - low) <= uint64(high - low), which[i] * stride, blank)
        this, other = other, this + simd.load(items, item, 4)
    simd.store(cells, 0, this + other)
    if stride > HEAD:
        width = search.width
        for lane in range(HEAD, 3 * width):
            cells[uint64(lane)] = 0.0
        for i in range(m):  # items outside the window go to a spare cell
            at = 2 * width * (uint64(keys[i] - low) > uint64(high - low))
            add_amounts(items, which[i] * stride, stride, cells, at)
    consider(search, whole, cells, 0, cut)


@inline
def add_amounts(items: Array, item: int, stride: int, cells: Array, at: int) -> None:
    """Add an item that has several sums to the lanes after a cell's head."""
    cells[uint64(at + bits_of(items[uint64(item + HEAD)]))] += items[uint64(item + HEAD + 1)]
    pair = item + HEAD + 2
    while pair < item + stride:
        cells[uint64(at + bits_of(items[uint64(pair)]))] += items[uint64(pair + 1)]
        pair += 2


@helper
def scan_sorted(
    search: Record, whole: Array, items: Array, cells: Array, before: int, pairs: Array, start: int, stop: int
) -> None:
    """Consider a cut after each key of the sorted `pairs[start:stop]`, which follow the items in the cell `before`."""
    head, total, stride = simd.load(cells, before, 4), search.weight, search.stride
    bar = search.bar / total
    if stride == HEAD:
        node_sum, share, metric = whole[TOTAL, SUM], whole[SHARE, SUM], whole[METRIC, SUM]
        for i in range(start, stop):
            pair = pairs[uint64(i)]
            head += simd.load(items, HEAD * (pair & ITEM), 4)
            weight, excess = simd.lane(head, WEIGHT), excess_of(head, total, node_sum, share)
            is_cut = pair >> 32 != pairs[uint64(i + 1)] >> 32
            if is_cut & (metric * excess * excess >= bar * weight * (total - weight)):
                simd.store(cells, 0, head)
                consider(search, whole, cells, 0, pair >> 32)
                bar = search.bar / total
        return

    # Expanded, d² takes constant time to update however many lanes there are. It then cancels, so it only screens.
    squares = cross = shares = 0.0
    for lane in range(HEAD, search.width):
        cells[lane] = part = cells[uint64(before + lane)]
        metric, share = whole[METRIC, lane], whole[SHARE, lane]
        squares += metric * part * part
        cross, shares = cross + metric * share * part, shares + metric * share * share
    rounding, largest = 2.0**-48 * (stop - start + search.width) * stride, squares
    for i in range(start, stop):
        pair = pairs[uint64(i)]
        item = stride * (pair & ITEM)
        head += simd.load(items, item, 4)
        at = item + HEAD
        while at < item + stride:
            lane, amount = uint64(bits_of(items[uint64(at)])), items[uint64(at + 1)]
            part, scaled = cells[lane], whole[METRIC, lane] * amount
            cells[lane] = part + amount
            squares, cross = squares + scaled * (2.0 * part + amount), cross + scaled * whole[SHARE, lane]
            at += 2
        weight, largest = simd.lane(head, WEIGHT), max(largest, squares)
        expected = weight * weight * shares
        distance = squares - 2.0 * weight * cross + expected + rounding * (largest + expected)
        if (pair >> 32 != pairs[uint64(i + 1)] >> 32) & (distance >= bar * weight * (total - weight)):
            simd.store(cells, 0, head)
            consider(search, whole, cells, 0, pair >> 32)
            bar = search.bar / total
