"""Multilayer perceptrons. Both libraries take the same steps, so they reach the same quality."""

import warnings

import numpy as np
import sklearn.neural_network
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import skmlx.neural_network

from .common import Fit, Predict, Split

LIBRARIES = {"skmlx": skmlx.neural_network, "sklearn": sklearn.neural_network}
CASES = {  # rows, columns, classes, parameters
    "20k_x_28": (20_000, 28, 2, dict(max_iter=20)),
    "float32_20k_x_28": (20_000, 28, 2, dict(max_iter=5)),
    "tanh_64_64": (10_000, 10, 5, dict(max_iter=5, hidden_layer_sizes=(64, 64), activation="tanh", batch_size=32)),
    "784_100": (5000, 784, 10, dict(max_iter=4)),
    "wide_784_1024_512": (4000, 784, 10, dict(max_iter=1, hidden_layer_sizes=(1024, 512))),
    "float32_wide_big_batch": (8000, 784, 10, dict(max_iter=1, hidden_layer_sizes=(1024, 512), batch_size=2000)),
    "sparse_4k_x_10k": (4000, 10_000, 5, dict(max_iter=2)),
    "lbfgs_5k_x_28": (5000, 28, 3, dict(max_iter=30, solver="lbfgs")),
}


class Perceptron(Fit, Predict):
    params, shared_models = [list(CASES), list(LIBRARIES)], CASES

    @staticmethod
    def load(case):
        rng, (n, d, k, _) = np.random.default_rng(0), CASES[case]
        if "sparse" in case:
            X = sparse.random_array((2 * n, d), density=0.004, format="csr", rng=rng)
        else:
            X = rng.standard_normal((2 * n, d), np.float32 if "float32" in case else np.float64)
        y = np.abs(X @ rng.normal(size=(d, k)) + 1).argmax(axis=1)
        return Split(X[:n], X[n:], y[:n], y[n:])

    def make(self, case, library):
        warnings.simplefilter("ignore", ConvergenceWarning)
        return LIBRARIES[library].MLPClassifier(random_state=0, **CASES[case][3])
