"""Fitting for scikit-learn's histogram boosters: warm starts, validation splits and early stopping."""

import copy
import operator
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing, check_random_state, indexable

from skmlx._base.categories import category_numbers
from skmlx._base.device import on_host
from skmlx._base.estimator import COUNT, DEVICE, N_JOBS, NON_NEGATIVE, POSITIVE, all_or_nothing
from skmlx._base.inputs import check_weights
from skmlx._base.progress import progress
from skmlx._base.sklearn_private import Interval, RealNotInt, StrOptions, check_monotonic_cst, fit_context
from skmlx._engines.boosting.driver import Boosting
from skmlx._engines.boosting.edges import sample_rows
from skmlx._engines.boosting.problem import Dataset, Problem, Watched, count_rows, require_few_rows
from skmlx._engines.boosting.records import UNLIMITED, Constraints, Settings
from skmlx._engines.trees.dependence import partial_dependence
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import collect, each, gather, split_positions
from skmlx.ensemble._boosting.base import (
    BaseBooster,
    at_rows,
    interaction_groups,
    make_dataset,
    model_attributes,
    weighty_rows,
)
from skmlx.ensemble._boosting.hist_losses import CompiledLoss, resolve_loss
from skmlx.ensemble._boosting.prefixes import HistPrefixMixin
from skmlx.ensemble._boosting.validation_split import validation_split

_AUTO_STOPPING_ROWS = 10_000  # `early_stopping="auto"` is on above this; scorers see this many training rows


def _features_of(X: Any, dataset: Dataset, chosen: Array) -> Any:
    """Some of a dataset's rows, as the user gave them."""
    return _safe_indexing(indexable(X)[0], chosen if dataset.rows is None else dataset.rows[chosen])


