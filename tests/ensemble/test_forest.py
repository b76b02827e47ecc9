import pickle

import numpy as np
import pandas as pd
import pytest
import shap
import sklearn.ensemble
from scipy import sparse
from sklearn.callback import ScoringMonitor
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.inspection import partial_dependence
from sklearn.model_selection import train_test_split

from skmlx._engines.exact.bootstrap import Bootstrap
from skmlx.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from skmlx.tree import DecisionTreeClassifier
from tests.support import real_table, saved_copies

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]


def data_for(kind, n_rows=600, n_classes=3):
    if "Regressor" in kind.__name__:
        return make_friedman1(n_rows, 6, noise=1, random_state=0)
    return make_classification(n_rows, 8, n_informative=6, n_classes=n_classes, random_state=0)


def namesake(kind):
    return getattr(sklearn.ensemble, kind.__name__)


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize("kind", FORESTS)
def test_quality_and_size_match_scikit_learn(kind):
    X, X_test, y, y_test = train_test_split(*data_for(kind, 4000), train_size=1000, random_state=0)
    ours, theirs = (make(random_state=0).fit(X, y) for make in (kind, namesake(kind)))
    assert ours.score(X_test, y_test) == pytest.approx(theirs.score(X_test, y_test), abs=0.012)
    assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_, abs=0.015)
    sizes = [np.mean([tree.get_n_leaves() for tree in forest]) for forest in (ours, theirs)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.03)


@pytest.mark.parametrize("kind", FORESTS)
def test_threads_and_warm_starts_change_nothing(kind):
    X, y = data_for(kind, 5000)
    alone = kind(20, random_state=0, n_jobs=1).fit(X, y)
    in_steps = kind(8, random_state=0, n_jobs=3, warm_start=True).fit(X, y).set_params(n_estimators=20).fit(X, y)
    assert (outputs(alone, X) == outputs(in_steps, X)).all()


@pytest.mark.parametrize("weights", [None, np.arange(600) % 4])
def test_samples_are_scikit_learns(weights):
    X, y = data_for(RandomForestRegressor)
    ours, theirs = (
        kind(3, max_samples=0.7, random_state=0).fit(X, y, weights)
        for kind in (RandomForestRegressor, namesake(RandomForestRegressor))
    )
    assert np.array_equal(ours.estimators_samples_, theirs.estimators_samples_)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 64, 65, 3000])
@pytest.mark.parametrize("n_draws", [1, 624, 2000])
def test_counted_draws_are_numpys(n_rows, n_draws):
    seeds = np.array([0, 1, 12345, 2**31 - 2, 2**32 - 1])
    draws = [np.random.RandomState(seed).randint(n_rows, size=n_draws) for seed in seeds]
    expected = [np.bincount(rows, minlength=n_rows) for rows in draws]
    assert np.array_equal(Bootstrap(n_rows, n_draws, None).counts(seeds), expected)


@pytest.mark.parametrize(
    ("kind", "criterion"),
    [
        (RandomForestClassifier, "gini"),
        (RandomForestClassifier, "entropy"),
        (RandomForestRegressor, "squared_error"),
        (RandomForestRegressor, "poisson"),
        (RandomForestRegressor, "absolute_error"),
    ],
)
def test_a_member_is_the_tree_of_its_sample(kind, criterion):
    X, y = data_for(kind)
    y = np.abs(np.c_[y, y[::-1]])
    forest = kind(3, criterion=criterion, min_samples_leaf=4, random_state=0).fit(X, y)
    member = forest.estimators_[2]
    alone = sklearn.clone(member).fit(X, y, np.bincount(forest.estimators_samples_[2], minlength=len(y)))
    for name in ("threshold", "impurity", "value", "n_node_samples", "weighted_n_node_samples"):
        assert getattr(member.tree_, name) == pytest.approx(getattr(alone.tree_, name)), name
    assert (forest.apply(X)[:, 2] == alone.apply(X)).all()


def test_out_of_bag_predictions_use_the_other_trees():
    X, y = data_for(RandomForestRegressor)
    forest = RandomForestRegressor(30, oob_score=True, random_state=0).fit(sparse.csc_array(X), y)
    is_out = np.array([~np.isin(np.arange(len(y)), rows) for rows in forest.estimators_samples_])
    expected = np.average([tree.predict(X) for tree in forest], weights=is_out, axis=0)
    assert forest.oob_prediction_ == pytest.approx(expected)


def test_rows_that_every_tree_drew_stay_out_of_the_score():
    X, y = data_for(RandomForestRegressor)
    with pytest.warns(UserWarning, match="every tree drew them"):
        near, far = (RandomForestRegressor(3, oob_score=True, random_state=0).fit(X, y + shift) for shift in (0, 1000))
    assert far.oob_score_ == pytest.approx(near.oob_score_, abs=0.05)
    assert far.oob_score_ > 0.3


