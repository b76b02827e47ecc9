import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skmlx.decomposition import ProbabilisticPCA
from tests.support import saved_copies


def factors(seed, n=300, d=8, noise=0.3, missing=0.25):
    """Rows of rank 2 plus noise, and the same rows with holes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2)) @ rng.normal(size=(2, d)) + noise * rng.normal(size=(n, d)) + 5
    return X, np.where(rng.random((n, d)) < missing, np.nan, X)


def test_complete_rows_give_the_closed_form():
    X, _ = factors(0, d=30)
    values = np.linalg.eigvalsh(np.cov(X.T, ddof=0))[::-1]
    model = ProbabilisticPCA(2).fit(X + 1.7e9)
    assert_allclose(model.explained_variance_, values[:2], rtol=1e-6)
    assert model.noise_variance_ == pytest.approx(values[2:].mean())


def test_scores_and_imputations_are_the_gaussians_own():
    _, X = factors(0)
    model = ProbabilisticPCA(2).fit(X)
    covariance = model.get_covariance()
    for row, score, filled in zip(X[:20], model.score_samples(X), model.impute(X), strict=False):
        seen = ~np.isnan(row)
        block, gap = covariance[np.ix_(seen, seen)], (row - model.mean_)[seen]
        assert score == pytest.approx(stats.multivariate_normal(cov=block).logpdf(gap))
        assert_allclose(filled, model.mean_ + covariance[:, seen] @ np.linalg.solve(block, gap))
    assert_allclose(model.impute(np.full((1, 8), np.nan))[0], model.mean_)


@settings(max_examples=10)
@given(seed=st.integers(0, 999), count=st.integers(1, 4))
def test_the_likelihood_never_falls(seed, count):
    curve = ProbabilisticPCA(count, random_state=0).fit(factors(seed)[1]).log_likelihoods_
    assert len(curve) > 2
    assert np.diff(curve).min() > -1e-12


def test_the_fit_is_a_stationary_point():
    _, X = factors(0)
    model = ProbabilisticPCA(2, tol=1e-12).fit(X)
    best = model.score(X)
    for name in ("mean_", "explained_variance_", "noise_variance_"):
        value = getattr(model, name)
        for factor in (0.999, 1.001):
            setattr(model, name, value * factor)
            assert model.score(X) < best
        setattr(model, name, value)


@pytest.mark.parametrize("missing", [0, 0.25])
def test_sampling_comes_close_to_the_exact_step(missing):
    _, X = factors(0, missing=missing)
    exact, sampled = (ProbabilisticPCA(2, e_step=kind, random_state=0).fit(X).score(X) for kind in ("exact", "sample"))
    assert exact - 0.01 < sampled < exact


def test_rows_of_exactly_low_rank_are_recovered():
    X, holed = factors(0, d=20, noise=0)
    assert_allclose(ProbabilisticPCA(2).fit(holed).impute(holed), X, atol=1e-6)


def test_threads_and_saving_change_nothing(tmp_path):
    _, X = factors(0, n=5000, d=60)
    one, two = (ProbabilisticPCA(2, e_step="sample", tol=1, random_state=0, n_jobs=n).fit(X) for n in (1, 2))
    for copy in saved_copies(one, tmp_path):
        assert_array_equal(copy.transform(X), two.transform(X))


def test_an_empty_column_is_named():
    with pytest.raises(ValueError, match=r"Columns \[1\] have no values"):
        ProbabilisticPCA(1).fit([[1, np.nan], [2, np.nan]])
