"""One epoch of stochastic gradient descent, for every loss, penalty and schedule, and many models at once.

Each row is fetched ahead of its turn, and serves all models while it is in the cache. A model's coefficients are
`scale * vector`, so L2 decay is one multiplication, and their running sum is `total + lag * vector`, so averaging
touches only a row's entries (Bottou, "Stochastic gradient descent tricks"). The L1 penalty is the cumulative one
of Tsuruoka, Tsujii and Ananiadou: `owed` has accrued to every coefficient, and `paid` is what each has given up.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.linear.products import add_row, look_ahead, row_dot
from skmlx._math.losses import HINGE, LOGISTIC, SOFTMAX, derivatives, loss_value, softmax
from skmlx._math.penalties import soft_threshold
from skmlx._math.rows import Rows, row_entry, row_span
from skmlx._math.streams import below
from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, helper, inline, kernel

CONSTANT, OPTIMAL, INVERSE_SCALING, PASSIVE_AGGRESSIVE_1, PASSIVE_AGGRESSIVE_2 = range(5)

Index = Any  # unsigned, which spares the check for negative indices

_LEAST_SCALE = 1e-9

EXAMPLE = np.dtype([("y", "f8"), ("weight", "f8"), ("square", "f8"), ("padding", "f8")])  # one fetch for each row
_FIELDS = (
    *("label", "weight"),  # its own class, and the further weight of that class's rows
    *("rate", "steps", "scale", "intercept", "lag", "intercept_total", "owed", "owed_unscaled"),
    *("square", "length", "product"),  # the vector's squared L2 norm, L1 norm, and product with the latest row
    *("loss", "penalty"),
)
# The padding keeps threads off each other's cache lines.
MODEL = np.dtype({"names": _FIELDS, "formats": ["f8"] * len(_FIELDS), "itemsize": 320}, align=True)


class Rule(NamedTuple):
    loss: int
    loss_parameter: float
    l1: float
    l2: float
    schedule: int
    alpha: float
    power: float
    max_rate: float
    intercept_rate: float  # relative to the coefficients' rate
    batch_size: int
    average_from: float  # the first step that is averaged
    is_classifier: bool
    lazy_l1: bool  # settle a coefficient's L1 penalty only when a row needs it


class Models(NamedTuple):
    """Arrays that a rule does not need have no columns. The others may have spare ones, which stay zero."""

    state: Any  # (n_models,) of MODEL
    vector: Array  # (n_models, n_columns)
    total: Array  # (n_models, n_columns)
    paid: Array  # (n_models, n_columns)
    settled: Array  # (n_models, n_columns): the step of the epoch up to which the L1 penalty is paid
    debts: Array  # (n_models, n_steps + 1, 2): `owed` and `owed_unscaled` before each step of the epoch


@kernel
def shuffle(order: Array, key: int) -> None:
    for i in range(len(order) - 1, 0, -1):
        j = below(key, i, i + 1)
        order[i], order[j] = order[j], order[i]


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


@inline
def _truncate(vector: Array, paid: Array, j: int, owed: float, scale: float) -> float:
    """Make a coefficient pay what it owes, and return the change in its magnitude."""
    before = vector[j]
    vector[j] = soft_threshold(before, (owed + (paid[j] if before > 0 else -paid[j])) * (1.0 / scale))
    paid[j] += scale * (vector[j] - before)
    return abs(vector[j]) - abs(before)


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
def _catch_up_all(models: Models, k: Index, now: int) -> None:
    for j in range(models.settled.shape[1]):
        _catch_up(models, k, j, now)


@helper
def _catch_up_row(X: Rows, row: Index, models: Models, k: Index, now: int) -> None:
    for position in row_span(X, row):
        _catch_up(models, k, np.int64(row_entry(X, row, position)[0]), now)


@helper(reorder=True)
def _add_measuring(X: Rows, row: Index, factor: float, rule: Rule, models: Models, k: Index) -> None:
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
    if rule.l1 and not rule.lazy_l1:  # truncation has moved every coefficient
        _measure(models, k)


@helper
def _charge_l1(X: Rows, batch: Array, rule: Rule, models: Models, k: Index, charge: float, now: int) -> None:
    model, vector, paid = models.state[k], models.vector[k], models.paid[k]
    owed, scale = model.owed + charge, model.scale
    model.owed = owed
    if not rule.lazy_l1:
        for j in range(len(vector)):
            _truncate(vector, paid, j, owed, scale)
        return
    model.owed_unscaled += charge / scale
    models.debts[k, now + 1, 0], models.debts[k, now + 1, 1] = owed, model.owed_unscaled
    for row in batch:
        for position in row_span(X, row):
            column = row_entry(X, row, position)[0]
            before = vector[column]
            model.length += _truncate(vector, paid, column, owed, scale)
            model.square += vector[column] * vector[column] - before * before
            models.settled[k, column] = now + 1


@inline
def _loss_and_slope(kind: int, rule: Rule, target: float, score: float) -> tuple[float, float]:
    return loss_value(kind, rule.loss_parameter, target, score), derivatives(kind, rule.loss_parameter, target, score)[
        0
    ]


@inline
def _respond(rule: Rule, rate: float, row_square: float, target: float, score: float) -> tuple[float, float]:
    """The loss, and the derivative that the step follows. The usual losses are spared the dispatch."""
    if rule.loss == HINGE:
        loss, slope = _loss_and_slope(HINGE, rule, target, score)
    elif rule.loss == LOGISTIC:
        loss, slope = _loss_and_slope(LOGISTIC, rule, target, score)
    else:
        loss, slope = _loss_and_slope(rule.loss, rule, target, score)
    if rule.schedule >= PASSIVE_AGGRESSIVE_1 and loss > 0:
        square = rate * row_square
        slope *= min(1.0, loss / square) if rule.schedule == PASSIVE_AGGRESSIVE_1 else loss / (square + 0.5)
    return loss, slope


@inline
def _visit(
    X: Rows, example: Any, row: Index, rule: Rule, models: Models, chosen: Array, now: int, slopes: Array, lanes: Array
) -> None:
    """Write each chosen model's weighted slope at a row."""
    is_joint = rule.loss == SOFTMAX or (rule.loss == LOGISTIC and len(chosen) > 1)
    for slot in range(len(chosen)):
        k = np.uint64(chosen[slot])
        if rule.lazy_l1:
            _catch_up_row(X, row, models, k, now)
        model = models.state[k]
        model.product = row_dot(X, row, models.vector[k])
        slopes[slot] = score = model.scale * model.product + model.intercept
        if not is_joint:
            loss, slope = _respond(rule, model.rate, example.square, target_of(rule, example.y, model.label), score)
            slopes[slot] = _record(model, example, loss, slope)
    if rule.loss == SOFTMAX:
        models.state[0].loss += _softmax_slopes(slopes, int(example.y), example.weight)
    elif is_joint:
        _logistic_slopes(slopes, example, models.state, chosen, lanes)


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
def _step(
    X: Rows, examples: Array, batch: Array, rule: Rule, models: Models, k: Index, now: int, slopes: Array
) -> None:
    """Move a model along the mean of its `slopes` (len(batch),)."""
    model, vector = models.state[k], models.vector[k]
    rate = learning_rate(rule, model.rate, model.steps)
    model.penalty += len(batch) * model.scale * (0.5 * rule.l2 * model.scale * model.square + rule.l1 * model.length)
    model.scale *= max(0.0, 1.0 - rate * rule.l2)
    if model.scale < _LEAST_SCALE:
        _catch_up_all(models, k, now)
        _fold_scale(models, k)
    share = rate / len(batch)
    vector_share = share / model.scale
    for i in range(len(batch)):
        if slopes[i] == 0:
            continue
        row, factor = np.uint64(batch[i]), -slopes[i] * vector_share
        model.intercept -= slopes[i] * (rule.intercept_rate * share)
        if len(batch) == 1 and not rule.l1:
            add_row(X, row, factor, vector)
            model.square += factor * (2.0 * model.product + factor * examples[row].square)
        else:
            _add_measuring(X, row, factor, rule, models, k)
        if model.lag:
            add_row(X, row, -model.lag * factor, models.total[k])
    if model.steps >= rule.average_from:
        model.lag += model.scale
        model.intercept_total += model.intercept
    if rule.l1:
        _charge_l1(X, batch, rule, models, k, rate * rule.l1, now)
    model.steps += 1.0


