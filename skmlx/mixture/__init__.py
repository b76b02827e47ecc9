"""Gaussian mixtures."""

from skmlx.mixture._bayesian import BayesianGaussianMixture
from skmlx.mixture._gaussian import GaussianMixture

__all__ = ["BayesianGaussianMixture", "GaussianMixture"]
