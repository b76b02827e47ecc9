"""XGBoost's parameters: their limits, what None stands for, and their meaning to the engine."""

import ast
import functools
import math
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from skmlx._base.estimator import DEVICE, NON_NEGATIVE, POSITIVE
from skmlx._base.sklearn_private import Interval, StrOptions
from skmlx._engines.boosting.records import GIVEN, UNLIMITED, Constraints, Settings
from skmlx._math import losses
from skmlx._runtime.jit import Array
from skmlx.ensemble._boosting.base import interaction_groups
from skmlx.ensemble._boosting.xgb_objectives import OWNERS, Objective

IMPORTANCE_TYPES = {"gain", "total_gain", "cover", "total_cover", "weight"}
_WHOLE, _SHARE = Interval(Integral, 0, UNLIMITED, closed="both"), Interval(Real, 0, 1, closed="right")

# name: what None stands for, and what else it may be
_PARAMETERS: dict[str, tuple[Any, ...]] = {
    "objective": (None, str, callable),
    "n_estimators": (100, _WHOLE),
    "max_depth": (6, _WHOLE),
    "max_leaves": (0, _WHOLE),
    "max_bin": (256, Interval(Integral, 2, 2**16, closed="both")),
    "grow_policy": ("depthwise", StrOptions({"depthwise", "lossguide"})),
    "learning_rate": (0.3, NON_NEGATIVE),
    "verbosity": (1, Interval(Integral, 0, 3, closed="both")),
    "booster": ("gbtree", str),
    "tree_method": ("auto", str),
    "n_jobs": (None, Integral),
    "gamma": (0.0, NON_NEGATIVE),
    "min_child_weight": (1.0, NON_NEGATIVE),
    "max_delta_step": (None, NON_NEGATIVE),
    "subsample": (1.0, _SHARE),
    "sampling_method": ("uniform", str),
    "colsample_bytree": (1.0, _SHARE),
    "colsample_bylevel": (1.0, _SHARE),
    "colsample_bynode": (1.0, _SHARE),
    "reg_alpha": (0.0, NON_NEGATIVE),
    "reg_lambda": (1.0, NON_NEGATIVE),
    "scale_pos_weight": (None, POSITIVE),
    "base_score": (None, Real, "array-like"),
    "random_state": (0, "random_state", np.random.Generator),
    "missing": (np.nan, Real),
    "num_parallel_tree": (1, Integral),
    "monotone_constraints": (None, str, dict, "array-like"),
    "interaction_constraints": (None, str, "array-like"),
    "importance_type": ("gain", StrOptions(IMPORTANCE_TYPES)),
    "device": ("cpu", *DEVICE),
    "validate_parameters": (True, "boolean"),
    "enable_categorical": (True, "boolean"),
    "feature_types": (None, "array-like"),
    "feature_weights": (None, "array-like"),
    "max_cat_to_onehot": (4, Interval(Integral, 1, UNLIMITED, closed="both")),
    "max_cat_threshold": (64, Interval(Integral, 1, UNLIMITED, closed="both")),
    "multi_strategy": ("one_output_per_tree", str),
    "eval_metric": (None, str, callable, list, tuple),
    "early_stopping_rounds": (0, _WHOLE),
    "callbacks": (None, list, tuple),
    "num_class": (None, _WHOLE),
    "huber_slope": (None, POSITIVE),
    "quantile_alpha": (None, Real, "array-like"),
    "tweedie_variance_power": (None, Interval(Real, 1, 2, closed="left")),
}
CONSTRAINTS = {name: [None, *allowed] for name, (_, *allowed) in _PARAMETERS.items()}

# name: the values that work, and the way out for the others
_ONLY: dict[str, tuple[list[Any], str]] = {
    "booster": (["gbtree"], "For a linear model use skmlx.linear_model; in place of DART, lower subsample."),
    "tree_method": (["auto", "hist", "approx"], "For exact splits use GradientBoosting*; for the GPU, device='cuda'."),
    "sampling_method": (["uniform"], "Use 'uniform'."),
    "num_parallel_tree": ([1], "For a forest use skmlx.ensemble.RandomForest*."),
    "multi_strategy": (["one_output_per_tree"], "Use 'one_output_per_tree'."),
    "callbacks": ([None, [], ()], "Use early_stopping_rounds, or set_callbacks with those of sklearn.callback."),
}
_RENAMED = {
    "eta": "learning_rate",
    "alpha": "reg_alpha",
    "lambda": "reg_lambda",
    "min_split_loss": "gamma",
    "seed": "random_state",
    "nthread": "n_jobs",
}
_OBSOLETE = {"use_label_encoder": "Any labels work.", "silent": "Use verbosity.", "verbose": "Pass it to fit."}
_GONE = {
    "gpu_id": "Use device.",
    "predictor": "Use device.",
    **dict.fromkeys(["rate_drop", "skip_drop", "one_drop", "sample_type", "normalize_type"], _ONLY["booster"][1]),
}


def translated(parameters: dict[str, Any]) -> dict[str, Any]:
    """Parameters under the estimator's names, where they came under the native library's."""
    parameters = dict(parameters)
    for name in parameters.keys() - _PARAMETERS.keys():
        if name in _OBSOLETE:  # old scripts are full of these, and XGBoost too only warns
            warnings.warn(f"{name} has no effect. {_OBSOLETE[name]}", stacklevel=3)
            del parameters[name]
        elif name in _RENAMED and _RENAMED[name] not in parameters:
            parameters[_RENAMED[name]] = parameters.pop(name)
    return parameters


