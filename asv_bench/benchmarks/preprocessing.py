"""Scalers and polynomial features."""

import functools

import numpy as np
import pandas as pd
import sklearn.preprocessing
from scipy import sparse

import skmlx.preprocessing

LIBRARIES = {"skmlx": skmlx.preprocessing, "sklearn": sklearn.preprocessing}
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


@functools.lru_cache(1)
def matrix(name):
    return MATRICES[name](np.random.default_rng(0))


class Standard:
    params, param_names = [[name for name in MATRICES if name != "50k_x_20"], list(LIBRARIES)], ["case", "library"]

    def make(self, case, module):
        return module.StandardScaler(with_mean="sparse" not in case)

    def setup(self, case, library):
        self.X, self.model = matrix(case), self.make(case, LIBRARIES[library])
        self.model.fit_transform(self.X)

    def time_fit(self, case, library):
        self.model.fit(self.X)

    def time_transform(self, case, library):
        self.model.transform(self.X)


class MinMax(Standard):
    params = [Standard.params[0][:-1], list(LIBRARIES)]

    def make(self, case, module):
        return module.MinMaxScaler()


class Polynomial(Standard):
    params = [["1k_x_10", "50k_x_20", "1m_x_3", "sparse_100k_x_5k"], list(LIBRARIES)]

    def make(self, case, module):
        return module.PolynomialFeatures()