class BaseHistBooster(HistPrefixMixin, BaseBooster):
    _fits_remote_rows = True
    _parameter_constraints: dict[str, Any] = {
        "learning_rate": [POSITIVE],
        "max_iter": [COUNT],
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
        "max_depth": [COUNT, None],
        "min_samples_leaf": [COUNT],
        "l2_regularization": [NON_NEGATIVE],
        "max_features": [Interval(RealNotInt, 0, 1, closed="right")],
        "max_bins": [Interval(Integral, 2, 255, closed="both")],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
        "monotonic_cst": ["array-like", dict, None],
        "interaction_cst": [list, tuple, StrOptions({"pairwise", "no_interactions"}), None],
        "warm_start": ["boolean"],
        "early_stopping": [StrOptions({"auto"}), "boolean"],
        "scoring": [str, callable, None],
        "validation_fraction": [
            Interval(RealNotInt, 0, 1, closed="neither"),
            COUNT,
            None,
        ],
        "n_iter_no_change": [COUNT],
        "tol": [NON_NEGATIVE],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
        "device": DEVICE,
    }
    _seed: int

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        """Numbers for the loss. With `reset`, also sets `n_trees_per_iteration_`."""
        raise NotImplementedError

    def _read_weights(self, sample_weight: Any, X: Any, y: Array) -> Array | None:
        return check_weights(on_host(sample_weight), X)

    def _resolve_loss(self) -> CompiledLoss:
        return resolve_loss(self._fitted_loss["loss"], self._fitted_loss["quantile"], self.n_trees_per_iteration_)

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit the trees. `X_val` and `y_val`, if given, take the place of a split by `validation_fraction`."""
        if (X_val is None) != (y_val is None):
            given, absent = ("X_val", "y_val") if y_val is None else ("y_val", "X_val")
            raise ValueError(f"{given} is provided, but {absent} was not provided.")
        if X_val is None and sample_weight_val is not None:
            raise ValueError("sample_weight_val is provided, but X_val and y_val are not.")
        if X_val is not None and not self.early_stopping:
            raise ValueError("X_val and y_val are passed to fit while at the same time early_stopping is False.")
        resumes = self.warm_start and "_trees" in vars(self)
        earlier, done = ((self._trees, self._statistics), self._n_rounds) if resumes else (None, 0)
        if self.max_iter < done:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={done} when warm_start==True"
            )

        features = self._read_features(X) if resumes else self._read_training_features(X, self.categorical_features)
        targets = self._read_targets(y, features.shape[0], reset=not resumes)
        weights = self._read_weights(sample_weight, features, targets)
        rows = weighty_rows(weights)
        if not resumes:
            self._seed = int(check_random_state(self.random_state).randint(2**32 - 1, dtype=np.uint64))
            self.train_score_, self.validation_score_ = np.empty(0), np.empty(0)
            self.is_categorical_ = None if self._categories is None else self._n_categories() >= 0
            self._keep_categories_of(features, rows)
        else:
            self._refuse_new_categories(X, rows)
        self._fitted_loss = {"loss": self.loss, "quantile": getattr(self, "quantile", None)}
        self._is_weighted = sample_weight is not None
        loss = self._resolve_loss()
        loss.check(at_rows(targets, rows))

        n_rows = len(targets if rows is None else rows)
        wanted = (
            n_rows > _AUTO_STOPPING_ROWS or X_val is not None if self.early_stopping == "auto" else self.early_stopping
        )
        self.do_early_stopping_, held_out = bool(wanted), None
        if X_val is not None:
            val_features = self._read_features(X_val)
            val_weights = check_weights(on_host(sample_weight_val), val_features)
            val_targets = self._read_targets(y_val, val_features.shape[0], reset=False)
            held_out = val_features, weighty_rows(val_weights), val_targets, val_weights
        elif wanted and self.validation_fraction is not None:
            n_classes = len(self.classes_) if is_classifier(self) else 0
            rows, val_rows = validation_split(targets, rows, n_classes, self.validation_fraction, self._seed)
            held_out, X_val = (features, val_rows, targets, weights), X
        if not resumes:
            self._baseline = loss.baseline(at_rows(targets, rows), at_rows(weights, rows), self.n_trees_per_iteration_)

        def dataset(X: Any, rows: Any, y: Any, weights: Any) -> Any:
            raw = each(self._add_rounds, X, self._baseline, range(done)) if resumes else self._baseline
            return make_dataset(X, rows, y, weights, raw)

        training = dataset(features, rows, targets, weights)
        boosting = Boosting(training, self._problem(loss), self._seed, self.device, self._shelf.keep)
        scorers = {}
        if self.do_early_stopping_:
            scorers["train_score_"] = self._scorer(X, training, boosting.training, _AUTO_STOPPING_ROWS)
            if held_out is not None:
                validation = dataset(*held_out)
                scorers["validation_score_"] = self._scorer(X_val, validation, boosting.watch(validation), UNLIMITED)
        self._boost(boosting, earlier, done, scorers, lambda: loss.derivatives(boosting.training, training), X=X, y=y)
        return self

    def _boost(
        self,
        boosting: Boosting,
        earlier: Any,
        done: int,
        scorers: dict[str, Any],
        derivatives: Callable[[], Any],
        **data: Any,
    ) -> None:
        def fitted() -> dict[str, Any]:
            return model_attributes(boosting, earlier)

        histories = {name: getattr(self, name).tolist() or [score(fitted)] for name, score in scorers.items()}
        with progress(self, self.max_iter - done, fitted=fitted, **data) as steps:
            for step in steps:
                boosting.add_round(done + step, derivatives())
                for name, score in scorers.items():
                    histories[name].append(score(fitted))
                if scorers and self._has_stalled(histories.get("validation_score_") or histories["train_score_"]):
                    break
        for name, value in (fitted() | {name: np.array(history) for name, history in histories.items()}).items():
            setattr(self, name, value)

    def _has_stalled(self, scores: list[float]) -> bool:
        patience = self.n_iter_no_change
        # A loss has the units of y, squared or not, so on tiny targets a fixed `tol` would stop the fit at once.
        tolerance = (
            self.tol * min(1.0, abs(scores[0])) if self.scoring == "loss" and not is_classifier(self) else self.tol
        )
        return len(scores) > patience and not any(
            score > scores[-patience - 1] + tolerance for score in scores[-patience:]
        )

    def _scorer(self, X: Any, dataset: Any, watched: Watched, most_rows: int) -> Callable[[Any], float]:
        """Scores the model as it grows, given a function for its fitted attributes."""
        if self.scoring == "loss":
            loss = self._resolve_loss()
            return lambda fitted: -loss.mean(watched, dataset)
        if most_rows == UNLIMITED:
            require_few_rows(dataset, "This scoring", "Use scoring='loss', or fewer rows for validation.")
        scorer, sizes = check_scoring(self, self.scoring), collect(count_rows, dataset)
        chosen = split_positions(sample_rows(sum(sizes), most_rows, self._seed + 2), sizes)
        X, y = gather(_features_of, X, dataset, chosen), gather(lambda own, rows: own.y[0, rows], dataset, chosen)
        y = self.classes_[y] if is_classifier(self) else y
        weights = gather(lambda own, rows: at_rows(own.weights, rows), dataset, chosen)
        weighting = {} if weights is None else {"sample_weight": weights}

        def score(fitted: Callable[[], dict[str, Any]]) -> float:
            snapshot = copy.copy(self)
            snapshot._cached_answer = X, gather(operator.getitem, watched.raw(), chosen)
            # A scorer by name only predicts for X, which needs no trees. Any other may look at whatever it likes.
            snapshot.__dict__.update(fitted() if callable(self.scoring) else {"_trees": None})
            return scorer(snapshot, X, y, **weighting)

        return score

    def _problem(self, loss: CompiledLoss) -> Problem:
        n_features, n_categories = self.n_features_in_, self._n_categories()
        if self.monotonic_cst is not None and self.n_trees_per_iteration_ > 1:
            raise ValueError("monotonic constraints are not supported for multiclass classification.")
        groups, free_features = np.zeros((0, n_features), bool), UNLIMITED
        if isinstance(self.interaction_cst, str):
            free_features = 2 if self.interaction_cst == "pairwise" else 1
        elif self.interaction_cst is not None:
            groups, free_features = interaction_groups(self.interaction_cst, n_features), 1
            groups = np.vstack([groups, ~groups.any(axis=0)])  # the features that no group names form one more
        settings = Settings(
            loss_kind=loss.loss.kind,
            learning_rate=self.learning_rate,
            l2=self.l2_regularization,
            min_hessian=1e-3,
            min_rows=min(self.min_samples_leaf, UNLIMITED),
            max_depth=min(self.max_depth or UNLIMITED, UNLIMITED),
            max_leaves=min(self.max_leaf_nodes or UNLIMITED, UNLIMITED),
            best_first=True,
            node_share=self.max_features,
            round_shares_up=True,
            free_features=free_features,
            category_smoothing=10.0,
            min_category_rows=10.0,
            max_chosen=128,
        )
        constraints = Constraints(check_monotonic_cst(self, self.monotonic_cst).astype(np.int8), groups, np.empty(0))
        parameters = [loss.loss.parameter] * self.n_trees_per_iteration_
        return Problem(settings, constraints, parameters, n_categories, self.max_bins, np.nan, self._n_threads())

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the model."""
        return self._n_rounds

    def _raw_predict(self, X: Any) -> Array:
        self._require_fitted()
        if (answer := vars(self).get("_cached_answer")) and answer[0] is X:
            return answer[1]
        return self._add_rounds(self._read_features(X), self._baseline, range(self._n_rounds))

    def _staged_raw_predict(self, X: Any) -> Iterator[Array]:
        n_rounds, X, raw = self._n_rounds, self._read_features(X), self._baseline
        for round_ in range(n_rounds):
            raw = self._add_rounds(X, raw, range(round_, round_ + 1))
            yield raw.copy()

    def _compute_partial_dependence_recursion(self, grid: Array, target_features: Array) -> Array:
        """For `sklearn.inspection.partial_dependence`. As there, the baseline is left out."""
        if self._is_weighted:
            raise NotImplementedError(
                f"{type(self).__name__} does not support partial dependence by recursion after a weighted fit. "
                "Pass method='brute'."
            )
        columns = {}
        for j, values in zip(np.asarray(target_features).tolist(), np.asarray(grid).T, strict=True):
            known = None if self._categories is None else self._categories[j]
            columns[j] = values.astype(np.float64) if known is None else category_numbers(values, known)
        return partial_dependence(self._trees, self._statistics.n_rows, columns, len(self._baseline))