def with_native_names(init: Callable[..., None]) -> Any:
    """Let a constructor take the native library's other names for its parameters, and explain those that it lacks."""

    @functools.wraps(init)
    def translate(self: Any, **parameters: Any) -> None:
        parameters = translated(parameters)
        for name in parameters.keys() - _PARAMETERS.keys():
            advice = _GONE.get(name) or f"Use {_RENAMED.get(name, 'those that get_params() lists')}."
            raise TypeError(f"{type(self).__name__} has no parameter {name!r}. {advice}")
        init(self, **parameters)

    return translate


def resolve_options(estimator: Any) -> dict[str, Any]:
    """The estimator's parameters, with None replaced by what it stands for."""
    options = {
        name: spec[0] if (value := getattr(estimator, name)) is None else value for name, spec in _PARAMETERS.items()
    }
    for name, (supported, way_out) in _ONLY.items():
        if options[name] not in supported:
            raise ValueError(f"{name}={options[name]!r} is not supported. {way_out}")
    return options


def categorical_features(options: dict[str, Any]) -> Any:
    if options["feature_types"] is None:
        return "from_dtype"
    if unknown := set(options["feature_types"]) - {"c", "q", "i", "int", "float"}:
        raise ValueError(f"feature_types has {sorted(unknown)}. Use 'c' for categories and 'q' for numbers.")
    marked = np.array(options["feature_types"]) == "c"
    return marked if marked.any() else None


def make_settings(options: dict[str, Any], objective: Objective) -> Settings:
    kind = objective.loss.kind
    max_step = options["max_delta_step"]
    if max_step is None:
        max_step = 0.7 if kind == losses.POISSON else 0
    # XGBoost's safeguards: a doubled hessian for softmax, and for Poisson the highest that one step can reach.
    hessian_factor = 2.0 if kind == losses.SOFTMAX else math.exp(max_step) if kind == losses.POISSON else 1.0
    weighs_positives = kind in OWNERS["scale_pos_weight"] and not objective.function
    return Settings(
        loss_kind=GIVEN if objective.function else kind,
        hessian_factor=1.0 if objective.function else hessian_factor,
        positive_weight=(options["scale_pos_weight"] or 1.0) if weighs_positives else 1.0,
        learning_rate=options["learning_rate"],
        l1=options["reg_alpha"],
        l2=options["reg_lambda"],
        max_step=max_step or math.inf,
        min_gain=options["gamma"],
        min_hessian=options["min_child_weight"],
        max_depth=options["max_depth"] or UNLIMITED,
        max_leaves=options["max_leaves"] or UNLIMITED,
        best_first=options["grow_policy"] == "lossguide",
        row_share=options["subsample"],
        tree_share=options["colsample_bytree"],
        level_share=options["colsample_bylevel"],
        node_share=options["colsample_bynode"],
        free_features=1 if len(_parsed(options, "interaction_constraints")) else UNLIMITED,
        category_smoothing=options["reg_lambda"] + 10,  # rare categories sort to the middle, which curbs overfitting
        min_category_hessian=options["min_child_weight"],
        one_hot_below=options["max_cat_to_onehot"],
        max_chosen=max(1, options["max_cat_threshold"] - 1),
    )


def _parsed(options: dict[str, Any], name: str) -> Any:
    """Constraints may come as the text of a tuple or a list."""
    if not isinstance(value := options[name], str):
        return () if value is None else value
    try:
        value = ast.literal_eval(value or "()")
    except (SyntaxError, ValueError):
        raise ValueError(f"{name}={value!r} is not the text of a tuple or a list.") from None
    return value if isinstance(value, tuple | list) else (value,)


def make_constraints(options: dict[str, Any], n_features: int, names: Array | None) -> Constraints:
    def position(feature: Any) -> Any:
        if not isinstance(feature, str):
            return feature
        if names is None or feature not in names:
            raise ValueError(f"A constraint names {feature!r}, which is not a column of X.")
        return names.tolist().index(feature)

    if options["feature_types"] is not None and len(options["feature_types"]) != n_features:
        raise ValueError(f"feature_types has {len(options['feature_types'])} entries, and X has {n_features} features.")
    wanted = _parsed(options, "monotone_constraints")
    directions = {
        position(name): way for name, way in (wanted.items() if isinstance(wanted, dict) else enumerate(wanted))
    }
    if not all(j in range(n_features) and way in (-1, 0, 1) for j, way in directions.items()):
        raise ValueError(f"monotone_constraints must give -1, 0 or 1 for at most {n_features} features, got {wanted}.")
    monotone = np.zeros(n_features, np.int8)
    monotone[list(directions)] = list(directions.values())
    groups = [
        map(position, group) if np.iterable(group) else group for group in _parsed(options, "interaction_constraints")
    ]
    weights = np.array([] if options["feature_weights"] is None else options["feature_weights"], np.float64)
    if options["feature_weights"] is not None and not (
        weights.shape == (n_features,) and weights.min() >= 0 and 0 < weights.max() < np.inf
    ):
        raise ValueError(f"feature_weights must be {n_features} finite numbers, none negative and not all zero.")
    if len(weights):  # a feature of weight zero is drawn only when the others run out
        weights = np.maximum(weights / weights.max(), 1e-100)
    return Constraints(monotone, interaction_groups(groups, n_features), weights)
