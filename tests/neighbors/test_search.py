"""Every search against sorting all the distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances

from skmlx._engines.distances import choice, codes, tree_search
from skmlx._engines.distances.index import BruteIndex
from skmlx._engines.distances.metrics import EUCLIDEAN
from skmlx._engines.distances.screened import ScreenedIndex
from skmlx._engines.distances.tree_search import TreeIndex
from skmlx.neighbors import NearestNeighbors
from tests.reference.neighbors import KINDS, hard_rows, nearest, powered_distances

WAYS = {
    "brute": ("brute", np.asarray),
    "kd_tree": ("kd_tree", np.asarray),
    "sparse": ("auto", sparse.csr_array),
}


@pytest.fixture(autouse=True)
def indexes_at_once(monkeypatch):
    """These few queries would otherwise all get the plain search."""
    monkeypatch.setattr(choice, "_PATIENCE", 0)


def fitted(way, X, **parameters):
    algorithm, container = WAYS[way]
    return NearestNeighbors(algorithm=algorithm, **parameters).fit(container(X))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("p", [2, 1])
@given(
    kind=st.sampled_from(KINDS),
    n_rows=st.sampled_from([1, 17, 64, 300, 1500]),
    n_features=st.sampled_from([1, 2, 3, 8, 21, 301]),
    k=st.sampled_from([1, 2, 7, 33, 80]),
    seed=st.integers(0, 99),
)
def test_neighbours_and_distances_are_exact(way, p, kind, n_rows, n_features, k, seed):
    rng = np.random.default_rng(seed)
    X, queries = np.split(hard_rows(kind, n_rows + 9, n_features, rng), [n_rows])
    queries[:2], k = X[-1], min(k, n_rows)
    powered = powered_distances(queries, X, p)
    model, expected = fitted(way, X, p=p), nearest(powered, k)
    distances, rows = model.kneighbors(queries, k)
    assert_array_equal(rows, expected[1])
    assert_array_equal(distances, expected[0] ** (1 / p))
    within = model.radius_neighbors(queries, distances[:, -1], return_distance=False)
    for found, line, radius in zip(within, powered ** (1 / p), distances[:, -1], strict=True):
        assert_array_equal(found, np.flatnonzero(line <= radius))


@pytest.mark.parametrize("p", [2, 1])
def test_wide_rows_that_stop_early_miss_nothing(p, rng):
    X = (rng.normal(size=(2013, 2)) @ (rng.normal(size=(2, 333)) * np.linspace(0, 1, 333))).round(1)
    found = fitted("brute", X[10:], p=p).kneighbors(X[:10], 3)[1]
    assert_array_equal(found, nearest(powered_distances(X[:10], X[10:], p), 3)[1])


@given(kind=st.sampled_from(KINDS), n_features=st.sampled_from([1, 2, 9, 200]), seed=st.integers(0, 99))
def test_codes_bound_the_distances(kind, n_features, seed):
    rng = np.random.default_rng(seed)
    X = hard_rows(kind, 60, n_features, rng)
    grid = codes.grid_for(X[:20])
    X[-5:] = grid.origin + (X[-5:] - grid.origin) * 10.0 ** rng.integers(0, 20, (5, 1))
    encoded = codes.encode(grid, X, np.arange(60))
    whole = encoded.pairs.view(np.int16).astype(float)
    real, coded = cdist(X, X) * grid.unit, cdist(whole, whole)
    assert_array_equal(encoded.norms, np.square(whole).sum(axis=1))
    assert (real >= coded - codes.slack(encoded.pairs.shape[1])).all()
    assert (real <= coded + encoded.errors + encoded.errors[:, None]).all()


W = np.array([0.5, 0.0, 3.0, 1.0])
VI = np.array([[2, 1, 0, 0], [1, 2, 0, 0], [0, 0, 1, 0], [0, 0, 0, 5.0]])
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("metric", "parameters", "way"),
    [
        ("minkowski", {"p": 3}, "kd_tree"),
        ("minkowski", {"p": 2, "w": W}, "brute"),
        ("minkowski", {"p": 1, "w": W}, "brute"),
        ("minkowski", {"p": 1.5, "w": W}, "brute"),
        ("minkowski", {"p": 0.5}, "kd_tree"),
        ("minkowski", {"p": 9}, "brute"),
        ("minkowski", {"p": np.inf, "w": W}, "kd_tree"),
        ("sqeuclidean", {}, "kd_tree"),
        ("seuclidean", {"V": W + 1}, "brute"),
        ("mahalanobis", {"VI": VI}, "kd_tree"),
        ("cosine", {}, "brute"),
        ("cosine", {}, "sparse"),
        ("hamming", {"w": W}, "brute"),
        ("canberra", {}, "brute"),
        ("correlation", {}, "brute"),
        pytest.param("minkowski", {"p": 3, "w": W}, "sparse", marks=slow),
        pytest.param("minkowski", {"p": 1.5}, "sparse", marks=slow),
        pytest.param("hamming", {}, "sparse", marks=slow),
    ],
    ids=str,
)
def test_metrics_agree_with_scipy(metric, parameters, way, rng):
    X = rng.normal(size=(420, 4)) * (rng.random((420, 4)) < [1, 0.7, 0.7, 0.7])
    X, queries = np.split(X.round() if metric == "hamming" else X, [400])
    model, every = (
        fitted(way, X, metric=metric, p=None, metric_params=parameters),
        cdist(queries, X, metric, **parameters),
    )
    distances, rows = model.kneighbors(queries)
    assert_allclose(distances, nearest(every, 5)[0], atol=1e-12)
    assert_allclose(distances, np.take_along_axis(every, rows, axis=1), atol=1e-12)
    radius = np.quantile(every, 0.05) * 1.0001
    assert_array_equal(model.radius_neighbors_graph(queries, radius).toarray(), every <= radius)


@pytest.mark.parametrize("way", ["brute", "kd_tree"])
def test_haversine(way, rng):
    X = rng.uniform([-np.pi / 2, -np.pi], [np.pi / 2, np.pi], (300, 2))
    model, every = fitted(way, X, metric="haversine"), haversine_distances(X)
    distances, rows = model.kneighbors(X)
    assert_array_equal(rows, nearest(every, 5)[1])
    assert_allclose(distances, nearest(every, 5)[0])
    assert model.radius_neighbors_graph(X[:3], 4).sum() == 900


def test_nan_euclidean(rng):
    X = np.where(rng.random((60, 3)) < 0.4, np.nan, rng.normal(size=(60, 3)))
    distances = NearestNeighbors(metric="nan_euclidean").fit(X).kneighbors(X, 60)[0]
    assert_allclose(distances, np.sort(nan_euclidean_distances(X)), atol=1e-7)


@pytest.mark.parametrize("way", ["brute", "sparse"])
def test_cosine_at_right_angles_small_angles_and_zero(way, rng):
    X = np.zeros((200, 40))
    X[:150, :20], X[180:, 20:] = rng.random((150, 20)), rng.random((20, 20))
    distances, rows = fitted(way, X, metric="cosine").kneighbors([X[180], X[150]], 12)
    assert_array_equal(np.sort(rows[0]) >= 180, True)
    assert (distances[1] == 1).all() and rows[1].tolist() == list(range(12))
    assert fitted(way, X[:185], metric="cosine").kneighbors(X[180:181], 8)[1][0, 5:].tolist() == [0, 1, 2]
    X = hard_rows("offset", 200, 16, rng)
    assert fitted(way, X, metric="cosine").kneighbors(X, 1)[1].ravel().tolist() == list(range(200))


@pytest.mark.parametrize("way", WAYS)
def test_threads_batches_and_number_types_change_nothing(way, rng):
    X, queries = np.split(hard_rows("grid", 12_500, 7, rng), [10_000])
    expected = nearest(powered_distances(queries[:50], X), 5)[1]
    one, three = (fitted(way, X.astype(dtype), n_jobs=n).kneighbors(queries) for dtype, n in (("f4", 1), ("i1", 3)))
    assert_array_equal(one[1][:50], expected)
    assert_array_equal(one, three)
    assert_array_equal(fitted(way, X).kneighbors(queries[7:8])[1], expected[7:8])


@pytest.mark.parametrize("parameters", [{}, {"p": 3}, {"metric": "haversine"}, {"metric": "chebyshev"}])
def test_one_query_is_answered_as_in_a_batch(parameters, rng):
    X, queries = np.split(rng.random((504, 2), np.float32), [500])
    model = fitted("kd_tree", X, **parameters)
    singly = [model.kneighbors(query[None], 9) for query in np.asfortranarray(queries)]
    assert_array_equal(np.concatenate(singly, axis=1), model.kneighbors(queries, 9))
    with pytest.raises(ValueError, match="NaN"):
        model.kneighbors(np.array([[0, np.nan]]))


def test_a_first_query_that_is_read_only_needs_no_other_kernel(rng, monkeypatch):
    X, searches = rng.random((100, 2)), []
    for query in (X[:1], np.broadcast_to(X[0], (1, 2))):
        monkeypatch.setattr(tree_search, "_searches", {})
        assert fitted("kd_tree", X).kneighbors(query)[1][0, 0] == 0
        searches.append(tree_search._searches)
    assert searches[0] == searches[1]


def test_a_tree_of_duplicates_is_not_searched_in_full():
    tree = TreeIndex(EUCLIDEAN.formula, np.ones((100_000, 2)), 30, 1)
    assert tree.measure(np.zeros((1, 2)), 5) < 0.01 * ScreenedIndex.cost(100_000, 2) + 2000
    assert tree.nearest(np.zeros((1, 2)), 5, 1)[1].tolist() == [[0, 1, 2, 3, 4]]


def test_auto_follows_the_intrinsic_dimension(rng):
    X = rng.normal(size=(30_000, 20))
    for rows, kind in ((X, ScreenedIndex), (X[:, :2] @ X[:2], TreeIndex)):
        assert type(choice.Chooser(EUCLIDEAN, rows, "auto", 30, 1).index_for(1, 5, 1)) is kind


def test_a_tree_that_prunes_little_still_serves_single_queries(rng):
    chooser = choice.Chooser(EUCLIDEAN, rng.normal(size=(2000, 30)), "auto", 30, 1)
    assert [type(chooser.index_for(n_queries, 5, 1)) for n_queries in (1, 1000)] == [TreeIndex, ScreenedIndex]


def test_an_index_waits_for_queries_that_repay_it(monkeypatch, rng):
    monkeypatch.undo()
    X = rng.normal(size=(30_000, 2)) @ rng.normal(size=(2, 20))
    singly, at_once = (choice.Chooser(EUCLIDEAN, X, "auto", 30, 1) for _ in range(2))
    used = [singly.index_for(1, 5, 1) for _ in range(2000)]
    assert list(map(type, dict.fromkeys(used))) == [BruteIndex, ScreenedIndex, TreeIndex]
    assert type(at_once.index_for(10_000, 5, 1)) is TreeIndex
    for index in set(used):
        assert_array_equal(index.nearest(X[:9], 5, 1)[1], nearest(powered_distances(X[:9], X), 5)[1])


@pytest.mark.parametrize("k", [33, 150])
@pytest.mark.parametrize("spread", ["even", "tied", "equal", "skewed", "tiny"])
def test_many_neighbours_come_in_stable_order(k, spread, rng):
    even = rng.random((20, 400))
    distances = {"even": even, "tied": even.round(1), "equal": 0 * even, "skewed": even**40, "tiny": even * 1e-310}[
        spread
    ]
    model = NearestNeighbors(n_neighbors=k, metric="precomputed").fit(np.zeros((400, 400)))
    assert_array_equal(model.kneighbors(distances)[1], distances.argsort(kind="stable")[:, :k])
