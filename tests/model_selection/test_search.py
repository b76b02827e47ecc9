"""The search itself: pipelines, failures, metadata, workers and reports."""

import pickle
import re
import threading
import time
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn import linear_model, model_selection, preprocessing
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.callback import ScoringMonitor
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline

from skmlx._runtime.threads import run_tasks
from skmlx.feature_extraction.text import TfidfVectorizer
from skmlx.linear_model import Ridge, RidgeClassifier, SGDClassifier
from skmlx.model_selection import GridSearchCV, RandomizedSearchCV
from skmlx.neighbors import KNeighborsClassifier
from skmlx.preprocessing import StandardScaler
from tests.model_selection.searches import X, X_real, assert_same_results, compare, count_calls, y, y_real
from tests.support import ROOT

ALPHAS = [0.1, 30.0, 1000.0]
WEIGHTS = np.random.default_rng(0).integers(4, size=len(y)).astype(float)


class Shift(TransformerMixin, BaseEstimator):
    """Writes to its input, and remembers the rows that it was fitted on."""

    def __init__(self, by=1.0):
        self.by = by

    def fit(self, X, y=None, sample_weight=None):
        if self.by == 13:
            raise ValueError("unlucky")
        self.seen_, self.scale_ = X.copy(), np.average(X**2, axis=0, weights=sample_weight)
        return self

    def transform(self, X):
        if self.by == 17 and not np.array_equal(X, self.seen_):
            raise ValueError("unseen")
        X += self.by
        X *= X / self.scale_
        return X


class Vandal(ClassifierMixin, BaseEstimator):
    def __init__(self, power=1):
        self.power = power

    def fit(self, X, y, sample_weight=None):
        self.model_ = GaussianNB().fit(X**self.power, y, sample_weight)
        self.classes_ = self.model_.classes_
        X[:], y[:] = 0, 0
        if sample_weight is not None:
            sample_weight[:] = 1
        return self

    def predict(self, X):
        found = self.model_.predict(X**self.power)
        X[:] = 0
        return found


def chain(last=None):
    return Pipeline([("shift", Shift()), ("pca", PCA(4)), ("last", last or RidgeClassifier())])


def test_leading_steps_run_once_for_each_of_their_settings(monkeypatch):
    grid = {"last__alpha": ALPHAS, "pca__n_components": [2, 3], "shift__by": [1, 2]}
    compare(chain(), grid)
    fits, transforms = count_calls(monkeypatch, Shift, "fit"), count_calls(monkeypatch, PCA, "transform")
    GridSearchCV(chain(), grid, cv=3, refit=False).fit(X, y)
    assert (len(fits), len(transforms)) == (3 * 2, 3 * 2 * 2)


@pytest.mark.parametrize("seed", range(8))
def test_random_nested_pipelines_with_steps_as_values(seed):
    rng = np.random.default_rng(seed)
    inner = Pipeline([("shift", Shift()), ("scale", StandardScaler(copy=False))])
    model = Pipeline([("inner", inner), ("tail", Pipeline([("pca", PCA(4)), ("last", RidgeClassifier())]))])
    choices = {
        "inner__shift__by": [1, 2, 1.0, 13, 17],
        "inner__scale": [preprocessing.MinMaxScaler(copy=False), "passthrough", None, Shift(3)],
        "tail__pca__n_components": [2, 1, 0.9, 100],
        "tail__last": [Vandal(), KNeighborsClassifier(), RidgeClassifier(), GaussianNB(), "passthrough"],
    }
    grid = [{name: [values[i] for i in rng.integers(len(values), size=2)] for name, values in choices.items()}]
    grid += [{"inner": [Shift(), "passthrough"], "tail__last__alpha": ALPHAS[:2]}, {"inner__steps": [inner.steps[:1]]}]
    compare(model, grid, scoring=["accuracy", "f1_macro", None][seed % 3])


def test_no_candidate_changes_the_input_of_another():
    before = X.copy(), y.copy(), WEIGHTS.copy()
    grid = {"last__power": [1, 2, 3], "pca": [Shift(1), Shift(2)]}
    compare(chain(Vandal()), grid, params={"last__sample_weight": WEIGHTS})
    assert all(map(np.array_equal, before, (X, y, WEIGHTS)))


def test_training_scores_are_of_rows_that_no_step_has_overwritten():
    train, test = np.arange(100), np.arange(100, 150)
    search = GridSearchCV(chain(), {"last__alpha": ALPHAS}, cv=[(train, test)], return_train_score=True, refit=False)
    expected = [chain(RidgeClassifier(alpha)).fit(X[train], y[train]).score(X[train], y[train]) for alpha in ALPHAS]
    assert search.fit(X, y).cv_results_["mean_train_score"].tolist() == expected


def test_the_manual_s_example(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "searches.md").read_text(), re.DOTALL)
    exec(code, {})
    assert float(capsys.readouterr().out.split()[-1]) > 0.95


def test_a_scorer_gets_a_whole_pipeline_of_its_own_fitted_on_its_fold():
    def scorer(pipeline, X_test, y_test):
        assert not (pipeline["shift"].seen_[:, None, 0] == X_test[:, 0]).any()
        found = pipeline.score(X_test, y_test)
        pipeline.set_params(shift__by=5).fit(X_test, y_test)
        return found

    compare(chain(), {"last__alpha": ALPHAS}, scoring=scorer, error_score="raise")
    compare(chain(KNeighborsClassifier()), {"last__n_neighbors": [1, 9]}, scoring=scorer, error_score="raise")


def test_column_transformer_on_a_frame_with_a_cross_fitted_encoder():
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.array(list("abcde"))[(3 * X[:, 0]).astype(int) % 5])
    encoder = preprocessing.TargetEncoder(cv=model_selection.KFold(2))
    columns = ColumnTransformer([("kind", encoder, ["kind"])], remainder=StandardScaler())
    model = Pipeline([("columns", columns), ("last", KNeighborsClassifier())])
    grid = {"columns__kind__smooth": [1.0, 50.0], "last__n_neighbors": [3, 9]}
    scoring = {"hits": "accuracy", "loss": "neg_log_loss"}
    search = compare(model, grid, frame, pd.Series(y), scoring=scoring, refit="loss", return_train_score=True)
    assert list(search.feature_names_in_) == list(frame)
    assert (pickle.loads(pickle.dumps(search)).predict(frame) == search.best_estimator_.predict(frame)).all()


def test_text_and_no_targets():
    documents = [" ".join(f"w{int(3 * value)}x{j}" for j, value in enumerate(row)) for row in X]
    model = make_pipeline(TfidfVectorizer(), SGDClassifier(random_state=0))
    compare(model, {"sgdclassifier__alpha": [1e-4, 1e-2], "tfidfvectorizer__ngram_range": [(1, 1), (1, 2)]}, documents)
    compare(
        make_pipeline(Shift(), KMeans(n_init=1, random_state=0)), {"kmeans__n_clusters": [2, 3]}, y=None, rtol=1e-12
    )


def test_metadata_without_routing():
    compare(RidgeClassifier(), {"alpha": ALPHAS}, params={"sample_weight": WEIGHTS}, return_train_score=True)
    params = {"shift__sample_weight": WEIGHTS, "last__sample_weight": 3 - WEIGHTS, "groups": np.arange(len(y)) % 4}
    compare(chain(), {"last__alpha": ALPHAS}, params=params, cv=model_selection.GroupKFold(2))


@pytest.mark.parametrize("uses_own_score", [False, True])
def test_metadata_with_routing(uses_own_score):
    with sklearn.config_context(enable_metadata_routing=True):
        last = RidgeClassifier().set_fit_request(sample_weight="fit").set_score_request(sample_weight=True)
        model = make_pipeline(make_pipeline(Shift().set_fit_request(sample_weight="shift")), last)
        scoring = None if uses_own_score else make_scorer(accuracy_score).set_score_request(sample_weight=True)
        params = {"fit": WEIGHTS, "sample_weight": 3 - WEIGHTS, "shift": WEIGHTS**3}
        compare(model, {"ridgeclassifier__alpha": ALPHAS}, params=params, scoring=scoring, error_score="raise")


def test_a_failure_touches_only_its_candidate():
    grid = {"last__alpha": [1.0, -1.0, 500.0], "shift__by": [1, 13, 17]}
    search = compare(chain(), grid, error_score=-5)
    assert (search.cv_results_["mean_test_score"] > 0).tolist() == [True, False, False] + [False] * 3 + [True] + [
        False
    ] * 2
    with pytest.warns(FitFailedWarning, match="2 fits failed out of a total of 4"):
        GridSearchCV(chain(), {"last__alpha": [1, -1]}, cv=2, error_score=0).fit(X, y)
    with pytest.raises(ValueError, match="unlucky"):
        GridSearchCV(chain(), grid, error_score="raise").set_params(param_grid={"shift__by": [13, 13]}).fit(X, y)
    with pytest.raises(ValueError, match="Invalid parameter 'beta'"):
        GridSearchCV(chain(), {"last__beta": [1, 2]}).fit(X, y)


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_squared_error", "accuracy"])
@pytest.mark.parametrize(
    "targets", [y_real, y_real.astype(np.float32), y[:120], pd.Series(y_real), np.c_[y_real, y_real]]
)
def test_named_scorers_to_the_last_bit(scoring, targets):
    compare(Ridge(), {"alpha": ALPHAS}, X_real, targets, scoring=scoring, error_score=-1)
    compare(RidgeClassifier(), {"alpha": ALPHAS}, scoring=scoring)


def test_random_draws_and_a_refit_function():
    options = dict(n_iter=6, cv=2, random_state=0, refit=lambda results: int(results["mean_test_score"].argmin()))
    draws = {"alpha": stats.loguniform(1e-2, 1e3), "fit_intercept": [True, False]}
    ours, stock = (
        kind(Ridge(), draws, **options).fit(X_real, y_real)
        for kind in (RandomizedSearchCV, model_selection.RandomizedSearchCV)
    )
    assert_same_results(ours, stock)
    assert (ours.predict(X_real) == stock.predict(X_real)).all()


@pytest.mark.parametrize(
    ("backend", "n_jobs"), [("threading", 2), ("threading", 9), pytest.param("loky", 2, marks=pytest.mark.slow)]
)
def test_workers(backend, n_jobs):
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    grid = {"kneighborsclassifier__n_neighbors": [1, 4, 9], "kneighborsclassifier__p": [1, 2]}
    serial = compare(model, grid)
    with joblib.parallel_config(backend):
        search = GridSearchCV(model, grid, cv=2, n_jobs=n_jobs, pre_dispatch=1, refit=False, verbose=1).fit(X, y)
    assert_same_results(search, serial)


def test_our_estimators_get_threads_that_start_no_others(monkeypatch):
    inner_threads = set()

    def fit(self, X, y):
        inner_threads.add(len(set(run_tasks(lambda *_: time.sleep(0.002) or threading.get_ident(), 4, 4))))
        return original(self, X, y)

    original = KNeighborsClassifier.fit
    monkeypatch.setattr(KNeighborsClassifier, "fit", fit)  # which another process would not see
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, n_jobs=2, refit=False).fit(X, y)
    assert inner_threads == {1}


def test_threads_leave_the_warning_filters_as_they_were(monkeypatch):
    both_started, first_has_left, turns = threading.Barrier(2), threading.Event(), iter([True, False])

    def fit(self, X, y):
        warnings.simplefilter("error", BytesWarning)
        is_first = next(turns)
        both_started.wait(5)
        if is_first:
            threading.Timer(0.05, first_has_left.set).start()
        else:
            first_has_left.wait(5)
        return original(self, X, y)

    original, before = KNeighborsClassifier.fit, warnings.filters
    monkeypatch.setattr(KNeighborsClassifier, "fit", fit)
    GridSearchCV(KNeighborsClassifier(), {}, cv=2, n_jobs=2, refit=False, error_score="raise").fit(X, y)
    assert warnings.filters is before


def test_callbacks_see_every_fit():
    logs = []
    for kind in (GridSearchCV, model_selection.GridSearchCV):
        monitor = ScoringMonitor(scoring="accuracy")
        model = make_pipeline(StandardScaler(), linear_model.LogisticRegression().set_callbacks(monitor))
        kind(model, {"logisticregression__C": [0.1, 1]}, cv=2).fit(X, y)
        logs.append([[row.get("accuracy") for row in log.data] for log in monitor.get_logs(select="all")])
    assert logs[0] == logs[1]
    assert any(logs[0][0])


def test_verbose_1_shows_one_bar(capsys):
    GridSearchCV(chain(), {"last__alpha": ALPHAS}, cv=2, verbose=1).fit(X, y)
    announcement, bar = capsys.readouterr().out.splitlines()
    assert "totalling 6 fits" in announcement
    assert "GridSearchCV" in bar
    assert "100%" in bar


@pytest.mark.parametrize("verbose", [2, 3])
@pytest.mark.parametrize("options", [{}, {"return_train_score": True}, {"scoring": ["accuracy", "f1_macro"]}])
def test_higher_verbosity_prints_the_stock_lines(verbose, options, capsys):
    printed = []
    for kind in (GridSearchCV, model_selection.GridSearchCV):
        kind(RidgeClassifier(), {"alpha": ALPHAS}, cv=2, refit=False, verbose=verbose, **options).fit(X, y)
        printed.append(sorted(re.sub(r"END \.*|(?<=;),|time=.*", "", capsys.readouterr().out).splitlines()))
    assert printed[0] == printed[1]
