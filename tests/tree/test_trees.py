import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
import sklearn.ensemble
import sklearn.tree
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy import sparse
from sklearn.datasets import load_diabetes, load_iris
from sklearn.inspection import partial_dependence

from skmlx.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor
from tests.support import saved_copies

TREES = [DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor]


@pytest.fixture
def woods(rng):
    """Whether a wood is hard does not follow the order of its name."""
    names = np.array([f"wood {number:02}" for number in range(70)])
    codes = rng.integers(70, size=2000)
    return pd.DataFrame({"wood": pd.Categorical(names[codes]), "age": rng.random(2000)}), codes % 3 == 0


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize(
    "values",
    [
        1_700_000_000 + np.arange(600),
        1 + np.arange(600) * 2.0**-52,
        np.arange(600) * 5e-324,
        np.linspace(-1, 1, 600) * 1.7e308,
        np.append(1 + np.arange(598) * 2.0**-52, [-1e300, 1e300]),
    ],
    ids=["epoch seconds", "neighbours", "subnormal", "huge", "neighbours and outliers"],
)
def test_distinct_values_can_be_split(rng, values, splitter):
    X, y = rng.permutation(values)[:, None], rng.integers(2, size=600)
    assert DecisionTreeClassifier(splitter=splitter, random_state=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("offset", "unit", "weight"), [(0, 1e-9, 1), (0, 1e-200, 1), (0, 1e100, 1e-100), (2.0**40, 1, 1e9)]
)
def test_the_units_of_targets_and_weights_change_nothing(rng, offset, unit, weight):
    X, y = rng.random((300, 3)), rng.integers(1000, size=300)
    plain = DecisionTreeRegressor(random_state=0).fit(X, y)
    scaled = DecisionTreeRegressor(random_state=0).fit(X, offset + unit * y, np.full(300, weight))
    assert (plain.apply(X) == scaled.apply(X)).all()


def test_rows_of_very_different_weights_are_all_learnt(rng):
    X, y = rng.random((300, 3)), rng.integers(3, size=300)
    assert DecisionTreeClassifier().fit(X, y, 10.0 ** rng.uniform(-200, 0, 300)).score(X, y) == 1


def test_a_tree_as_deep_as_its_rows():
    X, y = np.arange(5000.0)[:, None], np.arange(5000) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert (model.get_depth(), model.tree_.max_depth, model.score(X, y)) == (4999, 4999, 1)
    assert model.decision_path(X[-1:]).sum() == 5000


def test_wide_sparse_indices():
    y = np.arange(20) % 2
    X = sparse.csr_array((np.ones(20), (np.arange(20), y * 999_999)))
    assert DecisionTreeClassifier().fit(X, y).score(X, y) == 1


def test_one_category_split_parts_any_set(woods):
    X, y = woods
    model = DecisionTreeClassifier(categorical_features="from_dtype").fit(X, y)
    assert (model.get_n_leaves(), model.score(X, y)) == (2, 1)
    assert model.feature_importances_.tolist() == [1, 0]
    reordered = pl.DataFrame({"wood": X["wood"].tolist()[::-1], "age": X["age"].to_numpy()[::-1]})
    assert (model.predict(reordered) == y[::-1]).all()


