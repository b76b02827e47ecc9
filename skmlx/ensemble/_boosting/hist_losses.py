"""The `loss` of scikit-learn's histogram boosters: a name, or one of its loss objects."""

from typing import Any

import numpy as np

from skmlx._base.sklearn_private import sklearn_losses
from skmlx._engines.boosting.baseline import best_constant
from skmlx._engines.boosting.problem import Dataset, Derivatives, Watched
from skmlx._engines.boosting.records import GIVEN
from skmlx._math import losses
from skmlx._math.links import inverse_link
from skmlx._math.losses import Loss
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import Remote

_KINDS = {
    "squared_error": losses.SQUARED,
    "absolute_error": losses.ABSOLUTE,
    "quantile": losses.PINBALL,
    "poisson": losses.POISSON,
    "gamma": losses.GAMMA,
}


class CompiledLoss:
    def __init__(self, loss: Loss) -> None:
        self.loss = loss

    def check(self, y: Array) -> None:
        if self.loss.kind == losses.GAMMA and not y.min() > 0:
            raise ValueError("loss='gamma' requires strictly positive y.")
        if self.loss.kind == losses.POISSON and not (y.min() >= 0 and y.max() > 0):
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")

    def baseline(self, y: Array, weights: Array | None, n_outputs: int) -> Array:
        return best_constant(self.loss, y, weights, n_outputs)

    def derivatives(self, rows: Watched, dataset: Dataset) -> Derivatives | None:
        return None

    def mean(self, rows: Watched, dataset: Dataset) -> float:
        return rows.mean_loss()

    def inverse_link(self, raw: Array) -> Array:
        return inverse_link(self.loss, raw)


class ObjectLoss(CompiledLoss):
    """A smooth loss object, which computes for itself."""

    def __init__(self, source: Any) -> None:
        super().__init__(Loss(GIVEN))
        self._source = source

    def _shaped(self, raw: Array) -> Array:
        return np.ascontiguousarray(raw if self._source.is_multiclass else raw[:, 0])

    def check(self, y: Array) -> None:
        if isinstance(y, Remote):
            raise ValueError("A loss object needs all of y in one place for its baseline. Give the loss by name.")
        if not self._source.in_y_true_range(y):
            raise ValueError(f"Some of y is outside the range that {type(self._source).__name__} allows.")

    def baseline(self, y: Array, weights: Array | None, n_outputs: int) -> Array:
        return np.atleast_1d(self._source.fit_intercept_only(y.astype(np.float64), weights)).astype(np.float64)

    def derivatives(self, rows: Watched, dataset: Dataset) -> Derivatives:
        y = np.array(dataset.y[0], np.float64)
        gradient, hessian = self._source.gradient_hessian(y, self._shaped(rows.raw()))
        return gradient.reshape(len(y), -1).T, hessian.reshape(len(y), -1).T

    def mean(self, rows: Watched, dataset: Dataset) -> float:
        return self._source(np.array(dataset.y[0], np.float64), self._shaped(rows.raw()), dataset.weights)

    def inverse_link(self, raw: Array) -> Array:
        return self._source.link.inverse(raw)


def resolve_loss(loss: Any, quantile: float | None, n_outputs: int) -> CompiledLoss:
    if isinstance(loss, sklearn_losses.AbsoluteError):
        loss = "absolute_error"
    elif isinstance(loss, sklearn_losses.PinballLoss):
        loss, quantile = "quantile", loss.closs.quantile
    if not isinstance(loss, str):
        if not loss.differentiable:
            raise ValueError(f"{type(loss).__name__} is not smooth. Use loss='absolute_error' or 'quantile'.")
        return ObjectLoss(loss)
    if loss == "log_loss":
        return CompiledLoss(Loss(losses.LOGISTIC if n_outputs == 1 else losses.SOFTMAX))
    if loss != "quantile":
        return CompiledLoss(Loss(_KINDS[loss]))
    if quantile is None or not 0 < quantile < 1:
        raise ValueError(f"loss='quantile' needs a quantile strictly between 0 and 1, got {quantile}.")
    return CompiledLoss(Loss(losses.PINBALL, float(quantile)))
