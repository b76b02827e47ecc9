"""Rows so close together that the powers of their gaps round to zero, which would make them all seem equal."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._math.distances import Euclidean, Formula

_LEAST_EXPONENT = -270  # leaves room for gaps far smaller than the widest


def _spread(X: Any) -> float:
    if sparse.issparse(X):
        return float(np.abs(X.data).max(initial=0))
    with np.errstate(over="ignore", invalid="ignore"):
        return float((X.max(axis=0) - X.min(axis=0)).max())


def refuse_underflow(formula: Formula, X: Any, name: str = "X") -> None:
    power = 2 if isinstance(formula, Euclidean) else getattr(formula, "p", 1)
    least = math.pow(10, _LEAST_EXPONENT / power) if power > 1 else 0
    if not sparse.issparse(X) and abs(float(X[0].max()) - float(X[-1].max())) >= least:  # so the spread is too
        return
    if _spread(X if sparse.issparse(X) else X[:16]) < least and 0 < (spread := _spread(X)) < least:
        raise ValueError(
            f"The rows differ by at most {spread:.3g}, which to the power {power:g} is too small for float64. "
            f"Rescale {name}."
        )
