"""Metrics that score many weightings of one test set at once.

Each builder reads the targets and predictions once, and returns a function from weights, of shape
(n_resamples, n_rows), to a score for each resample; NaN where the metric is undefined.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.scoring.resampling import weighted_auc, weighted_totals
from skmlx._math.rows import as_rows
from skmlx._runtime.jit import Array
from skmlx.metrics._correlation import finite_numbers
from skmlx.metrics._labels import Cells, Labels, cell_for_each_row, read_target, read_targets
from skmlx.metrics._precision_recall import f_fraction

Score = Callable[[Array], Array]
Builder = Callable[[Any, Any], Score]


def _totals_of(quantities: Any) -> Score:
    """Each row of `quantities` has a value for every example. The function gives their sums, on axis 0."""
    rows: Any = as_rows(sparse.csr_array(quantities, dtype=np.float64))
    return lambda weights: weighted_totals(weights, rows).T


def _n_drawn(weights: Array) -> int:
    return int(weights[0].sum())  # the same in every resample


def _mean_of(values: Array) -> Score:
    totals = _totals_of(values[None])
    return lambda weights: totals(weights)[0] / _n_drawn(weights)


def _divide(numerator: Array, denominator: Array, otherwise: float) -> Array:
    return np.divide(numerator, denominator, out=np.full(np.shape(numerator), otherwise), where=denominator != 0)


def _cells(y_true: Any, y_pred: Any) -> Cells:
    true, predicted, _ = read_targets(y_true, y_pred, None)
    if not isinstance(true, Labels):
        raise ValueError("Named metrics take one label for each row. For multilabel targets, pass a function.")
    return cell_for_each_row(true, predicted)


def _class_counts(cells: Cells) -> Callable[[Array], tuple[Array, Array, Array]]:
    """The hits, true rows and predicted rows, each of shape (n_classes, n_resamples)."""
    size, wrong = len(cells.classes), np.flatnonzero(cells.true != cells.predicted)
    # A right row is a true positive. A wrong one is a false negative of one class and a false positive of another.
    kinds = np.append(cells.true + size * (cells.true != cells.predicted), cells.predicted[wrong] + 2 * size)
    rows = np.append(np.arange(len(cells.true)), wrong)
    totals = _totals_of(sparse.coo_array((np.ones(len(rows)), (kinds, rows)), shape=(3 * size, len(cells.true))))

    def counts(weights: Array) -> tuple[Array, Array, Array]:
        hits, missed, false_alarms = np.split(totals(weights), 3)
        return hits, hits + missed, hits + false_alarms

    return counts


def _accuracy(y_true: Any, y_pred: Any) -> Score:
    cells = _cells(y_true, y_pred)
    return _mean_of(cells.true == cells.predicted)


def _balanced_accuracy(y_true: Any, y_pred: Any) -> Score:
    counts = _class_counts(_cells(y_true, y_pred))

    def score(weights: Array) -> Array:
        hits, true, _ = counts(weights)
        return _divide(hits, true, 0.0).sum(axis=0) / (true > 0).sum(axis=0)

    return score


def _f_score(beta: float, average: str, y_true: Any, y_pred: Any) -> Score:
    if average == "micro":
        return _accuracy(y_true, y_pred)
    cells = _cells(y_true, y_pred)
    counts, positive = _class_counts(cells), np.array([label == 1 for label in cells.classes.tolist()])
    if average == "binary" and len(positive) - positive.any() > 1:
        raise ValueError(
            f"This metric scores the class 1 against one other, but the classes are {cells.classes[:9]}. "
            "Name an average, as in 'f1_macro', or pass `y == label` for targets and predictions."
        )

    def score(weights: Array) -> Array:
        hits, true, predicted = counts(weights)
        scores = _divide(*f_fraction(beta, hits, true, predicted), 0.0)
        if average == "binary":
            return scores[positive].sum(axis=0)
        shares = true if average == "weighted" else true + predicted > 0
        return (scores * shares).sum(axis=0) / shares.sum(axis=0)

    return score


def _kappa(y_true: Any, y_pred: Any) -> Score:
    counts = _class_counts(_cells(y_true, y_pred))

    def score(weights: Array) -> Array:
        (hits, true, predicted), n = counts(weights), float(_n_drawn(weights))
        return 1 - _divide(n * (n - hits.sum(axis=0)), n * n - (true * predicted).sum(axis=0), np.nan)

    return score


def _class_numbers(y_true: Any) -> tuple[Array, int]:
    """Each row's place among the sorted classes, and the number of classes."""
    if not isinstance(labels := read_target(y_true, "y_true"), Labels):
        raise ValueError("This metric needs one class label for each row of y_true.")
    cells = cell_for_each_row(labels, labels)
    return cells.true, len(cells.classes)


def class_scores(y_pred: Any) -> Array:
    """A column for each class; for two classes, only that of the greater."""
    scores = finite_numbers(y_pred, "y_pred")
    if scores.ndim > 2:
        raise ValueError(f"ROC AUC takes a vector or a matrix of scores, not shape {scores.shape}.")
    return scores[:, None] if scores.ndim == 1 else scores[:, 1:] if scores.shape[1] == 2 else scores


