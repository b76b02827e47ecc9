"""The confusion matrix, accuracy and Cohen's kappa."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skmlx._base.memory import require_memory
from skmlx._runtime.jit import Array
from skmlx.metrics._labels import Cells, Labels, cells_of, code_pairs, read_targets, require_same_kind
from skmlx.metrics._options import check_option, label_list, refuse_option


def accuracy_score(y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None) -> float:
    """The share of rows whose label, or whole set of labels, is predicted exactly.

    Parameters
    ----------
    y_true, y_pred : vectors of labels, or multilabel indicator matrices
    normalize : bool, default=True
        If false, give the number, or the weight, of such rows instead.
    sample_weight : array-like of shape (n_samples,), default=None
    """
    if not isinstance(normalize, bool | np.bool_):
        refuse_option("normalize", normalize, "True or False")
    true, predicted, weights = read_targets(y_true, y_pred, sample_weight)
    if isinstance(true, Labels):
        require_same_kind(true.levels, predicted.levels)
        rows, columns, weights = code_pairs(true, predicted, weights)
        right = true.levels[rows] == predicted.levels[columns]
    else:
        right = np.diff((true != predicted).indptr) == 0
        weights = np.ones(len(right)) if weights is None else weights
    hits = float(weights[right].sum())
    return hits / float(weights.sum()) if normalize else hits


def confusion_matrix(
    y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None, normalize: str | None = None
) -> Array:
    """A matrix whose entry (i, j) counts the rows of class i that were predicted to be of class j.

    Parameters
    ----------
    y_true, y_pred : vectors of labels
    labels : array-like, default=None
        The classes to show, in order; by default all that occur, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
    normalize : {"true", "pred", "all"} or None, default=None
        Divide by the sum of each row, of each column, or of everything.
    """
    check_option("normalize", normalize, ("true", "pred", "all", None))
    cells = _selected_cells(y_true, y_pred, labels, sample_weight, "At least one label specified must be in y_true")
    size = len(cells.classes)
    require_memory(16 * size**2, f"A confusion matrix of {size:,} classes", "Choose some with `labels`.")
    matrix = np.bincount(cells.true * size + cells.predicted, cells.weight, size**2).reshape(size, size)
    if size == 1:
        warnings.warn(
            "A single label was found in the data, so the matrix is 1 x 1. Name the others in `labels`.",
            stacklevel=2,
        )
    if normalize:
        totals = matrix.sum(axis={"true": 1, "pred": 0, "all": None}[normalize], keepdims=True)
        return matrix / np.where(totals == 0, 1, totals)
    whole = sample_weight is None or (np.asarray(sample_weight).dtype.kind in "biu" and matrix.max() <= 2**53)
    return matrix.astype(np.int64 if whole else np.float64, copy=False)


def cohen_kappa_score(
    y1: Any,
    y2: Any,
    *,
    labels: Any = None,
    weights: str | None = None,
    sample_weight: Any = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """Agreement beyond chance: 1 less the ratio of the disagreement found to that of independent raters.

    Parameters
    ----------
    y1, y2 : vectors of labels
    labels : array-like, default=None
        The classes to consider, in order; by default all that occur, sorted.
    weights : {"linear", "quadratic"} or None, default=None
        Let a disagreement cost the distance between the classes' positions, or its square, instead of 1.
    sample_weight : array-like of shape (n_samples,), default=None
    replace_undefined_by : float, default=np.nan
        Given, with a warning, if not even independent raters could disagree.
    """
    check_option("weights", weights, ("linear", "quadratic", None))
    if not isinstance(replace_undefined_by, Real) or abs(replace_undefined_by) > 1:
        refuse_option("replace_undefined_by", replace_undefined_by, "NaN or a number from -1 to 1")
    cells = _selected_cells(y1, y2, labels, sample_weight, "At least one label in `labels` must be present in `y1`.")
    _, first, second = cells.margins()
    total, distances = first.sum(), np.abs(cells.true - cells.predicted)
    costs = distances > 0 if weights is None else distances if weights == "linear" else distances**2
    if total and (by_chance := (first * _cost_against(second, weights)).sum()):
        return float(1 - (costs * cells.weight).sum() * total / by_chance)
    cause = "`y1`, `y2` and `labels` have only one label in common"
    if not total:
        cause = "`y2` contains no labels that are present in both `y1` and `labels`"
    message = f"{cause}. `cohen_kappa_score` is undefined and set to replace_undefined_by={replace_undefined_by}."
    warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
    return replace_undefined_by


def _cost_against(counts: Array, weights: str | None) -> Array:
    """For each class, the total cost of disagreeing with `counts`. Running sums spare us a square matrix."""

    def from_one_side(counts: Array) -> Array:
        passed = np.concatenate([[0], counts[:-1].cumsum()])
        if weights is None:
            return passed
        linear = passed.cumsum()
        return linear if weights == "linear" else (2 * linear - passed).cumsum()

    return from_one_side(counts) + from_one_side(counts[::-1])[::-1]


def _selected_cells(y_true: Any, y_pred: Any, labels: Any, sample_weight: Any, none_found: str) -> Cells:
    true, predicted, weights = read_targets(y_true, y_pred, sample_weight)
    if not isinstance(true, Labels):
        raise ValueError("multilabel-indicator is not supported")
    cells = cells_of(true, predicted, weights)
    if labels is None:
        return cells
    wanted = label_list(labels)
    if not wanted:
        raise ValueError("'labels' should contain at least one label.")
    position_of = {label: position for position, label in enumerate(wanted)}
    positions = np.array([position_of.get(label, -1) for label in cells.classes.tolist()])
    rows, columns = positions[cells.true], positions[cells.predicted]
    if rows.max() < 0:
        raise ValueError(none_found)
    kept = (rows >= 0) & (columns >= 0)
    return Cells(np.array(wanted), rows[kept], columns[kept], cells.weight[kept])
