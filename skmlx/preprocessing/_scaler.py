"""What the scalers share."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import Estimator
from skmlx._base.frames import is_frame
from skmlx._base.inputs import check_features, check_matrix, require_finite
from skmlx._engines.scaling.affine import rescale, rescale_entries
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count


class BaseScaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Infinities are noticed by the pass that does the work, so that X is read once."""

    n_jobs: int | None

    def _refuse_infinity(self, X: Any) -> None:
        require_finite(X, self, allow_nan=True)

    def _check_input(self, X: Any, *, inverse: bool, accept_sparse: tuple[str, ...] = ()) -> Any:
        if not inverse and hasattr(self, "n_features_in_"):
            return check_features(self, X, reset=False, accept_sparse=accept_sparse, finite=False)
        check_is_fitted(self)
        return check_matrix(X, self, accept_sparse=accept_sparse, finite=False)

    def _rescale(self, given: Any, X: Any, shift: Any, scale: Any, *, divide: bool, copy: bool) -> Any:
        """Map X, which is `given` after its checks. Only an array or a sparse matrix of floats is overwritten."""
        shift, scale = self._per_column(shift, X), self._per_column(scale, X)
        n_threads = thread_count(self.n_jobs)
        if sparse.issparse(X):
            if in_place := not copy and X.data.flags.writeable:
                self._refuse_infinity(X)  # before anything is lost
            data = X.data if in_place else np.empty(X.nnz, X.dtype)
            if rescale_entries(X, scale, data, divide=divide, n_threads=n_threads):
                self._refuse_infinity(X)
            if not in_place:
                return type(X)((data, X.indices.copy(), X.indptr.copy()), shape=X.shape)
            return given if type(given) is type(X) and np.may_share_memory(given.data, data) else X
        frame = is_frame(given)
        if in_place := not copy and not frame:
            self._refuse_infinity(X)  # before anything is lost
        result, infinite = rescale(X, shift, scale, divide=divide, in_place=in_place, n_threads=n_threads)
        if infinite and not in_place:
            self._refuse_infinity(X)
        return result.astype(np.float16) if not frame and getattr(given, "dtype", None) == np.float16 else result

    def _per_column(self, values: Any, X: Any) -> Array:
        if np.ndim(values) == 0:
            return np.full(X.shape[1], values, np.float64)
        if np.shape(values) == (1,):  # a scaler that was fitted to a target also undoes several columns of predictions
            return np.repeat(values, X.shape[1])
        if np.shape(values) != X.shape[1:]:
            raise ValueError(f"X has {X.shape[1]} features, but this {type(self).__name__} has {len(values)}.")
        return np.asarray(values)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
