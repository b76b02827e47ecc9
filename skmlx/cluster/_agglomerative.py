"""Hierarchical clustering from the bottom up."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_memory

from skmlx._base.estimator import COUNT, N_JOBS, NON_NEGATIVE, Estimator, all_or_nothing
from skmlx._base.inputs import check_features, check_matrix
from skmlx._base.memory import require_memory
from skmlx._base.sklearn_private import HasMethods, StrOptions, fit_context
from skmlx._engines.distances.underflow import refuse_underflow
from skmlx._engines.hierarchy.centroids import centroid_linkage
from skmlx._engines.hierarchy.graph import bridges, edges_of, graph_linkage
from skmlx._engines.hierarchy.merges import cut
from skmlx._engines.hierarchy.space import Space, metric_space
from skmlx._engines.hierarchy.spanning import single_linkage
from skmlx._engines.hierarchy.triangle import triangle_bytes, triangle_linkage
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count

_METRICS = {
    *("euclidean", "l2", "sqeuclidean", "seuclidean", "mahalanobis", "minkowski", "manhattan", "cityblock", "l1"),
    *("chebyshev", "cosine", "correlation", "haversine", "nan_euclidean", "braycurtis", "canberra", "hamming"),
    *("matching", "dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule", "precomputed"),
}
_LINKAGES_OF_MEANS = ("ward", "centroid")


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Start with a cluster for each row, and merge the two nearest until one is left.

    Parameters
    ----------
    n_clusters : int or None, default=2
        How many clusters to cut the tree into. None if `distance_threshold` decides.
    metric : str or callable, default="euclidean"
        A name from SciPy's `pdist`, "haversine", "precomputed", or a function from X to its square matrix of
        distances. With `connectivity`, the function takes two rows. Ward and centroid linkage are Euclidean only.
    memory : str or joblib.Memory, default=None
        Where to cache trees.
    connectivity : array-like, sparse matrix or callable, default=None
        A square matrix, or a function from X to one. Clusters merge only if a non-zero entry joins them.
    compute_full_tree : bool or "auto", default="auto"
        With `connectivity`, False ends `children_` and `distances_` at `n_clusters`. "auto" does so from 100
        clusters and 2% of the rows upwards.
    linkage : {"ward", "complete", "average", "single", "centroid"}, default="ward"
        The distance between clusters: the root of twice the rise in the sum of squares; the longest, mean or
        shortest distance between their rows; or the distance between their means.
    distance_threshold : float, default=None
        Clusters this far apart, or farther, stay separate.
    compute_distances : bool, default=False
        Whether to set `distances_` even without a threshold.
    n_jobs : int, default=None
        Threads. None uses every core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    n_clusters_ : int
        The number of clusters.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The whole tree, as SciPy's `dendrogram` and `fcluster` take it.
    children_ : ndarray of shape (n_merges, 2)
        Line i holds the nodes that merge into node `n_samples + i`. Lower nodes are rows.
    distances_ : ndarray of shape (n_merges,)
        The distance at each merge, given a threshold or `compute_distances`.
    n_leaves_ : int
        The number of rows.
    n_connected_components_ : int
        The number of components in `connectivity`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if X had names.
    """

    _parameter_constraints: dict[str, Any] = {
        "n_clusters": [COUNT, None],
        "metric": [StrOptions(_METRICS), callable],
        "memory": [str, HasMethods("cache"), None],
        "connectivity": ["array-like", "sparse matrix", callable, None],
        "compute_full_tree": [StrOptions({"auto"}), "boolean"],
        "linkage": [StrOptions({"complete", "average", "single", *_LINKAGES_OF_MEANS})],
        "distance_threshold": [NON_NEGATIVE, None],
        "compute_distances": ["boolean"],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_clusters: Any = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> "AgglomerativeClustering":
        """Build the tree of the rows of X, and cut it. `y` is unused."""
        X = check_features(self, X, reset=True, min_rows=2)
        n_rows = len(X)
        self._check_settings(X)
        build: Any = _build_tree if self.memory is None else check_memory(self.memory).cache(_build_tree)
        merges, self.n_connected_components_ = build(
            X, self._check_connectivity(X), self.linkage, self.metric, thread_count(self.n_jobs)
        )
        self.linkage_matrix_, self.n_leaves_, self.n_clusters_ = merges, n_rows, int(self.n_clusters or 0)
        children, distances = merges[:, :2].astype(np.intp), merges[:, 2].copy()
        if self.distance_threshold is not None:
            # Centroid linkage can merge lower than before, but only by way of the higher merge.
            heights = np.maximum.accumulate(distances) if self.linkage == "centroid" else distances
            self.n_clusters_ = int(np.count_nonzero(heights >= self.distance_threshold)) + 1
        ends_early = self._ends_early(n_rows)
        n_merges = n_rows - (self.n_clusters_ if ends_early else 1)
        self.labels_, self.children_ = cut(children, self.n_clusters_, ends_early), children[:n_merges]
        self._forget("distances_")
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = distances[:n_merges]
        return self

    def _check_settings(self, X: Array) -> None:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("Exactly one of n_clusters and distance_threshold has to be set. Make the other None.")
        if self.distance_threshold is not None and not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True if distance_threshold is set.")
        if self.linkage in _LINKAGES_OF_MEANS and self.metric not in ("euclidean", "l2"):
            raise ValueError(
                f"{self.metric} was provided as metric. {self.linkage.title()} can only work with euclidean distances."
            )
        if (self.n_clusters or 1) > len(X):
            raise ValueError(f"Cannot extract more clusters than samples: {self.n_clusters} from {len(X)}.")
        if self.metric == "cosine" and not X.any(axis=1).all():
            raise ValueError("Cosine affinity cannot be used when X contains zero vectors: they have no direction.")

    def _check_connectivity(self, X: Array) -> Any:
        if self.connectivity is None:
            return None
        connectivity = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        connectivity = check_matrix(connectivity, accept_sparse=("csr",), name="connectivity")
        if connectivity.shape != (len(X), len(X)):
            raise ValueError(f"Wrong shape for connectivity matrix: {connectivity.shape} when X has {len(X)} rows.")
        return sparse.csr_array(connectivity)

    def _ends_early(self, n_rows: int) -> bool:
        if self.connectivity is None or self.n_clusters is None:
            return False
        if self.compute_full_tree == "auto":
            return self.n_clusters >= max(100, 0.02 * n_rows)
        return not self.compute_full_tree


def _space(X: Array, metric: Any, is_for_edges: bool) -> Space:
    if callable(metric) and is_for_edges:
        return Space(X, function=lambda A, B: cdist(A, B, metric))
    if not callable(metric) and metric != "precomputed":
        return metric_space(X, "hamming" if metric == "matching" else metric)
    distances = check_matrix(metric(X), name="metric(X)") if callable(metric) else X
    if distances.shape != (len(X), len(X)):
        raise ValueError(f"Distance matrix should be square, got matrix of shape {distances.shape}")
    return Space(distances)


def _build_tree(X: Array, connectivity: Any, linkage: str, metric: Any, n_threads: int) -> tuple[Array, int]:
    """The linkage matrix, and the number of components that had to be joined."""
    if connectivity is None and linkage in ("complete", "average"):
        require_memory(
            triangle_bytes(len(X)),
            f"The matrix of distances for {linkage} linkage of {len(X):,} rows",
            "Use ward, single or centroid linkage, a connectivity graph, or fewer rows.",
        )
    space = _space(X, metric, connectivity is not None)
    if space.metric and linkage not in _LINKAGES_OF_MEANS:  # those rescale the rows
        refuse_underflow(space.metric.formula, space.X)
    if connectivity is not None:
        ends = edges_of(connectivity)
        n_components, components = connected_components(connectivity != 0, directed=False)
        if n_components > 1:
            require_memory(64 * n_components**2, f"Joining {n_components:,} components", "Add edges to connectivity.")
            warnings.warn(
                f"the number of connected components of the connectivity matrix is {n_components} > 1. Completing it "
                "to avoid stopping the tree early: every two get an edge between their closest rows.",
                stacklevel=5,
            )
            ends = np.concatenate([ends, bridges(space, components)])
        return graph_linkage(space, ends, linkage), n_components
    if linkage in _LINKAGES_OF_MEANS:
        return centroid_linkage(space.X, linkage == "ward", n_threads), 1
    if linkage != "single":
        return triangle_linkage(space, linkage == "average", n_threads), 1
    merges = single_linkage(space, n_threads)
    if callable(metric) or metric in ("precomputed", "cosine", "correlation", "sqeuclidean"):
        merges[:, :2].sort(axis=1)  # scikit-learn does for these alone, and the order decides the labels
    return merges, 1
