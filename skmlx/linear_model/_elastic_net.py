"""The elastic net and the lasso."""

import functools
import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import metadata_routing

from skmlx._base.estimator import COUNT, FRACTION, NON_NEGATIVE, all_or_nothing
from skmlx._base.inputs import check_matrix, check_target, check_weights, draw_seed
from skmlx._base.ranges import refuse_tiny_spread
from skmlx._base.sharing import PathLostError, Sharing, SharingMixin
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._base.sparse_output import csr_type
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.lasso import LassoProblem, Outcome, Settings, lasso_problems, prefers_gram
from skmlx._engines.linear.multi_task import MultiTaskLasso
from skmlx._math.penalties import elastic_net
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_tasks
from skmlx.linear_model._base import RANDOM_STATE, BaseLinear, BaseLinearRegressor, regression_attributes
from skmlx.linear_model._cross_validation import checked_alphas


def alpha_grid(
    problem: LassoProblem | MultiTaskLasso, alphas: Any, l1_ratio: float, eps: float, positive: bool
) -> Array:
    """The given alphas, largest first; or that many, from the least that zeroes every coefficient down by `eps`."""
    if not isinstance(alphas, Integral):
        return np.sort(checked_alphas(alphas, allow_zero=True))[::-1]
    if l1_ratio == 0:
        raise ValueError("Automatic alpha grid generation is not supported for l1_ratio=0. Pass a list as alphas.")
    largest = problem.strongest_useful_l1(positive) / l1_ratio
    if not largest:
        return np.full(alphas, np.finfo(float).resolution)
    return np.geomspace(largest, largest * eps, alphas)


def warn_unless_converged(outcomes: list[Outcome], max_epochs: int, stacklevel: int = 5) -> None:
    if failed := [
        outcome for outcome in outcomes if outcome.epochs >= max_epochs and outcome.gap > outcome.allowed_gap
    ]:
        worst = max(failed, key=lambda outcome: outcome.gap)
        message = (
            f"Objective did not converge in max_iter={max_epochs} epochs: the duality gap is {worst.gap:.3g}, and tol "
            f"asks for {worst.allowed_gap:.3g}. Raise max_iter or alpha."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)


