"""What each estimator shares must give the models of separate fits, and must really be done once."""

import hashlib
import threading
import time
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import make_scorer
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

from skmlx import ensemble, kernel_ridge, linear_model, neighbors, svm, tree
from skmlx._base.sharing import Shelf
from skmlx._engines.boosting.binning import Binner
from skmlx._engines.boosting.driver import Boosting
from skmlx._engines.exact.forest import Nursery
from skmlx._engines.linear import least_squares
from skmlx._engines.linear.design import Design
from skmlx.model_selection import GridSearchCV, _fold
from skmlx.neighbors._search import Search
from skmlx.svm import _kernel_base
from skmlx.tree import _base as tree_base
from tests.model_selection.searches import X, X_real, compare, count_calls, y, y_real

rng = np.random.default_rng(0)
WEIGHTS = rng.integers(4, size=len(y)) / 2
FRAME = pd.DataFrame(np.where(rng.random(X.shape) < 0.05, np.nan, X)).add_prefix("x")
FRAME["kind"] = pd.Categorical((4 * X[:, 0]).astype(int) % 7)
ATTRIBUTES = (
    *("feature_importances_", "n_estimators_", "n_iter_", "train_score_", "validation_score_", "oob_score_"),
    *("oob_scores_", "oob_improvement_", "best_iteration", "best_score"),
)


def fingerprint(model, X_test, y_test):
    """A score that tells two models apart by any bit of their predictions or attributes."""
    parts = [getattr(model, "predict_proba", model.predict)(X_test), *(getattr(model, name, 0) for name in ATTRIBUTES)]
    parts += [member.tree_.impurity for member in np.ravel(getattr(model, "estimators_", []))[-2:]]
    parts += list(getattr(model, "evals_result_", {}).get("validation_0", {}).values())
    return int(hashlib.sha1(b"".join(np.asarray(part, float).tobytes() for part in parts)).hexdigest()[:10], 16)


def run(model, grid, X=X, y=y):
    GridSearchCV(model, grid, cv=2, refit=False, error_score="raise").fit(X, y)


@pytest.mark.parametrize("params", [{}, {"sample_weight": WEIGHTS}])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_neighbours_among_many_ties(container, params):
    grid = {"n_neighbors": [1, 4, 11, 500, 0], "weights": ["uniform", "distance", lambda d: np.exp(-d, out=d)]}
    compare(neighbors.KNeighborsClassifier(), grid, container(X.round()), params=params, scoring=fingerprint)


@pytest.mark.parametrize("options", [{"algorithm": "kd_tree"}, {"metric": "canberra"}, {"metric": "precomputed"}])
def test_neighbours_by_other_routes(options):
    rows = euclidean_distances(X.round()) if "precomputed" in options.values() else X[:, :3].round()
    compare(neighbors.KNeighborsRegressor(**options), {"n_neighbors": [2, 9, 5]}, rows, return_train_score=True)


def test_neighbours_follow_a_scorer_that_changes_its_rows():
    def scorer(model, X_test, y_test):
        first = model.score(X_test, y_test)
        X_test[1:-1, 0] *= -model.n_neighbors
        return first - model.score(X_test, y_test)

    compare(neighbors.KNeighborsClassifier(), {"n_neighbors": [3, 7]}, scoring=scorer)


def test_one_neighbour_query_for_each_fold(monkeypatch):
    queries = count_calls(monkeypatch, Search, "nearest")
    run(neighbors.KNeighborsClassifier(), {"n_neighbors": [1, 9, 4], "weights": ["uniform", "distance"]})
    assert [k for _, _, k, _ in queries] == [9, 9]


@pytest.mark.parametrize("rows", [X_real, rng.normal(size=(120, 90)), X_real[:, [0, 0, 1, 2]] * [1, 1, 1e8, 1e-5]])
def test_ridge(rows):
    grid = {"alpha": [0, 1e-3, 50, [2, 300], 10**400], "fit_intercept": [True, False], "positive": [False, True]}
    compare(linear_model.Ridge(), grid, rows, np.c_[y_real, y_real**2], scoring=fingerprint)


@pytest.mark.parametrize("shape", [(260, 105), (220, 130), (80, 12), (30, 40)])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_many_ridges_share_one_reduction(shape, unit, monkeypatch):
    rows = np.random.default_rng(0).normal(size=shape)
    targets, rows[:, 0] = rows[:, :9] @ rng.normal(size=(9, 2)) + rng.normal(size=(len(rows), 2)), unit * rows[:, 0]
    reductions = count_calls(monkeypatch, least_squares, "reduced")
    params = {"sample_weight": rng.uniform(0.5, 2, len(rows))}
    compare(linear_model.Ridge(), {"alpha": [0, *np.logspace(-1, 3, 13)]}, rows, targets, params=params, rtol=1e-11)
    assert len(reductions) == 2


