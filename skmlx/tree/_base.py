"""What trees, forests and classical boosting share: their input, their rules of growth and their fitted trees."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skmlx._base.categories import category_numbers, check_table, fit_table
from skmlx._base.estimator import N_JOBS, Estimator
from skmlx._base.inputs import check_target, encode_labels
from skmlx._base.memory import require_memory
from skmlx._base.sharing import Sharing, SharingMixin
from skmlx._base.sklearn_private import StrOptions
from skmlx._engines.exact import anatomy, state
from skmlx._engines.exact.grove import Grove, pack, separate, unpack
from skmlx._engines.exact.grower import Grower
from skmlx._engines.exact.ranking import rank_features
from skmlx._engines.exact.thresholds import Values
from skmlx._engines.exact.unranked import leave_unranked
from skmlx._engines.exact.workspace import Plot
from skmlx._engines.trees.dependence import partial_dependence
from skmlx._engines.trees.predict import Predictor
from skmlx._engines.trees.survey import survey
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count

CRITERIA = {
    "gini": state.GINI,
    "entropy": state.ENTROPY,
    "log_loss": state.ENTROPY,
    "squared_error": state.SQUARED_ERROR,
    "poisson": state.POISSON,
    "absolute_error": state.ABSOLUTE_ERROR,
}
ADDED_CONSTRAINTS = {"categorical_features": [StrOptions({"from_dtype"}), "array-like", None], "n_jobs": N_JOBS}
CLASSIFIER_CONSTRAINTS = ADDED_CONSTRAINTS | {"criterion": [StrOptions({"gini", "entropy", "log_loss"})]}
REGRESSOR_CONSTRAINTS = ADDED_CONSTRAINTS | {"criterion": [StrOptions({"squared_error", "absolute_error", "poisson"})]}
_UNLIMITED = 2**40
_LARGEST = 1e150


def current_criterion(criterion: Any) -> Any:
    if isinstance(criterion, str) and criterion == "friedman_mse":
        message = 'Value `"friedman_mse"` for `criterion` is deprecated. Use "squared_error", which is the same.'
        warnings.warn(message, FutureWarning, stacklevel=3)
        return "squared_error"
    return criterion


def check_range(y: Array) -> Array:
    if max(y.max(), -y.min()) > _LARGEST:
        raise ValueError(f"y has values beyond ±{_LARGEST:g}, whose squares would overflow. Scale it down.")
    return y


def row_weights(by_row: Array | None, by_class: Array | None) -> Array | None:
    """The product of checked sample weights and class weights, in an array of its own."""
    if by_row is None and by_class is None:
        return None
    weights = np.array((1.0 if by_row is None else by_row) * (1.0 if by_class is None else by_class), np.float64)
    if not (weights.min() >= 0 and 1 / _LARGEST < weights.max() < _LARGEST):
        raise ValueError(
            f"Weights, with class_weight applied, must not be negative, and the largest must be between "
            f"{1 / _LARGEST:g} and {_LARGEST:g}. They range from {weights.min():g} to {weights.max():g}."
        )
    return weights


def normalised(importances: Array) -> Array:
    return importances / total if (total := importances.sum()) > 0 else importances


class BaseTreeModel(SharingMixin, Estimator):
    """Holds a `Grove`, which is pickled packed."""

    _takes_missing = True
    categorical_features: Any = None
    monotonic_cst: Any = None
    categories_: Any
    classes_: Any
    n_classes_: Any

    def __getstate__(self) -> dict[str, Any]:
        packed = {"_grove": pack(self._trees())} if self.__sklearn_is_fitted__() else {}
        return super().__getstate__() | packed

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # first, since it refuses a format that `unpack` may not know
        if "_grove" in state:
            self._grove = unpack(state["_grove"])
        self._drop_cached()

    def _drop_cached(self) -> None:
        # One attribute, made in `fit`, because scikit-learn's checks forbid predictions to add any.
        self._cached_items: dict[str, Any] = {}

    def __sklearn_is_fitted__(self) -> bool:
        return "_grove" in vars(self)

    def _trees(self) -> Grove:
        if "_grove" not in vars(self):
            check_is_fitted(self)
        return self._grove

    def _set_trees(self, grove: Grove) -> None:
        self._drop_cached()
        self._grove = grove

    def _cached(self, name: str, build: Callable[[], Any]) -> Any:
        """Something that follows from the trees, built once."""
        self._trees()
        if (found := self._cached_items.get(name)) is None:
            found = self._cached_items[name] = build()
        return found

    def _predictor(self) -> Predictor:
        return self._cached("predictor", lambda: Predictor(self._grove.store, self.n_features_in_))

    # Input.

    def _finiteness(self, X: Any) -> bool | str:
        return "allow-nan" if self._takes_missing and not sparse.issparse(X) else True

    def _check_training_rows(self, X: Any) -> Any:
        checks = {"accept_sparse": ("csc", "csr"), "finite": self._finiteness(X)}
        X, self.categories_ = fit_table(self, X, self.categorical_features, **checks)
        return X

    def _check_rows(self, X: Any, finite: bool = True) -> Any:
        self._trees()
        return check_table(self, X, self.categories_, accept_sparse=("csr",), finite=finite and self._finiteness(X))

    def _check_targets(self, y: Any, n_rows: int) -> tuple[Array, Array]:
        """Record the outputs and classes. Return y as (n_rows, n_outputs), and as the grower's targets."""
        if sparse.issparse(y):
            raise TypeError("Sparse data was passed for y, but dense data is required.")
        is_classifier = isinstance(self, ClassifierMixin)
        y = check_target(self, y, n_rows, numeric=not is_classifier, multi_output=True).reshape(n_rows, -1)
        self.n_outputs_ = y.shape[1]
        if not is_classifier:
            if self.criterion == "poisson" and (y < 0).any():
                raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
            if self.criterion == "poisson" and not y.any():
                raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")
            return y, np.array(check_range(y).T, order="C")
        classes, numbers = zip(*map(encode_labels, y.T), strict=True)
        n_classes = np.array([len(labels) for labels in classes], np.intp)
        self.classes_, self.n_classes_ = (classes[0], n_classes[0]) if y.shape[1] == 1 else (list(classes), n_classes)
        return y, np.array(numbers, np.float64) + (np.cumsum(n_classes) - n_classes)[:, None]

    def _value_counts(self) -> Array:
        """How many of a node's values belong to each output."""
        return np.atleast_1d(self.n_classes_) if isinstance(self, ClassifierMixin) else np.ones(self.n_outputs_, int)

    # Growth.

    def _sharing(self) -> Sharing:
        return Sharing()

    def _count_features(self) -> int:
        wanted, n_features = self.max_features, self.n_features_in_
        if wanted is None or isinstance(wanted, Integral):
            return n_features if wanted is None else int(wanted)
        if isinstance(wanted, str):
            return max(1, math.isqrt(n_features) if wanted == "sqrt" else n_features.bit_length() - 1)
        return max(1, int(wanted * n_features))

    def _directions(self, n_categories: Array) -> Any:
        if self.monotonic_cst is None:
            return 0
        directions, counts = np.asarray(self.monotonic_cst), self._value_counts()
        if len(counts) > 1:
            raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
        if directions.shape != (self.n_features_in_,):
            raise ValueError(
                f"monotonic_cst has shape {directions.size} but the input data X has {self.n_features_in_} features."
            )
        if not np.isin(directions, (-1, 0, 1)).all():
            raise ValueError(
                f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(directions)}"
            )
        if counts[0] > 2:
            raise ValueError("Monotonicity constraints are not supported with multiclass classification")
        if np.any(directions * n_categories):
            raise ValueError("Categories have no order, so monotonic_cst must be 0 for a categorical feature.")
        return directions

    def _repays_ranking(self, rules: state.Rules) -> bool:
        return True

    def _growers(
        self, X: Any, criterion: str, splitter: str, value_counts: Array, weights: Array | None = None
    ) -> Callable[..., Grower]:
        """Rank the features, and return what makes a grower, given the threads for each of its trees."""

        def rows(limit: Any) -> int:
            return min(int(limit), _UNLIMITED) if isinstance(limit, Integral) else math.ceil(limit * X.shape[0])

        rules = state.Rules(
            criterion=CRITERIA[criterion],
            is_random=splitter == "random",
            max_depth=min(self.max_depth or _UNLIMITED, _UNLIMITED),
            min_rows_split=max(rows(self.min_samples_split), 2 * rows(self.min_samples_leaf)),
            min_rows_leaf=rows(self.min_samples_leaf),
            max_features=min(self._count_features(), X.shape[1]),
            max_leaves=min(self.max_leaf_nodes or 0, _UNLIMITED),
            min_weight_fraction=self.min_weight_fraction_leaf,
            min_decrease=self.min_impurity_decrease,
            ccp_alpha=self.ccp_alpha,
        )
        n_categories = np.array([0 if known is None else len(known) for known in self.categories_ or [None]])
        directions, stand_ins, unranked = self._directions(n_categories), None, None
        if self._repays_ranking(rules) or n_categories.any():
            if rules.is_random and weights is not None and not weights.all():
                # Thresholds are drawn on a scale that all rows shape, so those without weight copy another.
                X = X[stand_ins := np.where(weights > 0, np.arange(len(weights)), weights.argmax())]
                X = X.sorted_indices() if sparse.issparse(X) else X  # picking the rows of CSC shuffles its columns
            how, n_threads = (n_categories, directions, rules.is_random), thread_count(self.n_jobs)
            table = self._shelf.keep("ranks", lambda: rank_features(X, *how, n_threads), *how, stand_ins)
        else:
            table, unranked = leave_unranked(X, directions)

        def check_room(n_bytes: int) -> None:
            require_memory(
                4 * n_bytes * getattr(self, "n_estimators", 1),  # with the copies that joining and predicting make
                f"Storing splits of up to {n_categories.max():,} categories",
                "Merge rare categories, or limit the trees with min_samples_leaf or max_leaf_nodes.",
            )

        plot = Plot(table, rules, X.shape[0], len(value_counts), int(value_counts.sum()), check_room, unranked)
        return functools.partial(Grower, Values(X), plot)

    def _survey(self, X: Any, weights: Array | None) -> None:
        """Note in the trees' flags what `to_sklearn` must know of the training rows."""
        grove, rows = self._grove, None if weights is None or weights.all() else np.flatnonzero(weights)
        self._set_trees(grove._replace(flags=grove.flags | survey(grove.store, X, rows, thread_count(self.n_jobs))))

    # Inspection.

    def _each_tree(self) -> list[Grove]:
        return separate(self._trees())

    def _shapes(self) -> list[anatomy.Shape]:
        return [anatomy.shape_of(tree) for tree in self._each_tree()]

    def _leaves(self, X: Any, finite: bool = True) -> Array:
        X = self._check_rows(X, finite)
        return self._predictor().apply(X, n_threads=thread_count(self.n_jobs))

    def _leaf_numbers(self, X: Any, finite: bool = True) -> Array:
        """(n_rows, n_trees), numbered as in each `tree_`."""
        numbers = self._cached("numbers", lambda: np.concatenate([shape.number for shape in self._shapes()]))
        return numbers[self._leaves(X, finite) + self._grove.tree_start[:-1]]

    def _paths(self, X: Any, finite: bool = True) -> list[Any]:
        leaves = self._leaves(X, finite).T
        return list(map(anatomy.paths_to, self._cached("shapes", self._shapes), leaves))

    def _impurity_decreases(self, n_outputs: int) -> Iterator[Array]:
        return (anatomy.impurity_decreases(tree, self.n_features_in_, n_outputs) for tree in self._each_tree())

    def _summed_dependence(self, grid: Any, features: Any, n_groups: int = 1) -> Array:
        """The trees' partial dependence, added up: (n_groups, n_points)."""
        points = {}
        for feature, values in zip(features, np.asarray(grid).T, strict=True):
            known = self.categories_[feature] if self.categories_ else None
            points[int(feature)] = values if known is None else category_numbers(values, known)
        weights = [anatomy.statistics_of(tree, anatomy.shape_of(tree), 1).weight for tree in self._each_tree()]
        return partial_dependence(self._grove.store, np.concatenate(weights), points, n_groups)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_missing
        return tags


def split_outputs(model: Any, shares: Array) -> Any:
    """Class shares as users get them: an array, or a list with one for each output."""
    return shares if model.n_outputs_ == 1 else np.split(shares, np.cumsum(model.n_classes_)[:-1], axis=1)


def likeliest_classes(model: Any, shares: Array) -> Array:
    if model.n_outputs_ == 1:
        return model.classes_.take(shares.argmax(axis=1))
    outputs = zip(model.classes_, split_outputs(model, shares), strict=True)
    return np.column_stack([classes.take(part.argmax(axis=1)) for classes, part in outputs])
