import importlib
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder

from skmlx import linear_model, to_sklearn
from skmlx.cluster import KMeans
from skmlx.decomposition import PCA, TruncatedSVD
from skmlx.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    XGBRegressor,
)
from skmlx.linear_model import Lasso, LogisticRegression, Ridge, RidgeClassifier, SGDClassifier, SGDRegressor
from skmlx.neighbors import KNeighborsClassifier
from skmlx.preprocessing import MinMaxScaler, StandardScaler
from skmlx.svm import LinearSVC
from skmlx.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor
from tests.support import run_python
from tests.test_saved_models import saved

METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function", "transform", "apply"
LINEAR = [kind() for name in linear_model.__all__ if isinstance(kind := getattr(linear_model, name), type)]
MODELS = [
    *LINEAR,
    LinearSVC(),
    SGDClassifier(loss="log_loss", average=True, batch_size=4),
    SGDClassifier(loss="modified_huber", random_state=np.random.default_rng(0)),
    Ridge(fit_intercept=False),
    StandardScaler(),
    StandardScaler(with_mean=False, with_std=False),
    MinMaxScaler((-1, 2), clip=True),
    PCA(2, whiten=True),
    TruncatedSVD(2),
    KMeans(3),
    DecisionTreeClassifier(max_leaf_nodes=9),
    DecisionTreeRegressor(criterion="absolute_error"),
    ExtraTreeClassifier(),
    ExtraTreeRegressor(ccp_alpha=0.01),
    RandomForestClassifier(20, oob_score=True),
    RandomForestRegressor(5, keep_targets=True),
    ExtraTreesClassifier(5),
    ExtraTreesRegressor(5),
    GradientBoostingClassifier(n_estimators=5, subsample=0.5),
    GradientBoostingRegressor(n_estimators=5, loss="huber"),
    GradientBoostingRegressor(n_estimators=5, loss="quantile", init="zero"),
]


@pytest.fixture
def data(rng):
    X = rng.normal(size=(150, 4)).round(1)  # out-of-bag rows then sit right on thresholds
    y = X @ [3, -2, 1, 0] + rng.normal(size=150)
    return X, y, np.array(["low", "mid", "high"])[y.argsort().argsort() // 50]


def assert_answers_alike(ours, theirs, X):
    assert b"skmlx" not in pickle.dumps(theirs)
    methods = [name for name in METHODS if hasattr(ours, name)]
    assert methods == [name for name in METHODS if hasattr(theirs, name)]
    for name in methods:
        with np.errstate(divide="ignore"):
            expected, found = (np.asarray(getattr(model, name)(X)) for model in (ours, theirs))
        assert found.shape == expected.shape
        if name == "predict_log_proba":
            expected, found = np.exp(expected), np.exp(found)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7, err_msg=name)
        else:
            np.testing.assert_array_equal(found, expected, err_msg=name)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_namesake_answers_as_ours_does(model, n_classes, data):
    X, y, labels = pd.DataFrame(data[0], columns=list("abcd")), *data[1:]
    y = y if is_regressor(model) else labels if n_classes == 3 else labels == "high"
    ours = clone(model).fit(X, y)
    theirs = to_sklearn(ours)
    module = importlib.import_module(type(ours).__module__.replace("skmlx", "sklearn"))
    assert type(theirs) is getattr(module, type(ours).__name__)
    assert_answers_alike(ours, theirs, X)
    if hasattr(ours, "get_feature_names_out"):
        np.testing.assert_array_equal(theirs.get_feature_names_out(), ours.get_feature_names_out())
    if hasattr(ours, "feature_importances_"):
        np.testing.assert_allclose(theirs.feature_importances_, ours.feature_importances_, atol=1e-9)
    clone(theirs).fit(X, y)


def test_several_outputs_missing_values_and_sparse_coefficients(data):
    X, y, labels = data
    Y, holed = np.c_[y, -y], np.where(X > 1, np.nan, X)
    for model, rows, target in [
        (Ridge(), X, Y),
        (Lasso(0.1), X, Y),
        (RidgeClassifier(), X, (np.c_[Y, X[:, 0]] > 0).astype(int)),
        (RandomForestRegressor(3), holed, Y),
        (ExtraTreesClassifier(3), holed, np.c_[labels, labels[::-1]]),
        (RandomForestClassifier(3), sparse.csr_array(X.clip(min=0)), labels),
        (GradientBoostingClassifier(n_estimators=3, loss="exponential", init=LogisticRegression()), X, y > 0),
    ]:
        assert_answers_alike(model.fit(rows, target), to_sklearn(model), rows)
    model = LogisticRegression().fit(X, labels).sparsify()
    assert_answers_alike(model, to_sklearn(model), X)


