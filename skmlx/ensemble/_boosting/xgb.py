"""XGBoost's scikit-learn estimators."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from skmlx._base.device import like_input, on_host, read_labels
from skmlx._base.increments import renumbered
from skmlx._base.inputs import check_target
from skmlx._base.ranges import refuse_tiny_spread
from skmlx._math.links import inverse_link
from skmlx._math.losses import LOGISTIC
from skmlx._runtime.jit import Array
from skmlx.ensemble._boosting.base import as_columns, class_numbers, class_probabilities, squeezed
from skmlx.ensemble._boosting.xgb_base import BaseXGBooster
from skmlx.ensemble._boosting.xgb_options import with_native_names

_SHARED_DOC = """n_estimators : int, default 100
        Rounds of boosting.
    learning_rate : float, default 0.3
        Multiplies every leaf's value.
    max_depth, max_leaves : int, default 6 and 0
        Limits on a tree; 0 means none.
    grow_policy : {"depthwise", "lossguide"}
        Under `max_leaves`, split the shallowest leaf next, or the one with the highest gain.
    max_bin : int, default 256
        The most bins for a numeric feature; the default counts the one for missing values.
    gamma : float, default 0
        The gain that a split must exceed.
    min_child_weight : float, default 1
        The least hessian in a leaf.
    reg_lambda, reg_alpha : float, default 1 and 0
        L2 and L1 penalties on leaf values.
    max_delta_step : float, default 0 (none), or 0.7 for Poisson
        The largest leaf value, before the learning rate.
    subsample : float, default 1
        The chance that a row takes part in a tree.
    colsample_bytree, colsample_bylevel, colsample_bynode : float, default 1
        The share of the features drawn for a tree, of those for a level, and of those for a node.
    feature_weights : array-like
        Each feature's relative chance in those draws.
    scale_pos_weight : float, default 1
        Multiplies the weight of rows whose target is 1, or the second class.
    base_score : float or array-like
        The prediction to start from. By default it is the best constant.
    missing : float, default NaN
        A value in X that means missing, besides NaN.
    monotone_constraints : sequence, its text, or dict by column name
        1, -1 or 0: the prediction may only rise with the feature, only fall, or do either.
    interaction_constraints : sequence of groups of indices or names, or its text
        The features that may share a path from the root.
    enable_categorical : bool, default True
        Whether a frame may have category and text columns.
    feature_types : sequence of str
        "c" for each categorical column and "q" for each numeric one, in place of the frame's types.
    max_cat_to_onehot : int, default 4
        Features with fewer categories than this split off one at a time.
    max_cat_threshold : int, default 64
        Other splits part fewer than this many categories from the rest.
    eval_metric : str, callable or list
        What to compute on each `eval_set`. A callable takes (y_true, y_pred), and lower is better.
    early_stopping_rounds : int
        Stop when the last metric on the last `eval_set` has not improved for this many rounds.
    importance_type : {"gain", "total_gain", "cover", "total_cover", "weight"}
        What `feature_importances_` measures.
    huber_slope, quantile_alpha, tweedie_variance_power : float
        The parameters of those objectives. A list of quantiles gives an output for each.
    random_state : int, RandomState or Generator, default 0
    n_jobs : int, default every core
        Threads. The model does not depend on it.
    device : {"cpu", "cuda"}
    verbosity : int, default 1
        Above 1, show a progress bar.
    tree_method : {"auto", "hist", "approx"}
        All mean histograms on bins that are found once.
    num_class : int
        Checked against y.
    validate_parameters : bool
        Parameters are checked either way.
    booster, sampling_method, num_parallel_tree, multi_strategy, callbacks
        Only XGBoost's defaults; other values raise an error that names the alternative.

    Attributes
    ----------
    feature_importances_, intercept_ : ndarray
    best_iteration : int, with `early_stopping_rounds`
        Prediction uses the rounds up to this one, unless `iteration_range` says otherwise.
    best_score : float, with `early_stopping_rounds`
    evals_result_ : dict, with `eval_set`
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names"""


class XGBRegressor(RegressorMixin, BaseXGBooster):
    __doc__ = f"""Boosted trees for one or several targets, with XGBoost's parameters. None stands for its default.

    Parameters
    ----------
    objective : str or callable, default "reg:squarederror"
        Also "reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror", "reg:squaredlogerror", "reg:logistic",
        "count:poisson", "reg:gamma" and "reg:tweedie". A callable maps (y_true, margin) to (gradient, hessian).
    {_SHARED_DOC}
    """

    @with_native_names
    def __init__(
        self,
        *,
        objective: Any = "reg:squarederror",
        n_estimators: int | None = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        verbosity: int | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: Any = None,
        random_state: Any = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Any = None,
        feature_weights: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Any = None,
        num_class: int | None = None,
        huber_slope: float | None = None,
        quantile_alpha: Any = None,
        tweedie_variance_power: float | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        y = check_target(self, on_host(y), n_rows, numeric=True, multi_output=True)
        if reset:
            refuse_tiny_spread(y, "y")
        return as_columns(y)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Any = None,
    ) -> Any:
        """The estimate for each row, or with `output_margin` its raw value, from the rounds in `iteration_range`."""
        raw = self._raw_predict(X, validate_features, base_margin, iteration_range)
        return squeezed(raw if output_margin else inverse_link(self._loss, raw), X)


class XGBClassifier(ClassifierMixin, BaseXGBooster):
    __doc__ = f"""Boosted trees for any class labels, with XGBoost's parameters. None stands for its default.

    A y with several columns of 0 and 1 is multi-label: each column has its own trees.

    Parameters
    ----------
    objective : str or callable, default "binary:logistic"
        Three or more classes use softmax, which "multi:softprob" and "multi:softmax" also name. A callable maps
        (class numbers, margin) to (gradient, hessian).
    {_SHARED_DOC}
    classes_ : ndarray
    n_classes_ : int
    """

    @with_native_names
    def __init__(
        self,
        *,
        objective: Any = "binary:logistic",
        n_estimators: int | None = None,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        verbosity: int | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: Any = None,
        random_state: Any = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Any = None,
        feature_weights: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Any = None,
        num_class: int | None = None,
        huber_slope: float | None = None,
        quantile_alpha: Any = None,
        tweedie_variance_power: float | None = None,
    ) -> None:
        self._set_parameters(locals())

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        classes, numbers = read_labels(self, y, n_rows, multi_output=True)
        numbers = as_columns(numbers)
        if not reset:
            return renumbered(classes, numbers, self.classes_)
        self.classes_ = classes
        if numbers.shape[1] > 1 and len(classes) > 2:
            raise ValueError(
                "With several columns, y must hold two values, such as 0 and 1. Use MultiOutputClassifier."
            )
        return numbers

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Any = None,
    ) -> Any:
        """The likeliest class of each row, or with `output_margin` its scores, from the rounds in `iteration_range`."""
        raw = self._raw_predict(X, validate_features, base_margin, iteration_range)
        if output_margin:
            return squeezed(raw, X)
        is_multilabel = raw.shape[1] > 1 and self._loss.kind == LOGISTIC
        return self._labels((raw > 0).astype(np.intp) if is_multilabel else class_numbers(raw), X)

    def predict_proba(
        self, X: Any, validate_features: bool = True, base_margin: Any = None, iteration_range: Any = None
    ) -> Any:
        """Probabilities, with a column for each of `classes_`, or for each label of a multi-label model."""
        raw = self._raw_predict(X, validate_features, base_margin, iteration_range)
        return like_input(class_probabilities(inverse_link(self._loss, raw)), X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
