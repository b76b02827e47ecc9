import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax

from skmlx import neighbors
from skmlx.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from tests.support import run_python, saved_copies

VOTERS = [KNeighborsClassifier, KNeighborsRegressor]


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("kind", VOTERS)
@pytest.mark.parametrize("weights", ["uniform", "distance", np.cos])
@pytest.mark.parametrize("shape", [(200,), (200, 3)])
def test_predictions_are_those_of_scikit_learn(kind, weights, shape, rng):
    X, y = rng.random((230, 4)), rng.integers(0, 4, shape)
    ours, theirs = (
        make(6, weights=weights).fit(X[:200], y) for make in (kind, getattr(sklearn.neighbors, kind.__name__))
    )
    for queries in (X[190:], None):
        assert_allclose(ours.predict(queries), theirs.predict(queries))
        assert_allclose(outputs(ours, queries), outputs(theirs, queries))


def test_softmax_weights_survive_large_distances(rng):
    X, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    queries = X[:5] + 1e4
    model = KNeighborsRegressor(50, weights="softmax").fit(X, y)
    assert_allclose(model.predict(queries), softmax(-cdist(queries, X), axis=1) @ y)


@pytest.mark.parametrize("kind", VOTERS)
@pytest.mark.parametrize("weights", ["uniform", "distance", "softmax"])
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_sample_weights_are_repeated_rows(kind, weights, metric, rng):
    X, y, counts = rng.integers(0, 6, (60, 2)), rng.integers(0, 3, 60), rng.integers(0, 4, 60)
    y[0], counts[0] = 9, 0
    rows = cdist(X, X) if metric == "precomputed" else X
    weighted = kind(7, weights=weights, metric=metric).fit(rows, y, sample_weight=counts)
    repeated = kind(7, weights=weights).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(outputs(weighted, rows), outputs(repeated, X))
    assert counts[weighted.kneighbors(rows)[1]].all()


def test_fractions_of_rows(rng):
    X, y, counts = rng.normal(size=(80, 2)), rng.normal(size=80), rng.integers(1, 6, 80)
    quartered = KNeighborsRegressor(3).fit(X, y, sample_weight=counts / 4)
    assert_allclose(quartered.predict(X), KNeighborsRegressor(12).fit(X, y, sample_weight=counts).predict(X))
    left_out = KNeighborsRegressor(3).fit(X[1:], y[1:], sample_weight=counts[1:] / 4)
    assert quartered.predict(None)[0] == pytest.approx(left_out.predict(X[:1])[0])
    with pytest.raises(ValueError, match="must add up to at least n_neighbors"):
        KNeighborsRegressor(3).fit(X, y, sample_weight=counts / counts.sum()).predict(X)


def test_rows_with_no_distance_have_no_say():
    X, y = [[0, np.nan], [1, np.nan], [np.nan, 5]], [1.0, 3.0, 100.0]
    model = KNeighborsRegressor(3, weights="distance", metric="nan_euclidean").fit(X, y)
    assert_allclose(model.predict([[0.5, np.nan], [np.nan, np.nan]]), [2, np.mean(y)])


def test_a_row_among_duplicates_is_not_its_own_neighbour():
    assert NearestNeighbors(n_neighbors=2).fit(np.ones((5, 1))).kneighbors()[1].tolist() == [
        [1, 2],
        [0, 2],
        *[[0, 1]] * 3,
    ]


def test_a_precomputed_graph_without_its_diagonal_keeps_the_nearest(rng):
    X = rng.normal(size=(30, 2))
    graph = neighbors.kneighbors_graph(X, 4, mode="distance")
    found = NearestNeighbors(n_neighbors=3, metric="precomputed").fit(graph).kneighbors()
    assert_array_equal(found, NearestNeighbors(n_neighbors=3).fit(X).kneighbors())


