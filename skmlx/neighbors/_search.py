"""A metric as users name it, joined to the index that serves it. Distances here are the real ones."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric

from skmlx._base.memory import require_memory
from skmlx._engines.distances.choice import Chooser, wants_tree
from skmlx._engines.distances.codes import scattered
from skmlx._engines.distances.given import FunctionIndex, PrecomputedIndex
from skmlx._engines.distances.index import Index, Pairs
from skmlx._engines.distances.metrics import Metric, compiled_metric, inverse_covariance, unchanged
from skmlx._engines.distances.underflow import refuse_underflow
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_chunks

BOOLEAN_METRICS = {"dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule"}
_SAMPLE_QUERIES = 16
_BATCH_ENTRIES, _CHUNK_ENTRIES = 2**24, 2**16


def _scipy_pairwise(name: str, parameters: dict[str, Any], n_features: int) -> Callable[[Any, Any], Array]:
    if name == "mahalanobis":
        parameters = {"VI": inverse_covariance(parameters, n_features)}
    dtype = bool if name in BOOLEAN_METRICS else np.float64
    name = "rogerstanimoto" if name == "sokalmichener" else name  # the same formula, and SciPy has dropped the name
    return lambda A, B: cdist(np.asarray(A, dtype), np.asarray(B, dtype), name, **parameters)


def _call_on_pairs(function: Callable[..., float], parameters: dict[str, Any], A: Any, B: Any) -> Array:
    if not sparse.issparse(B):
        return cdist(A, B, functools.partial(function, **parameters))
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


def _by_chunks(function: Callable[[Array], Array], rows: Array, out: Array, n_threads: int) -> Array:
    def apply(start: int, stop: int) -> None:
        out[start:stop] = function(rows[start:stop])

    run_chunks(apply, len(rows), 1 + _CHUNK_ENTRIES // rows.shape[1], n_threads)
    return out


def _stacked(parts: Iterator[tuple[Array, Array]], n_rows: int) -> tuple[Array, Array]:
    """The parts end to end, without holding them all at once."""
    first = next(parts)
    if len(first[0]) == n_rows:
        return first
    distances, rows, start = *(np.empty((n_rows, part.shape[1]), part.dtype) for part in first), 0
    for part in itertools.chain([first], parts):
        distances[start : start + len(part[0])], rows[start : start + len(part[0])] = part
        start += len(part[0])
    return distances, rows


class Search:
    """A search among the rows of X that `kept` lists, or all of them. It reports their numbers in X."""

    def __init__(self, model: Any, X: Any, kept: Array | None, n_threads: int) -> None:
        name, parameters = model.effective_metric_, model.effective_metric_params_
        self.device, self._kept, self._is_precomputed = model.device, kept, name == "precomputed"
        self._takes_sparse = self._is_precomputed or sparse.issparse(X)
        X = X if kept is None else X[kept]
        self._metric = compiled_metric(name, parameters, X) if isinstance(name, str) else None
        if self._metric and self._metric.embed is unchanged:
            refuse_underflow(self._metric.formula, X)
        self._X, self.n_rows = X, X.shape[0]
        self._settings = model.algorithm, int(model.leaf_size)
        self._only_index: Index | None = None
        self._chooser: Chooser | None = None
        if self.device == "cuda":
            self._metric, self._only_index = _on_gpu(model, self._metric, X)
        elif self._metric is None:
            self._only_index = _function_index(name, parameters, X)
        elif wants_tree(self._metric, X, model.algorithm):
            self._index(0, 1, n_threads)
        elif not sparse.issparse(X):
            self._metric.embed(X[:1])  # rows that the metric cannot take are refused now

    def _index(self, n_queries: int, k: int, n_threads: int) -> Index:
        if self._only_index:
            return self._only_index
        if self._chooser is None:
            assert self._metric
            self._chooser = Chooser(self._metric, self._embedded(self._X, n_threads), *self._settings, n_threads)
        index, self._only_index = self._chooser.index_for(n_queries, k, n_threads), self._chooser.settled
        return index

    def _embedded(self, X: Any, n_threads: int) -> Any:
        if self._metric is None or self._metric.embed is unchanged:
            return X
        if self.device == "cuda" or sparse.issparse(X) or X.size <= _CHUNK_ENTRIES:
            return self._metric.embed(X)
        require_memory(8 * X.size, "A float64 copy of X for this metric", "Use fewer rows or features.")
        return _by_chunks(self._metric.embed, X, np.empty((len(X), self._metric.embed(X[:1]).shape[1])), n_threads)

    def _batches(self, X: Any, k: int, n_threads: int) -> Iterator[tuple[slice, Any]]:
        """The queries as the index takes them, in pieces that bound the working memory."""
        densify = sparse.issparse(X) and not self._takes_sparse
        step = max(1, _BATCH_ENTRIES // (1 + k + (X.shape[1] if densify else X.size // X.shape[0])))
        for start in range(0, X.shape[0], step):
            span = slice(start, start + step)
            batch = X[span] if X.shape[0] > step else X
            if densify:
                batch = batch.toarray()
            if self._is_precomputed and self._kept is not None:
                batch = batch[:, self._kept]
            yield span, self._embedded(batch, n_threads)

    def _nearest(self, index: Index, batch: Any, k: int, n_threads: int) -> tuple[Array, Array]:
        values, rows = index.nearest(batch, k, n_threads)
        if self._metric:
            expand = self._metric.expand
            values = expand(values) if values.size <= _CHUNK_ENTRIES else _by_chunks(expand, values, values, n_threads)
            self._refuse_overflow(values[:, -1])
        return values, rows if self._kept is None else self._kept[rows]

    def nearest(self, X: Any, k: int, n_threads: int) -> tuple[Array, Array]:
        n_queries = X.shape[0]
        require_memory(16 * n_queries * k, "The list of neighbours", "Query in batches.")
        index = self._index(n_queries, k, n_threads)
        parts = (self._nearest(index, batch, k, n_threads) for _, batch in self._batches(X, k, n_threads))
        return _stacked(parts, n_queries)

    def nearest_to_one(self, X: Array, k: int) -> tuple[Array, Array]:
        """`nearest` for a NumPy array of one row, on which batching would spend more time than the search does."""
        if not (metric := self._metric):
            return self.nearest(X, k, 1)
        values, rows = self._index(1, k, 1).nearest(metric.embed(X), k, 1)
        values = metric.expand(values)
        if values[0, -1] == np.inf:
            self._refuse_overflow(values)
        return values, rows if self._kept is None else self._kept[rows]

    def _refuse_overflow(self, distances: Array) -> None:
        if self._metric and np.count_nonzero(np.isinf(distances)):
            raise ValueError("Some distances are too large for float64. Rescale X.")

    def within(self, X: Any, radii: Array, n_threads: int) -> Pairs:
        if len(radii) * self.n_rows > 2**26 and len(radii) > 16 * _SAMPLE_QUERIES:
            sample = scattered(len(radii), _SAMPLE_QUERIES)
            n_pairs = len(self._within(X[sample], radii[sample], n_threads).rows) * len(radii) / len(sample)
            require_memory(64 * n_pairs, f"A list of about {n_pairs:,.0f} neighbours", "Use a smaller radius.")
        return self._within(X, radii, n_threads)

    def _within(self, X: Any, radii: Array, n_threads: int) -> Pairs:
        # The distance as it is reported decides, so a row that `nearest` puts at exactly the radius is within it.
        with np.errstate(over="ignore"):
            limits = self._metric.reduce(radii * (1 + 1e-12)) * (1 + 1e-12) if self._metric else radii
        parts, index = [], self._index(len(radii), 1, n_threads)
        for span, batch in self._batches(X, 0, n_threads):
            queries, rows, values = index.within(batch, limits[span], n_threads)
            found = Pairs(queries + span.start, rows, self._metric.expand(values) if self._metric else values)
            self._refuse_overflow(found.values)
            inside = found.values <= radii[found.queries]
            parts.append(found if inside.all() else found.take(inside))
        return Pairs.join(parts)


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
