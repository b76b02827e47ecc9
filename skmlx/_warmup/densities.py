import numpy as np

from skmlx.density import HistogramDensity
from skmlx.neighbors import KernelDensity


def exercise() -> None:
    X = np.random.default_rng(0).normal(size=(200, 2))
    for model in (HistogramDensity(), KernelDensity(), KernelDensity(metric="canberra")):
        model.fit(X).score(X)
