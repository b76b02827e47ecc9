import tracemalloc

import numpy as np
import pytest
import sklearn.mixture
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skmlx.mixture import BayesianGaussianMixture, GaussianMixture
from tests.support import saved_copies

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_kind = pytest.mark.parametrize("kind", [GaussianMixture, BayesianGaussianMixture])
each_type = pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])


def blobs(seed, n=300, d=5, k=3):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(k, d))[np.arange(n) % k] * 2 + rng.normal(size=(n, d)) @ rng.uniform(0.2, 1, (d, d))


@each_kind
@each_type
@settings(max_examples=8)
@given(seed=st.integers(0, 999), d=st.integers(1, 19), k=st.integers(1, 4), process=st.booleans())
def test_agrees_with_scikit_learn(kind, covariance_type, seed, d, k, process):
    X = blobs(seed, 201 + seed % 50, d)
    params = dict(n_components=k, covariance_type=covariance_type, max_iter=6, tol=0, random_state=seed)
    params["init_params"] = ["random", "kmeans"][seed % 2]
    if kind is BayesianGaussianMixture and not process:
        params["weight_concentration_prior_type"] = "dirichlet_distribution"
    ours, theirs = kind(**params).fit(X), getattr(sklearn.mixture, kind.__name__)(**params).fit(X)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert_allclose(
            np.squeeze(getattr(ours, name)), np.squeeze(getattr(theirs, name)), rtol=1e-6, atol=1e-8, err_msg=name
        )
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=1e-7)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


def test_density_is_scipys():
    X = blobs(0)
    model = GaussianMixture(3, random_state=0).fit(X)
    parts = zip(model.weights_, model.means_, model.covariances_, strict=True)
    density = sum(weight * stats.multivariate_normal(mean, covariance).pdf(X) for weight, mean, covariance in parts)
    assert_allclose(model.score_samples(X), np.log(density))


@each_kind
@each_type
@settings(max_examples=5)
@given(seed=st.integers(0, 999))
def test_the_lower_bound_never_falls(kind, covariance_type, seed):
    model = kind(
        n_components=4, covariance_type=covariance_type, reg_covar=1e-12, tol=0, max_iter=30, random_state=seed
    )
    bounds = model.fit(blobs(seed, d=3), sample_weight=np.random.default_rng(seed).uniform(0.5, 2, 300)).lower_bounds_
    assert np.diff(bounds).min() > -1e-10 * abs(bounds[-1])
    assert bounds[-1] > bounds[0]


@each_kind
@each_type
def test_weights_are_repeated_rows(kind, covariance_type, rng):
    X, weights = blobs(0), rng.integers(0, 4, 300)
    weighted, repeated = (
        kind(n_components=3, covariance_type=covariance_type, max_iter=3, random_state=0, warm_start=True).fit(X)
        for _ in range(2)
    )
    weighted.fit(X, sample_weight=weights)
    repeated.fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.covariances_, repeated.covariances_)
    assert_allclose(weighted.lower_bounds_, repeated.lower_bounds_)
    assert weighted.score(X, sample_weight=weights) == pytest.approx(repeated.score(X.repeat(weights, axis=0)))


@each_kind
@each_type
def test_an_offset_changes_nothing(kind, covariance_type):
    X = blobs(0)
    near, far = (kind(n_components=3, covariance_type=covariance_type, random_state=0).fit(X + s) for s in (0, 1.7e9))
    assert_allclose(far.covariances_, near.covariances_, atol=1e-4)


def test_a_distant_start_costs_no_digits():
    X = blobs(0) + 1.7e9
    assert_allclose(
        GaussianMixture(means_init=np.zeros((1, 5)), max_iter=1).fit(X).covariances_[0], np.cov(X.T, ddof=0), 1e-5
    )


@each_kind
def test_threads_and_saving_change_nothing(kind, tmp_path):
    X = blobs(0, n=30_000)
    one, two = (kind(n_components=3, max_iter=3, random_state=0, n_jobs=n).fit(X) for n in (1, 2))
    assert_array_equal(one.covariances_, two.covariances_)
    for copy in saved_copies(one, tmp_path):
        assert_array_equal(copy.predict_proba(X), two.predict_proba(X))


def test_responsibilities_are_never_all_held():
    X, model = blobs(0, n=100_000, d=2), GaussianMixture(40, init_params="random_from_data", max_iter=1, n_jobs=1)
    model.fit(X[:100])
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 40 * 8 / 5


@pytest.mark.parametrize("change", [dict(n_components=3), dict(covariance_type="diag")])
def test_a_warm_start_needs_the_same_kind_of_model(change):
    with pytest.raises(ValueError, match="warm_start"):
        GaussianMixture(2, warm_start=True).fit(blobs(0)).set_params(**change).fit(blobs(0))


def test_covariances_that_cannot_fit_are_refused():
    with pytest.raises(ValueError, match="covariance_type='diag'"):
        GaussianMixture().fit(np.zeros((2, 10**6)))


def test_a_warm_start_refuses_another_kind_of_prior():
    model = BayesianGaussianMixture(n_components=2, warm_start=True, random_state=0).fit(blobs(0))
    with pytest.raises(ValueError, match="weight_concentration_prior_type"):
        model.set_params(weight_concentration_prior_type="dirichlet_distribution").fit(blobs(0))


@each_kind
def test_booleans_are_scored_as_zeros_and_ones(kind):
    X, settings = blobs(0) > 1, {"n_components": 2, "init_params": "random", "random_state": 0, "max_iter": 3}
    expected = getattr(sklearn.mixture, kind.__name__)(**settings).fit(1.0 * X).score_samples(1.0 * X)
    assert_allclose(kind(**settings).fit(X).score_samples(X), expected, rtol=1e-6)
