import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmlx.cluster import KMeans
from tests.reference.neighbors import KINDS, hard_rows


def assert_as_on_cpu(X, weights=None, **parameters):
    on_gpu, on_cpu = (
        KMeans(random_state=0, device=device, **parameters).fit(X, sample_weight=weights) for device in ("cuda", "cpu")
    )
    assert_array_equal(on_gpu.labels_, on_cpu.labels_)
    assert_allclose(on_gpu.cluster_centers_, on_cpu.cluster_centers_, rtol=1e-6, atol=1e-12 * np.abs(X).max())
    assert (on_gpu.n_iter_, on_gpu.inertia_) == (on_cpu.n_iter_, pytest.approx(on_cpu.inertia_, rel=1e-6, abs=0))
    return on_gpu, on_cpu


@pytest.mark.parametrize("kind", ["normal", "grid", "offset", "outliers", "far_clusters"])
def test_the_clusters_are_those_of_the_cpu(kind, rng):
    assert_as_on_cpu(hard_rows(kind, 60, 3, rng), n_clusters=4, max_iter=6)


def test_weights_empty_clusters_and_every_method(rng):
    X, weights = rng.normal(size=(30, 2)), rng.integers(0, 3, 30)
    on_gpu, on_cpu = assert_as_on_cpu(X, weights, n_clusters=3, init=[[0, 0], [50, 50], [0, 0]], max_iter=3)
    assert_array_equal(on_gpu.predict(X), on_cpu.labels_)
    assert_allclose(on_gpu.transform(X), on_cpu.transform(X))
    assert on_gpu.score(X) == pytest.approx(on_cpu.score(X))
    assert_array_equal(pickle.loads(pickle.dumps(on_gpu)).set_params(device="cpu").predict(X), on_cpu.labels_)


def test_one_cluster(rng):
    assert_as_on_cpu(hard_rows("outliers", 20, 2, rng), n_clusters=1)


def test_what_the_gpu_cannot_do_is_refused(monkeypatch):
    from skmlx._runtime import cuda

    with pytest.raises(ValueError, match="set device='cpu'"):
        KMeans(2, device="cuda").fit(sparse.eye_array(4))
    with pytest.raises(ValueError, match="up to 65,536 clusters"):
        KMeans(70_000, device="cuda").fit(np.zeros((70_000, 1)))
    monkeypatch.setattr(cuda, "free_bytes", lambda: 100)
    with pytest.raises(ValueError, match="GiB on the GPU"):
        KMeans(2, device="cuda").fit(np.eye(4))


@pytest.mark.card_only
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_features", "n_clusters"), [(5, 70), (300, 9)])
def test_larger_fits_match_the_cpu(kind, n_features, n_clusters, rng):
    assert_as_on_cpu(hard_rows(kind, 10_001, n_features, rng), n_clusters=n_clusters, max_iter=20, tol=0)


def test_heavy_rows_leave_no_trace():
    X, weights = np.array([[0.1], [0.2], [4], [4.5], [-4], [-4.5]]), [1, 1, 1e18, 1e18, 1e18, 1e18]
    assert_as_on_cpu(X, weights, n_clusters=3, init=[[0], [8.1], [-8.1]], tol=0)


@pytest.mark.card_only
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_results_come_back_where_the_input_lives(library, rng):
    module = pytest.importorskip(library)
    X = rng.normal(size=(20_000, 4)).astype(np.float32)
    there = module.asarray(X) if library == "cupy" else module.tensor(X, device="cuda")
    model, again = (KMeans(5, n_init=2, random_state=0, device="cuda").fit(there) for _ in range(2))
    assert all(
        isinstance(result, type(there)) for result in (model.labels_, model.predict(there), model.transform(there))
    )
    assert_array_equal(model.cluster_centers_, again.cluster_centers_)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.set_params(device="cpu").predict(X), loaded.labels_)
