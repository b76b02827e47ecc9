"""Classical gradient boosting, on exact trees."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import train_test_split

from skmlx._base.estimator import N_JOBS, all_or_nothing
from skmlx._base.inputs import check_target, check_weights, draw_seed, encode_labels
from skmlx._base.progress import progress
from skmlx._base.sharing import Sharing, Shelf
from skmlx._base.sklearn_private import fit_context
from skmlx._base.sklearn_trees import sklearn_boosting
from skmlx._engines.exact.boosting import Booster, Scores
from skmlx._engines.trees.predict import Predictor
from skmlx._math import losses
from skmlx._math.links import inverse_link, link
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.ensemble._forest_members import BaseTreeEnsemble
from skmlx.tree import DecisionTreeRegressor, _docs
from skmlx.tree._base import check_range, normalised, row_weights

_REGRESSION_LOSSES = {
    "squared_error": losses.SQUARED,
    "absolute_error": losses.ABSOLUTE,
    "huber": losses.HUBER,
    "quantile": losses.PINBALL,
}
_OUT_OF_BAG = ("oob_improvement_", "oob_scores_", "oob_score_")

_SHARED = f"""\
    learning_rate : float, default=0.1
        Multiplies every tree's values.
    n_estimators : int, default=100
        The number of stages.
    subsample : float, default=1.0
        The fraction of rows that each stage draws, without replacement.
    init : estimator, "zero" or None, default=None
        The model that boosting starts from. None is the best constant.
{_docs.LIMITS}
    n_iter_no_change : int or None, default=None
        If set, stop once a stage's held-out loss beats none of the last so many.
    validation_fraction : float, default=0.1
        The fraction of rows that `n_iter_no_change` holds out.
    tol : float, default=1e-4
        The margin by which that loss must be lower.
    warm_start : bool, default=False
        Whether `fit` keeps the stages that there are, and adds only those that `n_estimators` adds.
    verbose : int, default=0
        Whether to show a progress bar.
    criterion : str, default="deprecated"
        Trees are always grown on squared error. Setting this gives a warning, as in scikit-learn.

    Attributes
    ----------
    estimators_ : ndarray of shape (n_estimators_, n_trees_per_iteration_)
        The trees.
    n_estimators_ : int
        The stages that were fitted.
    n_trees_per_iteration_ : int
        One, or one for each of more than two classes.
    init_ : estimator or "zero"
    train_score_ : ndarray of shape (n_estimators_,)
        The loss on each stage's rows after that stage.
    oob_scores_, oob_improvement_ : ndarray of shape (n_estimators_,)
        With `subsample` below 1: the loss on the rows that each stage left out, and its fall since the stage before.
    oob_score_ : float
        The last of `oob_scores_`.
    max_features_ : int
        The number that `max_features` stands for.
{_docs.INPUT_ATTRIBUTES}"""


class BaseGradientBoosting(BaseTreeEnsemble):
    _takes_missing = False
    _member_type = DecisionTreeRegressor
    n_estimators_: int
    train_score_: Array
    oob_scores_: Array
    oob_improvement_: Array

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, monitor: Callable[..., Any] | None = None) -> Self:
        """Add stages. After each, `monitor(stage, model, local_variables)` may return True to stop."""
        if self.criterion != "deprecated":
            warnings.warn("The parameter `criterion` is deprecated and has no effect.", FutureWarning, stacklevel=4)
        is_warm = self._continues()
        X = self._check_rows(X) if is_warm else self._check_training_rows(X)
        X = X.tocsr() if sparse.issparse(X) else X
        given = row_weights(check_weights(sample_weight, X), None)
        y = self._encode_targets(y, X.shape[0], given, is_warm)
        parts = [(X, y, np.ones(len(y)) if given is None else given)]
        if self.n_iter_no_change is not None:
            parts = self._hold_out(*parts[0])
            self._shelf.discard("ranks")  # they are of other rows
        self.max_features_ = self._count_features()
        if not is_warm:
            self._forget("_grove", *_OUT_OF_BAG)
            self._fit_init(*parts[0], is_weighted=given is not None)
            self._seed, self.train_score_ = draw_seed(self.random_state), np.empty(0)
        scores = [Scores(*part, self._raw(part[0]) if is_warm else self._start(part[0])) for part in parts]
        self._boost(scores[0], scores[1] if len(scores) > 1 else None, monitor)
        self._survey(X, given)
        return self

    def _sharing(self) -> Sharing:
        return Sharing(groundwork=("n_iter_no_change",), path="n_estimators")

    def _fit_shared(self, shelf: Shelf, X: Any, y: Any, **params: Any) -> None:
        """A smaller model is the first stages of a larger one, which stops early only where it would."""
        if shelf.previous is None or params.get("monitor") is not None:
            return super()._fit_shared(shelf, X, y, **params)
        self._take_over(shelf.previous)
        self.n_estimators_ = count = min(int(self.n_estimators), self.n_estimators_)
        self._adopt(self._first_members(count * self.n_trees_per_iteration_))
        self.train_score_ = self.train_score_[:count]
        if hasattr(self, "oob_scores_"):
            self.oob_scores_, self.oob_improvement_ = self.oob_scores_[:count], self.oob_improvement_[:count]
            self.oob_score_ = self.oob_scores_[-1]

    def _hold_out(self, X: Any, y: Array, weights: Array) -> list[tuple[Any, Array, Array]]:
        if not weights.all():
            X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
        classes = y if isinstance(self, ClassifierMixin) else None
        options = {"random_state": self.random_state, "test_size": self.validation_fraction, "stratify": classes}
        parts = train_test_split(X, y, weights, **options)
        if classes is not None and len(np.unique(parts[2])) < len(np.unique(y)):
            raise ValueError(
                "The training data after the early stopping split is missing some classes. Lower validation_fraction."
            )
        return [tuple(parts[::2]), tuple(parts[1::2])]

    def _fit_init(self, X: Any, y: Array, weights: Array, is_weighted: bool) -> None:
        self.init_ = self._default_init() if self.init is None else clone(self.init, safe=False)
        if isinstance(self.init_, str):
            return
        try:
            self.init_.fit(X, y, **({"sample_weight": weights} if is_weighted else {}))
        except (TypeError, ValueError) as error:
            if "argument 'sample_weight'" in str(error) or "does not accept the sample_weight" in str(error):
                name = type(self.init_).__name__
                raise ValueError(f"The initial estimator {name} does not support sample weights.") from error
            raise

    def _boost(self, train: Scores, held_out: Scores | None, monitor: Callable[..., Any] | None) -> None:
        extended, first = self._extender(), len(self) if self.__sklearn_is_fitted__() else 0
        booster = Booster(
            self._growers(train.X, "squared_error", "best", np.ones(1, int)),
            train,
            held_out,
            self._objective().kind,
            float(getattr(self, "alpha", 0.0)),
            float(self.learning_rate),
            float(self.subsample),
            self._seed,
            thread_count(self.n_jobs),
        )
        has_history = self.subsample < 1 or hasattr(self, "oob_scores_")
        history = np.zeros((3, self.n_estimators))
        for series, name in zip(history, ("train_score_", "oob_scores_", "oob_improvement_"), strict=True):
            known = getattr(self, name, ())[:first]  # stages put into `estimators_` by hand have no scores
            series[: len(known)] = known

        def fitted() -> dict[str, Any]:
            n_stages = first + len(booster.seeds) // self.n_trees_per_iteration_
            train_score, oob_scores, oob_improvement = history[:, :n_stages].copy()
            found = extended(booster.groves(), np.array(booster.seeds, np.int64))
            found |= {"n_estimators_": n_stages, "train_score_": train_score}
            if has_history:
                found |= {"oob_scores_": oob_scores, "oob_improvement_": oob_improvement, "oob_score_": oob_scores[-1]}
            return found

        recent = np.full(self.n_iter_no_change or 0, np.inf)
        y = self.classes_[train.y.astype(np.intp)] if isinstance(self, ClassifierMixin) else train.y
        with progress(self, self.n_estimators - first, fitted=fitted, X=train.X, y=y) as steps:
            for step in steps:
                stage = first + step
                history[0, stage], before, after = booster.add_stage(stage)
                if self.subsample < 1:
                    history[1:, stage] = after, (history[1, stage - 1] if stage else before) - after
                if monitor is not None:
                    self._adopt(fitted())
                    if monitor(stage, self, {"X": train.X, "y": train.y, "raw_predictions": train.raw, "i": stage}):
                        break
                if held_out is not None:
                    if (loss := booster.held_out_loss()) + self.tol >= recent.max():
                        break
                    recent[stage % len(recent)] = loss
        self._adopt(fitted())

    def _member_attributes(self) -> dict[str, Any]:
        return {"n_outputs_": 1}

    def _arrange_members(self, members: list[Any]) -> Array:
        return np.fromiter(members, object, len(members)).reshape(-1, self.n_trees_per_iteration_)

    def _follow(self, members: Any) -> None:
        if not isinstance(members, np.ndarray):
            members = np.array(members, object)
        if members.shape[1:] != (self.n_trees_per_iteration_,):
            raise ValueError(
                f"estimators_ must have shape (n_stages, {self.n_trees_per_iteration_}), got {members.shape}."
            )
        super()._follow(members)
        self.n_estimators_ = len(members)

    def _start(self, X: Any) -> Array:
        """The raw predictions before any tree."""
        if isinstance(self.init_, str):
            return np.zeros((X.shape[0], self.n_trees_per_iteration_))
        return np.array(self._init_scores(X), np.float64, order="C").reshape(X.shape[0], self.n_trees_per_iteration_)

    def _predictor(self) -> Predictor:
        def scaled() -> Predictor:
            store = self._grove.store._replace(values=self._grove.values * self.learning_rate)
            return Predictor(store, self.n_features_in_, self.n_trees_per_iteration_)

        return self._cached(f"predictor_{self.learning_rate}", scaled)

    def _raw(self, X: Any) -> Array:
        if self.init is None and isinstance(self.init_, DummyClassifier | DummyRegressor):
            raw = self._cached("start", lambda: self._start(X[:1])).repeat(X.shape[0], axis=0)
        else:
            raw = self._start(X)
        self._predictor().add(X, raw, n_threads=thread_count(self.n_jobs))
        return raw

    def _staged_raw(self, X: Any) -> Iterator[Array]:
        X, predictor, n_groups = self._check_rows(X), self._predictor(), self.n_trees_per_iteration_
        raw, n_threads = self._start(X), thread_count(self.n_jobs)
        for first in range(0, self._grove.n_trees, n_groups):
            predictor.add(X, raw, range(first, first + n_groups), n_threads)
            yield raw.copy()

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the squared error that splits removed from the gradients."""
        return normalised(np.asarray(sum(self._impurity_decreases(1))))

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> Array:
        if self.init is not None:
            warnings.warn(
                "Using recursion method with a non-constant init predictor leaves its part out. Pass method='brute'.",
                stacklevel=2,
            )
        return self.learning_rate * self._summed_dependence(grid, target_features, self.n_trees_per_iteration_)


