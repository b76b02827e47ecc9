import itertools

import numpy as np
from scipy import sparse

from skmlx.ensemble import HistGradientBoostingClassifier, XGBRegressor


def exercise() -> None:
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 3
    HistGradientBoostingClassifier(max_iter=1, early_stopping=True).fit(X, y)
    numeric = XGBRegressor(n_estimators=1, objective="reg:absoluteerror", subsample=0.5, colsample_bytree=0.3).fit(X, y)
    with_categories = np.c_[y, X[:, 1:]]
    XGBRegressor(n_estimators=1, feature_types=["c", "q", "q"]).fit(with_categories, y).predict(with_categories)
    XGBRegressor(n_estimators=1).fit(np.eye(10).repeat(200, axis=0), np.arange(2000))  # columns that share a lane
    XGBRegressor(n_estimators=1).fit(np.eye(200), np.arange(200))  # columns that list their entries
    containers = np.ascontiguousarray, np.asfortranarray, lambda X: X[::2], sparse.csr_array
    for dtype, container in itertools.product((np.float32, np.float64), containers):
        numeric.predict(container(X.astype(dtype)))
    XGBRegressor(n_estimators=1, reg_alpha=1).fit(X, X[:, 0])
