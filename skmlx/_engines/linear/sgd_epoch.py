"""Epochs of stochastic gradient descent, for every loss, penalty and schedule, and many models at once.

Each row is fetched ahead of its turn, and serves all models while it is in the cache.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from skmlx._engines.linear.sgd_l1 import catch_up_all, catch_up_row, charge_all, charge_row
from skmlx._engines.linear.sgd_state import (
    INVERSE_SCALING,
    LANES,
    OPTIMAL,
    PASSIVE_AGGRESSIVE_1,
    Index,
    Models,
    Rule,
    review,
)
from skmlx._engines.linear.shuffling import shuffle
from skmlx._math.losses import HINGE, LOGISTIC, SOFTMAX, SQUARED, derivatives, loss_value, softmax
from skmlx._math.rows import Csr, Rows, row_entry, row_span
from skmlx._math.single_rows import add_row, look_ahead, row_dot
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, helper, inline, kernel

_LEAST_SCALE = 1e-9
_KEY_BITS = 2**63 - 1


@inline
def learning_rate(rule: Rule, rate: float, step: float) -> float:
    if rule.schedule == OPTIMAL:
        rate /= 1.0 + rate * rule.alpha * (step - 1.0)
    elif rule.schedule == INVERSE_SCALING:
        rate /= math.sqrt(math.sqrt(step)) if rule.power == 0.25 else step**rule.power
    return min(rate, rule.max_rate)


@inline
def target_of(rule: Rule, y: float, label: float) -> float:
    """What a one-against-the-rest model aims at: 0 or 1, but -1 or 1 under a regression loss."""
    if not rule.is_classifier:
        return y
    is_own = np.float64(y == label)
    return is_own if rule.loss >= LOGISTIC else 2.0 * is_own - 1.0


@helper(reorder=True)
def _measure(models: Models, k: Index) -> None:
    square = length = 0.0
    for j in range(models.vector.shape[1]):
        square += models.vector[k, j] * models.vector[k, j]
        length += abs(models.vector[k, j])
    models.state[k].square, models.state[k].length = square, length


@helper
def _fold_scale(models: Models, k: Index) -> None:
    model = models.state[k]
    for j in range(models.total.shape[1]):
        models.total[k, j] += model.lag * models.vector[k, j]
    for j in range(models.vector.shape[1]):
        models.vector[k, j] *= model.scale
    model.square *= model.scale * model.scale
    model.length *= model.scale
    model.product *= model.scale
    model.scale, model.lag = 1.0, 0.0


@helper(reorder=True)
def _add_measuring(X: Rows, row: Index, factor: float, models: Models, k: Index) -> None:
    """`add_row`, which keeps the model's `square` and `length` up to date."""
    vector, square, length = models.vector[k], 0.0, 0.0
    for position in row_span(X, row):
        column, value = row_entry(X, row, position)
        before = vector[column]
        vector[column] = after = before + factor * value
        square += (after - before) * (after + before)
        length += abs(after) - abs(before)
    models.state[k].square += square
    models.state[k].length += length


@inline
def _loss_and_slope(kind: int, parameter: float, target: float, score: float) -> tuple[float, float]:
    return loss_value(kind, parameter, target, score), derivatives(kind, parameter, target, score)[0]


@inline
def _slope(rule: Rule, model: Any, example: Any, score: float) -> float:
    """Count the loss, and return the weighted slope that the step follows. The usual losses are spared the dispatch."""
    target = target_of(rule, example.y, model.label)
    if rule.loss == HINGE:
        loss, slope = _loss_and_slope(np.int64(HINGE), rule.loss_parameter, target, score)
    elif rule.loss == SQUARED:
        loss, slope = _loss_and_slope(np.int64(SQUARED), 0.0, target, score)
    elif rule.loss == LOGISTIC:
        loss, slope = _loss_and_slope(np.int64(LOGISTIC), 0.0, target, score)
    else:
        loss, slope = _loss_and_slope(rule.loss, rule.loss_parameter, target, score)
    if rule.schedule >= PASSIVE_AGGRESSIVE_1 and loss > 0:
        square = model.rate * example.square
        slope *= min(1.0, loss / square) if rule.schedule == PASSIVE_AGGRESSIVE_1 else loss / (square + 0.5)
    return _record(model, example, loss, slope)


@inline
def _record(model: Any, example: Any, loss: float, slope: float) -> float:
    """Count the loss, and return the weighted slope."""
    model.loss += loss
    return slope * (example.weight * select(example.y == model.label, model.weight, 1.0))


