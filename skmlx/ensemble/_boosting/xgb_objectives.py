"""XGBoost's objectives, by its names."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.boosting.baseline import best_constant, mean
from skmlx._engines.boosting.problem import Dataset, Derivatives
from skmlx._math import losses
from skmlx._math.links import inverse_link, link
from skmlx._math.losses import Loss
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each
from skmlx.ensemble._boosting.xgb_metrics import takes_weights

# name: the loss, and the default metric
OBJECTIVES = {
    "reg:squarederror": (losses.SQUARED, "rmse"),
    "reg:linear": (losses.SQUARED, "rmse"),
    "reg:squaredlogerror": (losses.SQUARED_LOG, "rmsle"),
    "reg:absoluteerror": (losses.ABSOLUTE, "mae"),
    "reg:pseudohubererror": (losses.PSEUDO_HUBER, "mphe"),
    "reg:quantileerror": (losses.PINBALL, "quantile"),
    "reg:logistic": (losses.LOGISTIC, "rmse"),
    "count:poisson": (losses.POISSON, "poisson-nloglik"),
    "reg:gamma": (losses.GAMMA, "gamma-deviance"),
    "reg:tweedie": (losses.TWEEDIE, "tweedie-nloglik"),
    "binary:logistic": (losses.LOGISTIC, "logloss"),
    "multi:softprob": (losses.SOFTMAX, "mlogloss"),
    "multi:softmax": (losses.SOFTMAX, "mlogloss"),
}
_INSTEAD = {
    "binary:logitraw": "Use 'binary:logistic', and predict with output_margin=True.",
    "binary:hinge": "Use 'binary:logistic'.",
    "rank": "For ranking, use xgboost.XGBRanker.",
    "survival": "For survival models, use xgboost itself.",
}
_RANGES = {
    losses.SQUARED_LOG: ("above -1", lambda low, high: low > -1),
    losses.POISSON: ("0 or more", lambda low, high: low >= 0),
    losses.TWEEDIE: ("0 or more", lambda low, high: low >= 0),
    losses.GAMMA: ("above 0", lambda low, high: low > 0),
    losses.LOGISTIC: ("between 0 and 1", lambda low, high: low >= 0 and high <= 1),
}
# The parameters that belong to some losses only.
OWNERS = {
    "quantile_alpha": (losses.PINBALL,),
    "tweedie_variance_power": (losses.TWEEDIE,),
    "scale_pos_weight": (losses.LOGISTIC, losses.SQUARED, losses.SQUARED_LOG, losses.GAMMA),
}


def repeated_for_outputs(y: Array, n_outputs: int) -> Array:
    """Several quantiles share one target."""
    return np.broadcast_to(y, (len(y), n_outputs))


def _column(y: Array, output: int) -> Array:
    return y[:, output % y.shape[1]]


def _favouring_ones(y: Array, weights: Array | None, positive_weight: float) -> Array:
    return np.where(y == 1, positive_weight, 1.0) * (1 if weights is None else weights)


class Objective(NamedTuple):
    name: str
    loss: Loss  # with a function, only its link counts
    parameters: list[float]  # the loss's, for each output
    default_metric: str
    function: Callable[..., Any] | None
    huber_slope: float

    def check(self, y: Array) -> None:
        if self.loss.kind in _RANGES:
            words, holds = _RANGES[self.loss.kind]
            if not holds(low := y.min(), high := y.max()):
                raise ValueError(f"This objective needs every y to be {words}, but y runs from {low} to {high}.")

    def baseline(self, base_score: Any, y: Any, weights: Any, positive_weight: float) -> Array:
        """The raw prediction to start from. `y` is (n_rows, n_targets)."""
        kind, n_outputs = self.loss.kind, len(self.parameters)
        if base_score is None and not self.function:
            if kind == losses.SOFTMAX:
                return best_constant(self.loss, each(_column, y, 0), weights, n_outputs)
            constants = []
            for output, parameter in enumerate(self.parameters):
                column = each(_column, y, output)
                scaled = weights if positive_weight == 1 else each(_favouring_ones, column, weights, positive_weight)
                if kind == losses.SQUARED_LOG:
                    # One Newton step from 0: further out, hessians are too small to split on.
                    mean_log = mean(each(np.log1p, column), scaled)
                    constants.append(np.array([mean_log / (1 + abs(mean_log))]))
                else:
                    constants.append(best_constant(Loss(kind, parameter), column, scaled))
            return np.concatenate(constants)
        scores = np.array(0.5 if base_score is None else base_score, np.float64, ndmin=1)
        low, high = (
            (-np.inf, np.inf) if kind == losses.SOFTMAX else inverse_link(self.loss, np.array([-np.inf, np.inf]))
        )
        if scores.shape not in ((1,), (n_outputs,)) or not ((low < scores) & (scores < high)).all():
            raise ValueError(
                f"base_score={base_score} must be 1 or {n_outputs} values that the objective could predict."
            )
        return np.zeros(n_outputs) + (scores if kind == losses.SOFTMAX else link(self.loss, scores))

    def derivatives(self, dataset: Dataset, raw: Array) -> Derivatives:
        """Call the user's function. The engine applies the weights, so any that the function applied come off."""
        assert self.function is not None
        y, margin = (
            np.array(columns[:, 0] if columns.shape[1] == 1 else columns, np.float64) for columns in (dataset.y.T, raw)
        )
        weighs = dataset.weights is not None and takes_weights(self.function)
        found = self.function(y, margin, sample_weight=dataset.weights) if weighs else self.function(y, margin)
        if len(found) != 2 or any(np.size(part) != raw.size for part in found):
            raise ValueError(f"The objective must return a gradient and a hessian, each of shape {margin.shape}.")
        gradient, hessian = (
            np.asarray(part).reshape(raw.shape).T / (dataset.weights if weighs else 1) for part in found
        )
        return gradient, hessian


