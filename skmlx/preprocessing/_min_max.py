"""`MinMaxScaler`."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from skmlx._base.estimator import N_JOBS, all_or_nothing
from skmlx._base.inputs import check_features
from skmlx._base.sklearn_private import fit_context
from skmlx._engines.scaling.extremes import column_extremes
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.preprocessing._scaler import BaseScaler


class MinMaxScaler(BaseScaler):
    """Stretch each feature so that its training values span a given range. NaN is left out, and stays NaN.

    Parameters
    ----------
    feature_range : (float, float), default=(0, 1)
        Where each feature's least and greatest training values go.
    copy : bool, default=True
        If false, an array of floats may be overwritten.
    clip : bool, default=False
        Keep new values within `feature_range` too.
    n_jobs : int or None, default=None
        Threads; None uses every core.

    Attributes
    ----------
    scale_, min_ : ndarray of shape (n_features,)
        The transform is `X * scale_ + min_`.
    data_min_, data_max_, data_range_ : ndarray of shape (n_features,)
        The least and the greatest values seen, and their difference.
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.
    """

    data_min_: Array
    data_max_: Array
    n_samples_seen_: int

    _parameter_constraints: dict[str, Any] = {
        "feature_range": [tuple],
        "copy": ["boolean"],
        "clip": ["boolean"],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        feature_range: tuple[float, float] = (0, 1),
        *,
        copy: bool = True,
        clip: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each feature's least and greatest value."""
        self._forget("n_samples_seen_")
        return self.partial_fit(X, y)

    @fit_context(prefer_skip_nested_validation=True)
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add more rows to those learnt from."""
        if len(self.feature_range) != 2 or not self.feature_range[0] < self.feature_range[1]:
            raise ValueError(f"feature_range must be a minimum and a greater maximum, not {self.feature_range}.")
        if sparse.issparse(X):
            raise TypeError("MinMaxScaler does not support sparse input. MaxAbsScaler keeps a matrix sparse.")
        seen = getattr(self, "n_samples_seen_", 0)
        X = check_features(self, X, reset=not seen, finite=False)
        least, greatest = column_extremes(X, thread_count(self.n_jobs))
        empty = least > greatest
        least[empty] = greatest[empty] = np.nan
        if np.isinf(least).any() or np.isinf(greatest).any():
            self._refuse_infinity(X)
        if seen:
            least, greatest = np.fmin(least, self.data_min_), np.fmax(greatest, self.data_max_)
        extent = greatest.astype(np.float64) - least
        if np.isinf(extent).any():
            raise ValueError(f"The range of column {np.nanargmax(extent)} overflows float64. Divide it by a constant.")
        if (is_tiny := (extent > 0) & (extent < 1e-300)).any():  # its inverse is the scale
            raise ValueError(f"The range of column {is_tiny.argmax()} underflows float64. Multiply it by a constant.")
        self.data_min_, self.data_max_, self.n_samples_seen_ = least, greatest, seen + len(X)
        self.data_range_ = greatest - least

        # A tiny range is the rounding of a constant, unless the values themselves are as tiny.
        constant = extent <= 10 * np.finfo(least.dtype).eps * np.minimum(np.maximum(-least, greatest), 1)
        low, high = self.feature_range
        self.scale_ = (high - low) / np.where(constant, 1, extent)
        self.min_ = low - least * self.scale_
        return self

    def transform(self, X: Any) -> Array:
        """Return the stretched features."""
        checked = self._check_input(X, inverse=False)
        result = self._rescale(X, checked, self.min_, self.scale_, divide=False, copy=self.copy)
        return np.clip(result, *self.feature_range, out=result) if self.clip else result

    def inverse_transform(self, X: Any) -> Array:
        """Return stretched features to their own units."""
        checked = self._check_input(X, inverse=True)
        return self._rescale(X, checked, self.min_, self.scale_, divide=True, copy=self.copy)
