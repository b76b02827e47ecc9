"""`score` for classifiers and regressors. scikit-learn's metrics spend half a millisecond on checks alone."""

import functools
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from skmlx._base.device import on_host
from skmlx._base.frames import plain_vector
from skmlx._runtime.jit import Array


def _are_labels(values: Array) -> bool:
    if values.dtype.kind == "f":
        return bool(((np.abs(values) < 2**53) & (values == values.round())).all())
    return values.dtype != object or set(map(type, values.tolist())) == {str}


def _accuracy(y: Array, predicted: Array) -> float | None:
    is_alike = (y.dtype.kind in "UO") == (predicted.dtype.kind in "UO")
    if is_alike and _are_labels(y) and _are_labels(predicted):
        return np.count_nonzero(y == predicted) / len(y)
    return None


def _r2(y: Array, predicted: Array) -> float | None:
    if y.dtype.kind not in "iuf" or np.float64 not in (y.dtype, predicted.dtype):
        return None
    y = y.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        missed, spread = np.square(y - predicted).sum(), np.square(y - y.sum() / len(y)).sum()
    return float(1 - missed / spread) if missed < np.inf and 0 < spread < np.inf else None


def _measure(classifies: bool, y: Any, predicted: Any, sample_weight: Any = None) -> float:
    truth = plain_vector(y) if sample_weight is None and plain_vector(predicted) is predicted else None
    if truth is not None and len(truth) == len(predicted):
        found = (_accuracy if classifies else _r2)(truth, predicted)
        if found is not None:
            return found
    from sklearn.metrics import accuracy_score, r2_score  # slow to import; these name the faults of bad input

    return (accuracy_score if classifies else r2_score)(y, predicted, sample_weight=sample_weight)


accuracy, r2 = functools.partial(_measure, True), functools.partial(_measure, False)


def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """The accuracy of a classifier, or the R2 of a regressor."""
    return _measure(isinstance(self, ClassifierMixin), *map(on_host, (y, self.predict(X), sample_weight)))
