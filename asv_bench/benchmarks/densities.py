"""Density estimates. Quality is the mean logarithm of the density at held-out rows."""

import numpy as np

from .common import Fit, Predict, Split, peer

CASES = {
    "gaussian_2": ((20_000, 2), dict(bandwidth=0.2)),
    "gaussian_2_rtol": ((20_000, 2), dict(bandwidth=0.2, rtol=1e-4)),
    "gaussian_32": ((10_000, 32), dict(bandwidth=1.0)),
    "epanechnikov_3": ((100_000, 3), dict(bandwidth=0.3, kernel="epanechnikov")),
    "haversine": ((20_000, 2), dict(bandwidth=0.03, metric="haversine")),
    "small": ((300, 1), dict(bandwidth=0.3)),
}


def normal_rows(n_rows, n_features, scale=1):
    X = np.random.default_rng(0).normal(scale=scale, size=(n_rows + 1000, n_features))
    return Split(X[:n_rows], X[n_rows:], None, None)


class _Density(Fit, Predict):
    method = "score_samples"

    def quality(self, model, data):
        scores = model.score_samples(data.X_test)
        return scores[np.isfinite(scores)].mean()  # a bounded kernel gives some rows no density at all


class KernelDensityScores(_Density):
    params = [list(CASES), ["skmlx", "sklearn"]]

    @staticmethod
    def load(case):
        return normal_rows(*CASES[case][0], scale=0.3 if case == "haversine" else 1)

    def make(self, case, library):
        return peer(f"{library}.neighbors").KernelDensity(**CASES[case][1])


class OtherDensities(_Density):
    """These have no namesakes."""

    params = [["HistogramDensity", "KNeighborsDensity"], ["skmlx"]]

    @staticmethod
    def load(case):
        return normal_rows(200_000, 3)

    def make(self, case, library):
        return getattr(peer("skmlx.density"), case)()
