import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV

from skmlx.density import HistogramDensity, KNeighborsDensity
from tests.support import saved_copies


@given(st.lists(st.integers(1, 12), min_size=1, max_size=3), st.integers(1, 200), st.sampled_from([0, 1.7e9]))
def test_numpys_histogram(bins, n_rows, offset):
    rng = np.random.default_rng(n_rows)
    X, weights = rng.integers(0, 13, (n_rows, len(bins))) / 10 + offset, rng.uniform(0.1, 2, n_rows)
    model = HistogramDensity(bins).fit(X, sample_weight=weights)
    counts, edges = np.histogramdd(X, bins, weights=weights)
    assert (model.cells_ == np.argwhere(counts)).all()
    np.testing.assert_allclose(model.counts_, counts[counts > 0])
    centres = np.stack(np.meshgrid(*[(own[1:] + own[:-1]) / 2 for own in edges]), axis=-1).reshape(-1, len(bins))
    volume = np.prod([np.ptp(own) for own in edges])
    assert np.exp(model.score_samples(centres)).mean() * volume == pytest.approx(1, rel=1e-4)


def test_empty_cells_and_outsiders_get_the_pseudo_count():
    model = HistogramDensity(4, range=(0, 8), pseudo_count=2).fit([[0], [1], [8], [99]])
    assert np.exp(model.score_samples([[1], [3], [8], [-1], [1e300]])) == pytest.approx([0.25, 0.05, 0.15, 0.05, 0.05])


@pytest.mark.parametrize("outlier", [50, 1e200])
def test_rows_out_of_range_do_not_widen_the_bins(outlier, rng):
    X = rng.random((500, 1))
    (edges,) = HistogramDensity(range=(0, 1)).fit(np.vstack([X, [outlier]])).bin_edges_
    assert len(edges) - 1 == np.ceil(500 ** (1 / 3) / (3.5 * X.std()))


def test_more_cells_than_an_integer_can_number(rng):
    X = np.repeat(rng.normal(size=(50, 40)), 2, axis=0)
    model = HistogramDensity(1000).fit(X)
    assert model.counts_.tolist() == [2] * 50
    assert model.cells_.tolist() == sorted(model.cells_.tolist())
    assert np.ptp(model.score_samples(np.c_[X[:, :-1], X[::-1, -1]])) == 0  # only the last stage tells these are empty
    assert model.score_samples(X) - model.score_samples(X + 0.1) == pytest.approx(np.log(2) + 40 * np.log(1000))


@pytest.mark.parametrize("params", [dict(bins=[2]), dict(bins=[2, 0]), dict(range=[(0, 1), (1, 1)])])
def test_bad_grids(params):
    with pytest.raises(ValueError, match="must hold 2"):
        HistogramDensity(**params).fit(np.eye(2))


def test_neighbour_formula(rng):
    X, queries = rng.normal(size=(100, 3)), rng.normal(size=(20, 3))
    radii = np.sort(cdist(queries, X))[:, 4]
    density = np.exp(KNeighborsDensity(5).fit(X).score_samples(queries))
    assert density == pytest.approx(4 / (100 * 4 / 3 * np.pi * radii**3))


def test_threads_can_be_set_after_the_fit(rng, monkeypatch):
    X, asked = rng.normal(size=(50, 2)), []
    model = KNeighborsDensity(n_jobs=2).fit(X)
    monkeypatch.setattr("skmlx.neighbors._base.thread_count", lambda n_jobs: asked.append(n_jobs) or 1)
    model.set_params(n_jobs=1).score_samples(X)
    assert set(asked) == {1}


def test_duplicates_fill_half_a_step():
    X = np.repeat([[0.0], [4.0]], 10, axis=0)
    assert np.exp(KNeighborsDensity(3).fit(X).score_samples([[0]])) == pytest.approx(2 / (20 * 4))


@pytest.mark.parametrize(
    ("model", "name", "values"),
    [(HistogramDensity(), "bins", [1, 10, 3000]), (KNeighborsDensity(), "n_neighbors", [2, 30, 700])],
)
def test_a_search_finds_the_middle_way(model, name, values, rng):
    assert GridSearchCV(model, {name: values}).fit(rng.normal(size=(1000, 2))).best_params_[name] == values[1]


@pytest.mark.parametrize("model", [HistogramDensity(), KNeighborsDensity()])
def test_saved_models(model, tmp_path, rng):
    assert np.isfinite(model.fit(np.full((20, 2), 1e18)).score([[1e18, 1e18], [0, 0]]))
    X = rng.normal(size=(50, 2))
    scores = model.fit(X).score_samples(X)
    for copy in saved_copies(model, tmp_path):
        assert (copy.score_samples(X) == scores).all()
