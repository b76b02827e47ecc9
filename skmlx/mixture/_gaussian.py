"""The maximum-likelihood mixture."""

from typing import Any

import numpy as np

from skmlx._engines.bayes.components import Statistics
from skmlx._engines.bayes.sample import Sample
from skmlx._runtime.jit import Array
from skmlx.mixture._base import ATTRIBUTES_DOC, PARAMETERS_DOC, BaseMixture, Fitted
from skmlx.mixture._covariances import (
    DIAGONAL,
    check_parameter,
    check_positive,
    constrain,
    factors_of_covariances,
    factors_of_precisions,
    shape_of,
)


class GaussianMixture(BaseMixture):
    __doc__ = f"""A mixture of Gaussians, fitted by expectation-maximisation.

    Parameters
    ----------{PARAMETERS_DOC}
    weights_init, means_init, precisions_init : arrays, default=None
        Starting values, shaped like the attributes. Each replaces what `init_params` would give.

    Attributes
    ----------{ATTRIBUTES_DOC}
    """

    _fits_remote_rows = True
    _parameter_constraints = BaseMixture._parameter_constraints | {
        name: ["array-like", None] for name in ("weights_init", "means_init", "precisions_init")
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _given(self, d: int) -> Fitted:
        """The starting values that the user chose."""
        k, kind, given = self.n_components, self.covariance_type, {}
        if self.weights_init is not None:
            given["weights_"] = weights = check_parameter(self.weights_init, (k,), "weights")
            if weights.min() < 0 or weights.max() > 1:
                raise ValueError(
                    "The parameter 'weights' should be in the range [0, 1], but got max value "
                    f"{weights.max():.5f}, min value {weights.min():.5f}"
                )
            if abs(weights.sum() - 1) > 1e-6:
                raise ValueError(
                    f"The parameter 'weights' should be normalized, but got sum(weights) = {weights.sum():.5f}"
                )
        if self.means_init is not None:
            given["means_"] = check_parameter(self.means_init, (k, d), "means")
        if self.precisions_init is not None:
            precisions = check_parameter(self.precisions_init, shape_of(kind, k, d), f"{kind} precision")
            given["precisions_cholesky_"] = factors_of_precisions(kind, check_positive(kind, precisions, "precision"))
            given["covariances_"] = 1 / precisions if kind in DIAGONAL else np.linalg.inv(precisions)
        return given

    def _start(self, sample: Sample, random: np.random.RandomState) -> Fitted:
        given = self._given(sample.X.shape[1])
        return (
            given if given.keys() >= {"weights_", "means_", "covariances_"} else super()._start(sample, random) | given
        )

    def _maximise(self, statistics: Statistics) -> Fitted:
        covariances = constrain(self.covariance_type, statistics.covariances, statistics.mass)
        return {
            "weights_": statistics.mass / statistics.mass.sum(),
            "means_": statistics.means,
            "covariances_": covariances,
            "precisions_cholesky_": factors_of_covariances(self.covariance_type, covariances),
        }

    def _log_weights(self, model: Fitted) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(model["weights_"], dtype=np.float64)

    def _lower_bound(self, model: Fitted, statistics: Statistics) -> float:
        return statistics.mean_log_evidence

    def _n_parameters(self) -> int:
        k, d = self.means_.shape
        triangle = d * (d + 1) // 2
        in_covariances = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[self.covariance_type]
        return k - 1 + k * d + in_covariances

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on these rows. Lower is better."""
        mean, mass = self._log_likelihood(X, sample_weight)
        return self._n_parameters() * float(np.log(mass)) - 2 * mean * mass

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on these rows. Lower is better."""
        mean, mass = self._log_likelihood(X, sample_weight)
        return 2 * self._n_parameters() - 2 * mean * mass
