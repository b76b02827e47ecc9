import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from skmlx._engines.trees.narrowing import widened
from skmlx.ensemble import XGBClassifier, XGBRegressor
from tests.support import ROOT, saved_copies
from tests.test_saved_models import saved

SMALL = dict(n_estimators=4, max_depth=3, n_jobs=1)
TASKS = {
    "squared": ("XGBRegressor", {}),
    "several targets": ("XGBRegressor", {}),
    "squared log": ("XGBRegressor", dict(objective="reg:squaredlogerror")),
    "absolute": ("XGBRegressor", dict(objective="reg:absoluteerror")),
    "huber": ("XGBRegressor", dict(objective="reg:pseudohubererror", huber_slope=2.0)),
    "quantile": ("XGBRegressor", dict(objective="reg:quantileerror", quantile_alpha=0.25)),
    "quantiles": ("XGBRegressor", dict(objective="reg:quantileerror", quantile_alpha=[0.25, 0.75])),
    "logistic": ("XGBRegressor", dict(objective="reg:logistic")),
    "poisson": ("XGBRegressor", dict(objective="count:poisson")),
    "gamma": ("XGBRegressor", dict(objective="reg:gamma")),
    "tweedie": ("XGBRegressor", dict(objective="reg:tweedie", tweedie_variance_power=1.25)),
    "binary": ("XGBClassifier", dict(scale_pos_weight=2)),
    "labels": ("XGBClassifier", {}),
    "classes": ("XGBClassifier", {}),
    "softmax": ("XGBClassifier", dict(objective="multi:softmax")),
}
OURS = {"XGBRegressor": XGBRegressor, "XGBClassifier": XGBClassifier}


def make_data(task="squared"):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)).round(1)
    y = 1 / (1 + np.exp(X @ [1, -1, 0.5, 0] + 1))
    X[rng.random(X.shape) < 0.1] = np.nan
    classes, several = np.digitize(y, [0.2, 0.6]), np.c_[y, 1 - y]
    targets = {"several targets": several, "binary": y > 0.5, "labels": several > 0.6}
    y = (targets | dict.fromkeys(["classes", "softmax"], classes)).get(task, y)
    return X, y.astype(int) if y.dtype == bool else y


def make_table(names=("pear", "apple", "fig", "unused", "kiwi", "date")):
    rng = np.random.default_rng(0)
    fruit, shop = rng.choice([-1, 0, 1, 2, 4, 5], 400), rng.integers(-1, 40, 400)
    table = pd.DataFrame(
        {
            "fruit": pd.Categorical.from_codes(fruit, names),
            "größe": rng.normal(size=400),
            "shop": pd.Categorical.from_codes(shop, rng.permutation(40).astype(np.int32) * 7),
        }
    )
    return table, rng.normal(size=7)[fruit] + rng.normal(size=41)[shop] + table["größe"].to_numpy()


def loaded(kind, source, **parameters):
    model = kind(**parameters)
    model.load_model(source)
    return model


def exported(model, path, **parameters):
    model.save_model(path)
    return loaded(getattr(xgboost, type(model).__name__), path, n_jobs=1, **parameters)


def imported(model, path, **parameters):
    model.save_model(path)
    return loaded(OURS[type(model).__name__], path, **parameters)


def assert_predicts_alike(model, other, X, **options):
    for method in ("predict", "predict_proba")[: 1 + is_classifier(model)]:
        expected, found = (getattr(each, method)(X, **options) for each in (model, other))
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.fixture
def path(request, tmp_path):
    return tmp_path / getattr(request, "param", "model.json")


in_both_forms = pytest.mark.parametrize("path", ["model.json", "model.ubj"], indirect=True)


@in_both_forms
@pytest.mark.parametrize("task", TASKS)
def test_every_objective_travels_both_ways(task, path):
    (X, y), (name, parameters) = make_data(task), TASKS[task]
    ours, theirs = (kind(**SMALL, **parameters).fit(X, y) for kind in (OURS[name], getattr(xgboost, name)))
    assert_predicts_alike(ours, twin := exported(ours, path), X)
    np.testing.assert_array_equal(twin.apply(X), ours.apply(X))
    np.testing.assert_allclose(twin.feature_importances_, ours.feature_importances_, rtol=1e-4)

    assert_predicts_alike(theirs, twin := imported(theirs, path), X)
    np.testing.assert_allclose(twin.feature_importances_, theirs.feature_importances_, rtol=1e-4)
    np.testing.assert_allclose(twin.intercept_, theirs.intercept_, rtol=1e-6)
    assert {key: getattr(twin, key) for key in parameters if key != "scale_pos_weight"}.items() <= parameters.items()
    np.testing.assert_array_equal(exported(twin, path).apply(X), theirs.apply(X))


