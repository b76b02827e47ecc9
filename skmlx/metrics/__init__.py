"""Measures of classification, information and correlation."""

from skmlx.metrics._classification import accuracy_score, cohen_kappa_score, confusion_matrix
from skmlx.metrics._correlation import kendall, pearson, spearman
from skmlx.metrics._information import conditional_entropy, cross_entropy, entropy, kl_divergence, mutual_information
from skmlx.metrics._precision_recall import f1_score, fbeta_score, precision_score, recall_score

__all__ = [
    "accuracy_score",
    "cohen_kappa_score",
    "conditional_entropy",
    "confusion_matrix",
    "cross_entropy",
    "entropy",
    "f1_score",
    "fbeta_score",
    "kendall",
    "kl_divergence",
    "mutual_information",
    "pearson",
    "precision_score",
    "recall_score",
    "spearman",
]

# Pickled scorers name these functions, so they must not name the private modules.
for _name in __all__:
    globals()[_name].__module__ = __name__
