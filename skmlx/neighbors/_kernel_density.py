"""Kernel density estimation."""

import math
from typing import Any

import numpy as np
from scipy import special
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import COUNT, N_JOBS, NON_NEGATIVE, POSITIVE, Estimator, all_or_nothing
from skmlx._base.inputs import check_features, check_weights
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._engines.densities.profiles import KERNELS, PLAIN, SQUARED, SQUARED_CHORD, Profile, log_volume
from skmlx._engines.densities.sums import BlockSums, Tolerance, TreeSums
from skmlx._engines.distances.blocks import pairwise
from skmlx._engines.distances.metrics import Metric, compiled_metric
from skmlx._engines.distances.underflow import refuse_underflow
from skmlx._math.distances import Chebyshev, Euclidean, Manhattan, Minkowski, SteepMinkowski, WholeMinkowski
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count

_ROUNDING = 2.0**-53


class KernelDensity(Estimator):
    """A density that is the mean of one kernel around each training row.

    Parameters
    ----------
    bandwidth : float, "scott" or "silverman", default=1.0
        The kernel's width. The two rules scale with the root of the features' mean variance.
    algorithm : {"auto", "kd_tree", "ball_tree"}, default="auto"
        The class of `tree_`. Scores do not depend on it.
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}, default="gaussian"
        The kernel's shape.
    metric : str, default="euclidean"
        Any metric of scikit-learn's `BallTree`. The density integrates to one under the Euclidean metric only.
    atol, rtol : float, default=0
        The absolute and relative errors allowed in the density, for speed. At zero it is right to rounding.
    breadth_first : bool, default=True
        For compatibility. One traversal serves both values, and meets the same tolerances.
    leaf_size : int, default=40
        Rows in a leaf of the tree, rounded up to a multiple of 16.
    metric_params : dict, default=None
        Further arguments of the metric.
    n_jobs : int, default=None
        Threads. None uses every core.

    Attributes
    ----------
    bandwidth_ : float
        The width in use.
    tree_ : KDTree or BallTree
        scikit-learn's tree of the training rows, built on first use.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if X had names.
    """

    _parameter_constraints: dict[str, Any] = {
        "bandwidth": [POSITIVE, StrOptions({"scott", "silverman"})],
        "algorithm": [StrOptions({"auto", "kd_tree", "ball_tree"})],
        "kernel": [StrOptions(set(KERNELS))],
        "metric": [StrOptions(set(BallTree.valid_metrics))],
        "atol": [NON_NEGATIVE],
        "rtol": [NON_NEGATIVE],
        "breadth_first": ["boolean"],
        "leaf_size": [COUNT],
        "metric_params": [dict, None],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        bandwidth: Any = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "KernelDensity":
        """Keep a copy of the rows. `y` is unused."""
        if self.algorithm == "kd_tree" and self.metric not in KDTree.valid_metrics:
            raise ValueError(f"invalid metric for algorithm='kd_tree': {self.metric!r}. Use algorithm='auto'.")
        X = check_features(self, X, reset=True)
        weights = check_weights(sample_weight, X)
        self._drop_cached()
        self._rows = np.array(X if weights is None else X[weights > 0], np.float64, order="C")
        self._weights = None if weights is None else weights[weights > 0]
        self.bandwidth_ = self._rule_of_thumb() if isinstance(self.bandwidth, str) else self.bandwidth
        self._prepared()
        return self

    def _metric(self) -> Metric | None:
        return compiled_metric(self.metric, self.metric_params or {}, self._rows)

    def _shares(self) -> Array:
        weights = np.ones(len(self._rows)) if self._weights is None else self._weights / self._weights.max()
        return weights / weights.sum()

    def _rule_of_thumb(self) -> float:
        (n_rows, n_features), metric, shares = self._rows.shape, self._metric(), self._shares()
        points = metric.embed(self._rows) if metric and self.metric != "haversine" else self._rows
        with np.errstate(over="ignore", invalid="ignore"):
            points = points - points[0]
            variances = shares @ np.square(points - shares @ points)
        if not variances.max() < 1e290:  # leaves room for the squared distances of outliers
            raise ValueError("The variance of X is too large for float64. Rescale X.")
        if metric and isinstance(metric.formula, Minkowski | WholeMinkowski):
            variances *= metric.formula.weights ** (2 / metric.formula.p)
        elif metric and isinstance(metric.formula, SteepMinkowski):
            variances *= metric.formula.scales**2
        size = n_rows if self.bandwidth == "scott" else n_rows * (n_features + 2) / 4
        return size ** (-1 / (n_features + 4)) * (math.sqrt(variances.mean()) or 1.0)

    def _prepared(self) -> tuple[Metric | None, TreeSums | BlockSums, float]:
        """The metric, the sums of kernels, and the logarithm of a kernel's volume."""
        settings = self.kernel, self.bandwidth_, self.metric
        if getattr(self, "_cached_settings", None) != settings:
            metric = self._metric()
            profile = Profile(KERNELS.index(self.kernel), float(self.bandwidth_), PLAIN)
            self._cached_parts = metric, self._sums(metric, profile), log_volume(profile, self.n_features_in_)
            self._cached_settings = settings
        return self._cached_parts

    def _sums(self, metric: Metric | None, profile: Profile) -> TreeSums | BlockSums:
        if metric is None:
            function = DistanceMetric.get_metric(self.metric, **self.metric_params or {}).pairwise
            return BlockSums(function, self._rows, self._shares(), profile)
        formula, points = metric.formula, metric.embed(self._rows)
        refuse_underflow(formula, points)
        if isinstance(formula, Euclidean) or getattr(formula, "p", None) == 2:
            profile = profile._replace(reduction=SQUARED_CHORD if self.metric == "haversine" else SQUARED)
        elif not isinstance(formula, Manhattan | Chebyshev):
            return BlockSums(lambda A, B: metric.expand(pairwise(formula, A, B, 1)), points, self._shares(), profile)
        return TreeSums(formula, points, self._shares(), profile, int(self.leaf_size), thread_count(self.n_jobs))

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the density at each row."""
        X = check_features(self, X, reset=False)
        metric, sums, log_kernel_volume = self._prepared()
        absolute = math.log(self.atol) + log_kernel_volume if self.atol else -math.inf
        tolerance = Tolerance(absolute, math.log(max(self.rtol, _ROUNDING)))
        if metric is None:  # the function may be a user's own, or keep scratch space
            return sums(X, tolerance, 1) - log_kernel_volume
        return sums(metric.embed(X), tolerance, thread_count(self.n_jobs)) - log_kernel_volume

    def score(self, X: Any, y: Any = None) -> float:
        """The log likelihood of the rows. `y` is unused."""
        return self.score_samples(X).sum()

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw rows from the density. Only the Gaussian and top-hat kernels can."""
        check_is_fitted(self)
        if self.kernel not in ("gaussian", "tophat"):
            raise NotImplementedError(f"Sampling needs the kernel 'gaussian' or 'tophat', not {self.kernel!r}.")
        random, n_features = check_random_state(random_state), self.n_features_in_
        chosen = np.searchsorted(np.cumsum(self._shares())[:-1], random.uniform(size=n_samples))
        steps = random.normal(size=(n_samples, n_features))
        if self.kernel == "tophat":  # the chi-squared distribution function makes the ball's enclosed volume uniform
            squares = np.square(steps).sum(axis=1, keepdims=True)
            steps *= special.chdtr(n_features, squares) ** (1 / n_features) / np.sqrt(squares)
        return self._rows[chosen] + self.bandwidth_ * steps

    @property
    def tree_(self) -> Any:
        check_is_fitted(self)
        if not hasattr(self, "_cached_tree"):
            tree = KDTree if self.algorithm != "ball_tree" and self.metric in KDTree.valid_metrics else BallTree
            options = {"metric": self.metric, "sample_weight": self._weights, **(self.metric_params or {})}
            self._cached_tree = tree(self._rows, self.leaf_size, **options)
        return self._cached_tree
