import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model as peer
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning

from skmlx._engines.linear.curvature import Blocks, Coupled
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.objective import Objective
from skmlx._math.losses import LOGISTIC, SOFTMAX, SQUARED_HINGE
from skmlx._math.penalties import Penalty
from skmlx.linear_model import LogisticRegression
from tests.reference.linear import class_data, logistic_objective

pytestmark = pytest.mark.filterwarnings("error")


def small_objective(rng, loss, intercept_scale):
    n_outputs = 3 if loss == SOFTMAX else 1
    X, y = class_data(rng, 40, 4, max(n_outputs, 2))
    objective = Objective(Design(X + 2, 1), y * 1.0, rng.random(40), loss, n_outputs, Penalty(0, 0.3), intercept_scale)
    coef = 0.3 * rng.normal(size=(5, n_outputs))
    return objective, coef - coef.mean(axis=1, keepdims=True) * (loss == SOFTMAX)


@pytest.mark.parametrize(("loss", "intercept_scale"), [(LOGISTIC, np.inf), (SQUARED_HINGE, 2.0), (SOFTMAX, np.inf)])
def test_gradients_and_hessians_match_differences(rng, loss, intercept_scale):
    objective, coef = small_objective(rng, loss, intercept_scale)
    point = objective.at(coef)
    differences = optimize.approx_fprime(coef.ravel(), lambda flat: objective.at(flat.reshape(coef.shape)).value)
    assert_allclose(point.gradient.ravel(), differences, rtol=1e-4, atol=1e-5)
    turn = (objective.at((1 + 1e-7) * coef).gradient - point.gradient) / 1e-7
    assert_allclose((Coupled if loss == SOFTMAX else Blocks)(objective, point, np.inf).solve(turn), coef, atol=1e-5)


def violation(model, X, y, weights):
    """The largest breach of the conditions for an optimum, relative to the total weight."""
    errors = (model.predict_proba(X) - (y[:, None] == model.classes_))[:, -len(model.coef_) :] * weights[:, None]
    gradient = (X.T @ errors).T + (1 - model.l1_ratio) / model.C * model.coef_
    l1 = model.l1_ratio / model.C
    breach = np.where(model.coef_, np.abs(gradient + l1 * np.sign(model.coef_)), np.abs(gradient) - l1)
    return max(breach.max(), model.fit_intercept * np.abs(errors.sum(axis=0)).max()) / weights.sum()


@given(
    shape=st.sampled_from([(80, 5), (30, 60), (200, 400)]),
    n_classes=st.sampled_from([2, 3, 6]),
    is_sparse=st.booleans(),
    l1_ratio=st.sampled_from([0.0, 0.5, 1.0]),
    C=st.sampled_from([0.01, 1.0, 30.0]),
    fit_intercept=st.booleans(),
)
def test_the_fit_is_an_optimum(shape, n_classes, is_sparse, l1_ratio, C, fit_intercept):
    rng = np.random.default_rng(shape)
    (X, y), weights = class_data(rng, *shape, n_classes, density=0.2), rng.uniform(0, 2, shape[0])
    X = sparse.csr_array(X) if is_sparse else X
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept).fit(X, y, weights)
    assert violation(model, X, y, weights) < 1e-4


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0.0), (2, 1.0), (5, 0.0), (5, 1.0)])
def test_sampled_hessians_find_rare_columns(rng, n_classes, l1_ratio):
    X, y = class_data(rng, 40_000, 12, n_classes)
    X[:, :3] *= 1e3 * (rng.random((40_000, 3)) < 2e-4)
    model, best = (LogisticRegression(l1_ratio=l1_ratio, tol=tol).fit(X, y) for tol in (1e-4, 1e-8))
    assert violation(best, X, y, np.ones(len(y))) < 1e-6
    assert logistic_objective(model, X, y) <= logistic_objective(best, X, y) * (1 + 1e-7)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_unscaled_data_reaches_the_optimum_by_default(load):
    X, y = load(return_X_y=True)
    X, y = X[:600], y[:600]
    best = peer.LogisticRegression(solver="newton-cholesky", tol=1e-9).fit(X, y)
    assert logistic_objective(LogisticRegression().fit(X, y), X, y) <= logistic_objective(best, X, y) * (1 + 1e-7)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_timestamp_is_like_any_column(rng, l1_ratio, n_classes, container):
    X, y = class_data(rng, 200, 3, n_classes)
    X[:, 0] = np.round(1e3 * X[:, 0])
    plain, shifted = (LogisticRegression(l1_ratio=l1_ratio).fit(container(X + at), y) for at in (0, [1.7e9, 0, 0]))
    assert_allclose(shifted.coef_, plain.coef_, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("params", [{"solver": "liblinear"}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_far_columns_that_no_intercept_centres(rng, params, l1_ratio):
    """Far from zero, the limit is reached: a common offset pins the slopes' sum."""
    X, y = class_data(rng, 200, 4, 2)
    far, near = (LogisticRegression(**params, l1_ratio=l1_ratio).fit(X + offset, y) for offset in (1.7e9, 1e4))
    assert_allclose(far.predict_proba(X + 1.7e9), near.predict_proba(X + 1e4), atol=1e-3)
    assert far.set_params(warm_start=True).fit(X + 1.7e9, y).n_iter_ <= 2


@pytest.mark.parametrize("solver", ["liblinear", "saga"])
def test_an_l1_fit_finds_the_difference_of_two_timestamps(rng, solver):
    (X, y), starts = class_data(rng, 200, 2, 2), rng.normal(1.7e9, 1e7, 200)
    times = np.c_[X[:, 0], starts, starts + 100 * X[:, 1]]
    found, plain = (LogisticRegression(solver=solver, l1_ratio=1).fit(Z, y) for Z in (times, X))
    assert logistic_objective(found, times, y) < logistic_objective(plain, X, y)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_liblinear_penalises_the_intercept(rng, l1_ratio):
    X, y = class_data(rng, 60, 4, 2)
    params = {"solver": "liblinear", "l1_ratio": l1_ratio, "intercept_scaling": 0.7, "tol": 1e-9, "max_iter": 1000}
    ours, theirs = (kind(**params).fit(X + 1, y) for kind in (LogisticRegression, peer.LogisticRegression))
    assert_allclose(np.append(ours.coef_, ours.intercept_), np.append(theirs.coef_, theirs.intercept_), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_classes_without_a_penalty(n_classes):
    y = np.arange(60) % n_classes
    X = np.c_[y + np.linspace(0, 0.5, 60), y, np.full(60, 0.1)]
    assert LogisticRegression(penalty=None).fit(X, y).score(X, y) == 1


def test_too_few_iterations_warn(rng):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LogisticRegression(max_iter=1).fit(*class_data(rng, 50, 4, 2))


def test_log_probabilities_stay_finite():
    model = LogisticRegression().fit([[0.0], [1.0]], [0, 1])
    assert model.predict_log_proba([[1e5]])[0, 0] == pytest.approx(-model.decision_function([[1e5]])[0])


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_rare_words_under_a_weak_l1_penalty(rng, share):
    X = sparse.random(1500, 3000, density=3e-3, format="csr", rng=rng)
    y = (scores := X @ rng.normal(size=3000)) < np.quantile(scores, share)
    params = {"solver": "liblinear", "l1_ratio": 1, "C": 10}
    ours, theirs = LogisticRegression(**params).fit(X, y), peer.LogisticRegression(**params, tol=1e-6).fit(X, y)
    assert logistic_objective(ours, X, 1 * y) <= logistic_objective(theirs, X, 1 * y) * (1 + 1e-8)
