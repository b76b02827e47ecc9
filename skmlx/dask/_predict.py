"""Any fitted model's answers, partition by partition."""

import contextlib
import copy
import warnings
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skmlx.dask._tables import blocks_of, by_rows, is_spread, rows_between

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
    if not is_spread(X):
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
            with warnings.catch_warnings(action="ignore"):
                answer = self._call(_made_up_row(X))
        except Exception:
            answer = self._call(_first_row(X))
        if isinstance(answer, list):
            raise TypeError(f"{method} gives a list with a table for each target, which no Dask collection can hold.")
        self.nothing = _as_array(answer)[:0]
        self._empty_frame = answer[:0] if isinstance(answer, pd.DataFrame) else None
        self._labels = _column_labels(model, method, self.nothing.shape[1:])

    def array(self, rows: Any) -> Any:
        return _as_array(self._call(rows)) if rows.shape[0] else self.nothing

    def frame(self, rows: Any) -> Any:
        if self._empty_frame is not None:  # whose columns keep their own types
            return (self._call(rows) if len(rows) else self._empty_frame).set_axis(rows.index)
        if sparse.issparse(answer := self.array(rows)) or answer.ndim > 2:
            raise TypeError("This answer is sparse or has over two axes, so X must be an array: X.to_dask_array().")
        dtype = object if answer.dtype.kind in "UO" else None  # or pandas would infer one for each partition
        if answer.ndim == 1:
            return pd.Series(answer, rows.index, dtype)
        return pd.DataFrame(answer, rows.index, self._labels, dtype)


def _column_labels(model: Any, method: str, row_shape: tuple[int, ...]) -> Any:
    labels: Any = ()
    if method == "transform":
        with contextlib.suppress(AttributeError, ValueError):  # a pipeline has the method even if a step lacks it
            labels = model.get_feature_names_out()
    elif method.endswith("proba") or (method == "decision_function" and not _scores_pairs(model)):
        labels = getattr(model, "classes_", ())
    return labels if isinstance(labels, np.ndarray) and labels.shape == row_shape else None


def _scores_pairs(model: Any) -> bool:
    """Three classes make three pairs, so the width does not tell."""
    return any(
        name.endswith("decision_function_shape") and value == "ovo" for name, value in model.get_params().items()
    )


def _as_array(answer: Any) -> Any:
    return answer if sparse.issparse(answer) else np.asarray(answer)


def _answer_block(rows: Any, answerer: _Answerer) -> Any:
    while isinstance(rows, list):  # the one block along each axis of columns
        (rows,) = rows
    return answerer.array(rows)


def _answer_partition(rows: Any, answerer: _Answerer) -> Any:
    return answerer.frame(rows)


def _made_up_row(X: Any) -> Any:
    if not isinstance(X, da.Array):
        return X._meta_nonempty.iloc[:1]
    row = np.ones((1, *X.shape[1:]), X.dtype)
    return type(X._meta)(row) if sparse.issparse(X._meta) else row


def _first_row(X: Any) -> Any:
    for block in blocks_of(X):
        if (rows := dask.delayed(lambda part: rows_between(part, 0, 1))(block).compute()).shape[0]:
            return rows
    raise ValueError("X has no rows.")
