"""The best split of one feature, from its bins: int64 (2 * (n_bins + 1),), with missing values last."""

from typing import Any

import numpy as np

from skmlx._engines.boosting.formulas import (
    ABSENT,
    INDEX_MASK,
    beats,
    categories_to_try,
    category_key,
    split_rank,
    split_score,
)
from skmlx._engines.boosting.ordering import move_smallest_first, sort_into
from skmlx._engines.boosting.records import Record
from skmlx._math.elementary import ROUNDER, bits_of
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import trailing_zeros
from skmlx._runtime.jit import Array, helper, inline
from skmlx._runtime.on_demand import on_demand

_SLACK = 1 - 1e-9  # a bound and the score under it round differently
_CUT_OF_LANE = (0, 2, 1, 3)  # the order in which one instruction parts gradients from masses


@inline
def _to_floats(integers: Any, unit: float) -> Any:
    """`integers * unit`, for magnitudes below 2**51. AVX2 has no instruction for it."""
    biased = simd.reinterpret(integers + simd.splat(bits_of(ROUNDER * unit), 4), np.float64)
    return biased - simd.splat(ROUNDER * unit, 4)


@helper
def _running_sums(bins: Array, gradient: int, mass: int, sums: Array) -> int:
    """Write the sums up to each bin that has rows, starting from `gradient` and `mass`. Returns how many do."""
    running, end = simd.shuffle(simd.splat(gradient, 2), simd.splat(mass, 2), (0, 2)), 0
    for i in range((len(bins) >> 1) - 1):
        running += simd.load(bins, 2 * i, 2)
        simd.store(sums, end, running)
        end += 2 * (bins[2 * i + 1] != 0)
    return end >> 1


@inline
def _shrunk(gradients: Any, l1: Any) -> Any:
    return gradients - simd.minimum(simd.maximum(gradients, simd.splat(0.0, 4) - l1), l1)


@inline
def _bound_scores(
    rules: Record, node: Record, sums: Array, n_cuts: int, bounds: Array, l1: float, monotone: int
) -> float:
    """Write a bound on the score of each cut, and return the highest.

    The bound is the score without limits on weights, which can only lower it.
    """
    zero, l2, min_hessian = simd.splat(0.0, 4), simd.splat(rules.l2, 4), simd.splat(rules.min_hessian, 4)
    count_mask, too_few = simd.splat((1 << rules.count_bits) - 1, 4), simd.splat(rules.min_rows - 1, 4)
    too_many, count_bits = (simd.splat(node.mass, 4) & count_mask) - too_few, simd.splat(rules.count_bits, 4)
    gradient_unit, hessian_unit = rules.gradient_unit, rules.hessian_unit
    node_gradient = _to_floats(simd.splat(node.gradient, 4), gradient_unit)
    node_hessian = _to_floats(simd.splat(node.mass >> rules.count_bits, 4), hessian_unit)
    simd.store(sums, 2 * n_cuts, simd.splat(0, 8))  # lanes past the end have no rows, which rules them out
    highest = zero
    for i in range(0, n_cuts, 4):
        low, high = simd.load(sums, 2 * i, 4), simd.load(sums, 2 * i + 4, 4)
        masses = simd.shuffle(low, high, (1, 5, 3, 7))
        left_gradient = _to_floats(simd.shuffle(low, high, (0, 4, 2, 6)), gradient_unit)
        left_hessian = _to_floats(simd.shift_right(masses, count_bits), hessian_unit)
        right_gradient, right_hessian, count = (
            node_gradient - left_gradient,
            node_hessian - left_hessian,
            masses & count_mask,
        )
        allowed = (count > too_few) & (count < too_many) & (simd.minimum(left_hessian, right_hessian) >= min_hessian)
        left, right = left_hessian + l2, right_hessian + l2
        if l1:
            left_gradient, right_gradient = (
                _shrunk(left_gradient, simd.splat(l1, 4)),
                _shrunk(right_gradient, simd.splat(l1, 4)),
            )
        if monotone:  # weights out of order can at best be clipped to one value, which gains nothing
            allowed &= (left_gradient * right - right_gradient * left) * simd.splat(np.float64(monotone), 4) >= zero
        scores = simd.multiply_add(left_gradient * right, left_gradient, right_gradient * left * right_gradient) / (
            left * right
        )
        scores = simd.where(allowed, scores, zero)
        simd.store(bounds, i, scores)
        highest = simd.maximum(highest, scores)
    return simd.max_lanes(highest)