@kernel
def run_epoch(
    X: Rows,
    examples: Array,
    order: Array,
    rule: Rule,
    models: Models,
    chosen: Array,
    slopes: Array,
    lanes: Array,
    now: int,
    ends: bool,
) -> None:
    """Visit the rows in `order`, and update the `chosen` models, whose `loss` and `penalty` sum over the epoch.

    An epoch may come in pieces: this one starts at its step `now`, and `ends` says whether it is the last. `examples`
    is (n_rows,) of EXAMPLE, and `slopes` (batch_size, n_chosen) and `lanes` (3, n_chosen rounded up to a multiple of 4)
    are scratch space. Softmax needs every model chosen.
    """
    for slot in range(len(chosen) if now == 0 else 0):
        k = np.uint64(chosen[slot])
        models.state[k].loss = models.state[k].penalty = 0.0
        _measure(models, k)
        if rule.lazy_l1:
            models.debts[k, 0, 0], models.debts[k, 0, 1] = models.state[k].owed, models.state[k].owed_unscaled
    for first in range(0, len(order), rule.batch_size):
        batch = order[first : first + rule.batch_size]
        for i in range(len(batch)):
            look_ahead(X, examples, order, first + i, len(order))
            row = np.uint64(batch[i])
            _visit(X, examples[row], row, rule, models, chosen, now, slopes[i], lanes)
        for slot in range(len(chosen)):
            _step(X, examples, batch, rule, models, np.uint64(chosen[slot]), now, slopes[:, slot])
        now += 1
    for slot in range(len(chosen) if ends else 0):
        _catch_up_all(models, np.uint64(chosen[slot]), now)
        for j in range(models.settled.shape[1]):
            models.settled[chosen[slot], j] = 0


@kernel
def total_loss(rule: Rule, scores: Array, y: Array, weights: Array, labels: Array) -> float:
    """The weighted pointwise loss of `scores` (n, n_models)."""
    total = 0.0
    for i in range(len(scores)):
        for k in range(len(labels)):
            target = target_of(rule, y[i], labels[k])
            total += weights[i] * loss_value(rule.loss, rule.loss_parameter, target, scores[i, k])
    return total
