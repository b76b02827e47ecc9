"""What `SVC` and `SVR` share: the kernel, the training rows, and sums over the support vectors."""

import warnings
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import N_JOBS, NON_NEGATIVE, POSITIVE, Estimator
from skmlx._base.inputs import check_features, check_matrix
from skmlx._base.memory import require_memory
from skmlx._base.progress import progress
from skmlx._base.ranges import SUSPECT_VARIANCE, finite_result, refuse_tiny_spread
from skmlx._base.sharing import Sharing, SharingMixin
from skmlx._base.sklearn_private import Interval, StrOptions
from skmlx._base.sparse_output import csr_type
from skmlx._engines.kernels.decomposition import (
    LARGEST_LINEAR_SUM,
    NOT_FINITE,
    Settings,
    Solution,
    solve_dual,
    solve_rotated,
)
from skmlx._engines.kernels.functions import Kernel, Shape, Stored, dense, is_better_sparse, kernel_and_points
from skmlx._engines.kernels.gram import Expansion, GroupedExpansion, gram_matrix
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.rotation import Rotation, columns_to_rotate
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_tasks, single_threaded_blas, thread_count

_FITS_WORTH_A_MATRIX = 3  # one fit needs only a part of it
_SMALL_PROBLEM = 4000  # rows; threads do better on several of these at once than inside one

KERNEL_PARAMETERS = """C : float, default=1.0
        The cost of errors: the bound on each row's coefficient, before weights.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A function takes two sets of rows and returns the matrix of their kernel values.
    degree : int, default=3
        The power of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's scale. "auto" is `1 / n_features`, and "scale" divides that by the variance of X.
    coef0 : float, default=0.0
        The constant in the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that may remain.
    shrinking : bool, default=True
        Whether to set aside, for a while, the rows that are unlikely to move.
    cache_size : float, default=200
        Megabytes of stored kernel values, for each problem that is being solved.
    max_iter : int, default=-1
        The most steps for each problem. -1 gives up, with a warning, after 10,000 a row and at least ten million.
    verbose : bool, default=False
        Whether to show a progress bar.
    n_jobs : int, default=None
        Threads. None uses every core."""
KERNEL_ATTRIBUTES = """support_ : ndarray of shape (n_SV,)
        The numbers of the rows that are support vectors.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Those rows. Empty for a precomputed kernel or a function.
    fit_status_ : int
        0, or 1 if the solver stopped short of `tol`.
    shape_fit_ : tuple
        The shape of the training data.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if X had names."""


class Training(NamedTuple):
    function: Kernel
    points: Any
    centre: Array | None  # what a linear kernel's rows had subtracted
    rotation: Rotation | None = None  # of those points, if they are too long

    def solve(self, rows: Array, y: Array, bounds: tuple[Array, Array], settings: Settings, n_threads: int) -> Solution:
        if self.rotation:
            return solve_rotated(self.rotation, rows, y, bounds, settings, n_threads)
        return solve_dual(self.function, self.points, rows, y, bounds, settings, n_threads)


