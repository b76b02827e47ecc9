"""scikit-learn's histogram boosters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight

from skmlx._base.device import like_input, on_host, read_labels
from skmlx._base.estimator import FRACTION
from skmlx._base.increments import renumbered
from skmlx._base.inputs import check_target
from skmlx._base.ranges import refuse_tiny_spread
from skmlx._base.sklearn_private import StrOptions, sklearn_losses
from skmlx._base.sklearn_trees import BaseHistGradientBoosting
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each, total
from skmlx.ensemble._boosting.base import at_rows, class_numbers, class_probabilities, squeezed, weighty_rows
from skmlx.ensemble._boosting.hist_base import BaseHistBooster

_SHARED_DOC = """learning_rate : float, default=0.1
        Multiplies every leaf's value.
    max_iter : int, default=100
        The most rounds. A round is one tree, or one for each of three or more classes.
    max_leaf_nodes : int or None, default=31
        The leaf with the highest gain is split until a tree has this many.
    max_depth : int or None, default=None
        The most splits between the root and a leaf.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf, whatever their weights.
    l2_regularization : float, default=0.0
        The lambda in a leaf's value, -G / (H + lambda).
    max_features : float, default=1.0
        The share of the features that each node draws to choose from.
    max_bins : int, default=255
        The most bins for a numeric feature, besides one for missing values. Categories are not limited by it.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        A mask, indices or column names. "from_dtype" takes a frame's category and text columns.
    monotonic_cst : array-like, dict or None, default=None
        1, -1 or 0 for each feature, or by column name: the prediction may only rise, only fall, or do either.
    interaction_cst : "pairwise", "no_interactions", sequence of groups of indices, or None, default=None
        The features that may share a path from the root. Those in no group form one group.
    warm_start : bool, default=False
        Add to the trees of the last fit, up to `max_iter` rounds in all.
    early_stopping : "auto" or bool, default="auto"
        "auto" means with more than 10,000 rows, or with `X_val`.
    scoring : "loss", scorer name, callable or None, default="loss"
        What early stopping watches. None is the estimator's `score`.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows held out for early stopping. With None it watches the training rows.
    n_iter_no_change : int, default=10
        Stop when this many rounds have not beaten the score before them.
    tol : float, default=1e-7
        By how much they must beat it. A regression loss that starts below 1 scales this down with it.
    verbose : int, default=0
        Above 0, show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the validation split, the rows from which bins are found, and `max_features`.
    n_jobs : int or None, default=None
        Threads; None means every core. The model does not depend on it.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit and predict.

    Attributes
    ----------
    n_iter_, n_trees_per_iteration_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray
        The scores before the first round and after each; empty without early stopping.
    is_categorical_ : ndarray of bool, or None if no feature is
    n_features_in_ : int
    feature_names_in_ : ndarray of str, if X had column names"""


@BaseHistGradientBoosting.register  # `partial_dependence` chooses its method by that class
class HistGradientBoostingRegressor(RegressorMixin, BaseHistBooster):
    __doc__ = f"""Boosted trees on binned features, for regression. Takes missing values, categories and sparse X.

    Parameters
    ----------
    loss : {{"squared_error", "absolute_error", "gamma", "poisson", "quantile"}}, default="squared_error"
        "gamma" and "poisson" model the logarithm of the mean.
    quantile : float or None, default=None
        Which one `loss="quantile"` estimates.
    {_SHARED_DOC}
    """

    _parameter_constraints = BaseHistBooster._parameter_constraints | {
        "loss": [
            StrOptions({"squared_error", "absolute_error", "poisson", "gamma", "quantile"}),
            sklearn_losses.BaseLoss,
        ],
        "quantile": [FRACTION, None],
    }

    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._set_parameters(locals())

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        self.n_trees_per_iteration_ = 1
        y = check_target(self, on_host(y), n_rows, numeric=True)
        if reset:
            refuse_tiny_spread(y, "y")
        return y

    def _means(self, raw: Array, X: Any) -> Any:
        return like_input(self._resolve_loss().inverse_link(raw[:, 0]), X)

    def predict(self, X: Any) -> Any:
        """The estimate for each row."""
        return self._means(self._raw_predict(X), X)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """`predict` after each round."""
        return (self._means(raw, X) for raw in self._staged_raw_predict(X))


@BaseHistGradientBoosting.register  # `partial_dependence` chooses its method by that class
class HistGradientBoostingClassifier(ClassifierMixin, BaseHistBooster):
    __doc__ = f"""Boosted trees on binned features, for classes. Takes missing values, categories and sparse X.

    Parameters
    ----------
    loss : {{"log_loss"}}, default="log_loss"
        Logistic for two classes, and softmax for more.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the rows' weights. "balanced" is inverse to each class's number of rows.
    {_SHARED_DOC}
    classes_ : ndarray
    """

    _parameter_constraints = BaseHistBooster._parameter_constraints | {
        "loss": [StrOptions({"log_loss"}), sklearn_losses.BaseLoss],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._set_parameters(locals())

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        classes, numbers = read_labels(self, y, n_rows)
        if not reset:
            return renumbered(classes, numbers, self.classes_)
        self.classes_ = classes
        self.n_trees_per_iteration_ = len(self.classes_) if len(self.classes_) > 2 else 1
        return numbers

    def _read_weights(self, sample_weight: Any, X: Any, y: Array) -> Array | None:
        weights = super()._read_weights(sample_weight, X, y)
        if self.class_weight is None:
            return weights
        counts = total(np.bincount, at_rows(y, weighty_rows(weights)), None, len(self.classes_))
        present, factors = self.classes_[counts > 0], np.zeros(len(counts))
        factors[counts > 0] = compute_class_weight(
            self.class_weight, classes=present, y=present, sample_weight=counts[counts > 0]
        )
        by_class = each(np.take, factors, y)
        return super()._read_weights(by_class if weights is None else each(np.multiply, by_class, weights), X, y)

    def _probabilities(self, raw: Array, X: Any) -> Any:
        return like_input(class_probabilities(self._resolve_loss().inverse_link(raw)), X)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        return self._labels(class_numbers(self._raw_predict(X)), X)

    def predict_proba(self, X: Any) -> Any:
        """Probabilities, with a column for each of `classes_`."""
        return self._probabilities(self._raw_predict(X), X)

    def decision_function(self, X: Any) -> Any:
        """Log odds of the second class, or a column of scores for each of three or more."""
        return squeezed(self._raw_predict(X), X)

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """`predict` after each round."""
        return (self._labels(class_numbers(raw), X) for raw in self._staged_raw_predict(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """`predict_proba` after each round."""
        return (self._probabilities(raw, X) for raw in self._staged_raw_predict(X))

    def staged_decision_function(self, X: Any) -> Iterator[Any]:
        """`decision_function` after each round."""
        return (squeezed(raw, X) for raw in self._staged_raw_predict(X))