@helper
def _logistic_slopes(scores: Array, example: Any, state: Any, chosen: Array, lanes: Array) -> None:
    """Turn several models' scores into weighted slopes, with their exponentials side by side in vectors."""
    for slot in range(len(chosen)):
        lanes[0, slot], lanes[1, slot] = scores[slot], example.y == state[chosen[slot]].label
    for lane in range(lanes.shape[1]):
        score, target = lanes[0, lane], lanes[1, lane]
        lanes[0, lane] = derivatives(LOGISTIC, 0.0, target, score)[0]
        lanes[2, lane] = loss_value(LOGISTIC, 0.0, target, score)
    for slot in range(len(chosen)):
        scores[slot] = _record(state[chosen[slot]], example, lanes[2, slot], lanes[0, slot])


@helper
def _softmax_slopes(scores: Array, label: int, weight: float) -> float:
    """Turn scores into weighted slopes, and return the loss."""
    own_score = scores[label]
    loss = softmax(scores) - own_score
    for k in range(len(scores)):
        scores[k] = weight * (scores[k] - (k == label))
    return loss


@inline
def _step(X: Rows, examples: Array, batch: Any, rule: Rule, models: Models, k: Index, now: int, slopes: Any) -> None:
    """Move a model along the mean of its `slopes` at the rows in `batch`."""
    model, vector = models.state[k], models.vector[k]
    rate = learning_rate(rule, model.rate, model.steps)
    if rule.l1 + rule.l2 > 0:
        norms = 0.5 * rule.l2 * model.scale * model.square + rule.l1 * model.length
        model.penalty += len(batch) * model.scale * norms
        model.scale *= max(0.0, 1.0 - rate * rule.l2)
        if model.scale < _LEAST_SCALE:
            catch_up_all(models, k, now)
            _fold_scale(models, k)
    share, has_moved = rate / len(batch), False
    for i in range(len(batch)):
        if slopes[i] == 0:
            continue
        row, factor, has_moved = np.uint64(batch[i]), -slopes[i] * (share / model.scale), True
        model.intercept -= slopes[i] * (rule.intercept_rate * share)
        if rule.lazy_l1 or (len(batch) > 1 and not rule.l1):
            _add_measuring(X, row, factor, models, k)
        else:
            add_row(X, row, factor, vector)
            model.square += factor * (2.0 * model.product + factor * examples[row].square)
        if model.lag:
            add_row(X, row, -model.lag * factor, models.total[k])
    if model.steps >= rule.average_from:
        model.lag += model.scale
        model.intercept_total += model.intercept
    model.steps += 1.0
    if not rule.l1:
        return
    model.owed += rate * rule.l1
    if not rule.lazy_l1:
        charge_all(model, vector, models.paid[k], has_moved)
        return
    model.owed_unscaled += rate * rule.l1 / model.scale
    models.debts[k, now + 1, 0], models.debts[k, now + 1, 1] = model.owed, model.owed_unscaled
    for i in range(len(batch)):
        charge_row(X, np.uint64(batch[i]), models, k, now)


@helper
def _steps_of_one(
    X: Rows, examples: Array, order: Array, rule: Rule, models: Models, chosen: Array, scratch: Any, now: int
) -> None:
    """`_steps_of_many` for a single model and batches of one row, where its loops would cost more than a short row."""
    k = np.uint64(0)
    model, vector = models.state[k], models.vector[k]
    for turn in range(len(order)):
        look_ahead(X, examples, order, turn, len(order))
        row = np.uint64(order[np.uint64(turn)])
        if rule.lazy_l1:
            catch_up_row(X, row, models, k, now + turn)
        model.product = row_dot(X, row, vector)
        slope = _slope(rule, model, examples[row], model.scale * model.product + model.intercept)
        _step(X, examples, (row,), rule, models, k, now + turn, (slope,))


def _write_products(X: Rows, row: Index, vectors: Array, chosen: Array, out: Array) -> None:
    """Write a row's product with each of the `chosen` vectors to its own place in `out`."""
    for k in chosen:
        out[k] = row_dot(X, row, vectors[k])


@overload(_write_products, jit_options={"forceinline": True, "fastmath": False}, strict=False)
def _overload_write_products(X: Any, row: Any, vectors: Any, chosen: Any, out: Any) -> Any:
    def interleaved(X: Csr, row: Index, vectors: Array, chosen: Array, out: Array) -> None:
        for first in range(0, len(vectors), LANES):
            sums = simd.splat(0.0, LANES)
            for position in row_span(X, row):
                column, value = row_entry(X, row, position)
                lanes = simd.load(vectors, np.int64(column) * len(vectors) + first, LANES)
                sums = simd.multiply_add(simd.splat(np.float64(value), LANES), lanes, sums)
            simd.store(out, first, sums)

    return interleaved if vectors.layout == "F" else _write_products


