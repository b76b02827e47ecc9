"""One test set and one metric, and the resampling that intervals and tests are made of."""

import functools
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.validation import check_scalar

from skmlx._base.frames import frame_columns, is_frame, numeric_matrix
from skmlx._base.inputs import draw_seed
from skmlx._base.memory import require_memory
from skmlx._base.sparse_input import refuse_malformed
from skmlx._engines.scoring import resampling
from skmlx._engines.scoring.ranks import mean_ranks
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.metrics._options import check_option
from skmlx.stats._scorers import BUILDERS, Builder, Score, class_probabilities, class_scores, from_function

Metric = str | Callable[[Any, Any], float]
_TIE = 1e-11  # differences closer than this share of the scores are equal but for rounding


class ConfidenceInterval(NamedTuple):
    """A score on the whole test set, and the ends of its interval."""

    estimate: float
    low: float
    high: float


class Difference(NamedTuple):
    """The first model's score less the second's, and the chance of so extreme a difference if neither is better."""

    statistic: float
    pvalue: float


def _holds_numbers(column: Any) -> bool:
    return not (column.is_text or column.is_category)


def _rows(values: Any, name: str) -> Array:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Drop those rows.")
    try:
        refuse_malformed(values)
        array = values.toarray() if sparse.issparse(values) else np.asarray(values)
    except ValueError:  # rows of several lengths, such as the tags of sentences
        array = np.fromiter(values, object)
    if array.dtype == object and is_frame(values) and all(map(_holds_numbers, frame_columns(values))):
        array = numeric_matrix(values)  # nullable columns
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        array = np.asarray(values, object)  # NumPy would spell out any numbers and NaN among the strings
    if not array.ndim or len(array) < 2:
        raise ValueError(f"{name} must have at least two rows.")
    return array[:, 0] if array.shape[1:] == (1,) else array


class Experiment:
    """Every model meets the same resamples, which makes comparisons paired."""

    def __init__(self, y_true: Any, metric: Metric, n_resamples: int, random_state: Any, n_jobs: int | None) -> None:
        self._build: Builder
        if hasattr(metric, "get_metadata_routing"):
            raise TypeError(
                "metric is a scorer, which takes a model. Pass its name, or a function of (y_true, y_pred)."
            )
        if callable(metric):  # users' code need not be safe on threads
            self._build, self._n_threads = functools.partial(from_function, metric), 1
        else:
            check_option("metric", metric, tuple(BUILDERS))
            self._build, self._n_threads = BUILDERS[metric], thread_count(n_jobs)
        self._n_resamples = int(check_scalar(n_resamples, "n_resamples", Integral, min_val=1))
        require_memory(32 * self._n_resamples, f"Keeping {n_resamples:,} scores", "Lower n_resamples.")
        self._y_true, self._metric, self._key = _rows(y_true, "y_true"), metric, draw_seed(random_state)

    def predictions(self, y_pred: Any, name: str) -> Array:
        rows = _rows(y_pred, name)
        if len(rows) != len(self._y_true):
            raise ValueError(f"y_true has {len(self._y_true)} rows, but {name} has {len(rows)}.")
        return rows

    def bootstrap(self, *models: Array) -> list[tuple[float, Array]]:
        """Each model's score on the whole test set, and on each resample."""
        scores, n_rows = [self._build(self._y_true, y_pred) for y_pred in models], len(self._y_true)
        estimates = [_defined(score, np.ones((1, n_rows), np.uint8))[0] for score in scores]

        def score_all(weights: Array) -> Array:
            return np.column_stack([score(weights) for score in scores])

        resampled = resampling.bootstrap(score_all, n_rows, self._n_resamples, self._key, self._n_threads)
        return list(zip(estimates, resampled.T, strict=True))

    def permute(self, first: Array, second: Array, alternative: str) -> Difference:
        n_rows = len(first)
        first, second = self._comparable(first), self._comparable(second)
        if first.shape != second.shape:
            raise ValueError(f"Predictions of shapes {first.shape} and {second.shape} cannot be swapped.")
        if (first.dtype.kind == "U") != (second.dtype.kind == "U"):  # NumPy would spell out the numbers
            first, second = first.astype(object), second.astype(object)
        score = self._build(np.concatenate([self._y_true] * 2), np.concatenate([first, second]))
        scores = _defined(score, np.eye(2, dtype=np.uint8).repeat(n_rows, axis=1))
        null = resampling.swap(score, n_rows, self._n_resamples, self._key, self._n_threads)
        return _test(scores[0], scores[1], null, alternative)

    def _comparable(self, y_pred: Array) -> Array:
        """The form in which one model's predictions can be swapped with another's."""
        if self._metric in ("roc_auc", "roc_auc_ovr"):  # only order counts, so the models' scales must not
            return np.apply_along_axis(mean_ranks, 0, class_scores(y_pred))
        return class_probabilities(y_pred) if self._metric in ("log_loss", "neg_log_loss") else y_pred


def check_confidence(level: Any) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"confidence_level must lie between 0 and 1, as 0.95 does, not {level!r}.")


def interval(estimate: float, resampled: Array, level: float) -> ConfidenceInterval:
    low, high = np.quantile(_without_undefined(resampled), [(1 - level) / 2, (1 + level) / 2]).tolist()
    return ConfidenceInterval(estimate, low, high)


def shifted_test(first: tuple[float, Array], second: tuple[float, Array], alternative: str) -> Difference:
    """Moved to centre on zero, the resampled differences stand for those of two equally good models."""
    return _test(first[0], second[0], first[1] - second[1] - (first[0] - second[0]), alternative)


def _test(first: float, second: float, null: Array, alternative: str) -> Difference:
    observed, null = first - second, _without_undefined(null)
    extremity: Any = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}[alternative]
    as_extreme = np.count_nonzero(extremity(null) >= extremity(observed) - _TIE * max(abs(first), abs(second)))
    # The observed difference counts as one of the draws, which keeps the test valid and the p-value above zero.
    return Difference(observed, (int(as_extreme) + 1) / (len(null) + 1))


def _defined(score: Score, weights: Array) -> list[float]:
    if not np.isfinite(scores := score(weights)).all():
        raise ValueError("The metric is undefined on this test set, as it may be if y_true is constant.")
    return scores.tolist()


def _without_undefined(scores: Array) -> Array:
    defined = scores[np.isfinite(scores)]
    if not len(defined):
        raise ValueError("The metric is undefined on every resample. The test set is too small for it.")
    if len(defined) < len(scores):
        message = f"The metric is undefined on {len(scores) - len(defined)} of {len(scores)} resamples, now left out."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=4)
    return defined
