"""Kernel density scores beside scikit-learn."""

import numpy as np

from .common import Comparison, Split
from .neighbors import peer

CASES = {
    "gaussian_2": ((20_000, 2), dict(bandwidth=0.2)),
    "gaussian_2_rtol": ((20_000, 2), dict(bandwidth=0.2, rtol=1e-4)),
    "gaussian_32": ((10_000, 32), dict(bandwidth=1.0)),
    "epanechnikov_3": ((100_000, 3), dict(bandwidth=0.3, kernel="epanechnikov")),
    "haversine": ((20_000, 2), dict(bandwidth=0.03, metric="haversine")),
    "small": ((300, 1), dict(bandwidth=0.3)),
}


class KernelDensityScores(Comparison):
    params = [list(CASES), ["skmlx", "sklearn"]]

    @staticmethod
    def load(case):
        n_rows, n_features = CASES[case][0]
        X = np.random.default_rng(0).normal(size=(n_rows + 1000, n_features)) * (0.3 if case == "haversine" else 1)
        return Split(X[:n_rows], X[n_rows:], None, None)

    def make(self, case, library):
        return peer(f"{library}.neighbors").KernelDensity(**CASES[case][1])

    def setup(self, case, library):
        super().setup(case, library)
        self.fitted.score_samples(self.data.X_test[:1])

    def time_score_samples(self, case, library):
        self.fitted.score_samples(self.data.X_test)
