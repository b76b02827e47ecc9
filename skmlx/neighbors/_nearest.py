"""Neighbour searches with no target."""

import itertools
from numbers import Real
from typing import Any, Self

import numpy as np

from skmlx._base.estimator import all_or_nothing
from skmlx._base.sklearn_private import Interval, fit_context
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.neighbors._base import SEARCH_ATTRIBUTES, SEARCH_PARAMETERS, BaseNeighbors, check_mode


def _ragged(values: Array, starts: Array) -> Array:
    return np.fromiter((values[a:b] for a, b in itertools.pairwise(starts.tolist())), object, len(starts) - 1)


class NearestNeighbors(BaseNeighbors):
    __doc__ = f"""Finds, exactly, the training rows that are nearest to a query or within a radius of it.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` returns unless told otherwise.
    radius : float, default=1.0
        How far `radius_neighbors` looks unless told otherwise.
    {SEARCH_PARAMETERS}

    Attributes
    ----------
    {SEARCH_ATTRIBUTES}
    """

    _parameter_constraints = BaseNeighbors._parameter_constraints | {
        "radius": [Interval(Real, 0, None, closed="both"), None]
    }

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the rows of X. `y` is unused."""
        self._fit_rows(self._check_training_rows(X))
        return self

    def _within(self, X: Any, radius: Any, sort_results: bool) -> tuple[Array, Array, Array]:
        """Distances and rows, query after query, and where each query's begin."""
        queries = self._queries(X)
        n_queries = queries.shape[0]
        radii = np.asarray(self.radius if radius is None else radius, np.float64)
        if radii.shape not in ((), (n_queries,)) or not (radii >= 0).all():
            raise ValueError("radius must be a number that is not negative, or one such number for each query.")
        pairs = self._search().within(queries, np.full(n_queries, radii), thread_count(self.n_jobs))
        if X is None:
            pairs = pairs.take(pairs.queries != pairs.rows)
        if sort_results:
            pairs = pairs.take(np.lexsort((pairs.values, pairs.queries)))
        return pairs.values, pairs.rows, np.searchsorted(pairs.queries, np.arange(n_queries + 1))

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """The training rows no farther than `radius`, a number or one for each query.

        Returns two object arrays with an array for each query, of distances and of row numbers, or only the latter.
        They are in row order, or nearest first with `sort_results`. X=None is as for `kneighbors`.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, rows, starts = self._within(X, radius, sort_results)
        return (_ragged(distances, starts), _ragged(rows, starts)) if return_distance else _ragged(rows, starts)

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of shape (n_queries, n_samples_fit_), holding ones or distances."""
        check_mode(mode)
        return self._graph(*self._within(X, radius, sort_results), mode)
