"""Naive Bayes for continuous features."""

from typing import Any

import numpy as np

from skmlx._base.estimator import N_JOBS, NON_NEGATIVE
from skmlx._base.inputs import check_features
from skmlx._base.ranges import finite_result
from skmlx._engines.bayes.class_sums import class_moments
from skmlx._engines.bayes.gaussians import Gaussians
from skmlx._engines.bayes.posterior import Posterior
from skmlx._engines.scaling.moments import Moments, merge, merge_rows
from skmlx._engines.scaling.pooled import pooled
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.naive_bayes._base import BaseNB

_LEAST_VARIANCE = 1e-270
_WIDEST_SPREAD = 1e6  # a column this much less variable than another is taken to be in other units


class GaussianNB(BaseNB):
    """Naive Bayes with an independent normal distribution for each class and feature.

    Parameters
    ----------
    priors : array of shape (n_classes,), default=None
        Fixed probabilities of the classes. None uses their shares of the training weight.
    var_smoothing : float, default=1e-9
        Sets the floor that is added to variances: this fraction of the largest column variance, or of a million
        times the column's own if that is smaller and not zero.
    n_jobs : int, default=None
        Threads. None means every core.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : arrays of shape (n_classes,)
        The labels, the training weight of each, and its probability.
    theta_, var_ : arrays of shape (n_classes, n_features)
        The means, and the variances with their floors.
    epsilon_ : float
        The highest floor.
    n_features_in_, feature_names_in_
        The width of X, and its column names if it had any.
    """

    _parameter_constraints: dict[str, Any] = {
        "priors": ["array-like", None],
        "var_smoothing": [NON_NEGATIVE],
        "n_jobs": N_JOBS,
    }
    _records = {"_moments": Moments}
    _moments: Moments

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9, n_jobs: int | None = None) -> None:
        self._set_parameters(locals())

    def _check_rows(self, X: Any, *, reset: bool) -> Array:
        return check_features(self, X, reset=reset, finite=False)

    def _learn(self, X: Array, labels: Array, weights: Array, *, reset: bool) -> None:
        moments = pooled(class_moments, X, labels, weights, len(self.classes_), thread_count(self.n_jobs))
        if not np.isfinite(moments.squares).all():
            self._require_finite(X)
            raise ValueError("The variances of X are too large for float64. Rescale X.")
        self._adopt(moments if reset else merge([self._moments, moments]), X.dtype if reset else self.theta_.dtype)

    def _adopt(self, moments: Moments, dtype: np.dtype) -> None:
        """Become the model of rows that have these moments in each class."""
        mass, overall = moments.weight[:, 0], merge_rows(moments)
        priors = mass / mass.sum() if self.priors is None else self._check_priors(self.priors)
        if not abs(priors.sum() - 1) <= 1.001e-5:
            raise ValueError("The sum of the priors should be 1.")
        spreads = overall.squares / overall.weight
        finite_result(self, spreads)  # the classes may lie far apart, however tight each is
        if spreads.min() < _LEAST_VARIANCE:  # a constant column, or one whose squares underflow
            varies = (spreads > 0) | (np.ptp(moments.mean[mass > 0], axis=0) > 0)
            if (is_tiny := varies & (spreads < _LEAST_VARIANCE) & (np.abs(overall.mean) < 1e-100)).any():
                raise ValueError(f"The variance of column {is_tiny.argmax()} is too small for float64. Rescale it.")
        largest = spreads.max() or 1.0  # if nothing varies, any floor leaves the priors to decide
        floors = self.var_smoothing * np.where(spreads > 0, np.minimum(largest, _WIDEST_SPREAD * spreads), largest)
        variances = moments.squares / np.where(mass > 0, mass, 1)[:, None] + floors
        if variances.max() > np.finfo(dtype).max or 0 < floors.min() < np.finfo(dtype).tiny:
            dtype = np.dtype(np.float64)
        self._moments, self.epsilon_ = moments, dtype.type(floors.max())
        self.theta_, self.var_ = moments.mean.astype(dtype), variances.astype(dtype)
        self.class_count_, self.class_prior_ = mass.astype(dtype), priors.astype(dtype)

    def _probability_type(self, X: Array) -> np.dtype:
        return np.result_type(X.dtype, self.theta_.dtype)

    def _posterior(self, X: Array, *, up_to_a_constant: bool) -> Posterior:
        gaussians = Gaussians.naive(self.theta_, self.var_, self.class_prior_, up_to_a_constant=up_to_a_constant)
        return gaussians.posterior(X, thread_count(self.n_jobs), self._require_finite)
