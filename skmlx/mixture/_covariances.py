"""The four covariance types: their shapes, their checks and their factors."""

from typing import Any

import numpy as np
from scipy.linalg import lapack
from sklearn.utils import check_array

from skmlx._runtime.jit import Array

DIAGONAL = ("diag", "spherical")


def shape_of(kind: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def constrain(kind: str, covariances: Array, weights: Array | None = None) -> Array:
    """From a matrix or a diagonal for each component to the type's own shape."""
    if kind == "tied":
        return np.average(covariances, axis=0, weights=weights)
    return covariances.mean(axis=1) if kind == "spherical" else covariances


def per_component(kind: str, values: Any, k: int, d: int) -> Array:
    """From the type's own shape to a matrix or a diagonal for each component."""
    values = np.asarray(values)
    if kind == "tied":
        return np.broadcast_to(values, (k, d, d))
    return np.broadcast_to(values[:, None], (k, d)) if kind == "spherical" else values


def check_parameter(value: Any, shape: tuple[int, ...], name: str) -> Array:
    if np.shape(value) != shape:
        raise ValueError(f"The parameter '{name}' should have the shape of {shape}, but got {np.shape(value)}")
    return check_array(np.ravel(value), dtype=np.float64, ensure_2d=False, copy=True, input_name=name).reshape(shape)


def check_positive(kind: str, values: Array, name: str) -> Array:
    if kind in DIAGONAL:
        if (values <= 0).any():
            raise ValueError(f"'{kind} {name}' should be positive")
    elif not np.allclose(values, values.mT) or (np.linalg.eigvalsh(values) <= 0).any():
        raise ValueError(f"'{kind} {name}' should be symmetric, positive-definite")
    return values


def _ill_defined() -> ValueError:
    return ValueError(
        "Fitting the mixture model failed because some components have ill-defined empirical covariance (for "
        "instance caused by singleton or collapsed samples). Try to decrease the number of components, increase "
        "reg_covar, or scale the input data."
    )


def _inverse_factor(covariance: Array) -> Array:
    upper, failed = lapack.dpotrf(covariance)
    if failed:
        raise _ill_defined()
    return lapack.dtrtri(upper, overwrite_c=True)[0]


def factors_of_covariances(kind: str, covariances: Array) -> Array:
    """Upper triangular U for which U @ U.T is the precision; its diagonal for the diagonal types."""
    if not np.isfinite(covariances).all():
        raise ValueError("The variances of X are too large for float64. Rescale X.")
    if kind in DIAGONAL:
        if (covariances <= 0).any():
            raise _ill_defined()
        return 1 / np.sqrt(covariances)
    return _inverse_factor(covariances) if kind == "tied" else np.array([*map(_inverse_factor, covariances)])


def factors_of_precisions(kind: str, precisions: Array) -> Array:
    if kind in DIAGONAL:
        return np.sqrt(precisions)
    return np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1]


def precisions_of_factors(kind: str, factors: Array) -> Array:
    return factors**2 if kind in DIAGONAL else factors @ factors.mT