def test_containers_change_nothing_and_are_not_changed(rng):
    X = rng.integers(0, 5, (200, 20)).astype(float)
    X.setflags(write=False)
    expected = NearestNeighbors(metric="cosine").fit(X).kneighbors(X)
    wide = sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for held in (np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], pd.DataFrame(X).astype("Int64"), wide):
        assert_array_equal(NearestNeighbors(metric="cosine").fit(held).kneighbors(held), expected)
    assert_array_equal(NearestNeighbors(metric="cosine").fit(X).kneighbors(wide), expected)
    assert_array_equal(wide.toarray(), X)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, lambda X: pd.DataFrame(X.copy(), copy=False)])
@pytest.mark.parametrize("algorithm", ["brute", "auto"])
def test_changing_x_after_the_fit_changes_nothing(container, algorithm, rng):
    X = rng.normal(size=(300, 3))
    model = NearestNeighbors(algorithm=algorithm).fit(held := container(X))
    values = held.data if sparse.issparse(held) else getattr(held, "iloc", held)
    values[:] = 7.0
    for fitted in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(fitted.kneighbors(X)[1], cdist(X, X).argsort()[:, :5])
        assert_array_equal(fitted.kneighbors()[1], cdist(X, X).argsort()[:, 1:6])


def test_a_read_only_map_is_used_in_place(rng, tmp_path):
    np.save(tmp_path / "rows.npy", rng.normal(size=(50, 3)))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert np.shares_memory(NearestNeighbors().fit(X)._fit_X, X)


def test_a_region_of_light_rows_keeps_the_batches_small(monkeypatch):
    X, weights = np.arange(400.0)[:, None], np.repeat([1e-3, 2], 200)
    model, sizes = KNeighborsRegressor(1).fit(X, X[:, 0], sample_weight=weights), []
    nearest = model._nearest
    monkeypatch.setattr(neighbors._voting, "_BATCH_ENTRIES", 4000)
    monkeypatch.setattr(model, "_nearest", lambda rows, k, own: sizes.append(len(rows) * k) or nearest(rows, k, own))
    assert model.predict(X)[0] == pytest.approx(0.2 * 99.5 + 0.8 * 200)
    assert max(sizes) <= 4000


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_distances_beyond_float64_are_refused(container, rng):
    X = rng.normal(size=(30, 2))
    for scale, p in ((1e-170, 2), (1e-30, 10)):
        with pytest.raises(ValueError, match="too small for float64"):
            NearestNeighbors(p=p).fit(container(X * scale))
    with pytest.raises(ValueError, match="too large for float64"):
        neighbors.radius_neighbors_graph(container(X * 1e170), 1e170)
    for scale, metric in ((1e-100, "euclidean"), (1e-170, "cityblock")):
        found = NearestNeighbors(metric=metric).fit(container(X * scale)).kneighbors()[1]
        assert_array_equal(found, cdist(X, X, metric).argsort()[:, 1:6])


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_densities_beyond_float64_are_refused(scale, rng):
    with pytest.raises(ValueError, match="Rescale X"):
        neighbors.KernelDensity(bandwidth="scott").fit(rng.normal(size=(30, 2)) * scale)


def test_sokalmichener_is_that_of_scikit_learn(rng):
    X = rng.random((40, 12)) < 0.5
    ours, theirs = (make(metric="sokalmichener") for make in (NearestNeighbors, sklearn.neighbors.NearestNeighbors))
    assert_allclose(ours.fit(X).kneighbors(X)[0], theirs.fit(X).kneighbors(X)[0])


def test_a_query_may_count_in_a_narrow_integer(rng):
    X = rng.normal(size=(400, 2))
    assert_array_equal(NearestNeighbors().fit(X).kneighbors(X, np.uint8(40))[1], cdist(X, X).argsort()[:, :40])


@pytest.mark.parametrize(
    ("algorithm", "hold"), [("kd_tree", np.array), ("brute", np.array), ("brute", sparse.csr_array)]
)
def test_a_high_power_keeps_close_and_distant_pairs(algorithm, hold, rng):
    X, weights = rng.normal(size=(200, 3)) * np.logspace(-9, 9, 200)[:, None], np.array([1, 1e9, 0])
    gaps = np.abs(X[:, None] - X)[..., :2]
    widest = gaps.max(axis=2) + np.eye(200)
    exact = widest * ((gaps / widest[..., None]) ** 100 @ weights[:2]) ** 0.01
    model = NearestNeighbors(p=100, metric_params={"w": weights}, algorithm=algorithm).fit(hold(X))
    np.testing.assert_allclose(model.kneighbors(hold(X))[0], np.sort(exact)[:, :5], rtol=1e-13)