def test_class_weights_keep_their_own_gram_matrix():
    grid = {"alpha": [1, 99], "class_weight": [None, {0: 9}, {1: 9}]}
    compare(linear_model.RidgeClassifier(), grid, params={"sample_weight": WEIGHTS})


@pytest.mark.parametrize("model", [linear_model.Ridge(), linear_model.ElasticNet()])
def test_one_gram_matrix_for_each_fold(model, monkeypatch):
    passes = count_calls(monkeypatch, Design, "scatter")
    run(model, {"alpha": [0.1, 1, 10], "tol": [1e-4, 1e-5]}, X_real, y_real)
    assert len(passes) == 2


@pytest.mark.parametrize("rows", [X_real, np.c_[X_real, rng.normal(size=(120, 300))]])
def test_elastic_net_paths(rows):
    grid = {"alpha": [0.3, 3, 1e4, 1e5], "l1_ratio": [0.5, 1], "positive": [False, True]}
    compare(linear_model.ElasticNet(), grid, rows, y_real, rtol=1e-6)
    compare(linear_model.Lasso(), {"alpha": [0.01, 0.3, 3], "max_iter": [1, 3]}, rows, y_real)


def test_logistic_paths():
    grid = {"C": [0.01, 0.3, 10, np.inf, -1], "l1_ratio": [0, 1]}
    compare(linear_model.LogisticRegression(tol=1e-6), grid, scoring="neg_log_loss", rtol=1e-5)
    compare(linear_model.LogisticRegression(max_iter=2), {"C": [0.01, 0.3, 10]}, scoring=fingerprint)


def test_kernel_machines(monkeypatch):
    grid = {"C": [0.3, 1, 5], "gamma": ["scale", 0.3], "kernel": ["rbf", "poly", "linear"]}
    compare(svm.SVC(), grid, params={"sample_weight": WEIGHTS})
    compare(svm.SVR(tol=1e-8), {"C": [1, 10], "epsilon": [0.1, 9]}, X_real, y_real, rtol=1e-7)
    compare(svm.SVC(), [{"kernel": ["precomputed", "rbf"], "C": [0.3, 1, 5]}], rbf_kernel(X))
    matrices = count_calls(monkeypatch, _kernel_base, "gram_matrix")
    run(svm.SVC(), {"C": [0.3, 1, 5], "gamma": [0.1, 0.3]})
    run(svm.SVC(cache_size=0.01), {"C": [0.3, 1, 5]})
    assert len(matrices) == 2 * 2


def test_kernel_ridge(monkeypatch):
    grid = {"alpha": [0.01, 1], "kernel": ["rbf", "laplacian", "linear"], "gamma": [0.1, None]}
    compare(kernel_ridge.KernelRidge(), grid, X, y, params={"sample_weight": WEIGHTS})
    matrices = count_calls(monkeypatch, kernel_ridge, "gram_matrix")
    run(kernel_ridge.KernelRidge(kernel="rbf"), {"alpha": [0.01, 1, 9]})
    assert len(matrices) == 2


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(oob_score=True, class_weight="balanced_subsample", random_state=0),
        ensemble.ExtraTreesRegressor(random_state=np.random.RandomState(0), criterion="absolute_error"),
    ],
)
def test_a_smaller_forest_is_a_prefix(model):
    grid = {"n_estimators": [3, 30, 8, 8.0, 0], "categorical_features": ["from_dtype", None], "max_depth": [3, 5]}
    compare(model, grid, FRAME, scoring=fingerprint)


def test_one_forest_and_one_ranking_for_each_fold(monkeypatch):
    grown, ranked = count_calls(monkeypatch, Nursery, "grow"), count_calls(monkeypatch, tree_base, "rank_features")
    run(ensemble.RandomForestClassifier(), {"n_estimators": [2, 5, 3], "max_depth": [2, 3]})
    assert [len(seeds) for _, seeds in grown] == [5] * 4
    assert len(ranked) == 2


def test_trees_share_only_ranks_that_suit_them():
    grid = {"splitter": ["best", "random"], "max_depth": [2, 4], "monotonic_cst": [None, [1] * 8]}
    compare(tree.DecisionTreeRegressor(random_state=0), grid, scoring=fingerprint)


def test_gradient_boosting_with_subsamples_and_early_stopping():
    grid = {"n_estimators": [2, 25, 12], "subsample": [1.0, 0.5], "n_iter_no_change": [None, 1], "random_state": [0, 1]}
    compare(ensemble.GradientBoostingClassifier(learning_rate=0.5, max_depth=2), grid, scoring=fingerprint)


