"""An interval for one model's score, and tests of the difference between two."""

from typing import Any

from skmlx.metrics._options import check_option
from skmlx.stats._experiment import (
    ConfidenceInterval,
    Difference,
    Experiment,
    Metric,
    check_confidence,
    interval,
    shifted_test,
)

_ALTERNATIVES = ("two-sided", "greater", "less")


def bootstrap_ci(
    y_true: Any,
    y_pred: Any,
    *,
    metric: Metric = "accuracy",
    n_resamples: int = 9999,
    confidence_level: float = 0.95,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> ConfidenceInterval:
    """Score predictions, with a percentile bootstrap interval.

    Parameters
    ----------
    y_true, y_pred : array-like
        The targets of a test set whose rows are independent, and a model's predictions: labels or numbers, or
        scores for "roc_auc", or probabilities for log loss.
    metric : str or callable, default="accuracy"
        "accuracy", "balanced_accuracy", "kappa", "roc_auc", "roc_auc_ovr" or "r2"; "f1", "precision" or "recall",
        alone or with "_macro", "_micro" or "_weighted"; "log_loss", "mean_squared_error", "mean_absolute_error" or
        "root_mean_squared_error", alone or after "neg_". Or any function of `(y_true, y_pred)`, which gets arrays.
    n_resamples : int, default=9999
    confidence_level : float, default=0.95
    random_state : int, RandomState, Generator or None, default=None
        Fixes the result on any number of threads.
    n_jobs : int or None, default=None
        Threads for a named metric; None uses every core.

    Returns
    -------
    ConfidenceInterval
        With `estimate`, `low` and `high`.
    """
    check_confidence(confidence_level)
    experiment = Experiment(y_true, metric, n_resamples, random_state, n_jobs)
    return interval(*experiment.bootstrap(experiment.predictions(y_pred, "y_pred"))[0], confidence_level)


def paired_bootstrap_test(
    y_true: Any,
    y_pred_a: Any,
    y_pred_b: Any,
    *,
    metric: Metric = "accuracy",
    alternative: str = "two-sided",
    n_resamples: int = 9999,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Difference:
    """Test whether two models score alike, by resampling the rows of the test set that they share.

    Parameters
    ----------
    y_true, y_pred_a, y_pred_b : array-like
        The targets, and each model's predictions.
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        "greater" looks for evidence that the first model's score is the greater.
    metric, n_resamples, random_state, n_jobs
        As in `bootstrap_ci`.

    Returns
    -------
    Difference
        With `statistic`, the first score less the second, and `pvalue`, at least `1 / (n_resamples + 1)`.
    """
    check_option("alternative", alternative, _ALTERNATIVES)
    experiment = Experiment(y_true, metric, n_resamples, random_state, n_jobs)
    first, second = experiment.predictions(y_pred_a, "y_pred_a"), experiment.predictions(y_pred_b, "y_pred_b")
    resampled_first, resampled_second = experiment.bootstrap(first, second)
    return shifted_test(resampled_first, resampled_second, alternative)


def permutation_test(
    y_true: Any,
    y_pred_a: Any,
    y_pred_b: Any,
    *,
    metric: Metric = "accuracy",
    alternative: str = "two-sided",
    n_resamples: int = 9999,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Difference:
    """Test whether two models are interchangeable, by swapping their predictions on a random half of the rows.

    It holds its error rate on a test set of any size. The parameters and the result are `paired_bootstrap_test`'s.
    """
    check_option("alternative", alternative, _ALTERNATIVES)
    experiment = Experiment(y_true, metric, n_resamples, random_state, n_jobs)
    first, second = experiment.predictions(y_pred_a, "y_pred_a"), experiment.predictions(y_pred_b, "y_pred_b")
    return experiment.permute(first, second, alternative)
