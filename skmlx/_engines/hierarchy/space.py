"""The rows to be clustered, and the distances between them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from skmlx._engines.distances.blocks import as_queries, fill_block
from skmlx._engines.distances.metrics import Metric, compiled_metric
from skmlx._math.distances import Formula, reduced_distance
from skmlx._runtime.jit import Array, kernel


def require_finite(distances: Array) -> Array:
    if not np.isfinite(distances).all():
        raise ValueError("Some distances are not finite: X is too large for float64, or the metric is undefined on it.")
    return distances


@kernel
def _along_edges(formula: Formula, X: Array, ends: Array, out: Array) -> None:
    for edge in range(len(ends)):
        out[edge] = reduced_distance(formula, X[ends[edge, 0]], X[ends[edge, 1]])


class Space(NamedTuple):
    """`X` holds embedded points if there is a `metric`, plain ones if there is a `function`, and else distances.

    Of those, only the upper triangle counts.
    """

    X: Array
    metric: Metric | None = None
    function: Callable[[Array, Array], Array] | None = None

    def between(self, rows: Any, others: Any) -> Array:
        """The distances, with a line for each of `rows`. Give two lists, or two slices for a lower triangle."""
        if self.metric:
            A, B = self.X[rows], self.X[others]
            return self.metric.expand(fill_block(self.metric.formula, A, B, np.empty((len(A), len(B)))))
        if self.function:
            return self.function(self.X[rows], self.X[others])
        if isinstance(rows, slice):
            return self.X[others, rows].T.astype(np.float64, order="C")
        return self.X[np.minimum.outer(rows, others), np.maximum.outer(rows, others)].astype(np.float64)

    def along(self, ends: Array) -> Array:
        """The distance between the two rows on each line of `ends`."""
        if self.metric:
            _along_edges(self.metric.formula, self.X, ends, reduced := np.empty(len(ends)))
            return self.metric.expand(reduced)
        if self.function:
            return np.array([self.between(pair[:1], pair[1:]).item() for pair in ends])
        return self.X[ends[:, 0], ends[:, 1]].astype(np.float64)


def metric_space(X: Array, name: str) -> Space:
    """Metrics that need a scale take it from X, as in SciPy's `pdist`."""
    X, parameters = as_queries(X), {}
    if name == "seuclidean":
        parameters = {"V": X.var(axis=0, ddof=1)}
    elif name == "mahalanobis":
        parameters = {"VI": np.linalg.inv(np.atleast_2d(np.cov(X.T)))}
    if metric := compiled_metric(name, parameters, X):
        return Space(as_queries(metric.embed(X)), metric)
    return Space(X, function=lambda A, B: cdist(A, B, name, **parameters))
