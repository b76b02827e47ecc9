"""Fitting and prediction for random forests and extra trees."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import compute_sample_weight

from skmlx._base.device import (
    check_device_features,
    labels_like_input,
    like_input,
    on_host,
    uses_gpu,
    zeros_beside,
)
from skmlx._base.estimator import all_or_nothing
from skmlx._base.inputs import check_weights
from skmlx._base.memory import require_memory
from skmlx._base.progress import progress
from skmlx._base.scores import accuracy, r2
from skmlx._base.seeds import borrowed_generator
from skmlx._base.sharing import Sharing
from skmlx._base.sklearn_private import fit_context
from skmlx._base.sklearn_trees import as_configured_sparse
from skmlx._engines.exact.bootstrap import Bootstrap
from skmlx._engines.exact.forest import Nursery, out_of_bag_sums
from skmlx._engines.exact.grove import Grove
from skmlx._engines.exact.quantiles import LeafTargets
from skmlx._engines.trees.devices import predictor_on
from skmlx._engines.trees.predict import Predictor
from skmlx._engines.trees.store import TreeStore
from skmlx._runtime.devices import is_device_array, to_host
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.ensemble._forest_members import BaseTreeEnsemble
from skmlx.tree._base import likeliest_classes, normalised, row_weights, split_outputs


def _balancing_weights(targets: Array, weights: Array | None) -> Array:
    """For each row, the factor that gives the classes of each output equal weight."""
    factors = np.ones(targets.shape[1])
    for numbers in targets.astype(np.intp):
        mass = np.bincount(numbers, weights)
        factors *= np.divide(mass.sum() / np.count_nonzero(mass), mass, out=np.zeros(len(mass)), where=mass > 0)[
            numbers
        ]
    return factors


class BaseForest(BaseTreeEnsemble):
    estimator_params = (*BaseTreeEnsemble.estimator_params, "criterion", "monotonic_cst", "categorical_features")

    @property
    def estimator(self) -> Any:
        """An unfitted tree of the members' type."""
        return self._member_type()

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. NaN in a dense X is missing."""
        X, y, sample_weight = map(on_host, (X, y, sample_weight))
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` or set "
                "`max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported. Pass y.toarray().")
        is_warm, given = self._continues(), {"X": X, "y": y}
        old_outputs = self._outputs() if is_warm else None
        X = self._check_rows(X) if is_warm else self._check_training_rows(X)
        is_column = np.asarray(y).shape[1:] == (1,)
        y, targets = self._check_targets(y, X.shape[0])
        if is_column:
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        if old_outputs:
            self._require_same_classes(old_outputs, self._outputs())
        weights = check_weights(sample_weight, X)
        weights = row_weights(weights, self._class_weights(y, targets, weights))

        if is_warm and self.n_estimators == len(self):
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=4)
        else:
            self._n_samples, self._sample_weight = len(y), weights
            self._n_samples_bootstrap = self._count_draws(len(y), weights) if self.bootstrap else None
            if (larger := self._shelf.previous) is not None:
                self._adopt(larger._first_members(self.n_estimators) | {"estimator_": self.estimator})
            else:
                self._grow(X, targets, is_warm, given)
                self._survey(X, weights)
        X = X.tocsr() if sparse.issparse(X) and (self.oob_score or getattr(self, "keep_targets", False)) else X
        if self.oob_score and "oob_score_" not in vars(self):
            self._score_out_of_bag(X, targets)
        self._keep(X, targets, weights)
        return self

    def _sharing(self) -> Sharing:
        return Sharing(path="n_estimators")

    def _count_draws(self, n_rows: int, weights: Array | None) -> int:
        if self.max_samples is None or isinstance(self.max_samples, Integral):
            n_draws = int(self.max_samples or n_rows)
        else:
            total = n_rows if weights is None else weights.sum()
            n_draws = max(int(self.max_samples * total), 1)
            if n_draws < max(10, n_rows ** (1 / 3)):
                warnings.warn(
                    f"Using the fractional value max_samples={self.max_samples} of a total weight of {total} results "
                    f"in a low number ({n_draws}) of bootstrap samples. Pass an integer to set their number.",
                    stacklevel=5,
                )
        require_memory(24 * n_draws, f"A bootstrap sample of {n_draws:,} draws", "Set max_samples to an integer.")
        return n_draws

    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self._n_samples, self._n_samples_bootstrap or 0, self._sample_weight)

    def _weigher(self, targets: Array) -> Callable[[Array], Array]:
        """From seeds to the row weights of their trees."""
        if not self.bootstrap:
            weights = np.ones(self._n_samples) if self._sample_weight is None else self._sample_weight
            return lambda seeds: weights[None].repeat(len(seeds), axis=0)
        count = self._bootstrap().counts
        if getattr(self, "class_weight", None) == "balanced_subsample":
            return lambda seeds: np.array([counts * _balancing_weights(targets, counts) for counts in count(seeds)])
        return count

    def _grow(self, X: Any, targets: Array, is_warm: bool, given: dict[str, Any]) -> None:
        """`given` is the user's own X and y: callbacks predict from them, so category numbers would be misread."""
        self._forget(
            "oob_score_", "oob_prediction_", "oob_decision_function_", "_kept", *([] if is_warm else ["_grove"])
        )
        extended, first = self._extender(), len(self) if is_warm else 0
        groves: list[Grove] = []
        with borrowed_generator(self.random_state) as random:
            seeds = random.randint(2**31 - 1, size=int(self.n_estimators))[first:]
        self.estimator_ = self.estimator
        new_grower = self._growers(
            X, self.criterion, self.estimator_.splitter, self._value_counts(), self._sample_weight
        )
        nursery = Nursery(
            new_grower, self._weigher(targets), targets, self._count_features(), thread_count(self.n_jobs)
        )

        def fitted() -> dict[str, Any]:
            return extended(groves, seeds)

        # Threads wait for each other between rounds, so there is only one unless someone is watching.
        size = nursery.round_size if self.verbose or getattr(self, "_skl_callbacks", None) else len(seeds)
        with progress(self, -(-len(seeds) // size), fitted=fitted, **given) as rounds:
            for index in rounds:
                groves += nursery.grow(seeds[index * size : (index + 1) * size])
        self._adopt(fitted())

    def _score_out_of_bag(self, X: Any, targets: Array) -> None:
        if X.shape[0] != self._n_samples or self._n_samples_bootstrap is None:
            raise ValueError("Out-of-bag scores need the rows that the trees' bootstrap samples were drawn from.")
        arguments = self._store(), self._predictor(), X, self._bootstrap(), self._seeds, thread_count(self.n_jobs)
        sums, counts = out_of_bag_sums(*arguments)
        if not counts.all():
            warnings.warn(
                "Some inputs do not have OOB scores: every tree drew them. Raise n_estimators.",
                UserWarning,
                stacklevel=5,
            )
        truth, guess, score = self._set_out_of_bag(sums / np.maximum(counts, 1)[:, None], targets)
        counted = (counts > 0) & (self._sample_weight is None or self._sample_weight > 0)
        score = self.oob_score if callable(self.oob_score) else score
        self.oob_score_ = score(truth[counted], guess[counted]) if counted.any() else np.nan

    def _class_weights(self, y: Array, targets: Array, weights: Array | None) -> Array | None:
        return None

    def _keep(self, X: Any, targets: Array, weights: Array | None) -> None:
        """Hold on to what later predictions need from the training data."""

    def _member_attributes(self) -> dict[str, Any]:
        has_names = self.categories_ is not None and hasattr(self, "feature_names_in_")
        return {"n_outputs_": self.n_outputs_} | ({"feature_names_in_": self.feature_names_in_} if has_names else {})

    def _store(self) -> TreeStore:
        """The trees, with the values that are averaged."""
        return self._trees().store

    def _check_rows(self, X: Any, finite: bool = True) -> Any:
        return super()._check_rows(on_host(X), finite)

    def _gpu_predictor(self) -> Any:
        name = f"gpu_predictor_{getattr(self, 'voting', '')}"
        return self._cached(name, lambda: predictor_on("cuda")(self._store(), self.n_features_in_))

    def _average(self, X: Any) -> Array:
        """The mean of the trees' values, (n_rows, n_values). Every prediction passes through here."""
        predictor = self._gpu_predictor() if uses_gpu(self, X) else self._predictor()
        if is_device_array(X):
            X = check_device_features(self, X, reset=False, finite="allow-nan", has_categories=bool(self.categories_))
        else:
            X = self._check_rows(X)
        sums = zeros_beside(X, self._grove.values.shape[1])
        predictor.add(X, sums, n_threads=thread_count(self.n_jobs))
        sums /= self._grove.n_trees
        return sums

    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches in each tree, (n_rows, n_estimators)."""
        return self._leaf_numbers(X)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A sparse indicator of the nodes that each row passes through, and where each tree's columns start."""
        return as_configured_sparse(sparse.hstack(self._paths(X), format="csr")), self._grove.tree_start.copy()

    @property
    def feature_importances_(self) -> Array:
        """The mean over the trees of each feature's share of the impurity that splits removed."""
        self._trees()
        return normalised(np.asarray(sum(map(normalised, self._impurity_decreases(self.n_outputs_)))))

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew."""
        n_trees, bootstrap = self._trees().n_trees, self._bootstrap()
        if self._n_samples_bootstrap is None:
            return [np.arange(self._n_samples, dtype=np.int32) for _ in range(n_trees)]
        return [bootstrap.rows(seed).astype(np.int32) for seed in self._seeds]


class BaseForestClassifier(BaseForest):
    def _outputs(self) -> list[Array]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _class_weights(self, y: Array, targets: Array, weights: Array | None) -> Array | None:
        if not isinstance(self.class_weight, str):
            return None if self.class_weight is None else compute_sample_weight(self.class_weight, y)
        if self.warm_start:
            warnings.warn(
                'class_weight presets "balanced" or "balanced_subsample" follow the rows of each fit. If those differ '
                "from one warm start to the next, pass the weights as a dict.",
                stacklevel=5,
            )
        is_per_tree = self.class_weight == "balanced_subsample" and self.bootstrap
        return None if is_per_tree else _balancing_weights(targets, weights)

    def _set_out_of_bag(self, shares: Array, targets: Array) -> tuple[Array, Array, Callable[..., float]]:
        if self.n_outputs_ == 1:
            self.oob_decision_function_ = shares
            return targets[0].astype(np.intp), shares.argmax(axis=1), accuracy
        if (self.n_classes_ != 2).any():
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: each of several outputs must be binary."
            )
        self.oob_decision_function_ = np.stack(split_outputs(self, shares), axis=-1)
        return targets.T.astype(np.intp) % 2, self.oob_decision_function_.argmax(axis=1), accuracy

    def _member_attributes(self) -> dict[str, Any]:
        numbers = [np.arange(len(classes), dtype=np.float64) for classes in self._outputs()]
        classes = {"classes_": numbers[0] if self.n_outputs_ == 1 else numbers, "n_classes_": self.n_classes_}
        return super()._member_attributes() | classes

    def _store(self) -> TreeStore:
        store = self._trees().store
        if self.voting == "soft":
            return store
        if self.voting != "hard":  # it may be set after `fit`, which checks it
            raise ValueError(f"voting must be 'soft' or 'hard', got {self.voting!r}.")
        parts = np.split(store.values, np.cumsum(self._value_counts())[:-1], axis=1)
        votes = [part.argmax(axis=1)[:, None] == np.arange(part.shape[1]) for part in parts]
        return store._replace(values=np.hstack(votes, dtype=np.float64))

    def _predictor(self) -> Predictor:
        return self._cached(f"predictor_{self.voting}", lambda: Predictor(self._store(), self.n_features_in_))

    def predict(self, X: Any) -> Array:
        """The class with the highest probability."""
        shares = self._average(X)
        if self.n_outputs_ == 1:
            return labels_like_input(self.classes_, shares.argmax(axis=1), X)
        return like_input(likeliest_classes(self, to_host(shares)), X)

    def predict_proba(self, X: Any) -> Any:
        """The mean of the trees' probabilities, or under hard voting their votes; a list for several outputs."""
        shares = split_outputs(self, self._average(X))
        return like_input(shares, X) if self.n_outputs_ == 1 else [like_input(part, X) for part in shares]


class BaseForestRegressor(BaseForest):
    def _outputs(self) -> list[Array]:
        return [np.array(self.n_outputs_)]

    def _set_out_of_bag(self, means: Array, targets: Array) -> tuple[Array, Array, Callable[..., float]]:
        self.oob_prediction_ = means[:, 0] if self.n_outputs_ == 1 else means
        return targets.T.reshape(self.oob_prediction_.shape), self.oob_prediction_, r2

    def _keep(self, X: Any, targets: Array, weights: Array | None) -> None:
        if self.keep_targets:
            weights = np.ones(X.shape[0]) if weights is None else weights
            leaves = self._predictor().apply(X, n_threads=thread_count(self.n_jobs))[weights > 0]
            leaves = leaves.astype(np.min_scalar_type(leaves.max()))
            is_out = np.zeros(leaves.shape, bool)
            if self._n_samples_bootstrap is not None and self._n_samples == len(weights):
                is_out = self._bootstrap().left_out(self._seeds).T[weights > 0]
            self._drop_cached()
            self._kept = {
                "leaves": leaves,
                "out_of_bag": np.packbits(is_out, axis=1),
                "targets": targets[:, weights > 0],
                "weights": weights[weights > 0],
            }

    def predict(self, X: Any) -> Array:
        """The mean of the trees' predictions."""
        means = like_input(self._average(X), X)
        return means[:, 0] if self.n_outputs_ == 1 else means

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Quantiles of the target given each row, from the training rows in and around its leaves.

        The forest must be fitted with `keep_targets=True`. The result has shape (n_rows, n_quantiles), or
        (n_rows, n_outputs, n_quantiles) for several outputs. A single number for `quantiles` drops the last axis.
        """
        leaves, levels = self._leaves(X), np.asarray(quantiles, np.float64)
        if "_kept" not in vars(self):
            raise ValueError(
                "predict_quantiles needs a forest that was fitted with keep_targets=True, and whose estimators_ "
                "have not been changed since."
            )
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be a number or a list of numbers between 0 and 1, got {quantiles!r}.")
        rows = self._grove.store, self._kept["leaves"], self._kept["out_of_bag"], self._kept["weights"]
        outputs = self._cached("targets", lambda: [LeafTargets(*rows, y) for y in self._kept["targets"]])
        found = np.stack([output.quantiles(leaves, levels.ravel(), thread_count(self.n_jobs)) for output in outputs], 1)
        found = found.reshape(*found.shape[:2], *levels.shape)
        return found[:, 0] if self.n_outputs_ == 1 else found

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> Array:
        return self._summed_dependence(grid, target_features)[0] / len(self)
