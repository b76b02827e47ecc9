"""The cumulative L1 penalty of Tsuruoka, Tsujii and Ananiadou, for stochastic gradient descent.

`owed` has accrued to every coefficient, and `paid` is what each has given up. All pay at every step, unless the
rule is lazy: then a coefficient catches up when a row needs it.
"""

import math
from typing import Any

import numpy as np

from skmlx._engines.linear.sgd_state import PADDING, Index, Models
from skmlx._math.penalties import soft_threshold
from skmlx._math.rows import Rows, row_entry, row_span
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, helper, inline


@inline
def charge_all(model: Any, vector: Array, paid: Array, has_moved: bool) -> None:
    """Make every coefficient pay. If the step `has_moved` them, measure them first."""
    owed, scale, inverse = simd.splat(model.owed, 4), simd.splat(model.scale, 4), simd.splat(1.0 / model.scale, 4)
    zeros = squares = lengths = simd.splat(0.0, 4)
    for j in range(0, len(paid) - PADDING, 4):
        before, given = simd.load(vector, j, 4), simd.load(paid, j, 4)
        squares, lengths = simd.multiply_add(before, before, squares), lengths + simd.absolute(before)
        threshold = (owed + simd.where(before > zeros, given, zeros - given)) * inverse
        after = before - simd.maximum(zeros - threshold, simd.minimum(threshold, before))
        simd.store(vector, j, after)
        simd.store(paid, j, given + scale * (after - before))
    if has_moved:
        model.square, model.length = simd.sum_lanes(squares), simd.sum_lanes(lengths)


@helper
def charge_row(X: Rows, row: Index, models: Models, k: Index, now: int) -> None:
    """Make the coefficients of a row's entries pay."""
    model, vector, paid = models.state[k], models.vector[k], models.paid[k]
    owed, scale = model.owed, model.scale
    for position in row_span(X, row):
        j = row_entry(X, row, position)[0]
        before = vector[j]
        vector[j] = after = soft_threshold(before, (owed + (paid[j] if before > 0 else -paid[j])) * (1.0 / scale))
        paid[j] += scale * (after - before)
        model.length += abs(after) - abs(before)
        model.square += after * after - before * before
        models.settled[k, j] = now + 1


@helper
def _catch_up(models: Models, k: Index, j: int, now: int) -> None:
    """Do to a coefficient what truncating it at every step since its last visit would have done."""
    before, then, debts = models.vector[k, j], models.settled[k, j], models.debts[k]
    models.settled[k, j] = now
    if before == 0 or then == now:
        return
    after = soft_threshold(before, debts[now, 1] - debts[then, 1])
    payment = debts[now, 0] - debts[then, 0]
    if after == 0:  # it paid only until the step in which it reached zero
        spent, low, high = debts[then, 1] + abs(before), np.int64(then), np.int64(now)
        while high - low > 1 and models.state[k].scale != 1.0:
            middle = (low + high) // 2
            low, high = (middle, high) if debts[middle, 1] < spent else (low, middle)
        scale = (debts[high, 0] - debts[low, 0]) / max(debts[high, 1] - debts[low, 1], 1e-300)
        payment = debts[low, 0] - debts[then, 0] + scale * (spent - debts[low, 1])
    models.vector[k, j] = after
    models.paid[k, j] -= math.copysign(payment, before)
    models.state[k].square += after * after - before * before
    models.state[k].length += abs(after) - abs(before)


@helper
def catch_up_all(models: Models, k: Index, now: int) -> None:
    for j in range(models.settled.shape[1]):
        _catch_up(models, k, j, now)


@helper
def catch_up_row(X: Rows, row: Index, models: Models, k: Index, now: int) -> None:
    for position in row_span(X, row):
        _catch_up(models, k, np.int64(row_entry(X, row, position)[0]), now)