@on_demand
def _bound_constrained(rules: Record, node: Record, monotone: int, sums: Array, n_cuts: int, bounds: Array) -> float:
    # A little less L1, since a score that it nearly cancels has few right digits.
    return _bound_scores(rules, node, sums, n_cuts, bounds, rules.l1 * (1 - 1e-6), monotone)


@helper
def _best_cut(
    rules: Record, node: Record, feature: Record, scan: int, sums: Array, n_cuts: int, best: Record, bounds: Array
) -> int:
    """Which of the cuts with these `sums` on their left improves most on `best`, or -1 if none does.

    The caller then says which rows go left.
    """
    if rules.l1 or feature.monotone:
        floor = _bound_constrained(rules, node, feature.monotone, sums, n_cuts, bounds)
    else:
        floor = _bound_scores(rules, node, sums, n_cuts, bounds, 0.0, 0)
    winner = -1
    if floor <= best.score * _SLACK:
        return winner
    for _ in range(2):  # the most promising cut first: it usually leaves nothing else worth scoring exactly
        for i in range(0, n_cuts, 4):
            lanes = np.int64(simd.mask_bits(simd.load(bounds, i, 4) >= simd.splat(floor, 4)))
            while lanes:
                cut = i + _CUT_OF_LANE[trailing_zeros(lanes)]
                gradient, mass, rank = sums[2 * cut], sums[2 * cut + 1], split_rank(feature, scan, cut)
                score = split_score(rules, node, feature.monotone, gradient, mass)
                if beats(score, rank, best.score, best.rank):
                    best.score, best.rank, best.left_gradient, best.left_mass, winner = score, rank, gradient, mass, cut
                lanes &= lanes - 1
        floor = best.score * _SLACK
    return winner


@helper
def search_numbers(
    rules: Record, node: Record, feature: Record, bins: Array, best: Record, sums: Array, bounds: Array
) -> bool:
    """Improve on `best` if the feature can, and return whether it did. `sums` and `bounds` are scratch."""
    missing_gradient, missing_mass, improved = bins[2 * feature.n_bins], bins[2 * feature.n_bins + 1], False
    for missing_left in range(2 if missing_mass else 1):
        n_cuts = _running_sums(bins, missing_left * missing_gradient, missing_left * missing_mass, sums)
        if _best_cut(rules, node, feature, missing_left, sums, n_cuts, best, bounds) >= 0:
            best.missing_right, improved = 1 - missing_left, True
    return improved


@inline
def last_bin_on_left(feature: Record, bins: Array, split: Record) -> int:
    """The search skips empty bins without counting them. This finds the winner's place again."""
    bin_, mass = 0, bins[1] + (0 if split.missing_right else bins[2 * feature.n_bins + 1])
    while mass < split.left_mass:
        bin_ += 1
        mass += bins[2 * bin_ + 1]
    return bin_


@on_demand
def search_categories(
    rules: Record, node: Record, feature: Record, bins: Array, best: Record, scratch: Array, bounds: Array
) -> bool:
    """As `search_numbers`. Sorted by their mean gradient, the best set of categories is a run from either end."""
    n_filled, n_present, improved = 0, 0, False
    for category in range(feature.n_bins + 1):  # missing is a category too
        scratch[np.uint64(n_filled)] = category
        n_filled += bins[2 * category + 1] != 0
    for i in range(n_filled):
        category = scratch[i] & INDEX_MASK
        key = category_key(rules, node, bins[2 * category], bins[2 * category + 1], category)
        scratch[np.uint64(n_present)] = key
        n_present += key != ABSENT
    keys, ordered, sums = scratch[:n_present], scratch[n_present:], scratch[2 * n_present :]
    one_hot = feature.n_bins < rules.one_hot_below

    for from_top in range(1 if one_hot else 2):
        n_tried = n_present if one_hot else categories_to_try(rules, n_present, from_top)
        move_smallest_first(keys, n_present - n_tried if from_top else n_tried)
        sort_into(keys[n_present - n_tried :] if from_top else keys[:n_tried], ordered)
        gradient = mass = 0
        for step in range(n_tried):
            category = ordered[n_tried - 1 - step if from_top else step] & INDEX_MASK
            gradient = (0 if one_hot else gradient) + bins[2 * category]
            mass = (0 if one_hot else mass) + bins[2 * category + 1]
            sums[2 * step], sums[2 * step + 1] = gradient, mass
        winner = _best_cut(rules, node, feature, from_top, sums, n_tried, best, bounds)
        if winner >= 0:
            key = ordered[n_tried - 1 - winner if from_top else winner]
            best.low_key = key if one_hot or from_top else ordered[0]
            best.high_key, improved = ordered[n_tried - 1] if from_top else key, True
    return improved
