"""Correlation coefficients as plain numbers, for `make_scorer`. SciPy's functions also give p-values."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skmlx._engines.scoring.ranks import mean_ranks, tau_b
from skmlx._runtime.jit import Array


def pearson(y_true: Any, y_pred: Any) -> float:
    """Pearson's r, the linear correlation of two vectors. NaN, with a warning, if either is constant."""
    x, y = _vectors(y_true, y_pred)
    return _correlation(x, y) if _both_vary(x, y) else np.nan


def spearman(y_true: Any, y_pred: Any) -> float:
    """Spearman's rho, the correlation of ranks; ties share theirs. NaN, with a warning, if either is constant."""
    x, y = _vectors(y_true, y_pred)
    return _correlation(mean_ranks(x), mean_ranks(y)) if _both_vary(x, y) else np.nan


def kendall(y_true: Any, y_pred: Any) -> float:
    """Kendall's tau-b, from the pairs of rows in the same order. NaN, with a warning, if either is constant."""
    x, y = _vectors(y_true, y_pred)
    return tau_b(x, y) if _both_vary(x, y) else np.nan


def finite_numbers(values: Any, name: str) -> Array:
    """An array of real numbers, in which a single column has become a vector."""
    try:
        array = np.ma.filled(values.astype(np.float64), np.nan) if np.ma.is_masked(values) else np.asarray(values)
        array = array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its type is {array.dtype}.")
    if not np.isfinite(array).all():
        raise ValueError(f"Input {name} contains NaN or infinity.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def _vectors(y_true: Any, y_pred: Any) -> tuple[Array, Array]:
    x, y = finite_numbers(y_true, "y_true"), finite_numbers(y_pred, "y_pred")
    if x.ndim != 1 or x.shape != y.shape or len(x) < 2:
        raise ValueError(f"A correlation needs two vectors of one length, at least 2, not shapes {x.shape}, {y.shape}.")
    return x, y


def _both_vary(x: Array, y: Array) -> bool:
    if constant := (x == x[0]).all() or (y == y[0]).all():
        warnings.warn("A constant has no correlation, so the result is NaN.", UndefinedMetricWarning, stacklevel=3)
    return not constant


def _correlation(x: Array, y: Array) -> float:
    x, y = _centred(x), _centred(y)
    return float(np.clip(x @ y / np.sqrt((x @ x) * (y @ y)), -1, 1))


def _centred(values: Array) -> Array:
    """Scaled first, so that sums and squares neither overflow nor vanish."""
    exponent = math.frexp(max(float(values.max()), -float(values.min())))[1]
    scaled = np.multiply(values, 2.0 ** min(-exponent, 1000), dtype=np.float64)  # exactly
    scaled -= scaled.mean()
    return scaled
