"""Ordinary least squares and ridge."""

import functools
import math
import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, compute_sample_weight
from sklearn.utils.multiclass import is_multilabel

from skmlx._base.estimator import COUNT, NON_NEGATIVE, all_or_nothing
from skmlx._base.inputs import check_target, check_weights, encode_labels
from skmlx._base.memory import require_memory
from skmlx._base.sharing import Sharing, SharingMixin, Shelf
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._engines.linear.conjugate_gradient import solve_iteratively
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.lasso import Settings, WorkingSetLasso
from skmlx._engines.linear.least_squares import LeastSquares, suits_direct_solve
from skmlx._engines.linear.rough_ridge import refined_ridge, suits_rough_gram
from skmlx._math.penalties import Penalty
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each
from skmlx.linear_model._base import (
    CLASS_WEIGHT,
    RANDOM_STATE,
    BaseLinear,
    BaseLinearClassifier,
    BaseLinearRegressor,
    regression_attributes,
)

_ITERATIVE_SOLVERS = ("lsqr", "sparse_cg", "sag", "saga")
_LARGE_FACTORISATION = 1500  # from this order on, LAPACK's own threads pay
_TINY_FACTORISATION = 32  # up to here it starts none, and forbidding them would take as long as the solve


class _Solution(NamedTuple):
    coef: Array
    n_iter: Array
    problem: LeastSquares | None  # if it was solved through one


def is_large(design: Design) -> bool:
    """Whether a direct solve is mostly LAPACK's work. Raises if it cannot fit in memory."""
    order = design.gram_order
    require_memory(48 * order**2, f"Factorising a {order:,} x {order:,} matrix", "Use Ridge(solver='sparse_cg').")
    return order >= _LARGE_FACTORISATION


class BaseLeastSquares(SharingMixin, BaseLinear):
    _parameter_constraints: dict = BaseLinear._parameter_constraints | {
        "copy_X": ["boolean"],
        "tol": [NON_NEGATIVE],
        "positive": ["boolean"],
    }
    tol: float
    positive: bool

    def _sharing(self) -> Sharing:
        return Sharing(groundwork=("fit_intercept",))

    def _solve(
        self, design: Design, y: Array, weights: Array | None, alphas: Array, is_direct: bool, max_iter: int | None
    ) -> _Solution:
        """Also sets `coef_` and `intercept_`."""
        targets, problem, has_converged = each(lambda y: y.reshape(len(y), -1), y), None, True
        max_iter = max_iter or max(1000, 10 * min(design.X.shape))
        with self._solving(design, threaded_blas=is_direct and is_large(design)):
            coef = self._rough_solution(design, targets, weights, alphas) if is_direct else None
            if coef is not None:
                n_iter = np.ones(1, np.int32)
            elif is_direct:
                shelf, how = self._shelf, (weights, self.fit_intercept)
                problem = shelf.keep("problem", lambda: LeastSquares(design, targets, *how, shelf.n_users), *how)
                coef, n_iter = problem.solve(alphas, self.positive), np.ones(len(alphas), np.int32)
            elif self.positive:
                coef, n_iter = self._descend(design, targets, weights, alphas, max_iter)
                has_converged = n_iter.max() < max_iter
            else:
                arguments = design, targets, weights, self.fit_intercept, alphas, self.tol, max_iter
                coef, n_iter, has_converged = solve_iteratively(*arguments)
        if not has_converged:
            message = f"{type(self).__name__} did not converge to tol={self.tol} in {max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        self.coef_, self.intercept_ = regression_attributes(coef, design, len(y.shape), self.fit_intercept)
        return _Solution(coef, n_iter, problem)

    def _rough_solution(self, design: Design, targets: Array, weights: Array | None, alphas: Array) -> Array | None:
        """The fits of a search do better to share the exact Gram matrix."""
        if self.positive or self._shelf.n_users > 1 or not suits_rough_gram(design, targets, alphas):
            return None
        return refined_ridge(design, targets[:, 0], weights, self.fit_intercept, alphas[0])

    def _descend(
        self, design: Design, targets: Array, weights: Array | None, alphas: Array, max_iter: int
    ) -> tuple[Array, Array]:
        coef, n_iter = np.empty((design.n_columns + 1, len(alphas))), np.empty(len(alphas), np.int32)
        for k, alpha in enumerate(alphas):
            problem = WorkingSetLasso(design, targets[:, k], weights, self.fit_intercept)
            settings = Settings(self.tol**1.5, max_iter, positive=True)
            n_iter[k] = problem.solve(Penalty(0.0, alpha / problem.mass), settings).epochs
            coef[:-1, k], coef[-1, k] = problem.w, problem.intercept()
        return coef, n_iter


