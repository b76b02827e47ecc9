"""Principal component analysis."""

import contextlib
import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import COUNT, N_JOBS, NON_NEGATIVE, all_or_nothing
from skmlx._base.inputs import check_features
from skmlx._base.memory import require_memory
from skmlx._base.ranges import SUSPECT_VARIANCE, finite_result, refuse_tiny_spread
from skmlx._base.seeds import borrowed_generator
from skmlx._base.sklearn_private import Interval, RealNotInt, StrOptions, fit_context
from skmlx._engines.linear.scatter import Scatter
from skmlx._engines.scaling.moments import column_moments
from skmlx._engines.scaling.pooled import pooled
from skmlx._engines.spectra.direct import from_scatter, full_svd, scatter_of, with_fixed_signs
from skmlx._engines.spectra.gaussian import squared_distances
from skmlx._engines.spectra.iterative import Product, lanczos, power, randomized
from skmlx._engines.spectra.left_out import left_out_squares
from skmlx._engines.spectra.operator import Centred
from skmlx._engines.spectra.remote_operator import RemoteCentred
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import Remote, is_sparse
from skmlx._runtime.threads import single_threaded_blas, thread_count
from skmlx.decomposition._base import NORMALISER_NAMES, BaseProjection, low_rank_plus_noise
from skmlx.decomposition._rank import likeliest_rank

_DIRECT = ("full", "covariance_eigh")
_DENSE_BATCH = 2**20  # entries
_NARROW = 1000  # columns, up to which the covariance matrix is cheap
_POWER_TOL, _POWER_STEPS = 1e-7, 10_000


