"""What the neighbour estimators share: the training rows, the metric, and k-nearest queries."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import check_non_negative

from skmlx._base.device import check_device_features, like_input, on_host, uses_gpu
from skmlx._base.estimator import COUNT, DEVICE, N_JOBS, Estimator
from skmlx._base.inputs import check_features
from skmlx._base.memory import require_memory
from skmlx._base.sklearn_private import Interval, StrOptions
from skmlx._base.sparse_output import csr_type
from skmlx._runtime.devices import is_device_array
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.neighbors._search import BOOLEAN_METRICS, Search

_SUM_METRICS = {"minkowski", "p", "euclidean", "l2", "sqeuclidean", "seuclidean", "manhattan", "cityblock", "l1"}
_TREE_METRICS = _SUM_METRICS | {"chebyshev", "infinity", "haversine", "mahalanobis"}
_SPARSE_METRICS = _SUM_METRICS | {"cosine", "hamming", "precomputed"}
_METRICS = (
    _TREE_METRICS | _SPARSE_METRICS | BOOLEAN_METRICS | {"nan_euclidean", "braycurtis", "canberra", "correlation"}
)
_NAME_OF_POWER = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}

SEARCH_PARAMETERS = """algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        Affects only speed. "auto" picks the cheaper of a k-d tree and brute force. "ball_tree" means the k-d tree
        where the metric allows one, and brute force elsewhere.
    leaf_size : int, default=30
        Rows in a leaf of the tree, rounded up to a multiple of 16.
    metric : str, callable or DistanceMetric, default="minkowski"
        A name from SciPy's `cdist`, "haversine", "nan_euclidean", "precomputed", or a function of two rows.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, default=None
        Further arguments of the metric, such as the feature weights `w`.
    n_jobs : int, default=None
        Threads. None uses every core.
    device : {"cpu", "cuda"}, default="cpu"
        Where to search. Both find the same neighbours."""
SEARCH_ATTRIBUTES = """effective_metric_ : str or callable
        The metric in use: "euclidean" for "minkowski" with p=2, and so on.
    effective_metric_params_ : dict
        Its arguments.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if X had names."""


class BaseNeighbors(MultiOutputMixin, Estimator):
    _parameter_constraints: dict[str, Any] = {
        "n_neighbors": [COUNT, None],
        "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
        "leaf_size": [COUNT],
        "p": [Interval(Real, 0, None, closed="right"), None],
        "metric": [StrOptions(_METRICS), callable, DistanceMetric],
        "metric_params": [dict, None],
        "n_jobs": N_JOBS,
        "device": DEVICE,
    }
    n_neighbors: Any
    algorithm: str
    metric: Any
    p: Any
    metric_params: Any
    n_jobs: int | None
    device: str
    _sample_weight: Array | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != "nan_euclidean"
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_fit_")

    def __getstate__(self) -> dict[str, Any]:
        return {name: on_host(value) for name, value in super().__getstate__().items()}

    def _check_rows(self, X: Any, *, reset: bool) -> Any:
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        if uses_gpu(self, X) and is_device_array(X):
            return check_device_features(self, X, reset=reset, finite=finite)
        is_precomputed = self.metric == "precomputed"
        if is_precomputed and sparse.issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(f"The {X.format!r} format is not supported due to its handling of explicit zeros.")
        X = check_features(self, X, reset=reset, accept_sparse=("csr",), finite=finite)
        if is_precomputed:
            check_non_negative(X, "precomputed distance matrix")
        return X

    def _check_training_rows(self, X: Any) -> Any:
        self._drop_cached()
        if isinstance(X, KDTree | BallTree):
            X = np.asarray(X.data)
        rows = self._check_rows(getattr(X, "_fit_X", X), reset=True)
        if self.metric == "precomputed" or (isinstance(X, np.memmap) and X.mode == "r"):
            return rows
        # The index summarises the rows, so a later change to the caller's array would make the two disagree.
        if is_device_array(rows):
            from skmlx._runtime import cuda

            cuda.require_memory(rows.nbytes, "A copy of X")
        else:
            require_memory(rows.size * rows.dtype.itemsize, "A copy of X", "Pass a read-only memory map.")
        return rows.copy()

    def _fit_rows(self, X: Any) -> None:
        self.effective_metric_, self.effective_metric_params_ = self._effective_metric()
        self._check_search(X)
        self._fit_X = X
        self._search()
        self.n_samples_fit_ = X.shape[0]

    def _effective_metric(self) -> tuple[Any, dict[str, Any]]:
        parameters = dict(self.metric_params or {})
        if "p" in parameters and self.p is not None:
            warnings.warn("metric_params has a p, which overrides the parameter p.", SyntaxWarning, stacklevel=6)
        if self.metric != "minkowski":
            return self.metric, parameters
        parameters = {"p": self.p, "w": None} | parameters
        if parameters["w"] is None and parameters["p"] in _NAME_OF_POWER:
            return _NAME_OF_POWER[parameters["p"]], {key: parameters[key] for key in parameters.keys() - {"p", "w"}}
        return self.metric, parameters

    def _check_search(self, X: Any) -> None:
        metric, wants_tree = self.effective_metric_, self.algorithm in ("kd_tree", "ball_tree")
        if metric == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"Precomputed matrix must be square, but its shape is {X.shape}.")
        if self.algorithm == "kd_tree" and not isinstance(metric, DistanceMetric) and metric not in _TREE_METRICS:
            raise ValueError(f"Metric {metric!r} not valid for a k-d tree. Set algorithm='auto'.")
        if sparse.issparse(X):
            if isinstance(metric, str) and metric not in _SPARSE_METRICS:
                raise ValueError(f"Metric {metric!r} not valid for sparse input. Use one of {sorted(_SPARSE_METRICS)}.")
            if wants_tree:
                warnings.warn("A tree cannot index sparse input, so the search is by brute force.", stacklevel=6)

    def _search(self) -> Search:
        search = vars(self).get("_cached_search")
        if search is None or search.device != self.device:
            X = self._fit_X if uses_gpu(self, None) else on_host(self._fit_X)
            weights = self._sample_weight
            kept = None if weights is None or weights.all() else np.flatnonzero(weights)
            search = self._cached_search = Search(self, X, kept, thread_count(self.n_jobs))
        return search

    def _queries(self, X: Any) -> Any:
        """Checked queries; for None, the training rows."""
        if X is not None:
            return self._check_rows(X, reset=False)
        self._require_fitted()
        return self._fit_X if uses_gpu(self, None) else on_host(self._fit_X)

    def _check_count(self, n_neighbors: Any) -> int:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if type(k) is not int and not isinstance(k, Integral):  # the abstract class alone is slow
            raise TypeError(f"n_neighbors must be an integer, but it is {k!r}.")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        return int(k)

    def _nearest(self, queries: Any, k: int, own_rows: Array | None) -> tuple[Array, Array]:
        """The k nearest rows, leaving out each query's own if those are given."""
        search = self._search()
        if k + (own_rows is not None) > search.n_rows:
            raise ValueError(
                f"Expected n_neighbors {'<=' if own_rows is None else '<'} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {search.n_rows}, n_samples = {queries.shape[0]}"
            )
        if own_rows is None:
            if type(queries) is np.ndarray and len(queries) == 1:
                return search.nearest_to_one(queries, k)
            return search.nearest(queries, k, thread_count(self.n_jobs))
        distances, rows = search.nearest(queries, k + 1, thread_count(self.n_jobs))
        others = rows != own_rows[:, None]
        others[:, -1] &= ~others.all(axis=1)  # earlier duplicates have crowded out the row itself
        return distances[others].reshape(-1, k), rows[others].reshape(-1, k)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Each query's nearest training rows, nearest first; ties go to the lowest row.

        Returns distances and row numbers of shape (n_queries, n_neighbors), or only the row numbers. With X=None
        the queries are the training rows, and none is its own neighbour.
        """
        queries = self._queries(X)
        own_rows = np.arange(self.n_samples_fit_) if X is None else None
        distances, rows = self._nearest(queries, self._check_count(n_neighbors), own_rows)
        if self.device != "cpu":
            distances, rows = like_input(distances, X), like_input(rows, X)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """`kneighbors` as a CSR matrix of shape (n_queries, n_samples_fit_), holding ones or, by `mode`, distances."""
        check_mode(mode)
        distances, rows = map(on_host, self.kneighbors(X, n_neighbors))
        return self._graph(distances.ravel(), rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1], mode)

    def _graph(self, distances: Array, rows: Array, starts: Array, mode: str) -> Any:
        values = distances if mode == "distance" else np.ones(len(rows))
        return csr_type()((values, rows, starts), shape=(len(starts) - 1, self.n_samples_fit_))


def check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead')
