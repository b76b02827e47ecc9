"""What holds for any model on a cluster: its input, its failures, and its independence of Dask afterwards."""

import os
import pickle
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from sklearn import ensemble as sklearn_ensemble
from sklearn import model_selection as sklearn_selection
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import skmlx.dask
from skmlx import model_selection
from skmlx._runtime.remote import ByPiece, each, only, total
from skmlx.dask._cluster import ActorCluster
from skmlx.dask._placement import place
from skmlx.ensemble import HistGradientBoostingClassifier, RandomForestRegressor, XGBRegressor
from skmlx.neighbors import KNeighborsClassifier
from tests.dask.conftest import start_cluster


@pytest.fixture
def table(rng):
    X = rng.normal(size=(3000, 4))
    return X, X[:, 0] * X[:, 1] + X[:, 2]


def booster(**parameters):
    return XGBRegressor(n_estimators=3, random_state=0, **parameters)


def test_targets_are_matched_by_position_however_they_are_held(client, table):
    X, y = table
    expected, frame = booster().fit(X, y).predict(X), dd.from_pandas(pd.DataFrame({"y": y}), 7)
    for targets in (
        y,
        y.tolist(),
        pd.Series(y, index=-np.arange(3000)),
        da.from_array(y, 70),
        frame.y,
        frame,
        pl.DataFrame({"y": y}),
    ):
        found = skmlx.dask.fit(booster(), da.from_array(X, (1100, 3)), targets)
        np.testing.assert_array_equal(found.predict(X), expected)


def test_columns_of_a_filtered_parquet_file_stay_in_step(client, table, tmp_path):
    frame = pd.DataFrame(table[0]).add_prefix("x").assign(y=table[1], town=np.repeat(["Oslo", "Lima", "Pune"], 1000))
    dd.from_pandas(frame, 9).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path).query("town != 'Lima'").shuffle("town", npartitions=3)
    found, kept = skmlx.dask.fit(booster(), lazy.drop(columns="y"), lazy.y), frame.query("town != 'Lima'")
    X = kept.drop(columns="y")
    np.testing.assert_array_equal(found.predict(X), booster().fit(X, kept.y).predict(X))


def test_the_estimator_is_fitted_in_place_and_needs_no_dask(client, table):
    X, y = table
    model = booster(n_jobs=-1)
    assert skmlx.dask.fit(model, da.from_array(X, 999), y) is model
    assert model.get_params() == booster(n_jobs=-1).get_params()
    script = (
        "import pickle, sys; sys.modules['dask'] = None; m, X = pickle.load(sys.stdin.buffer); print(m.predict(X)[0])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((model, X)), capture_output=True, check=True
    )
    assert float(done.stdout) == model.predict(X)[0]


def test_bad_input_is_named_and_leaves_the_estimator_alone(client, spread, table):
    (X, y), model = table, booster()
    lazy, ragged = (
        da.from_array(X, 1000),
        dd.from_map(lambda name: pd.DataFrame({name: [1.0]}), ["a", "b"], enforce_metadata=False),
    )
    for error, words, arguments in [
        (TypeError, "must be a Dask array", (X, y)),
        (TypeError, "not Delayed", (lazy, dask.delayed(y))),
        (ValueError, "inconsistent numbers of samples", (lazy, y[1:])),
        (ValueError, "requires y", (lazy, None)),
        (ValueError, "y contains NaN", (lazy, np.append(y[1:], np.nan))),
        (ValueError, "at least one non-zero", (lazy, y, np.zeros(3000))),
        (ValueError, "Negative values", (lazy, y, -np.ones(3000))),
        (ValueError, "X has no rows", (lazy[:0], y[:0])),
        (ValueError, "partitions of X differ", (ragged, [0, 1])),
        (ValueError, "2D array", (lazy[:, 0], y)),
    ]:
        with pytest.raises(error, match=words):
            skmlx.dask.fit(model, *arguments)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


def test_bad_labels_are_named(spread, table):
    X, words = spread(table[0], [1500]), pd.Series(["a", "b"] * 1500)
    mixed = dd.from_delayed([dask.delayed(words[:1500] == "a"), dask.delayed(words[1500:])], verify_meta=False)
    for y, message in (dd.from_pandas(words.astype(object).shift(), 2), "missing labels"), (mixed, "label type"):
        with pytest.raises(ValueError, match=message):
            skmlx.dask.fit(HistGradientBoostingClassifier(), X, y)


def test_a_callback_that_needs_the_rows_is_refused(client, table):
    with pytest.raises(ValueError, match="ScoringMonitor asks for X or y"):
        skmlx.dask.fit(booster().set_callbacks(ScoringMonitor(scoring="r2")), da.from_array(table[0]), table[1])


