import numpy as np
import pytest
import shap
import sklearn.ensemble
from scipy import sparse
from sklearn.callback import ScoringMonitor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.inspection import partial_dependence

from skmlx.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from tests.support import saved_copies


def problem(n_classes, n_rows=500):
    if n_classes:
        X, y = make_classification(n_rows, 6, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=0)
    else:
        X, y = make_friedman1(n_rows, 6, noise=1, random_state=0)
    return GradientBoostingClassifier if n_classes else GradientBoostingRegressor, X.astype(np.float32), y


def raw(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize(
    ("loss", "n_classes"),
    [("log_loss", 2), ("log_loss", 4), ("exponential", 2)]
    + [(loss, 0) for loss in ("squared_error", "absolute_error", "huber", "quantile")],
)
def test_agrees_with_scikit_learn(rng, loss, n_classes):
    kind, X, y = problem(n_classes)
    weights, parameters = rng.random(len(y)), {"loss": loss, "n_estimators": 12, "max_depth": 2, "min_samples_leaf": 60}
    ours, theirs = (make(**parameters).fit(X, y, weights) for make in (kind, getattr(sklearn.ensemble, kind.__name__)))
    assert ours.train_score_[0] == pytest.approx(theirs.train_score_[0])
    if loss not in ("absolute_error", "quantile"):  # their gradients jump where rounding decides the side
        assert ours.train_score_ == pytest.approx(theirs.train_score_)
        assert raw(ours, X) == pytest.approx(raw(theirs, X))
        assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_)
        assert partial_dependence(ours, X, [1]).average == pytest.approx(partial_dependence(theirs, X, [1]).average)
    assert ours.train_score_[-1] == pytest.approx(theirs.train_score_[-1], rel=0.02)


def test_early_stopping_agrees_with_scikit_learn():
    kind, X, y = problem(0)
    parameters = {"n_iter_no_change": 3, "tol": 0.1, "min_samples_leaf": 20, "random_state": 0}
    ours, theirs = (make(**parameters).fit(X, y) for make in (kind, sklearn.ensemble.GradientBoostingRegressor))
    assert ours.n_estimators_ == theirs.n_estimators_ < 100


@pytest.mark.parametrize("subsample", [1.0, 0.5])
def test_threads_containers_and_warm_starts_change_nothing(subsample):
    kind, X, y = problem(3, 3000)
    X[X < 0.5] = 0
    parameters = {"subsample": subsample, "max_features": 3, "random_state": 0}
    plain = kind(n_estimators=6, n_jobs=1, **parameters).fit(X, y)
    other = kind(n_estimators=2, n_jobs=3, warm_start=True, **parameters).fit(sparse.csc_array(X), y)
    assert (raw(plain, X) == raw(other.set_params(n_estimators=6).fit(X, y), X)).all()
    assert (plain.train_score_ == other.train_score_).all()


def test_a_row_without_weight_is_as_if_absent():
    kind, X, y = problem(0)
    kept, model = np.arange(len(y)) % 3 > 0, kind(loss="huber", subsample=0.5, n_iter_no_change=2, random_state=0)
    assert model.fit(X, y, kept).predict(X) == pytest.approx(model.fit(X[kept], y[kept], kept[kept]).predict(X))


def test_subsamples_score_the_rows_left_out():
    kind, X, y = problem(0, 2000)
    model = kind(subsample=0.5, max_depth=6, random_state=0).fit(X, y)
    assert model.estimators_[7, 0].tree_.n_node_samples[0] == 1000
    assert (model.train_score_[-1] + model.oob_score_) / 2 == pytest.approx(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("n_classes", [0, 2])
def test_shap_values_add_up_and_saved_copies_agree(n_classes, tmp_path):
    kind, X, y = problem(n_classes)
    model = kind(n_estimators=10).fit(X, y)
    explainer = shap.TreeExplainer(model)
    assert explainer.shap_values(X).sum(axis=1) + explainer.expected_value == pytest.approx(raw(model, X))
    for saved in saved_copies(model, tmp_path):
        assert (raw(saved, X) == raw(model, X)).all()


def test_cutting_the_members_drops_stages():
    kind, X, y = problem(3)
    model = kind(n_estimators=5).fit(X, y)
    third = list(model.staged_predict_proba(X))[2]
    model.estimators_ = model.estimators_[:3]
    assert (model.predict_proba(X) == third).all()


def test_stages_added_by_hand_can_be_continued(rng):
    X, y = rng.random((60, 2)), rng.random(60)
    model = GradientBoostingRegressor(n_estimators=2, warm_start=True).fit(X, y)
    model.estimators_ = np.vstack([model.estimators_] * 2)
    assert model.n_estimators_ == 4
    model.set_params(n_estimators=6).fit(X, y)
    assert model.predict(X) == pytest.approx(y.mean() + 0.1 * sum(tree.predict(X) for tree in model.estimators_[:, 0]))


def test_a_stage_needs_a_tree_for_each_class(rng):
    model = GradientBoostingClassifier(n_estimators=3).fit(rng.random((60, 2)), np.arange(60) % 3)
    with pytest.raises(ValueError, match=r"shape \(n_stages, 3\)"):
        model.estimators_ = model.estimators_[:, :2]


def test_predictions_start_from_the_fitted_init(rng):
    X, y = rng.random((60, 2)), rng.random(60)
    model = GradientBoostingRegressor(n_estimators=2, init=GradientBoostingRegressor(n_estimators=5)).fit(X, y)
    expected = model.predict(X)
    assert (model.set_params(init=None).predict(X) == expected).all()


@pytest.mark.parametrize("labels", [(1, 2), ("no", "yes")])
def test_callbacks_score_the_users_labels(labels):
    X, y, monitor = np.arange(40.0)[:, None], np.repeat(labels, 20), ScoringMonitor(scoring="accuracy")
    model = GradientBoostingClassifier(n_estimators=3).set_callbacks(monitor).fit(X, y)
    assert {entry["accuracy"] for entry in monitor.get_logs().data} == {1}
    with pytest.raises(ZeroDivisionError):
        model.fit(X, y[::-1], monitor=lambda *_: 1 / 0)
    assert model.score(X, y) == 1
