"""Multilayer perceptrons."""

from skmlx.neural_network._classes import MLPClassifier, MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