def _area(is_positive: Array, scores: Array) -> Score:
    order = np.argsort(scores)
    negatives, positives = order[~is_positive[order]], order[is_positive[order]]
    ranks = [scores[negatives].searchsorted(scores[positives], side) for side in ("left", "right")]
    indices = [array.astype(np.uint32) for array in (negatives, positives, *ranks)]
    return lambda weights: weighted_auc(weights, *indices)


def _roc_auc(one_against_rest: bool, y_true: Any, y_pred: Any) -> Score:
    (classes, n_classes), scores = _class_numbers(y_true), class_scores(y_pred)
    if n_classes < 2 or (n_classes > 2 and not one_against_rest):
        raise ValueError(f"'roc_auc' needs two classes, and y_true has {n_classes}. For more, use 'roc_auc_ovr'.")
    scored = range(n_classes) if n_classes > 2 else [1]
    if scores.shape[1] != len(scored):
        raise ValueError(f"y_true has {n_classes} classes, but y_pred has shape {np.shape(y_pred)}.")
    areas = [_area(classes == positive, column) for positive, column in zip(scored, scores.T, strict=True)]
    return lambda weights: np.mean([area(weights) for area in areas], axis=0)


def class_probabilities(y_pred: Any) -> Array:
    """A column for each class, kept off 0 and 1 by the precision that they came in."""
    given = finite_numbers(y_pred, "y_pred")
    probabilities = np.column_stack([1.0 - given.astype(np.float64), given]) if given.ndim == 1 else given
    if probabilities.ndim != 2 or probabilities.min() < 0 or np.abs(probabilities.sum(axis=1) - 1).max() > 1e-2:
        raise ValueError("Log loss takes probabilities: of the greater of two classes, or rows that sum to 1.")
    least = float(np.finfo(given.dtype if given.dtype.kind == "f" else np.float64).eps)
    return np.clip(probabilities.astype(np.float64), least, 1 - least)


def _log_loss(y_true: Any, y_pred: Any) -> Score:
    (classes, n_classes), probabilities = _class_numbers(y_true), class_probabilities(y_pred)
    if probabilities.shape[1] != n_classes:
        raise ValueError(f"y_true has {n_classes} classes, but y_pred has probabilities of {probabilities.shape[1]}.")
    return _mean_of(-np.log(probabilities[np.arange(len(classes)), classes]))


def _targets_and_errors(y_true: Any, y_pred: Any) -> tuple[Array, Array]:
    """With a row for each output."""
    true, predicted = finite_numbers(y_true, "y_true").astype(np.float64), finite_numbers(y_pred, "y_pred")
    if true.shape != predicted.shape or true.ndim > 2:
        raise ValueError(f"y_true and y_pred must be vectors or matrices alike, not {true.shape}, {predicted.shape}.")
    return np.atleast_2d(true.T), np.atleast_2d((predicted - true).T)


def _mean_error(power: int, y_true: Any, y_pred: Any) -> Score:
    return _mean_of((np.abs(_targets_and_errors(y_true, y_pred)[1]) ** power).mean(axis=0))


def _root_mean_squared_error(y_true: Any, y_pred: Any) -> Score:
    totals = _totals_of(_targets_and_errors(y_true, y_pred)[1] ** 2)
    return lambda weights: np.sqrt(totals(weights) / _n_drawn(weights)).mean(axis=0)


def _r2(y_true: Any, y_pred: Any) -> Score:
    true, errors = _targets_and_errors(y_true, y_pred)
    centred = true - np.median(true, axis=1, keepdims=True)
    totals = _totals_of(np.vstack([errors**2, centred, centred**2]))

    def score(weights: Array) -> Array:
        unexplained, sums, squares = np.split(totals(weights), 3)
        spread = squares - sums**2 / _n_drawn(weights)
        return 1 - _divide(unexplained, spread * (spread > 1e-12 * squares), np.nan).mean(axis=0)

    return score


def _negated(build: Builder, y_true: Any, y_pred: Any) -> Score:
    score = build(y_true, y_pred)
    return lambda weights: -score(weights)


def from_function(metric: Callable[[Any, Any], float], y_true: Array, y_pred: Array) -> Score:
    def score(weights: Array) -> Array:
        draws = (np.repeat(np.arange(len(y_true)), counts) for counts in weights)
        return np.array([float(metric(y_true[rows], y_pred[rows])) for rows in draws])

    return score


_LOSSES: dict[str, Builder] = {
    "log_loss": _log_loss,
    "mean_absolute_error": functools.partial(_mean_error, 1),
    "mean_squared_error": functools.partial(_mean_error, 2),
    "root_mean_squared_error": _root_mean_squared_error,
}
BUILDERS: dict[str, Builder] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    **{
        f"{name}_{average}".removesuffix("_binary"): functools.partial(_f_score, beta, average)
        for name, beta in [("f1", 1), ("precision", 0), ("recall", np.inf)]
        for average in ("binary", "macro", "micro", "weighted")
    },
    "kappa": _kappa,
    "cohen_kappa": _kappa,
    "roc_auc": functools.partial(_roc_auc, False),
    "roc_auc_ovr": functools.partial(_roc_auc, True),
    "r2": _r2,
    **_LOSSES,
    **{f"neg_{name}": functools.partial(_negated, build) for name, build in _LOSSES.items()},
}
