"""`compare_models`, and the table that it returns."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from skmlx._base.frames import is_frame
from skmlx._runtime.jit import Array
from skmlx.metrics._options import check_option
from skmlx.stats._experiment import Experiment, Metric, check_confidence, interval, shifted_test


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class ModelComparison:
    """Several models' scores on one test set. Print it for a table.

    Attributes
    ----------
    names : list
        The models, in the order given, which the arrays follow.
    scores, low, high : ndarray of shape (n_models,)
        Each score and the ends of its interval, which is not corrected for the number of models.
    pvalues, raw_pvalues : ndarray of shape (n_models, n_models)
        Each pair's two-sided p-value, after and before the correction; 1 on the diagonal.
    metric, test, correction : str
    confidence_level : float
    """

    names: list[Any]
    scores: Array
    low: Array
    high: Array
    pvalues: Array
    raw_pvalues: Array
    metric: str
    test: str
    correction: str
    confidence_level: float

    def __repr__(self) -> str:
        names = self._labels()
        rows = [["model", self.metric, self._interval_name(), *(f"p vs {name}" for name in names)]]
        for i, name in enumerate(names):
            pvalues = ["-" if j == i else f"{pvalue:.2g}" for j, pvalue in enumerate(self.pvalues[i])]
            rows.append([name, f"{self.scores[i]:#.4g}", f"[{self.low[i]:#.4g}, {self.high[i]:#.4g}]", *pvalues])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        return "\n".join([*lines, f"p-values: {self.test} test, {self.correction.title()} correction"])

    def plot(self, ax: Any = None) -> Any:
        """Draw each score with its interval, and return the matplotlib axes."""
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(figsize=(6, 1 + 0.4 * len(self.names)), layout="constrained")[1]
        places = np.arange(len(self.names))
        ax.hlines(places, self.low, self.high)
        ax.plot(self.scores, places, "o")
        ax.set_yticks(places, self._labels(), parse_math=False)
        ax.set_ylim(len(places) - 0.5, -0.5)
        ax.set_xlabel(f"{self.metric}, with {self._interval_name()}", parse_math=False)
        return ax

    def _labels(self) -> list[str]:
        return [text if text.isprintable() else repr(text) for text in map(str, self.names)]

    def _interval_name(self) -> str:
        return f"{100 * self.confidence_level:g}% interval"


def compare_models(
    y_true: Any,
    predictions: Any,
    *,
    metric: Metric = "accuracy",
    test: str = "permutation",
    correction: str = "holm",
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> ModelComparison:
    """Score several models on one test set, with intervals, and test every pair.

    Parameters
    ----------
    y_true : array-like
    predictions : mapping or data frame
        Each model's name and predictions.
    test : {"permutation", "bootstrap"}, default="permutation"
        `permutation_test` or `paired_bootstrap_test`.
    correction : {"holm", "bonferroni"}, default="holm"
        Either bounds the chance that any pair is wrongly found to differ. Holm's p-values are never the greater.
    metric, n_resamples, confidence_level, random_state, n_jobs
        As in `bootstrap_ci`.
    """
    check_option("test", test, ("permutation", "bootstrap"))
    check_option("correction", correction, ("holm", "bonferroni"))
    check_confidence(confidence_level)
    if is_frame(predictions):
        predictions = nw.from_native(predictions, eager_only=True).to_dict()
    if not isinstance(predictions, Mapping) or len(predictions) < 2:
        raise ValueError(
            "predictions must be a dict or a data frame with the names and predictions of 2 or more models."
        )
    experiment = Experiment(y_true, metric, n_resamples, random_state, n_jobs)
    models = [experiment.predictions(y_pred, f"model {name!r}") for name, y_pred in predictions.items()]
    resampled = experiment.bootstrap(*models)
    scores, low, high = np.transpose([interval(*model, confidence_level) for model in resampled])
    if test == "permutation":
        tests = [experiment.permute(*pair, "two-sided") for pair in itertools.combinations(models, 2)]
    else:
        tests = [shifted_test(*pair, "two-sided") for pair in itertools.combinations(resampled, 2)]
    raw = np.array([result.pvalue for result in tests])
    squares = _square(np.minimum(_corrected(raw, correction), 1), len(models)), _square(raw, len(models))
    name = metric if isinstance(metric, str) else getattr(metric, "__name__", "score")
    return ModelComparison(list(predictions), scores, low, high, *squares, name, test, correction, confidence_level)


def _corrected(pvalues: Array, correction: str) -> Array:
    if correction == "bonferroni":
        return pvalues * len(pvalues)
    rising, corrected = np.argsort(pvalues), np.empty(len(pvalues))
    corrected[rising] = np.maximum.accumulate(pvalues[rising] * np.arange(len(pvalues), 0, -1))
    return corrected


def _square(pvalues: Array, n_models: int) -> Array:
    matrix, upper = np.ones((n_models, n_models)), np.triu_indices(n_models, 1)
    matrix[upper] = matrix.T[upper] = pvalues
    return matrix
