"""Clustering."""

from skmlx.cluster._agglomerative import AgglomerativeClustering
from skmlx.cluster._kmeans import KMeans

__all__ = ["AgglomerativeClustering", "KMeans"]
