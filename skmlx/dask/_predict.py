"""Any fitted model's answers, partition by partition."""

import copy
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skmlx.dask._tables import blocks_of, by_rows, rows_between

_METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_joint_log_proba",
    "decision_function",
    "score_samples",
    "transform",
    "apply",
)


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """A model's answer for each row of X. Nothing is computed until the result is.

    Parameters
    ----------
    model : fitted estimator
        It is copied as it stands, so a later fit does not change the result.
    X : Dask array or data frame
    method : str, default="predict"
        Or `predict_proba`, `predict_log_proba`, `predict_joint_log_proba`, `decision_function`, `score_samples`,
        `transform` or `apply`.

    Returns
    -------
    A Dask array for an array. For a frame, a series or frame with its index, whose columns are the classes, the names
    of the transformed features, or numbers.
    """
    if not dask.is_dask_collection(X):
        raise TypeError(f"X must be a Dask array or data frame, got {type(X).__name__}. For local data, call {method}.")
    if method not in _METHODS:
        raise ValueError(f"method must answer row by row, as one of {_METHODS}, got {method!r}.")
    check_is_fitted(model)
    X, answerer = by_rows(X), _Answerer(copy.deepcopy(model), method, X)
    shipped = dask.delayed(answerer, traverse=False)  # once in the graph, not once in every task
    if not isinstance(X, da.Array):
        return X.map_partitions(_answer_partition, shipped, meta=answerer.frame(X._meta), enforce_metadata=False)
    new_axes = dict(enumerate(answerer.nothing.shape[1:], 1))
    rows = (0, *range(-1, -X.ndim, -1))
    return da.blockwise(_answer_block, (0, *new_axes), X, rows, shipped, None, new_axes=new_axes, meta=answerer.nothing)


class _Answerer:
    def __init__(self, model: Any, method: str, X: Any) -> None:
        self._call = getattr(model, method)
        try:  # a made-up row gives the type and width of the answer, unless the model needs a real one
            answer = self._call(_made_up_row(X, np.nan if get_tags(model).input_tags.allow_nan else 0))
        except (AttributeError, TypeError, ValueError):
            answer = self._call(_first_row(X))
        self.nothing = _as_array(answer)[:0]
        self._labels = None
        if method == "transform" and hasattr(model, "get_feature_names_out"):
            self._labels = model.get_feature_names_out()
        elif method not in ("predict", "apply") and self.nothing.shape[1:] == (len(getattr(model, "classes_", ())),):
            self._labels = model.classes_

    def array(self, rows: Any) -> Any:
        return _as_array(self._call(rows)) if rows.shape[0] else self.nothing

    def frame(self, rows: Any) -> Any:
        if sparse.issparse(answer := self.array(rows)) or answer.ndim > 2:
            raise TypeError("This answer is sparse or has over two axes, so X must be an array: X.to_dask_array().")
        if answer.ndim == 1:
            return pd.Series(answer, rows.index, dtype=self.nothing.dtype if answer.dtype.kind != "U" else object)
        return pd.DataFrame(answer, rows.index, self._labels)


def _as_array(answer: Any) -> Any:
    return answer if sparse.issparse(answer) else np.asarray(answer)


def _answer_block(rows: Any, answerer: _Answerer) -> Any:
    while isinstance(rows, list):  # the one block along each axis of columns
        (rows,) = rows
    return answerer.array(rows)


def _answer_partition(rows: Any, answerer: _Answerer) -> Any:
    return answerer.frame(rows)


def _made_up_row(X: Any, value: float) -> Any:
    if not isinstance(X, da.Array):
        is_narrow = set(X.dtypes) == {np.dtype(np.float32)}
        return pd.DataFrame(value, [0], X.columns, np.float32 if is_narrow else np.float64)
    row = np.full((1, *X.shape[1:]), value, np.float32 if X.dtype == np.float32 else np.float64)
    return type(X._meta)(row) if sparse.issparse(X._meta) else row


def _first_row(X: Any) -> Any:
    for block in blocks_of(X):
        if (rows := dask.delayed(lambda part: rows_between(part, 0, 1))(block).compute()).shape[0]:
            return rows
    raise ValueError("X has no rows.")
