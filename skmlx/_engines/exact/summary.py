"""A node's value and impurity, and the items that its search adds up.

`targets` is (n_outputs, n_rows). Classes are numbered on from one output to the next, as the columns of `value` are.
"""

import math

import numpy as np
from numba import uint64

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
from skmlx._math.elementary import bits_of, float_from
from skmlx._runtime.jit import Array, helper, inline

_LN2 = math.log(2)


@inline
def _scale_for(total: float) -> float:
    """The power of two that takes `total` to between 2**50 and 2**51."""
    return float_from(min(2046 + 50 - (bits_of(total) >> 52), 2046) << 52)


@inline
def _whole_weight(scaled: float) -> float:
    return max(np.rint(scaled), 1.0)


@helper
def _open_lanes(search: Record, whole: Array, n_outputs: int, n_sums: int) -> None:
    search.first_sum, search.stride = (SUM, HEAD) if n_sums == 1 else (HEAD, HEAD + 2 * n_outputs)
    search.stop_sum = search.first_sum + n_sums
    search.width = search.stop_sum + 3 & -4
    for lane in range(search.width):
        whole[TOTAL, lane] = whole[SHARE, lane] = whole[METRIC, lane] = 0.0


@helper
def summarise_classes(
    search: Record,
    node: Record,
    value: Array,
    rows: Array,
    targets: Array,
    weights: Array,
    may_split: bool,
    items: Array,
    whole: Array,
    tally: Array,
) -> bool:
    """Write `value` and the node's weight and impurity. If it is to be searched, prepare for that and return True."""
    n, n_outputs, is_entropy = len(rows), len(targets), search.criterion == ENTROPY
    for k in range(len(value)):
        tally[0, k] = tally[1, k] = 0.0
    this = other = 0.0
    for output in range(n_outputs):
        this = other = 0.0
        for i in range(n):  # two sums by turns, so that a run of one class does not wait on itself
            weight = weights[rows[i]]
            tally[i & 1, uint64(np.int64(targets[output, rows[i]]))] += weight
            this, other = other, this + weight
    node.weight = this + other
    n_present, last, impurity, squares = 0, 0, 0.0, 0.0
    for k in range(len(value)):
        value[k] = share = (tally[0, k] + tally[1, k]) / node.weight
        if share > 0:
            impurity += -share * math.log(share) if is_entropy else share * (1.0 - share)
            tally[2, k], n_present, last, squares = HEAD + n_present, n_present + 1, k, squares + share * share
    node.impurity = impurity / n_outputs / (_LN2 if is_entropy else 1.0) + 0.0
    if n_present == n_outputs or not may_split:
        return False

    is_binary = n_present == 2
    _open_lanes(search, whole, n_outputs, 1 if is_binary else n_present)
    search.weight_scale = scale = _scale_for(node.weight)
    stride, steepest = search.stride, 0.0
    for k in range(len(value)):  # each class's distance from the node's shares
        if value[k] > 0:
            distance = 1.0 / value[k] - 1.0 if is_entropy else 1.0 - 2.0 * value[k] + min(squares, 1.0)
            tally[0, k] = math.sqrt(distance + 1e-15)
            steepest = max(steepest, tally[0, k])
        else:  # its share may have underflowed
            tally[0, k], tally[2, k] = 0.0, HEAD
    total = positive = 0.0
    for i in range(n):
        weight, k = _whole_weight(weights[rows[i]] * scale), int(targets[0, rows[i]])
        at, amount = uint64(i * stride), weight * (k == last)
        items[at + uint64(COUNT)], items[at + uint64(WEIGHT)] = 1.0, weight
        items[at + uint64(REACH)], items[at + uint64(SUM)] = weight * tally[0, uint64(k)], amount
        total, positive = total + weight, positive + amount
    if is_binary:
        whole[TOTAL, SUM], whole[SHARE, SUM] = positive, positive / total
        whole[METRIC, SUM] = total / positive + total / (total - positive) if is_entropy else 2.0
    else:
        for output in range(n_outputs):
            for i in range(n):
                at, k = i * stride, int(targets[output, rows[i]])
                weight, lane = items[uint64(at + WEIGHT)], tally[2, uint64(k)]
                items[uint64(at + HEAD + 2 * output)], items[uint64(at + HEAD + 2 * output + 1)] = lane, weight
                whole[TOTAL, uint64(np.int64(lane))] += weight
                if output:
                    items[uint64(at + REACH)] += weight * tally[0, uint64(k)]
        for lane in range(HEAD, search.stop_sum):
            whole[SHARE, lane] = whole[TOTAL, lane] / total
            whole[METRIC, lane] = total / whole[TOTAL, lane] if is_entropy else 1.0
    search.weight, search.gentlest, search.ceiling = total, 1.0 / (steepest * n_outputs), impurity * total
    search.gain_unit, search.centre, search.value_unit = 1.0 / scale / (_LN2 if is_entropy else 1.0), 0.0, 1.0
    return True


