import itertools

import numpy as np
from scipy import sparse
from sklearn.inspection import partial_dependence

from skmlx.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from skmlx.tree import DecisionTreeRegressor, ExtraTreeRegressor


def exercise() -> None:
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.integers(5, size=5000), rng.random((5000, 2))], rng.random(5000)
    for criterion, categorical in itertools.product(("squared_error", "absolute_error"), (None, [0])):
        tree = DecisionTreeRegressor(criterion=criterion, max_depth=3, categorical_features=categorical)
        tree.fit(X, y + X[:, 0]).decision_path(X)
    forest = RandomForestRegressor(2, max_depth=3, ccp_alpha=1e-9).fit(X, y)
    partial_dependence(forest, X, [1])
    RandomForestClassifier(40, max_depth=1, oob_score=True, random_state=0).fit(X[:50], y[:50] > 0.5)
    RandomForestRegressor(2, max_depth=3, keep_targets=True).fit(X, y).predict_quantiles(X[:1], 0.5)
    for categorical in (None, [0]):
        RandomForestRegressor(2, max_depth=3, categorical_features=categorical).fit(X, X[:, 0]).predict(X[:1])
    for rows in (X, X.astype(np.float32)):
        for container in (np.array, np.asfortranarray, sparse.csr_array):
            forest.fit(container(rows), y).predict(container(rows))
            GradientBoostingClassifier(n_estimators=1, subsample=0.5).fit(container(rows), y > 0.5)
        ExtraTreeRegressor(max_depth=3).fit(rows, y)
        GradientBoostingClassifier(n_estimators=2).fit(rows, y > 0.5).predict(sparse.csr_array(rows[:1]))
    for container in (np.array, sparse.csr_array):  # many splits, among values that float32 merges
        RandomForestRegressor(12).fit(container(1 + X[:, 1:] * 1e-6), y)
    GradientBoostingClassifier(n_estimators=1).fit(X, y > 0.5)
    DecisionTreeRegressor(n_jobs=2).fit(rng.random((20_000, 10)), np.arange(20_000))
    wide = sparse.eye_array(300, format="csr")  # rare columns, one long arm, and far more features than steps
    arm = DecisionTreeRegressor(max_depth=80).fit(wide, 1.2 ** np.arange(300))
    for dtype in (np.float32, np.float64):
        for rows in (wide, wide.toarray("C"), wide.toarray("F")):
            arm.predict(rows.astype(dtype))
