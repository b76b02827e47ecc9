"""A booster fitted on a cluster is the local one, bit for bit."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import clone
from sklearn._loss.loss import HalfSquaredError
from sklearn.base import is_classifier

import skmlx.dask
from skmlx._engines.boosting.edges import SAMPLE_ROWS
from skmlx._engines.boosting.selection import Groups, quantiles
from skmlx._runtime.remote import each
from skmlx.dask._cluster import ActorCluster
from skmlx.dask._placement import place
from skmlx.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, XGBClassifier, XGBRegressor

CUTS = [0, 1, 700, 700, 2900, 14_000]  # with empty partitions, and one of a single row


def make_table(n_rows=20_000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    X[:, 4], X[:, 5] = rng.integers(4, size=n_rows), np.linspace(0, 1, n_rows)
    signal = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + 2 * X[:, 5] + 0.3 * rng.normal(size=n_rows)
    X[rng.random(n_rows) < 0.1, 1] = np.nan
    return X, signal


def target_for(model, signal, n_classes=2):
    if not is_classifier(model):
        return np.exp(signal / 3)
    return np.array(["a", "b", "c"])[np.digitize(signal, [1, 2][: n_classes - 1])]


def assert_same_model(found, expected):
    for name in ("_trees", "_statistics"):
        for part, wanted in zip(getattr(found, name), getattr(expected, name), strict=True):
            np.testing.assert_array_equal(part, wanted)
    np.testing.assert_array_equal(found._baseline, expected._baseline)
    np.testing.assert_array_equal(getattr(found, "classes_", []), getattr(expected, "classes_", []))
    assert vars(found).keys() == {name for name in vars(expected) if not name.startswith("_cached_")}
    assert len(expected._trees.feature) > 2 * expected._trees.n_trees


def fit_both(spread, model, X, y, weights=None, cuts=CUTS):
    model = clone(model).set_params(random_state=0)
    tables = [None if table is None else spread(table, cuts) for table in (X, y, weights)]
    found, expected = skmlx.dask.fit(clone(model), *tables), model.fit(X, y, weights)
    assert_same_model(found, expected)
    return found, expected


def squared_error(y, margin):
    return margin - y, np.ones_like(y)


MODELS = [
    HistGradientBoostingRegressor(max_iter=6),
    HistGradientBoostingRegressor(max_iter=3, loss="quantile", quantile=0.8, monotonic_cst=[0, 0, 0, 0, 0, 1]),
    HistGradientBoostingRegressor(max_iter=3, loss="poisson", max_features=0.5, interaction_cst="pairwise"),
    HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=None, min_samples_leaf=5, categorical_features=[4]),
    HistGradientBoostingClassifier(max_iter=4, class_weight="balanced", max_depth=4, max_leaf_nodes=9),
    XGBClassifier(n_estimators=4, scale_pos_weight=3, subsample=0.6, colsample_bynode=0.5),
    XGBClassifier(n_estimators=3, max_leaves=12, missing=0.0),
    XGBRegressor(n_estimators=3, objective="reg:absoluteerror", subsample=0.5),
    XGBRegressor(n_estimators=2, objective="reg:quantileerror", quantile_alpha=[0.1, 0.5], max_depth=3),
    XGBRegressor(n_estimators=3, objective="reg:squaredlogerror", max_bin=1000),
    XGBRegressor(n_estimators=3, objective=squared_error, grow_policy="lossguide", max_leaves=20),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_model_is_the_local_one(spread, model, weighted):
    X, signal = make_table()
    weights = np.random.default_rng(1).uniform(-0.2, 2, len(X)).clip(0)
    weights[700:2900] = 0
    fit_both(spread, model, X, target_for(model, signal), weights if weighted else None)


@settings(max_examples=5, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(cuts=st.lists(st.integers(0, 600), max_size=6), seed=st.integers(0, 99))
def test_any_partitioning_gives_it(spread, cuts, seed):
    X, signal = make_table(600, seed)
    model = XGBRegressor(n_estimators=3, subsample=0.8)
    fit_both(spread, model, X.astype(np.float32), np.c_[signal, -signal], cuts=sorted(cuts))


@pytest.mark.parametrize("model", [HistGradientBoostingClassifier(max_iter=3), XGBClassifier(n_estimators=3)])
def test_classes_and_categories_may_be_absent_from_partitions(spread, model):
    X, signal = make_table()
    X, signal = X[np.argsort(signal)], np.sort(signal)
    table = pd.DataFrame(X).add_prefix("x")
    table["town"] = np.array(["7", "Oslo", "Lima", None], object)[np.digitize(signal + X[:, 3], [-1, 1, 2])]
    table.loc[:699, "town"] = "7"  # which alone would be a number
    table["grade"] = pd.Categorical((signal * 2).astype(int))
    table["written"] = X[:, 3].round(2).astype(str)
    found, _ = fit_both(spread, model, table, pd.Series(target_for(model, signal, 3)))
    assert found._categories[6].tolist() == ["7", "Lima", "Oslo"]


def test_sparse_chunks(spread):
    X = sparse.random_array((20_000, 200), density=0.03, format="csr", rng=0)
    fit_both(spread, XGBRegressor(n_estimators=3), X, X[:, :50].sum(axis=1))


@pytest.mark.parametrize("kind", [HistGradientBoostingClassifier, HistGradientBoostingRegressor])
def test_samples_and_validation_rows_go_by_position_on_a_large_table(spread, kind):
    X, signal = make_table(SAMPLE_ROWS + 40_000)
    weights = (np.arange(len(X)) % 11 > 0) * 1.5
    found, expected = fit_both(spread, kind(max_iter=2), X, target_for(kind(), signal, 3), weights, [9, 100_000])
    assert found.validation_score_ == pytest.approx(expected.validation_score_, rel=1e-12)
    with pytest.raises(ValueError, match="the limit is 200,000"):
        skmlx.dask.fit(kind(scoring="neg_max_error", validation_fraction=0.9), da.from_array(X), signal > 1)


@pytest.mark.parametrize("scoring", ["loss", "roc_auc", lambda model, X, y: model.score(X, y)])
def test_early_stopping_stops_alike(spread, scoring):
    X, signal = make_table()
    model = HistGradientBoostingClassifier(scoring=scoring, tol=0.02, n_iter_no_change=2, max_leaf_nodes=6)
    found, expected = fit_both(spread, model, X, signal > 1)
    assert found.n_iter_ < 50
    assert found.train_score_ == pytest.approx(expected.train_score_)


def test_eval_sets_margins_and_earlier_models(spread):
    (X, signal), (X_val, val_signal) = make_table(), make_table(3000, seed=1)
    y, y_val, margin, weights = signal > 1, val_signal > 1, X[:, 5] - 0.5, np.arange(3000) % 3
    earlier = XGBClassifier(n_estimators=2).fit(X, y)
    model = XGBClassifier(learning_rate=1.5, early_stopping_rounds=2, eval_metric=["logloss", "error", "auc"])
    common = dict(verbose=False, xgb_model=earlier, sample_weight_eval_set=[None, weights])
    expected = clone(model).fit(X, y, base_margin=margin, eval_set=[(X, y), (X_val, y_val)], **common)
    X, y = spread(X, CUTS), spread(y, [5000])
    eval_set = [(X, y), (X_val, y_val)]
    found = skmlx.dask.fit(model, X, y, base_margin=da.from_array(margin, 999), eval_set=eval_set, **common)
    assert_same_model(found, expected)
    assert found.best_iteration == expected.best_iteration < 50
    for name, scores in expected.evals_result_.items():
        pd.testing.assert_frame_equal(pd.DataFrame(found.evals_result_[name]), pd.DataFrame(scores))


def test_a_warm_start_with_a_validation_set(spread):
    (X, y), (X_val, y_val) = make_table(), make_table(3000, seed=1)
    first = HistGradientBoostingRegressor(max_iter=2, warm_start=True, random_state=0)
    expected, found = (clone(first).fit(X, y, X_val=X_val, y_val=y_val).set_params(max_iter=4) for _ in range(2))
    skmlx.dask.fit(found, spread(X, CUTS), y, X_val=spread(X_val, [5]), y_val=y_val)
    assert_same_model(found, expected.fit(X, y, X_val=X_val, y_val=y_val))
    assert found.validation_score_ == pytest.approx(expected.validation_score_)


def test_errors_are_the_local_ones(spread):
    X, signal = make_table()
    with pytest.raises(ValueError, match="strictly positive"):
        skmlx.dask.fit(HistGradientBoostingRegressor(loss="gamma"), spread(X, CUTS), signal)
    with pytest.raises(ValueError, match="not finite"):
        skmlx.dask.fit(XGBRegressor(), spread(X, CUTS), signal * 1e200)
    with pytest.raises(ValueError, match="by name"):
        skmlx.dask.fit(HistGradientBoostingRegressor(loss=HalfSquaredError()), spread(X, CUTS), signal)


@pytest.mark.parametrize("level", [0, 0.25, 0.5, 0.9, 1])
def test_distributed_selection_finds_the_quantile(client, spread, level):
    rng = np.random.default_rng(0)
    columns = [rng.normal(size=400), rng.integers(-2, 3, 400) * -1.0, np.zeros(400), rng.standard_cauchy(400) ** 91]
    table, weights = np.column_stack([*columns, 1 + np.arange(400) * 2.0**-52]), rng.integers(1, 3, 400)
    tables = {"X": spread(table, [3, 250]), "weights": weights}
    cluster = ActorCluster(client, place(client, tables, [list(tables)], most_threads=2))

    def groups(table, weights):
        return Groups(table.T.flatten(), np.tile(1.0 * weights, 5), np.arange(6) * len(table))

    found = quantiles(each(groups, cluster.table("X"), cluster.table("weights")), 5, level)
    expected = np.quantile(table.repeat(weights, axis=0), level, axis=0, method="averaged_inverted_cdf")
    assert found == pytest.approx(expected, rel=1e-15)
    np.testing.assert_array_equal(found, quantiles(groups(table, weights), 5, level))