def test_histogram_boosting_with_early_stopping():
    grid = {"max_iter": [2, 25, 6], "early_stopping": [False, True], "random_state": [0, 1], "max_bins": [8, 255]}
    model = ensemble.HistGradientBoostingClassifier(learning_rate=0.5, n_iter_no_change=3, min_samples_leaf=5)
    compare(model, grid, FRAME, scoring=fingerprint)
    grid = {"monotonic_cst": [None, [1] * 8], "max_depth": [2, 3]}
    compare(ensemble.HistGradientBoostingRegressor(max_iter=3), grid, scoring=fingerprint)


@pytest.mark.parametrize("metric", ["auc", "logloss"])
def test_xgboost_with_an_eval_set(metric):
    grid = {"n_estimators": [0, 2, 4, 30], "early_stopping_rounds": [None, 3], "missing": [np.nan, 0.0]}
    model = ensemble.XGBClassifier(subsample=0.7, eval_metric=metric, random_state=0)
    params = {"eval_set": [(X[:40].round(), y[:40] > 0)], "verbose": False}
    compare(model, grid, X.round(), y > 0, params=params, scoring=fingerprint)


@pytest.mark.parametrize(
    ("model", "rounds"),
    [(ensemble.HistGradientBoostingRegressor(), "max_iter"), (ensemble.XGBRegressor(), "n_estimators")],
)
def test_one_binning_and_one_run_of_rounds(model, rounds, monkeypatch):
    binned, added = count_calls(monkeypatch, Binner, "bin"), count_calls(monkeypatch, Boosting, "add_round")
    run(model, {rounds: [2, 5, 3], "learning_rate": [0.1, 0.3]})
    assert (len(binned), len(added)) == (2, 2 * 2 * 5)


def test_fits_that_run_abreast(monkeypatch):
    monkeypatch.setattr(_fold, "_LEAST_ABREAST", 0)
    compare(linear_model.SGDClassifier(random_state=0), {"n_jobs": [0, 2, "all", None]})
    grid = {"alpha": [1e-4, 1e-3, -1, 1e-2], "loss": ["modified_huber", "log_loss"]}
    compare(linear_model.SGDClassifier(random_state=0, n_jobs=3), grid, scoring="neg_log_loss")
    scores = []
    for n_jobs in (1, 3):
        np.random.seed(0)  # noqa: NPY002
        model = linear_model.SGDClassifier(n_jobs=n_jobs)
        search = GridSearchCV(model, grid, scoring="neg_log_loss", error_score=-99)
        with pytest.warns(FitFailedWarning):
            scores.append(search.fit(X, y).cv_results_["mean_test_score"].tolist())
    assert scores[0] == scores[1]


@pytest.mark.parametrize(("has_room", "most_held"), [(True, 2), (False, 1)])
def test_fits_abreast_hold_a_model_for_each_thread_if_there_is_room(has_room, most_held, monkeypatch):
    models, held, fit = weakref.WeakSet(), [], linear_model.SGDClassifier.fit

    def watched_fit(model, X, y):
        models.add(model)
        held.append(len(models))
        time.sleep(0.002)
        return fit(model, X, y)

    monkeypatch.setattr(_fold, "_LEAST_ABREAST", 0)
    monkeypatch.setattr(_fold, "has_room_for", lambda n_bytes: has_room)
    monkeypatch.setattr(linear_model.SGDClassifier, "fit", watched_fit)
    run(linear_model.SGDClassifier(n_jobs=2), {"alpha": np.logspace(-4, -1, 9)})
    assert len(held) == 2 * 9
    assert max(held) <= most_held


def test_the_user_s_metric_stays_on_the_caller_s_thread(monkeypatch):
    threads = set()
    scorer = make_scorer(lambda y, predicted: threads.add(threading.get_ident()) or time.sleep(0.002) or 0.0)
    monkeypatch.setattr(_fold, "_LEAST_ABREAST", 0)
    compare(linear_model.SGDClassifier(n_jobs=2), {"alpha": np.logspace(-4, -1, 6)}, scoring=scorer)
    assert threads == {threading.get_ident()}


def test_a_subclass_that_changes_a_method_takes_the_ordinary_route(monkeypatch):
    class Renamed(neighbors.KNeighborsClassifier):
        pass

    class Thinned(neighbors.KNeighborsClassifier):
        def fit(self, X, y):
            return super().fit(X[:: self.n_neighbors], y[:: self.n_neighbors])

    compare(Thinned(), {"n_neighbors": [1, 3, 5]})
    queries = count_calls(monkeypatch, Search, "nearest")
    run(Renamed(), {"n_neighbors": [1, 3, 5]})
    assert len(queries) == 2


def test_a_shelf_holds_one_item_for_each_name():
    shelf, counter = Shelf(), iter(range(9))
    conditions = [(1, np.nan), (1, np.nan), (np.ones(2), None), (np.ones(2), None), (None, None), (1, np.nan)]
    assert [shelf.keep("item", counter.__next__, *each) for each in conditions] == [0, 0, 1, 1, 2, 3]
