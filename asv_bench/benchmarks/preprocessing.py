"""Scalers and polynomial features."""

import numpy as np
import pandas as pd
from scipy import sparse

from .common import Fit, Predict, Split, first_rows, peer

LIBRARIES = ["skmlx", "sklearn"]
MATRICES = {
    "200k_x_50": lambda rng: rng.random((200_000, 50)),
    "float32_20k_x_784": lambda rng: rng.random((20_000, 784), np.float32),
    "1m_x_3": lambda rng: rng.random((1_000_000, 3)),
    "frame_500k_x_20": lambda rng: pd.DataFrame(rng.random((500_000, 20))).add_prefix("x"),
    "500_x_20k": lambda rng: rng.random((500, 20_000)),
    "1k_x_10": lambda rng: rng.random((1000, 10)),
    "50k_x_20": lambda rng: rng.random((50_000, 20)),
    "sparse_100k_x_5k": lambda rng: sparse.random_array((100_000, 5000), density=0.004, format="csr", rng=rng),
}


class _Transformer(Fit, Predict):
    method = "transform"

    @staticmethod
    def load(case):
        X = MATRICES[case](np.random.default_rng(0))
        return Split(X, X, None, None)

    def quality(self, model, data):
        """The mean size of an output, on which the libraries must agree."""
        return abs(model.transform(first_rows(data.X_test, 100))).mean()


class Standard(_Transformer):
    params = [[name for name in MATRICES if name != "50k_x_20"], LIBRARIES]

    def make(self, case, library):
        return peer(f"{library}.preprocessing").StandardScaler(with_mean="sparse" not in case)


class MinMax(_Transformer):
    params = [Standard.params[0][:-1], LIBRARIES]

    def make(self, case, library):
        return peer(f"{library}.preprocessing").MinMaxScaler()


class Polynomial(_Transformer):
    params = [["1k_x_10", "50k_x_20", "1m_x_3", "sparse_100k_x_5k"], LIBRARIES]

    def make(self, case, library):
        return peer(f"{library}.preprocessing").PolynomialFeatures()