class LinearRegression(MultiOutputMixin, BaseLinearRegressor, BaseLeastSquares):
    """Ordinary least squares. Of several solutions, it gives the one with the shortest coefficients.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    copy_X : bool, default=True
        False allows X to be overwritten, which is never needed.
    tol : float, default=1e-6
        The relative residual at which the iterative solver stops. Only large sparse or positive problems use it.
    n_jobs : int or None, default=None
        Threads. None means every core.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred X at machine precision, with each column in its own units. Absent after an
        iterative or a positive fit.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of the centred X. Absent when `rank_` is.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had string column names.
    """

    _fits_remote_rows = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to targets of shape (n_samples,) or (n_samples, n_targets)."""
        design = self._design(X)
        y = check_target(self, y, design.n_rows, numeric=True, multi_output=True)
        alphas, weights = np.zeros(math.prod(y.shape[1:])), check_weights(sample_weight, design.X)
        problem = self._solve(
            design, y, weights, alphas, suits_direct_solve(design, alphas, self.positive), None
        ).problem
        self.coef_ = self.coef_.reshape(*y.shape[1:], -1)
        self._forget("rank_", "singular_", "_cached_reduced")
        if problem and not self.positive:
            self.rank_, self._cached_reduced = problem.rank, (problem.reduced, min(design.X.shape))
            if not design.is_local:  # a fit on a cluster keeps nothing that is cached
                self.singular_ = self.singular_
        return self

    @functools.cached_property
    def singular_(self) -> Array:
        """Computed when first read, since it can cost more than the fit."""
        reduced, count = self._cached_reduced
        singular = linalg.svdvals(reduced)
        return np.pad(singular, (0, count - len(singular))).astype(self.coef_.dtype)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | ({"singular_": self.singular_} if hasattr(self, "singular_") else {})


class BaseRidge(BaseLeastSquares):
    _parameter_constraints: dict = BaseLeastSquares._parameter_constraints | {
        "alpha": [NON_NEGATIVE, "array-like"],
        "max_iter": [COUNT, None],
        "solver": [StrOptions({"auto", "svd", "cholesky", "lbfgs", *_ITERATIVE_SOLVERS})],
        "random_state": RANDOM_STATE,
    }
    alpha: Any
    solver: str
    max_iter: int | None

    def _fit(self, design: Design, y: Array, weights: Array | None) -> Self:
        if self.positive and self.solver not in ("auto", "lbfgs"):
            raise ValueError(f"solver={self.solver!r} does not support positive fitting. Use solver='auto'.")
        if self.solver == "lbfgs" and not self.positive:
            raise ValueError("The 'lbfgs' solver can be used only with positive=True. Use solver='auto'.")
        alphas, n_targets = np.ravel(np.asarray(self.alpha, np.float64)), math.prod(y.shape[1:])
        if len(alphas) not in (1, n_targets):
            raise ValueError(f"alpha has {len(alphas)} penalties, but y has {n_targets} targets.")
        if not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError(f"alpha must be finite and not negative; got {self.alpha}.")
        alphas = np.resize(alphas, n_targets)
        is_direct = self.solver in ("svd", "cholesky") or suits_direct_solve(design, alphas, self.positive)
        if self.solver in _ITERATIVE_SOLVERS and (self.max_iter or design.gram_order >= _LARGE_FACTORISATION):
            is_direct = False
        _, self.n_iter_, problem = self._solve(design, y, weights, alphas, is_direct, self.max_iter)
        if self._lent_shelf:
            self._cached_problem = problem, len(y.shape)
        automatic = "lbfgs" if self.positive else "cholesky" if is_direct else "sparse_cg"
        self.solver_ = automatic if self.solver == "auto" else self.solver
        return self

    def _sharing(self) -> Sharing:
        return Sharing(groundwork=("fit_intercept", "class_weight"), path="alpha")

    def _fit_shared(self, shelf: Shelf, X: Any, y: Any, **params: Any) -> None:
        """After a direct solve, another positive alpha needs no look at X or y."""
        problem, y_ndim = shelf.previous._cached_problem if shelf.previous else (None, 0)
        if problem is None or not self.alpha > 0:
            return super()._fit_shared(shelf, X, y, **params)
        self._take_over(shelf.previous)
        is_tiny = problem.design.n_columns <= _TINY_FACTORISATION
        with self._solving(problem.design, threaded_blas=is_tiny or is_large(problem.design)):
            coef = problem.solve(np.full(len(self.n_iter_), float(self.alpha)), self.positive)
        self.coef_, self.intercept_ = regression_attributes(coef, problem.design, y_ndim, self.fit_intercept)


class Ridge(MultiOutputMixin, BaseLinearRegressor, BaseRidge):
    """Least squares plus `alpha` times the squared length of the coefficients.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty.
    fit_intercept : bool, default=True
        Whether the model has a constant term, which is not penalised.
    copy_X : bool, default=True
        False allows X to be overwritten, which is never needed.
    max_iter : int or None, default=None
        The most iterations of an iterative solve.
    tol : float, default=1e-4
        The relative residual at which an iterative solve stops.
    solver : {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}, default="auto"
        "svd" and "cholesky" mean a direct solve, by whichever factorisation is accurate. "auto" does too, except
        on large sparse data. The next four mean conjugate gradients if the problem is large or `max_iter` is set.
        "lbfgs" goes with `positive`.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.
    random_state : int, RandomState or None, default=None
        Every solver here is deterministic, so any value gives the same model.
    n_jobs : int or None, default=None
        Threads. None means every core.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
        1 for a direct solve.
    solver_ : str
        `solver`, with "auto" resolved.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had string column names.
    """

    _fits_remote_rows = True

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to targets of shape (n_samples,) or (n_samples, n_targets)."""
        design = self._design(X)
        y = check_target(self, y, design.n_rows, numeric=True, multi_output=True)
        return self._fit(design, y, check_weights(sample_weight, design.X))


