"""XGBoost's evaluation metrics, by its names. Each takes targets and predictions (n_rows, n_outputs) and weights."""

import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from skmlx._engines.boosting.problem import Dataset, Watched, require_few_rows
from skmlx._math import losses
from skmlx._math.links import inverse_link
from skmlx._math.losses import Loss
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each, gather, total

_TINY = 1e-16


class _Mean(NamedTuple):
    """A metric that is a function of the mean of some terms, and so adds up over pieces of the rows."""

    terms: Callable[[Array, Array], Array]
    then: Callable[[float], float] = float

    def sum_and_weight(self, dataset: Dataset, p: Array) -> tuple[float, float]:
        terms, weights = self.terms(1.0 * dataset.y.T, p).mean(axis=1), dataset.weights
        return (terms.sum(), len(terms)) if weights is None else ((terms * weights).sum(), weights.sum())


class Metric(NamedTuple):
    name: str
    compute: _Mean | Callable[[Array, Array, Array | None], float]
    higher_is_better: bool = False
    is_function: bool = False
    # Under the objective that it stands for, the metric follows from the engine's own mean loss, at less cost.
    from_mean_loss: Callable[[float], float] | None = None
    from_raw: Callable[[Array], Array] | None = None  # what to give it in place of means or probabilities


def _curve(is_positive: Array, scores: Array, weights: Array | None) -> tuple[Array, Array]:
    """The weight of false and true positives at each threshold, from the highest."""
    order = np.argsort(scores)[::-1]
    last_of_ties = np.append(np.diff(scores[order]) != 0, True)
    positive, weight = is_positive[order], 1.0 if weights is None else weights[order]
    return tuple(np.append(0, np.cumsum(side * weight)[last_of_ties]) for side in (1 - positive, positive))  # type: ignore[return-value]


def _roc_area(false: Array, true: Array) -> float:
    return np.trapezoid(true, false) / (false[-1] * true[-1])


def _precision_recall_area(false: Array, true: Array) -> float:
    """Between two thresholds, false positives are taken to grow in step with true ones."""
    rises = np.flatnonzero(np.diff(true))
    gained, slope = np.diff(true)[rises], np.diff(false)[rises] / np.diff(true)[rises]
    offset, flagged = false[rises] - slope * true[rises], true[rises] + false[rises]
    growth = 1 + (1 + slope) * gained / np.where(flagged > 0, flagged, 1)
    return ((gained - xlogy(offset / (1 + slope), growth)) / (1 + slope)).sum() / true[-1]


def _area(under: Callable[[Array, Array], float], y: Array, p: Array, weights: Array | None) -> float:
    """Labels count equally. Classes are each set against the rest, and count by their weight."""
    are_classes = y.shape[1] < p.shape[1]
    curves = [
        _curve(1.0 * (y[:, 0] == k) if are_classes else 1.0 * y[:, k], p[:, k], weights) for k in range(p.shape[1])
    ]
    if not all(false[-1] and true[-1] for false, true in curves):
        return np.nan
    shares = [true[-1] for _, true in curves] if are_classes else None
    return float(np.average([under(*curve) for curve in curves], weights=shares))


def _log(p: Array) -> Array:
    return np.log(np.maximum(p, _TINY))


def _named(name: str, argument: float | None, objective: Any) -> Any:
    slope, levels = objective.huber_slope, np.array(objective.parameters)
    power, cut = (1.5, 0.5) if argument is None else (argument, argument)
    terms: dict[str, Any] = {
        "mae": lambda y, p: abs(y - p),
        "mape": lambda y, p: abs((y - p) / y),
        "mphe": lambda y, p: slope**2 * (np.sqrt(1 + ((y - p) / slope) ** 2) - 1),
        "logloss": lambda y, p: -y * _log(p) - (1 - y) * _log(1 - p),
        "error": lambda y, p: np.where(p > cut, 1 - y, y),
        "mlogloss": lambda y, p: -_log(np.take_along_axis(p, y.astype(np.intp), axis=1)),
        "merror": lambda y, p: p.argmax(axis=1, keepdims=True) != y,
        "poisson-nloglik": lambda y, p: gammaln(y + 1) + p - y * _log(p),
        "gamma-nloglik": lambda y, p: y / p + _log(p),
        "gamma-deviance": lambda y, p: 2 * (_log(p / y) + y / p - 1),
        "tweedie-nloglik": lambda y, p: p ** (2 - power) / (2 - power) - y * p ** (1 - power) / (1 - power),
    }
    if objective.loss.kind == losses.PINBALL:
        terms["quantile"] = lambda y, p: np.maximum(levels * (y - p), (levels - 1) * (y - p))
    functions = {name: _Mean(term) for name, term in terms.items()} | {
        "rmse": _Mean(lambda y, p: (y - p) ** 2, np.sqrt),
        "rmsle": _Mean(lambda y, p: (np.log1p(y) - np.log1p(p)) ** 2, np.sqrt),
        "auc": functools.partial(_area, _roc_area),
        "aucpr": functools.partial(_area, _precision_recall_area),
    }
    if name not in functions or (argument is not None and name not in ("error", "tweedie-nloglik")):
        raise ValueError(f"Unknown eval_metric {name!r}. Choose from {sorted(functions)}, or pass a function.")
    return functions[name]


