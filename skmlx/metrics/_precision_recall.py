"""Precision, recall and the F scores. All are `hits / (a * true + b * predicted)`, with a + b = 1."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skmlx._runtime.jit import Array
from skmlx.metrics._labels import Cells, Labels, cells_of, read_targets
from skmlx.metrics._options import check_option, label_list, refuse_option

_AVERAGES = (None, "micro", "macro", "weighted", "samples", "binary")
_PARAMETERS = """

    Parameters
    ----------
    y_true, y_pred : vectors of labels, or multilabel indicator matrices
    labels : array-like, default=None
        The classes or columns to score, in order; by default all that occur, sorted. Not for `average="binary"`.
    pos_label : label, default=1
        The class that `average="binary"` scores.
    average : {"binary", "micro", "macro", "weighted", "samples"} or None, default="binary"
        "micro" pools the counts of all classes. "macro" takes the mean of their scores, and "weighted" weighs
        each by its true rows. "samples" scores each row's set of labels. None gives an array, a score for each class.
    sample_weight : array-like of shape (n_samples,), default=None
    zero_division : "warn", 0, 1 or np.nan, default="warn"
        The value of 0 / 0. "warn" is 0 with a warning, and NaN is left out of averages.
    """


def precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The share of the rows predicted to be in a class that are."""
    return _score("Precision", 0, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)


def recall_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The share of the rows of a class that are predicted to be in it."""
    return _score("Recall", np.inf, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)


def f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The harmonic mean of precision and recall."""
    return _score("F-score", 1, y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)


def fbeta_score(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The harmonic mean of precision and recall, in which recall weighs `beta**2` times as much."""
    if not isinstance(beta, Real) or not beta >= 0:
        refuse_option("beta", beta, "a number from 0 to infinity")
    return _score("F-score", float(beta), y_true, y_pred, labels, pos_label, average, sample_weight, zero_division)


for _function in (precision_score, recall_score, f1_score, fbeta_score):
    _function.__doc__ = f"{_function.__doc__}{_PARAMETERS}"


def f_fraction(beta: float, hits: Array, true: Array, predicted: Array) -> tuple[Array, Array]:
    """The numerator and the denominator of the F score; of precision at beta 0, and of recall at infinity."""
    return (hits, true) if beta == np.inf else ((1 + beta**2) * hits, beta**2 * true + predicted)


def _score(
    name: str,
    beta: float,
    y_true: Any,
    y_pred: Any,
    labels: Any,
    pos_label: Any,
    average: str | None,
    sample_weight: Any,
    zero_division: Any,
) -> Any:
    check_option("average", average, _AVERAGES)
    if not (zero_division in ("warn", 0, 1) or (isinstance(zero_division, Real) and zero_division != zero_division)):
        refuse_option("zero_division", zero_division, "'warn', 0, 1 or NaN")
    true, predicted, weights = read_targets(y_true, y_pred, sample_weight)
    if average != "binary" and pos_label not in (None, 1):
        warnings.warn(
            f"Note that pos_label (set to {pos_label!r}) is ignored when average != 'binary' (got {average!r}). "
            "You may use labels=[pos_label] to specify a single positive class.",
            stacklevel=3,
        )
    if isinstance(true, Labels):
        counts = class_counts(cells_of(true, predicted, weights), labels, pos_label, average)
    else:
        counts = _indicator_counts(true, predicted, weights, labels, average)
    if average == "micro":
        counts = counts.sum(axis=1, keepdims=True)

    numerator, denominator = f_fraction(beta, *counts)
    if denominator.all():
        scores = numerator / denominator
    else:
        scores = np.full(len(numerator), 0.0 if zero_division == "warn" else float(zero_division))
        np.divide(numerator, denominator, out=scores, where=denominator != 0)
        if zero_division == "warn":
            _warn_undefined(name, beta, average, len(scores))
    if average is None:
        return scores
    return _mean(scores, counts[1] if average == "weighted" else weights if average == "samples" else None)


def class_counts(cells: Cells, labels: Any, pos_label: Any, average: str | None) -> Array:
    """The hits, true rows and predicted rows (axis 0) of the classes to score (axis 1)."""
    if average == "samples":
        raise ValueError("Samplewise metrics are not available outside of multilabel classification.")
    counts = np.array(cells.margins())
    if average != "binary" and labels is None:
        return counts
    classes = cells.classes.tolist()
    if average == "binary":
        check_binary(classes, pos_label)
    wanted = [pos_label] if average == "binary" else label_list(labels)
    if average != "binary" and any(isinstance(label, str) != isinstance(classes[0], str) for label in wanted):
        raise ValueError(f"Mix of label input types (string and number): labels={wanted[:9]}, classes {classes[:9]}.")
    position_of = {label: position for position, label in enumerate(classes)}
    positions = np.array([position_of.get(label, -1) for label in wanted], np.intp)
    return counts[:, positions] * (positions >= 0)


def check_binary(classes: list[Any], pos_label: Any) -> None:
    if len(classes) > 2:
        _refuse_binary("multiclass", _AVERAGES[:4])
    if len(classes) == 2 and pos_label not in classes:
        raise ValueError(f"pos_label={pos_label} is not a valid label. It should be one of {np.array(classes)}")


def _refuse_binary(kind: str, averages: tuple[str | None, ...]) -> None:
    raise ValueError(
        f"Target is {kind} but average='binary'. Please choose another average setting, one of {list(averages)}."
    )


def _indicator_counts(true: Any, predicted: Any, weights: Array | None, labels: Any, average: str | None) -> Array:
    if average == "binary":
        _refuse_binary("multilabel-indicator", _AVERAGES[:5])
    if labels is not None:
        columns = label_list(labels)
        if strays := [column for column in columns if column not in range(true.shape[1])]:
            raise ValueError(f"All labels must be in [0, n labels), as they number columns, and one is {strays[0]!r}.")
        true, predicted = (matrix[:, np.array(columns, np.intp)] for matrix in (true, predicted))
    matrices = true.multiply(predicted), true, predicted
    if average == "samples":
        return np.array([np.diff(matrix.indptr) for matrix in matrices], np.float64)
    return np.array([(np.ones(true.shape[0]) if weights is None else weights) @ matrix for matrix in matrices])


def _mean(scores: Array, weights: Array | None) -> float:
    """Without NaN; and unweighted if nothing else has any weight."""
    known = scores == scores
    scores = scores[known]
    if weights is not None and (total := weights[known].sum()):
        return float((scores * weights[known]).sum() / total)
    return float(scores.sum() / len(scores)) if len(scores) else np.nan


def _warn_undefined(name: str, beta: float, average: str | None, n_scores: int) -> None:
    scored, counted = ("samples", "labels") if average == "samples" else ("labels", "samples")
    where = "due to" if n_scores == 1 else f"in {scored} with"
    missing = "predicted" if beta == 0 else "true" if beta == np.inf else "true nor predicted"
    warnings.warn(
        f"{name} is ill-defined and being set to 0.0 {where} no {missing} {counted}. "
        "Use `zero_division` parameter to control this behavior.",
        UndefinedMetricWarning,
        stacklevel=4,
    )
