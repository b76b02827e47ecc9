"""What the density estimators share."""

from typing import Any

from sklearn.base import DensityMixin

from skmlx._base.estimator import Estimator


class BaseDensity(DensityMixin, Estimator):
    def score(self, X: Any, y: Any = None) -> float:
        """The log likelihood of the rows. `y` is unused."""
        return float(self.score_samples(X).sum())