class BaseElasticNet(BaseLinearRegressor):
    _parameter_constraints: dict = BaseLinear._parameter_constraints | {
        "precompute": ["boolean", "array-like", StrOptions({"auto"})],
        "max_iter": [COUNT],
        "copy_X": ["boolean"],
        "tol": [NON_NEGATIVE],
        "positive": ["boolean"],
        "random_state": RANDOM_STATE,
        "selection": [StrOptions({"cyclic", "random"})],
    }
    precompute: Any
    max_iter: int
    tol: float
    positive: bool
    random_state: Any
    selection: str

    def _settings(self, is_final: bool) -> Settings:
        key = draw_seed(self.random_state) if self.selection == "random" else -1
        return Settings(float(self.tol), int(self.max_iter or 2**62), bool(self.positive), key, is_final)

    def _uses_gram(self, design: Design, weights: Array | None, n_solves: int) -> bool:
        if np.ndim(self.precompute):
            _check_gram(check_matrix(self.precompute, name="precompute"), design, weights)
            return True
        is_demanded = self.precompute and self.precompute != "auto" and not design.is_sparse
        return bool(is_demanded) or prefers_gram(design, n_solves)

    @staticmethod
    def path(
        X: Any,
        y: Any,
        *,
        l1_ratio: float = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        Xy: Any = None,
        coef_init: Any = None,
        verbose: int = False,
        return_n_iter: bool = False,
        check_input: bool = True,
        sample_weight: Any = None,
        **params: Any,
    ) -> tuple:
        """Fit without an intercept along a falling series of alphas.

        `alphas` and `eps` are as in `ElasticNetCV`, `check_input` is as in `fit`, and `params` go to `ElasticNet`.
        `Xy` is checked against `X.T @ y`, and saves no time. `verbose` prints each alpha. Returns the alphas, the
        coefficients (n_features, n_alphas), the duality gaps and, with `return_n_iter`, the epochs.

        The targets of a 2-D y share their features, as in a multi-task lasso: the L1 penalty is on the length of each
        feature's coefficients, which come as (n_targets, n_features, n_alphas).
        """
        model = ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, **params)
        model._validate_params()
        design = model._design(X, formats=("csc", "csr"))
        y = check_target(model, y, design.n_rows, numeric=True, multi_output=True)
        if y.ndim == 2 and model.positive:
            raise ValueError("positive=True needs a single target.")
        weights, settings = check_weights(sample_weight, design.X), model._settings(is_final=False)
        with model._solving(design):
            use_gram = model._uses_gram(design, weights, 100)
            problem: LassoProblem | MultiTaskLasso
            if y.ndim == 1:
                (problem,) = lasso_problems(design, y[:, None], weights, False, use_gram)
            else:
                problem = MultiTaskLasso(design, y, weights)
            if Xy is not None:
                _check_products(Xy, design, y)
            if coef_init is not None:
                problem.start_from(_checked_start(coef_init, y[0].size, design).T.reshape(problem.w.shape))
            alphas, coefs, outcomes = alpha_grid(problem, alphas, l1_ratio, eps, model.positive), [], []
            for alpha in alphas.tolist():
                outcomes.append(problem.solve(elastic_net(alpha, l1_ratio), settings))
                coefs.append(problem.w.T.astype(design.X.dtype))
                if verbose:
                    print(f"Path: alpha {len(coefs)} of {len(alphas)}, {alpha:.3g}")
        warn_unless_converged(outcomes, settings.max_epochs, stacklevel=3)
        epochs, gaps, _ = zip(*outcomes, strict=True)
        return (alphas, np.stack(coefs, axis=-1), np.array(gaps), list(epochs))[: 3 + return_n_iter]


def _check_products(Xy: Any, design: Design, y: Array) -> None:
    design.require_finite()
    given, found = np.asarray(Xy, np.float64), design.X.T @ y
    allowed = 1e-4 * np.sqrt(design.row_squares.sum()) * np.linalg.norm(y)
    if given.shape != found.shape or not np.linalg.norm(given - found) <= allowed:
        raise ValueError("Xy did not pass validation: it is not X.T @ y.")


def _check_gram(gram: Array, design: Design, weights: Array | None) -> None:
    """The solver forms its own, in float64 and without offsets. One that disagrees shows a mistake in the call."""
    if gram.shape == (design.n_columns,) * 2:
        found = design.scatter(None if weights is None else weights / weights.mean())
        for matrix in (found.matrix, found.about_zero().matrix):
            if np.linalg.norm(gram - matrix) <= 1e-4 * np.linalg.norm(matrix):
                return
    raise ValueError("The Gram matrix in precompute did not pass validation: it is not X.T @ X, centred or not.")


def _checked_start(coef: Any, n_targets: int, design: Design) -> Array:
    start = check_matrix(np.atleast_2d(coef), name="coef")
    if start.shape != (n_targets, design.n_columns):
        raise ValueError(f"Cannot start from coefficients of shape {start.shape}; need {n_targets, design.n_columns}.")
    return start