class RidgeClassifier(BaseLinearClassifier, BaseRidge):
    """Ridge regression on targets of -1 and 1, one for each class or label.

    Parameters
    ----------
    alpha, fit_intercept, copy_X, max_iter, tol, solver, positive, random_state, n_jobs
        As in `Ridge`.
    class_weight : dict, "balanced" or None, default=None
        A weight for the rows of each class. "balanced" is inversely proportional to their number.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_features,) or (n_classes, n_features)
    intercept_ : float or ndarray of shape (1,) or (n_classes,)
    n_iter_, solver_, n_features_in_, feature_names_in_
        As in `Ridge`.
    """

    _parameter_constraints: dict = BaseRidge._parameter_constraints | {"class_weight": CLASS_WEIGHT}

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to classes (n_samples,), or to a matrix (n_samples, n_labels) of zeros and ones."""
        design = self._design(X)
        weights = check_weights(sample_weight, design.X)
        self._is_multilabel = y is not None and bool(is_multilabel(y))
        if self._is_multilabel:
            y = check_target(self, y, design.n_rows, multi_output=True)
            self.classes_, is_member = np.arange(y.shape[1]), y > 0
            if self.class_weight:
                weights = np.ones(len(y)) if weights is None else weights.copy()
                weights[weights > 0] *= compute_sample_weight(self.class_weight, y[weights > 0])
                weights = check_weights(weights, design.X)
        else:
            self.classes_, labels = encode_labels(check_target(self, y, design.n_rows))
            is_member = labels[:, None] == (np.arange(len(self.classes_)) if len(self.classes_) > 2 else 1)
            if self.class_weight:
                weights = self._row_weights(labels, weights)
        return self._fit(design, 2.0 * is_member - 1.0, weights)

    def _class_weights(self, labels: Array, weights: Array | None) -> Array:
        """As in the namesake, "balanced" counts rows, whatever weight they have."""
        return super()._class_weights(labels if weights is None else labels[weights > 0], None)

    def predict(self, X: Any) -> Array:
        """The class of each row, or its row of zeros and ones."""
        if getattr(self, "_is_multilabel", False):
            return (self.decision_function(X) > 0).astype(int)
        return super().predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
