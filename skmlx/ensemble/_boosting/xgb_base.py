"""Fitting and inspection for XGBoost's scikit-learn interface."""

import copy
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import is_classifier

from skmlx._base.device import like_input, on_host
from skmlx._base.estimator import all_or_nothing
from skmlx._base.frames import column_names, is_frame
from skmlx._base.inputs import check_matrix, check_weights, draw_seed
from skmlx._base.progress import progress
from skmlx._base.sklearn_private import fit_context
from skmlx._engines.boosting.driver import Boosting
from skmlx._engines.boosting.problem import Problem
from skmlx._engines.trees.store import LEAF
from skmlx._math.links import inverse_link
from skmlx._math.losses import SOFTMAX, Loss
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each, heading
from skmlx.ensemble._boosting.base import at_rows, make_dataset, model_attributes, weighty_rows
from skmlx.ensemble._boosting.prefixes import XGBPrefixMixin
from skmlx.ensemble._boosting.xgb_files.base import BaseSavable
from skmlx.ensemble._boosting.xgb_metrics import Evaluation, resolve_metrics
from skmlx.ensemble._boosting.xgb_objectives import Objective, repeated_for_outputs, resolve_objective
from skmlx.ensemble._boosting.xgb_options import (
    CONSTRAINTS,
    IMPORTANCE_TYPES,
    categorical_features,
    make_constraints,
    make_settings,
    resolve_options,
    translated,
)

_COLUMN_RECORDS = (
    "n_features_in_",
    "feature_names_in_",
    "_column_labels",
    "_categories",
    "_names_categories",
    "classes_",
)


