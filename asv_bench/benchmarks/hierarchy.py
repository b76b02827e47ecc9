"""Agglomerative clustering beside scikit-learn and fastcluster, which has a stored-matrix and a vector routine."""

from sklearn.datasets import make_blobs
from sklearn.feature_extraction.image import grid_to_graph

from .common import Fit, Split, left_out, peer

SHAPES = {"10000x2": (10_000, 2), "10000x16": (10_000, 16), "4000x200": (4000, 200), "300x8": (300, 8)}
CASES = [f"{linkage}_{shape}" for linkage in ("ward", "centroid", "single", "average", "complete") for shape in SHAPES]


class FastCluster:
    def __init__(self, routine, linkage):
        self.routine, self.linkage = getattr(peer("fastcluster"), routine), linkage

    def fit(self, X, y):
        self.distances_ = self.routine(X, self.linkage)[:, 2]
        return self


class Agglomerate(Fit):
    params = [[*CASES, "ward_image"], ["skmlx", "sklearn", "linkage", "linkage_vector"]]
    skip_params = left_out([case for case in CASES if case.endswith(("x2", "x200"))], ["sklearn"])

    @staticmethod
    def load(case):
        shape = SHAPES.get(case.partition("_")[2], (200 * 200, 3))
        return Split(make_blobs(*shape, centers=20, cluster_std=4, random_state=0)[0], None, None, None)

    def make(self, case, library):
        linkage, _, shape = case.partition("_")
        lacks = {"sklearn": ["centroid"], "linkage": ["image"], "linkage_vector": ["image", "average", "complete"]}
        if {linkage, shape} & set(lacks.get(library, ())):
            raise NotImplementedError
        if library.startswith("linkage"):
            return FastCluster(library, linkage)
        params = dict(linkage=linkage, connectivity=grid_to_graph(200, 200) if shape == "image" else None)
        return peer(f"{library}.cluster").AgglomerativeClustering(20, compute_distances=True, **params)

    def warm_up(self, model, data):
        if getattr(model, "connectivity", None) is not None:
            model.set_params(connectivity=grid_to_graph(20, 200))
        super().warm_up(model, data)

    def quality(self, model, data):
        """The mean height of the merges, on which exact algorithms agree."""
        return model.distances_.mean()
