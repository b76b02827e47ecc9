"""Splits are exact: against brute force, and against scikit-learn on inputs large enough for every shortcut."""

import pickle

import numpy as np
import pytest
import sklearn.tree
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from skmlx._engines.exact import branches
from skmlx.ensemble import ExtraTreesRegressor
from skmlx.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor
from tests.reference.splits import least_impurity, total_impurity

CRITERIA = ["gini", "entropy", "squared_error", "poisson", "absolute_error"]


def make(criterion, library=None, **parameters):
    kind = DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor
    return (getattr(library, kind.__name__) if library else kind)(criterion=criterion, random_state=0, **parameters)


def problem(rng, criterion, n_rows, n_levels, n_outputs=1, n_classes=2, missing=0.0, zeros=0.0, n_features=3):
    X = np.floor(rng.random((n_rows, n_features)) * n_levels) / 4 - n_levels // 8
    signal = np.sin(X[:, :1] * 20 / n_levels) + rng.normal(size=(n_rows, n_outputs))
    X[rng.random(X.shape) < zeros] = 0
    X[rng.random(X.shape) < missing] = np.nan
    if criterion in ("gini", "entropy"):
        return X, np.floor((np.tanh(signal) + 1) * n_classes / 2.001)
    if criterion == "poisson":
        return X, rng.poisson(np.exp(signal)) + (np.arange(n_rows) == 0)[:, None] * 1.0
    return X, signal**3


def random_weights(rng, kind, n_rows):
    weights = {"none": np.ones(n_rows), "counts": rng.integers(3, size=n_rows), "skewed": rng.lognormal(0, 3, n_rows)}
    return weights[kind] + (np.arange(n_rows) == 0) * (kind == "counts") * 1.0


def children_impurity(criterion, leaves, y, weights):
    if len(np.unique(leaves)) == 1:
        return np.inf
    return sum(total_impurity(criterion, y[leaves == leaf], weights[leaves == leaf]) for leaf in np.unique(leaves))


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([2, 7, 30, 120]),
    n_levels=st.sampled_from([2, 6, 40, 10_000]),
    n_outputs=st.sampled_from([1, 1, 2]),
    n_classes=st.sampled_from([2, 3, 9]),
    gaps=st.sampled_from(["none", "missing", "zeros"]),
    weighting=st.sampled_from(["none", "counts", "skewed"]),
    min_rows=st.sampled_from([1, 1, 4]),
    min_fraction=st.sampled_from([0.0, 0.0, 0.217]),
)
def test_no_split_is_better(
    criterion, seed, n_rows, n_levels, n_outputs, n_classes, gaps, weighting, min_rows, min_fraction
):
    rng = np.random.default_rng(seed)
    X, y = problem(
        rng, criterion, n_rows, n_levels, n_outputs, n_classes, 0.3 * (gaps == "missing"), 0.6 * (gaps == "zeros")
    )
    weights = random_weights(rng, weighting, n_rows)
    model = make(criterion, max_depth=1, min_samples_leaf=min_rows, min_weight_fraction_leaf=min_fraction)
    model.fit(sparse.csc_array(X) if gaps == "zeros" else X, y, weights)
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    best = (
        least_impurity(criterion, X, y, weights, min_rows, min_fraction * weights.sum())
        if np.ptp(y, 0).any()
        else np.inf
    )
    whole = total_impurity(criterion, y, weights)
    assert children_impurity(criterion, model.apply(X), y, weights) == pytest.approx(best, abs=1e-9 * whole)
    assert model.tree_.impurity[0] * weights.sum() == pytest.approx(whole)