class ElasticNet(SharingMixin, MultiOutputMixin, BaseElasticNet):
    """Half the mean squared error, plus `alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|_2^2)`.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    l1_ratio : float, default=0.5
        The share of it that is L1.
    fit_intercept : bool, default=True
        Whether the model has a constant term, which is not penalised.
    precompute : bool or array-like of shape (n_features, n_features), default=False
        True makes the fit work on the whole Gram matrix, which it otherwise does only where that is faster. So does
        a matrix, which is checked against X and saves no time.
    max_iter : int, default=1000
        The most epochs over the working set.
    copy_X : bool, default=True
        False allows X to be overwritten, which is never needed.
    tol : float, default=1e-4
        The largest duality gap, relative to the mean square of the centred y.
    warm_start : bool, default=False
        Whether to start from the previous fit.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.
    random_state : int, RandomState or None, default=None
        Seeds the order of coordinates, if that is random.
    selection : {"cyclic", "random"}, default="cyclic"
        The order of coordinates. Only the cyclic order is extrapolated.
    n_jobs : int or None, default=None
        Threads. None means every core.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : int or list of int
        The epochs spent on each target.
    dual_gap_ : float or ndarray of shape (n_targets,)
        A bound on how far the objective is from its minimum.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had string column names.
    """

    n_iter_: Any
    dual_gap_: Any

    __metadata_request__fit = {"check_input": metadata_routing.UNUSED}
    _parameter_constraints: dict = BaseElasticNet._parameter_constraints | {
        "alpha": [NON_NEGATIVE],
        "l1_ratio": [FRACTION],
        "max_iter": [COUNT, None],
        "warm_start": ["boolean"],
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to one target or several. `check_input=False` allows the checks to be skipped, but they are cheap."""
        design = self._design(X, formats=("csc", "csr"))
        y = check_target(self, y, design.n_rows, numeric=True, multi_output=True)
        refuse_tiny_spread(y, "y")
        targets, weights = y.reshape(len(y), -1), check_weights(sample_weight, design.X)
        n_targets, settings = targets.shape[1], self._settings(is_final=True)
        with self._solving(design):
            problems = self._problems(design, targets, weights)
            if self.warm_start and hasattr(self, "coef_"):
                for problem, start in zip(problems, _checked_start(self.coef_, n_targets, design), strict=True):
                    problem.start_from(start)
            penalty = elastic_net(self.alpha, self.l1_ratio)
            outcomes = run_tasks(lambda k, _: problems[k].solve(penalty, settings), n_targets, design.n_threads)
        if self._shelf.previous is not None and any(outcome.gap > outcome.allowed_gap for outcome in outcomes):
            raise PathLostError
        warn_unless_converged(outcomes, settings.max_epochs)
        coef = np.transpose([np.append(problem.w, problem.intercept()) for problem in problems])
        self.coef_, self.intercept_ = regression_attributes(coef, design, y.ndim, self.fit_intercept)
        epochs, gaps, _ = zip(*outcomes, strict=True)
        self.n_iter_, self.dual_gap_ = (epochs[0], gaps[0]) if n_targets == 1 else (list(epochs), np.array(gaps))
        return self

    def _sharing(self) -> Sharing:
        # Where a fit starts matters if it is stopped short, or if no penalty makes the optimum unique.
        reaches_optimum = (self.max_iter is None or self.max_iter >= 1000) and self.tol <= 1e-4 and self.alpha > 0
        return Sharing(groundwork=("fit_intercept",), path="alpha" if reaches_optimum else None)

    def _problems(self, design: Design, targets: Array, weights: Array | None) -> list[LassoProblem]:
        """In a search, all candidates share a Gram matrix, and those on a path go on from the last solution."""
        shelf, centre = self._shelf, self.fit_intercept
        use_gram = self._uses_gram(design, weights, targets.shape[1])
        new_problems = functools.partial(lasso_problems, design, targets, weights, centre, use_gram)
        if shelf.previous is None and not use_gram:  # a working set remembers its history
            shelf.discard("problems")
        problems = shelf.keep("problems", new_problems, centre, use_gram)
        if shelf.previous is None and use_gram:
            for problem in problems:
                problem.start_from(np.zeros(design.n_columns))
        return problems

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix."""
        return csr_type()(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Half the mean squared error, plus `alpha * |w|_1`.

    Parameters
    ----------
    alpha, fit_intercept, precompute, copy_X, max_iter, tol, warm_start, positive, random_state, selection, n_jobs
        As in `ElasticNet`.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, n_iter_, dual_gap_, n_features_in_, feature_names_in_
        As in `ElasticNet`.
    """

    _parameter_constraints: dict = {k: v for k, v in ElasticNet._parameter_constraints.items() if k != "l1_ratio"}

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            n_jobs=n_jobs,
        )
