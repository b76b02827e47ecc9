"""k-means clustering."""

import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from skmlx._base.device import check_device_features, like_input, on_host, uses_gpu
from skmlx._base.estimator import COUNT, DEVICE, N_JOBS, NON_NEGATIVE, Estimator, all_or_nothing
from skmlx._base.inputs import check_features, check_matrix, check_weights, require_finite, weighted_rows
from skmlx._base.memory import require_memory
from skmlx._base.progress import progress
from skmlx._base.ranges import SUSPECT_VARIANCE, all_finite, finite_result
from skmlx._base.seeds import borrowed_generator
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._engines.distances.underflow import refuse_underflow
from skmlx._engines.kmeans.draws import distinct_rows
from skmlx._engines.kmeans.lloyd import Lloyd, inertia
from skmlx._engines.kmeans.plain import nearest_centres, nearest_to_one
from skmlx._engines.kmeans.points import Points
from skmlx._engines.kmeans.remote_points import cpu_points
from skmlx._engines.kmeans.seeding import plus_plus
from skmlx._math.distances import Euclidean
from skmlx._runtime.devices import is_device_array, to_host
from skmlx._runtime.jit import Array, readonly
from skmlx._runtime.remote import Remote, collect, each, total
from skmlx._runtime.threads import thread_count

_FEW_ENTRIES = 2**15  # up to here, a separate scan for NaN costs next to nothing
_FEW_GAPS = 2**17  # between rows and centres: too few for batches, threads or codes to repay their set-up
_BATCH_ENTRIES = {"cpu": 2**24, "cuda": 2**28}


