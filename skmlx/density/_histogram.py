"""A density that is constant within each cell of a grid."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from skmlx._base.estimator import N_JOBS, POSITIVE, all_or_nothing
from skmlx._base.inputs import check_features, check_weights
from skmlx._base.sklearn_private import Interval, StrOptions, fit_context
from skmlx._engines.densities.bins import CellNumbers, locate
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.density._base import BaseDensity

_MOST_BINS = 2**20


def _checked_limits(limits: Any, n_features: int) -> Array:
    limits = np.atleast_2d(np.asarray(limits, np.float64))
    if limits.shape != (n_features, 2) or not (np.isfinite(np.diff(limits)) & (np.diff(limits) > 0)).all():
        raise ValueError(f"range must hold {n_features} pairs (low, high), with low < high a finite way apart.")
    return limits


class HistogramDensity(BaseDensity):
    """A histogram in any number of dimensions, which stores only the cells that hold rows.

    The density in a cell is `(count / cell volume + pseudo_count / grid volume) / (total count + pseudo_count)`.
    A point outside the grid scores as an empty cell does.

    Parameters
    ----------
    bins : "auto", int or sequence of int, default="auto"
        The number of equal bins along every feature, or along each; at most 2**20. "auto" follows Scott's rule:
        bins are `3.5 * std * n_samples ** (-1 / (n_features + 2))` wide.
    range : array-like of shape (n_features, 2), default=None
        Each feature's lowest and highest edge. By default, its extremes in the training rows.
    pseudo_count : float, default=1.0
        The weight of imagined rows, spread evenly over the grid, that keep every score finite.
    n_jobs : int, default=None
        Threads. None uses every core.

    Attributes
    ----------
    bin_edges_ : list of ndarray
        Each feature's edges. A bin includes its lower edge, and the last its upper edge too.
    cells_ : ndarray of shape (n_cells, n_features)
        The bin numbers of the occupied cells, sorted.
    counts_ : ndarray of shape (n_cells,)
        The weight of the rows in each.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if X had names.
    """

    _parameter_constraints: dict[str, Any] = {
        "bins": [StrOptions({"auto"}), Interval(Integral, 1, _MOST_BINS, closed="both"), "array-like"],
        "range": ["array-like", None],
        "pseudo_count": [POSITIVE],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self, bins: Any = "auto", *, range: Any = None, pseudo_count: float = 1.0, n_jobs: int | None = None
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "HistogramDensity":
        """Count the rows that lie within the grid. Weights count as repeated rows; `y` is unused."""
        X = check_features(self, X, reset=True)
        weights = check_weights(sample_weight, X)
        X, weights = (X, np.ones(len(X))) if weights is None else (X[weights > 0], weights[weights > 0])
        self._drop_cached()
        limits = None if self.range is None else _checked_limits(self.range, X.shape[1])
        if limits is not None:
            inside = ((limits[:, 0] <= X) & (limits[:, 1] >= X)).all(axis=1)
            if not inside.any():
                raise ValueError("No row of X lies within `range`.")
            X, weights = X[inside], weights[inside]
        limits, n_bins = self._grid(X, weights, limits)
        # Bins narrower than the spacing of floats would have no width.
        self.bin_edges_ = list(map(np.unique, map(np.linspace, *limits.T, n_bins + 1)))
        cells, _ = locate(X, self.bin_edges_, thread_count(self.n_jobs))
        numbers = CellNumbers(cells, self.bin_edges_).numbers
        self.counts_ = np.bincount(numbers, weights)
        examples = np.empty(len(self.counts_), np.intp)
        examples[numbers] = np.arange(len(cells))
        self.cells_ = cells.take(examples, axis=0)
        return self

    def _grid(self, X: Array, weights: Array, limits: Array | None) -> tuple[Array, Array]:
        """Each feature's lowest and highest edge, and its number of bins."""
        columns = np.array(X.T, np.float64, order="C")
        lows, highs = columns.min(axis=1), columns.max(axis=1)
        if limits is None:
            room = np.where(lows == highs, np.maximum(0.5, np.spacing(np.abs(lows))), 0)
            limits = _checked_limits(np.column_stack([lows - room, highs + room]), len(columns))
        if not isinstance(self.bins, str):
            return limits, self._given_bins(len(columns))
        columns -= limits[:, :1]
        columns /= np.diff(limits)
        columns -= np.einsum("ij,j", columns, shares := weights / weights.sum())[:, None]
        widths = 3.5 * np.sqrt(np.einsum("ij,j", np.square(columns, out=columns), shares))
        widths *= weights.sum() ** (-1 / (len(columns) + 2))
        return limits, np.ceil(1 / np.where(lows < highs, widths.clip(1 / _MOST_BINS), 1)).astype(int)

    def _given_bins(self, n_features: int) -> Array:
        n_bins = np.full(n_features, self.bins) if np.ndim(self.bins) == 0 else np.asarray(self.bins)
        if (
            n_bins.shape != (n_features,)
            or n_bins.dtype.kind not in "iu"
            or n_bins.min() < 1
            or n_bins.max() > _MOST_BINS
        ):
            raise ValueError(f"bins must hold {n_features} whole numbers from 1 to {_MOST_BINS}, one a feature.")
        return n_bins.astype(int)

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the density at each row."""
        X, edges = check_features(self, X, reset=False), self.bin_edges_
        if not hasattr(self, "_cached_table"):
            log_volumes = sum(np.log(np.diff(own))[bins] for own, bins in zip(edges, self.cells_.T, strict=True))
            self._cached_table = CellNumbers(self.cells_, edges), np.log(self.counts_) - log_volumes
        occupied, log_heights = self._cached_table
        cells, inside = locate(X, edges, thread_count(self.n_jobs))
        found, is_occupied = occupied.find(cells)
        floor = math.log(self.pseudo_count) - sum(math.log(own[-1] - own[0]) for own in edges)
        scores = np.where(inside & is_occupied, np.logaddexp(log_heights[found], floor), floor)
        return scores - math.log(self.counts_.sum() + self.pseudo_count)
