"""The losses of linear classifiers, with their derivatives, in one pass over the rows."""

import functools

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._math.elementary import exp, log
from skmlx._math.losses import LOGISTIC, SOFTMAX, SQUARED_HINGE, derivatives, loss_value
from skmlx._runtime.jit import Array, inline, kernel


@inline(reorder=True)
def _respond(kind: int, y: Array, weights: Array, bends: Array, scores: Array, first: int, sums: Array) -> float:
    value = total = 0.0
    for i in range(len(scores)):
        row, score = np.uint64(first + i), scores[i, 0]
        slope, bend = derivatives(kind, 1.0, y[row], score)
        value += weights[row] * loss_value(kind, 1.0, y[row], score)
        scores[i, 0], bends[row, 0] = weights[row] * slope, weights[row] * bend
        total += weights[row] * slope
    sums[0] += total
    return value


@kernel
def _pointwise_response(
    kind: int, y: Array, weights: Array, bends: Array, scores: Array, first: int, sums: Array
) -> float:
    """A response for `Design.sweep`, which also writes `bends`."""
    if kind == LOGISTIC:
        return _respond(LOGISTIC, y, weights, bends, scores, first, sums)
    return _respond(SQUARED_HINGE, y, weights, bends, scores, first, sums)


@kernel
def _softmax_response(y: Array, weights: Array, probabilities: Array, scores: Array, first: int, sums: Array) -> float:
    """As `_pointwise_response`. The exponentials of a whole block are one loop, so that it vectorises."""
    n_rows, n_classes = scores.shape
    value = 0.0
    for i in range(n_rows):
        top = scores[i, 0]
        for k in range(n_classes):
            top = max(top, scores[i, k])
        for k in range(n_classes):
            scores[i, k] -= top
        value -= weights[first + i] * scores[i, int(y[first + i])]
    for entry in range(scores.size):
        scores.flat[entry] = exp(scores.flat[entry])
    for i in range(n_rows):
        row, total = first + i, 0.0
        for k in range(n_classes):
            total += scores[i, k]
        value += weights[row] * log(total)
        for k in range(n_classes):
            probabilities[row, k] = probability = scores[i, k] * (1.0 / total)
            scores[i, k] = weights[row] * (probability - (k == y[row]))
            sums[k] += scores[i, k]
    return value


def loss_and_gradient(
    design: Design, loss: int, y: Array, weights: Array, bends: Array, coef: Array
) -> tuple[float, Array]:
    """Also writes `bends`."""
    respond = _softmax_response if loss == SOFTMAX else functools.partial(_pointwise_response, loss)
    return design.sweep(coef, functools.partial(respond, y, weights, bends))
