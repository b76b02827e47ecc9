"""Support vector regression."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from skmlx._base.estimator import NON_NEGATIVE, all_or_nothing
from skmlx._base.inputs import check_target, check_weights
from skmlx._base.sklearn_private import fit_context
from skmlx._engines.kernels.decomposition import Solution
from skmlx._runtime.jit import Array
from skmlx.svm._kernel_base import KERNEL_ATTRIBUTES, KERNEL_PARAMETERS, BaseKernelSVM


class SVR(RegressorMixin, BaseKernelSVM):
    __doc__ = f"""A kernel machine that pays for errors only beyond `epsilon`.

    Parameters
    ----------
    epsilon : float, default=0.1
        The size of an error that costs nothing.
    {KERNEL_PARAMETERS}

    Attributes
    ----------
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
        The weights of the support vectors.
    intercept_ : ndarray of shape (1,)
        The constant term.
    coef_ : ndarray or sparse matrix of shape (1, n_features)
        The slopes, for a linear kernel only.
    n_support_ : ndarray of shape (1,)
        The number of support vectors.
    n_iter_ : int
        The solver's steps.
    {KERNEL_ATTRIBUTES}
    """

    _parameter_constraints = BaseKernelSVM._parameter_constraints | {"epsilon": [NON_NEGATIVE]}

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "SVR":
        """Find the support vectors. A row's weight multiplies its `C`."""
        X = self._check_rows(X, reset=True)
        y, weights = check_target(self, y, X.shape[0], numeric=True), check_weights(sample_weight, X)
        training, settings = self._training(X, weights), self._settings(self.epsilon)
        rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        costs = self.C * (np.ones(len(y)) if weights is None else weights[rows])

        def solve(_: int, n_threads: int) -> Solution:
            return training.solve(rows, y[rows], (-costs, costs), settings, n_threads)

        (solution,) = self._solve_all(solve, 1, len(rows))
        used = np.flatnonzero(solution.coefficients)
        self.n_support_ = np.array([len(used)], np.int32)
        self.n_iter_ = solution.n_steps
        self._keep(X, training, rows[used], solution.coefficients[None, used], [solution])
        return self

    def predict(self, X: Any) -> Array:
        """The targets of the rows."""
        return self._decide(X, np.ravel)