def test_the_copy_is_its_own_and_can_go_on_learning(data):
    X, y, labels = data
    for model in (SGDClassifier(), SGDClassifier(average=True), StandardScaler(), MinMaxScaler()):
        before = pickle.dumps(model.fit(X, labels))
        to_sklearn(model).partial_fit(X + 1, labels)
        assert pickle.dumps(model) == before
    options = dict(average=True, shuffle=False, learning_rate="constant", eta0=0.01)
    for model, target in ((SGDRegressor(**options), y), (SGDClassifier(**options), y > 0)):
        theirs = to_sklearn(model.fit(X, target)).partial_fit(X, target)
        np.testing.assert_allclose(theirs.coef_, model.partial_fit(X, target).coef_, rtol=1e-6)
    forest = RandomForestRegressor(3, random_state=0).fit(X, y)
    np.testing.assert_array_equal(to_sklearn(forest).estimators_samples_, forest.estimators_samples_)
    for model in (forest, GradientBoostingRegressor(n_estimators=3).fit(X, y)):
        assert len(to_sklearn(model).set_params(n_estimators=5, warm_start=True).fit(X, y).estimators_) == 5


def test_nests_with_scikit_learn_steps(data):
    X, y, labels = data
    table = pd.DataFrame(X, columns=list("abcd")).assign(kind=labels, a=np.where(X[:, 0] > 1, np.nan, X[:, 0]))
    numbers = make_pipeline(SimpleImputer(), StandardScaler(), make_union(PCA(2), KMeans(2), "passthrough"))
    steps = [("numbers", numbers, ["a", "b"]), ("kind", OneHotEncoder(sparse_output=False), ["kind"])]
    columns = ColumnTransformer(steps, remainder=MinMaxScaler())
    for last in (RandomForestClassifier(5), CalibratedClassifierCV(LinearSVC(), cv=2)):
        pipeline = make_pipeline(columns, last).set_output(transform="pandas").fit(table, y > 0)
        assert_answers_alike(pipeline, to_sklearn(pipeline), table)
        assert pipeline[-1] is last


def test_what_has_no_namesake_is_refused(data):
    X, y, labels = data
    with pytest.raises(TypeError, match="not KNeighborsClassifier"):
        to_sklearn(make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(X, labels))
    with pytest.raises(TypeError, match="Use its save_model"):
        to_sklearn(XGBRegressor())
    with pytest.raises(TypeError, match="got str"):
        to_sklearn("model.pickle")
    with pytest.raises(NotFittedError):
        to_sklearn(make_pipeline(Ridge()))
    with pytest.raises(ValueError, match="voting='hard'"):
        to_sklearn(RandomForestClassifier(2, voting="hard").fit(X, labels))
    with pytest.raises(ValueError, match="categorical features"):
        to_sklearn(DecisionTreeRegressor(categorical_features=[0]).fit(X, y))
    with pytest.raises(ValueError, match="cannot express"):
        to_sklearn(SGDClassifier(loss="multinomial").fit(X, labels))


def test_a_split_that_float32_cannot_make_is_named():
    X, y = pd.DataFrame({"when": 1.7e9 + np.arange(20.0)}), np.arange(20) > 9
    model = DecisionTreeClassifier().fit(X, y)
    with pytest.raises(ValueError, match=r"tree 0, the split of feature 0 \('when'\) at 1700000009.5"):
        to_sklearn(pickle.loads(pickle.dumps(model)))
    assert to_sklearn(model, strict=False).score(X, y) == 0.5
    assert to_sklearn(model.fit(X - 1.7e9, y)).score(X - 1.7e9, y) == 1


def test_a_model_without_the_record_needs_consent(data):
    pickled, X, expected = next(case.values for case in saved() if case.id == "format_1-GradientBoostingRegressor")
    with pytest.raises(ValueError, match="no record"):
        to_sklearn(pickle.loads(pickled))
    np.testing.assert_allclose(to_sklearn(pickle.loads(pickled), strict=False).predict(X), expected)


