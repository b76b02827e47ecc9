import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm as peer
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from skmlx._engines.linear.design import Design
from skmlx._engines.linear.rotation import columns_to_rotate
from skmlx.svm import LinearSVC
from tests.reference.linear import class_data, svm_objective

pytestmark = pytest.mark.filterwarnings("error", "ignore:Liblinear failed")


@pytest.mark.parametrize(
    "params", [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}], ids=str
)
@pytest.mark.parametrize(("shape", "container"), [((150, 6), np.asarray), ((90, 300), sparse.csr_array)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_objective_is_as_low_as_liblinear_gets_it(rng, params, shape, container, fit_intercept):
    (X, y), weights = class_data(rng, *shape, 3, density=0.3), rng.integers(0, 3, shape[0])
    params = params | {"C": 0.3, "intercept_scaling": 2, "fit_intercept": fit_intercept, "random_state": 0}
    ours = LinearSVC(**params).fit(container(X), y, weights)
    best = peer.LinearSVC(**params, tol=1e-7, max_iter=20_000).fit(X, y, weights)
    assert svm_objective(ours, X, y, weights) <= svm_objective(best, X, y, weights) * (1 + 1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
def test_class_weights_agree_with_scikit_learn(rng, n_classes, multi_class):
    X, y = class_data(rng, 100, 4, n_classes)
    params = {"class_weight": {0: 3, 1: 0.5}, "multi_class": multi_class, "tol": 1e-7, "C": 0.1, "random_state": 0}
    ours, theirs = (kind(**params).fit(X, y) for kind in (LinearSVC, peer.LinearSVC))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5, strict=True)


@pytest.mark.parametrize("params", [{}, {"loss": "hinge"}, {"penalty": "l1"}], ids=str)
def test_unscaled_data_converges(params):
    X, y = load_breast_cancer(return_X_y=True)
    ours, theirs = (kind(**params, random_state=0).fit(X, y) for kind in (LinearSVC, peer.LinearSVC))
    assert svm_objective(ours, X, y) <= svm_objective(theirs, X, y) * (1 + 1e-9)


@pytest.mark.parametrize("shape", [(4000, 100), (600, 250)])
def test_the_hinge_converges_on_larger_data(rng, shape):
    X, y = class_data(rng, *shape, 2)
    X *= rng.uniform(1, 10, shape[1])
    ours, theirs = (kind(loss="hinge", random_state=0).fit(X, y) for kind in (LinearSVC, peer.LinearSVC))
    assert svm_objective(ours, X, y) <= svm_objective(theirs, X, y)


@pytest.mark.parametrize("params", [{}, {"loss": "hinge"}, {"penalty": "l1"}], ids=str)
@pytest.mark.parametrize("shape", [(200, 4), (300, 250)])
def test_timestamps_reach_the_optimum(rng, params, shape):
    """Far from zero, the limit is reached: a common offset pins the slopes' sum, and a wide column is unpenalised."""
    X, y = class_data(rng, *shape, 2)
    is_last = np.arange(shape[1]) == shape[1] - 1
    for far, near in (
        (X + 1.7e9, X + 1e4),
        (np.where(is_last, 1.7e9 + 1e7 * X, X), np.where(is_last, 1.7e4 + 100 * X, X)),
    ):
        found, limit = (svm_objective(LinearSVC(**params, random_state=0).fit(Z, y), Z, y) for Z in (far, near))
        assert found == pytest.approx(limit, rel=1e-3)


@pytest.mark.parametrize("shape", [(900, 1800), (1500, 400)])
def test_text_is_not_turned_into_a_dense_matrix(rng, shape):
    words, times = sparse.random(*shape, density=5e-3, format="csr", rng=rng), 1.7e9 + 1e7 * rng.random((shape[0], 1))
    for X, expected in ((words, []), (sparse.hstack([times, words], "csr"), [0])):
        assert columns_to_rotate(Design(X, 1), np.ones(shape[0])).tolist() == expected


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_long_intercept_column_does_not_slow_the_dual(rng, loss):
    X, y = sparse.random(300, 2000, density=0.005, format="csr", rng=rng) / 2, 1 * (rng.random(300) < 0.2)
    ours = LinearSVC(loss=loss, intercept_scaling=10, max_iter=100, random_state=0).fit(X, y)
    best = peer.LinearSVC(loss=loss, intercept_scaling=10, tol=1e-7, max_iter=100_000).fit(X, y)
    assert svm_objective(ours, X, y) == pytest.approx(svm_objective(best, X, y), rel=1e-5)


def test_the_joint_machine_needs_no_scaling():
    """With two classes it is the hinge at twice the cost, which Newton's method solves."""
    X, y = load_breast_cancer(return_X_y=True)
    joint, hinge = LinearSVC(multi_class="crammer_singer", C=0.5, random_state=0), LinearSVC(loss="hinge")
    assert_allclose(joint.fit(X, y).decision_function(X), hinge.fit(X, y).decision_function(X), atol=0.02)


@pytest.mark.parametrize("params", [{}, {"loss": "hinge"}, {"multi_class": "crammer_singer"}], ids=str)
def test_a_timestamp_beside_text(rng, params):
    words, times = sparse.random(900, 20_000, density=1e-3, format="csr", rng=rng) / 3, rng.normal(size=(900, 1))
    y = (words @ rng.normal(size=(20_000, 3)) + times * [-1, 0, 1] + rng.gumbel(size=(900, 3))).argmax(axis=1)
    far, near = (sparse.hstack([words, unit * (170 + times)], "csr") for unit in (1e7, 100))
    found, limit = (svm_objective(LinearSVC(**params, random_state=0).fit(Z, y), Z, y) for Z in (far, near))
    assert found == pytest.approx(limit, rel=1e-3)
    assert found < svm_objective(LinearSVC(**params, random_state=0).fit(words, y), words, y)


@pytest.mark.parametrize("params", [{}, {"loss": "hinge"}, {"multi_class": "crammer_singer"}], ids=str)
def test_huge_units_give_the_hard_margin(rng, params):
    X, y = class_data(rng, 30, 250, 3)
    found = LinearSVC(**params, random_state=0).fit(1e7 * X, y)
    limit = peer.LinearSVC(**params, C=1e3, fit_intercept=False, random_state=0).fit(X, y)
    assert_allclose(1e7 * found.coef_, limit.coef_, atol=1e-4)


def test_wide_data_that_the_dual_cannot_solve(rng):
    X, y = class_data(rng, 60, 250, 2)
    X[:, 0] = 1e4 * (1 + X[:, 0])
    assert LinearSVC(random_state=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("params", [{}, {"loss": "hinge"}, {"multi_class": "crammer_singer"}], ids=str)
def test_too_few_iterations_warn(rng, params):
    with pytest.warns(ConvergenceWarning):
        assert LinearSVC(max_iter=1, **params).fit(*class_data(rng, 50, 4, 3)).n_iter_ == 1
