import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import ConvergenceWarning

from skmlx._engines.kmeans import dense
from skmlx.cluster import KMeans
from tests.reference.kmeans import lloyd
from tests.reference.neighbors import KINDS, hard_rows, powered_distances
from tests.support import saved_copies

CONTAINERS = [np.asarray, sparse.csr_array]


@pytest.fixture(params=[0, np.inf], ids=["capped", "plain"])
def either_seeding(request, monkeypatch):
    monkeypatch.setattr(dense, "_PLAIN_SEEDING_WORK", request.param)


@pytest.fixture(params=[-np.inf, np.inf], ids=["codes", "differences"])
def either_assignment(request, monkeypatch):
    monkeypatch.setattr(dense, "_PASS_OVERHEAD", request.param)
    monkeypatch.setattr(dense, "_PREDICTION_OVERHEAD", request.param)


@pytest.mark.usefixtures("either_assignment")
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "decimals"])  # there, rounding decides each tie
@given(
    n_rows=st.integers(60, 400),
    n_features=st.sampled_from([1, 2, 3, 8, 13]),
    n_clusters=st.sampled_from([1, 2, 7, 17, 40]),
    container=st.sampled_from(CONTAINERS),
    seed=st.integers(0, 99),
)
def test_the_steps_are_lloyds(kind, n_rows, n_features, n_clusters, container, seed):
    rng = np.random.default_rng(seed)
    X, weights = hard_rows(kind, n_rows, n_features, rng), rng.integers(1, 4, n_rows).astype(float)
    first = rng.permutation(np.unique(X, axis=0))[:n_clusters]
    assume((expected := lloyd(X, first, weights, 8)) is not None)
    model = KMeans(len(first), init=first, max_iter=8, tol=0).fit(container(X), sample_weight=weights)
    assert_array_equal(model.labels_, expected[1])
    assert_allclose(model.cluster_centers_, expected[0], rtol=1e-12, atol=1e-14 * np.abs(X).max())
    assert model.inertia_ == pytest.approx(expected[2], rel=1e-6, abs=1e-30 * np.abs(X).max() ** 2)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_clusters", [3, 300])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.usefixtures("either_assignment")
def test_labels_are_the_nearest_centres(kind, n_clusters, dtype, rng):
    X, queries = np.split(hard_rows(kind, 5000, 6, rng).astype(dtype), [2100])
    model = KMeans(n_clusters, random_state=0, max_iter=12, tol=0).fit(X)
    for rows, labels in ((X, model.labels_), (queries, model.predict(queries)), (X[:3], model.predict(X[:3]))):
        assert_array_equal(labels, powered_distances(rows, model.cluster_centers_).argmin(axis=1))


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e3, 1), (1e6, 1), (0, 1e-22), (0, 1e19), (0, 1e36)])
def test_float32_rows_meet_centres_that_float32_cannot_hold(offset, scale, rng):
    X = rng.normal(size=(3000, 3)) * scale + offset
    model, rows = KMeans(11, random_state=0).fit(X), X.astype(np.float32)
    assert_array_equal(model.predict(rows), powered_distances(rows, model.cluster_centers_).argmin(axis=1))
    narrow, wide = (KMeans(11, init=X[:11], tol=0).fit(held) for held in (rows, rows.astype(np.float64)))
    assert narrow.n_iter_ == wide.n_iter_
    assert_array_equal(narrow.cluster_centers_, wide.cluster_centers_.astype(np.float32))


@pytest.mark.slow
def test_groups_of_several_panels(rng):
    X = rng.normal(size=(300_000, 2))
    model = KMeans(1200, random_state=0, max_iter=6).fit(X)  # also more than eight trials for each seed
    assert_array_equal(model.labels_[::50], powered_distances(X[::50], model.cluster_centers_).argmin(axis=1))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("parameters", [{}, {"n_init": 3}, {"init": "random"}, {"n_clusters": 50}], ids=str)
@pytest.mark.usefixtures("either_seeding")
def test_a_seed_gives_the_clusters_of_scikit_learn(container, parameters, rng):
    X, weights = container(rng.normal(size=(1500, 9))), rng.random(1500)
    ours, theirs = (kind(random_state=3, **parameters) for kind in (KMeans, sklearn.cluster.KMeans))
    assert_allclose(ours.fit_transform(X, sample_weight=weights), theirs.fit_transform(X, sample_weight=weights))
    assert_array_equal(ours.labels_, theirs.labels_)
    assert (ours.n_iter_, ours.score(X)) == (theirs.n_iter_, pytest.approx(theirs.score(X)))


