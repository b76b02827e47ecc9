"""PCA as a Gaussian model, which can be fitted to rows with holes."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import COUNT, N_JOBS, NON_NEGATIVE, all_or_nothing
from skmlx._base.inputs import check_features, draw_seed
from skmlx._base.memory import require_memory
from skmlx._base.progress import progress
from skmlx._base.ranges import SUSPECT_VARIANCE, finite_result, refuse_tiny_spread
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._engines.scaling.moments import column_moments
from skmlx._engines.spectra.direct import with_fixed_signs
from skmlx._engines.spectra.iterative import randomized
from skmlx._engines.spectra.latent import Model, Posterior, Sums
from skmlx._engines.spectra.operator import Centred
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_chunks, single_threaded_blas, thread_count
from skmlx.decomposition._base import BaseProjection, low_rank_plus_noise

_LEAST_NOISE = 1e-12  # of the mean column variance; data of exactly low rank would otherwise send it to zero
_MOST_TASKS = 32


class ProbabilisticPCA(BaseProjection):
    """Rows as `mean + W z + noise`, with standard normal z and isotropic noise, fitted by EM. NaN means missing.

    Parameters
    ----------
    n_components : int, default=2
        The length of z, at most the number of rows and of columns.
    e_step : {"exact", "sample"}, default="exact"
        Whether the moments of each row's z are computed, or estimated from draws (Monte Carlo EM).
    n_draws : int, default=10
        The draws for each row in a step, with `e_step="sample"`.
    tol : float, default=1e-4
        EM stops once a step raises the mean log likelihood by less than this.
    max_iter : int, default=200
        The most steps.
    random_state : int, RandomState or None, default=None
        Seeds the start and the draws.
    verbose : int, default=0
        If positive, show a progress bar.
    n_jobs : int, default=None
        Threads. None means every core.

    Attributes
    ----------
    components_, explained_variance_ : arrays of shape (n_components, n_features) and (n_components,)
        Orthonormal directions that span W, and the model's variance along each, falling.
    mean_, noise_variance_ : array of shape (n_features,), and float
        The model's mean, and its variance in every other direction.
    log_likelihoods_ : list of float
        The mean log likelihood of the training rows before each step.
    n_iter_, converged_
        The steps taken, and whether they met `tol`.
    n_features_in_, feature_names_in_
        The width of X, and its column names if it had any.
    """

    _parameter_constraints: dict[str, Any] = {
        "n_components": [COUNT],
        "e_step": [StrOptions({"exact", "sample"})],
        "n_draws": [COUNT],
        "tol": [NON_NEGATIVE],
        "max_iter": [COUNT],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "n_jobs": N_JOBS,
    }
    mean_: Array
    explained_variance_: Array
    noise_variance_: float

    def __init__(
        self,
        n_components: int = 2,
        *,
        e_step: str = "exact",
        n_draws: int = 10,
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _start(self, X: Array, seed: int) -> tuple[Model, float]:
        """PCA of the rows with their holes filled by column means; and the least noise to allow."""
        (n, d), q, moments = X.shape, self.n_components, column_moments(X, None, thread_count(self.n_jobs))
        if q > min(n, d):
            raise ValueError(f"n_components={q} is more than n_samples={n} or n_features={d}.")
        if not moments.weight.all():
            raise ValueError(f"Columns {np.flatnonzero(moments.weight == 0).tolist()} have no values. Drop them.")
        if not np.isfinite(total := moments.squares.sum() / n):
            raise ValueError("The variances of X are too large for float64. Rescale X.")
        if total < SUSPECT_VARIANCE:
            refuse_tiny_spread(np.where(np.isnan(X), moments.mean, X), "X")
        require_memory(8 * (_MOST_TASKS + 8) * d * (q + 1) ** 2, "The M step", "Use fewer components.")
        filled = Centred(np.nan_to_num(X - moments.mean, copy=False), None, total, thread_count(self.n_jobs))
        values, vectors = randomized(filled, q, 10, 4, "auto", np.random.RandomState(seed % 2**32))
        vectors = with_fixed_signs(vectors, vectors.dtype)  # or the draws would depend on the unit of X
        variances, least = values**2 / n, _LEAST_NOISE * (total / d or 1)
        noise = max((total - variances.sum()) / (d - q) if q < d else variances[-1] / 2, least)
        return Model(moments.mean, vectors.T * np.sqrt(np.maximum(variances - noise, noise / 100)), noise), least

    def _expect(self, model: Model, X: Array, key: tuple[int, int]) -> Sums:
        run, n_draws = model.rows_per_run, self.n_draws if self.e_step == "sample" else 0

        def add_up(start: int, stop: int) -> Sums:
            random = np.random.default_rng([*key, start])
            parts = (model.expect(X[first : first + run], n_draws, random) for first in range(start, stop, run))
            return functools.reduce(Sums.plus, parts)

        chunk = run * (1 + len(X) // (run * _MOST_TASKS))
        return functools.reduce(Sums.plus, run_chunks(add_up, len(X), chunk, thread_count(self.n_jobs)))

    @staticmethod
    def _attributes(model: Model) -> dict[str, Any]:
        directions, lengths, _ = np.linalg.svd(model.loadings, full_matrices=False)
        return {
            "mean_": model.mean,
            "components_": with_fixed_signs(directions.T, directions.dtype),
            "explained_variance_": lengths**2 + model.noise,
            "noise_variance_": float(model.noise),
        }

    @fit_context(prefer_skip_nested_validation=True)
    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Maximise the likelihood of the entries that are present. `y` is ignored."""
        X, seed = check_features(self, X, reset=True, finite="allow-nan", min_rows=2), draw_seed(self.random_state)
        curve, self.converged_ = [-np.inf], False
        with single_threaded_blas():
            model, least_noise = self._start(X, seed)
            with progress(self, self.max_iter, fitted=lambda: self._attributes(model), X=X) as steps:
                for step in steps:
                    sums = self._expect(model, X, (seed, step))
                    model = model.maximise(sums, least_noise)
                    curve.append(float(sums.log_likelihood / len(X)))
                    if curve[-1] - curve[-2] < self.tol:
                        self.converged_ = True
                        break
            self.__dict__.update(self._attributes(model), log_likelihoods_=curve[1:], n_iter_=len(curve) - 1)
        if not self.converged_ and self.n_iter_ == self.max_iter:
            warnings.warn("EM did not converge. Raise max_iter or tol.", ConvergenceWarning, stacklevel=4)
        return self

    def _model(self) -> Model:
        lengths = np.sqrt(np.maximum(self.explained_variance_ - self.noise_variance_, 0))
        return Model(self.mean_, self.components_.T * lengths, self.noise_variance_)

    def _infer(self, X: Any, answer: Callable[[Array, Posterior], Array]) -> Array:
        X, model = check_features(self, X, reset=False, finite="allow-nan"), self._model()

        def part(start: int, stop: int) -> Array:
            return answer(X[start:stop], model.posterior(X[start:stop]))

        with single_threaded_blas():
            parts = run_chunks(part, len(X), model.rows_per_run, thread_count(self.n_jobs))
        return finite_result(self, np.concatenate(parts, dtype=X.dtype))

    def transform(self, X: Any) -> Array:
        """Each row's expected z, given the entries that it has."""
        return self._infer(X, lambda _, posterior: posterior.means)

    def inverse_transform(self, X: Any) -> Array:
        """The expected rows for these values of z."""
        return self._check_coordinates(X) @ self._model().loadings.T + self.mean_

    def impute(self, X: Any) -> Array:
        """A copy of X in which each missing entry has its expected value, given the rest of its row."""
        return self._infer(X, lambda rows, found: np.where(np.isnan(rows), self.inverse_transform(found.means), rows))

    def score_samples(self, X: Any) -> Array:
        """The log density of the entries that each row has."""
        return self._infer(X, lambda _, posterior: posterior.log_likelihoods)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def get_covariance(self) -> Array:
        """The model's covariance, of shape (n_features, n_features)."""
        check_is_fitted(self)
        return low_rank_plus_noise(self.components_, self.explained_variance_, self.noise_variance_)
