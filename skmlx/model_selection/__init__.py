"""Tools for tuning and judging an estimator."""

from skmlx.model_selection._bias_variance import Decomposition, bias_variance_decomposition
from skmlx.model_selection._search import GridSearchCV, RandomizedSearchCV

__all__ = ["Decomposition", "GridSearchCV", "RandomizedSearchCV", "bias_variance_decomposition"]

Decomposition.__module__ = __name__  # for pickles
