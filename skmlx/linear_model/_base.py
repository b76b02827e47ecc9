"""What the linear estimators share: their input, their coefficients and their predictions."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, compute_class_weight
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import N_JOBS, Estimator
from skmlx._base.inputs import check_features, check_matrix, check_target, encode_labels
from skmlx._base.ranges import finite_result
from skmlx._base.sklearn_private import StrOptions
from skmlx._base.sparse_output import csr_type
from skmlx._engines.linear.design import Design, NonFiniteError
from skmlx._engines.linear.prediction import best_classes, dense_scores, has_kernel, sparse_products
from skmlx._engines.linear.remote_design import design_of
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each, is_sparse, total
from skmlx._runtime.threads import single_threaded_blas, thread_count

CLASS_WEIGHT = [StrOptions({"balanced"}), dict, None]
RANDOM_STATE = ["random_state", np.random.Generator]

_SMALL_MATRIX = 2**16  # entries
_SMALL_BATCH = 2**18  # entries: below this, a product is not worth sharing out
_SMALL_FOR_KERNEL = 2**15  # and below this, it is not worth a kernel
_CSR_TYPES = (sparse.csr_array, sparse.csr_matrix)


class BaseLinear(Estimator):
    _parameter_constraints: dict = {"fit_intercept": ["boolean"], "n_jobs": N_JOBS}
    coef_: Any
    intercept_: Any
    fit_intercept: bool
    n_jobs: int | None

    def _design(self, X: Any, *, reset: bool = True, formats: tuple[str, ...] = ("csr",)) -> Design:
        """X, checked for all but NaN and infinity, which the solvers meet on their way: use it under `_solving`."""
        X = check_features(self, X, reset=reset, accept_sparse=formats, finite=False)
        # A small matrix is faster dense, and then takes the very same steps as its dense twin.
        is_small = is_sparse(X) and X.shape[0] * X.shape[1] <= _SMALL_MATRIX
        return design_of(each(lambda X: X.toarray(order="C"), X) if is_small else X, thread_count(self.n_jobs))

    @contextlib.contextmanager
    def _solving(self, design: Design, *, threaded_blas: bool = False) -> Iterator[None]:
        """Name the cause of numbers that are not finite. Keep BLAS's threads, which spin, out of the way of ours."""
        try:
            with contextlib.nullcontext() if threaded_blas and design.n_threads > 1 else single_threaded_blas():
                yield
        except NonFiniteError:
            self._require_finite(design.X)
            raise ValueError("The data has values so large that their products overflow. Rescale it.") from None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _stacked_coef(self) -> Array:
        """The fitted model as the solvers hold it."""
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else np.atleast_2d(self.coef_)
        stacked = np.empty((coef.shape[1] + 1, len(coef)))
        stacked[:-1], stacked[-1] = coef.T, self.intercept_
        return stacked

    def _scores(self, X: Any) -> Array:
        """`X @ coef_.T + intercept_`. Whatever is not finite in X reaches a score, so one pass serves for both."""
        attributes = vars(self)
        if "n_features_in_" in attributes and "coef_" in attributes:
            if type(X) in _CSR_TYPES and (scores := self._quick_sparse_scores(X)) is not None:
                return scores
            X = check_features(self, X, reset=False, accept_sparse=("csr", "csc"), finite=False)
        else:  # coefficients that were set by hand
            check_is_fitted(self)
            X = check_matrix(X, self, accept_sparse=("csr", "csc"), finite=False)
        coef, is_dense = self.coef_, type(X) is np.ndarray
        if coef.shape[-1] != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but coef_ has shape {coef.shape}.")
        is_compiled = is_dense and X.size >= _SMALL_FOR_KERNEL and has_kernel(X, coef.size // X.shape[1])
        is_small = X.size < _SMALL_BATCH and not is_compiled
        if is_small or sparse.issparse(coef) or not (is_dense or X.format == "csr"):
            if not np.isfinite(X if is_dense else X.data).all():
                self._require_finite(X)
            scores = X @ coef.T
            return finite_result(self, (scores.toarray() if sparse.issparse(scores) else scores) + self.intercept_)
        if is_compiled:
            scores = dense_scores(X, self._stacked_coef(), self.n_jobs)
        else:
            scores = Design(X, thread_count(self.n_jobs)).scores(self._stacked_coef())
            if is_dense and not np.atleast_2d(coef).any(axis=0).all():  # BLAS may skip a zero coefficient
                self._require_finite(X)
        scores = scores.reshape(X.shape[:1] + coef.shape[:-1]).astype(np.result_type(X.dtype, coef.dtype), copy=False)
        return finite_result(self, scores, X)

    def _quick_sparse_scores(self, X: Any) -> Array | None:
        """Checking and sorting a matrix would take longer than this. None leaves any doubt to the full checks."""
        coef = self.coef_
        if type(coef) is not np.ndarray or "feature_names_in_" in vars(self):
            return None
        if not X.shape[1:] == coef.shape[-1:] == (self.n_features_in_,):
            return None
        products = sparse_products(X, coef, self.n_jobs)
        return None if products is None else finite_result(self, products + self.intercept_, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def regression_attributes(coef: Array, design: Design, y_ndim: int, fit_intercept: bool) -> tuple[Array, Any]:
    """`coef_` and `intercept_` in the type of X. A single target has a flat `coef_`."""
    slopes, intercepts = split_coef(coef, design)
    intercept = 0.0 if not fit_intercept else intercepts[0] if y_ndim == 1 else intercepts
    return slopes[0] if len(slopes) == 1 else slopes, intercept


def split_coef(coef: Array, design: Design) -> tuple[Array, Array]:
    """(n_outputs, n_features) and (n_outputs,), in the type of X if that has the range for them."""
    if not np.isfinite(largest := np.abs(coef).max()):
        raise ValueError("The data has values so large that their products overflow. Rescale it.")
    dtype = design.X.dtype if 1e-30 < largest < 1e30 or not largest else np.float64
    return np.array(coef[:-1].T, dtype, order="C"), coef[-1].astype(dtype)


class BaseLinearRegressor(RegressorMixin, BaseLinear):
    def predict(self, X: Any) -> Array:
        """The predicted targets, (n_samples,) or (n_samples, n_targets)."""
        return self._scores(X)


class BaseLinearClassifier(ClassifierMixin, BaseLinear):
    classes_: Array
    class_weight: Any

    def _labels(self, y: Any, n_rows: int) -> Array:
        """Set `classes_`, and return each row's class number."""
        self.classes_, labels = encode_labels(check_target(self, y, n_rows))
        require_two_classes(self.classes_)
        return labels

    def _class_weights(self, labels: Array, weights: Array | None) -> Array:
        classes = self.classes_
        if self.class_weight == "balanced":
            masses = total(np.bincount, labels, weights, len(classes))
            return np.divide(
                masses.sum() / np.count_nonzero(masses), masses, out=np.ones(len(classes)), where=masses > 0
            )
        if not self.class_weight:
            return np.ones(len(classes))
        found = compute_class_weight(self.class_weight, classes=classes, y=classes)
        if not (np.isfinite(found) & (found >= 0)).all() or not found.any():
            raise ValueError(f"class_weight must be finite, not negative and not all zero; got {self.class_weight}.")
        return found

    def _row_weights(self, labels: Array, weights: Array | None) -> Array:
        """The product of the sample and class weights, in a new array."""
        combined = each(np.take, self._class_weights(labels, weights), labels)
        if weights is not None and not (combined := each(operator.imul, combined, weights)).max():
            raise ValueError("sample_weight and class_weight leave every row with a weight of zero.")
        return combined

    def decision_function(self, X: Any) -> Array:
        """The scores: (n_samples,) for the second of two classes, or (n_samples, n_classes)."""
        scores = self._scores(X)
        return scores[:, 0] if scores.ndim == 2 and scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        numbers = best_classes(self.decision_function(X), self.n_jobs)  # which checks that there was a fit
        return self.classes_.take(numbers)


def require_two_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise ValueError(f"A classifier needs at least 2 classes, but y has only one class: {classes.tolist()}.")


class SparseCoefMixin:
    coef_: Any

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves memory when most of it is zero."""
        check_is_fitted(self)
        self.coef_ = csr_type()(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self)
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self
