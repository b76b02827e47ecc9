import numpy as np

from skmlx.cluster import AgglomerativeClustering


def exercise() -> None:
    X = np.random.default_rng(0).normal(size=(200, 2))
    for connectivity in (None, np.eye(len(X), k=1)):
        for linkage in ("ward", "average", "single"):
            AgglomerativeClustering(linkage=linkage, connectivity=connectivity).fit(X)