_OWN_LOSS = {
    ("rmse", losses.SQUARED): lambda half_square: (2 * half_square) ** 0.5,
    ("mae", losses.ABSOLUTE): float,
    ("quantile", losses.PINBALL): float,
    ("logloss", losses.LOGISTIC): float,
    ("mlogloss", losses.SOFTMAX): float,
}


def takes_weights(function: Callable[..., Any]) -> bool:
    return "sample_weight" in inspect.signature(function).parameters


def _from_function(function: Callable[..., float], objective: Any) -> Metric:
    name = getattr(getattr(function, "func", function), "__name__", "metric")

    def compute(y: Array, p: Array, weights: Array | None) -> float:
        if weights is not None and not takes_weights(function):
            raise ValueError(f"The eval_set has weights, so eval_metric {name} needs a parameter sample_weight.")
        y, p = (columns[:, 0] if columns.shape[1] == 1 else columns for columns in (y, p))
        return float(function(y, p) if weights is None else function(y, p, sample_weight=weights))

    from_raw: Any = None
    if objective.function:  # whose link is unknown, so margins are all that can be given
        from_raw = np.array
    elif objective.name == "multi:softmax":
        from_raw = functools.partial(np.argmax, axis=1, keepdims=True)
    return Metric(name, compute, is_function=True, from_raw=from_raw)


def resolve_metrics(wanted: Any, objective: Any) -> list[Metric]:
    """The last decides early stopping. As in XGBoost, a function comes last, and the default stays beside it."""
    wanted = [] if wanted is None else [wanted] if isinstance(wanted, str) or callable(wanted) else list(wanted)
    metrics = []
    for full_name in dict.fromkeys(item for item in wanted if not callable(item)) or [objective.default_metric]:
        name, _, argument = full_name.partition("@")
        compute = _named(name, float(argument) if argument else None, objective)
        shortcut = None if objective.function else _OWN_LOSS.get((name, objective.loss.kind))
        metrics.append(Metric(full_name, compute, name in ("auc", "aucpr"), from_mean_loss=shortcut))
    return metrics + [_from_function(item, objective) for item in wanted if callable(item)]


def _predictions(loss: Loss, raw: Array) -> Array:
    return inverse_link(loss, raw.copy())


def _score(metric: Metric, dataset: Any, predictions: Any) -> float:
    if isinstance(metric.compute, _Mean):
        return float(metric.compute.then(operator.truediv(*total(metric.compute.sum_and_weight, dataset, predictions))))
    y, weights = gather(lambda own: own.y.T, dataset), gather(lambda own: own.weights, dataset)
    return metric.compute(y, gather(np.asarray, predictions), weights)


class Evaluation:
    """The scores of the `eval_set`s round by round, and the best round by the last of them."""

    def __init__(self, sets: Sequence[tuple[Any, Watched]], metrics: list[Metric], loss: Loss) -> None:
        self._sets, self._metrics, self._loss = sets, metrics, loss
        for name in (metric.name for metric in metrics if sets and not metric.is_function):
            if (name in ("mlogloss", "merror")) != (loss.kind == losses.SOFTMAX) and name not in ("auc", "aucpr"):
                raise ValueError(
                    f"eval_metric {name!r} does not fit this target. Softmax alone takes 'mlogloss' and 'merror', "
                    "and besides them only 'auc' and 'aucpr'."
                )
        for (dataset, _), metric in itertools.product(sets, metrics):
            if not isinstance(metric.compute, _Mean):
                require_few_rows(dataset, f"eval_metric {metric.name!r}", "Use another, or a smaller eval_set.")
        self.history: dict[str, dict[str, list[float]]] = {
            f"validation_{i}": {metric.name: [] for metric in metrics} for i in range(len(sets))
        }
        self.best_round, self.best_score = -1, np.nan

    def record(self, round_: int) -> None:
        for (dataset, watched), scores in zip(self._sets, self.history.values(), strict=True):
            predictions = None
            for metric in self._metrics:
                if metric.from_mean_loss:
                    score = float(metric.from_mean_loss(watched.mean_loss()))
                else:
                    predictions = each(_predictions, self._loss, watched.raw()) if predictions is None else predictions
                    score = _score(
                        metric, dataset, each(metric.from_raw, watched.raw()) if metric.from_raw else predictions
                    )
                scores[metric.name].append(score)
        if self.best_round < 0 or (score > self.best_score if metric.higher_is_better else score < self.best_score):
            self.best_round, self.best_score = round_, score

    def line(self, step: int) -> str:
        scores = (
            f"{name}-{metric}:{values[-1]:.5f}" for name, of in self.history.items() for metric, values in of.items()
        )
        return "\t".join([f"[{step}]", *scores])