class BaseKernelSVM(SharingMixin, Estimator):
    _parameter_constraints: dict[str, Any] = {
        "C": [Interval(Real, 0, None, closed="right")],
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), NON_NEGATIVE],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [POSITIVE],
        "shrinking": ["boolean"],
        "cache_size": [POSITIVE],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "verbose": ["verbose"],
        "n_jobs": N_JOBS,
    }
    intercept_: Array
    n_support_: Array
    _slopes: Array | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _sees_features(self) -> bool:
        return not callable(self.kernel) and self.kernel != "precomputed"

    def _check_rows(self, X: Any, *, reset: bool) -> Any:
        """Rows of features, or else of kernel values with the training rows."""
        if not callable(self.kernel):
            if sparse.issparse(X) and self.kernel == "precomputed":
                raise TypeError("Sparse precomputed kernels are not supported.")
            X = check_features(self, X, reset=reset, accept_sparse=("csr",), dtypes=(np.float64,))
            if reset:
                self.shape_fit_ = X.shape
        else:  # the function may take anything, such as strings
            if reset:
                self._training_data, self.shape_fit_ = X, getattr(X, "shape", None) or (len(X),)
                n_rows = self.shape_fit_[0]
                require_memory(8 * n_rows**2, f"The kernel matrix of {n_rows:,} rows", "Use a built-in kernel.")
            else:
                check_is_fitted(self)
            X = dense(check_matrix(self.kernel(X, self._training_data), accept_sparse=("csr",), name="kernel(X)"))
        if not self._sees_features() and X.shape[1] != self.shape_fit_[0]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix in fit, and always have a column for each of the "
                f"{self.shape_fit_[0]} training rows. Its shape is {X.shape}."
            )
        return X

    def _shape(self) -> Shape:
        return Shape(self.kernel, self._gamma, self.degree, float(self.coef0))

    def _training(self, X: Any, weights: Array | None) -> Training:
        self._drop_cached()
        if not self._sees_features():
            return Training(Stored(X), np.arange(len(X)), None)
        X = X if is_better_sparse(X) else dense(X)
        counted = X if weights is None or weights.all() else X[weights > 0]
        self._gamma = 1 / X.shape[1] if isinstance(self.gamma, str) else float(self.gamma)
        if self.gamma == "scale":
            if (variance := _variance(counted)) < SUSPECT_VARIANCE:
                refuse_tiny_spread(counted, "X")
            self._gamma /= variance or 1 / X.shape[1]
        # Since the coefficients sum to zero, moving the origin changes only a linear machine's intercept.
        centre = _far_centre(counted) if self.kernel == "linear" and not sparse.issparse(X) else None
        function, points = kernel_and_points(self._shape(), X if centre is None else X - centre)
        shelf, n_bytes = self._shelf, 8 * X.shape[0] ** 2
        repays = shelf.n_users >= _FITS_WORTH_A_MATRIX and not function.is_linear
        if repays and n_bytes <= self.cache_size * 2**20:
            n_threads = thread_count(self.n_jobs)
            matrix = shelf.keep("kernel", lambda: gram_matrix(function, points, n_threads), self._shape())
            return Training(Stored(matrix, function.most_opened_rows), np.arange(X.shape[0]), None)
        return Training(function, points, centre, self._rotation(points, weights) if function.is_linear else None)

    def _rotation(self, points: Any, weights: Array | None) -> Rotation | None:
        design = Design(points, thread_count(self.n_jobs))
        weights = np.ones(design.n_rows) if weights is None else weights
        with np.errstate(over="ignore", invalid="ignore"):
            is_long = LARGEST_LINEAR_SUM < self.C * (weights @ design.row_squares) < np.inf
        if not (is_long and len(columns := columns_to_rotate(design, weights))):
            return None
        return Rotation(design, columns, weights, np.inf)

    def _sharing(self) -> Sharing:
        return Sharing(groundwork=("kernel", "gamma", "degree", "coef0"))

    def _settings(self, epsilon: float) -> Settings:
        return Settings(float(epsilon), float(self.tol), int(self.max_iter), self.shrinking, self.cache_size * 2**20)

    def _solve_all(self, solve: Callable[[int, int], Any], n_problems: int, most_rows: int) -> list[Any]:
        """`solve(problem, n_threads)` for each problem."""
        n_threads, results = thread_count(self.n_jobs), list[Any]()
        at_once = 8 * n_threads if most_rows <= _SMALL_PROBLEM else 1
        with single_threaded_blas(), progress(self, -(-n_problems // at_once)) as steps:
            next(steps, None)
            while (count := min(at_once, n_problems - len(results))) > 0:  # a callback cannot stop it: all are needed
                results.extend(run_tasks(lambda task, _: solve(len(results) + task, n_threads), count, n_threads))
                next(steps, None)
        return results

    def _slopes_from(self, vectors: Any) -> Array:
        dual = dense(self.dual_coef_)
        return self._combine(np.stack([vectors[group].T @ dual[:, group].T for group in self._groups()], axis=1)).T

    def _keep(
        self, X: Any, training: Training, support: Array, dual: Array, solutions: Sequence[Solution], sign: int = 1
    ) -> None:
        """Set the attributes of the fit, given `n_support_`. The machines' values are multiplied by `sign`."""
        self.intercept_, dual = sign * np.array([solution.intercept for solution in solutions]), sign * dual
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = X[support] if self._sees_features() else np.empty((0, 0))
        self.dual_coef_ = dual
        if sparse.issparse(X):
            self.support_vectors_, self.dual_coef_ = csr_type()(self.support_vectors_), csr_type()(dual)
        self._slopes = np.array([solution.slopes for solution in solutions]) * sign if training.rotation else None
        if training.centre is not None:
            if not training.rotation:
                self._slopes = self._slopes_from(training.points[support])
            self.intercept_ = self.intercept_ - self.coef_ @ training.centre
        if not (np.isfinite(dual).all() and np.isfinite(self.intercept_).all()):
            raise ValueError(NOT_FINITE)
        self._prepare_machines()
        unfinished = [solution for solution in solutions if not solution.converged]
        self.fit_status_ = int(bool(unfinished))
        if unfinished:
            warnings.warn(self._why_unfinished(unfinished[0].n_steps), ConvergenceWarning, stacklevel=5)

    def _why_unfinished(self, n_steps: int) -> str:
        if n_steps == self.max_iter:
            return f"Solver terminated early (max_iter={self.max_iter}). Raise it, or scale the features."
        return (
            f"The solver stalled after {n_steps:,} steps: C times the kernel's values is too large to reach "
            f"tol={self.tol}. Unscaled features are the usual cause. Use StandardScaler, or lower C or gamma."
        )

    def _groups(self) -> list[slice]:
        stops = np.cumsum(self.n_support_).tolist()
        return list(map(slice, [0, *stops], stops))

    def _combine(self, sums: Array) -> Array:
        """A column for each machine, from sums (n_rows, n_groups, lines of `dual_coef_`)."""
        return sums.sum(axis=1)

    @property
    def coef_(self) -> Any:
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        vectors = self.support_vectors_
        slopes: Any = self._slopes_from(vectors) if self._slopes is None else self._slopes
        slopes = csr_type()(slopes) if sparse.issparse(vectors) else slopes.view()
        (slopes.data if sparse.issparse(vectors) else slopes).flags.writeable = False  # writing would change nothing
        return slopes

    def _machines(self) -> Callable[[Any, int], Array]:
        dual, groups, vectors = dense(self.dual_coef_).T, self._groups(), self.support_vectors_
        if not groups[-1].stop == len(dual) == (vectors.shape[0] if self._sees_features() else len(self.support_)):
            raise ValueError(f"The internal representation of {type(self).__name__} was altered")
        if self.kernel == "linear":
            slopes = dense(self.coef_).T
            return lambda X, _: X @ slopes
        if not self._sees_features():
            return lambda X, _: self._combine(
                np.stack([X[:, self.support_[own]] @ dual[own] for own in groups], axis=1)
            )
        function, points = kernel_and_points(self._shape(), vectors)
        if dual.shape[1] == 1:
            return Expansion(function, points, dual).at_rows
        sums = GroupedExpansion(function, points, dual, groups)
        return lambda X, n_threads: self._combine(sums.at_rows(X, n_threads))

    def _prepare_machines(self) -> None:
        if getattr(self, "_cached_dual", None) is not self.dual_coef_:
            self._cached_machines, self._cached_dual = self._machines(), self.dual_coef_

    def _decide(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        """`finish` of the machines' values, in batches that bound the memory that many classes take."""
        X = self._check_rows(X, reset=False)
        self._prepare_machines()
        step, n_threads = 256 + 2**21 // len(self.intercept_), thread_count(self.n_jobs)
        batches = [X] if X.shape[0] <= step else (X[start : start + step] for start in range(0, X.shape[0], step))
        values = (self._cached_machines(batch, n_threads) + self.intercept_ for batch in batches)
        return np.concatenate([finish(finite_result(self, each)) for each in values])


def _far_centre(X: Array) -> Array | None:
    """The mean, if it is large enough beside the spread to cost the products their digits."""
    centre = X.mean(axis=0)
    return centre if (np.abs(centre) > 16 * np.ptp(X, axis=0)).any() else None


@np.errstate(over="ignore", invalid="ignore")
def _variance(X: Any) -> float:
    if sparse.issparse(X):
        size = X.shape[0] * X.shape[1]
        mean = X.data.sum() / size
        variance = (np.square(X.data - mean).sum() + (size - X.nnz) * mean**2) / size
    else:
        variance = X.var()
    if not np.isfinite(variance):
        raise ValueError(NOT_FINITE)
    return float(variance)
