"""Ridge regression in the space of a kernel."""

import functools
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels

from skmlx._base.estimator import N_JOBS, NON_NEGATIVE, Estimator, all_or_nothing
from skmlx._base.inputs import check_features, check_target, check_weights
from skmlx._base.memory import require_memory
from skmlx._base.ranges import finite_result
from skmlx._base.sharing import Sharing, SharingMixin, has_room_for
from skmlx._base.sklearn_private import Interval, StrOptions, fit_context
from skmlx._engines.kernels.functions import Given, Kernel, Shape, dense, is_better_sparse, kernel_and_points
from skmlx._engines.kernels.gram import Expansion, gram_matrix
from skmlx._engines.kernels.ridge import solve_in_place, solve_linear
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count

__all__ = ["KernelRidge"]

_COMPILED = {"linear": "linear", "poly": "poly", "polynomial": "poly", "rbf": "rbf", "sigmoid": "sigmoid"}


class KernelRidge(SharingMixin, MultiOutputMixin, RegressorMixin, Estimator):
    """Penalised least squares among weighted sums of a kernel around the training rows.

    A fit holds one float64 matrix of n_samples x n_samples, or none for a linear kernel on few features.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
        The strength of the penalty.
    kernel : str or callable, default="linear"
        A name that scikit-learn's `pairwise_kernels` knows, "precomputed", or a function of two rows.
    gamma : float, default=None
        The kernel's scale. None means `1 / n_features`, or 1 for "chi2".
    degree : float, default=3
        The power of the polynomial kernel.
    coef0 : float, default=1
        The constant in the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Further arguments of a kernel that is a function.
    n_jobs : int, default=None
        Threads for kernel values. None uses every core. The factorisation runs on the threads of BLAS.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Each training row's weight in the sum.
    X_fit_ : ndarray or sparse matrix
        A copy of the training rows; the matrix itself if it was precomputed.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if X had names.
    """

    _parameter_constraints: dict[str, Any] = {
        "alpha": [NON_NEGATIVE, "array-like"],
        "kernel": [StrOptions({*kernel_metrics(), "precomputed"}), callable],
        "gamma": [NON_NEGATIVE, None],
        "degree": [NON_NEGATIVE],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "kernel_params": [dict, None],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.kernel == "precomputed"
        return tags

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "KernelRidge":
        """Solve for `dual_coef_`."""
        X = check_features(self, X, reset=True, accept_sparse=("csr",))
        n_rows, n_features = X.shape
        y, weights = check_target(self, y, n_rows, numeric=True, multi_output=True), check_weights(sample_weight, X)
        if self.kernel == "precomputed" and n_rows != n_features:
            raise ValueError(f"A precomputed kernel must be a square matrix, but its shape is {X.shape}.")
        roots = np.ones((n_rows, 1)) if weights is None else np.sqrt(weights)[:, None]
        targets = roots * y.reshape(n_rows, -1)
        alphas = self._alphas(targets.shape[1])
        self._drop_cached()
        self.X_fit_, self._slopes, prepared = X if self.kernel == "precomputed" else X.copy(), None, None
        if self.kernel == "linear" and alphas.all() and 4 * n_features < n_rows and not is_better_sparse(X):
            solution, slopes = solve_linear(roots * dense(X), alphas, targets)
            self._slopes = slopes.reshape(n_features, *y.shape[1:])
        else:
            purpose = f"The kernel matrix of {n_rows:,} rows"
            require_memory(8 * n_rows**2, purpose, "Use SVR, Nystroem features with Ridge, or fewer rows.")
            prepared = None if self.kernel == "precomputed" else self._function_and_points()
            new_matrix = functools.partial(self._matrix, prepared, None if weights is None else roots)
            solution = solve_in_place(self._copier(new_matrix) or new_matrix, alphas, targets)
        self.dual_coef_ = finite_result(self, roots * solution).reshape(y.shape)
        if prepared:
            self._expansion(prepared)
        return self

    def _sharing(self) -> Sharing:
        return Sharing(groundwork=("kernel", "gamma", "degree", "coef0", "kernel_params"))

    def _copier(self, new_matrix: Callable[[bool], Array]) -> Callable[[bool], Array] | None:
        """In a search, a way to copy one matrix for all the alphas, if there is room for it and the copy."""
        if self._shelf.n_users == 1 or self.kernel == "precomputed" or not has_room_for(8 * self.X_fit_.shape[0] ** 2):
            return None
        matrix = self._shelf.keep("kernel", lambda: new_matrix(False))
        return lambda lower_only: matrix.copy()

    def _alphas(self, n_targets: int) -> Array:
        alphas = np.asarray(self.alpha, np.float64).reshape(-1)
        if len(alphas) not in (1, n_targets) or not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError(f"alpha must be one finite number, not negative, or {n_targets}: one for each target.")
        return np.broadcast_to(alphas, n_targets)

    def _function_and_points(self) -> tuple[Kernel, Any]:
        if callable(self.kernel):
            options = self.kernel_params or {}
        elif self.kernel not in _COMPILED:
            options = {"filter_params": True} | ({} if self.gamma is None else {"gamma": self.gamma})
        else:
            gamma = 1 / self.n_features_in_ if self.gamma is None else self.gamma
            shape = Shape(_COMPILED[self.kernel], float(gamma), self.degree, float(self.coef0))
            return kernel_and_points(shape, self.X_fit_)
        function = Given(functools.partial(pairwise_kernels, metric=self.kernel, **options))
        return function, function.prepare(self.X_fit_)

    def _threads(self) -> int:
        return 1 if callable(self.kernel) else thread_count(self.n_jobs)

    def _matrix(self, prepared: tuple[Kernel, Any] | None, roots: Array | None, lower_only: bool) -> Array:
        if prepared is None:
            matrix = np.empty(self.X_fit_.shape)
            for start in range(0, len(matrix), 256):
                matrix[start : start + 256] = dense(self.X_fit_[start : start + 256])
        else:
            matrix = gram_matrix(*prepared, self._threads(), lower_only)
        if roots is not None:
            matrix *= roots
            matrix *= roots.T
        return matrix

    def _expansion(self, prepared: tuple[Kernel, Any] | None = None) -> Expansion:
        if getattr(self, "_cached_weights", None) is not self.dual_coef_:
            self._cached_expansion = Expansion(*(prepared or self._function_and_points()), self.dual_coef_)
            self._cached_weights = self.dual_coef_
        return self._cached_expansion

    def predict(self, X: Any) -> Array:
        """The targets of the rows. A precomputed X holds their kernel values with the training rows."""
        X = check_features(self, X, reset=False, accept_sparse=("csr",))
        if self.kernel == "precomputed":
            return finite_result(self, X @ self.dual_coef_)
        if self._slopes is not None:
            return finite_result(self, X @ self._slopes)
        return finite_result(self, self._expansion().at_rows(X, self._threads()))
