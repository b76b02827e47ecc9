"""The boundary between what users hold and what kernels index. Nothing here modifies its input.

Input may be `Remote`. Each piece is then checked where it lives, and the result is remote too.
"""

import functools
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from skmlx._base.frames import column_names, is_frame, is_sparse_frame, numeric_matrix, plain_vector
from skmlx._base.ranges import all_finite, refuse_merged_integers
from skmlx._base.sklearn_private import check_feature_names, check_sample_weight, check_y
from skmlx._base.sparse_input import canonical, check_structure
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import Remote, collect, each, heading, only, unpacked

FLOATS = (np.float64, np.float32)


def check_features(
    estimator: Any,
    X: Any,
    *,
    reset: bool,
    accept_sparse: tuple[str, ...] = (),
    dtypes: tuple[type, ...] = FLOATS,
    finite: bool | str = True,
    min_rows: int = 1,
) -> Any:
    """X as an array of any order, or a canonical sparse matrix; copied only if it must be.

    With `reset`, record its width and names on the estimator; without, require a fitted estimator and check them.
    Other number types become `dtypes[0]`, and other sparse formats `accept_sparse[0]`. `finite` is True, False
    or "allow-nan".
    """
    check_names(estimator, X, reset=reset)
    checked = check_matrix(X, estimator, accept_sparse=accept_sparse, dtypes=dtypes, finite=finite, min_rows=min_rows)
    if reset:
        refuse_merged_integers(X, checked)
    check_width(estimator, checked.shape[1], reset=reset)
    return checked


def check_names(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record X's column names, or require a fitted estimator and compare them. The usual cases are kept quick."""
    attributes = vars(estimator)
    if not reset and "n_features_in_" not in attributes:
        check_is_fitted(estimator)
    has_names = "feature_names_in_" in attributes
    if not has_names and (type(X) is np.ndarray or sparse.issparse(X)):
        return
    names = column_names(X)
    if not reset and has_names and names == attributes["feature_names_in_"].tolist():
        return
    kinds = set(map(type, names)) if names and len(set(names)) == len(names) else None
    if reset and kinds == {str}:
        estimator.feature_names_in_ = np.array(names, object)
    elif has_names or kinds != {int}:
        check_feature_names(estimator, heading(X), reset=reset)


def _is_ready(values: Any, shape: tuple[int, ...], dtypes: tuple[type, ...], finite: bool | str, min_rows: int) -> bool:
    """Whether `check_array` would pass these values as they are. It takes 100 microseconds to say so."""
    return (
        type(values) is np.ndarray
        and len(shape) == 2
        and shape[0] >= min_rows
        and shape[1] > 0
        and values.dtype in dtypes
        and values.flags.aligned
        and (not finite or all_finite(values, finite == "allow-nan"))
    )


def check_matrix(
    X: Any,
    estimator: Any = None,
    *,
    accept_sparse: tuple[str, ...] = (),
    dtypes: tuple[type, ...] = FLOATS,
    finite: bool | str = True,
    min_rows: int = 1,
    name: str = "X",
) -> Any:
    """`check_features` for a matrix that need not match the training data."""
    surveyed = None
    if type(X) is np.ndarray:
        if _is_ready(X, X.shape, dtypes, finite, min_rows):
            return X
    elif sparse.issparse(X):
        if X.ndim == 2 and X.format in accept_sparse and X.dtype in dtypes:
            X = surveyed = canonical(X)
            if _is_ready(X.data, X.shape, dtypes, finite, min_rows):
                return X
        else:
            check_structure(X)
    elif type(X) is Remote:
        if len(X) < min_rows:
            raise ValueError(f"Found {name} with {len(X)} sample(s) while a minimum of {min_rows} is required.")
        options: dict[str, Any] = {"accept_sparse": accept_sparse, "dtypes": dtypes, "finite": finite, "name": name}
        return each(functools.partial(check_matrix, **options), X, type(estimator).__name__)
    elif is_frame(X):
        X = X.sparse.to_coo() if accept_sparse and is_sparse_frame(X) else numeric_matrix(X)
        return check_matrix(
            X, estimator, accept_sparse=accept_sparse, dtypes=dtypes, finite=finite, min_rows=min_rows, name=name
        )
    elif isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(X.dtype if X.dtype in dtypes else dtypes[0]), np.nan)
    X = check_array(
        X,
        accept_sparse=list(accept_sparse) or False,
        dtype=list(dtypes),
        ensure_all_finite=finite,
        ensure_min_samples=min_rows,
        estimator=estimator,
        input_name=name,
    )
    if sparse.issparse(X):
        return X if X is surveyed else canonical(X)
    return np.require(X, requirements=["ALIGNED", "ENSUREARRAY"])


def require_finite(X: Any, estimator: Any, *, allow_nan: bool = False) -> None:
    """For an X that was checked with `finite=False`, once its sums have raised a doubt."""
    name = type(estimator).__name__
    collect(functools.partial(assert_all_finite, allow_nan=allow_nan, estimator_name=name, input_name="X"), X)


