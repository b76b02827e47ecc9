"""Gaussian mixtures: the k-means start and 10 steps."""

import warnings

import numpy as np
import sklearn.mixture

import skmlx.mixture

from .common import Fit, Predict, Split

LIBRARIES = {"skmlx": skmlx.mixture, "sklearn": sklearn.mixture}
CASES = {  # rows, columns, components, the spread of the centres, the covariance type
    "200k_x_32": (200_000, 32, 8, 1.0, "full"),
    "overlapping_50k_x_32": (50_000, 32, 8, 0.1, "full"),
    "tied_50k_x_32": (50_000, 32, 8, 1.0, "tied"),
    "diag_100k_x_32": (100_000, 32, 8, 1.0, "diag"),
    "diag_overlapping_10k_x_300": (10_000, 300, 20, 0.02, "diag"),
    "100k_x_2": (100_000, 2, 5, 3.0, "full"),
    "5k_x_300": (5000, 300, 4, 0.3, "full"),
    "500_x_4": (500, 4, 3, 2.0, "full"),
    "bayesian_50k_x_10": (50_000, 10, 10, 2.0, "full"),
}


class Mixture(Fit, Predict):
    params, shared_models = [list(CASES), list(LIBRARIES)], CASES

    @staticmethod
    def load(case):
        rng, (n, d, k, spread, _) = np.random.default_rng(0), CASES[case]
        X = rng.normal(scale=spread, size=(k, d))[rng.integers(k, size=n + n // 4)] + rng.normal(size=(n + n // 4, d))
        return Split(X[:n], X[n:], None, None)

    def make(self, case, library):
        warnings.filterwarnings("ignore", "Best performing initialization")
        kind = getattr(LIBRARIES[library], "BayesianGaussianMixture" if "bayesian" in case else "GaussianMixture")
        return kind(n_components=CASES[case][2], covariance_type=CASES[case][4], max_iter=10, tol=0, random_state=0)
