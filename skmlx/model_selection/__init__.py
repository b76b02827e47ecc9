"""Tools for judging an estimator."""

from skmlx.model_selection._bias_variance import Decomposition, bias_variance_decomposition

__all__ = ["Decomposition", "bias_variance_decomposition"]

Decomposition.__module__ = __name__  # for pickles
