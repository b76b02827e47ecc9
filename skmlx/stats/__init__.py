"""How sure a test score is, and whether one model really beats another."""

from skmlx.stats._comparison import ModelComparison, compare_models
from skmlx.stats._experiment import ConfidenceInterval, Difference
from skmlx.stats._inference import bootstrap_ci, paired_bootstrap_test, permutation_test

__all__ = [
    "ConfidenceInterval",
    "Difference",
    "ModelComparison",
    "bootstrap_ci",
    "compare_models",
    "paired_bootstrap_test",
    "permutation_test",
]

ConfidenceInterval.__module__ = Difference.__module__ = ModelComparison.__module__ = __name__  # for pickles
