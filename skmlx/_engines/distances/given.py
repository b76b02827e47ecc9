"""Searches among distances that come from outside: precomputed, or from a function."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.distances.index import Index, Pairs, new_heaps, offer_pairs
from skmlx._runtime.jit import Array

_BLOCK_ROWS = 2048


class FunctionIndex(Index):
    """`pairwise(queries, rows)` gives a matrix of distances. Undefined ones count as infinite."""

    def __init__(self, pairwise: Callable[[Any, Any], Array], X: Any, is_thread_safe: bool) -> None:
        self._pairwise, self._X, self.n_rows, self._is_thread_safe = pairwise, X, X.shape[0], is_thread_safe
        self.query_nanoseconds = 200 + X.shape[0] * X.shape[1]

    def _threads(self, n_threads: int) -> int:
        return n_threads if self._is_thread_safe else 1

    def _blocks(self, queries: Any, k: int, limits: Array | None) -> Iterator[tuple[int, Array]]:
        for start in range(0, self.n_rows, _BLOCK_ROWS):
            block = np.ascontiguousarray(self._pairwise(queries, self._X[start : start + _BLOCK_ROWS]), np.float64)
            yield start, np.where(np.isnan(block), np.inf, block)


class PrecomputedIndex(Index):
    """Each query is its own list of distances. In a sparse one, only the stored entries are neighbours."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows, self.query_nanoseconds = n_rows, 200 + n_rows

    def _blocks(self, queries: Any, k: int, limits: Array | None) -> Iterator[tuple[int, Array]]:
        yield 0, np.ascontiguousarray(queries, np.float64)

    def nearest(self, queries: Any, k: int, n_threads: int) -> tuple[Array, Array]:
        if sparse.issparse(queries) and (fewest := np.diff(queries.indptr).min()) < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only {fewest} in the precomputed "
                "graph. Ask for fewer, or compute a graph with more."
            )
        return super().nearest(queries, k, n_threads)

    def _nearest(self, queries: Any, k: int) -> tuple[Array, Array]:
        if not sparse.issparse(queries):
            return super()._nearest(queries, k)
        found = new_heaps(queries.shape[0], k)
        offer_pairs(_edges(queries), *found)
        return found

    def _within(self, queries: Any, limits: Array) -> Pairs:
        if not sparse.issparse(queries):
            return super()._within(queries, limits)
        edges = _edges(queries)
        return edges.take(edges.values <= limits[edges.queries])


def _edges(graph: Any) -> Pairs:
    queries = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    return Pairs(queries, graph.indices.astype(np.int64), graph.data.astype(np.float64))
