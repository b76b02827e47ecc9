import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model as peer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit

from skmlx.linear_model import ElasticNet, ElasticNetCV, Lasso, LassoCV
from tests.reference.linear import elastic_net_objective, regression_data

pytestmark = pytest.mark.filterwarnings("error", "ignore:Objective did not converge. You")


@given(
    shape=st.sampled_from([(60, 5), (30, 90), (40, 400), (8, 600)]),
    is_sparse=st.booleans(),
    params=st.fixed_dictionaries(
        {
            "alpha": st.sampled_from([0.02, 0.2, 20.0]),
            "l1_ratio": st.sampled_from([0.0, 0.3, 1.0]),
            "positive": st.booleans(),
            "fit_intercept": st.booleans(),
            "selection": st.sampled_from(["cyclic", "random"]),
        }
    ),
)
def test_the_gap_bounds_the_distance_from_the_optimum(shape, is_sparse, params):
    rng = np.random.default_rng(shape)
    (X, y), weights = regression_data(rng, *shape, density=0.3), rng.integers(0, 3, shape[0])
    model = ElasticNet(**params, random_state=0, max_iter=10_000).fit(
        sparse.csr_array(X) if is_sparse else X, y, weights
    )
    best = peer.ElasticNet(**params | {"selection": "cyclic"}, tol=1e-9, max_iter=2000).fit(X, y, weights)
    excess = elastic_net_objective(model, X, y, weights) - elastic_net_objective(best, X, y, weights)
    assert excess - 1e-12 <= model.dual_gap_ <= 1e-4 * np.average(y**2, weights=weights)
    assert not model.positive or model.coef_.min() >= 0


@pytest.mark.parametrize("n_columns", [10, 300])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_offsets_do_not_matter(rng, n_columns, container):
    X, y = regression_data(rng, 80, n_columns)
    plain, shifted = (Lasso(0.1, tol=1e-8).fit(container(X + offset), y) for offset in (0, 1e7 * np.eye(n_columns)[0]))
    assert_allclose(shifted.coef_, plain.coef_, atol=1e-6)


@pytest.mark.parametrize(("shape", "alpha"), [((1200, 700), 0.01), ((300, 1500), 0.01), ((300, 1500), 0.3)])
def test_large_working_sets_reach_an_objective_as_low_as_scikit_learn(rng, shape, alpha):
    X = rng.normal(size=shape)
    y = X @ rng.normal(size=shape[1]) / 10
    ours, theirs = (kind(alpha, max_iter=5000).fit(X, y) for kind in (ElasticNet, peer.ElasticNet))
    assert elastic_net_objective(ours, X, y) <= elastic_net_objective(theirs, X, y) * (1 + 1e-10)


def test_nearly_equal_columns_converge(rng):
    X = rng.normal(size=(200, 1)) + 1e-3 * rng.normal(size=(200, 30))
    y = 1e3 * (X[:, 0] - X[:, 1])
    assert Lasso(1e-5).fit(X, y).score(X, y) > 0.999


@pytest.mark.parametrize("n_columns", [10, 300])
def test_a_warm_start_at_the_optimum_takes_no_epoch(rng, n_columns):
    X, y = regression_data(rng, 80, n_columns)
    assert Lasso(0.1, warm_start=True).fit(X, y).fit(X, y).n_iter_ == 0


def test_too_few_epochs_warn(rng):
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        Lasso(1e-3, max_iter=1).fit(*regression_data(rng, 30, 200))


