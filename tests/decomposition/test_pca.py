import numpy as np
import pytest
import sklearn.decomposition
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.exceptions import ConvergenceWarning

from skmlx.decomposition import PCA, TruncatedSVD
from tests.support import saved_copies

SOLVERS = ["full", "covariance_eigh", "arpack", "randomized", "power"]
each_solver = pytest.mark.parametrize("solver", SOLVERS)


def decaying(seed, n, d, rate=0.7):
    rng, rank = np.random.default_rng(seed), min(n, d)
    left, right = (np.linalg.qr(rng.normal(size=(size, rank)))[0] for size in (n, d))
    return left * rate ** np.arange(rank) @ right.T


@each_solver
@settings(max_examples=20)
@given(seed=st.integers(0, 999), n=st.integers(8, 60), d=st.integers(5, 60), offset=st.sampled_from([0, 0.01, 1e4]))
def test_every_solver_finds_the_svd(solver, seed, n, d, offset):
    X = decaying(seed, n, d) + offset
    _, values, vectors = np.linalg.svd(X - X.mean(axis=0))
    for held in [
        X,
        np.asfortranarray(X),
        *([] if solver in ("full", "randomized") else [sparse.csr_array(X), sparse.csc_array(X)]),
    ]:
        model = PCA(3, svd_solver=solver, random_state=0).fit(held)
        assert_allclose(model.singular_values_, values[:3], rtol=1e-6)
        assert_allclose(np.abs(model.components_ @ vectors[:3].T), np.eye(3), atol=1e-5)
        assert_allclose(model.explained_variance_ratio_, values[:3] ** 2 / (values @ values), rtol=1e-6)
        assert_allclose(model.transform(held), (X - X.mean(axis=0)) @ model.components_.T, atol=1e-9)


@each_solver
def test_float32_with_a_large_mean(solver, rng):
    X = (rng.normal(size=(500, 3)) * [3, 2, 1] + 1e4).astype(np.float32)
    exact = np.linalg.eigvalsh(np.cov(X.astype(float).T))[::-1]
    assert PCA(2, svd_solver=solver).fit(X).explained_variance_ == pytest.approx(exact[:2], rel=1e-5)


@each_solver
@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_units_do_not_matter(solver, scale, dtype):
    X = decaying(0, 50, 20).astype(dtype)
    plain, scaled = (PCA(3, svd_solver=solver, whiten=True, random_state=0).fit_transform(X * s) for s in (1, scale))
    assert_allclose(scaled, plain, atol=1e-3)


@pytest.mark.parametrize("count", [3, 30, None])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 100])
def test_the_covariance_of_wide_rows(count, dtype, offset, rng):
    X = (rng.random((9000, 260)) * np.geomspace(1, 1e-40, 260).clip(1e-2) + offset).astype(dtype)
    exact = np.linalg.eigvalsh(np.cov(X.T))[::-1]
    assert_allclose(PCA(count).fit(X).explained_variance_, exact[:count], rtol=1e-5 if dtype == np.float32 else 1e-9)


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_large_sparse_products(layout, rng):
    X = sparse.random_array((8000, 200), density=0.2, format=layout, rng=rng)
    one, two = (TruncatedSVD(20, n_iter=1, random_state=0, n_jobs=n).fit_transform(X) for n in (1, 2))
    assert_array_equal(one, two)
    assert_allclose(one, sklearn.decomposition.TruncatedSVD(20, n_iter=1, random_state=0).fit_transform(X), atol=1e-8)


@pytest.mark.parametrize("width", [6, 90])
@pytest.mark.parametrize("smallest", [0.3, 3e-2, 1e-4, 1e-7])
def test_the_full_solver_keeps_small_singular_values(width, smallest, rng):
    left, right = np.linalg.qr(rng.normal(size=(500, width)))[0], stats.ortho_group.rvs(width, random_state=0)
    X = left * np.geomspace(1, smallest, width) @ right
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert_allclose(PCA(svd_solver="full").fit(X).singular_values_, expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [PCA, TruncatedSVD])
def test_a_few_sparse_rows_project_as_dense_ones_do(kind, dtype, rng):
    X = sparse.random_array((200, 500), density=0.004, format="csr", dtype=dtype, rng=rng)
    model = kind(3, random_state=0).fit(X)
    for rows in (X[:1], X[:20], 0 * X[:1], sparse.csr_array((1, 500), dtype=dtype)):
        assert model.transform(rows).dtype == dtype
        assert_allclose(model.transform(rows), model.transform(rows.toarray()), atol=10 * np.finfo(dtype).eps)


