"""PCA and the truncated SVD."""

import importlib
import importlib.util
import tracemalloc

import numpy as np
from scipy import sparse

from .common import Fit, Split

CASES = {  # the model, the shape, parameters
    "200k_x_50": ("PCA", (200_000, 50), dict(n_components=10)),
    "float32_20k_x_784": ("PCA", (20_000, 784), dict(n_components=50)),
    "1k_x_20": ("PCA", (1000, 20), dict(n_components=2)),
    "full_20k_x_200": ("PCA", (20_000, 200), dict(svd_solver="full")),
    "randomized_4k_x_2k": ("PCA", (4000, 2000), dict(n_components=20)),
    "sparse_pca_50k_x_10k": ("PCA", (50_000, 10_000), dict(n_components=10)),
    "sparse_svd_50k_x_10k": ("TruncatedSVD", (50_000, 10_000), dict(n_components=50)),
    "svd_50k_x_200": ("TruncatedSVD", (50_000, 200), dict(n_components=10)),
}


class Decomposition(Fit):
    params = [list(CASES), ["skmlx", "sklearn", "sklearnex"]]

    @staticmethod
    def load(case):
        rng, (n, d) = np.random.default_rng(0), CASES[case][1]
        scales = np.arange(1, d + 1) ** -0.5
        if "sparse" in case:
            X = (sparse.random_array((n, d), density=0.003, rng=rng) * scales).tocsr()
        else:
            X = ((rng.random((n, d)) + 0.1) * scales).astype(np.float32 if "float32" in case else np.float64)
        return Split(X, X, None, None)

    def make(self, case, library):
        name, _, params = CASES[case]
        if library == "sklearnex" and (name != "PCA" or "sparse" in case or not importlib.util.find_spec(library)):
            raise NotImplementedError
        return getattr(importlib.import_module(f"{library}.decomposition"), name)(random_state=0, **params)

    def quality(self, model, data):
        return model.explained_variance_ratio_.sum()

    def time_transform(self, case, library):
        self.fitted.transform(self.data.X)

    def track_peak(self, case, library):
        if library == "sklearnex":
            return np.nan  # its allocations are not traced
        tracemalloc.start()
        self.model.fit(self.data.X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 2**20

    track_peak.unit = "MiB"