class BaseXGBooster(XGBPrefixMixin, BaseSavable):
    _fits_remote_rows = True
    _parameter_constraints = CONSTRAINTS
    _records = BaseSavable._records | {"_loss": Loss}
    _loss: Loss
    _column_labels: list[str] | None
    _names_categories: bool  # whether they came from a frame, not from `feature_types`

    def _read_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        """Numbers for the loss, (n_rows, n_targets)."""
        raise NotImplementedError

    @property
    def _missing(self) -> float:
        return np.nan if self.missing is None else float(self.missing)

    def set_params(self, **params: Any) -> Self:
        """Also takes the native library's other names, such as `eta`."""
        return super().set_params(**translated(params))

    def _read_training_features(self, X: Any, categorical_features: Any) -> Any:
        self._column_labels, self._names_categories = (
            _other_labels(X),
            categorical_features is not None and self.feature_types is None,
        )
        return super()._read_training_features(X, categorical_features)

    def _read_features(self, X: Any) -> Any:
        """Also refuse what XGBoost would read differently from scikit-learn, whose rules the rest follows."""
        if self._column_labels and _other_labels(X) not in (None, self._column_labels):
            raise ValueError(f"The feature names should match those in fit, in order: {self._column_labels}.")
        if self._categories is not None and self._names_categories and not is_frame(heading(X)):
            for j, known in enumerate(self._categories):
                if known is not None and known.dtype != object and not np.array_equal(known, np.arange(len(known))):
                    raise ValueError(
                        f"In an array, column {j} could hold categories or their codes. Pass a data frame, as in fit."
                    )
        return super()._read_features(X)

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Any = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        feature_weights: Any = None,
    ) -> Self:
        """Fit the trees.

        `base_margin` gives each row a raw prediction to start from, in place of `base_score`. `eval_set` is a list
        of (X, y) to score after each round; `sample_weight_eval_set` and `base_margin_eval_set` have an entry for
        each. `verbose` prints those scores: every round, or every so many. `xgb_model` is a fitted estimator of
        this class, or a saved file, to add rounds to; it is not changed. `feature_weights` overrides that parameter.
        """
        options = resolve_options(self) | ({} if feature_weights is None else {"feature_weights": feature_weights})
        eval_set = _with_extras(eval_set, sample_weight_eval_set, base_margin_eval_set)
        if options["early_stopping_rounds"] and not eval_set:
            raise ValueError("early_stopping_rounds needs an eval_set to watch.")
        earlier = self._adopt(self._to_continue(xgb_model))
        done = self._n_rounds if earlier else 0
        features = self._read_features(X) if earlier else self._read_training_features(X, categorical_features(options))
        if self._categories is not None and not options["enable_categorical"] and options["feature_types"] is None:
            raise ValueError("X has category or text columns, and enable_categorical is False.")
        targets = self._read_targets(y, features.shape[0], reset=not earlier)
        weights = _read_weights(sample_weight, features)
        rows = weighty_rows(weights)
        objective = resolve_objective(options, targets.shape[1], len(self.classes_) if is_classifier(self) else None)
        objective.check(kept_targets := at_rows(targets, rows))
        settings = make_settings(options, objective)
        if not earlier:
            self._baseline = objective.baseline(
                options["base_score"], kept_targets, at_rows(weights, rows), settings.positive_weight
            )
            self._keep_categories_of(features, rows)
        else:
            self._refuse_new_categories(X, rows)
            probe = np.ones(len(self._baseline))
            same_link = np.array_equal(inverse_link(self._loss, probe), inverse_link(objective.loss, probe))
            if len(objective.parameters) != len(self._baseline) or not same_link:
                raise ValueError(
                    "xgb_model predicts on another scale, or another number of outputs, than this objective."
                )
        self._loss = objective.loss

        def dataset(X: Any, y: Any, weights: Any, margin: Any) -> Any:
            self._require_one_reading(X)
            if y.shape[1] != targets.shape[1]:
                raise ValueError(f"y has {targets.shape[1]} columns, but one in eval_set has {y.shape[1]}.")
            y = y if self._loss.kind == SOFTMAX else each(repeated_for_outputs, y, len(self._baseline))
            raw = self._baseline if margin is None else each(self._start, margin, each(len, y))
            raw = each(self._add_rounds, X, raw, range(done)) if done else raw
            return make_dataset(X, weighty_rows(weights), y, weights, raw)

        constraints = make_constraints(options, self.n_features_in_, getattr(self, "feature_names_in_", None))
        max_bins = 255 if options["max_bin"] == 256 else options["max_bin"]  # with the missing bin, that fills a byte
        problem = Problem(
            settings,
            constraints,
            objective.parameters,
            self._n_categories(),
            max_bins,
            self._missing,
            self._n_threads(),
        )
        training = dataset(features, targets, weights, base_margin)
        seed, watched = draw_seed(options["random_state"]), []
        boosting = Boosting(training, problem, seed, options["device"], self._shelf.keep)
        for X_eval, y_eval, weights_eval, margin in eval_set:
            if X_eval is X and y_eval is y and weights_eval is sample_weight and margin is base_margin:
                watched.append((training, boosting.training))
                continue
            X_eval = self._read_features(X_eval)
            y_eval = self._read_targets(y_eval, X_eval.shape[0], reset=False)
            held_out = dataset(X_eval, y_eval, weights_eval := _read_weights(weights_eval, X_eval), margin)
            objective.check(at_rows(y_eval, weighty_rows(weights_eval)))
            watched.append((held_out, boosting.watch(held_out)))
        evaluation = Evaluation(watched, resolve_metrics(options["eval_metric"], objective), self._loss)
        self._boost(boosting, earlier, done, options, objective, training, evaluation, int(verbose or 0), X=X, y=y)
        self._survey(features, rows)
        return self

    def _boost(
        self,
        boosting: Boosting,
        earlier: Any,
        done: int,
        options: dict[str, Any],
        objective: Objective,
        training: Any,
        evaluation: Evaluation,
        print_period: int,
        **data: Any,
    ) -> None:
        def fitted() -> dict[str, Any]:
            return model_attributes(boosting, earlier)

        self._forget("best_iteration", "best_score", "evals_result_")
        n_rounds, patience = options["n_estimators"], options["early_stopping_rounds"]
        with progress(self, n_rounds, fitted=fitted, bar=options["verbosity"] > 1, **data) as steps:
            for step in steps:
                given = each(objective.derivatives, training, boosting.training.raw()) if objective.function else None
                boosting.add_round(done + step, given)
                if evaluation.history:
                    evaluation.record(done + step)
                    stalled = 0 < patience <= done + step - evaluation.best_round
                    if print_period and (step % print_period == 0 or step == n_rounds - 1 or stalled):
                        print(evaluation.line(step), flush=True)
                    if stalled:
                        break
        self.__dict__.update(fitted())
        if evaluation.history:
            self.evals_result_ = evaluation.history
        if patience and n_rounds:
            self.best_iteration, self.best_score = evaluation.best_round, evaluation.best_score

    def _adopt(self, model: Any) -> Any:
        """Take over the trees of a model to continue from, and what it knows of the columns and classes."""
        if model is None:
            return None
        if not isinstance(model, BaseXGBooster) or is_classifier(model) != is_classifier(self):
            raise TypeError(
                f"xgb_model must be a fitted skmlx {type(self).__name__} or a file, got {type(model).__name__}."
            )
        model._require_fitted()
        records = {
            name: vars(model)[name]
            for name in (*_COLUMN_RECORDS, "_trees", "_statistics", "_baseline", "_loss")
            if name in vars(model)
        }
        self._forget("feature_names_in_")
        self.__dict__.update(records, _cached_predictors={})
        return self._trees, self._statistics

    def _start(self, base_margin: Any, n_rows: int) -> Array:
        if base_margin is None:
            return self._baseline
        margin, n_outputs = np.asarray(on_host(base_margin)), len(self._baseline)
        if margin.shape not in ((n_rows, n_outputs), (n_rows * n_outputs,)):
            raise ValueError(f"base_margin must have shape ({n_rows}, {n_outputs}), got {margin.shape}.")
        return check_matrix(margin.reshape(n_rows, n_outputs), self, name="base_margin")

    def _rounds(self, iteration_range: tuple[int, int] | None) -> range:
        """By default all rounds, or those up to the best if the fit stopped early."""
        n_rounds, (first, last) = self._n_rounds, (0, 0) if iteration_range is None else iteration_range
        if not last:
            last = n_rounds if first else vars(self).get("best_iteration", n_rounds - 1) + 1
        if not 0 <= first <= last <= n_rounds:
            raise ValueError(f"iteration_range={iteration_range} is outside the model's {n_rounds} rounds.")
        return range(first, last)

    def _raw_predict(self, X: Any, validate_features: bool, base_margin: Any, iteration_range: Any) -> Array:
        rounds, reader = self._rounds(iteration_range), self
        if not validate_features:  # columns then go by position
            reader = copy.copy(self)
            reader._forget("feature_names_in_")
            reader._column_labels = None
            if len(names := list(getattr(X, "columns", ()))) and all(isinstance(name, str) for name in names):
                reader.feature_names_in_ = np.array(names, object)
        X = reader._read_features(X)
        return self._add_rounds(X, self._start(base_margin, X.shape[0]), rounds)

    def apply(self, X: Any, iteration_range: tuple[int, int] | None = None) -> Any:
        """The leaf that each row reaches in each tree, (n_rows, n_trees), numbered breadth first from the root."""
        trees, features, n_threads = (
            self._trees_of(self._rounds(iteration_range)),
            self._read_features(X),
            self._n_threads(),
        )
        leaves = [
            self._predictor().apply(self._with_nan(features, batch), trees, n_threads)
            for batch in self._batches(features)
        ]
        return like_input(np.concatenate(leaves), X)

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """The scores of each `eval_set` by round, as in `{"validation_0": {"rmse": [...]}}`."""
        self._require_fitted()
        if "evals_result_" not in vars(self):
            raise ValueError("There are no evaluation results, since fit had no eval_set.")
        return self.evals_result_

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share by `importance_type`: its splits' mean or total gain or hessian, or their number."""
        self._require_fitted()
        if (kind := self.importance_type or "gain") not in IMPORTANCE_TYPES:
            raise ValueError(f"importance_type must be one of {sorted(IMPORTANCE_TYPES)}, got {kind!r}.")
        is_split = self._trees.feature != LEAF
        features, amounts = (
            self._trees.feature[is_split],
            self._statistics.gain if "gain" in kind else self._statistics.hessian,
        )
        counts = np.bincount(features, minlength=self.n_features_in_)
        totals = counts if kind == "weight" else np.bincount(features, amounts[is_split], len(counts))
        scores = totals / np.maximum(counts, 1) if kind in ("gain", "cover") else totals
        return scores / (scores.sum() or 1.0)

    @property
    def intercept_(self) -> Array:
        """The `base_score` that the fit started from, for each output."""
        self._require_fitted()
        return np.array(self._baseline if self._loss.kind == SOFTMAX else inverse_link(self._loss, self._baseline))

    def get_num_boosting_rounds(self) -> int:
        """The rounds that `fit` runs, unless it stops early."""
        return resolve_options(self)["n_estimators"]

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters that shape the trees, without those that belong to the estimator around them."""
        outer = (
            "n_estimators",
            "missing",
            "importance_type",
            "enable_categorical",
            "early_stopping_rounds",
            "callbacks",
        )
        return {
            name: value
            for name, value in self.get_params().items()
            if name not in outer and not name.startswith("feature_")
        }

    def get_booster(self) -> NoReturn:
        """Not available: there is no native booster behind this estimator."""
        raise NotImplementedError(
            "skmlx has no native Booster. Use feature_importances_, apply, evals_result and output_margin; "
            "pass the estimator itself as xgb_model; or save_model, and load the file into xgboost.Booster."
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _other_labels(X: Any) -> list[str] | None:
    """A frame's column labels if they are not text, in which case scikit-learn does not record them."""
    labels = column_names(heading(X))
    return [str(label) for label in labels] if labels and not isinstance(labels[0], str) else None


def _read_weights(weights: Any, X: Any) -> Array | None:
    weights = on_host(weights)
    return check_weights(each(np.ravel, weights) if getattr(weights, "shape", ())[1:] == (1,) else weights, X)


def _with_extras(eval_set: Any, weights: Any, margins: Any) -> list[tuple[Any, ...]]:
    eval_set = [] if eval_set is None else list(eval_set)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in eval_set):
        raise ValueError("eval_set must be a list of (X, y) pairs.")
    weights, margins = ([None] * len(eval_set) if extra is None else extra for extra in (weights, margins))
    if not len(eval_set) == len(weights) == len(margins):
        raise ValueError("sample_weight_eval_set and base_margin_eval_set need one entry for each eval_set.")
    return [(*pair, weight, margin) for pair, weight, margin in zip(eval_set, weights, margins, strict=True)]
