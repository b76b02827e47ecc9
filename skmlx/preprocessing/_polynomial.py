"""`PolynomialFeatures`."""

import itertools
from collections import Counter
from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import N_JOBS, Estimator, all_or_nothing
from skmlx._base.inputs import check_features, check_names, check_width
from skmlx._base.memory import require_memory
from skmlx._base.ranges import finite_result
from skmlx._base.sklearn_private import Interval, StrOptions, check_feature_names_in, fit_context
from skmlx._base.sparse_output import csr_type
from skmlx._engines.scaling.polynomial import Terms, expand_dense, expand_sparse, sparse_row_sizes
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count

_SPARSE = ("csr", "csc")
_WAY_OUT = "Lower the degree, set interaction_only=True, or transform fewer features or rows at a time."


class PolynomialFeatures(TransformerMixin, Estimator):
    """Expand features into their products: `[a, b]` becomes `[1, a, b, a^2, a b, b^2]` at degree 2.

    Parameters
    ----------
    degree : int or (int, int), default=2
        The highest degree, or the lowest and the highest.
    interaction_only : bool, default=False
        Leave out the products in which a feature repeats.
    include_bias : bool, default=True
        Start with a column of ones.
    order : {"C", "F"}, default="C"
        The memory order of dense output.
    n_jobs : int or None, default=None
        Threads; None uses every core.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features_, n_features_in_)
        The exponent of each input in each output.
    n_output_features_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.
    """

    n_features_in_: int

    _records = {"_terms": Terms}
    _parameter_constraints: dict[str, Any] = {
        "degree": [Interval(Integral, 0, None, closed="left"), "array-like"],
        "interaction_only": ["boolean"],
        "include_bias": ["boolean"],
        "order": [StrOptions({"C", "F"})],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        degree: Any = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: str = "C",
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the number of features, and so the terms."""
        if sparse.issparse(X) and X.format in _SPARSE and X.dtype.kind == "f":  # `transform` checks the indices
            check_names(self, X, reset=True)
            check_width(self, check_array(X, _SPARSE, estimator=self, input_name="X").shape[1], reset=True)
        else:
            check_features(self, X, reset=True, accept_sparse=_SPARSE)
        n_features = self.n_features_in_
        lowest, highest = self._degrees()
        if self.interaction_only:
            lowest, highest = min(lowest, n_features + 1), min(highest, n_features)
        terms = Terms(max(lowest, 1), highest, bool(self.interaction_only), bool(self.include_bias))
        # Past degree 64 in as many features, even counting the terms would take long.
        if min(highest, n_features) > 64 or terms.up_to(highest, n_features) >= 2**63 - 1:
            raise ValueError(f"Degree {highest} in {n_features} features gives too many terms to index. {_WAY_OUT}")
        self._terms, self.n_output_features_ = terms, terms.count(n_features)
        return self

    def transform(self, X: Any) -> Any:
        """Return the products; for sparse input, as a CSC matrix if it is one, and otherwise as CSR."""
        X = check_features(self, X, reset=False, accept_sparse=_SPARSE)
        terms, n_threads, shape = self._terms, thread_count(self.n_jobs), (X.shape[0], self.n_output_features_)
        purpose = f"An expansion to {shape[0]:,} x {shape[1]:,}"
        if not sparse.issparse(X):
            scratch = min(len(X), 9 * n_threads) * terms.up_to(terms.highest, X.shape[1]) if terms.lowest > 1 else 0
            require_memory((shape[0] * shape[1] + scratch) * X.itemsize, purpose, _WAY_OUT)
            expanded = expand_dense(X, terms, self.order, n_threads)
            return finite_result(self, expanded) if self._may_overflow(X) else expanded
        rows = X.tocsr()
        sizes = sparse_row_sizes(rows, terms)
        scratch = n_threads * terms.up_to(terms.highest, int(np.diff(rows.indptr).max()))
        require_memory(16 * (sizes.sum() + scratch + (X.format == "csc") * shape[1]), purpose, _WAY_OUT)
        expanded = csr_type()(expand_sparse(rows, terms, sizes, n_threads), shape=shape)
        if self._may_overflow(X.data):
            finite_result(self, expanded.data)
        return expanded.asformat(X.format)

    def _may_overflow(self, values: Array) -> bool:
        """It is quicker to bound the products than to read them."""
        largest = (3e38 if values.itemsize == 4 else 1e308) ** (1 / max(self._terms.highest, 1))
        return max(values.max(initial=0), -values.min(initial=0)) > largest

    @property
    def powers_(self) -> Array:
        check_is_fitted(self)
        powers = [np.bincount(np.array(term, np.intp), minlength=self.n_features_in_) for term in self._factors()]
        return np.array(powers, np.intp).reshape(-1, self.n_features_in_)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return names such as "a^2 b", made from `input_features` or the names that `fit` saw."""
        check_is_fitted(self)
        names = check_feature_names_in(self, input_features)

        def name(term: tuple[int, ...]) -> str:
            return " ".join(f"{names[j]}^{power}" if power > 1 else names[j] for j, power in Counter(term).items())

        return np.array([name(term) if term else "1" for term in self._factors()], object)

    def _factors(self) -> Iterator[tuple[int, ...]]:
        require_memory(100 * self.n_output_features_, f"A list of {self.n_output_features_:,} terms", _WAY_OUT)
        lowest, highest, distinct, bias = self._terms
        choose: Any = itertools.combinations if distinct else itertools.combinations_with_replacement
        for degree in [0] * bias + list(range(lowest, highest + 1)):
            yield from choose(range(self.n_features_in_), degree)

    def _degrees(self) -> tuple[int, int]:
        single = isinstance(self.degree, Integral)
        degrees: Any = (0, self.degree) if single else tuple(self.degree)
        if len(degrees) != 2:
            raise ValueError(f"degree must be an int or tuple (min_degree, max_degree), not {self.degree}.")
        if not all(isinstance(degree, Integral) for degree in degrees) or not 0 <= degrees[0] <= degrees[1]:
            raise ValueError(f"degree=(min_degree, max_degree) must be rising integers from 0 up, got {self.degree}.")
        if degrees[1] == 0 and not self.include_bias:
            setting = "degree" if single else "both min_degree and max_degree"
            raise ValueError(
                f"Setting {setting} to zero and include_bias to False would result in an empty output array."
            )
        return int(degrees[0]), int(degrees[1])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
