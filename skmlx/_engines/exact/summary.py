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
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, helper, inline
from skmlx._runtime.on_demand import on_demand

_LN2 = math.log(2)
_LEAST_SHARE = 1e-300
_ONE_ROW = np.eye(HEAD)[COUNT].copy()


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


@on_demand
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
    present: Array,
) -> bool:
    """Write `value` and the node's weight and impurity. If it is to be searched, prepare for that and return True."""
    n, n_outputs, is_entropy = len(rows), len(targets), search.criterion == ENTROPY
    for k in range(len(value)):
        simd.store(tally, HEAD * k, simd.splat(0.0, 4))
    for output in range(n_outputs):
        a = b = c = d = 0.0
        for i in range(n):  # four sums by turns, so that a run of one class does not wait on itself
            weight = weights[rows[i]]
            tally[uint64(int(targets[output, rows[i]])), i & 3] += weight
            a, b, c, d = b, c, d, a + weight
        node.weight = (a + c) + (b + d)
    n_present, impurity, squares = 0, 0.0, 0.0
    for k in range(len(value)):
        value[k] = (tally[k, 0] + tally[k, 2]) + (tally[k, 1] + tally[k, 3])  # as above, so a lone class's share is 1
        present[uint64(n_present)], n_present = k, n_present + (value[k] > 0)
    for place in range(n_present):
        value[present[place]] = share = max(value[present[place]] / node.weight, _LEAST_SHARE)
        impurity += -share * math.log(share) if is_entropy else share * (1.0 - share)
        squares += share * share
    node.impurity = impurity / n_outputs / (_LN2 if is_entropy else 1.0) + 0.0
    if n_present == n_outputs or not may_split:
        return False

    # Each class's row of `tally` becomes the item of a unit weight, with the class's place among those present as
    # its sum. For two classes that is the sum itself; for more, it gives the lane.
    is_binary = n_present == 2
    _open_lanes(search, whole, n_outputs, 1 if is_binary else n_present)
    search.weight_scale = scale = _scale_for(node.weight)
    stride, steepest = search.stride, 0.0
    for place in range(n_present):
        own, share = tally[present[place]], value[present[place]]
        distance = math.sqrt((1.0 / share - 1.0 if is_entropy else 1.0 - 2.0 * share + min(squares, 1.0)) + 1e-15)
        own[COUNT], own[WEIGHT], own[REACH], own[SUM] = 0.0, 1.0, distance, place
        steepest = max(steepest, distance)
    sums, one_row = simd.splat(0.0, 4), simd.load(_ONE_ROW, 0, 4)
    for i in range(n):
        weight, k = _whole_weight(weights[rows[i]] * scale), int(targets[0, rows[i]])
        item = simd.multiply_add(simd.splat(weight, 4), simd.load(tally, HEAD * k, 4), one_row)
        simd.store(items, i * stride, item)
        sums += item
    total, positive = simd.lane(sums, WEIGHT), simd.lane(sums, SUM)
    if is_binary:
        whole[TOTAL, SUM], whole[SHARE, SUM] = positive, positive / total
        whole[METRIC, SUM] = total / positive + total / (total - positive) if is_entropy else 2.0
    else:
        for output in range(n_outputs):
            for i in range(n):
                at, k = i * stride, int(targets[output, rows[i]])
                weight, lane = items[uint64(at + WEIGHT)], HEAD + int(tally[uint64(k), SUM])
                pair = uint64(at + HEAD + 2 * output)
                items[pair], items[pair + uint64(1)] = float_from(lane), weight
                whole[TOTAL, uint64(lane)] += weight
                if output:
                    items[uint64(at + REACH)] += weight * tally[uint64(k), REACH]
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


@on_demand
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
        total, least, most, moment = 0.0, np.inf, -np.inf, 0.0
        for i in range(n):
            weight, y = weights[rows[i]], targets[output, rows[i]]
            total, moment, least, most = total + weight, moment + weight * y, min(least, y), max(most, y)
        mean = min(max(moment / total, least), most)
        node.weight, value[output] = total, mean
        if least == most:
            continue
        varies = True
        deviation = residual = 0.0
        for i in range(n):
            weight, y = weights[rows[i]], targets[output, rows[i]]
            if is_poisson:
                impurity += weight * (y * math.log(y / mean) - (y - mean) if y > 0 else mean)
                deviation += weight * y
            else:
                excess = weight * (y - mean)
                impurity, deviation, residual = (
                    impurity + excess * (y - mean),
                    deviation + abs(excess),
                    residual + excess,
                )
        value[output] = mean + residual / total  # what the first sum lost to rounding
        impurity, spread = max(impurity - residual * (residual / total), 0.0), max(spread, deviation)
    node.impurity = impurity / node.weight / n_outputs
    if not (varies and may_split):
        return False

    _open_lanes(search, whole, n_outputs, n_outputs)
    if is_poisson:
        for output in range(n_outputs):
            spread = max(spread, value[output] * node.weight)
    weight_scale, sum_scale, stride = _scale_for(node.weight), _scale_for(spread), search.stride
    total = steepest = ceiling = 0.0
    for output in range(n_outputs):
        lane, offset = search.first_sum + output, amount_offset(n_outputs, output)
        search.centre = centre = 0.0 if is_poisson else value[output]
        total = amounts = 0.0
        for i in range(n):
            at, weight = i * stride, weights[rows[i]]
            amount = np.rint(weight * (targets[output, rows[i]] - centre) * sum_scale)
            weight = _whole_weight(weight * weight_scale)
            items[uint64(at + COUNT)], items[uint64(at + WEIGHT)], items[uint64(at + offset)] = 1.0, weight, amount
            total, amounts = total + weight, amounts + amount
            if n_outputs > 1:
                items[uint64(at + SUM)], items[uint64(at + offset - 1)] = 0.0, float_from(lane)
        share = amounts / total
        metric = 1.0 if not is_poisson else 1.0 / share if share > 0 else 0.0
        whole[TOTAL, lane], whole[SHARE, lane], whole[METRIC, lane] = amounts, share, metric
        root_metric, ceiling = math.sqrt(metric), 0.0
        for i in range(n):
            at, weight = i * stride, items[uint64(i * stride + WEIGHT)]
            reach = root_metric * abs(items[uint64(at + offset)] - share * weight)
            if output:
                reach = math.sqrt(reach * reach + items[uint64(at + REACH)] * items[uint64(at + REACH)])
            items[uint64(at + REACH)], slope = reach, reach / weight
            steepest, ceiling = max(steepest, slope), ceiling + reach * slope
    search.weight, search.gentlest, search.ceiling = total, 1.0 / steepest, ceiling
    search.weight_scale, search.value_unit = weight_scale, weight_scale / sum_scale
    search.gain_unit = (1.0 if is_poisson else search.value_unit) / sum_scale
    return True