def is_torn(tree, X):
    """Whether some split parts rows that float32 merges."""
    paths = tree.decision_path(X).toarray().astype(bool)
    sides = zip(tree.tree_.feature, tree.tree_.children_left, tree.tree_.children_right, strict=True)
    narrow = X.astype(np.float32)
    return any(np.isin(narrow[paths[:, a], j], narrow[paths[:, b], j]).any() for j, a, b in sides if a > 0)


@given(
    st.integers(0, 10**6),
    st.sampled_from([RandomForestRegressor, ExtraTreesRegressor]),
    st.sampled_from([np.array, sparse.csr_array]),
    st.sampled_from([3, 30, 3000]),
    st.sampled_from([0, 1, -1]),
)
def test_export_is_refused_just_when_no_threshold_would_do(seed, kind, container, n_cells, centre):
    rng = np.random.default_rng(seed)
    X = centre + rng.uniform(-n_cells, n_cells, (40, 2)) * (2.0**-23 if centre else 2.0**-149)
    X[rng.random(X.shape) < 0.1] = 0
    model = kind(2, max_depth=3, bootstrap=True, random_state=seed).fit(container(X), rng.random(40))
    if any(is_torn(tree, X) for tree in model.estimators_):
        with pytest.raises(ValueError, match="cannot tell apart"):
            to_sklearn(model)
    else:
        np.testing.assert_array_equal(to_sklearn(model).apply(X), model.apply(X))


@pytest.mark.parametrize("container", [np.array, sparse.csc_array])
def test_a_large_forest_keeps_every_row_in_its_leaf(container, rng):
    X = container(rng.normal(size=(2500, 2)).round(2) * np.pi)
    model = RandomForestRegressor(25, random_state=0).fit(X, rng.random(2500))
    assert len(model._grove.feature) > 2**16  # so that its splits are sifted first
    np.testing.assert_array_equal(to_sklearn(model).apply(X), model.apply(X))


def test_a_new_row_with_a_thresholds_own_decimal_goes_the_same_way():
    X = np.arange(-99, 100)[:, None] / 10
    model = DecisionTreeRegressor().fit(X[::2], np.arange(100))
    np.testing.assert_array_equal(to_sklearn(model).predict(X), model.predict(X))


def test_a_warm_start_keeps_what_the_first_rows_needed(data):
    X, y, _ = data
    model = RandomForestRegressor(5, warm_start=True, random_state=0).fit(X, y)
    model.set_params(n_estimators=6).fit(X[::-1], y[::-1])
    np.testing.assert_array_equal(to_sklearn(model).apply(X), model.apply(X))


def test_a_pipeline_goes_through_onnx(data):
    import onnxruntime
    import skl2onnx

    X, labels = data[0].astype(np.float32), data[2]
    for last in (LogisticRegression(), RandomForestClassifier(5, bootstrap=False, random_state=0)):
        ours = make_pipeline(StandardScaler(), PCA(3), last).fit(X, labels)
        graph = skl2onnx.to_onnx(to_sklearn(ours), X[:1], options={"zipmap": False})
        found, probabilities = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})
        np.testing.assert_array_equal(found, ours.predict(X))
        np.testing.assert_allclose(probabilities, ours.predict_proba(X), atol=1e-5)


def test_under_the_patch_and_with_a_light_import():
    code = """
import pickle, sys, skmlx
assert not {"numba", "sklearn"} & set(sys.modules)
skmlx.patch_sklearn()
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
X, y = [[0.0], [1.0], [2.0]], [0, 1, 4]
ours = make_pipeline(StandardScaler(), RandomForestRegressor(2)).fit(X, y)
theirs = skmlx.to_sklearn(ours)
assert b"skmlx" in pickle.dumps(ours) and b"skmlx" not in pickle.dumps(theirs)
print((theirs.predict(X) == ours.predict(X)).all())
"""
    assert run_python("-c", code) == "True\n"


def test_an_attribute_that_is_computed_when_first_read_comes_along(data):
    X, y, _ = data
    theirs = to_sklearn(linear_model.LinearRegression().fit(X, y))
    np.testing.assert_allclose(theirs.singular_, np.linalg.svd(X - X.mean(axis=0), compute_uv=False))
