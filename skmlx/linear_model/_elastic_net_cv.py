"""The elastic net and the lasso, with penalties chosen by cross-validation."""

import functools
import itertools
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from skmlx._base.estimator import COUNT, FRACTION, POSITIVE, all_or_nothing
from skmlx._base.inputs import check_target, check_weights
from skmlx._base.progress import progress
from skmlx._base.ranges import refuse_tiny_spread
from skmlx._base.sklearn_private import fit_context
from skmlx._engines.linear.lasso import Outcome
from skmlx._engines.linear.lasso_path import CrossValidation
from skmlx._math.penalties import elastic_net
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_tasks
from skmlx.linear_model._base import regression_attributes
from skmlx.linear_model._cross_validation import make_folds, routed_metadata
from skmlx.linear_model._elastic_net import BaseElasticNet, alpha_grid, warn_unless_converged

_LEAST_THREADED_WIDTH = 200  # narrower Gram problems are over before the interpreter lock changes hands


class BaseElasticNetCV(BaseElasticNet):
    _parameter_constraints: dict = BaseElasticNet._parameter_constraints | {
        "eps": [POSITIVE],
        "alphas": [COUNT, "array-like"],
        "cv": ["cv_object"],
        "verbose": ["verbose"],
    }
    eps: float
    alphas: Any
    cv: Any

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit to one target. With metadata routing on, `params` go to the splitter."""
        routed = routed_metadata(self, sample_weight, params)
        ratios = np.ravel(np.asarray(getattr(self, "l1_ratio", 1.0), np.float64))
        if not len(ratios) or not ((ratios >= 0) & (ratios <= 1)).all():
            raise ValueError(f"l1_ratio must hold numbers from 0 to 1; got {ratios}.")
        design = self._design(X)
        y, weights = check_target(self, y, design.n_rows, numeric=True), check_weights(sample_weight, design.X)
        refuse_tiny_spread(design.X, "X")
        refuse_tiny_spread(y, "y")
        folds, settings = make_folds(self.cv, design.X, y, routed), self._settings(is_final=False)
        with self._solving(design):
            use_gram = self._uses_gram(design, weights, 100)
            n_threads = 1 if use_gram and design.n_columns < _LEAST_THREADED_WIDTH else design.n_threads
            validation = CrossValidation(design, y, weights, self.fit_intercept, folds, use_gram)
            problem = validation.whole_problem()
            grids = np.array([alpha_grid(problem, self.alphas, ratio, self.eps, self.positive) for ratio in ratios])

            def task(which: int, fold: int, _: int) -> tuple[Array, list[Outcome]]:
                return validation.errors(fold, grids[which], ratios[which], settings)

            errors = np.full((*grids.shape, len(folds)), np.inf)
            outcomes: list[Outcome] = []
            with progress(self, len(ratios), X=X, y=y) as steps:
                for which in steps:
                    found, reports = zip(*run_tasks(functools.partial(task, which), len(folds), n_threads), strict=True)
                    errors[which] = np.transpose(found)
                    outcomes += itertools.chain(*reports)
                which, best = divmod(int(errors.mean(axis=2).argmin()), grids.shape[1])
                final = problem.solve(elastic_net(grids[which, best], ratios[which]), settings._replace(is_final=True))
                coef = np.append(problem.w, problem.intercept())[:, None]
                self.coef_, self.intercept_ = regression_attributes(coef, design, 1, self.fit_intercept)
        warn_unless_converged([*outcomes, final], self.max_iter)
        self.alpha_, self.mse_path_ = grids[which, best], np.squeeze(errors)
        self.alphas_ = grids if len(ratios) > 1 and isinstance(self.alphas, Integral) else grids[0]
        self.n_iter_, self.dual_gap_ = final.epochs, final.gap
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[which]
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Where `fit` sends its metadata."""
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=check_cv(self.cv), method_mapping=MethodMapping().add(caller="fit", callee="split"))


class ElasticNetCV(BaseElasticNetCV):
    """`ElasticNet` with the penalty that has the least cross-validated squared error.

    Parameters
    ----------
    l1_ratio : float or array-like, default=0.5
        The shares of L1 to try.
    eps : float, default=1e-3
        The least of the automatic alphas over the greatest, which is the least that zeroes every coefficient.
    alphas : int or array-like, default=100
        The alphas to try, or how many to space evenly on a log scale.
    cv : int, splitter, iterable or None, default=None
        None means five folds.
    verbose : int, default=0
        Whether to show a progress bar.
    fit_intercept, precompute, max_iter, tol, copy_X, n_jobs, positive, random_state, selection
        As in `ElasticNet`.

    Attributes
    ----------
    alpha_ : float
    l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds)
        The held-out errors, without any axis of length one.
    coef_, intercept_, n_iter_, dual_gap_, n_features_in_, feature_names_in_
        As in `ElasticNet`, for the final fit to all rows.
    """

    _parameter_constraints: dict = BaseElasticNetCV._parameter_constraints | {"l1_ratio": [FRACTION, "array-like"]}

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self._set_parameters(locals())


class LassoCV(BaseElasticNetCV):
    """`Lasso` with the alpha that has the least cross-validated squared error.

    Parameters
    ----------
    eps, alphas, cv, verbose
        As in `ElasticNetCV`.
    fit_intercept, precompute, max_iter, tol, copy_X, n_jobs, positive, random_state, selection
        As in `ElasticNet`.

    Attributes
    ----------
    alpha_, alphas_, mse_path_, coef_, intercept_, n_iter_, dual_gap_, n_features_in_, feature_names_in_
        As in `ElasticNetCV`.
    """

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self._set_parameters(locals())

    @staticmethod
    def path(X: Any, y: Any, **params: Any) -> tuple:
        """`ElasticNet.path` for the lasso."""
        return BaseElasticNet.path(X, y, l1_ratio=1.0, **params)
