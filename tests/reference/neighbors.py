"""Neighbours by computing and sorting every distance, and data on which shortcuts go wrong."""

import numpy as np

KINDS = ("normal", "grid", "decimals", "offset", "mixed_scales", "outliers", "far_clusters", "tiny", "sorted")


def hard_rows(kind, n_rows, n_features, rng):
    X = rng.normal(size=(n_rows, n_features))
    match kind:
        case "grid":  # many duplicates and exact ties
            return rng.integers(0, 3, X.shape).astype(float)
        case "decimals":  # ties on paper, which the order of summation breaks
            return X.round(1)
        case "offset":
            return X + 1.7e9
        case "mixed_scales":
            return X * 10.0 ** rng.integers(-6, 7, n_features)
        case "outliers":
            return X * np.where(rng.random((n_rows, 1)) < 0.01, 1e12, 1) / rng.random((n_rows, 1))
        case "far_clusters":  # each is a single point to any low-precision screen
            return X + 1e8 * rng.integers(0, 2, (n_rows, 1))
        case "tiny":
            return X * 1e-30
        case "sorted":
            return np.cumsum(np.abs(X), axis=0)
    return X


def powered_distances(queries, X, p=2):
    """Summed feature by feature, which is the order that defines a tie."""
    gaps = np.abs(np.asarray(queries, float)[:, None] - np.asarray(X, float))
    return gaps.max(axis=2) if p == np.inf else np.cumsum(gaps**p, axis=2)[:, :, -1]


def nearest(distances, k):
    rows = distances.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows
