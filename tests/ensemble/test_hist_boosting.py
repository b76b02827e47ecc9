import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn._loss.loss import HalfPoissonLoss
from sklearn.callback import ScoringMonitor
from sklearn.datasets import load_digits, make_friedman1
from sklearn.inspection import partial_dependence
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skmlx.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from tests.support import real_table, saved_copies

KINDS = [HistGradientBoostingClassifier, HistGradientBoostingRegressor]
X, y = make_friedman1(1200, 6, noise=1, random_state=0)


@pytest.mark.parametrize("kind", KINDS)
def test_the_namesakes_parameters_and_methods_are_here(kind):
    namesake = getattr(ensemble, kind.__name__)
    assert kind().get_params() == namesake().get_params() | {"n_jobs": None, "device": "cpu"}
    assert not {name for name in dir(namesake) if name[0] != "_"} - set(dir(kind))
    assert list(inspect.signature(kind.fit).parameters) == list(inspect.signature(namesake.fit).parameters)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        dict(loss="poisson", l2_regularization=2.0),
        dict(loss="gamma", max_bins=17, max_depth=3),
        dict(interaction_cst="pairwise"),
        dict(interaction_cst=[{0, 1}, {1, 3}]),
        dict(categorical_features=[5]),
    ],
    ids=str,
)
def test_the_first_trees_are_scikit_learns(parameters):
    table, target = X.copy(), y + 5 + 3 * np.sin(7 * (X[:, 5] * 9).round())
    table[:, 5], table[::7, 0] = (X[:, 5] * 9).round(), np.nan
    ours, theirs = (
        kind(max_iter=5, **parameters).fit(table, target)
        for kind in (HistGradientBoostingRegressor, ensemble.HistGradientBoostingRegressor)
    )
    np.testing.assert_allclose(ours.predict(table), theirs.predict(table), rtol=1e-6)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.8])
def test_a_leaf_is_the_weighted_quantile_of_its_rows(rng, level):
    groups, values, weights = rng.integers(0, 2, 400), rng.normal(size=400).round(1), rng.integers(1, 4, 400)
    values += 9 * groups
    model = HistGradientBoostingRegressor("quantile", quantile=level, max_iter=1, learning_rate=1.0)
    found = model.fit(groups[:, None], values, weights).predict([[0], [1]])
    repeated = [np.repeat(values[groups == group], weights[groups == group]) for group in (0, 1)]
    assert found == pytest.approx([np.quantile(part, level, method="averaged_inverted_cdf") for part in repeated])


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
def test_monotonic_constraints_hold_under_every_loss(loss):
    model = HistGradientBoostingRegressor(loss, monotonic_cst=[1, 0, -1, 0, 0, 0], max_iter=30).fit(X, y + 5)
    for feature, direction in [(0, 1), (2, -1)]:
        swept = np.repeat(X[:50], 40, axis=0)
        swept[:, feature] = np.tile(np.linspace(0, 1, 40), 50)
        assert (direction * np.diff(model.predict(swept).reshape(50, 40)) >= -1e-12).all()


def test_a_loss_object_gives_the_model_of_its_name():
    by_object, by_name = (
        HistGradientBoostingRegressor(loss, max_iter=5, early_stopping=True, random_state=0).fit(X, y + 5)
        for loss in (HalfPoissonLoss(), "poisson")
    )
    assert by_object.predict(X) == pytest.approx(by_name.predict(X))
    assert by_object.validation_score_ == pytest.approx(by_name.validation_score_)


def test_warm_starts_and_stages_retrace_one_fit():
    digits, labels = load_digits(n_class=4, return_X_y=True)
    parameters = dict(max_features=0.5, early_stopping=True, random_state=0)
    whole = HistGradientBoostingClassifier(max_iter=6, **parameters).fit(digits, labels)
    resumed = HistGradientBoostingClassifier(warm_start=True, **parameters)
    for rounds, staged in enumerate(whole.staged_predict_proba(digits), 1):
        np.testing.assert_array_equal(
            resumed.set_params(max_iter=rounds).fit(digits, labels).predict_proba(digits), staged
        )
    np.testing.assert_array_equal(resumed.validation_score_, whole.validation_score_)


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error", lambda model, X, y: model.score(X + 0, y)])
def test_early_stopping_scores_the_validation_rows(scoring):
    model = HistGradientBoostingRegressor(max_iter=500, learning_rate=0.5, scoring=scoring, n_iter_no_change=3)
    model.fit(X[:900], y[:900], X_val=X[900:], y_val=y[900:])
    error = np.mean((model.predict(X[900:]) - y[900:]) ** 2)
    expected = -error / 2 if scoring == "loss" else 1 - error / y[900:].var() if callable(scoring) else -error
    assert model.validation_score_[-1] == pytest.approx(expected)
    assert len(model.validation_score_) == model.n_iter_ + 1 < 100
    assert model.validation_score_[-3:].max() <= model.validation_score_[-4] + 1e-7


def test_partial_dependence_is_scikit_learns():
    ours, theirs = (
        partial_dependence(kind(max_iter=5).fit(X.round(2), y), X, [0, 1], grid_resolution=5)["average"]
        for kind in (HistGradientBoostingRegressor, ensemble.HistGradientBoostingRegressor)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_progress_and_callbacks(capsys):
    monitor = ScoringMonitor(scoring="r2")
    model = HistGradientBoostingRegressor(max_iter=3, verbose=1).set_callbacks(monitor).fit(X, y)
    assert "100%" in capsys.readouterr().out
    assert [entry["r2"] for entry in monitor.get_logs().data][-1] == pytest.approx(model.score(X, y))


def test_saved_models_predict_the_same(tmp_path):
    frame = pd.DataFrame(X).add_prefix("x").assign(band=pd.cut(y, 5), word=np.where(y > 12, "high", "low"))
    model = HistGradientBoostingClassifier(max_iter=4).fit(frame, np.array(["a", "b", "c"])[np.digitize(y, [10, 17])])
    expected = model.predict_proba(frame)
    for copy in saved_copies(model, tmp_path):
        np.testing.assert_array_equal(copy.predict_proba(frame), expected)


@pytest.mark.parametrize("name", ["adult", "bank_marketing"])
def test_held_out_scores_match_scikit_learns(name):
    train, test, labels, test_labels = train_test_split(*real_table(name), random_state=0)
    ours, theirs = (
        roc_auc_score(test_labels, kind(random_state=0).fit(train, labels).decision_function(test))
        for kind in (HistGradientBoostingClassifier, ensemble.HistGradientBoostingClassifier)
    )
    assert ours == pytest.approx(theirs, abs=0.003)