def resolve_objective(options: dict[str, Any], n_targets: int, n_classes: int | None) -> Objective:
    """`n_classes` is None for a regressor."""
    name = options["objective"]
    function = name if callable(name) else None
    if not isinstance(name, str):
        name = "reg:squarederror" if n_classes is None else "binary:logistic"
    if name not in OBJECTIVES:
        advice = _INSTEAD.get(name) or _INSTEAD.get(name.partition(":")[0]) or f"Choose from {sorted(OBJECTIVES)}."
        raise ValueError(f"objective={name!r} is not supported. {advice}")
    kind, metric = OBJECTIVES[name]
    if n_classes is None and kind == losses.SOFTMAX:
        raise ValueError(f"objective={name!r} predicts classes. Use XGBClassifier.")
    if n_classes is not None:
        if kind not in (losses.LOGISTIC, losses.SOFTMAX) or (kind == losses.SOFTMAX and n_targets > 1):
            raise ValueError(f"objective={name!r} does not fit these labels. Use 'binary:logistic', or XGBRegressor.")
        if n_classes > 2:
            kind, metric = OBJECTIVES["multi:softprob"]
    if options["num_class"] not in (None, 0, n_classes if kind == losses.SOFTMAX else 1, n_classes):
        raise ValueError(
            f"num_class={options['num_class']} does not match y. Leave it out: classes are counted from y."
        )
    for owned, kinds in OWNERS.items():
        if (
            options[owned] is not None
            and (kind not in kinds or function)
            and (owned, options[owned]) != ("scale_pos_weight", 1)
        ):
            warnings.warn(f"{owned} has no effect under this objective.", stacklevel=4)

    slope, power = options["huber_slope"] or 1.0, options["tweedie_variance_power"] or 1.5
    parameters = [float(slope if kind == losses.PSEUDO_HUBER else power if kind == losses.TWEEDIE else 0)]
    parameters *= (n_classes or 1) if kind == losses.SOFTMAX else n_targets
    if kind == losses.PINBALL:
        levels = np.array(np.nan if options["quantile_alpha"] is None else options["quantile_alpha"], float).ravel()
        if not len(levels) or not ((levels >= 0) & (levels <= 1)).all() or min(len(levels), n_targets) > 1:
            raise ValueError("'reg:quantileerror' needs quantile_alpha in [0, 1]: one, or several for a single target.")
        parameters = levels.tolist() * n_targets
    elif kind == losses.TWEEDIE:
        kind, metric = (kind, f"{metric}@{power}") if power > 1 else OBJECTIVES["count:poisson"]
    return Objective(name, Loss(kind, parameters[0]), parameters, metric, function, slope)