@pytest.mark.parametrize("metric", ["euclidean", "haversine", "canberra"])
def test_dense_rows_take_sparse_queries(metric, rng):
    X = rng.random((200, 2))
    model = NearestNeighbors(metric=metric).fit(X)
    assert_array_equal(model.kneighbors(sparse.csr_array(X)), model.kneighbors(X))


def test_a_radius_that_takes_in_too_many_rows_is_refused(rng):
    model = NearestNeighbors().fit(rng.random((200_000, 1)))
    with pytest.raises(ValueError, match="Use a smaller radius"):
        model.radius_neighbors()


def test_batches_of_queries_join_up(rng, monkeypatch):
    X, y = rng.normal(size=(50, 3)), rng.integers(0, 3, 50)
    voter, searcher = KNeighborsClassifier().fit(X, y), NearestNeighbors().fit(X)

    def answers():
        return voter.predict_proba(None), searcher.kneighbors(X), searcher.radius_neighbors_graph().toarray()

    expected = answers()
    monkeypatch.setattr(neighbors._search, "_BATCH_ENTRIES", 40)
    monkeypatch.setattr(neighbors._voting, "_BATCH_ENTRIES", 100)
    for found, whole in zip(answers(), expected, strict=True):
        assert_array_equal(found, whole)


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        ({"metric_params": {"w": [1, 2]}}, ValueError, "w must hold 3"),
        ({"metric_params": {"w": [1, -2, 1]}}, ValueError, "none negative"),
        ({"metric": "cosine", "metric_params": {"V": 1}}, TypeError, "no parameter 'V'"),
        ({"metric": "seuclidean"}, ValueError, "needs the parameter V"),
        ({"metric": "mahalanobis"}, ValueError, "needs the parameter V or VI"),
        ({"metric": "haversine"}, ValueError, "2 dimensions"),
        ({"metric": "cosine", "algorithm": "kd_tree"}, ValueError, "not valid for a k-d tree"),
        ({"metric": "precomputed"}, ValueError, "must be square"),
    ],
    ids=str,
)
def test_bad_settings_are_named_and_leave_the_last_fit(parameters, error, message):
    model = NearestNeighbors().fit(np.eye(9))
    with pytest.raises(error, match=message):
        model.set_params(**parameters).fit(np.ones((6, 3)))
    assert model.set_params(metric="minkowski").kneighbors(np.eye(9)[4:5])[1][0, 0] == 4


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_bad_queries_are_named(algorithm, rng):
    X = rng.normal(size=(200, 2))
    model = NearestNeighbors(algorithm=algorithm).fit(X)
    with pytest.raises(ValueError, match="too large for float64"):
        model.kneighbors(X * 1e200)
    with pytest.raises(ValueError, match="not negative"):
        model.radius_neighbors(X, -1)
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit"):
        model.kneighbors(None, 200)


@pytest.mark.parametrize("kind", VOTERS)
def test_saved_models_predict(kind, rng, tmp_path):
    X, y = rng.normal(size=(200, 2)), rng.integers(0, 3, 200)
    model = kind().fit(X, y, sample_weight=rng.integers(0, 3, 200))
    for copy in saved_copies(model, tmp_path):
        assert_array_equal(outputs(copy, X), outputs(model, X))


@pytest.mark.slow
def test_scikit_learns_own_estimators_work_under_the_patch():
    script = """
import numpy as np, skmlx
skmlx.patch_sklearn()
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.manifold import Isomap, LocallyLinearEmbedding
X = np.random.default_rng(0).normal(size=(80, 3))
for model in (Isomap(), LocallyLinearEmbedding()):
    assert model.fit(X).transform(X).shape == (80, 2)
for model in (DBSCAN(), SpectralClustering(2, affinity="nearest_neighbors")):
    assert model.fit_predict(X).shape == (80,)
print("done")
"""
    assert "done" in run_python("-c", script)
