"""The leading singular vectors of a matrix that is not centred."""

from numbers import Integral
from typing import Any, Self

import numpy as np

from skmlx._base.estimator import COUNT, N_JOBS, NON_NEGATIVE, all_or_nothing
from skmlx._base.memory import require_memory
from skmlx._base.seeds import borrowed_generator
from skmlx._base.sklearn_private import Interval, StrOptions, fit_context
from skmlx._engines.scaling.moments import column_moments
from skmlx._engines.spectra.direct import with_fixed_signs
from skmlx._engines.spectra.iterative import lanczos, randomized
from skmlx._engines.spectra.operator import Centred
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import single_threaded_blas, thread_count
from skmlx.decomposition._base import NORMALISER_NAMES, BaseProjection


class TruncatedSVD(BaseProjection):
    """Projection on the leading right singular vectors. On term counts, this is latent semantic analysis.

    Parameters
    ----------
    n_components : int, default=2
        How many vectors to find.
    algorithm : {"randomized", "arpack"}, default="randomized"
        Randomised subspace iteration, or Lanczos iteration.
    n_iter, n_oversamples : int, default=5 and 10
        The iterations of "randomized", and the extra vectors that it carries.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        How "randomized" keeps its vectors apart. "auto" is Cholesky QR, or LU where that would lose digits.
    random_state : int, RandomState or None, default=None
        Seeds the start.
    tol : float, default=0.0
        The relative accuracy for "arpack". Zero means machine precision.
    n_jobs : int, default=None
        Threads. None means every core.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The vectors, by falling singular value. The largest entry of each is positive.
    singular_values_, explained_variance_, explained_variance_ratio_ : arrays of shape (n_components,)
        The singular values, the variance of the training rows along each vector, and its share of the total.
    n_features_in_, feature_names_in_
        The width of X, and its column names if it had any.
    """

    _parameter_constraints: dict[str, Any] = {
        "n_components": [COUNT],
        "algorithm": [StrOptions({"randomized", "arpack"})],
        "n_iter": [Interval(Integral, 0, None, closed="left")],
        "n_oversamples": [COUNT],
        "power_iteration_normalizer": [StrOptions(NORMALISER_NAMES)],
        "random_state": ["random_state"],
        "tol": [NON_NEGATIVE],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        tol: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the vectors. `y` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Find the vectors, and return the rows' coordinates."""
        return self._fit(X)

    @fit_context(prefer_skip_nested_validation=True)
    @all_or_nothing
    def _fit(self, X: Any) -> Array:
        X, count, n_threads = self._check_rows(X, reset=True), self.n_components, thread_count(self.n_jobs)
        if count > X.shape[1]:
            raise ValueError(
                f"n_components({count}) must be <= n_features({X.shape[1]}), as X has {X.shape[1]} feature(s)."
            )
        if self.algorithm == "arpack" and count >= min(X.shape):
            raise ValueError(f"algorithm='arpack' needs n_components({count}) < min(n_samples, n_features){X.shape}.")
        require_memory(24 * count * sum(X.shape), f"Finding {count} components", "Ask for fewer with n_components.")
        mean, squares = self._mean_and_squares(X)
        if np.abs(mean).max() > 1e150:
            raise ValueError("X has values so large that their squares overflow float64. Rescale X.")
        A = Centred(X, None, 0, n_threads)
        with single_threaded_blas(), borrowed_generator(self.random_state) as random:
            if self.algorithm == "arpack":
                values, vectors = lanczos(A, count, self.tol, random)
            else:
                values, vectors = randomized(
                    A, count, self.n_oversamples, self.n_iter, self.power_iteration_normalizer, random
                )
            self.components_, self.singular_values_ = with_fixed_signs(vectors, X.dtype), values.astype(X.dtype)
            coordinates = A.times(self.components_.T).astype(X.dtype, copy=False)
        explained = column_moments(coordinates, None, n_threads).squares
        self.explained_variance_ = (explained / X.shape[0]).astype(X.dtype)
        self.explained_variance_ratio_ = np.divide(explained, squares or 1).astype(X.dtype)
        return coordinates

    def transform(self, X: Any) -> Array:
        """The rows' coordinates along the vectors."""
        return self._project(self._check_rows(X, reset=False), self.components_.T)

    def inverse_transform(self, X: Any) -> Array:
        """The dense rows that have these coordinates and lie in the vectors' span."""
        return self._check_coordinates(X) @ self.components_
