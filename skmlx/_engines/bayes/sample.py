"""The rows to which a mixture is being fitted, here or on a cluster."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from skmlx._engines.bayes.components import Assign, Statistics, responsibilities, sums_about
from skmlx._engines.bayes.gaussians import Gaussians
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each, total

_MOST_CANCELLATION = 1e4  # the squared distance from a mean to its origin, in variances

Shares = Callable[[slice], Array]  # the responsibilities (k, rows) for any run of rows


@dataclasses.dataclass(frozen=True)
class Sample:
    X: Any
    weights: Any  # positive
    is_diagonal: bool
    n_threads: int

    def expect(self, model: Gaussians, ridge: float) -> Statistics:
        """The E step, and all of the M step that needs the rows."""
        return self._statistics(responsibilities(model), model.means, ridge)

    def summarise(self, shares: Shares, origins: Array, ridge: float) -> Statistics:
        """On a cluster, `shares` is remote too, and knows its own piece's rows."""
        return self._statistics(each(_given, shares), np.array(origins, np.float64, order="C"), ridge)

    def _statistics(self, assign: Assign, origins: Array, ridge: float) -> Statistics:
        def about(origins: Array) -> Statistics:
            sums = total(sums_about, self.X, self.weights, assign, origins, self.is_diagonal, self.n_threads)
            return Statistics.about(origins, sums, ridge, 10 * np.finfo(float).eps * sums.mass.sum() / len(self.X))

        found = about(origins)
        # A mean that lands far from its origin has cost its covariance digits. Only a poor start does that.
        return (
            about(found.means) if ((found.means - origins) ** 2 > _MOST_CANCELLATION * found.variances).any() else found
        )


def _given(shares: Shares) -> Assign:
    def assign(rows: Array, start: int) -> tuple[Array, Array, Array]:
        nothing = np.zeros(len(rows))
        return np.ascontiguousarray(shares(slice(start, start + len(rows))), np.float64), nothing, nothing

    return assign