def _joined(parts: list[Any]) -> Any:
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _has_rows(labels: Any, n_clusters: int) -> Array:
    counts = to_host(np.bincount(labels[:: 1 + len(labels) // (256 * n_clusters)], minlength=n_clusters))
    return counts if counts.all() else to_host(np.bincount(labels, minlength=n_clusters))  # a sample may do


def _same_clusters(labels: Any, others: Any, n_clusters: int) -> bool:
    def renaming(labels: Array, others: Array) -> Array | None:
        renamed = np.full(n_clusters, -1, others.dtype)
        renamed[labels] = others
        return renamed if (renamed[labels] == others).all() else None

    found = collect(renaming, each(to_host, labels), each(to_host, others))
    if any(renamed is None for renamed in found):
        return False
    return len(found) == 1 or bool(((table := np.array(found)) == table.max(axis=0))[table >= 0].all())


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Splits the rows into clusters, each row going to the nearest of the clusters' means.

    From given centres it takes exactly the steps of Lloyd's algorithm, though it computes few of the distances.

    Parameters
    ----------
    n_clusters : int, default=8
        How many clusters to form.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, default="k-means++"
        The first centres: rows chosen to lie far apart, rows drawn by weight, the given points, or what
        `init(X, n_clusters, random_state=...)` returns.
    n_init : "auto" or int, default="auto"
        Runs from different first centres, of which the one with the least inertia is kept. "auto" is 10 for
        "random" and for a callable, and otherwise 1.
    max_iter : int, default=300
        The most iterations in a run.
    tol : float, default=1e-4
        A run stops once the centres' squared moves add up to at most this times the features' mean variance.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the choice of first centres.
    copy_x : bool, default=True
        Makes no difference, because X is never modified and need not be copied.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Both name the same steps, and one method serves them.
    n_jobs : int, default=None
        Threads. None uses every core. The result does not depend on it.
    device : {"cpu", "cuda"}, default="cpu"
        Where to compute.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres, in float32 if X was.
    labels_ : ndarray of shape (n_samples,)
        Each training row's nearest centre; in a tie, the first. Absent after a fit on a Dask cluster.
    inertia_ : float
        The weighted sum of the rows' squared distances to their centres.
    n_iter_ : int
        The iterations of the run that was kept.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if X had names.
    """

    _fits_remote_rows = True
    _parameter_constraints: dict[str, Any] = {
        "n_clusters": [COUNT],
        "init": [StrOptions({"k-means++", "random"}), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), COUNT],
        "max_iter": [COUNT],
        "tol": [NON_NEGATIVE],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "n_jobs": N_JOBS,
        "device": DEVICE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.device == "cpu"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: on_host(value) for name, value in super().__getstate__().items()}

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _check_rows(self, X: Any, *, reset: bool, scans: bool = True) -> Any:
        """`scans` says that the caller's own pass over dense rows will show any that are not finite."""
        if uses_gpu(self, X):
            if is_device_array(X):
                return check_device_features(self, X, reset=reset)
            if sparse.issparse(X):
                raise ValueError("device='cuda' clusters dense rows. For sparse input, set device='cpu'.")
        finite = not (scans and self.device == "cpu" and isinstance(X, np.ndarray) and X.size > _FEW_ENTRIES)
        return check_features(self, X, reset=reset, accept_sparse=("csr",), finite=finite)

    def _points(self, X: Any, weights: Array | None) -> Points:
        if self.device == "cuda":
            from skmlx._engines.kmeans.cuda_assignment import refuse_too_many
            from skmlx._engines.kmeans.cuda_points import CudaPoints

            refuse_too_many(self.n_clusters)  # before the seeding, which would take minutes
            return CudaPoints(X, weights)
        return cpu_points(X, weights, thread_count(self.n_jobs))

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. A row of weight zero has no effect, though it gets a label. `y` is unused."""
        rows = self._check_rows(X, reset=True)
        (kept, weights), n_clusters = weighted_rows(rows, _check_weights(sample_weight, rows)), int(self.n_clusters)
        if kept.shape[0] < n_clusters:
            counted = "" if kept is rows else ", counting only rows of positive weight"
            raise ValueError(f"n_samples={kept.shape[0]} should be >= n_clusters={self.n_clusters}{counted}.")
        require_memory(40 * n_clusters * rows.shape[1], "Holding the centres", "Use fewer clusters or features.")

        centres, labels, self.inertia_, self.n_iter_ = self._best_run(kept, weights)
        self.cluster_centers_ = centres
        self.labels_ = like_input(labels if kept is rows or type(rows) is Remote else self._labels(rows), X)
        if (n_found := np.count_nonzero(total(_has_rows, labels, n_clusters))) < n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({n_found}) found smaller than n_clusters ({self.n_clusters}). "
                "Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self

    def _best_run(self, X: Any, weights: Array | None) -> tuple[Array, Any, float, int]:
        if (is_remote := type(X) is Remote) and callable(self.init):
            raise ValueError("On a cluster, init cannot be a function of all the rows. Pass the centres themselves.")
        points: Any = self._points(X, weights)
        pieces, n_runs = points.pieces if is_remote else points, self._n_runs()
        with np.errstate(over="ignore", invalid="ignore"):
            variance = points.variance()
        if not math.isfinite(variance * X.shape[0] * X.shape[1]):
            require_finite(on_host(X), self)
            raise ValueError("The squared distances between the rows are too large for float64. Rescale X.")
        if variance < SUSPECT_VARIANCE:
            refuse_underflow(Euclidean(), points.corners() if is_remote else X)

        def fitted() -> dict[str, Any]:
            return {"cluster_centers_": run.centres.astype(X.dtype), "n_iter_": run.n_steps}

        best: Any = None
        seed = check_random_state(self.random_state) if callable(self.init) else self.random_state  # it may be kept
        with borrowed_generator(seed) as random, progress(self, n_runs * self.max_iter, fitted=fitted, X=X) as steps:
            for _ in range(n_runs):
                run = Lloyd(pieces, points.origin, self._first_centres(X, points, random), self.tol * variance)
                converged = any(run.step() for _ in itertools.islice(steps, self.max_iter))
                centres, labels, value = run.finish(X.dtype)
                if best is None or (value < best[2] and not _same_clusters(labels, best[1], len(centres))):
                    best = centres, labels, value, run.n_steps
                if not converged and run.n_steps < self.max_iter:  # a callback has ended the fit
                    break
        return best

    def _n_runs(self) -> int:
        is_given = not (isinstance(self.init, str) or callable(self.init))
        if self.n_init == "auto":
            return 1 if is_given or self.init == "k-means++" else 10
        if is_given and self.n_init != 1:
            message = f"Explicit initial center position passed: performing only one init, not n_init={self.n_init}."
            warnings.warn(message, RuntimeWarning, stacklevel=6)
        return 1 if is_given else int(self.n_init)

    def _first_centres(self, X: Any, points: Points, random: np.random.RandomState) -> Array:
        if isinstance(self.init, str):
            if self.init == "k-means++":
                return points.rows(plus_plus(points.seeding(), int(self.n_clusters), random))
            return points.rows(distinct_rows(to_host(points.weights), self.n_clusters, random))
        given = self.init(X, self.n_clusters, random_state=random) if callable(self.init) else self.init
        centres = check_matrix(given.toarray() if sparse.issparse(given) else on_host(given), self, name="init")
        for axis, size, what in ((0, self.n_clusters, "clusters"), (1, X.shape[1], "features of the data")):
            if centres.shape[axis] != size:
                raise ValueError(
                    f"The shape of the initial centers {centres.shape} does not match the number of {what} {size}."
                )
        return centres

    def _centres_for(self, X: Any, keeps_float32: bool = False) -> Array:
        centres = np.ascontiguousarray(self.cluster_centers_)
        if not (keeps_float32 and centres.dtype == np.float32):
            centres = centres.astype(np.float64)
        if centres.ndim != 2 or not len(centres) or centres.shape[1] != X.shape[1] or not all_finite(centres):
            raise ValueError(f"cluster_centers_ must be finite and have {X.shape[1]} columns.")  # users do edit it
        return centres

    def _batches(self, X: Any, weights: Array | None = None) -> Iterator[Points]:
        step = 1 + _BATCH_ENTRIES[self.device] // (8 + X.size // X.shape[0])
        for start in range(0, X.shape[0], step):
            span = slice(start, start + step)
            yield self._points(X[span] if X.shape[0] > step else X, None if weights is None else weights[span])

    def _labels(self, X: Any) -> Any:
        is_plain = type(X) is np.ndarray and self.device == "cpu"
        if is_plain and len(X) == 1 and X.size <= _FEW_ENTRIES:  # which has been scanned for NaN
            centres = readonly(self._centres_for(X, keeps_float32=True))
            return np.array([nearest_to_one(X[0].astype(np.float64), centres)], np.int32)
        centres = self._centres_for(X)
        if is_plain and len(X) * centres.size <= _FEW_GAPS:
            return nearest_centres(readonly(np.ascontiguousarray(X)), centres, 1)
        return _joined([points.nearest(centres) for points in self._batches(X)])

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Cluster the rows, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Cluster the rows, and return their distances to the centres."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Any:
        """Each row's nearest centre; in a tie, the first."""
        return like_input(self._labels(self._check_rows(X, reset=False)), X)

    def transform(self, X: Any) -> Any:
        """The distances from the rows to the centres, of shape (n_samples, n_clusters)."""
        rows = self._check_rows(X, reset=False, scans=False)
        centres, dtype = self._centres_for(rows), np.result_type(rows.dtype, self.cluster_centers_.dtype)
        require_memory(2 * dtype.itemsize * rows.shape[0] * len(centres), "The matrix of distances", "Use batches.")
        distances = _joined([like_input(points.distances(centres, dtype), rows) for points in self._batches(rows)])
        finite_result(self, on_host(distances[:, 0]))  # a row that far from one centre is as far from all
        return like_input(distances, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these rows."""
        rows = self._check_rows(X, reset=False)
        centres, batches = self._centres_for(rows), self._batches(rows, _check_weights(sample_weight, rows))
        return -sum(inertia(points, centres, points.nearest(centres)) for points in batches)


def _check_weights(sample_weight: Any, X: Any) -> Array | None:
    if sample_weight is None:
        return None
    return check_weights(on_host(sample_weight), np.empty((X.shape[0], 0)) if is_device_array(X) else X)