class PCA(BaseProjection):
    """The orthogonal directions of greatest variance.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        How many to keep. A fraction keeps enough to explain that share of the variance, "mle" uses Minka's rule, and
        None keeps all that the solver can find. The fraction and "mle" need a solver that finds all.
    copy : bool, default=True
        False allows X to be overwritten, which no solver needs.
    whiten : bool, default=False
        Whether `transform` scales each coordinate to unit variance.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized", "power"}, default="auto"
        An SVD of the centred rows; the eigenvectors of their covariance; Lanczos iteration; randomised subspace
        iteration; or power iteration with deflation. "auto" chooses among the first four by the shape of X.
        "full" and "randomized" need dense X.
    tol : float, default=0.0
        The relative accuracy for "arpack" and "power". Zero means machine precision, and 1e-7 for "power".
    iterated_power : int or "auto", default="auto"
        The iterations of "randomized" (auto: 4 or 7), or the most for each component in "power" (auto: 10,000).
    n_oversamples : int, default=10
        The extra vectors that "randomized" carries.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        How "randomized" keeps its vectors apart. "auto" is Cholesky QR, or LU where that would lose digits.
    random_state : int, RandomState or None, default=None
        Seeds the iterative solvers.
    n_jobs : int, default=None
        Threads. None means every core.

    Attributes
    ----------
    components_ : array of shape (n_components_, n_features)
        The directions, by falling variance. The largest entry of each is positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : arrays of shape (n_components_,)
        The variance along each, its share of the total, and the singular value of the centred X.
    mean_ : array of shape (n_features,)
        The column means.
    noise_variance_ : float
        The mean variance of the directions that were left out.
    n_components_, n_samples_, n_features_in_, feature_names_in_
        The number kept, the shape of X, and its column names if it had any.
    """

    noise_variance_: Any
    _fits_remote_rows = True
    _parameter_constraints: dict[str, Any] = {
        "n_components": [
            Interval(Integral, 0, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            StrOptions({"mle"}),
            None,
        ],
        "copy": ["boolean"],
        "whiten": ["boolean"],
        "svd_solver": [StrOptions({"auto", *_DIRECT, "arpack", "randomized", "power"})],
        "tol": [NON_NEGATIVE],
        "iterated_power": [StrOptions({"auto"}), Interval(Integral, 0, None, closed="left")],
        "n_oversamples": [COUNT],
        "power_iteration_normalizer": [StrOptions(NORMALISER_NAMES)],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: Any = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.svd_solver not in ("full", "randomized")
        return tags

    def _solver(self, X: Any) -> str:
        (n, d), wanted = X.shape, self.n_components
        if self.svd_solver in ("full", "randomized") and is_sparse(X):
            raise TypeError(
                'PCA only support sparse inputs with the "arpack" and "covariance_eigh" solvers, while '
                f'"{self.svd_solver}" was passed. See TruncatedSVD for a possible alternative.'
            )
        if self.svd_solver != "auto":
            return self.svd_solver
        if is_sparse(X):
            return "arpack"
        if d <= _NARROW and n >= 10 * d:
            return "covariance_eigh"
        is_few = isinstance(wanted, Integral) and 1 <= int(wanted) < 0.8 * min(n, d)
        return "randomized" if is_few and max(n, d) > 500 else "full"

    def _count(self, shape: tuple[int, int], solver: str) -> int:
        """How many components the solver must find."""
        wanted, most = self.n_components, min(shape)
        if wanted == "mle":
            if solver not in _DIRECT:
                raise ValueError(f"n_components='mle' cannot be a string with svd_solver={solver!r}")
            if shape[0] < shape[1]:
                raise ValueError("n_components='mle' is only supported if n_samples >= n_features")
            return most
        wanted, least = most - (solver == "arpack") if wanted is None else wanted, int(solver not in _DIRECT)
        limit = f"min(n_samples, n_features)={most} with svd_solver={solver!r}"
        if not least <= wanted <= most:
            raise ValueError(f"n_components={wanted} must be between {least} and {limit}")
        if solver == "arpack" and wanted == most:
            raise ValueError(f"n_components={wanted} must be strictly less than {limit}")
        return most if 0 < wanted < 1 else int(wanted)

    def _blas(self, *, has_threads: bool) -> contextlib.AbstractContextManager[None]:
        """Large factorisations bring their own threads, unless there is to be only one."""
        return contextlib.nullcontext() if has_threads and thread_count(self.n_jobs) > 1 else single_threaded_blas()

    def _scatter(self, X: Any) -> Scatter:
        require_memory(48 * X.shape[1] ** 2, "The covariance matrix", "Use svd_solver='randomized' or 'arpack'.")
        scatter = scatter_of(X, thread_count(self.n_jobs))
        if not np.isfinite(scatter.matrix.trace()):
            self._refuse(X)
        if scatter.matrix.trace() < SUSPECT_VARIANCE:
            refuse_tiny_spread(X, "X")
        return scatter

    def _power(self, gram: Product, size: int, count: int, dtype: np.dtype) -> tuple[Array, Array]:
        max_iter = _POWER_STEPS if self.iterated_power == "auto" else max(1, self.iterated_power)
        eps, tol = float(np.finfo(dtype).eps), self.tol or _POWER_TOL
        with borrowed_generator(self.random_state) as random:
            values, vectors, converged = power(gram, size, count, tol, max_iter, eps, random)
        if not converged:
            message = f"Power iteration did not converge in {max_iter} steps, as two variances are close. "
            warnings.warn(message + "Raise iterated_power or tol, or use another solver.", ConvergenceWarning, 2)
        return values, vectors

    def _iterate(self, A: Centred, solver: str, count: int) -> tuple[Array, Array]:
        if solver == "power":
            return self._power(lambda v: A.transpose_times(A.times(v)), A.shape[1], count, A.dtype)
        n_iter = (7 if count < min(A.shape) / 10 else 4) if self.iterated_power == "auto" else self.iterated_power
        with borrowed_generator(self.random_state) as random:
            if solver == "arpack":
                return lanczos(A, count, self.tol, random)
            return randomized(A, count, self.n_oversamples, n_iter, self.power_iteration_normalizer, random)

    @all_or_nothing
    def _fit(self, X: Any) -> Any:
        """Fit, and return the checked X."""
        X = self._check_rows(X, reset=True)
        (n, d), solver = X.shape, self._solver(X)
        count = self._count(X.shape, solver)
        if solver == "covariance_eigh" or (solver == "power" and d <= min(n, _NARROW)):
            with self._blas(has_threads=d > _NARROW or count > 500):
                with single_threaded_blas():
                    scatter = self._scatter(X)
                self._fit_scatter(scatter, solver, count, X.dtype)
            return X
        mean, squares = self._mean_and_squares(X)
        if squares < SUSPECT_VARIANCE:
            refuse_tiny_spread(X, "X")
        if solver == "full":
            with self._blas(has_threads=True):
                values, vectors = full_svd(X, mean)
            self._adopt(n, mean, squares, values, vectors, count, min(n, d), X.dtype)
            return X
        kind, n_held = (RemoteCentred, min(n, d)) if type(X) is Remote else (Centred, n)
        require_memory(24 * count * (n_held + d), f"Finding {count} components", "Ask for fewer with n_components.")
        with single_threaded_blas():
            A = kind(X, mean, squares / n, thread_count(self.n_jobs))
            values, vectors = self._iterate(A, solver, count)
            self._adopt(n, mean, squares, values, vectors, count, min(n, d), X.dtype)
            if self._has_blurred_noise(A.dtype):
                by_column = pooled(column_moments, X, None, A.n_threads).squares
                self._measure_noise(lambda V: A.transpose_times(A.times(V)), by_column, vectors[:count])
        return X

    def _fit_scatter(self, scatter: Scatter, solver: str, count: int, dtype: np.dtype) -> None:
        """Become the model of rows that have this scatter."""
        matrix, n, d = scatter.matrix, round(scatter.mass), len(scatter.mean)
        values, vectors = (
            self._power(matrix.dot, d, count, matrix.dtype) if solver == "power" else from_scatter(matrix, count, dtype)
        )
        self._adopt(n, scatter.mean, matrix.trace(), values, vectors, count, min(n, d), dtype)
        if len(values) < min(n, d) and self._has_blurred_noise(dtype):
            self._measure_noise(matrix.dot, matrix.diagonal(), vectors[:count])

    def _n_left_out(self) -> int:
        return min(self.n_samples_, len(self.mean_)) - self.n_components_

    def _has_blurred_noise(self, dtype: np.dtype) -> bool:
        """Whether the total variance less that of the components has lost over half of its digits."""
        least = np.sqrt(np.finfo(dtype).eps) * self.explained_variance_.sum()
        return self._n_left_out() > 0 and self.noise_variance_ * self._n_left_out() < least

    def _measure_noise(self, gram: Product, column_squares: Array, vectors: Array) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            variance = left_out_squares(gram, column_squares, vectors) / (self.n_samples_ - 1) / self._n_left_out()
        if np.isfinite(variance):  # float32 products may overflow
            self.noise_variance_ = type(self.noise_variance_)(variance)

    def _adopt(
        self, n: int, mean: Array, squares: float, values: Array, vectors: Array, count: int, rank: int, dtype: np.dtype
    ) -> None:
        """Keep the wanted part of a spectrum that has at least `count` of its `rank` singular values."""
        variances, total = values[:rank].astype(np.float64) ** 2 / max(n - 1, 1), squares / max(n - 1, 1)
        shares = variances / (total or 1)
        if self.n_components == "mle":
            count = likeliest_rank(variances, n)
        elif isinstance(self.n_components, RealNotInt):
            count = min(rank, 1 + int(np.searchsorted(shares.cumsum(), self.n_components, side="right")))
        left_out = variances[count:].sum() if len(variances) == rank else max(total - variances[:count].sum(), 0)
        self.n_samples_, self.n_components_, self.mean_ = n, count, mean.astype(dtype)
        self.components_, self.singular_values_ = with_fixed_signs(vectors[:count], dtype), values[:count].astype(dtype)
        self.explained_variance_ratio_, limits = shares[:count].astype(dtype), np.finfo(dtype)
        if total and not float(limits.tiny) / float(limits.eps) ** 2 < total < float(limits.max):
            dtype = np.dtype(np.float64)  # the squares of float32 numbers need not fit in float32
        self.explained_variance_ = variances[:count].astype(dtype)
        self.noise_variance_ = dtype.type(left_out / (rank - count) if count < rank else 0)

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components. `y` is ignored."""
        self._fit(X)
        return self

    @fit_context(prefer_skip_nested_validation=True)
    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Find the components, and return the rows' coordinates."""
        return self._coordinates(self._fit(X))

    def _coordinates(self, X: Any) -> Array:
        total = self.explained_variance_.sum() + self.noise_variance_ * self._n_left_out()
        axes = self.components_.T
        if self.whiten:  # a direction with no variance holds only rounding errors, which must not be blown up
            spreads = np.sqrt(self.explained_variance_)
            axes = axes / np.maximum(spreads, np.finfo(axes.dtype).eps * (spreads.max(initial=0) or 1))
        out, dtype = self._project(X, axes, self.mean_, total), np.result_type(X.dtype, self.components_.dtype)
        if out.dtype == dtype:
            return out
        with np.errstate(over="ignore"):
            return finite_result(self, out.astype(dtype))

    def transform(self, X: Any) -> Array:
        """The rows' coordinates along the components."""
        return self._coordinates(self._check_rows(X, reset=False))

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have these coordinates and lie in the components' span."""
        X = self._check_coordinates(X)
        out = (X * np.sqrt(self.explained_variance_) if self.whiten else X) @ self.components_
        return np.add(out, self.mean_, out=out)

    def _model_variances(self) -> tuple[Array, Any]:
        """The variances of the Gaussian that the components imply: along them, and across them."""
        check_is_fitted(self)
        return np.maximum(self.explained_variance_, self.noise_variance_), self.noise_variance_

    def _is_singular(self) -> bool:
        along, across = self._model_variances()
        return not (along.all() and (across or len(along) == len(self.mean_)))

    def get_covariance(self) -> Array:
        """The covariance of the data under probabilistic PCA, of shape (n_features, n_features)."""
        along, across = self._model_variances()
        return low_rank_plus_noise(self.components_, along, across)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`."""
        along, across = self._model_variances()
        if self._is_singular():
            raise np.linalg.LinAlgError("The covariance is singular: X does not vary in all directions.")
        return low_rank_plus_noise(self.components_, 1 / along, across and 1 / across)

    def score_samples(self, X: Any) -> Array:
        """The log density of each row under probabilistic PCA; -inf if its covariance is singular."""
        X = check_features(self, X, reset=False, accept_sparse=("csr",))
        if not sparse.issparse(X):
            return self._log_densities(X)
        batches = gen_batches(X.shape[0], 1 + _DENSE_BATCH // X.shape[1])
        return np.concatenate([self._log_densities(X[rows].toarray()) for rows in batches])

    def _log_densities(self, X: Array) -> Array:
        (along, across), dtype = self._model_variances(), np.result_type(X.dtype, self.mean_.dtype)
        if self._is_singular():
            return np.full(len(X), -np.inf, dtype)
        variances = np.append(along, np.full(X.shape[1] - len(along), across)).astype(np.float64)
        with single_threaded_blas():
            total = squared_distances(X, self.mean_, self.components_, np.sqrt(variances), thread_count(self.n_jobs))
        with np.errstate(over="ignore"):
            return finite_result(self, ((total + np.log(2 * np.pi * variances).sum()) / -2).astype(dtype, copy=False))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())
