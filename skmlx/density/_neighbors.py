"""A density from the distance to the k-th nearest row."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from skmlx._base.estimator import N_JOBS, POSITIVE, all_or_nothing
from skmlx._base.inputs import check_features
from skmlx._base.sklearn_private import Interval, StrOptions, fit_context
from skmlx._engines.densities.profiles import log_ball_volume
from skmlx._runtime.jit import Array
from skmlx.density._base import BaseDensity
from skmlx.neighbors import NearestNeighbors

_BATCH_ENTRIES = 2**22


class KNeighborsDensity(BaseDensity):
    """The density `(k - 1) / (n_samples * volume)`, where the volume is of the ball that reaches the k-th nearest row.

    Counting `k - 1` rows makes the estimate unbiased where the density is flat, so scores for different k compare
    fairly. Its tails are heavy, and it does not integrate to one.

    Parameters
    ----------
    n_neighbors : int, default=10
        k, at least 2.
    min_radius : float or "auto", default="auto"
        The floor on the ball's radius, which keeps scores finite on duplicates. "auto" is half the smallest step
        between two values of a feature, or 0.5 if all rows are equal.
    n_jobs : int, default=None
        Threads. None uses every core.

    Attributes
    ----------
    min_radius_ : float
        The floor in use.
    neighbors_ : NearestNeighbors
        The search among the training rows.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if X had names.
    """

    _parameter_constraints: dict[str, Any] = {
        "n_neighbors": [Interval(Integral, 2, None, closed="left")],
        "min_radius": [POSITIVE, StrOptions({"auto"})],
        "n_jobs": N_JOBS,
    }

    def __init__(self, n_neighbors: int = 10, *, min_radius: Any = "auto", n_jobs: int | None = None) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> "KNeighborsDensity":
        """Index the rows. `y` is unused."""
        X = check_features(self, X, reset=True)
        if len(X) < self.n_neighbors:
            raise ValueError(f"n_neighbors={self.n_neighbors} is more than the training rows, n_samples={len(X)}.")
        self.min_radius_ = _resolution(X) / 2 if self.min_radius == "auto" else self.min_radius
        self.neighbors_ = NearestNeighbors(n_neighbors=int(self.n_neighbors), n_jobs=self.n_jobs).fit(X)
        return self

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the density at each row."""
        X, search = check_features(self, X, reset=False), self.neighbors_
        search.n_jobs = self.n_jobs  # which may have been set since the fit
        radii, step = np.empty(len(X)), 1 + _BATCH_ENTRIES // search.n_neighbors
        for start in range(0, len(X), step):
            radii[start : start + step] = search.kneighbors(X[start : start + step])[0][:, -1]
        log_volumes = log_ball_volume(X.shape[1]) + X.shape[1] * np.log(np.maximum(radii, self.min_radius_))
        return math.log((search.n_neighbors - 1) / search.n_samples_fit_) - log_volumes


def _resolution(X: Array) -> float:
    steps = (np.diff(np.unique(column).astype(np.float64)) for column in X.T)
    return min((float(own.min()) for own in steps if len(own)), default=1.0)
