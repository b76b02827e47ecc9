"""Ridge regression that chooses its own penalty."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer, get_scorer_names
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from skmlx._base.estimator import POSITIVE, all_or_nothing
from skmlx._base.inputs import check_target, check_weights
from skmlx._base.memory import require_memory
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.least_squares import LeastSquares, suits_direct_solve
from skmlx._engines.linear.leave_one_out import leave_one_out_residuals
from skmlx._runtime.jit import Array
from skmlx.linear_model._base import BaseLinear, BaseLinearRegressor, regression_attributes
from skmlx.linear_model._cross_validation import checked_alphas, make_folds, routed_metadata
from skmlx.linear_model._least_squares import Ridge, is_large


class _Echo(RegressorMixin, BaseEstimator):
    """Shows a scorer predictions that are already made."""

    def predict(self, X: Array) -> Array:
        return X

    decision_function = predict


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):  # scikit-learn's scorers, which pass on whatever they are given
        return scorer._accept_sample_weight()
    parameters = inspect.signature(scorer).parameters.values()
    return any(parameter.name == "sample_weight" or parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)


class RidgeCV(MultiOutputMixin, BaseLinearRegressor):
    """`Ridge` with the best of several penalties, by default under exact leave-one-out validation.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to try. Leave-one-out needs them above zero.
    fit_intercept : bool, default=True
        Whether the model has a constant term, which is not penalised.
    scoring : str, callable or None, default=None
        None is the negated mean squared error under leave-one-out, and R² otherwise.
    cv : int, splitter, iterable or None, default=None
        None is leave-one-out, from a single decomposition.
    gcv_mode : {"auto", "svd", "eigen"} or None, default=None
        "svd" always takes that decomposition. The others take the faster eigendecomposition where it is accurate.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. Leave-one-out only.
    alpha_per_target : bool, default=False
        Whether each target gets its own penalty. Leave-one-out only.
    n_jobs : int or None, default=None
        Threads. None means every core.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
    best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's squared error when it is left out; or its prediction, if `scoring` is set.
    coef_, intercept_, n_features_in_, feature_names_in_
        As in `Ridge`.
    """

    _parameter_constraints: dict = BaseLinear._parameter_constraints | {
        "alphas": ["array-like", POSITIVE],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "cv": ["cv_object"],
        "gcv_mode": [StrOptions({"auto", "svd", "eigen"}), None],
        "store_cv_results": ["boolean"],
        "alpha_per_target": ["boolean"],
    }

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit to one target or several. With metadata routing on, `params` go to the splitter and the scorer."""
        routed = routed_metadata(self, sample_weight, params)
        alphas = checked_alphas(self.alphas, allow_zero=self.cv is not None)
        for name in ("store_cv_results", "alpha_per_target"):
            if self.cv is not None and getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible: it needs leave-one-out validation.")
        design = self._design(X)
        y = check_target(self, y, design.n_rows, numeric=True, multi_output=True)
        weights = check_weights(sample_weight, design.X)
        self._forget("cv_results_")
        if self.cv is None:
            with self._solving(design, threaded_blas=is_large(design)):
                problem = LeastSquares(design, y.reshape(len(y), -1), weights, self.fit_intercept)
                self._choose(alphas, self._leave_one_out_scores(problem, y, alphas, routed))
                coef = problem.solve(np.resize(self.alpha_, y[0].size))
            self.coef_, self.intercept_ = regression_attributes(coef, design, y.ndim, self.fit_intercept)
        else:
            with self._solving(design):
                self._choose(alphas, self._fold_scores(design, y, weights, alphas, routed))
            model = self._ridge(self.alpha_).fit(design.X, y, weights)
            self.coef_, self.intercept_ = model.coef_, model.intercept_
        return self

    def _ridge(self, alpha: Any) -> Ridge:
        return Ridge(alpha, fit_intercept=self.fit_intercept, n_jobs=self.n_jobs)

    def _choose(self, alphas: Array, scores: Array) -> None:
        """From scores (n_alphas,) or (n_alphas, n_targets)."""
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
        self.alpha_, self.best_score_ = alphas[best], np.take_along_axis(scores, np.array([best]), 0)[0]

    def _scorer(self) -> Callable[..., float]:
        if self.scoring is None and get_config()["enable_metadata_routing"]:
            return get_scorer("r2").set_score_request(sample_weight=True)
        return check_scoring(self, self.scoring)

    def _score_metadata(self, weights: Array | None, routed: Bunch | None) -> dict[str, Any]:
        if routed:
            return routed.scorer.score
        if weights is None:
            return {}
        if _takes_weights(self._scorer()):
            return {"sample_weight": weights}
        message = f"The scoring {self.scoring!r} does not support sample_weight, so only the fits are weighted."
        warnings.warn(message, stacklevel=6)
        return {}

    def _leave_one_out_scores(self, problem: LeastSquares, y: Array, alphas: Array, routed: Bunch | None) -> Array:
        if np.count_nonzero(roots := problem.root_weights) < 2:
            raise ValueError("Leave-one-out validation needs two rows with weight, and got 1 sample.")
        require_memory(16 * y.size * len(alphas), "Leave-one-out validation", "Use fewer alphas, or set cv.")
        results = leave_one_out_residuals(problem, alphas, self.gcv_mode == "svd")
        is_per_target = self.alpha_per_target and results.shape[1] > 1
        if self.scoring is None:
            scores = -np.square(results, out=results).sum(axis=0).T / np.count_nonzero(roots)
            scores = scores if is_per_target else scores.mean(axis=1)
        else:
            results = problem.targets[:, :, None] - results / np.where(roots, roots, np.inf)[:, None, None]
            scorer, metadata = self._scorer(), self._score_metadata(problem.weights, routed)

            def score(predictions: Array, truth: Array) -> Any:
                if is_per_target and truth.ndim == 2:
                    return [score(*pair) for pair in zip(predictions.T, truth.T, strict=True)]
                return scorer(_Echo(), predictions.reshape(truth.shape), truth, **metadata)

            scores = np.array([score(results[:, :, a], y) for a in range(len(alphas))])
        if self.store_cv_results:
            self.cv_results_ = results.reshape(*y.shape, len(alphas)).astype(problem.design.X.dtype, copy=False)
        return scores

    def _fold_scores(
        self, design: Design, y: Array, weights: Array | None, alphas: Array, routed: Bunch | None
    ) -> Array:
        scorer, metadata, scores = self._scorer(), self._score_metadata(weights, routed), []
        for train, test in make_folds(self.cv, design.X, y, routed):
            held_out = design.take_rows(test).X, y[test]
            own = {k: np.asarray(v)[test] if np.shape(v)[:1] == y.shape[:1] else v for k, v in metadata.items()}
            models = self._models(
                design.take_rows(train), y[train], None if weights is None else weights[train], alphas
            )
            scores.append([scorer(model, *held_out, **own) for model in models])
        return np.mean(scores, axis=0)

    def _models(self, design: Design, y: Array, weights: Array | None, alphas: Array) -> list[Ridge]:
        """One for each alpha, all from one Gram matrix if that is the way to solve them."""
        models = [self._ridge(alpha) for alpha in alphas]
        if not suits_direct_solve(design, alphas):
            return [model.fit(design.X, y, weights) for model in models]
        problem = LeastSquares(design, y.reshape(len(y), -1), check_weights(weights, design.X), self.fit_intercept)
        for model in models:
            coef = problem.solve(np.full(y[0].size, model.alpha))
            model.coef_, model.intercept_ = regression_attributes(coef, design, y.ndim, self.fit_intercept)
            model.n_features_in_ = design.n_columns
        return models

    def get_metadata_routing(self) -> MetadataRouter:
        """Where `fit` sends its metadata."""
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(scorer=self._scorer(), method_mapping=MethodMapping().add(caller="fit", callee="score"))
        return router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
