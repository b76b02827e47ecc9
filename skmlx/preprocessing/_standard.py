"""`StandardScaler`."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from skmlx._base.estimator import N_JOBS, all_or_nothing
from skmlx._base.inputs import check_features, check_weights, weighted_rows
from skmlx._base.progress import progress
from skmlx._base.sklearn_private import fit_context
from skmlx._engines.scaling.moments import Moments, column_moments, merge
from skmlx._engines.scaling.pooled import pooled
from skmlx._runtime.remote import is_sparse
from skmlx._runtime.threads import thread_count
from skmlx.preprocessing._scaler import BaseScaler

_NOISE_IN_ULPS = 128  # a smaller spread than this is taken for the rounding of a constant


class StandardScaler(BaseScaler):
    """Give each feature a mean of 0 and a standard deviation of 1. NaN is left out of both, and stays NaN.

    Parameters
    ----------
    copy : bool, default=True
        If false, an array or CSR matrix of floats may be overwritten.
    with_mean : bool, default=True
        Subtract the mean. Must be false for sparse input.
    with_std : bool, default=True
        Divide by the standard deviation.
    n_jobs : int or None, default=None
        Threads; None uses every core.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,), or None
        None if neither `with_mean` nor `with_std`.
    var_ : ndarray of shape (n_features,), or None
        The variance, with divisor n; None without `with_std`.
    scale_ : ndarray of shape (n_features,), or None
        The standard deviation, or 1 for a constant feature; None without `with_std`.
    n_samples_seen_ : number, or ndarray of shape (n_features,)
        The count or weight of the rows seen; for each feature if NaN makes them differ.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.
    """

    _fits_remote_rows = True
    mean_: Any
    var_: Any
    n_samples_seen_: Any

    _parameter_constraints: dict[str, Any] = {
        "copy": ["boolean"],
        "with_mean": ["boolean"],
        "with_std": ["boolean"],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True, n_jobs: int | None = None
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each feature's mean and standard deviation."""
        self._forget("n_samples_seen_")
        return self.partial_fit(X, y, sample_weight)

    @fit_context(prefer_skip_nested_validation=True)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add more rows to those learnt from."""
        earlier = [self._moments()] if hasattr(self, "n_samples_seen_") else []
        X = check_features(self, X, reset=not earlier, accept_sparse=("csr",), finite=False)
        self._refuse_to_centre(X)
        with progress(self, 0, fitted=dict, X=X, y=y, metadata={"sample_weight": sample_weight}):
            X, weights = weighted_rows(X, check_weights(sample_weight, X))
            moments = pooled(column_moments, X, weights, thread_count(self.n_jobs))
            if not np.isfinite(moments.squares).all():
                self._refuse_infinity(X)
                column = np.isfinite(moments.squares).argmin()
                raise ValueError(f"The variance of column {column} overflows float64. Divide it by a constant first.")
            counted = weights is None and (not earlier or np.asarray(self.n_samples_seen_).dtype.kind == "i")
            self._adopt(merge([*earlier, moments]), counted)
        return self

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """Return the standardised features. `copy` overrides the parameter of that name."""
        return self._map(X, copy, inverse=False)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """Return standardised features to their own units. `copy` overrides the parameter of that name."""
        return self._map(X, copy, inverse=True)

    def _map(self, given: Any, copy: bool | None, inverse: bool) -> Any:
        X = self._check_input(given, inverse=inverse, accept_sparse=("csr",))
        self._refuse_to_centre(X)
        self._require_statistics()
        shift, scale = self.mean_ if self.with_mean else 0.0, self.scale_ if self.with_std else 1.0
        return self._rescale(given, X, shift, scale, divide=not inverse, copy=self.copy if copy is None else copy)

    def _refuse_to_centre(self, X: Any) -> None:
        if self.with_mean and is_sparse(X):
            raise ValueError("Cannot center sparse matrices, since that would make them dense. Pass with_mean=False.")

    def _require_statistics(self) -> None:
        if (self.with_mean and self.mean_ is None) or (self.with_std and self.scale_ is None):
            raise ValueError("with_mean or with_std was switched on after the scaler was fitted. Fit it again.")

    def _moments(self) -> Moments:
        self._require_statistics()
        weight = np.full(self.n_features_in_, self.n_samples_seen_, np.float64)
        mean, variance = (np.where(weight > 0, 0 if known is None else known, 0) for known in (self.mean_, self.var_))
        return Moments(weight, mean, variance * weight)

    def _adopt(self, moments: Moments, counted: bool) -> None:
        """Set the fitted attributes. `counted` says that the rows had no weights."""
        seen = moments.weight.astype(np.int64 if counted else np.float64)
        self.n_samples_seen_ = seen[0] if (seen == seen[0]).all() else seen
        weight = np.where(seen > 0, moments.weight, np.nan)
        mean = np.where(seen > 0, moments.mean, np.nan)
        self.mean_ = mean if self.with_mean or self.with_std else None
        self.var_ = self.scale_ = None
        if self.with_std:
            self.var_ = moments.squares / weight
            deviation = np.sqrt(self.var_)
            ulps = np.minimum(weight, _NOISE_IN_ULPS) if counted else _NOISE_IN_ULPS
            self.scale_ = np.where(deviation <= ulps * 2.0**-52 * np.abs(mean), 1.0, deviation)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        return tags