def test_a_column_may_be_named_like_an_attribute_of_arrays(client, table):
    X, y = pd.DataFrame(table[0], columns=["chunks", "ndim", "dtype", "shape"]), table[1]
    found = skmlx.dask.fit(booster(), lazy := dd.from_pandas(X, 3), y)
    np.testing.assert_array_equal(skmlx.dask.predict(found, lazy).compute(), booster().fit(X, y).predict(X))


def test_fits_may_overlap_and_use_a_client_that_is_not_the_default(client, table):
    X, y = table

    def fit(client):
        with client.as_current():
            return skmlx.dask.fit(booster(), client.persist(da.from_array(X, 700)), y).predict(X)

    threads_only = LocalCluster(n_workers=2, processes=False, dashboard_address="127.0.0.1:0")
    with threads_only, Client(threads_only, set_as_default=False) as other, ThreadPoolExecutor(3) as pool:
        for found in pool.map(fit, [client, client, other]):
            np.testing.assert_array_equal(found, booster().fit(X, y).predict(X))


def test_steps_without_an_answer_wait_for_the_next_question(client, spread):
    cluster = ActorCluster(client, place(client, {"X": spread(np.arange(6), [2])}, [["X"]], most_threads=2))
    X, factor = cluster.table("X"), np.array(10)
    scaled = each(np.add, each(np.multiply, X, factor), ByPiece([factor, 0]))
    factor += 1  # too late to count
    assert total(np.sum, scaled) == 170
    assert set(cluster._n_batches.values()) == {1}
    each(lambda part: part[3], X)  # which fails on the piece that the question leaves out
    with pytest.raises(IndexError):
        total(np.sum, only(X, [False, True]))
    cluster.close()


class OwnFit(XGBRegressor):
    def fit(self, X, y):
        return super().fit(X, y - y.mean())


@pytest.mark.parametrize("model", [RandomForestRegressor(), sklearn_ensemble.HistGradientBoostingRegressor(), OwnFit()])
def test_other_estimators_are_refused(client, table, model):
    with pytest.raises(TypeError, match=r"cannot fit .* KMeans"):
        skmlx.dask.fit(model, da.from_array(table[0]), table[1])


def test_a_fit_leaves_nothing_on_the_workers(client, table):
    with pytest.raises(ValueError, match="not finite") as kept_traceback:  # noqa: F841
        skmlx.dask.fit(booster(), da.from_array(table[0], 999), table[1] * 1e200)
    for _ in range(100):
        if not any(client.run(lambda dask_worker: len(dask_worker.state.actors)).values()):
            return
        time.sleep(0.1)
    pytest.fail("an actor outlived its fit")


def test_the_clients_memory_does_not_grow_with_the_rows(client):
    def peak(n_rows):
        X = da.random.default_rng(0).random((n_rows, 2), chunks=(n_rows // 4, 2))
        tracemalloc.start()
        try:
            skmlx.dask.fit(HistGradientBoostingClassifier(max_iter=1, max_leaf_nodes=3), X, X[:, 0] > 0.5)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1000)
    assert peak(3_000_000) - peak(300_000) < 1_350_000  # half a byte for each further row


@pytest.mark.parametrize("search", [model_selection.GridSearchCV, sklearn_selection.GridSearchCV])
def test_searches_run_under_joblibs_dask_backend(client, table, search):
    X, y, grid = table[0], table[1] > 0, {"n_neighbors": [1, 5], "weights": ["uniform", "distance"]}
    scoring = {"right": "accuracy", "process": lambda *_: os.getpid()}
    expected = search(KNeighborsClassifier(), grid, cv=2).fit(X, y)
    with joblib.parallel_config(backend="dask"):
        found = search(KNeighborsClassifier(), grid, cv=2, scoring=scoring, refit="right", n_jobs=-1).fit(X, y)
    np.testing.assert_array_equal(found.cv_results_["mean_test_right"], expected.cv_results_["mean_test_score"])
    assert set(found.cv_results_["split0_test_process"]) <= set(client.run(os.getpid).values())


def test_a_killed_worker_gives_a_clear_error_and_the_next_fit_is_whole(table, tmp_path):
    X, y = table
    lazy, fuse = da.from_array(X, 300), tmp_path / "fuse"

    def dies_in_the_second_round(y, margin):
        if margin.std() and fuse.exists():
            fuse.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return margin - y, np.ones_like(y)

    expected, model = (booster(objective=dies_in_the_second_round) for _ in range(2))
    expected.fit(X, y)
    with start_cluster(threads_per_worker=1) as cluster, Client(cluster):
        fuse.touch()
        with pytest.raises(skmlx.dask.WorkerLostError, match="Nothing was fitted"):
            skmlx.dask.fit(model, lazy, y)
        with pytest.raises(NotFittedError):
            check_is_fitted(model)
        np.testing.assert_array_equal(skmlx.dask.fit(model, lazy, y).predict(X), expected.predict(X))