@pytest.mark.parametrize("n_columns", [8, 150])
@pytest.mark.parametrize("cv", [3, ShuffleSplit(2, test_size=0.3, random_state=0)], ids=["partition", "overlap"])
def test_cross_validation_agrees_with_scikit_learn(rng, n_columns, cv):
    data = *regression_data(rng, 60, n_columns), rng.uniform(0.5, 2, 60)
    params = {"l1_ratio": [0.5, 1.0], "alphas": 6, "eps": 0.03, "cv": cv, "tol": 1e-10, "max_iter": 10_000}
    ours, theirs = (kind(**params).fit(*data) for kind in (ElasticNetCV, peer.ElasticNetCV))
    for name in ("alphas_", "alpha_", "l1_ratio_", "mse_path_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-5, atol=1e-6, strict=True)


def test_the_path_agrees_with_scikit_learn(rng):
    X, y = regression_data(rng, 50, 10)
    ours, theirs = (kind.path(X, y, alphas=7, tol=1e-12) for kind in (LassoCV, peer.LassoCV))
    assert_allclose(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1], atol=1e-7)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_no_penalty_is_least_squares_in_any_unit(rng, scale):
    X, y = regression_data(rng, 50, 5)
    assert_allclose(scale * Lasso(0.0).fit(scale * X, y).coef_, peer.LinearRegression().fit(X, y).coef_)


def test_tiny_targets_are_learnt(rng):
    X, y = regression_data(rng, 100, 5)
    assert_allclose(LassoCV().fit(X, 1e-20 * y).coef_, 1e-20 * LassoCV().fit(X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("l1_ratio", "alphas"), [(1.0, 5), (0.4, 5), (0.0, [0.1, 2.0])])
def test_the_path_of_several_targets_agrees_with_scikit_learn(rng, container, l1_ratio, alphas):
    X, Y, repeats = rng.normal(size=(40, 8)) * (np.arange(8) != 3), rng.normal(size=(40, 3)), rng.integers(3, size=40)
    params = {"l1_ratio": l1_ratio, "alphas": alphas, "tol": 1e-13, "coef_init": np.ones((3, 8))}
    ours = ElasticNet.path(container(X), Y, sample_weight=repeats, selection="random", random_state=0, **params)
    theirs = peer.enet_path(X.repeat(repeats, 0), Y.repeat(repeats, 0), **params | {"coef_init": None})
    assert_allclose(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1], atol=1e-5)


def test_the_path_of_several_targets_ends_in_least_squares(rng):
    X, Y = rng.normal(size=(40, 5)), rng.normal(size=(40, 2))
    coefs = LassoCV.path(X, Y, alphas=[0.0], tol=1e-14)[1]
    assert_allclose(coefs[:, :, 0].T, np.linalg.lstsq(X, Y)[0], atol=1e-6)
    with pytest.raises(ValueError, match="positive=True"):
        LassoCV.path(X, Y, positive=True)


def test_the_path_checks_given_products(rng, capsys):
    X, y = regression_data(rng, 50, 10)
    found = ElasticNet.path(X, y, alphas=3, tol=1e-12, precompute=X.T @ X, Xy=X.T @ y, check_input=False, verbose=True)
    assert_allclose(found[1], peer.enet_path(X, y, alphas=3, tol=1e-12)[1], atol=1e-6)
    assert "3 of 3" in capsys.readouterr().out
    with pytest.raises(ValueError, match="Xy did not pass"):
        ElasticNet.path(X, y, Xy=-X.T @ y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("twist", ["none", "twins", "offset", "huge", "tiny"])
def test_large_working_sets_meet_the_gap_in_float64(rng, twist):
    """They are descended in float32, where that serves."""
    X = rng.normal(size=(520, 700))
    if twist == "twins":
        X[:, 350:] = X[:, :350] + 1e-3 * X[:, 350:]
    y, unit = X @ rng.normal(size=700) / 20, {"huge": 1e25, "tiny": 1e-25}.get(twist, 1.0)
    model = Lasso(0.01 * unit).fit(unit * X + 1e6 * (twist == "offset"), y)
    X, y, w = X - X.mean(axis=0), y - y.mean(), unit * model.coef_
    residual = y - X @ w
    dual = residual * min(1, 0.01 * 520 / np.abs(X.T @ residual).max())
    gap = residual @ residual / 2 + 0.01 * 520 * np.abs(w).sum() - (dual @ y - dual @ dual / 2)
    assert gap <= 1e-4 * (y @ y) and np.count_nonzero(w) > 200
