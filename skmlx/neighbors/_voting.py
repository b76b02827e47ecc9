"""Prediction by the weighted vote, or the weighted mean, of the nearest rows."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import column_or_1d

from skmlx._base.device import like_input, on_host
from skmlx._base.estimator import all_or_nothing
from skmlx._base.inputs import check_target, check_weights, encode_labels
from skmlx._base.sharing import Sharing, SharingMixin, Shelf
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._engines.distances.votes import add_votes
from skmlx._runtime.jit import Array, readonly
from skmlx.neighbors._base import SEARCH_ATTRIBUTES, SEARCH_PARAMETERS, BaseNeighbors
from skmlx.neighbors._recall import Recall

_BATCH_ENTRIES = 2**22
_VOTE_PARAMETERS = """n_neighbors : int, default=5
        How many neighbours take part.
    weights : {"uniform", "distance", "softmax"} or callable, default="uniform"
        Each neighbour's say: equal, the inverse of its distance, the softmax of minus its distance, or what a
        function makes of the array of distances."""


def _say(weights: Any, distances: Array) -> Array:
    if weights is None or weights == "uniform":
        return np.ones(distances.shape)
    if callable(weights):
        say = np.asarray(weights(distances.copy()), np.float64)  # a search's other candidates read them too
        if say.shape != distances.shape:
            raise ValueError(f"weights must return an array of shape {distances.shape}, but it returned {say.shape}.")
    else:
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            say = 1 / distances if weights == "distance" else np.exp(distances[:, :1] - distances)
        if np.isfinite(say).all() and np.isfinite(distances[:, 0]).all():
            return say
        say[np.isnan(say)] = 0  # an undefined distance has no say, unless all are undefined
        say[~np.isfinite(distances[:, 0])] = 1
    infinite = np.isinf(say)  # rows that coincide with the query decide alone
    return np.where(infinite.any(axis=1, keepdims=True), infinite, say) if infinite.any() else say


class BaseVoter(SharingMixin, BaseNeighbors):
    _cached_recall: Recall | None = None  # only in a search
    _parameter_constraints = BaseNeighbors._parameter_constraints | {
        "weights": [StrOptions({"uniform", "distance", "softmax"}), callable, None]
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index a copy of the rows of X. y has one column or several.

        A row of weight w counts as w rows: it fills that much of `n_neighbors`, and has that much more say.
        """
        X = self._check_training_rows(X)
        y = check_target(self, on_host(y), X.shape[0], numeric=isinstance(self, RegressorMixin), multi_output=True)
        weights = check_weights(on_host(sample_weight), y)
        self._sample_weight = None if weights is None else weights.copy()
        self._fit_target(y)
        self._fit_rows(X)
        return self

    def _fit_target(self, y: Array) -> None:
        raise NotImplementedError

    def _sharing(self) -> Sharing:
        return Sharing(path="n_neighbors", beside=("weights",))

    def _fit_shared(self, shelf: Shelf, X: Any, y: Any, **params: Any) -> None:
        if shelf.previous is None:
            self.fit(X, y, **params)
            self._cached_recall = Recall()
        else:
            self._take_over(shelf.previous)

    def _nearest(self, queries: Any, k: int, own_rows: Array | None) -> tuple[Array, Array]:
        find = functools.partial(super()._nearest, queries, k, own_rows)
        return self._cached_recall.nearest(queries, k, find) if self._cached_recall and own_rows is None else find()

    def _voters(self, queries: Any, k: int, own_rows: Array | None) -> tuple[Array, Array]:
        """Each query's neighbours, and their say."""
        if self._sample_weight is None:
            distances, rows = self._nearest(queries, k, own_rows)
            say = _say(self.weights, distances)
        else:
            distances, rows, shares = self._fill_quota(queries, k, own_rows, self._sample_weight)
            say = np.where(shares > 0, _say(self.weights, distances), 0) * shares
        if callable(self.weights) and not say.any(axis=1).all():
            raise ValueError(
                "All neighbors of some sample is getting zero weights. Please modify 'weights' to avoid this case if "
                "you are using a user-defined function."
            )
        return rows, say

    def _fill_quota(self, queries: Any, k: int, own_rows: Array | None, weights: Array) -> tuple[Array, Array, Array]:
        """Enough neighbours for their sample weights to reach k, and how much of each weight it takes."""
        most = min(self._most_voters(k), max(1, self._search().n_rows - (own_rows is not None)))
        count = min(k, most)
        while True:
            distances, rows = self._nearest(queries, count, own_rows)
            filled = np.minimum(np.cumsum(weights[rows], axis=1), k)
            if (least := filled[:, -1].min()) >= k * (1 - 1e-12):
                return distances, rows, np.diff(filled, axis=1, prepend=0)
            if count == most:
                raise self._too_light(k, least)
            count = min(most, 2 * count)

    def _most_voters(self, k: int) -> int:
        """The most neighbours that a query can need: the lightest rows, and one more in case of rounding."""
        if self._sample_weight is None:
            return k
        if not hasattr(self, "_cached_lightest"):
            self._cached_lightest = np.sort(self._sample_weight[self._sample_weight > 0]).cumsum()
        if self._cached_lightest[-1] < k * (1 - 1e-12):
            raise self._too_light(k, self._cached_lightest[-1])
        return int(self._cached_lightest.searchsorted(k)) + 2

    def _too_light(self, k: int, total: float) -> ValueError:
        return ValueError(
            f"Sample weights count as repeated rows, so they must add up to at least n_neighbors = {k}, but "
            f"they reach only {total:g} (n_samples = {self.n_samples_fit_}). Scale them to a mean of one."
        )

    def _poll(self, X: Any, tally: Callable[[Array, Array], list[Array]], width: Callable[[int], int]) -> list[Array]:
        """`tally(rows, say)` over all the queries, in batches. It may take `width(n_voters)` numbers for each."""
        queries, k = self._queries(X), self._check_count(None)
        n_queries, n_voters = queries.shape[0], self._most_voters(k)
        step = max(1, _BATCH_ENTRIES // (n_voters + width(n_voters)))
        if recall := self._cached_recall:
            step = recall.batch_size = recall.batch_size or step
        parts = []
        for start in range(0, n_queries, step):
            own_rows = np.arange(start, min(n_queries, start + step)) if X is None else None
            parts.append(tally(*self._voters(queries[start : start + step], k, own_rows)))
        return [np.concatenate(output) for output in zip(*parts, strict=True)]


class KNeighborsClassifier(ClassifierMixin, BaseVoter):
    __doc__ = f"""Predicts the class with the most say among the nearest training rows; in a tie, the first class.

    Parameters
    ----------
    {_VOTE_PARAMETERS}
    {SEARCH_PARAMETERS}

    Attributes
    ----------
    classes_ : ndarray, or a list of them for several outputs
        The sorted labels.
    outputs_2d_ : bool
        Whether y had several columns.
    {SEARCH_ATTRIBUTES}
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _fit_target(self, y: Array) -> None:
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        columns = y.T if self.outputs_2d_ else [column_or_1d(y, warn=True)]
        kept = slice(None) if self._sample_weight is None else self._sample_weight > 0
        classes, self._labels = [], np.zeros((len(columns), len(y)), np.intp)
        for column, labels in zip(columns, self._labels, strict=True):
            found, labels[kept] = encode_labels(column[kept])
            classes.append(found)
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]

    def _decide(self, X: Any, decision: Callable[[Array, Array], Array]) -> list[Array]:
        """`decision(votes, classes)` for each output."""
        self._require_fitted()
        every_classes = self.classes_ if self.outputs_2d_ else [self.classes_]

        def tally(rows: Array, say: Array) -> list[Array]:
            decisions = []
            for classes, labels in zip(every_classes, self._labels, strict=True):
                votes = np.zeros((len(rows), len(classes)))
                if not add_votes(*(readonly(np.ascontiguousarray(each)) for each in (rows, say, labels)), votes):
                    raise ValueError("classes_ no longer matches the labels of the training rows. Fit again.")
                decisions.append(decision(votes, classes))
            return decisions

        return self._poll(X, tally, lambda _: max(map(len, every_classes)))

    def predict(self, X: Any) -> Any:
        """Each query's class. With X=None, each training row's, as its neighbours without it would have it."""
        outputs = self._decide(X, lambda votes, classes: classes[votes.argmax(axis=1)])
        return like_input(np.column_stack(outputs) if self.outputs_2d_ else outputs[0], X)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the say, of shape (n_queries, n_classes); a list of those for several outputs."""
        outputs = self._decide(X, lambda votes, _: votes / votes.sum(axis=1, keepdims=True))
        return [like_input(output, X) for output in outputs] if self.outputs_2d_ else like_input(outputs[0], X)


class KNeighborsRegressor(RegressorMixin, BaseVoter):
    __doc__ = f"""Predicts the weighted mean of the nearest training rows' targets.

    Parameters
    ----------
    {_VOTE_PARAMETERS}
    {SEARCH_PARAMETERS}

    Attributes
    ----------
    {SEARCH_ATTRIBUTES}
    """

    def _fit_target(self, y: Array) -> None:
        self._targets = y.copy()

    def predict(self, X: Any) -> Any:
        """Each query's targets. With X=None, each training row's, as its neighbours without it would have them."""
        self._require_fitted()
        targets = self._targets.reshape(len(self._targets), -1)

        def tally(rows: Array, say: Array) -> list[Array]:
            return [np.einsum("qk,qko->qo", say, targets[rows]) / say.sum(axis=1, keepdims=True)]

        (means,) = self._poll(X, tally, lambda n_voters: targets.shape[1] * n_voters)
        return like_input(means.reshape(-1, *self._targets.shape[1:]), X)
