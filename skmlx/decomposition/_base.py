"""What the linear projections share."""

import contextlib
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import Estimator
from skmlx._base.inputs import check_features, check_matrix
from skmlx._base.ranges import finite_result
from skmlx._engines.scaling.moments import column_moments
from skmlx._engines.scaling.pooled import pooled
from skmlx._engines.spectra.operator import project
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import single_threaded_blas, thread_count

NORMALISER_NAMES = {"auto", "QR", "LU", "none"}


class BaseProjection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    components_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _check_rows(self, X: Any, *, reset: bool) -> Any:
        """X, not yet scanned for NaN: that shows in the sums and products that are formed anyway."""
        return check_features(self, X, reset=reset, accept_sparse=("csr", "csc"), finite=False)

    def _refuse(self, X: Any) -> NoReturn:
        self._require_finite(X)
        raise ValueError(f"The variances of X are too large for {X.dtype}. Rescale X.")

    def _mean_and_squares(self, X: Any) -> tuple[Array, float]:
        """The column means, and the sum of all squared deviations from them."""
        moments = pooled(column_moments, X, None, thread_count(self.n_jobs))
        if not np.isfinite(squares := moments.squares.sum()) or (moments.weight != X.shape[0]).any():
            self._refuse(X)
        return moments.mean, float(squares)

    def _project(self, X: Any, axes: Array, mean: Array | None = None, total_variance: float = 0.0) -> Array:
        if len(axes) != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but components_ has {len(axes)}.")
        is_tiny = not sparse.issparse(X) and len(X) <= 8
        with contextlib.nullcontext() if is_tiny else single_threaded_blas(), np.errstate(invalid="ignore"):
            out = project(X, axes, mean, total_variance, thread_count(self.n_jobs))
        # What is not finite in a row, or large enough to overflow, shows in its first coordinate.
        if not axes.size or not np.abs(out[:, 0]).max() < 1e19:
            self._require_finite(X)
            finite_result(self, out)
        return out

    def _check_coordinates(self, X: Any) -> Array:
        check_is_fitted(self)
        X = check_matrix(X, self)
        if X.shape[1] != len(self.components_):
            raise ValueError(f"X has {X.shape[1]} columns, but there are {len(self.components_)} components.")
        return X


def low_rank_plus_noise(components: Array, variances: Array, noise: float) -> Array:
    """The symmetric matrix with these eigenvalues along the components, and `noise` in all other directions."""
    matrix = components.T * (variances - noise) @ components
    matrix[np.diag_indices_from(matrix)] += noise
    return matrix
