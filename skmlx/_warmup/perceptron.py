import numpy as np
from scipy import sparse

from skmlx.neural_network import MLPRegressor


def exercise() -> None:
    for dtype in (np.float64, np.float32):
        X = np.ones((64, 3), dtype)
        model = MLPRegressor(max_iter=1).fit(X, X)
        for rows in (X, X[:1], sparse.csr_array(X)):
            model.predict(rows)