def check_width(estimator: Any, n_features: int, *, reset: bool) -> None:
    if reset:
        estimator.n_features_in_ = n_features
    elif n_features != estimator.n_features_in_:
        raise ValueError(
            f"X has {n_features} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def check_target(estimator: Any, y: Any, n_rows: int, *, numeric: bool = False, multi_output: bool = False) -> Array:
    """A finite, dense y with one entry or row for each row of X; float64 if `numeric`."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if type(y) is Remote:  # its pieces were cut to match X's
        check = functools.partial(check_target, numeric=numeric, multi_output=multi_output)
        return each(check, type(estimator).__name__, y, each(lambda part: part.shape[0], y))
    if sparse.issparse(y) and multi_output:
        check_structure(y)
        y = y.toarray()
    vector = plain_vector(y)
    if vector is not None and vector.dtype != object and all_finite(vector):
        y = np.require(vector, np.float64 if numeric and np.can_cast(vector.dtype, np.float64) else None, ["C", "A"])
    elif is_pandas_series(y) and y.dtype.kind == "O" and y.hasnans:  # scikit-learn trips over pandas' NA
        raise ValueError("Input y contains NaN: it has missing labels or values. Drop those rows.")
    else:
        y = check_y(y if vector is None else vector, multi_output=multi_output, estimator=estimator)
    if len(y) != n_rows:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {[n_rows, len(y)]}")
    if numeric and y.dtype != np.float64:  # check again: None only now becomes NaN
        y = check_array(y.astype(np.float64), ensure_2d=False, estimator=estimator, input_name="y")
    return y


def encode_labels(y: Array) -> tuple[Array, Array]:
    """The sorted classes of a checked 1-D target, and each row's class number."""
    if isinstance(y, Remote):
        found, numbers = unpacked(each(encode_labels, y), 2)
        classes = np.concatenate(collect(np.asarray, found))
        classes = encode_labels(classes)[0] if classes.dtype == object else np.unique(classes)  # which may mix types
        return classes, each(lambda own, numbers: np.searchsorted(classes, own)[numbers], found, numbers)
    if y.dtype.kind in "biuf" and len(y) and y.min() >= 0 and y.max() < min(len(y) // 2, 2**16):
        numbers = y.astype(np.intp)
        if y.dtype.kind != "f" or (numbers == y).all():
            present = np.bincount(numbers) > 0  # counting beats sorting
            numbers = numbers if present.all() else (np.cumsum(present) - 1)[numbers]
            return np.flatnonzero(present).astype(y.dtype), numbers
    if y.dtype == object:
        labels = y.tolist()
        distinct = set(labels)
        if all(isinstance(label, str) for label in distinct):  # hashing beats sorting objects
            number_of = {label: number for number, label in enumerate(sorted(distinct))}
            return np.array(list(number_of), object), np.fromiter(map(number_of.__getitem__, labels), np.intp, len(y))
        if all(isinstance(label, int | np.integer | np.bool_) for label in distinct):
            return np.unique(labels, return_inverse=True)
        if None in distinct:
            raise ValueError("y has missing labels (None). Drop those rows.")
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)


def check_weights(sample_weight: Any, X: Any) -> Array | None:
    """Contiguous float64 weights that are finite, not negative and not all zero; None stays None."""
    if sample_weight is None:
        return None
    weights = each(_weights_for, sample_weight, X)
    if not (largest := weights.max()):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    if largest > 1e150:
        raise ValueError("Sample weights above 1e150 would overflow the sums that they enter. Rescale them.")
    return weights


def _weights_for(sample_weight: Any, X: Any) -> Array:
    if np.isscalar(sample_weight):
        sample_weight = np.full(X.shape[0], sample_weight)  # so that it is checked like any other
    vector = plain_vector(sample_weight)
    if vector is not None and vector.dtype.kind in "biuf" and vector.shape == getattr(X, "shape", ())[:1]:
        weights = np.require(vector, np.float64, ["C", "ALIGNED"])
        if weights.min() >= 0 and weights.max() < np.inf:  # NaN fails both
            return weights
    return check_sample_weight(
        sample_weight, X, dtype=np.float64, ensure_non_negative=True, allow_all_zero_weights=True
    )


def weighted_rows(X: Any, weights: Any) -> tuple[Any, Any]:
    """A checked X and its weights, without the rows of weight zero, or the pieces that have no others."""
    if weights is None or weights.min() > 0:
        return X, weights
    X, weights = unpacked(each(lambda X, weights: (X[np.flatnonzero(weights)], weights[weights > 0]), X, weights), 2)
    sizes = collect(len, weights)
    return only(X, sizes), only(weights, sizes)


def draw_seed(random_state: Any) -> int:
    """The key from which a fit derives all of its random streams."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    return (_seed_of_number if type(random_state) is int else _next_seed)(random_state)


def _next_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


_seed_of_number = functools.lru_cache(64)(_next_seed)  # seeding the Mersenne Twister takes 100 microseconds
