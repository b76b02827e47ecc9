"""Coordinate ascent on a lower bound, which EM and variational Bayes share, and the uses of a fitted mixture."""

import abc
import itertools
import warnings
from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import COUNT, N_JOBS, NON_NEGATIVE, Estimator, all_or_nothing
from skmlx._base.inputs import check_features, check_weights, weighted_rows
from skmlx._base.memory import require_memory
from skmlx._base.progress import progress
from skmlx._base.sklearn_private import Interval, StrOptions, fit_context
from skmlx._engines.bayes.components import Statistics
from skmlx._engines.bayes.gaussians import Gaussians
from skmlx._engines.bayes.posterior import Posterior
from skmlx._engines.bayes.sample import Sample
from skmlx._runtime.jit import Array, readonly
from skmlx._runtime.remote import each
from skmlx._runtime.threads import single_threaded_blas, thread_count
from skmlx.mixture._covariances import DIAGONAL, per_component, precisions_of_factors, shape_of
from skmlx.mixture._starts import first_statistics

Fitted = dict[str, Any]  # attributes by name: a model in the making, which the estimator adopts only if it is the best

PARAMETERS_DOC = """
    n_components : int, default=1
        The number of Gaussians.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a diagonal for each, or one variance for each.
    tol : float, default=1e-3
        A run has converged once a step changes the lower bound by less than this.
    reg_covar : float, default=1e-6
        Added to every variance, to keep covariances invertible.
    max_iter : int, default=100
        The most steps in a run.
    n_init : int, default=1
        The number of runs. The one with the highest lower bound is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        A run starts from the clusters of k-means, from its seeds, from random responsibilities or from random rows.
    random_state : int, RandomState or None, default=None
        Seeds the starts, and `sample`.
    warm_start : bool, default=False
        Whether a later fit makes one run from the present model.
    verbose : int, default=0
        If positive, print how each run goes.
    verbose_interval : int, default=10
        The steps between printed lines.
    n_jobs : int, default=None
        Threads. None means every core."""
ATTRIBUTES_DOC = """
    weights_, means_ : arrays of shape (n_components,) and (n_components, n_features)
        The components' probabilities and centres.
    covariances_, precisions_, precisions_cholesky_ : arrays
        The covariances, their inverses, and upper triangular U with precision U @ U.T. By `covariance_type`, the
        shape is (n_components, n_features, n_features), (n_features, n_features), (n_components, n_features) or
        (n_components,).
    converged_, n_iter_, lower_bound_, lower_bounds_
        Whether the best run converged, its number of steps, and its lower bound at the end and at every step.
    n_features_in_, feature_names_in_
        The width of X, and its column names if it had any."""