@pytest.mark.parametrize(
    "model",
    [
        ExtraTreeClassifier(),
        DecisionTreeRegressor(max_leaf_nodes=5),
        pytest.param(DecisionTreeRegressor(criterion="absolute_error"), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_other_trees_split_categories(woods, model):
    X, y = woods
    assert model.set_params(categorical_features=["wood"], random_state=0).fit(X, y).score(X, y) == 1


def test_categories_with_several_classes(woods):
    X, y = woods[0], woods[0]["wood"].cat.codes % 5
    model = DecisionTreeClassifier(categorical_features="from_dtype").fit(X, y)
    assert (model.get_n_leaves(), model.score(X, y)) == (5, 1)


def test_an_unseen_category_is_missing():
    X = pd.DataFrame({"wood": ["ash", "elm", None, "ash", "ash"]})
    model = DecisionTreeRegressor(categorical_features="from_dtype").fit(X, [1.0, 5.0, 9.0, 1.0, 1.0])
    assert model.predict(pd.DataFrame({"wood": ["oak", None, "elm"]})).tolist() == [9, 9, 5]


@pytest.mark.parametrize(
    "tool", [sklearn.tree.export_text, sklearn.tree.export_graphviz, sklearn.tree.plot_tree, shap.TreeExplainer]
)
def test_tools_that_cannot_show_a_category_split_say_so(woods, tool):
    model = DecisionTreeClassifier(categorical_features="from_dtype").fit(*woods)
    with pytest.raises(AttributeError, match="category splits"):
        tool(model)


def test_partial_dependence_on_a_category(woods):
    X, y = woods
    model = DecisionTreeRegressor(categorical_features="from_dtype").fit(X, y)
    found = partial_dependence(model, X, ["wood"], categorical_features=["wood"])
    assert found["average"][0].tolist() == (np.arange(70) % 3 == 0).tolist()


def test_exports_match_scikit_learns():
    X, y = load_diabetes(return_X_y=True)
    X = X.astype(np.float32)
    ours, theirs = (kind(max_depth=3).fit(X, y) for kind in (DecisionTreeRegressor, sklearn.tree.DecisionTreeRegressor))
    assert sklearn.tree.export_text(ours) == sklearn.tree.export_text(theirs)
    assert sklearn.tree.export_graphviz(ours, filled=True) == sklearn.tree.export_graphviz(theirs, filled=True)
    drawn = [sklearn.tree.plot_tree(model, ax=FigureCanvasAgg().figure.subplots()) for model in (ours, theirs)]
    assert [box.get_text() for box in drawn[0]] == [box.get_text() for box in drawn[1]]
    assert shap.TreeExplainer(ours).shap_values(X) == pytest.approx(shap.TreeExplainer(theirs).shap_values(X))
    assert partial_dependence(ours, X, [2, 8]).average == pytest.approx(partial_dependence(theirs, X, [2, 8]).average)


@pytest.mark.parametrize(
    "ensemble",
    [
        sklearn.ensemble.BaggingClassifier(DecisionTreeClassifier(), max_features=3, random_state=0),
        sklearn.ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), random_state=0),
        sklearn.ensemble.VotingClassifier(
            [("a", DecisionTreeClassifier()), ("b", ExtraTreeClassifier())], voting="soft"
        ),
    ],
    ids=lambda ensemble: type(ensemble).__name__,
)
def test_as_a_member_of_scikit_learns_ensembles(ensemble):
    X, y = load_iris(return_X_y=True)
    assert ensemble.fit(X, y).score(X, y) > 0.95


def test_a_tree_is_edited_by_assignment():
    X, y = load_iris(return_X_y=True)
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="read-only"):
        model.tree_.children_left[2] = -1
    edited = copy.deepcopy(model.tree_)
    edited.children_left[2] = edited.children_right[2] = -1
    model.tree_ = edited
    assert model.get_n_leaves() == 2
    assert (model.predict_proba(X) == edited.predict(X.astype(np.float32))).all()


def test_saved_copies_predict_the_same(woods, tmp_path):
    X, y = woods[0], woods[1] + woods[0]["age"]
    model = DecisionTreeRegressor(categorical_features="from_dtype").fit(X, y)
    for saved in saved_copies(model, tmp_path):
        assert (saved.predict(X) == model.predict(X)).all()


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"criterion": "poisson"}, [0, 0], "not strictly positive"),
        ({"criterion": "poisson"}, [-1, 2], "negative"),
        ({}, [0, 1e200], "Scale it down"),
        ({"monotonic_cst": [1], "categorical_features": [0]}, [0, 1], "Categories have no order"),
    ],
)
def test_bad_input_names_the_cause(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(**parameters).fit([[0], [1]], y)
