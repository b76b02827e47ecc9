"""The engine against a naive booster, and against itself under every way of storing and sharing out the work."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn.base import clone

from skmlx._engines.boosting import binning, cpu, grower, lanes
from skmlx._engines.boosting.edges import find_edges
from skmlx.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, XGBClassifier, XGBRegressor
from tests.reference.boosting import boost


def assert_same_trees(model, other):
    for field, other_field in zip(model._trees, other._trees, strict=True):
        np.testing.assert_array_equal(field, other_field)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    n_classes=st.sampled_from([0, 2, 3]),
    missing_share=st.sampled_from([0, 0.3]),
    l1=st.sampled_from([0, 0.4]),
    l2=st.sampled_from([0, 1.5]),
    min_gain=st.sampled_from([0, 0.3]),
    max_step=st.sampled_from([np.inf, np.inf, 0.8]),
    max_leaves=st.sampled_from([np.inf, 4]),
    best_first=st.booleans(),
    monotone=st.sampled_from([(), (1, -1)]),
)
def test_xgb_grows_the_naive_boosters_trees(seed, n_classes, missing_share, **rules):
    rng = np.random.default_rng(seed)
    X, weights = rng.integers(0, 7, (40, 3)).astype(float), rng.uniform(0.5, 2, 40)
    y = X[:, 0] / 2 - abs(X[:, 1] - 3) + rng.normal(size=40)
    X[rng.random(X.shape) < missing_share] = np.nan
    y = y.argsort().argsort() * n_classes // 40 if n_classes else y
    model = (XGBClassifier if n_classes else XGBRegressor)(
        n_estimators=2,
        max_depth=3,
        min_child_weight=0.7,
        reg_alpha=rules["l1"],
        reg_lambda=rules["l2"],
        gamma=rules["min_gain"],
        max_delta_step=np.nan_to_num(rules["max_step"], posinf=0),
        max_leaves=int(np.nan_to_num(rules["max_leaves"], posinf=0)),
        grow_policy="lossguide" if rules["best_first"] else "depthwise",
        monotone_constraints=rules["monotone"],
    ).fit(X, y, sample_weight=weights)

    def derivatives(raw):
        if n_classes == 3:
            p = special.softmax(raw, axis=1)
            return p - np.eye(3)[y], 2 * p * (1 - p)
        p = special.expit(raw)
        return (p - y[:, None], p * (1 - p)) if n_classes else (raw - y[:, None], np.ones_like(raw))

    raw, features = boost(X, derivatives, model._baseline, 2, 0.3, weights, max_depth=3, min_hessian=0.7, **rules)
    assert model._trees.feature.tolist() == features
    np.testing.assert_allclose(model.predict(X, output_margin=True), raw.squeeze(), atol=1e-9)


@settings(max_examples=20)
@given(seed=st.integers(0, 1000), min_rows=st.integers(1, 8), max_leaves=st.integers(2, 12))
def test_hist_grows_the_naive_boosters_trees(seed, min_rows, max_leaves):
    rng = np.random.default_rng(seed)
    X = sparse.random(60, 25, density=0.12, rng=rng, data_rvs=lambda n: rng.integers(-2, 4, n)).toarray()
    y = X @ rng.normal(size=25)
    model = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=min_rows, max_leaf_nodes=max_leaves).fit(X, y)
    rules = dict(l2=0, min_hessian=1e-3, min_rows=min_rows, max_leaves=max_leaves, max_depth=99, best_first=True)
    raw, features = boost(X, lambda raw: (raw - y[:, None], np.ones_like(raw)), [y.mean()], 2, 0.1, 1.0, **rules)
    assert model._trees.feature.tolist() == features
    np.testing.assert_allclose(model.predict(X), raw[:, 0], atol=1e-9)


@pytest.fixture(scope="module")
def mixed():
    """Large enough for nodes to be built in pieces, with byte features, rare ones and one of many categories."""
    rng, n = np.random.default_rng(0), 60_000
    dense, rare = rng.normal(size=(n, 11)), rng.normal(size=(n, 30)) * (rng.random((n, 30)) < 0.03)
    code = rng.integers(0, 1500, n)
    y = dense[:, 0] * dense[:, 10] + rare.sum(axis=1) + np.sin(code) + rng.normal(size=n)
    dense[rng.random(dense.shape) < 0.05] = np.nan
    return pd.DataFrame(np.c_[dense, rare]).add_prefix("x").assign(code=pd.Categorical(code)), y


SAMPLING = dict(subsample=0.7, colsample_bytree=0.8, colsample_bylevel=0.8, colsample_bynode=0.8)
MODELS = {
    "deep": lambda: XGBRegressor(n_estimators=3, max_depth=10),
    "sampled": lambda: XGBRegressor(n_estimators=3, max_leaves=40, objective="reg:absoluteerror", **SAMPLING),
    "best first": lambda: HistGradientBoostingRegressor(max_iter=3, random_state=0),
    "softmax": lambda: HistGradientBoostingClassifier(max_iter=2, random_state=0, max_features=0.5),
}


@pytest.mark.parametrize("columns", [slice(None), slice(11)], ids=["mixed", "bytes"])
@pytest.mark.parametrize("name", MODELS)
def test_threads_memory_and_pauses_change_nothing(mixed, name, columns, monkeypatch):
    X, y = mixed[0].iloc[:, columns], np.digitize(mixed[1], [-1, 0, 1]) if name == "softmax" else mixed[1]
    alone = MODELS[name]().set_params(n_jobs=1).fit(X, y)
    for n_jobs in (2, 7):
        assert_same_trees(alone, MODELS[name]().set_params(n_jobs=n_jobs).fit(X, y))
    monkeypatch.setattr(cpu, "HISTOGRAM_BUDGET", 0)  # nodes must give up their histograms
    kernel = grower._grow

    def pausing(board, work, *rest):
        work.state["effort"] = 2**40
        kernel(board, work, *rest)

    monkeypatch.setattr(grower, "_grow", pausing)
    assert_same_trees(alone, MODELS[name]().set_params(n_jobs=2).fit(X, y))


@settings(max_examples=12)
@given(seed=st.integers(0, 1000), n_rows=st.sampled_from([2000, 20_000]), name=st.sampled_from(list(MODELS)))
def test_features_that_share_a_lane_give_the_same_trees(seed, n_rows, name):
    rng = np.random.default_rng(seed)
    month, few = rng.integers(0, 12, n_rows), rng.integers(0, rng.choice([2, 3, 16, 17, 200], 20), (n_rows, 20))
    X = np.c_[np.eye(6)[month % 6], month, month // 3, np.where(rng.random(few.shape) < seed % 2 / 9, np.nan, few)]
    y = (np.nan_to_num(X) @ rng.normal(size=28)).argsort().argsort() * 3 // n_rows
    found = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binning, "share_lanes", lambda *args: found.append(lanes.share_lanes(*args)) or found[0])
        shared = MODELS[name]().fit(X, y)
        patch.setattr(binning, "share_lanes", lambda columns, _: lanes.own_lanes(len(columns)))
        assert_same_trees(shared, MODELS[name]().fit(X, y))
    assert found[0].first_features[-1] - len(found[0].first_features) >= 6


@pytest.mark.parametrize("parameters", [{}, SAMPLING, dict(max_depth=20), dict(objective="reg:absoluteerror")])
def test_a_series_of_trees_is_those_grown_one_at_a_time(mixed, parameters):
    (X, y), model = (part[:400] for part in mixed), XGBRegressor(n_estimators=70, learning_rate=0.02, **parameters)
    watched = clone(model).fit(X, y, eval_set=[(X, y)], verbose=False)
    assert_same_trees(model.fit(X, y), watched)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.8])
def test_a_trees_features_may_be_added_column_by_column(mixed, share, monkeypatch):
    X, y = mixed[0][:30_000], mixed[1][:30_000]
    X = X.assign(**{f"few{j}": np.digitize(X[f"x{j}"], [-1, 0, 1]) for j in range(6)})
    model, kernel = XGBRegressor(n_estimators=6, colsample_bytree=share, colsample_bynode=0.8), grower._grow
    by_choice = clone(model).fit(X, y)
    for by_columns in (False, True):

        def forced(board, work, *rest, by_columns=by_columns):
            work.state["by_columns"] = by_columns
            kernel(board, work, *rest)

        monkeypatch.setattr(grower, "_grow", forced)
        assert_same_trees(by_choice, model.fit(X, y))


def test_a_small_node_of_a_long_sparse_table_is_divided_rightly(rng):
    X = sparse.random(300_000, 30, density=0.01, format="csr", rng=rng, data_rvs=lambda n: rng.normal(size=n))
    y = abs(X).sum(axis=1).A1 ** 2
    model = XGBRegressor(n_estimators=1, max_depth=12).fit(X, y, eval_set=[(X, y)], verbose=False)
    assert model.evals_result()["validation_0"]["rmse"] == pytest.approx(
        [np.sqrt(np.mean((model.predict(X) - y) ** 2))]
    )


@pytest.mark.parametrize("parameters", [{}, SAMPLING, dict(max_bin=2000), dict(objective="reg:absoluteerror")])
def test_the_engines_running_predictions_are_the_predictors(mixed, parameters):
    (X, y), held_out = (part[:20_000] for part in mixed), tuple(part[50_000:] for part in mixed)
    model = XGBRegressor(n_estimators=3, eval_metric=lambda y, p: p @ np.cos(y), **parameters)
    results = model.fit(X, y, eval_set=[(X, y), held_out], verbose=False).evals_result()
    for (X_seen, y_seen), scores in zip([(X, y), held_out], results.values(), strict=True):
        assert scores["<lambda>"][-1] == pytest.approx(model.predict(X_seen) @ np.cos(y_seen), rel=1e-12)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("parameters", [{}, dict(missing=0), dict(missing=0.5), dict(max_bin=1000)])
def test_the_container_changes_nothing(mixed, parameters):
    X, y = mixed[0].iloc[:3000, :-1].to_numpy(np.float32, copy=True), mixed[1][:3000]
    X[::3, 1] = 0.5
    weights = np.arange(3000) % 7 / 3
    expected = XGBRegressor(n_estimators=3, **parameters).fit(X, y, sample_weight=weights)
    wide_indices = sparse.csr_array(X)
    wide_indices.indices, wide_indices.indptr = (
        wide_indices.indices.astype(np.int64),
        wide_indices.indptr.astype(np.int64),
    )
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    strided.setflags(write=False)
    for other in (
        X.astype(float),
        strided,
        X.tolist(),
        pd.DataFrame(X),
        pl.DataFrame(X),
        wide_indices,
        sparse.coo_matrix(X),
    ):
        model = XGBRegressor(n_estimators=3, **parameters).fit(other, y, sample_weight=weights)
        assert_same_trees(model, expected)
        np.testing.assert_array_equal(model.predict(other), expected.predict(X))
    if "missing" in parameters:
        with_nan = np.where(parameters["missing"] == X, np.nan, X)
        model = XGBRegressor(n_estimators=3).fit(with_nan, y, sample_weight=weights)
        np.testing.assert_array_equal(model.predict(with_nan), expected.predict(X))


@pytest.mark.parametrize("containers", [(np.array, sparse.csr_array), (sparse.csr_array, np.array)])
def test_held_out_rows_may_come_in_another_container(rng, containers):
    usual = np.tile([0, 7, np.nan], 10)
    X = np.c_[
        np.where(rng.random((3000, 30)) < 0.05, rng.integers(0, 3, (3000, 30)), usual), rng.normal(size=3000).clip(0)
    ]
    y = (X == 0) @ rng.normal(size=31)
    model = XGBRegressor(n_estimators=5, max_bin=1000).fit(
        containers[0](X), y, eval_set=[(containers[1](X), y)], verbose=False
    )
    assert model.evals_result()["validation_0"]["rmse"][-1] == pytest.approx(
        np.sqrt(np.mean((model.predict(X) - y) ** 2))
    )


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_a_huge_sparse_matrix_is_not_densified(rng, missing):
    n = 200_000  # dense, it would take 320 GB
    y = np.arange(n) % 2
    X = sparse.csr_array((np.ones(n), (np.arange(n), np.where(y, 123_456, rng.integers(0, 100_000, n)))), shape=(n, n))
    n_scored = 50 if missing == 0 else n
    assert XGBClassifier(n_estimators=2, missing=missing).fit(X, y).score(X[:n_scored], y[:n_scored]) == 1


@pytest.mark.parametrize("name", ["deep", "sampled", "best first"])
def test_a_weight_of_zero_removes_the_row(mixed, name):
    (X, y), kept = (part[:15_000] for part in mixed), np.arange(15_000) % 5 > 0
    weighted, shorter = (
        MODELS[name]().fit(X, np.where(kept, y, 1e30), sample_weight=kept),
        MODELS[name]().fit(X[kept], y[kept]),
    )
    np.testing.assert_allclose(weighted.predict(X), shorter.predict(X), atol=1e-12)


@pytest.mark.parametrize("kind", [XGBRegressor, HistGradientBoostingRegressor])
@pytest.mark.parametrize("scale", [2.0**-120, 2.0**120])
def test_units_do_not_matter(rng, kind, scale):
    X = rng.integers(0, 50, (12_000, 3))
    y = np.sin(X[:, 0] / 5) + X[:, 1] / 50
    plain = kind(random_state=0).fit(X, y).predict(X)
    moved = (X + 1_700_000_000_000) * scale
    np.testing.assert_allclose(kind(random_state=0).fit(moved, y * scale).predict(moved) / scale, plain, atol=0.01)


def test_an_outlier_does_not_drown_the_other_rows(rng):
    X = rng.uniform(size=(100_000, 2))
    X[:, 1] = np.arange(100_000) < 20
    y = np.where(X[:, 1], 1e10 * (np.arange(100_000) % 2 - 0.5), X[:, 0])  # two values that no split can part
    X[:20, 0] = 0.5
    assert HistGradientBoostingRegressor(early_stopping=False).fit(X, y).score(X[20:], y[20:]) > 0.999


def test_neighbouring_floats_and_infinities_stay_distinct():
    values = [-np.inf, -1e308, -5e-324, 0, 5e-324, 1, np.nextafter(1, 2), 1.7e308, np.inf, np.nan]
    X, y = np.repeat(values, 10)[:, None], np.repeat(np.arange(10) * 7 % 10, 10)
    assert XGBRegressor().fit(X, y).predict(X) == pytest.approx(y, abs=0.01)


@given(seed=st.integers(0, 1000), max_bins=st.integers(2, 300), zero_share=st.sampled_from([0, 0.5, 0.95]))
def test_edges_ascend_fit_the_limit_and_count_weights_as_repeats(seed, max_bins, zero_share):
    rng = np.random.default_rng(seed)
    X, weights = (
        rng.normal(size=(900, 1)).round(seed % 4) * (rng.random((900, 1)) >= zero_share),
        rng.integers(1, 3, 900),
    )
    weighted, repeated = (
        find_edges(rows, None, w, np.array([-1]), max_bins, np.nan, 1).values
        for rows, w in [(sparse.csr_array(X), weights * 1.0), (np.repeat(X, weights, axis=0), None)]
    )
    assert weighted.tolist() == repeated.tolist() == sorted(set(weighted))
    assert min(1, len(np.unique(X)) - 1) <= len(weighted) < max_bins


@pytest.mark.parametrize("kind", [XGBRegressor, HistGradientBoostingRegressor])
def test_thousands_of_text_categories(rng, kind):
    codes, effects = rng.integers(0, 3000, 60_000), rng.normal(size=3000)
    X = pl.DataFrame({"shop": [f"shop {code}" for code in codes]})
    model = kind(learning_rate=0.5).fit(X, effects[codes])
    assert model.score(X, effects[codes]) > 0.98
    np.testing.assert_array_equal(model.predict(X.to_pandas().astype("category")), model.predict(X))


def test_overflow_is_an_error_and_the_old_model_stays(rng):
    X = rng.normal(size=(50, 2))
    model = XGBRegressor(n_estimators=2).fit(X, X[:, 0])
    before = model.predict(X)
    with pytest.raises(ValueError, match="too large to square"):
        model.fit(X[:, :1], X[:, 0] * 1e200)
    np.testing.assert_array_equal(model.predict(X), before)
