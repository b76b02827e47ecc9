"""The constant that boosting starts from. Its last bit decides those of every tree, so its sums are exact."""

from fractions import Fraction
from typing import Any

import numpy as np

from skmlx._engines.boosting.selection import Groups, quantiles
from skmlx._math.exact_sums import exact_sum
from skmlx._math.links import link
from skmlx._math.losses import ABSOLUTE, PINBALL, SOFTMAX, Loss
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each, total


def _sum_and_weight(values: Array, weights: Array | None) -> tuple[Fraction, Fraction]:
    if weights is None:
        return exact_sum(values), Fraction(len(values))
    return exact_sum(values * weights), exact_sum(weights)


def mean(values: Any, weights: Any) -> float:
    weighted, weight = total(_sum_and_weight, values, weights)
    return float(weighted / weight)


def _class_weights(y: Array, weights: Array | None, n_classes: int) -> Array:
    counts = np.bincount(y.astype(np.intp), minlength=n_classes)
    if weights is None:
        return counts
    by_class = np.split(weights[np.argsort(y, kind="stable")], counts.cumsum()[:-1])
    return np.array([exact_sum(own) for own in by_class], object)


def _one_group(y: Array, weights: Array | None) -> Groups:
    return Groups(
        np.array(y, np.float64), np.ones(len(y)) if weights is None else weights.copy(), np.array([0, len(y)])
    )


def best_constant(loss: Loss, y: Any, weights: Any, n_classes: int = 0) -> Array:
    """The raw prediction, (1,) or (n_classes,), for local or remote y. For softmax, y holds class numbers."""
    if loss.kind == SOFTMAX:
        masses = total(_class_weights, y, weights, n_classes)
        return link(loss, (masses / masses.sum()).astype(np.float64))
    if loss.kind in (ABSOLUTE, PINBALL):
        return quantiles(each(_one_group, y, weights), 1, loss.parameter if loss.kind == PINBALL else 0.5)
    return link(loss, np.array([mean(y, weights)]))