class GradientBoostingClassifier(BaseGradientBoosting, sklearn_boosting.GradientBoostingClassifier):
    __doc__ = f"""Gradient boosting for classification, on trees with exact splits.

    Parameters
    ----------
    loss : {{"log_loss", "exponential"}}, default="log_loss"
        "exponential" is AdaBoost's loss, and takes two classes.
{_SHARED}
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_classes_ : int
    """

    _parameter_constraints = sklearn_boosting.GradientBoostingClassifier._parameter_constraints | {"n_jobs": N_JOBS}

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _encode_targets(self, y: Any, n_rows: int, weights: Array | None, is_warm: bool) -> Array:
        classes, numbers = encode_labels(check_target(self, y, n_rows))
        if is_warm:
            self._require_same_classes([self.classes_], [classes])
        if (n_weighted := np.count_nonzero(np.bincount(numbers, weights))) < 2:
            raise ValueError(
                f"y contains {n_weighted} class after sample_weight trimmed classes with zero weights, while a "
                "minimum of 2 classes are required."
            )
        if self.loss == "exponential" and len(classes) > 2:
            raise ValueError(
                f"loss='exponential' is only suitable for a binary classification problem, and y has {len(classes)} "
                "classes. Use loss='log_loss'."
            )
        self.classes_, self.n_classes_ = classes, len(classes)
        self.n_trees_per_iteration_ = 1 if len(classes) == 2 else len(classes)
        return numbers.astype(np.float64)

    def _objective(self) -> losses.Loss:
        if self.n_classes_ > 2:
            return losses.Loss(losses.SOFTMAX)
        return losses.Loss(losses.LOGISTIC if self.loss == "log_loss" else losses.EXPONENTIAL)

    def _default_init(self) -> Any:
        return DummyClassifier(strategy="prior")

    def _init_scores(self, X: Any) -> Array:
        shares = np.asarray(self.init_.predict_proba(X), np.float64)
        if shares.shape[1] < self.n_classes_:  # the rows that it was fitted on lacked a class
            seen, shares = shares, np.zeros((len(shares), self.n_classes_))
            shares[:, self.init_.classes_.astype(int)] = seen
        return link(self._objective(), shares[:, 1] if self.n_classes_ == 2 else shares)

    def _labels(self, raw: Array) -> Array:
        return self.classes_.take(raw[:, 0] >= 0 if raw.shape[1] == 1 else raw.argmax(axis=1))

    def _probabilities(self, raw: Array) -> Array:
        return inverse_link(self._objective(), raw * [-1.0, 1.0] if raw.shape[1] == 1 else raw)

    def decision_function(self, X: Any) -> Array:
        """The raw scores: (n_rows,) for two classes, and otherwise (n_rows, n_classes)."""
        raw = self._raw(self._check_rows(X))
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        return self._labels(self._raw(self._check_rows(X)))

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class."""
        return self._probabilities(self._raw(self._check_rows(X)))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """The raw scores, (n_rows, n_trees_per_iteration_), after each stage."""
        yield from self._staged_raw(X)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each stage."""
        yield from map(self._labels, self._staged_raw(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each stage."""
        yield from map(self._probabilities, self._staged_raw(X))

    def apply(self, X: Any) -> Array:
        """The leaves that rows reach, as floats: (n_rows, n_estimators_, n_trees_per_iteration_)."""
        leaves = self._leaf_numbers(X).astype(np.float64)
        return leaves.reshape(len(leaves), -1, self.n_trees_per_iteration_)


class GradientBoostingRegressor(BaseGradientBoosting, sklearn_boosting.GradientBoostingRegressor):
    __doc__ = f"""Gradient boosting for regression, on trees with exact splits.

    Parameters
    ----------
    loss : {{"squared_error", "absolute_error", "huber", "quantile"}}, default="squared_error"
    alpha : float, default=0.9
        The quantile to predict; or, for "huber", the quantile of the absolute errors at which it turns linear.
{_SHARED}
    """

    _parameter_constraints = sklearn_boosting.GradientBoostingRegressor._parameter_constraints | {"n_jobs": N_JOBS}

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _encode_targets(self, y: Any, n_rows: int, weights: Array | None, is_warm: bool) -> Array:
        self.n_trees_per_iteration_ = 1
        return check_range(check_target(self, y, n_rows, numeric=True))

    def _objective(self) -> losses.Loss:
        return losses.Loss(_REGRESSION_LOSSES[self.loss])

    def _default_init(self) -> Any:
        if self.loss == "squared_error":
            return DummyRegressor(strategy="mean")
        return DummyRegressor(strategy="quantile", quantile=self.alpha if self.loss == "quantile" else 0.5)

    def _init_scores(self, X: Any) -> Array:
        return self.init_.predict(X)

    def predict(self, X: Any) -> Array:
        """The start plus every tree's value, times the learning rate."""
        return self._raw(self._check_rows(X))[:, 0]

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each stage."""
        yield from (raw[:, 0] for raw in self._staged_raw(X))

    def apply(self, X: Any) -> Array:
        """The leaves that rows reach, as floats: (n_rows, n_estimators_)."""
        return self._leaf_numbers(X).astype(np.float64)