@inline
def amount_offset(n_outputs: int, output: int) -> int:
    """Where an item holds its amount for a numeric output."""
    return SUM if n_outputs == 1 else HEAD + 2 * output + 1


@helper
def summarise_numbers(
    search: Record,
    node: Record,
    value: Array,
    rows: Array,
    targets: Array,
    weights: Array,
    may_split: bool,
    items: Array,
    whole: Array,
) -> bool:
    """As `summarise_classes`. Sums are of deviations from the mean, so that an offset costs no precision."""
    n, n_outputs, is_poisson = len(rows), len(targets), search.criterion == POISSON
    impurity = spread = 0.0
    varies = False
    for output in range(n_outputs):
        first, total, offset = targets[output, rows[0]], 0.0, 0.0
        for i in range(n):
            weight, step = weights[rows[i]], targets[output, rows[i]] - first
            total, offset, varies = total + weight, offset + weight * step, varies | (step != 0)
        mean = first + offset / total
        node.weight, value[output] = total, mean
        if not varies:
            continue
        deviation = 0.0
        for i in range(n):
            weight, y = weights[rows[i]], targets[output, rows[i]]
            if is_poisson:
                impurity += weight * (y * math.log(y / mean) - (y - mean) if y > 0 else mean)
                deviation += weight * y
            else:
                impurity += weight * (y - mean) * (y - mean)
                deviation += weight * abs(y - mean)
        spread = max(spread, deviation)
    node.impurity = impurity / node.weight / n_outputs
    if not (varies and may_split):
        return False

    _open_lanes(search, whole, n_outputs, n_outputs)
    if is_poisson:
        for output in range(n_outputs):
            spread = max(spread, value[output] * node.weight)
    weight_scale, sum_scale, stride, total = _scale_for(node.weight), _scale_for(spread), search.stride, 0.0
    for i in range(n):
        at, weight = i * stride, _whole_weight(weights[rows[i]] * weight_scale)
        items[uint64(at + COUNT)], items[uint64(at + WEIGHT)] = 1.0, weight
        items[uint64(at + REACH)] = items[uint64(at + SUM)] = 0.0
        total += weight
    for output in range(n_outputs):
        lane, offset = search.first_sum + output, amount_offset(n_outputs, output)
        search.centre = centre = 0.0 if is_poisson else value[output]
        amounts = 0.0
        for i in range(n):
            amount = np.rint(weights[rows[i]] * (targets[output, rows[i]] - centre) * sum_scale)
            items[uint64(i * stride + offset)] = amount
            amounts += amount
            if n_outputs > 1:
                items[uint64(i * stride + offset - 1)] = lane
        share = amounts / total
        metric = 1.0 if not is_poisson else 1.0 / share if share > 0 else 0.0
        whole[TOTAL, lane], whole[SHARE, lane], whole[METRIC, lane] = amounts, share, metric
        for i in range(n):
            excess = items[uint64(i * stride + offset)] - share * items[uint64(i * stride + WEIGHT)]
            items[uint64(i * stride + REACH)] += metric * excess * excess
    steepest = ceiling = 0.0
    for i in range(n):
        reach, weight = math.sqrt(items[uint64(i * stride + REACH)]), items[uint64(i * stride + WEIGHT)]
        items[uint64(i * stride + REACH)] = reach
        steepest, ceiling = max(steepest, reach / weight), ceiling + reach * (reach / weight)
    search.weight, search.gentlest, search.ceiling = total, 1.0 / steepest, ceiling
    search.weight_scale, search.value_unit = weight_scale, weight_scale / sum_scale
    search.gain_unit = (1.0 if is_poisson else search.value_unit) / sum_scale
    return True