def test_hard_voting_counts_the_trees():
    X, y = data_for(RandomForestClassifier)
    forest = RandomForestClassifier(15, max_depth=3, voting="hard", random_state=0).fit(X, y)
    votes = np.mean([tree.predict(X)[:, None] == np.arange(3) for tree in forest], axis=0)
    assert forest.predict_proba(X) == pytest.approx(votes)
    assert (forest.predict(X) == votes.argmax(axis=1)).all()
    assert forest.set_params(voting="soft").predict_proba(X) != pytest.approx(votes)
    with pytest.raises(ValueError, match="'soft' or 'hard'"):
        forest.set_params(voting="Soft").predict(X)


@pytest.mark.parametrize("min_rows", [1, 10])
@pytest.mark.parametrize("n_features", [1, 3])
@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_intervals_cover_what_they_claim(rng, kind, n_features, min_rows):
    X = rng.random((6000, n_features))
    y = np.sin(6 * X[:, 0]) + (0.1 + X[:, -1]) * rng.normal(size=6000)
    forest = kind(min_samples_leaf=min_rows, keep_targets=True, random_state=0).fit(X[:3000], y[:3000])
    X, y = X[3000:], y[3000:]
    low, high = forest.predict_quantiles(X, [0.05, 0.95]).T
    is_inside, is_noisy = (low <= y) & (y <= high), X[:, -1] > 0.5
    assert is_inside.mean() == pytest.approx(0.9, abs=0.03)
    assert is_inside[is_noisy].mean() > 0.83
    assert (high - low)[is_noisy].mean() > 1.5 * (high - low)[~is_noisy].mean()


@pytest.mark.parametrize("weights", [None, np.arange(2000) % 4])
def test_out_of_bag_rows_narrow_intervals_that_are_too_wide(weights):
    X, y = make_friedman1(4000, noise=0.3, random_state=0)
    forest = RandomForestRegressor(keep_targets=True, random_state=0).fit(X[:2000], y[:2000], weights)
    low, high = forest.predict_quantiles(X[2000:], [0.05, 0.95]).T
    assert np.mean((low <= y[2000:]) & (y[2000:] <= high)) == pytest.approx(0.9, abs=0.035)


def test_quantiles_of_tied_targets(rng):
    X = rng.integers(2, size=(4000, 1))
    y = 10 * X[:, 0] + rng.choice(3, 4000, p=[0.7, 0.2, 0.1])
    forest = RandomForestRegressor(keep_targets=True, random_state=0).fit(X, y)
    assert forest.predict_quantiles([[0], [1]], [0, 0.6, 0.8, 0.95]).tolist() == [[0, 0, 1, 2], [10, 10, 11, 12]]


def test_quantiles_follow_their_definition(rng, tmp_path):
    X, y, weights = rng.random((300, 2)), rng.normal(size=(300, 2)), rng.random(300) * (np.arange(300) % 5 > 0)
    forest = ExtraTreesRegressor(7, max_depth=6, keep_targets=True, random_state=0).fit(X, y, weights)
    masses, levels = np.zeros((20, 300)), [0.0, 0.1, 0.5, 1.0]
    for tree in forest:
        paths = tree.decision_path(X).toarray()
        is_pool = (paths[weights > 0].sum(axis=0) <= 30) | (tree.tree_.children_left < 0)
        shared = paths.T[(paths[:20] * is_pool).argmax(axis=1)] * weights
        masses += shared / shared.sum(axis=1, keepdims=True)
    expected = [np.quantile(y[m > 0], levels, axis=0, weights=m[m > 0], method="inverted_cdf").T for m in masses]
    for model in [forest, *saved_copies(forest, tmp_path)]:
        assert np.array_equal(model.predict_quantiles(X[:20], levels), expected)
    assert forest.predict_quantiles(X, 0.5).shape == (300, 2)
    with pytest.raises(ValueError, match="between 0 and 1"):
        forest.predict_quantiles(X, [5, 95])
    with pytest.raises(ValueError, match="keep_targets=True"):
        forest.set_params(keep_targets=False).fit(X, y).predict_quantiles(X, 0.5)


def test_changes_to_the_members_take_effect():
    X, y = data_for(RandomForestRegressor)
    forest, other = (RandomForestRegressor(4, random_state=seed).fit(X, y) for seed in (0, 1))
    forest.estimators_ = forest.estimators_[:2]
    forest.estimators_.extend(other.estimators_)
    expected = np.mean([tree.predict(X) for tree in forest.estimators_], axis=0)
    assert len(forest) == 6
    assert pickle.loads(pickle.dumps(forest)).predict(X) == pytest.approx(expected)
    with pytest.raises(ValueError, match="the model's features"):
        forest.estimators_ = RandomForestRegressor(1).fit(X[:, :2], y).estimators_


