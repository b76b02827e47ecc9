"""The variational mixture, after chapter 10.2 of Bishop's Pattern Recognition and Machine Learning."""

from typing import Any

import numpy as np
from scipy.special import betaln, digamma, gammaln

from skmlx._base.estimator import POSITIVE
from skmlx._base.sklearn_private import StrOptions
from skmlx._engines.bayes.components import Statistics
from skmlx._engines.bayes.gaussians import log_determinants
from skmlx._engines.bayes.sample import Sample
from skmlx._runtime.jit import Array
from skmlx.mixture._base import ATTRIBUTES_DOC, PARAMETERS_DOC, BaseMixture, Fitted
from skmlx.mixture._covariances import check_parameter, check_positive, constrain, factors_of_covariances


class BayesianGaussianMixture(BaseMixture):
    __doc__ = f"""A mixture of Gaussians with conjugate priors, fitted by variational Bayes.

    Components that the data does not need end with weights near zero, so `n_components` is an upper limit.

    Parameters
    ----------{PARAMETERS_DOC}
    weight_concentration_prior_type : {{"dirichlet_process", "dirichlet_distribution"}}, default="dirichlet_process"
        The prior on the weights: truncated stick-breaking, or a symmetric Dirichlet distribution.
    weight_concentration_prior : float, default=None
        Higher values favour more components. None means 1 / n_components.
    mean_prior, mean_precision_prior : array of shape (n_features,) and float, default=None
        Where means are expected, and how many rows that belief is worth. None means the mean of X, and 1.
    covariance_prior, degrees_of_freedom_prior : array or float, and float, default=None
        The Wishart prior, shaped like one component's covariance. None means the covariance of X, and n_features.

    Attributes
    ----------{ATTRIBUTES_DOC}
    weight_concentration_, mean_precision_, degrees_of_freedom_
        The posterior's parameters for each component. With stick-breaking, the first is a pair of arrays.
    weight_concentration_prior_, mean_prior_, mean_precision_prior_, covariance_prior_, degrees_of_freedom_prior_
        The priors that were used.
    """

    _parameter_constraints = BaseMixture._parameter_constraints | {
        "weight_concentration_prior_type": [StrOptions({"dirichlet_process", "dirichlet_distribution"})],
        "weight_concentration_prior": [POSITIVE, None],
        "mean_precision_prior": [POSITIVE, None],
        "mean_prior": ["array-like", None],
        "degrees_of_freedom_prior": [POSITIVE, None],
        "covariance_prior": ["array-like", POSITIVE, None],
    }

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @property
    def _breaks_sticks(self) -> bool:
        return self.weight_concentration_prior_type == "dirichlet_process"

    def _prepare(self, sample: Sample) -> None:
        kind, d = self.covariance_type, sample.X.shape[1]
        last = vars(self).get("weight_concentration_")
        if self.warm_start and last is not None and (np.ndim(last) == 2) != self._breaks_sticks:
            raise ValueError("warm_start needs the weight_concentration_prior_type of the last fit.")
        self.weight_concentration_prior_ = self.weight_concentration_prior or 1 / self.n_components
        self.mean_precision_prior_ = self.mean_precision_prior or 1.0
        self.degrees_of_freedom_prior_ = self.degrees_of_freedom_prior or d
        if self.degrees_of_freedom_prior_ <= d - 1:
            raise ValueError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, "
                f"but got {self.degrees_of_freedom_prior_:.3f}."
            )
        whole = sample.summarise(lambda rows: np.ones((1, rows.stop - rows.start)), sample.X[:1], 0.0)
        self.mean_prior_ = (
            whole.means[0] if self.mean_prior is None else check_parameter(self.mean_prior, (d,), "means")
        )
        count = max(whole.mass[0], 2)  # Bessel's correction, which weights that sum to about 1 must not blow up
        prior = count / (count - 1) * (whole.covariances.mean() if kind == "spherical" else whole.covariances[0])
        if self.covariance_prior is not None:
            given = check_parameter(self.covariance_prior, prior.shape, f"{kind} covariance_prior")
            prior = check_positive(kind, given, "covariance_prior")[()]
        self.covariance_prior_ = prior

    def _weight_posterior(self, mass: Array) -> Fitted:
        if not self._breaks_sticks:
            concentration = self.weight_concentration_prior_ + mass
            return {"weight_concentration_": concentration, "weights_": concentration / concentration.sum()}
        taken, left = 1 + mass, self.weight_concentration_prior_ + _sums_before(mass[::-1])[::-1]
        weights = taken / (taken + left) * np.exp(_sums_before(np.log(left / (taken + left))))
        return {"weight_concentration_": (taken, left), "weights_": weights / weights.sum()}

    def _maximise(self, statistics: Statistics) -> Fitted:
        kind, mass, gaps = self.covariance_type, statistics.mass, statistics.means - self.mean_prior_
        precision = self.mean_precision_prior_ + mass
        pull = (self.mean_precision_prior_ / precision)[:, None] * gaps
        between = pull * gaps if statistics.covariances.ndim == 2 else pull[:, :, None] * gaps[:, None]
        scatter = constrain(kind, ((statistics.covariances + between).T * mass).T)
        freedom = self.degrees_of_freedom_prior_ + (mass.mean() if kind == "tied" else mass)
        covariances = np.ascontiguousarray(((self.covariance_prior_ + scatter).T / freedom).T)
        return self._weight_posterior(mass) | {
            "mean_precision_": precision,
            "means_": statistics.means - pull,
            "degrees_of_freedom_": freedom,
            "covariances_": covariances,
            "precisions_cholesky_": factors_of_covariances(kind, covariances),
        }

    def _log_weights(self, model: Fitted) -> Array:
        concentration, freedom, d = (
            model["weight_concentration_"],
            model["degrees_of_freedom_"],
            model["means_"].shape[1],
        )
        if self._breaks_sticks:
            taken, left = digamma(concentration) - digamma(np.add(*concentration))
            expected = taken + _sums_before(left)
        else:
            expected = digamma(concentration) - digamma(concentration.sum())
        # E[log det precision] falls short of log det E[precision], and the mean is uncertain too.
        shortfall = d * np.log(freedom / 2) - digamma(_wishart_halves(freedom, d)).sum(axis=-1)
        return expected - (shortfall + d / model["mean_precision_"]) / 2

    def _lower_bound(self, model: Fitted, statistics: Statistics) -> float:
        """Right after an M step, all that varies is the entropy and the posterior's log normalisers."""
        concentration, freedom, d = (
            model["weight_concentration_"],
            model["degrees_of_freedom_"],
            model["means_"].shape[1],
        )
        if self._breaks_sticks:
            of_weights = betaln(*concentration).sum()
        else:
            of_weights = gammaln(concentration).sum() - gammaln(concentration.sum())
        of_precisions = freedom * (log_determinants(self._factors(model)) - d / 2 * np.log(freedom / 2))
        of_precisions += gammaln(_wishart_halves(freedom, d)).sum(axis=-1)
        return statistics.entropy + of_weights + (of_precisions - d / 2 * np.log(model["mean_precision_"])).sum()


def _sums_before(values: Array) -> Array:
    return np.concatenate([[0], np.cumsum(values[:-1])])


def _wishart_halves(freedom: Array, d: int) -> Array:
    return np.subtract.outer(freedom, np.arange(d)) / 2
