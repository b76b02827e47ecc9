import numpy as np

from skmlx.neural_network import MLPRegressor


def exercise() -> None:
    for dtype in (np.float64, np.float32):
        X = np.eye(3, dtype=dtype)
        MLPRegressor(max_iter=1).fit(X, X).predict(X)