@helper
def _steps_of_many(
    X: Rows, examples: Array, order: Array, rule: Rule, models: Models, chosen: Array, scratch: Any, now: int
) -> None:
    slopes, products, lanes = scratch
    is_joint = rule.loss == SOFTMAX or (rule.loss == LOGISTIC and len(chosen) > 1)
    for first in range(0, len(order), rule.batch_size):
        batch = order[first : first + rule.batch_size]
        for i in range(len(batch)):
            look_ahead(X, examples, order, first + i, len(order))
            row, line = np.uint64(batch[i]), slopes[i]
            example = examples[row]
            for slot in range(len(chosen) if rule.lazy_l1 else 0):
                catch_up_row(X, row, models, chosen[slot], now)
            _write_products(X, row, models.vector, chosen, products)
            for slot in range(len(chosen)):
                model = models.state[chosen[slot]]
                model.product = products[chosen[slot]]
                score = model.scale * model.product + model.intercept
                line[slot] = score if is_joint else _slope(rule, model, example, score)
            if rule.loss == SOFTMAX:
                models.state[0].loss += _softmax_slopes(line, int(example.y), example.weight)
            elif is_joint:
                _logistic_slopes(line, example, models.state, chosen, lanes)
        for slot in range(len(chosen)):
            _step(X, examples, batch, rule, models, chosen[slot], now, slopes[:, slot])
        now += 1


@helper
def _begin_epoch(rule: Rule, models: Models, chosen: Array) -> None:
    for k in chosen:
        models.state[k].loss = models.state[k].penalty = 0.0
        _measure(models, k)
        if rule.lazy_l1:
            models.debts[k, 0, 0], models.debts[k, 0, 1] = models.state[k].owed, models.state[k].owed_unscaled


@helper
def _end_epoch(rule: Rule, models: Models, chosen: Array, n_rows: int, losses: Array, alarm: float) -> bool:
    """Write the models' `losses`, and return whether one of them has stopped or has a mean loss above `alarm`."""
    joint_cost, is_eventful = 0.0, False
    for k in chosen:
        catch_up_all(models, k, -(-n_rows // rule.batch_size))
        for j in range(models.settled.shape[1]):
            models.settled[k, j] = 0
        joint_cost += (models.state[k].loss + models.state[k].penalty) / n_rows
    for k in chosen:
        model = models.state[k]
        cost = (model.loss + (model.penalty if rule.schedule < PASSIVE_AGGRESSIVE_1 else 0.0)) / n_rows
        if not math.isnan(rule.tol):
            review(model, rule, joint_cost if rule.loss == SOFTMAX else cost)
        is_eventful |= model.has_stopped != 0 or not model.loss / n_rows < alarm
    for place in range(len(losses)):
        losses[place] = models.state[place].loss
    return is_eventful


def _epochs_kernel(take_steps: Callable[..., None]) -> Any:
    def run_epochs(
        X: Rows, examples: Array, order: Array, first: int, n_rows: int, key: int,
        rule: Rule, models: Models, chosen: Array, scratch: Any, losses: Array, alarm: float,
    ) -> int:  # fmt: skip
        """Update the `chosen` models for an epoch to each line of `losses`, and return how many epochs there were.

        It ends early when `_end_epoch` has news. Epochs after the first shuffle `order`, unless `key` is negative. A
        single epoch of `n_rows` may come in pieces, and this one then starts at turn `first`. `examples` is of EXAMPLE
        and `chosen` is unsigned. Softmax needs every model chosen.
        """
        for epoch in range(len(losses)):
            if epoch and key >= 0:
                shuffle(order, (key + epoch) & _KEY_BITS)
            if first == 0:
                _begin_epoch(rule, models, chosen)
            take_steps(X, examples, order, rule, models, chosen, scratch, first // rule.batch_size)
            if first + len(order) == n_rows and _end_epoch(rule, models, chosen, n_rows, losses[epoch], alarm):
                return epoch + 1
        return len(losses)

    run_epochs.__qualname__ = f"epochs{take_steps.__name__}"
    return kernel(run_epochs)


epochs_of_one, epochs_of_many = _epochs_kernel(_steps_of_one), _epochs_kernel(_steps_of_many)


@kernel
def total_loss(rule: Rule, scores: Array, y: Array, weights: Array, labels: Array) -> float:
    """The weighted pointwise loss of `scores` (n, n_models)."""
    total = 0.0
    for i in range(len(scores)):
        for k in range(len(labels)):
            target = target_of(rule, y[i], labels[k])
            total += weights[i] * loss_value(rule.loss, rule.loss_parameter, target, scores[i, k])
    return total
