import numpy as np
from scipy import sparse

from skmlx.linear_model import Lasso, LinearRegression, LogisticRegression, SGDClassifier, SGDRegressor
from skmlx.svm import LinearSVC


def exercise() -> None:
    rng = np.random.default_rng(0)
    # Large enough to stay sparse; one needs refinement, and the other working sets and the dual.
    narrow, wide = rng.random((20_000, 1)) ** np.arange(1, 9), rng.random((30, 5000))
    for dtype in (np.float64, np.float32):
        for container in (np.asarray, sparse.csr_array):
            for X in (container(narrow.astype(dtype)), container(wide.astype(dtype))):
                y = np.arange(X.shape[0]) % 3
                for model in (LinearRegression(), Lasso(0.01), SGDRegressor(), LinearSVC(), LogisticRegression()):
                    model.fit(X, y).predict(X)
                SGDClassifier(max_iter=1).fit(X, y)
                LogisticRegression().fit(X, y > 0).predict_proba(X)
                LinearSVC(multi_class="crammer_singer", max_iter=2).fit(X, y)
        Lasso(0.01).fit(by_column := np.asfortranarray(narrow, dtype), narrow[:, 0]).predict(by_column)
        large = sparse.csr_array(np.ones((2**16, 66), dtype))  # for which a second thread fetches the rows
        SGDRegressor(max_iter=1, n_jobs=2).fit(large, np.zeros(2**16))
