import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmlx.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from tests.reference.neighbors import KINDS, hard_rows, nearest, powered_distances

METRICS = [
    {"metric": "cosine"},
    {"p": 1},
    {"p": np.inf},
    {"p": 3},
    {"metric": "hamming"},
    {"metric": "nan_euclidean"},
    {"metric": "haversine"},
    {"metric": "seuclidean", "metric_params": {"V": [0.1, 7.0]}},
    {"metric": "mahalanobis", "metric_params": {"V": [[2.0, 1.0], [1.0, 3.0]]}},
]


def assert_as_on_cpu(X, queries, **parameters):
    on_gpu, on_cpu = (NearestNeighbors(device=device, **parameters).fit(X) for device in ("cuda", "cpu"))
    for found, expected in zip(on_gpu.kneighbors(queries), on_cpu.kneighbors(queries), strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_the_neighbours_are_exact(kind, rng):
    X, queries = np.split(hard_rows(kind, 125, 3, rng), [120])
    squares, rows = nearest(powered_distances(queries, X), 3)
    distances, found = NearestNeighbors(n_neighbors=3, device="cuda").fit(X).kneighbors(queries)
    assert_array_equal(found, rows)
    assert_array_equal(distances, np.sqrt(squares))


@pytest.mark.parametrize("parameters", METRICS[:2], ids=str)
def test_metrics_match_the_cpu(parameters, rng):
    X = hard_rows("grid", 45, 2, rng)
    assert_as_on_cpu(X[:40], X[40:], **parameters)


def test_a_round_that_finds_too_many_rows(rng):
    from skmlx._engines.distances.codes import scattered

    X = np.empty((1600, 1))
    X[scattered(1600, 1600), 0] = np.arange(1600.0, 0, -1)  # each row that the search meets beats all before it
    found = NearestNeighbors(n_neighbors=1, device="cuda").fit(X).kneighbors([[0.0]])[1]
    assert found[0, 0] == X.argmin()


def test_votes_and_pickles(rng):
    X = rng.normal(size=(30, 2))
    for kind, y in ((KNeighborsClassifier, X[:, 0] > 0), (KNeighborsRegressor, X[:, 0])):
        model = kind(weights="distance", device="cuda").fit(X, y)
        moved = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
        assert_array_equal(model.predict(X[:4] + 0.1), moved.predict(X[:4] + 0.1))


def test_what_the_gpu_lacks_is_refused():
    X = np.eye(6)
    for rows, parameters in ((sparse.csr_array(X), {}), (X, {"algorithm": "kd_tree"}), (X, {"metric": "canberra"})):
        with pytest.raises(ValueError, match="set device='cpu'"):
            NearestNeighbors(device="cuda", **parameters).fit(rows)
    with pytest.raises(ValueError, match="no radius queries"):
        NearestNeighbors(device="cuda").fit(X).radius_neighbors(X)


def test_rows_that_do_not_fit_are_refused(monkeypatch):
    from skmlx._runtime import cuda

    monkeypatch.setattr(cuda, "free_bytes", lambda: 100)
    with pytest.raises(ValueError, match="GiB on the GPU"):
        NearestNeighbors(device="cuda").fit(np.eye(6))


@pytest.mark.card_only
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_features", "k"), [(3, 1), (21, 50), (600, 5)])
def test_larger_searches_match_the_cpu(kind, n_features, k, rng):
    X = hard_rows(kind, 5301, n_features, rng)
    assert_as_on_cpu(X[:5001], X[5001:], n_neighbors=k, algorithm="brute")


@pytest.mark.card_only
@pytest.mark.parametrize("parameters", METRICS, ids=str)
def test_every_metric_matches_the_cpu(parameters, rng):
    X = hard_rows("decimals", 3000, 2, rng)
    assert_as_on_cpu(X, X[:100] + 0.1, algorithm="brute", **parameters)


@pytest.mark.card_only
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_results_come_back_where_the_input_lives(library, rng):
    module = pytest.importorskip(library)
    move = module.asarray if library == "cupy" else lambda array: module.tensor(array, device="cuda")
    X = rng.normal(size=(500, 4)).astype(np.float32)
    y = (X[:, 0] > 0).astype(int)
    model, on_cpu = KNeighborsClassifier(device="cuda").fit(move(X), move(y)), KNeighborsClassifier().fit(X, y)
    probabilities = model.predict_proba(move(X))
    assert isinstance(probabilities, type(move(X)))
    assert_allclose(probabilities.tolist(), on_cpu.predict_proba(X))
    assert_array_equal(model.kneighbors()[1], on_cpu.kneighbors()[1])
    assert_array_equal(pickle.loads(pickle.dumps(model)).set_params(device="cpu").predict(X), on_cpu.predict(X))


@pytest.mark.card_only
def test_changing_a_device_array_after_the_fit_changes_nothing(rng):
    X = rng.normal(size=(500, 4))
    model = NearestNeighbors(device="cuda").fit(held := pytest.importorskip("cupy").asarray(X))
    held[:] = 7
    assert_array_equal(model.kneighbors(X)[1], nearest(powered_distances(X, X), 5)[1])