@pytest.mark.parametrize("task", ["squared", "binary", "classes"])
def test_shap_values_add_up_to_our_margins(task, tmp_path):
    import shap

    X, y = make_data(task)
    ours = OURS[TASKS[task][0]](**SMALL).fit(X, y)
    explanation = shap.TreeExplainer(exported(ours, tmp_path / "model.json"))(X)
    margins = ours.predict(X, output_margin=True)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, margins, atol=1e-5)
    if task == "squared":  # hessians then count rows
        np.testing.assert_allclose(explanation.base_values, margins.mean(), atol=1e-5)


@pytest.mark.parametrize(
    "parameters",
    [
        dict(tree_method="exact", gamma=0.05, max_depth=6),
        dict(grow_policy="lossguide", max_leaves=9, max_depth=0),
        dict(booster="dart", rate_drop=0.5),
        dict(num_parallel_tree=2, subsample=0.5),
        dict(gamma=1e9),
    ],
    ids=["pruned", "leaf-wise", "dart", "parallel", "stumps"],
)
def test_trees_that_we_would_not_grow(parameters, path):
    X, y = make_data("classes")
    theirs = xgboost.XGBClassifier(**SMALL | parameters | ({"gamma": 0.5} if "tree_method" in parameters else {}))
    ours = imported(theirs.fit(X, y), path)
    if "tree_method" in parameters:
        trees = json.loads(theirs.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        assert any(tree["tree_param"]["num_deleted"] != "0" for tree in trees)
    for twin in (ours, exported(ours, path)):
        assert_predicts_alike(theirs, twin, X)
        assert_predicts_alike(theirs, twin, X, iteration_range=(1, 3))


def test_darts_weights_count_wherever_they_stand_and_unknown_parts_are_refused():
    X, y = make_data("classes")
    theirs = xgboost.XGBClassifier(**SMALL, booster="dart", rate_drop=0.5).fit(X, y)
    document = json.loads(theirs.get_booster().save_raw("json"))
    booster = document["learner"]["gradient_booster"]
    if "gbtree" in booster:  # as XGBoost 3.4 writes it
        booster["gbtree"]["model"]["weight_drop"] = booster["weight_drop"]
        booster = document["learner"]["gradient_booster"] = booster["gbtree"]
    (ours := XGBClassifier()).load_model(json.dumps(document).encode())
    assert_predicts_alike(theirs, ours, X)
    booster["model"]["tree_offsets"] = [1.0]
    with pytest.raises(ValueError, match="tree_offsets"):
        ours.load_model(json.dumps(document).encode())


def test_early_stopping_labels_and_column_names(path):
    X, y = make_data("classes")
    table, labels = pd.DataFrame(X, columns=["a", 'b "c"', "d\\e", "ß"]), np.array(["x", "y", "ž"])[y]
    stopping = dict(n_estimators=50, early_stopping_rounds=2, learning_rate=1, n_jobs=1)
    ours = XGBClassifier(**stopping).fit(table[:99], labels[:99], eval_set=[(table[99:], labels[99:])], verbose=0)
    theirs, again = exported(ours, path), imported(ours, path)
    assert theirs.best_iteration == again.best_iteration == ours.best_iteration < ours._n_rounds - 1
    assert again.best_score == ours.best_score
    np.testing.assert_array_equal(ours.classes_[theirs.predict(table)], ours.predict(table))
    np.testing.assert_array_equal(again.predict(table), ours.predict(table), strict=True)
    with pytest.raises(ValueError, match="feature names"):
        again.predict(table.iloc[:, ::-1])
    theirs = xgboost.XGBClassifier(**stopping).fit(X[:99], y[:99], eval_set=[(X[99:], y[99:])], verbose=0)
    theirs.save_model(path)
    again.load_model(path)  # nothing of the model before remains
    assert_predicts_alike(theirs, again, X)
    assert not hasattr(again, "feature_names_in_")


@in_both_forms
def test_extreme_starts_and_no_trees(path):
    X, y = make_data()
    for model, target in [
        (XGBClassifier(**SMALL, base_score=1e-12), y > 0.5),
        (XGBClassifier(**SMALL), np.zeros(len(y))),
        (XGBRegressor(n_estimators=0), y),
        (XGBRegressor(**SMALL, objective=lambda y, raw: (raw - y, np.ones(len(y)))), y),
    ]:
        model.fit(X, target)
        for twin in (exported(model, path), imported(model, path)):
            expected, found = (each.predict(X, output_margin=True) for each in (model, twin))
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    with pytest.raises(ValueError, match="Rescale y"):
        XGBRegressor(**SMALL).fit(X, y * 1e50).save_model(path)


@in_both_forms
def test_categories_match_by_name_both_ways(path):
    table, y = make_table()
    reordered = table.assign(fruit=table["fruit"].cat.reorder_categories(sorted(table["fruit"].cat.categories)))
    reordered.loc[:9, "fruit"] = "unused"
    ours, theirs = XGBRegressor(**SMALL).fit(table, y), xgboost.XGBRegressor(**SMALL, enable_categorical=True)
    twin = imported(theirs.fit(table, y), path)
    pairs = [(ours, exported(ours, path)), (ours, imported(ours, path)), (theirs, twin), (theirs, exported(twin, path))]
    for model, other in pairs:
        assert_predicts_alike(model, other, table)
        assert_predicts_alike(model, other, reordered)
    np.testing.assert_array_equal(twin.predict(table.astype({"fruit": object})), twin.predict(table))
    contributions = (
        pairs[0][1].get_booster().predict(xgboost.DMatrix(table, enable_categorical=True), pred_contribs=True)
    )
    np.testing.assert_allclose(contributions.sum(axis=1), ours.predict(table), atol=1e-5)


def test_categories_as_codes_in_an_array(path):
    table, y = make_table()
    X = np.c_[table["fruit"].cat.codes.replace(-1, np.nan), table["größe"], table["shop"].astype(float)]
    unseen = np.r_[X, X + np.array([3, 0, 1000])]
    options = dict(SMALL, feature_types=["c", "q", "c"], enable_categorical=True)
    ours, theirs = XGBRegressor(**options).fit(X, y), xgboost.XGBRegressor(**options).fit(X, y)
    assert_predicts_alike(ours, exported(ours, path), unseen)
    assert_predicts_alike(ours, imported(ours, path), unseen)
    assert_predicts_alike(theirs, twin := imported(theirs, path), np.r_[unseen, -X, X + 0.5])
    assert_predicts_alike(theirs, exported(twin, path), unseen)
    with pytest.raises(ValueError, match="codes from 0"):
        ours.fit(X - 1, y).save_model(path)


def test_a_frame_with_codes_and_a_column_that_is_all_missing(tmp_path):
    table, y = make_table()
    table = table.assign(shop=table["shop"].astype(float), empty=pd.Categorical([None] * len(y), ["a"]))
    ours = XGBRegressor(**SMALL, feature_types=["c", "q", "c", "c"]).fit(table, y)
    assert_predicts_alike(ours, exported(ours, tmp_path / "model.json"), table)
    assert_predicts_alike(ours, imported(ours, tmp_path / "model.json"), table)


@in_both_forms
def test_names_that_are_not_ascii(path):
    table, y = make_table(["éa", "b", "c", "d", "e", "f"])  # XGBoost writes these as é, a, b, c, d and e
    theirs = xgboost.XGBRegressor(**SMALL, enable_categorical=True).fit(table, y)
    assert_predicts_alike(theirs, twin := imported(theirs, path), table)
    assert_predicts_alike(theirs, imported(twin, path), table)
    with pytest.raises(ValueError, match="garbled"):
        twin.predict(table.assign(fruit=table["fruit"].cat.remove_unused_categories()))
    ours = XGBRegressor(**SMALL).fit(table, y)
    assert_predicts_alike(ours, imported(ours, path), table.astype({"fruit": object}))
    frame = pl.from_pandas(table[["fruit", "größe"]].dropna()).cast({"fruit": pl.Enum(table["fruit"].cat.categories)})
    assert_predicts_alike(ours.fit(frame, y[: len(frame)]), exported(ours, path), frame)


@pytest.mark.parametrize("file", sorted((ROOT / "tests/saved_models").glob("xgboost_*")), ids=lambda file: file.name)
def test_files_of_older_versions(file):
    """Written by those versions from `make_data("classes")` or `make_table`, with their margins for 20 rows."""
    X = make_table()[0] if "categories" in file.name else make_data("classes")[0]
    ours = loaded(XGBRegressor if "categories" in file.name else XGBClassifier, file)
    expected = json.loads((file.parent / "margins_of_xgboost.json").read_text())[file.name]
    np.testing.assert_allclose(ours.predict(X[:20], output_margin=True), expected, atol=1e-5)
    if "labels" in file.name:
        assert ours.classes_.tolist() == ["x", "y", "z"]


@given(st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_a_widened_threshold_is_the_last_number_that_rounds_below_the_bound(bound):
    threshold = widened(np.array([bound], np.float32))
    with np.errstate(over="ignore"):
        assert threshold.astype(np.float32) < np.float32(bound) <= np.nextafter(threshold, np.inf).astype(np.float32)


def test_a_loaded_model_keeps_xgboosts_rules_wherever_it_goes(path, rng):
    X, y = make_data()
    holed = sparse.csr_array(np.where(rng.random(X.shape) < 0.3, 0, X))
    holed.data[::9] = 0  # stored zeros are zeros
    theirs = xgboost.XGBRegressor(**SMALL).fit(holed, y)
    ours = imported(theirs, path)
    frame = pd.DataFrame(np.nan_to_num(X)).astype(pd.SparseDtype(float, 0))
    for twin in (ours, *saved_copies(ours, path.parent), exported(ours, path)):
        for rows in (holed, holed[:1], X, X * (1 - 1e-9), X * (1 - 5e-8), frame):
            assert_predicts_alike(theirs, twin, rows)
    np.testing.assert_array_equal(ours.apply(holed), theirs.apply(holed))
    assert_predicts_alike(theirs.set_params(missing=0.1), imported(theirs, path, missing=0.1), X + 1e-12)
    ours.fit(holed, y)  # a new fit goes by our rules
    np.testing.assert_array_equal(ours.predict(holed), ours.predict(holed.toarray()))


@pytest.mark.parametrize("missing", [np.nan, 0, -1])
def test_sparse_training_rows_go_the_same_way(missing, path):
    X, y = make_data()
    X = sparse.csc_array(np.nan_to_num(X))
    ours = XGBRegressor(**SMALL, missing=0 if missing == 0 else np.nan).fit(X, y)
    np.testing.assert_array_equal(exported(ours, path, missing=ours.missing).apply(X.tocsr()), ours.apply(X))
    assert_predicts_alike(ours, imported(ours, path), X)
    X = sparse.csr_array([[0.0], [1], [missing or np.nan]] * 9)
    ours = XGBRegressor(**SMALL, missing=missing or np.nan).fit(X, [0, 1, 1] * 9)
    with pytest.raises(ValueError, match=r"tree 0, the split of feature 0 at 0.5 parts missing values from absent"):
        ours.save_model(path)
    np.testing.assert_allclose(exported(ours.fit(X, [0, 1, 0] * 9), path, missing=ours.missing).apply(X), ours.apply(X))


@given(st.integers(0, 10**6), st.sampled_from([30, 3000, 300_000]), st.sampled_from([np.array, sparse.csr_array]))
def test_an_export_keeps_every_training_row_in_its_leaf_or_names_a_split(tmp_path_factory, seed, n_cells, container):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "drawn.json"
    X = rng.choice([-1, 1e-30, 1e30]) * (1 + rng.uniform(-n_cells, n_cells, (99, 2)) * 2.0**-23)
    X[rng.random(X.shape) < 0.1] = 0
    X[:2, 0] = np.nan
    ours = XGBRegressor(n_estimators=2, max_depth=2, max_bin=16).fit(X := container(X), rng.random(99))
    ours.save_model(path, strict=False)
    if np.array_equal(loaded(xgboost.XGBRegressor, path, n_jobs=1).apply(X), ours.apply(X)):
        ours.save_model(path)
    else:
        with pytest.raises(ValueError, match=r"in tree \d, the split of feature \d"):
            ours.save_model(path)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinities(dtype, path):
    X, y = np.array([[-np.inf], [1], [np.inf], [np.nan]] * 9, dtype), np.array([0, 1, 1, 5] * 9)
    with pytest.raises(ValueError, match="split of feature 0 at inf"):
        XGBRegressor(**SMALL).fit(X, y).save_model(path)
    ours = XGBRegressor(**SMALL).fit(X, y, sample_weight=X[:, 0] != np.inf)
    assert_predicts_alike(ours, exported(ours, path), X[[0, 1, 3]])


def test_a_model_without_the_record_needs_consent(path):
    pickled, X, expected = next(case.values for case in saved() if case.id == "format_1-XGBRegressor")
    ours = pickle.loads(pickled)
    with pytest.raises(ValueError, match="no record"):
        ours.save_model(path)
    ours.save_model(path, strict=False)
    table = pd.DataFrame(X).astype({"kind": "category"})
    np.testing.assert_allclose(loaded(xgboost.XGBRegressor, path).predict(table), expected, atol=1e-5)


def test_rounds_can_be_added_to_a_file(path):
    X, y = make_data("classes")
    (first := XGBClassifier(**SMALL).fit(X, y)).save_model(path)
    continued = XGBClassifier(**SMALL).fit(X, y, xgb_model=path)
    assert_predicts_alike(XGBClassifier(**SMALL).fit(X, y, xgb_model=first), continued, X)
    theirs = xgboost.XGBClassifier(**SMALL).fit(X, y, xgb_model=path)
    assert_predicts_alike(first, theirs, X, iteration_range=(0, 4))
    assert_predicts_alike(continued, exported(continued, path), X)
    with pytest.raises(ValueError, match="missing=0"):
        XGBClassifier().fit(sparse.csr_array(X), y, xgb_model=path)
    table, y = make_table()
    (first := xgboost.XGBRegressor(**SMALL, enable_categorical=True).fit(table, y)).save_model(path)
    continued = XGBRegressor(**SMALL).fit(table, y, xgb_model=str(path))
    assert_predicts_alike(first, continued, table, iteration_range=(0, 4))
    assert continued.score(table, y) > first.score(table, y)


@pytest.mark.parametrize("name", ["model", "model.bin", "MODEL.JSON"])
def test_any_name_will_do(name, tmp_path):
    X, y = make_data()
    ours = XGBRegressor(**SMALL).fit(X, y)
    assert_predicts_alike(ours, exported(ours, str(tmp_path / name)), X)
    assert_predicts_alike(ours, loaded(XGBRegressor, bytearray((tmp_path / name).read_bytes())), X)


def test_failures_lose_nothing(path, monkeypatch):
    X, y = make_data()
    (ours := XGBRegressor(**SMALL).fit(X, y)).save_model(path)
    before, expected = path.read_bytes(), ours.predict(X)
    with pytest.raises(NotFittedError):
        XGBRegressor().save_model(path)
    with pytest.raises(ValueError, match=r"feature 0 at 17000000\d\d"):
        XGBRegressor(**SMALL).fit(1.7e9 + np.arange(20.0)[:, None], np.arange(20)).save_model(path)
    with pytest.raises(ValueError, match="not an XGBoost model"):
        ours.load_model(before[:-9])

    def fill_the_disk(self, data):
        self.write_text("{")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        ours.save_model(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before
    np.testing.assert_array_equal(ours.predict(X), expected)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        (dict(booster="gblinear"), "gblinear"),
        (dict(multi_strategy="multi_output_tree"), "leaves are vectors"),
        (dict(objective="binary:logitraw"), "binary:logitraw"),
    ],
)
def test_what_we_cannot_honour_is_refused(parameters, words, path):
    theirs = xgboost.XGBRegressor(n_estimators=1, n_jobs=1, **parameters).fit(*make_data("several targets"))
    with pytest.raises(ValueError, match=f"cannot use.*{words}"):
        imported(theirs, path)


def test_the_task_must_match(path):
    XGBRegressor(**SMALL).fit(*make_data()).save_model(path)
    with pytest.raises(TypeError, match="Use XGBRegressor"):
        XGBClassifier().load_model(path)


@pytest.mark.parametrize("missing", [0, 2, 0.1, 99])
@pytest.mark.parametrize("as_codes", [False, True])
def test_a_loaded_model_compares_missing_with_the_codes_of_categories(missing, as_codes, path):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(-1, 5, 300), rng.choice([-1, 0.1, 1], 300)]
    y = rng.normal(size=6)[X[:, 0].astype(int)] + 3 * (X[:, 1] == 0.1)
    table = pd.DataFrame({"kind": pd.Categorical.from_codes(X[:, 0].astype(int), list("edcab")), "size": X[:, 1]})
    X[X[:, 0] < 0, 0], X[:, 1] = np.nan, X[:, 1] + 1e-12
    X, options = (X, {"feature_types": ["c", "q"]}) if as_codes else (table.assign(size=X[:, 1]), {})
    theirs = xgboost.XGBRegressor(**SMALL, missing=missing, enable_categorical=True, **options).fit(X, y)
    assert_predicts_alike(theirs, imported(theirs, path, missing=missing), X)


def test_missing_comes_from_the_latest_file_unless_the_user_has_set_it(path):
    X, y = make_data()
    loader, told = XGBRegressor(), XGBRegressor(missing=5)
    for missing in (0, -1, np.nan, 1):
        model = XGBRegressor(**SMALL, missing=missing).fit(X, y)
        model.save_model(path)
        loader.load_model(path)
        told.load_model(path)
        np.testing.assert_allclose(loader.predict(X), model.predict(X), atol=1e-6)
        assert told.missing == 5
