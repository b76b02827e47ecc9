import numpy as np
import pytest
import sklearn.neighbors
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special
from scipy.spatial.distance import cdist

from skmlx.neighbors import KernelDensity
from tests.support import saved_copies

LOG_SHAPES = {
    "gaussian": lambda u: -u * u / 2,
    "exponential": lambda u: -u,
    "tophat": lambda u: np.log(1.0 * (u < 1)),
    "epanechnikov": lambda u: np.log((1 - u * u) * (u < 1)),
    "linear": lambda u: np.log((1 - u) * (u < 1)),
    "cosine": lambda u: np.log(np.cos(np.pi / 2 * u) * (u < 1)),
}


@np.errstate(divide="ignore")
def naive_scores(X, weights, queries, kernel, bandwidth):
    d, shape = X.shape[1], LOG_SHAPES[kernel]
    reach = np.inf if kernel in ("gaussian", "exponential") else 1
    radial = integrate.quad(lambda u: u ** (d - 1) * np.exp(shape(u)), 0, reach, epsabs=0, epsrel=1e-12)[0]
    volume = radial * 2 * np.pi ** (d / 2) / special.gamma(d / 2) * bandwidth**d
    terms = shape(cdist(queries, X) / bandwidth) + np.log(weights / weights.sum())
    return special.logsumexp(terms, axis=1) - np.log(volume)


@given(
    st.sampled_from(list(LOG_SHAPES)),
    st.integers(1, 400),
    st.integers(1, 6),
    st.sampled_from([0.03, 1.0, 7.0]),
    st.sampled_from([0, 1.7e9]),
)
def test_naive_sum_far_into_the_tails(kernel, n_rows, n_features, bandwidth, offset):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_features)).round(1) + offset
    weights = np.exp(rng.normal(0, 20, n_rows)) * np.r_[1, rng.integers(0, 4, n_rows - 1)]
    queries = np.vstack([X[:5], offset + rng.normal(size=(12, n_features)) * np.geomspace(0.1, 1e4, 12)[:, None]])
    scores = KernelDensity(kernel=kernel, bandwidth=bandwidth).fit(X, sample_weight=weights).score_samples(queries)
    np.testing.assert_allclose(scores, naive_scores(X, weights, queries, kernel, bandwidth), rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("kernel", LOG_SHAPES)
@pytest.mark.parametrize("d", [200, 1500])
def test_volumes_in_many_dimensions(kernel, d):
    reach = {"gaussian": 3 * d**0.5, "exponential": 3 * d}.get(kernel, 1)
    u = (np.arange(400_000) + 0.5) * (step := reach / 400_000)
    radial = special.logsumexp((d - 1) * np.log(u) + LOG_SHAPES[kernel](u)) + np.log(step)
    log_volume = radial + np.log(2) + d / 2 * np.log(np.pi) - special.gammaln(d / 2)
    X = np.zeros((1, d))
    assert KernelDensity(kernel=kernel).fit(X).score(X) == pytest.approx(-log_volume, abs=1e-5)


@pytest.mark.parametrize(
    ("metric", "params"),
    [("manhattan", {}), ("haversine", {}), ("canberra", {}), ("minkowski", {"p": 3}), ("seuclidean", {"V": [1, 4]})],
)
def test_metrics(metric, params, rng):
    X = rng.uniform(-1, 1, (150, 2))
    ours, theirs = (
        model(metric=metric, metric_params=params, bandwidth=0.4).fit(X).score_samples(X / 2)
        for model in (KernelDensity, sklearn.neighbors.KernelDensity)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-7)


@pytest.mark.parametrize(("atol", "rtol"), [(1e-3, 0), (0, 1e-2)])
def test_tolerances_hold(atol, rtol, rng):
    X = rng.normal(size=(3000, 2))
    exact, rough = (
        np.exp(KernelDensity(bandwidth=0.1, **tolerance).fit(X).score_samples(X[:300]))
        for tolerance in ({}, dict(atol=atol, rtol=rtol))
    )
    assert (abs(rough - exact) <= atol + rtol * exact).all() and (rough != exact).any()


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_rules_follow_the_spread(rule, rng):
    X = rng.normal(size=(100, 2)) * [10, 1000] + 1e9
    unscaled = sklearn.neighbors.KernelDensity(bandwidth=rule).fit(X).bandwidth_
    assert KernelDensity(bandwidth=rule).fit(X).bandwidth_ == pytest.approx(unscaled * X.var(axis=0).mean() ** 0.5)
    assert KernelDensity(bandwidth=rule).fit(np.full((100, 2), 0.1)).bandwidth_ == pytest.approx(unscaled)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
def test_scikit_learns_samples(kernel, rng):
    X, weights = rng.normal(size=(30, 3)), rng.uniform(size=30)
    ours, theirs = (
        model(kernel=kernel).fit(X, sample_weight=weights).sample(50, random_state=0)
        for model in (KernelDensity, sklearn.neighbors.KernelDensity)
    )
    np.testing.assert_allclose(ours, theirs)


def test_saved_models(tmp_path, rng):
    X = rng.normal(size=(2000, 3))
    model = KernelDensity(n_jobs=1).fit(X)
    assert (np.asarray(model.tree_.data) == X).all()
    for copy in saved_copies(model, tmp_path):
        assert (copy.set_params(n_jobs=3).score_samples(X) == model.score_samples(X)).all()
