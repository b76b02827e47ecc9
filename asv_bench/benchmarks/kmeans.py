"""k-means, seeding included, beside scikit-learn, scikit-learn-intelex and faiss."""

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances_argmin_min

from .common import Fit, Predict, Split, left_out, peer, real_table
from .neighbors import fashion_mnist


def blobs(n_rows, n_features, n_blobs, spread):
    return make_blobs(n_rows, n_features, centers=n_blobs, cluster_std=spread, random_state=0)[0].astype(np.float32)


CASES = {
    "separate_8": (8, lambda: blobs(1_000_000, 16, 8, 1)),
    "overlapping_8": (8, lambda: blobs(500_000, 16, 20, 6)),
    "overlapping_256": (256, lambda: blobs(100_000, 64, 100, 8)),
    "plane_1000": (1000, lambda: blobs(50_000, 2, 50, 1).astype(np.float64)),
    "fashion_mnist_10": (10, lambda: fashion_mnist("train")),
    "fashion_mnist_100": (100, lambda: fashion_mnist("train")),
    "small": (5, lambda: blobs(1000, 10, 8, 4).astype(np.float64)),
    "medium": (8, lambda: blobs(10_000, 10, 20, 4).astype(np.float64)),
    "text_77": (77, lambda: TfidfVectorizer().fit_transform(real_table("banking77")[0].iloc[:, 0])),
}


class Faiss:
    """On all the rows, and for as many iterations as it takes to come near the others' inertia."""

    def __init__(self, n_clusters):
        self.n_clusters = n_clusters

    def fit(self, X, y):
        faiss = peer("faiss")
        options = {"max_points_per_centroid": len(X), "init_method": faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS}
        model = faiss.Kmeans(X.shape[1], self.n_clusters, niter=50, **options)
        model.train(X)
        self.cluster_centers_, self.index = model.centroids, model.index
        return self

    def predict(self, X):
        return self.index.search(X, 1)[1].ravel()


class Models:
    params = [list(CASES), ["skmlx", "sklearn", "sklearnex", "faiss"]]
    shared_models, skip_params = CASES, left_out(["fashion_mnist_100"], ["sklearn"])

    @staticmethod
    def load(case):
        X = CASES[case][1]()
        return Split(X, X, None, None)

    def make(self, case, library):
        if library != "faiss":
            return peer(f"{library}.cluster").KMeans(CASES[case][0], n_init=1, random_state=0)
        if case.startswith("text"):
            raise NotImplementedError
        return Faiss(CASES[case][0])


class KMeansFit(Models, Fit):
    def quality(self, model, data):
        """Minus the mean squared distance, measured in one way for all."""
        return -np.mean(pairwise_distances_argmin_min(data.X, model.cluster_centers_.astype(data.X.dtype))[1] ** 2)


class KMeansPredict(Models, Predict):
    pass