@pytest.mark.parametrize("kind", ["grid", "offset", "outliers", "far_clusters", "normal"])
@pytest.mark.usefixtures("either_seeding")
def test_the_container_changes_nothing(kind, rng):
    X = hard_rows(kind, 120, 30, rng)
    expected = KMeans(40, random_state=0).fit(X)
    for held in (sparse.coo_matrix(X), np.asfortranarray(X), pd.DataFrame(X), X.tolist()):
        model = KMeans(40, random_state=0).fit(held)
        assert_array_equal(model.labels_, expected.labels_)
        assert_allclose(model.transform(held), cdist(X, model.cluster_centers_), rtol=1e-9)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.usefixtures("either_assignment")
def test_thread_count_changes_nothing(container, rng):
    X = container(rng.normal(size=(50_000, 4)).astype(np.float32))
    one, three = (KMeans(5, random_state=0, max_iter=10, n_jobs=n_jobs).fit(X) for n_jobs in (1, 3))
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    assert one.inertia_ == three.inertia_
    assert one.cluster_centers_.dtype == np.float32
    assert_array_equal(one.predict(X), one.labels_)


def test_a_weight_of_zero_removes_the_row(rng):
    X, kept = rng.normal(size=(200, 3)), rng.random(200) < 0.7
    X[~kept] *= 1e6
    weighted, dropped = KMeans(random_state=0).fit(X, sample_weight=kept), KMeans(random_state=0).fit(X[kept])
    assert_array_equal(weighted.cluster_centers_, dropped.cluster_centers_)
    assert_array_equal(weighted.labels_, dropped.predict(X))
    with pytest.raises(ValueError, match="only rows of positive weight"):
        KMeans(2).fit(X, sample_weight=np.arange(200) == 0)


def test_heavy_rows_leave_no_trace_in_the_cluster_that_they_left():
    X, weights = [[0.1], [0.2], [4], [4.5], [-4], [-4.5]], [1, 1, 1e18, 1e18, 1e18, 1e18]
    model = KMeans(3, init=[[0], [8.1], [-8.1]], tol=0).fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_[:, 0], [0.15, 4.25, -4.25])


@pytest.mark.parametrize("container", CONTAINERS)
def test_empty_clusters_take_the_farthest_rows(container):
    X = container(np.array([[0.0], [1], [2], [10], [-30]]))
    assert_allclose(KMeans(3, init=[[1], [500], [600]]).fit(X).cluster_centers_[:, 0], [1, -30, 10])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.usefixtures("either_seeding")
def test_fewer_distinct_rows_than_clusters(container):
    X = container(np.tile([[0.1, 0.0], [0.7, 0.3]], (20, 1)))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        assert KMeans(4, random_state=0).fit(X).inertia_ < 1e-28


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 99_991])
@pytest.mark.usefixtures("either_assignment")
def test_large_input_that_is_not_finite_is_refused(bad, row, rng):
    X = rng.normal(size=(100_000, 9))
    model = KMeans(2).fit(X[:50])
    X[row, 3] = bad
    for call in (model.predict, model.transform, model.score, model.fit):
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            call(X)
    assert_array_equal(model.predict(X[1:50]), model.labels_[1:])


def test_overflow_and_edited_centres_are_refused(rng):
    X = rng.normal(size=(20, 2))
    with pytest.raises(ValueError, match="too large for float64"):
        KMeans(2).fit(X * 1e200)
    model = KMeans(2).fit(X)
    model.cluster_centers_ = np.zeros((2, 1))
    with pytest.raises(ValueError, match="2 columns"):
        model.predict(X)


@pytest.mark.parametrize("container", CONTAINERS)
def test_rows_too_close_for_float64_are_refused(container, rng):
    X = rng.normal(size=(50, 2))
    with pytest.raises(ValueError, match="too small for float64"):
        KMeans(3).fit(container(X * 1e-170))
    expected = sklearn.cluster.KMeans(3, random_state=0).fit_predict(X)
    assert_array_equal(KMeans(3, random_state=0).fit_predict(container(X * 1e-100)), expected)


def test_callbacks_see_each_iteration(rng):
    monitor = ScoringMonitor(scoring=lambda model, X, y=None: model.score(X))
    model = KMeans(3, random_state=0).set_callbacks(monitor).fit(rng.normal(size=(100, 2)))
    assert len(monitor.get_logs().data) == model.n_iter_ + 1


def test_saved_models_predict(rng, tmp_path):
    X = rng.normal(size=(100, 3))
    model = KMeans(3).fit(X)
    for copy in saved_copies(model, tmp_path):
        assert_array_equal(copy.predict(X), model.labels_)
