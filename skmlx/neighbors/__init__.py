"""Exact nearest neighbours, and the models that vote with them."""

from skmlx.neighbors._graphs import kneighbors_graph, radius_neighbors_graph
from skmlx.neighbors._kernel_density import KernelDensity
from skmlx.neighbors._nearest import NearestNeighbors
from skmlx.neighbors._voting import KNeighborsClassifier, KNeighborsRegressor

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KernelDensity",
    "NearestNeighbors",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
