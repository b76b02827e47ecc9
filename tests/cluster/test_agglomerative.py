import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.neighbors import kneighbors_graph

from skmlx.cluster import AgglomerativeClustering
from tests.support import saved_copies

LINKAGES = ["single", "complete", "average", "ward", "centroid"]


def tree(X, linkage, **params):
    return AgglomerativeClustering(1, linkage=linkage, **params).fit(X).linkage_matrix_


def assert_same_tree(ours, theirs, rtol=1e-10):
    assert (np.sort(ours[:, :2]) == theirs[:, :2]).all()
    np.testing.assert_allclose(ours[:, 2:], theirs[:, 2:], rtol=rtol)


def naive_distance(A, B, linkage):
    if linkage in ("ward", "centroid"):
        factor = 2 * len(A) * len(B) / (len(A) + len(B)) if linkage == "ward" else 1
        return factor**0.5 * np.linalg.norm(A.mean(axis=0) - B.mean(axis=0))
    return {"single": np.min, "complete": np.max, "average": np.mean}[linkage](cdist(A, B))


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("shape", [(2, 1), (65, 3), (1100, 2), (300, 41)])
def test_scipys_tree(linkage, shape, rng):
    X = rng.normal(size=shape)
    assert_same_tree(tree(X, linkage), hierarchy.linkage(X, linkage))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_offsets_and_mixed_scales(linkage, rng):
    X = rng.normal(size=(200, 3)) * [1, 1e-3, 1] + [1.7e9, 0, 0]
    X[:100, 2] += 1e7  # float32 cannot tell the rows of either group apart
    assert_same_tree(tree(X, linkage), hierarchy.linkage(X, linkage), rtol=1e-6)  # means round as the rows did


@pytest.mark.parametrize("linkage", ["ward", "centroid"])
@pytest.mark.parametrize("outlier", [1e6, 1e21, 1e60])
def test_an_outlier_hides_no_merge(linkage, outlier, rng):
    X = np.vstack([rng.normal(size=(200, 5)), np.full(5, outlier)])
    assert_same_tree(tree(X, linkage), hierarchy.linkage(X, linkage))


@given(st.sampled_from(LINKAGES), st.integers(2, 14), st.booleans(), st.integers(0, 2**32))
def test_each_merge_is_of_a_nearest_pair_despite_ties(linkage, n_rows, as_graph, seed):
    X = np.random.default_rng(seed).integers(0, 3, (n_rows, 2)).astype(float)
    clusters = {row: X[[row]] for row in range(n_rows)}
    merges = tree(X, linkage, connectivity=np.ones((n_rows, n_rows)) if as_graph else None)
    for node, (a, b, distance, size) in enumerate(merges, n_rows):
        least = min(naive_distance(clusters[i], clusters[j], linkage) for i in clusters for j in clusters if i < j)
        assert [distance, naive_distance(clusters[a], clusters[b], linkage)] == pytest.approx([least, least])
        clusters[node] = np.vstack([clusters.pop(a), clusters.pop(b)])
        assert size == len(clusters[node])


@pytest.mark.parametrize("linkage", ["single", "average"])
@pytest.mark.parametrize("metric", ["cosine", "canberra", "mahalanobis"])
def test_metrics(linkage, metric, rng):
    X = rng.normal(size=(90, 4))
    expected = hierarchy.linkage(X, linkage, metric)
    assert_same_tree(tree(X, linkage, metric=metric), expected)
    upper = np.triu(squareform(pdist(X, metric)))
    assert_same_tree(tree(upper, linkage, metric="precomputed"), expected)
    assert_same_tree(tree(X, linkage, metric=lambda _: upper), expected)


@pytest.mark.filterwarnings("ignore:the number of connected components")
@pytest.mark.parametrize("linkage", LINKAGES[:4])
@pytest.mark.parametrize(("n_neighbors", "n_clusters"), [(0, 7), (2, 7), (8, 7), (8, 120)])
def test_scikit_learns_labels(linkage, n_neighbors, n_clusters, rng):
    X = rng.normal(size=(250, 3)) + 9 * rng.integers(0, 3, (250, 1)) * (n_neighbors == 2)
    params = dict(linkage=linkage, connectivity=kneighbors_graph(X, n_neighbors) if n_neighbors else None)
    ours, theirs = (
        model(n_clusters, compute_distances=True, **params).fit(X)
        for model in (AgglomerativeClustering, sklearn.cluster.AgglomerativeClustering)
    )
    assert ours.n_connected_components_ == theirs.n_connected_components_
    assert ours.distances_ == pytest.approx(theirs.distances_[: len(ours.distances_)])
    assert len(set(zip(ours.labels_, theirs.labels_, strict=True))) == n_clusters
    if linkage != "single" or not n_neighbors:
        assert (ours.labels_ == theirs.labels_).all() and (ours.children_ == theirs.children_).all()


def test_centroid_threshold_cuts_as_scipy_does(rng):
    X = rng.normal(size=(150, 5))
    for threshold in np.linspace(1, 2.5, 12):
        model = AgglomerativeClustering(None, linkage="centroid", distance_threshold=threshold).fit(X)
        expected = hierarchy.fcluster(model.linkage_matrix_, threshold, "distance")
        assert len(set(zip(model.labels_, expected, strict=True))) == model.n_clusters_ == expected.max()


@pytest.mark.parametrize("linkage", LINKAGES)
def test_thread_count_changes_nothing(linkage, rng):
    X = rng.integers(0, 3, (1500, 60)).astype(float)
    assert (tree(X, linkage, n_jobs=1) == tree(X, linkage, n_jobs=3)).all()


def test_refusals():
    with pytest.raises(ValueError, match=r"average linkage of 3,000,000 rows needs 33,527\.\d GiB"):
        tree(np.zeros((3_000_000, 1)), "average")
    for linkage in LINKAGES[:3]:
        with pytest.raises(ValueError, match="not finite"):
            tree([[0], [1e200], [-1e200]], linkage)
    with pytest.raises(ValueError, match="Wrong shape"):
        tree(np.eye(3), "ward", connectivity=sparse.eye(4))


def test_saved_models(tmp_path, rng):
    model = AgglomerativeClustering(3).fit(rng.normal(size=(20, 2)))
    for copy in saved_copies(model, tmp_path):
        assert sorted(hierarchy.dendrogram(np.array(copy.linkage_matrix_), no_plot=True)["leaves"]) == list(range(20))


@pytest.mark.parametrize("linkage", ["single", "average"])
def test_rows_too_close_for_float64_are_refused(linkage, rng):
    with pytest.raises(ValueError, match="too small for float64"):
        AgglomerativeClustering(linkage=linkage).fit(rng.normal(size=(20, 2)) * 1e-170)
