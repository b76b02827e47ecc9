"""From a metric's name to what the searches need: a formula, the points it applies to, and the way back."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from skmlx._math import distances
from skmlx._runtime.devices import to_host
from skmlx._runtime.jit import Array, inline, kernel, readonly
from skmlx._runtime.rounding import plus

_HIGHEST_SUMMED_POWER = 12  # at which gaps from 1e-25 to 1e25 still have powers
_POWER_OF = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf, "infinity": np.inf}
_PARAMETERS_OF = dict.fromkeys([*_POWER_OF, "sqeuclidean", "hamming"], ("w",)) | {
    "minkowski": ("p", "w"),
    "p": ("p", "w"),
    "seuclidean": ("V",),
    "mahalanobis": ("V", "VI"),
    "nan_euclidean": ("squared", "missing_values"),
    "haversine": (),
    "cosine": (),
}


def unchanged(values: Any) -> Any:
    return values


class Metric(NamedTuple):
    """The distance between two rows is `expand` of the formula's reduced distance between their `embed`dings."""

    formula: distances.Formula
    expand: Callable[[Array], Array] = unchanged
    reduce: Callable[[Array], Array] = unchanged  # the inverse of `expand`, to rounding
    embed: Callable[[Any], Any] = unchanged

    @property
    def fits_boxes(self) -> bool:
        """Whether the reduced distance grows with each feature's gap, so that a k-d tree can bound it."""
        return not isinstance(self.formula, distances.Hamming | distances.Cosine | distances.NanEuclidean)


EUCLIDEAN = Metric(distances.Euclidean(), np.sqrt, np.square)


def compiled_metric(name: str, parameters: Mapping[str, Any], X: Any) -> Metric | None:
    """The metric for rows like those of X, or None if it has no compiled formula."""
    if name not in _PARAMETERS_OF:
        return None
    given = {key: value for key, value in parameters.items() if value is not None}
    if unknown := set(given) - set(_PARAMETERS_OF[name]):
        raise TypeError(f"The metric {name!r} takes no parameter {min(unknown)!r}.")
    n_features = X.shape[1]
    weights = _per_feature(given["w"], "w", n_features) if "w" in given else None
    match name:
        case "sqeuclidean":
            return Metric(_minkowski(2, weights, n_features).formula)
        case "seuclidean":
            if "V" not in given or not (variances := _per_feature(given["V"], "V", n_features)).all():
                raise ValueError("The metric 'seuclidean' needs the parameter V: each feature's variance, above zero.")
            return _minkowski(2, readonly(1 / variances), n_features)
        case "mahalanobis":
            return _mahalanobis(given, X)
        case "hamming":
            weights = readonly(np.ones(n_features)) if weights is None else weights
            total = weights.sum()
            return Metric(distances.Hamming(weights), lambda count: count / total, lambda share: share * total)
        case "cosine":
            return Metric(distances.Cosine(), embed=unit_rows)
        case "haversine":
            return Metric(distances.Euclidean(), _arc_of_chord, _chord_of_arc, _on_sphere)
        case "nan_euclidean":
            return _nan_euclidean(**given)
    return _minkowski(_POWER_OF.get(name) or given.get("p", 2), weights, n_features)


def _per_feature(values: Any, name: str, n_features: int) -> Array:
    values = np.array(values, np.float64)
    if values.shape != (n_features,) or not np.isfinite(values).all() or (values < 0).any() or not values.any():
        raise ValueError(
            f"{name} must hold {n_features} finite numbers, one a feature, none negative and not all zero."
        )
    return readonly(values)


def _minkowski(p: float, weights: Array | None, n_features: int) -> Metric:
    if not p > 0:
        raise ValueError(f"p must be greater than 0, but it is {p}.")
    if weights is None:
        if p in (1, 2):
            return EUCLIDEAN if p == 2 else Metric(distances.Manhattan())
        weights = readonly(np.ones(n_features))
    if p == np.inf:
        return Metric(distances.Chebyshev(), embed=unchanged if weights.all() else lambda X: X[:, weights > 0])
    if p > _HIGHEST_SUMMED_POWER:
        return Metric(distances.SteepMinkowski(float(p), readonly(weights ** (1 / p))))
    formula = distances.WholeMinkowski(int(p), weights) if p in range(8) else distances.Minkowski(float(p), weights)
    return Metric(formula, lambda total: total ** (1 / p), lambda distance: distance**p)


def inverse_covariance(parameters: Mapping[str, Any], n_features: int) -> Array:
    """The matrix of the Mahalanobis distance, from its parameter VI or V."""
    name = "V" if parameters.get("VI") is None else "VI"
    matrix = np.asarray(parameters.get(name), np.float64)
    if matrix.shape != (n_features, n_features) or not np.isfinite(matrix).all():
        raise ValueError(f"The metric 'mahalanobis' needs the parameter V or VI: a finite matrix of side {n_features}.")
    return matrix if name == "VI" else linalg.inv(matrix)


def _mahalanobis(parameters: Mapping[str, Any], X: Any) -> Metric | None:
    matrix = inverse_covariance(parameters, X.shape[1])
    try:
        whitening = linalg.cholesky((matrix + matrix.T) / 2, lower=True)
    except linalg.LinAlgError:
        return None
    origin = to_host(X[0]).astype(np.float64)
    # Not BLAS, whose rounding depends on where in the batch a row falls.
    return EUCLIDEAN._replace(embed=lambda X: np.einsum("ij,jk->ik", np.subtract(X, origin, order="C"), whitening))


def _nan_euclidean(squared: bool = False, missing_values: float = np.nan) -> Metric:
    def expand(total: Array) -> Array:
        return np.where(total == np.inf, np.nan, total if squared else np.sqrt(total))

    embed = unchanged if np.isnan(missing_values) else lambda X: np.where(missing_values == X, np.nan, X)
    return Metric(distances.NanEuclidean(), expand, unchanged if squared else np.square, embed)


@inline
def normalise(values: Array) -> None:
    largest, total = 0.0, 0.0
    for position in range(len(values)):
        largest = abs(values[position]) if abs(values[position]) > largest else largest
    if largest > 0:
        # Dividing by the largest first avoids overflow, and gives multiples of a row the same bits.
        for position in range(len(values)):
            values[position] /= largest
        for value in values:
            total = plus(total, value * value)
        scale = 1 / math.sqrt(total)
        for position in range(len(values)):
            values[position] *= scale


@kernel
def _normalise(data: Array, starts: Array) -> None:
    for row in range(len(starts) - 1):
        normalise(data[starts[row] : starts[row + 1]])


def unit_rows(X: Any) -> Any:
    """A float64 copy of a dense or CSR matrix with each row scaled to length one, unless it is zero."""
    if sparse.issparse(X):
        X = X.astype(np.float64)
        _normalise(X.data, X.indptr.astype(np.int64))
    else:
        X = np.array(X, np.float64, order="C")
        _normalise(X.reshape(-1), np.arange(len(X) + 1) * X.shape[1])
    return X


def _on_sphere(X: Array) -> Array:
    if X.shape[1] != 2:
        raise ValueError("Haversine distance only valid in 2 dimensions: latitude and longitude, in radians.")
    latitude, longitude = np.array(X.T, np.float64, order="C")
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def _arc_of_chord(squared_chord: Array) -> Array:
    return 2 * np.arcsin(np.minimum(np.sqrt(squared_chord) / 2, 1))


def _chord_of_arc(arc: Array) -> Array:
    return np.square(2 * np.sin(np.minimum(arc, np.pi) / 2))