def test_a_warm_start_refuses_other_classes():
    X, y = data_for(RandomForestClassifier)
    forest = RandomForestClassifier(3, warm_start=True).fit(X, y).set_params(n_estimators=5)
    with pytest.raises(ValueError, match="classes of the first fit"):
        forest.fit(X, y + 1)
    assert (len(forest), forest.classes_.tolist()) == (3, [0, 1, 2])


@pytest.mark.parametrize("kind", FORESTS)
def test_categories_survive_members_and_saving(rng, kind, tmp_path):
    codes = rng.integers(50, size=(1500, 2))
    X, y = (
        pd.DataFrame(codes, columns=["a", "b"]).astype("category").assign(c=rng.random(1500)),
        (codes % 3).max(axis=1),
    )
    forest = kind(30, categorical_features="from_dtype", random_state=0).fit(X[:1000], y[:1000])
    assert forest.score(X[1000:], y[1000:]) > 0.85
    assert np.mean([outputs(tree, X) for tree in forest], axis=0) == pytest.approx(outputs(forest, X))
    for saved in saved_copies(forest, tmp_path):
        assert (outputs(saved, X) == outputs(forest, X)).all()
    with pytest.raises(AttributeError, match="category splits"):
        shap.TreeExplainer(forest)


def test_a_real_table_straight_from_its_frame():
    X, X_test, y, y_test = train_test_split(*real_table("adult"), random_state=0)
    forest = RandomForestClassifier(30, categorical_features="from_dtype", random_state=0).fit(X, y)
    assert forest.score(X_test, y_test) > 0.85


@pytest.mark.parametrize("kind", FORESTS)
def test_shap_values_add_up_to_predictions(kind):
    X, y = data_for(kind, 300)
    X = X.astype(np.float32)
    X[::7, 0] = np.nan
    forest = kind(5, random_state=0).fit(X, y)
    explainer = shap.TreeExplainer(forest)
    assert explainer.shap_values(X[:30]).sum(axis=1) + explainer.expected_value == pytest.approx(
        outputs(forest, X[:30])
    )


def test_partial_dependence_is_that_of_the_members():
    X, y = data_for(RandomForestRegressor)
    forest = RandomForestRegressor(5, random_state=0).fit(X, y)
    found, expected = partial_dependence(forest, X, [3], grid_resolution=150), np.zeros(150)
    for tree in forest:
        tree.tree_.compute_partial_dependence(np.float32(found.grid_values).T.copy(), np.array([3]), expected)
    assert found.average[0] == pytest.approx(expected / 5)


def test_as_a_member_of_scikit_learns_ensembles():
    X, y = data_for(RandomForestClassifier)
    forest = RandomForestClassifier(5, max_depth=6, random_state=0)
    members = [("forest", forest), ("extra", ExtraTreesClassifier(5, random_state=0))]
    for ensemble in (
        sklearn.ensemble.VotingClassifier(members),
        sklearn.ensemble.BaggingClassifier(forest, random_state=0),
        sklearn.ensemble.AdaBoostClassifier(forest, n_estimators=5, random_state=0),
    ):
        assert ensemble.fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("min_rows", [1, 5])
@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_a_pickle_is_a_third_of_scikit_learns(kind, min_rows):
    X, y = load_digits(return_X_y=True) if kind is RandomForestClassifier else data_for(kind, 2000)
    ours, theirs = (make(20, min_samples_leaf=min_rows, random_state=0).fit(X, y) for make in (kind, namesake(kind)))
    assert len(pickle.dumps(ours)) < len(pickle.dumps(theirs)) / 3


def test_callbacks_see_the_forest_grow():
    X, y = data_for(RandomForestRegressor)
    monitor = ScoringMonitor(scoring="r2")
    forest = RandomForestRegressor(60, n_jobs=1, random_state=0).set_callbacks(monitor).fit(X, y)
    scores = [entry["r2"] for entry in monitor.get_logs().data if entry["task_name"] == "iteration"]
    assert len(scores) > 1
    assert scores[-1] == forest.score(X, y) == RandomForestRegressor(60, random_state=0).fit(X, y).score(X, y)


@pytest.mark.parametrize("kind", [RandomForestClassifier, DecisionTreeClassifier])
def test_callbacks_score_categories_by_name(kind):
    X, monitor = np.array([[10], [20], [30]] * 20), ScoringMonitor(scoring="accuracy")
    kind(categorical_features=[0]).set_callbacks(monitor).fit(X, np.array(["a", "b", "c"] * 20))
    assert {entry["accuracy"] for entry in monitor.get_logs().data} == {1}


def test_category_sets_that_cannot_fit_in_memory_are_refused(rng):
    X, y = rng.integers(20_000, size=(20_000, 1)), rng.random(20_000)
    with pytest.raises(ValueError, match="Merge rare categories"):
        RandomForestRegressor(10**6, categorical_features=[0]).fit(X, y)