class BaseMixture(DensityMixin, Estimator, abc.ABC):
    _parameter_constraints: dict[str, Any] = {
        "n_components": [COUNT],
        "covariance_type": [StrOptions({"full", "tied", "diag", "spherical"})],
        "tol": [NON_NEGATIVE],
        "reg_covar": [NON_NEGATIVE],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "n_init": [COUNT],
        "init_params": [StrOptions({"kmeans", "k-means++", "random", "random_from_data"})],
        "random_state": ["random_state"],
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "verbose_interval": [COUNT],
        "n_jobs": N_JOBS,
    }

    def _prepare(self, sample: Sample) -> None:
        """Derive from the data whatever all runs share."""

    @abc.abstractmethod
    def _maximise(self, statistics: Statistics) -> Fitted:
        """The M step."""

    @abc.abstractmethod
    def _log_weights(self, model: Fitted) -> Array:
        """What each component adds to its Gaussian's log density in the E step."""

    @abc.abstractmethod
    def _lower_bound(self, model: Fitted, statistics: Statistics) -> float:
        """The bound after the M step that made `model` from `statistics`."""

    def _factors(self, model: Fitted) -> Array:
        return per_component(self.covariance_type, model["precisions_cholesky_"], *np.shape(model["means_"]))

    def _gaussians(self, model: Fitted) -> Gaussians:
        return Gaussians(model["means_"], self._factors(model), self._log_weights(model))

    def _start(self, sample: Sample, random: np.random.RandomState) -> Fitted:
        return self._maximise(first_statistics(sample, self.init_params, self.n_components, self.reg_covar, random))

    def _sample(self, X: Any, sample_weight: Any, *, reset: bool) -> Sample:
        X = check_features(self, X, reset=reset, min_rows=2)
        X, weights = weighted_rows(X, check_weights(sample_weight, X))
        weights = each(lambda X, weights: readonly(np.ones(len(X)) if weights is None else weights), X, weights)
        if len(X) < self.n_components:
            raise ValueError(
                f"Expected n_samples >= n_components but got n_components = {self.n_components}, n_samples = {len(X)}"
            )
        sample = Sample(X, weights, self.covariance_type in DIAGONAL, thread_count(self.n_jobs))
        if not sample.is_diagonal:
            n_bytes = 8 * (8 + sample.n_threads) * self.n_components * X.shape[1] ** 2
            require_memory(n_bytes, "Fitting the covariances", "Use covariance_type='diag', or fewer features.")
        return sample

    def _ascend(self, sample: Sample, model: Fitted, steps: Iterator[int]) -> None:
        """Improve `model` in place."""
        model |= {"lower_bounds_": [], "converged_": False, "n_iter_": 0}
        for _ in itertools.islice(steps, self.max_iter):
            statistics = sample.expect(self._gaussians(model), self.reg_covar)
            model |= self._maximise(statistics)
            bound = self._lower_bound(model, statistics)
            change = bound - model["lower_bound_"]
            model |= {
                "lower_bound_": bound,
                "n_iter_": model["n_iter_"] + 1,
                "converged_": bool(abs(change) < self.tol),
            }
            model["lower_bounds_"].append(bound)
            if self.verbose and model["n_iter_"] % self.verbose_interval == 0:
                print(f"  Iteration {model['n_iter_']}: lower bound {bound:.5f}, change {change:.5f}")
            if model["converged_"]:
                break
        if self.verbose:
            print(f"Initialization {'converged' if model['converged_'] else 'did not converge'}.")

    def _published(self, model: Fitted, dtype: np.dtype) -> Fitted:
        model = model | {"precisions_": precisions_of_factors(self.covariance_type, model["precisions_cholesky_"])}
        names = "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"
        fits = max(model["covariances_"].max(), model["precisions_"].max()) < np.finfo(dtype).max
        return model | {name: model[name].astype(dtype if fits else np.float64) for name in names}

    @fit_context(prefer_skip_nested_validation=True)
    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture. A row with a weight of 2 counts as two rows; `y` is ignored."""
        resumes = self.warm_start and hasattr(self, "converged_")
        sample, random = self._sample(X, sample_weight, reset=not resumes), check_random_state(self.random_state)
        shape = shape_of(self.covariance_type, self.n_components, sample.X.shape[1])
        if resumes and (len(self.means_), self.covariances_.shape) != (self.n_components, shape):
            raise ValueError("warm_start needs the n_components and the covariance_type of the last fit.")
        n_runs, dtype = 1 if resumes else self.n_init, sample.X.dtype
        best: Fitted = {}
        with (
            single_threaded_blas(),
            progress(
                self, n_runs * self.max_iter, fitted=lambda: self._published(model, dtype), bar=False, X=X
            ) as steps,
        ):
            self._prepare(sample)
            for run in range(n_runs):
                if self.verbose:
                    print(f"Initialization {run}")
                model: Fitted = (
                    {name: value for name, value in vars(self).items() if name.endswith("_")}
                    if resumes
                    else self._start(sample, random) | {"lower_bound_": -np.inf}
                )
                self._ascend(sample, model, steps)
                if not best or model["lower_bound_"] > best["lower_bound_"]:
                    best = model
                if stopped := not model["converged_"] and model["n_iter_"] < self.max_iter:  # by a callback
                    break
            self.__dict__.update(self._published(best, dtype))
        if self.max_iter and not (self.converged_ or stopped):
            warnings.warn(
                "Best performing initialization did not converge. Try different init parameters, or increase "
                "max_iter, tol, or check for degenerate data.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self

    def _posterior(self, X: Any) -> tuple[Posterior, np.dtype]:
        if "means_" not in vars(self):
            check_is_fitted(self, "means_")
        # A model can be assembled by setting its attributes, and then has seen no X.
        checker = self if hasattr(self, "n_features_in_") else type(self)()
        X = check_features(checker, X, reset=checker is not self, finite=False)

        def check_finite(rows: Array) -> None:
            assert_all_finite(rows, estimator_name=type(self).__name__, input_name="X")

        posterior = self._gaussians(self.__dict__).posterior(X, thread_count(self.n_jobs), check_finite)
        return posterior, X.dtype

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit the mixture, and return each row's likeliest component."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Array:
        """Each row's likeliest component."""
        return self._posterior(X)[0].labels()

    def predict_proba(self, X: Any) -> Array:
        """P(component | row), of shape (n_rows, n_components)."""
        return Posterior.probabilities(*self._posterior(X))

    def score_samples(self, X: Any) -> Array:
        """The log density at each row."""
        return Posterior.log_evidence(*self._posterior(X))

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """The weighted mean log density, and the total weight."""
        densities = self._posterior(X)[0].log_evidence(np.dtype(np.float64))
        mean, mass = np.average(densities, weights=check_weights(sample_weight, densities), returned=True)
        return float(mean), float(mass)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows."""
        return self._log_likelihood(X, sample_weight)[0]

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows from the mixture, grouped by component, and return them with their components."""
        check_is_fitted(self, "means_")
        if n_samples < 1:
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}. The sampling requires at least one sample.")
        random, (k, d) = check_random_state(self.random_state), np.shape(self.means_)
        weights = np.asarray(self.weights_, np.float64)
        counts = random.multinomial(n_samples, weights / weights.sum())
        rows = [
            mean + np.sqrt(covariance) * random.standard_normal((count, d))
            if covariance.ndim == 1
            else random.multivariate_normal(mean, covariance, count, check_valid="ignore")
            for mean, covariance, count in zip(
                self.means_, per_component(self.covariance_type, self.covariances_, k, d), counts, strict=True
            )
        ]
        return np.vstack(rows), np.repeat(np.arange(k), counts)