@pytest.mark.parametrize("criterion", CRITERIA[:4])
@given(seed=st.integers(0, 2**32), n_levels=st.integers(2, 6), missing=st.sampled_from([0, 0.2]))
@settings(max_examples=15)
def test_no_set_of_categories_is_better(criterion, seed, n_levels, missing):
    rng = np.random.default_rng(seed)
    X, y = problem(rng, criterion, 60, n_levels, missing=missing)
    y, weights = y + (criterion == "poisson"), random_weights(rng, "skewed", 60)
    leaves = make(criterion, max_depth=1, categorical_features=[0, 1, 2]).fit(X, y, weights).apply(X)
    best = least_impurity(criterion, X, y, weights, is_categorical=True)
    assert children_impurity(criterion, leaves, y, weights) == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("n_levels", "missing", "n_outputs", "n_classes"), [(2**20, 0, 1, 2), (2**20, 0.2, 1, 7), (300, 0, 2, 3)]
)
def test_large_trees_agree_with_scikit_learn(rng, criterion, n_levels, missing, n_outputs, n_classes):
    X, y = problem(rng, criterion, 6000, n_levels, n_outputs, n_classes, missing)
    weights = rng.random(len(X))  # so that no two splits tie
    limits = {"min_samples_leaf": 20, "max_depth": 3 if criterion == "absolute_error" else 6}
    ours, theirs = (make(criterion, library, **limits).fit(X, y, weights) for library in (None, sklearn.tree))
    assert (ours.apply(X) == theirs.apply(X)).all()
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
    assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_)
    for name in ["children_left", "children_right", "feature", "threshold", "impurity", "n_node_samples", "value"]:
        assert getattr(ours.tree_, name) == pytest.approx(getattr(theirs.tree_, name)), name
    splits = theirs.tree_.feature >= 0
    assert (ours.tree_.missing_go_to_left == theirs.tree_.missing_go_to_left)[splits].all()


@pytest.mark.parametrize(
    "limits",
    [{"max_leaf_nodes": 25}, {"min_impurity_decrease": 0.05}, {"ccp_alpha": 0.05}, {"monotonic_cst": [1, -1, 0]}],
    ids=str,
)
def test_growth_limits_agree_with_scikit_learn(rng, limits):
    X, y = problem(rng, "squared_error", 2000, 2**20)
    ours, theirs = (make("squared_error", lib, min_samples_leaf=8, **limits).fit(X, y) for lib in (None, sklearn.tree))
    assert (ours.apply(X) == theirs.apply(X)).all()
    assert ours.tree_.value == pytest.approx(theirs.tree_.value)


def test_pruning_path_agrees_with_scikit_learn(rng):
    X, y = problem(rng, "squared_error", 300, 2**20)
    ours, theirs = (make("squared_error", lib).cost_complexity_pruning_path(X, y) for lib in (None, sklearn.tree))
    assert ours.ccp_alphas == pytest.approx(theirs.ccp_alphas)
    assert ours.impurities == pytest.approx(theirs.impurities)
    assert [make("squared_error", ccp_alpha=alpha).fit(X, y).get_n_leaves() > 1 for alpha in ours.ccp_alphas[-2:]] == [
        1,
        0,
    ]


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", ["gini", "squared_error", "absolute_error"])
def test_the_container_changes_nothing(rng, criterion, splitter):
    X, y = problem(rng, criterion, 1500, 5000, n_classes=3, zeros=np.array([0, 0.5, 0.9, 0.997, 1, 0.5]), n_features=6)
    X[:, 5] = np.sign(X[:, 5])
    dense, *others = (
        make(criterion, splitter=splitter, max_features=3).fit(container(X), y).tree_
        for container in (np.array, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_matrix)
    )
    for other in others:
        assert np.array_equal(dense.threshold, other.threshold)
        assert np.array_equal(dense.value, other.value)