def test_small_columns_survive_beside_a_timestamp(rng):
    small = rng.normal(size=(600, 40)) @ rng.normal(size=(40, 40)) / 100
    seconds = rng.uniform(0, 1e9, 600)
    basis = np.linalg.qr(np.c_[np.ones(600), seconds])[0]
    exact = np.linalg.svdvals(small - basis @ (basis.T @ small))
    for count in (4, 41):
        model = PCA(count).fit(np.insert(small, 20, seconds, axis=1))
        assert_allclose(model.singular_values_[1:], exact[: count - 1], rtol=1e-6)


@each_solver
def test_constant_rows(solver):
    model = PCA(2, svd_solver=solver, whiten=True).fit(np.ones((9, 4)))
    assert_array_equal(model.explained_variance_ratio_, 0)
    assert_allclose(model.components_ @ model.components_.T, np.eye(2), atol=1e-12)


def test_randomized_keeps_the_small_values_of_a_steep_spectrum():
    model = TruncatedSVD(11, random_state=0).fit(decaying(0, 200, 60, rate=0.1))
    assert_allclose(model.singular_values_, 0.1 ** np.arange(11), rtol=1e-5)


@pytest.mark.parametrize("shape", [(300, 80), (80, 300)])
@pytest.mark.parametrize("algorithm", ["randomized", "arpack"])
def test_truncated_svd_agrees_with_scikit_learn(shape, algorithm, rng):
    X = sparse.random_array(shape, density=0.1, format="csc", rng=rng)
    ours, theirs = (
        make(5, algorithm=algorithm, random_state=0) for make in (TruncatedSVD, sklearn.decomposition.TruncatedSVD)
    )
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-9)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)


@given(seed=st.integers(0, 999), rank=st.integers(1, 8))
def test_minkas_rule_agrees_with_scikit_learn(seed, rank):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, rank)) @ rng.normal(size=(rank, 10)) + rng.normal(size=(60, 10))
    assert PCA("mle").fit(X).n_components_ == sklearn.decomposition.PCA("mle").fit(X).n_components_


@pytest.mark.parametrize("whiten", [False, True])
def test_the_density_is_that_of_the_data_whether_whitened_or_not(whiten):
    X = decaying(0, 50, 6)
    model = PCA(2, whiten=whiten).fit(X)
    assert model.get_covariance().trace() == pytest.approx(np.cov(X.T).trace())
    assert_allclose(model.score_samples(X), stats.multivariate_normal(model.mean_, model.get_covariance()).logpdf(X))


def test_power_iteration_says_when_it_runs_out_of_steps(rng):
    with pytest.warns(ConvergenceWarning, match="iterated_power"):
        PCA(2, svd_solver="power", iterated_power=2).fit(rng.normal(size=(50, 9)))


@pytest.mark.parametrize("solver", ["covariance_eigh", "randomized"])
def test_threads_and_saving_change_nothing(solver, rng, tmp_path):
    X = rng.normal(size=(20_000, 40))
    one, two = (PCA(3, svd_solver=solver, random_state=0, n_jobs=n).fit(X) for n in (1, 2))
    assert_allclose(one.components_, sklearn.decomposition.PCA(3, svd_solver=solver, random_state=0).fit(X).components_)
    for copy in saved_copies(one, tmp_path):
        assert_array_equal(copy.transform(X), two.transform(X))


@each_solver
@pytest.mark.parametrize(("dtype", "unit"), [(np.float32, 1e-25), (np.float32, 1e22), (np.float64, 1e100)])
def test_whitening_and_scores_do_not_depend_on_the_unit(solver, dtype, unit):
    X = decaying(0, 120, 5)
    whitened, plain = (sklearn.decomposition.PCA(2, whiten=whiten).fit(X) for whiten in (True, False))
    scaled = (X * unit).astype(dtype)
    model = PCA(2, whiten=True, svd_solver=solver, random_state=0).fit(scaled)
    assert_allclose(model.transform(scaled), whitened.transform(X), atol=1e-3)
    assert_allclose(model.score_samples(scaled), plain.score_samples(X) - 5 * np.log(unit), rtol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS[1:])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_timestamp_does_not_blur_the_noise(solver, container):
    rng = np.random.default_rng(0)
    small, time = rng.normal(size=(500, 40)), 1.7e9 + 3e8 * rng.random(500)
    residuals = np.linalg.lstsq(np.c_[np.ones(500), (time - 1.7e9) / 3e8], small)[1]
    solver = "auto" if solver == "randomized" and container is not np.asarray else solver
    found = PCA(1, svd_solver=solver, random_state=0).fit(container(np.c_[small, time]))
    assert found.noise_variance_ == pytest.approx(residuals.sum() / 499 / 40, rel=1e-8)
