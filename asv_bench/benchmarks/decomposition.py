"""PCA, the truncated SVD and probabilistic PCA."""

import numpy as np
from scipy import sparse
from sklearn.metrics import r2_score

from .common import Fit, Predict, Split, peer

RANK = 5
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


class Decomposition(Fit, Predict):
    params, method = [list(CASES), ["skmlx", "sklearn", "sklearnex"]], "transform"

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
        if library == "sklearnex" and (name != "PCA" or "sparse" in case):
            raise NotImplementedError
        return getattr(peer(f"{library}.decomposition"), name)(random_state=0, **params)

    def quality(self, model, data):
        return model.explained_variance_ratio_.sum()


class Imputer:
    """Fills the holes of rows by `ProbabilisticPCA`, or by scikit-learn's way to the same end."""

    def __init__(self, library):
        if library == "skmlx":
            self.model = peer("skmlx.decomposition").ProbabilisticPCA(RANK, random_state=0)
            self.impute = self.model.impute
        else:
            peer("sklearn.experimental.enable_iterative_imputer")
            self.model = peer("sklearn.impute").IterativeImputer(random_state=0)
            self.impute = self.model.transform

    def fit(self, X, y):
        self.model.fit(X)
        return self


class MissingValues(Fit, Predict):
    """A fifth of the entries are hidden. Quality is the R2 of those that are filled in, in held-out rows."""

    shapes = {"10k_x_20": (10_000, 20), "2k_x_60": (2000, 60), "300_x_10": (300, 10)}
    params, method = [list(shapes), ["skmlx", "sklearn"]], "impute"
    shared_models = shapes

    @classmethod
    def load(cls, case):
        rng, (n, d) = np.random.default_rng(0), cls.shapes[case]
        whole = rng.normal(size=(2 * n, RANK)) @ rng.normal(size=(RANK, d)) + rng.normal(size=(2 * n, d))
        X = np.where(rng.random(whole.shape) < 0.2, np.nan, whole)
        return Split(X[:n], X[n:], None, whole[n:])

    def make(self, case, library):
        return Imputer(library)

    def quality(self, model, data):
        hidden = np.isnan(data.X_test)
        return r2_score(data.y_test[hidden], model.impute(data.X_test)[hidden])
