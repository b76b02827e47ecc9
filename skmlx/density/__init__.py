"""Density estimates that scikit-learn lacks. `KernelDensity` is in `skmlx.neighbors`."""

from skmlx.density._histogram import HistogramDensity
from skmlx.density._neighbors import KNeighborsDensity

__all__ = ["HistogramDensity", "KNeighborsDensity"]
