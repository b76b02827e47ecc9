"""Exact nearest neighbours, beside scikit-learn, scikit-learn-intelex, faiss's flat index, pykdtree and SciPy."""

import gzip
from pathlib import Path

import numpy as np
from scipy import spatial
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

from .common import Fit, Predict, Split, left_out, needs, peer, real_table

K = 10


def fashion_mnist(part):
    path = Path(f"/usr/share/datasets/fashion-mnist/{part}-images-idx3-ubyte.gz")
    if not path.exists():
        raise NotImplementedError("Debian's dataset-fashion-mnist is not installed")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16).reshape(-1, 784).astype(np.float32)


def normal(n_rows, n_queries, n_features):
    return np.split(np.random.default_rng(0).standard_normal((n_rows + n_queries, n_features), np.float32), [n_rows])


CASES = {
    "euclidean": ("euclidean", lambda: normal(50_000, 10_000, 64)),
    "fashion_mnist": ("euclidean", lambda: (fashion_mnist("train"), fashion_mnist("t10k"))),
    "manhattan": ("manhattan", lambda: normal(50_000, 2000, 64)),
    "tree": ("euclidean", lambda: np.split(np.random.default_rng(0).random((700_000, 3)), [500_000])),
    "blobs_12": ("euclidean", lambda: np.split(make_blobs(110_000, 12, centers=20, random_state=0)[0], [100_000])),
    "small": ("euclidean", lambda: normal(2000, 2000, 30)),
    "cosine": ("cosine", lambda: normal(30_000, 3000, 384)),
    "text": (
        "cosine",
        lambda: ((X := TfidfVectorizer().fit_transform(real_table("banking77")[0].iloc[:, 0])), X[:3000]),
    ),
}


class Flat:
    def __init__(self, metric):
        self.faiss, self.metric = peer("faiss"), metric

    def _prepared(self, X):
        return X / np.linalg.norm(X, axis=1, keepdims=True) if self.metric == "cosine" else X

    def fit(self, X, y):
        kind = {"euclidean": "METRIC_L2", "manhattan": "METRIC_L1", "cosine": "METRIC_INNER_PRODUCT"}[self.metric]
        self.index = self.faiss.IndexFlat(X.shape[1], getattr(self.faiss, kind))
        self.index.add(self._prepared(X))
        return self

    def kneighbors(self, X):
        return self.index.search(self._prepared(X), K)


class Tree:
    def __init__(self, build, **options):
        self.build, self.options = build, options

    def fit(self, X, y):
        self.tree = self.build(X)
        return self

    def kneighbors(self, X):
        return self.tree.query(X, K, **self.options)


class Search(Fit, Predict):
    method = "kneighbors"
    params = [list(CASES), ["skmlx", "sklearn", "sklearnex", "faiss", "pykdtree", "scipy"]]
    skip_params = left_out(["fashion_mnist"], ["sklearn", "faiss"])

    @staticmethod
    def load(case):
        return Split(*CASES[case][1](), None, None)

    def make(self, case, library):
        metric = CASES[case][0]
        if library == "faiss" and case not in ("tree", "text"):
            return Flat(metric)
        if library in ("pykdtree", "scipy") and case in ("tree", "blobs_12"):
            return Tree(spatial.KDTree, workers=-1) if library == "scipy" else Tree(peer("pykdtree.kdtree").KDTree)
        if library in ("skmlx", "sklearn", "sklearnex"):
            return peer(f"{library}.neighbors").NearestNeighbors(n_neighbors=K, metric=metric, n_jobs=-1)
        raise NotImplementedError

    def warm_up(self, model, data):
        model.fit(data.X[: data.X.shape[0] // 10], None).kneighbors(data.X_test[:1000])

    def train(self):
        """skmlx builds most indexes at the first large query, so memory is that of the fit and the search together."""
        self.model.fit(self.data.X, None).kneighbors(self.data.X_test)

    @needs("new_model")
    def time_fit(self, case, library):
        self.model.fit(self.data.X, None)

    @needs("start_watching", "stop_watching")
    def time_fit_and_batch(self, case, library):
        self.train()

    def quality(self, model, data):
        """The share of the true neighbours that are found, for 200 queries."""
        queries, metric = data.X_test[:200], CASES[self.case][0]
        exact = NearestNeighbors(n_neighbors=K, metric=metric, algorithm="brute").fit(data.X.astype(np.float64))
        pairs = zip(model.kneighbors(queries)[1], exact.kneighbors(queries.astype(np.float64))[1], strict=True)
        return np.mean([np.isin(found, true).mean() for found, true in pairs])
