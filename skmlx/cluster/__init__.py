"""Clustering."""

from skmlx.cluster._kmeans import KMeans

__all__ = ["KMeans"]
