"""A metric as users name it, joined to the index that serves it. Distances here are the real ones."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric

from skmlx._base.memory import require_memory
from skmlx._engines.distances.choice import brute_index, cheapest_index
from skmlx._engines.distances.given import FunctionIndex, PrecomputedIndex
from skmlx._engines.distances.index import Index, Pairs, dense
from skmlx._engines.distances.metrics import Metric, compiled_metric, inverse_covariance
from skmlx._engines.distances.tree_search import TreeIndex
from skmlx._runtime.jit import Array

BOOLEAN_METRICS = {"dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"}
_BATCH_ENTRIES = 2**24


def _scipy_pairwise(name: str, parameters: dict[str, Any], n_features: int) -> Callable[[Any, Any], Array]:
    if name == "mahalanobis":
        parameters = {"VI": inverse_covariance(parameters, n_features)}
    dtype = bool if name in BOOLEAN_METRICS else np.float64
    return lambda A, B: cdist(np.asarray(dense(A), dtype), np.asarray(B, dtype), name, **parameters)


def _call_on_pairs(function: Callable[..., float], parameters: dict[str, Any], A: Any, B: Any) -> Array:
    if not sparse.issparse(B):
        return cdist(dense(A), B, functools.partial(function, **parameters))
    rows_a, rows_b = ([M[[i]] for i in range(M.shape[0])] for M in (type(B)(A), B))
    return np.array([[function(a, b, **parameters) for b in rows_b] for a in rows_a], np.float64)


def _function_index(metric: Any, parameters: dict[str, Any], X: Any) -> Index:
    if metric == "precomputed":
        return PrecomputedIndex(X.shape[0])
    if isinstance(metric, DistanceMetric):
        return FunctionIndex(metric.pairwise, X, is_thread_safe=False)
    if callable(metric):
        return FunctionIndex(functools.partial(_call_on_pairs, metric, parameters), X, is_thread_safe=False)
    return FunctionIndex(_scipy_pairwise(metric, parameters, X.shape[1]), X, is_thread_safe=True)


class Search:
    """A search among the rows of X that `kept` lists, or all of them. It reports their numbers in X."""

    def __init__(self, model: Any, X: Any, kept: Array | None, n_threads: int) -> None:
        name, parameters = model.effective_metric_, model.effective_metric_params_
        self.device, self._kept, self._is_precomputed = model.device, kept, name == "precomputed"
        X = X if kept is None else X[kept]
        self._metric = compiled_metric(name, parameters, X) if isinstance(name, str) else None
        if self.device == "cuda":
            self._metric, self._index = _on_gpu(model, self._metric, X)
        elif self._metric is None:
            self._index = _function_index(name, parameters, X)
        else:
            self._index = _compiled_index(model, self._metric, self._metric.embed(X), n_threads)
        self.n_rows = self._index.n_rows

    def _batches(self, X: Any, k: int) -> Iterator[tuple[slice, Any]]:
        """The queries as the index takes them, in pieces that bound the working memory."""
        step = max(1, _BATCH_ENTRIES // (k + X.size // X.shape[0]))
        for start in range(0, X.shape[0], step):
            span = slice(start, start + step)
            batch = X[span] if X.shape[0] > step else X
            if self._is_precomputed and self._kept is not None:
                batch = batch[:, self._kept]
            yield span, self._metric.embed(batch) if self._metric else batch

    def nearest(self, X: Any, k: int, n_threads: int) -> tuple[Array, Array]:
        require_memory(16 * X.shape[0] * k, f"A list of {k} neighbours for {X.shape[0]:,} queries", "Query in batches.")
        distances, rows = np.empty((X.shape[0], k)), np.empty((X.shape[0], k), np.intp)
        for span, batch in self._batches(X, k):
            values, found = self._index.nearest(batch, k, n_threads)
            distances[span] = self._metric.expand(values) if self._metric else values
            rows[span] = found if self._kept is None else self._kept[found]
        if self._metric and np.isinf(distances[:, -1]).any():
            raise ValueError("Some distances are too large for float64. Rescale X.")
        return distances, rows

    def within(self, X: Any, radii: Array, n_threads: int) -> Pairs:
        # The distance as it is reported decides, so a row that `nearest` puts at exactly the radius is within it.
        with np.errstate(over="ignore"):
            limits = self._metric.reduce(radii * (1 + 1e-12)) * (1 + 1e-12) if self._metric else radii
        parts = []
        for span, batch in self._batches(X, 0):
            queries, rows, values = self._index.within(batch, limits[span], n_threads)
            found = Pairs(queries + span.start, rows, self._metric.expand(values) if self._metric else values)
            inside = found.values <= radii[found.queries]
            parts.append(found if inside.all() else found.take(inside))
        return Pairs.join(parts)


def _compiled_index(model: Any, metric: Metric, X: Any, n_threads: int) -> Index:
    if model.algorithm == "auto":
        return cheapest_index(metric, X, model.n_neighbors or 1, model.leaf_size, n_threads)
    if model.algorithm != "brute" and metric.fits_boxes and not sparse.issparse(X):
        return TreeIndex(metric.formula, X, model.leaf_size, n_threads)
    return brute_index(metric.formula, X, n_threads)


def _on_gpu(model: Any, metric: Metric | None, X: Any) -> tuple[Metric, Index]:
    if metric is None or sparse.issparse(X) or model.algorithm not in ("auto", "brute"):
        raise ValueError(
            "device='cuda' searches dense rows by brute force, with a compiled metric. For sparse input, trees, "
            "precomputed distances and other metrics, set device='cpu'."
        )
    from skmlx._engines.distances import cuda_index

    cuda_index.require_room(metric, X)
    metric = cuda_index.for_gpu(metric)
    return metric, cuda_index.CudaIndex(metric.formula, metric.embed(X))