def test_random_thresholds_are_even_in_the_values():
    X, y = np.array([0.0, 0.01, 0.02, 0.5, 10.0])[:, None], np.arange(5.0)
    stumps = (DecisionTreeRegressor(splitter="random", max_depth=1, random_state=seed) for seed in range(200))
    for trees in ([stump.fit(X, y) for stump in stumps], ExtraTreesRegressor(200, random_state=0).fit(X, y)):
        thresholds = np.sort([tree.tree_.threshold[0] for tree in trees])
        assert np.abs(thresholds - np.linspace(0, 10, 200)).max() < 1.2


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, lambda X: X.repeat(2, axis=1)[:, ::2]])
def test_a_random_tree_parts_any_distinct_values_and_missing_ones(rng, form):
    values = [-1e308, -1, 0, 5e-324, 1, np.nextafter(1, 2), 1e308, np.nan]
    codes = rng.integers(len(values), size=(500, 3))
    X, y = np.c_[np.take(values, codes), np.full(500, np.nan)], codes @ [1, 8, 64]
    assert (ExtraTreeRegressor(max_features=1, random_state=0).fit(form(X), y).predict(X) == y).all()


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_splits_that_gain_nothing_still_part_the_rows(rng, criterion, splitter):
    """Each row has a twin with the other target, so every split ties at zero until the rows run out."""
    rows = rng.choice([0, 1, 5, 9, 4000], size=(400, 4)) * rng.integers(1, 4, size=(400, 4))
    X, y = np.r_[rows, rows], np.repeat([1, 2], 400)
    dense, other = (make(criterion, splitter=splitter).fit(form(X), y) for form in (np.array, sparse.csc_array))
    assert dense.get_n_leaves() == len(np.unique(rows, axis=0))
    assert np.array_equal(dense.tree_.threshold, other.tree_.threshold)


def same_trees(one, other):
    return pickle.dumps(tuple(one._grove)) == pickle.dumps(tuple(other._grove))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("kind", ["plain", "sparse", "categories", "pruned", "shallow", "random"])
def test_branches_grown_on_threads_make_the_same_tree(rng, monkeypatch, criterion, kind):
    monkeypatch.setattr(branches, "_KEYS_A_BRANCH", 1)
    X, y = problem(rng, criterion, 3000, 400, n_classes=3, missing=0.1 * (kind == "plain"), zeros=0.4)
    parameters = {
        "categories": {"categorical_features": [0, 2]},
        "pruned": {"ccp_alpha": 1e-3},
        "shallow": {"max_depth": 4},
        "random": {"splitter": "random", "max_features": 1},
    }.get(kind, {})
    X[:, 2] = X[:, 2] // 8
    X, weights = sparse.csr_array(X) if kind == "sparse" else X, random_weights(rng, "counts", len(X))
    grafts, graft = [], branches.Crew._graft
    monkeypatch.setattr(branches.Crew, "_graft", lambda *arguments: grafts.append(graft(*arguments)))
    assert same_trees(*(make(criterion, n_jobs=n, **parameters).fit(X, y, weights) for n in (1, 3)))
    assert len(grafts) == 1


@pytest.mark.parametrize("criterion", CRITERIA[:4])
@pytest.mark.parametrize("weighting", ["none", "skewed"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_rare_columns_are_dismissed_only_if_they_cannot_win(rng, criterion, weighting, n_outputs):
    X = rng.normal(size=(600, 300)) * (rng.random((600, 300)) < 0.5 / np.arange(1, 301) ** 0.8)
    y = problem(rng, criterion, 600, 10, n_outputs, n_classes=1 + n_outputs)[1]
    weights = random_weights(rng, weighting, 600)
    assert same_trees(*(make(criterion).fit(rows, y, weights) for rows in (X, sparse.csr_array(X))))


@pytest.mark.parametrize("kind", [ExtraTreeRegressor, lambda **seed: ExtraTreesRegressor(2, **seed)])
def test_random_trees_on_csc_with_weights_of_zero_equal_those_on_arrays(rng, kind):
    X = rng.normal(size=(6000, 40)) * (rng.random((6000, 40)) < 0.003)
    X[0], weights = 1.5, (rng.random(6000) < 0.999) * 1.0
    X[-1], weights[-1], y = -1.5, 2, rng.normal(size=6000)
    trees = [kind(random_state=0).fit(rows, y, weights) for rows in (X, sparse.csc_array(X))]
    assert same_trees(*trees)
