"""What the four boosters share: reading data for the engine, holding its trees, and predicting from them."""

import copy
import operator
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._base.categories import Categories, category_numbers, check_table, fit_table
from skmlx._base.device import check_device_features, labels_like_input, like_input, uses_gpu, zeros_beside
from skmlx._base.estimator import Estimator
from skmlx._engines.boosting.driver import Boosting
from skmlx._engines.boosting.export import NodeStatistics
from skmlx._engines.boosting.formulas import INDEX_MASK
from skmlx._engines.boosting.problem import Dataset, count_rows
from skmlx._engines.trees.devices import predictor_on
from skmlx._engines.trees.store import TreeStore, concatenate
from skmlx._runtime.devices import is_device_array
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import collect, each, only, total
from skmlx._runtime.threads import thread_count

Model = tuple[TreeStore, NodeStatistics]
_CELLS_PER_BATCH = 2**22


class BaseBooster(Estimator):
    _records = {"_trees": TreeStore, "_statistics": NodeStatistics}
    _trees: TreeStore
    _statistics: NodeStatistics
    _baseline: Array  # (n_outputs,): the raw prediction before any tree
    _categories: Categories

    classes_: Array
    device: Any
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _missing(self) -> float:
        """Another value that means NaN."""
        return np.nan

    @property
    def _n_rounds(self) -> int:
        self._require_fitted()
        return self._trees.n_trees // len(self._baseline)

    def __sklearn_is_fitted__(self) -> bool:
        return "_trees" in vars(self)

    def _read_training_features(self, X: Any, categorical_features: Any) -> Any:
        if uses_gpu(self, X) and is_device_array(X):
            is_marked = not isinstance(categorical_features, str | None)
            X, self._categories = (
                check_device_features(self, X, reset=True, finite=False, has_categories=is_marked),
                None,
            )
        else:
            X, self._categories = fit_table(self, X, categorical_features, accept_sparse=("csr", "csc"), finite=False)
        if max(X.shape[1], self._n_categories().max()) >= INDEX_MASK or X.shape[0] >= 2**31:
            raise ValueError(f"Boosting takes fewer than 2**31 rows, and {INDEX_MASK:,} features or categories.")
        return X

    def _read_features(self, X: Any) -> Any:
        if uses_gpu(self, X) and is_device_array(X):
            return check_device_features(self, X, reset=False, finite=False, has_categories=bool(self._categories))
        return check_table(self, X, self._categories, accept_sparse=("csr",), finite=False)

    def _n_categories(self) -> Array:
        if self._categories is None:
            return np.full(self.n_features_in_, -1)
        return np.array([-1 if known is None else len(known) for known in self._categories])

    def _keep_categories_of(self, X: Any, rows: Any) -> None:
        """Forget categories that these rows lack or that stand for missing, and renumber our own copy X to match."""
        if self._categories is None or (rows is None and self._missing != self._missing):
            return
        sizes = {j: len(known) for j, known in enumerate(self._categories) if known is not None}
        kept = {}
        for j, counts in zip(sizes, total(_category_counts, X, rows, sizes), strict=True):
            known: Any = self._categories[j]
            kept[j] = (counts > 0) & (known != self._missing)
            self._categories[j] = known[kept[j]]
        each(_renumber_categories, X, kept)

    def _refuse_new_categories(self, X: Any, rows: Any) -> None:
        """The earlier trees have no side for them, and treating them as missing would merge them unnoticed."""
        if self._categories is None:
            return
        afresh = copy.copy(self)
        afresh._keep_categories_of(afresh._read_training_features(X, self._n_categories() >= 0), rows)
        for j, (known, found) in enumerate(zip(self._categories, afresh._categories or [], strict=True)):
            if known is not None and found is not None and len(new := found[np.isnan(category_numbers(found, known))]):
                raise ValueError(
                    f"Column {j} has categories that the earlier fit lacked, such as {new.item(0)!r}. Fit afresh."
                )

    def _n_threads(self) -> int:
        return thread_count(self.n_jobs or None)  # XGBoost's 0 means all

    def _predictor(self) -> Any:
        predictors = self.__dict__.setdefault("_cached_predictors", {})
        if self.device not in predictors:
            predictors[self.device] = predictor_on(self.device)(self._trees, self.n_features_in_, len(self._baseline))
        return predictors[self.device]

    def _batches(self, X: Any) -> list[slice]:
        """One slice, unless a stand-in for missing values has to be replaced in a copy."""
        if self._missing != self._missing:
            return [slice(None)]
        n_rows = max(1, _CELLS_PER_BATCH // X.shape[1]) if self._missing == 0 or not sparse.issparse(X) else X.shape[0]
        return [slice(start, start + n_rows) for start in range(0, X.shape[0], n_rows)]

    def _with_nan(self, X: Any, batch: slice) -> Any:
        if self._missing != self._missing:
            return X
        X = X[batch].toarray() if sparse.issparse(X) and self._missing == 0 else X[batch].copy()
        values = X.data if sparse.issparse(X) else X
        is_missing = values == self._missing
        if self._categories is not None:
            is_missing[:, self._n_categories() >= 0] = False  # those columns now hold our own numbers
        values[is_missing] = np.nan
        return X

    def _trees_of(self, rounds: range) -> range:
        return range(rounds.start * len(self._baseline), rounds.stop * len(self._baseline))

    def _add_rounds(self, X: Any, start: Array, rounds: range) -> Array:
        """`start` plus some rounds' predictions for a checked X: a new (n_rows, n_outputs) array on X's device."""
        raw = zeros_beside(X, len(self._baseline))
        raw[:] = like_input(start, X)
        if rounds:
            n_threads = self._n_threads() if len(raw) > 1 else 1
            for batch in self._batches(X):
                self._predictor().add(self._with_nan(X, batch), raw[batch], self._trees_of(rounds), n_threads)
        return raw

    def _labels(self, numbers: Array, X: Any) -> Any:
        """The classes with these numbers, where the user's X lives."""
        return labels_like_input(self.classes_, numbers * (len(self.classes_) > 1), X)


def model_attributes(boosting: Boosting, earlier: Model | None) -> dict[str, Any]:
    trees, statistics = boosting.model()
    if earlier is not None:
        trees = concatenate([earlier[0], trees])
        statistics = NodeStatistics(*map(np.concatenate, zip(earlier[1], statistics, strict=True)))
    return {"_trees": trees, "_statistics": statistics, "_cached_predictors": {}}


def _codes(column: Array, n_categories: int) -> Array:
    return np.nan_to_num(column, nan=n_categories).astype(np.intp)


def _category_counts(X: Array, rows: Array | None, sizes: dict[int, int]) -> tuple[Array, ...]:
    own = slice(None) if rows is None else rows
    return tuple(np.bincount(_codes(X[own, j], size), minlength=size)[:size] for j, size in sizes.items())


def _renumber_categories(X: Array, kept: dict[int, Array]) -> None:
    for j, is_kept in kept.items():
        X[:, j] = np.append(np.where(is_kept, is_kept.cumsum() - 1, np.nan), np.nan)[_codes(X[:, j], len(is_kept))]


def weighty_rows(weights: Any) -> Any:
    """The rows that a weight of zero does not remove; None if that is all of them."""
    return None if weights is None or weights.min() else each(np.flatnonzero, weights)


def at_rows(values: Any, rows: Any) -> Any:
    return values if values is None or rows is None else each(operator.getitem, values, rows)


def as_columns(values: Any) -> Any:
    return each(lambda own: own.reshape(len(own), -1), values)


def _dataset(X: Any, rows: Array | None, y: Array, weights: Array | None, raw: Array) -> Dataset:
    y, raw = at_rows(as_columns(y), rows), at_rows(raw, rows) if raw.ndim == 2 else raw[None]
    return Dataset(X, rows, y.T, at_rows(weights, rows), raw.T)


def make_dataset(X: Any, rows: Any, y: Any, weights: Any, raw: Any) -> Any:
    """From arrays with a row for each row of X; `raw` may instead be one row for all. No piece of it is empty."""
    dataset = each(_dataset, X, rows, y, weights, raw)
    return only(dataset, collect(count_rows, dataset))


def interaction_groups(groups: Any, n_features: int) -> Array:
    """A row of booleans for each group of feature indices."""
    try:
        groups = [list(group) for group in groups]
    except TypeError:
        raise ValueError(f"Interaction constraints must be a sequence of tuples or lists, got: {groups!r}.") from None
    members = np.zeros((len(groups), n_features), bool)
    for row, group in zip(members, groups, strict=True):
        if not all(isinstance(j, int | np.integer) and 0 <= j < n_features for j in group):
            raise ValueError(
                f"Interaction constraints must consist of integer indices in [0, n_features - 1] = "
                f"[0, {n_features - 1}], specifying the position of features, got invalid indices: {set(group)!r}"
            )
        row[group] = True
    return members


def class_probabilities(probabilities: Array) -> Array:
    """Two columns where a binary model gives one."""
    return np.concatenate([1 - probabilities, probabilities], axis=1) if probabilities.shape[1] == 1 else probabilities


def class_numbers(raw: Array) -> Array:
    return (raw[:, 0] > 0).astype(np.intp) if raw.shape[1] == 1 else raw.argmax(axis=1)


def squeezed(columns: Array, X: Any) -> Any:
    """A result for the user's X: 1-D if it has one column."""
    return like_input(columns[:, 0] if columns.shape[1] == 1 else columns, X)
