import numpy as np
from scipy import sparse

from skmlx.svm import SVR


def exercise() -> None:
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = X[:, 0] * X[:, 1]
    for model in (SVR(), SVR(kernel="poly"), SVR(gamma=1e6)):
        model.fit(X, y).predict(X)
    SVR().fit(sparse.eye_array(len(y), format="csr"), y)
    SVR(kernel="precomputed").fit(X @ X.T, y)
