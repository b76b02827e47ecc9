import numpy as np
import pytest
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import pairwise_kernels

import skmlx.svm
from skmlx.svm import SVC, SVR
from tests.support import saved_copies


def classes(n_rows, n_classes):
    return make_classification(n_rows, 8, n_informative=5, n_classes=n_classes, flip_y=0.1, random_state=0)


def assert_optimal(model, K, y, costs):
    """The Karush-Kuhn-Tucker conditions, from an independent kernel matrix."""
    dual, slack = np.zeros(len(y)), model.tol * (1 + 1e-6)
    dual[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    values = K @ dual + model.intercept_
    if isinstance(model, SVC):
        signs = 2.0 * y - 1
        excess = 1 - signs * values
    else:
        signs = np.where(dual, np.sign(dual), np.sign(y - values))
        excess = signs * (y - values) - model.epsilon
    sizes = signs * dual
    assert abs(dual.sum()) < 1e-9 and (sizes >= 0).all() and (sizes <= costs).all()
    assert (excess[sizes < costs] <= slack).all() and (excess[sizes > 0] >= -slack).all()
    return values


@given(
    st.sampled_from([SVC, SVR]),
    st.sampled_from(["rbf", "linear", "poly", "sigmoid"]),
    st.sampled_from([6, 45, 300, 1100]),
    st.sampled_from([0.01, 1, 5]),
    st.booleans(),
    st.sampled_from([0.5, 200]),
)
def test_optimality_conditions(machine, kernel, n_rows, C, shrinking, cache_size):
    rng = np.random.default_rng(n_rows)
    X, weights = rng.normal(size=(n_rows, 4)).round(1), np.r_[1, 1, rng.integers(0, 3, n_rows - 2)]
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, n_rows)
    y = np.r_[0, 1, y[2:] > 0] if machine is SVC else y
    shape = dict(gamma=0.2, coef0=0.3, degree=3)
    model = machine(kernel=kernel, C=C, shrinking=shrinking, cache_size=cache_size, **shape).fit(X, y, weights)
    values = assert_optimal(model, pairwise_kernels(X, metric=kernel, filter_params=True, **shape), y, C * weights)
    np.testing.assert_allclose(getattr(model, "decision_function", model.predict)(X), values, atol=1e-8)
    assert (X[model.support_] == model.support_vectors_).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_scikit_learns_classifier(kernel, n_classes):
    X, y = classes(400, n_classes)
    params = dict(kernel=kernel, tol=1e-7, class_weight="balanced")
    ours, theirs = SVC(**params).fit(X, y), sklearn.svm.SVC(**params).fit(X, y)
    assert (ours.support_ == theirs.support_).all() and (ours.n_support_ == theirs.n_support_).all()
    for name in ["dual_coef_", "intercept_", *["coef_"] * (kernel == "linear")]:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-3)
    np.testing.assert_allclose(ours.decision_function(X / 2), theirs.decision_function(X / 2), atol=1e-3)
    assert (ours.predict(X / 2) == theirs.predict(X / 2)).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_as_good(n_classes):
    X, y = classes(1200, n_classes)
    ours, theirs = (
        machine(probability=True, random_state=0).fit(X[:600], y[:600]).predict_proba(X[600:])
        for machine in (SVC, sklearn.svm.SVC)
    )
    assert abs(ours - theirs).mean() < 0.015 and log_loss(y[600:], ours) < log_loss(y[600:], theirs) + 0.01


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_sparse_rows_give_the_dense_machine(kernel, rng):
    X = sparse.random_array((600, 300), density=0.03, rng=rng, format="csr")
    X.indices, X.indptr, y = X.indices.astype(np.int64), X.indptr.astype(np.int64), rng.integers(0, 3, 600)
    ours, expected = (SVC(kernel=kernel, tol=1e-9, decision_function_shape="ovo").fit(A, y) for A in (X, X.toarray()))
    for queries in (X, X.toarray()):
        np.testing.assert_allclose(ours.decision_function(queries), expected.decision_function(X.toarray()), atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_far_apart_groups_keep_their_digits(container, rng):
    X, y = np.zeros((200, 70)), rng.normal(size=200)
    X[:, :2] = rng.normal(size=(200, 2)) + 1.7e9 * rng.integers(0, 2, (200, 1))
    model = SVR(gamma=1).fit(container(X), y)
    values = assert_optimal(model, np.exp(-cdist(X, X, "sqeuclidean")), y, np.ones(200))
    np.testing.assert_allclose(model.predict(container(X)), values, atol=1e-10)


@pytest.mark.parametrize(("machine", "C"), [(SVC, 100), (SVR, 1)])
def test_unscaled_features_still_reach_the_optimum(machine, C):
    X, y = load_breast_cancer(return_X_y=True)
    model = machine(kernel="linear", C=C).fit(X, y)
    assert model.fit_status_ == 0 and model.n_iter_ < 5 * 10**6
    assert_optimal(model, X @ X.T, y, np.full(len(y), C))


@pytest.mark.parametrize("machine", ["SVC", "SVR"])
@pytest.mark.parametrize(("n_words", "container"), [(3, np.asarray), (400, sparse.csr_array)])
def test_a_timestamp_under_the_linear_kernel(machine, n_words, container, rng, tmp_path):
    """The limit is a column with no penalty, which one of moderate length nearly is."""
    words, times = rng.normal(size=(90, n_words)) * (rng.random((90, n_words)) < 2 / n_words), rng.normal(size=90)
    y = np.digitize(words.sum(axis=1) + times + rng.normal(size=90), [-1, 1])
    far, near = container(np.c_[words, 1.7e9 + 1e7 * times]), np.c_[words, 50 * times]
    options = dict(kernel="linear", tol=1e-5) | (dict(decision_function_shape="ovo") if machine == "SVC" else {})
    ours = getattr(skmlx.svm, machine)(**options).fit(far, y)
    limit = getattr(sklearn.svm, machine)(**options).fit(near, y)
    for model in (ours, *saved_copies(ours, tmp_path)):
        method = "decision_function" if machine == "SVC" else "predict"
        np.testing.assert_allclose(getattr(model, method)(far), getattr(limit, method)(near), atol=0.01)
    assert ours.fit_status_ == 0


def test_an_offset_does_not_round_the_slopes(rng):
    X = rng.normal(size=(200, 3)) * [3000, 1, 1]
    y, offset = rng.normal(size=200) < X @ [1e-3, 1, 1], [1.7e9, 0, 0]
    far, near = (SVC(kernel="linear", tol=1e-5).fit(Z, y).decision_function(Z) for Z in (X + offset, X))
    np.testing.assert_allclose(far, near, atol=1e-3)


def test_a_rare_column_beside_a_timestamp(rng):
    """The few rows that choose the axes do not see the flag set."""
    flag, others = np.isin(np.arange(600), [7, 11, 13]), rng.normal(size=(600, 4))
    X = np.c_[flag, np.zeros((600, 4)), others[:, 1:], 1.7e9 + 1e7 * others[:, 0]]
    assert SVR(kernel="linear").fit(X, others[:, 0] + 2 * flag).coef_[0, 0] == pytest.approx(2, abs=0.25)


def test_probabilities_beside_a_timestamp():
    X, y = classes(150, 2)
    far, near = (np.c_[X[:, :-1], column] for column in (1.7e9 + 1e7 * X[:, -1], 50 * X[:, -1]))
    found, limit = (
        SVC(kernel="linear", probability=True, random_state=0).fit(Z, y).predict_proba(Z) for Z in (far, near)
    )
    np.testing.assert_allclose(found, limit, atol=0.01)


def test_a_hard_margin_keeps_its_dual_coefficients():
    X, y = load_digits(n_class=2, return_X_y=True)
    model = SVC(kernel="linear", C=1e9).fit(X, y)
    assert_optimal(model, X @ X.T, y, np.full(len(y), 1e9))


@pytest.mark.parametrize("params", [dict(kernel="poly", gamma=1), dict(kernel="linear", C=np.inf)])
def test_a_stall_ends_with_its_cause(params, rng):
    with pytest.warns(ConvergenceWarning, match="stalled.*Unscaled features"):
        model = SVC(**params).fit(rng.normal(1000, 1, (20, 2)), np.arange(20) % 2)
    assert model.fit_status_ == 1


def test_the_farthest_rows_get_the_intercept():
    model = SVR().fit(*classes(40, 2))
    assert (model.predict(np.tile([1e308, -1e308], (3, 4))) == model.intercept_).all()


def test_a_weightless_class_is_gone():
    X, y = classes(90, 3)
    weighted, smaller = SVC().fit(X, y, y != 1), SVC().fit(X[y != 1], y[y != 1])
    assert weighted.classes_.tolist() == [0, 2]
    np.testing.assert_allclose(weighted.decision_function(X), smaller.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_thread_count_changes_nothing(n_classes):
    X, y = classes(2000, n_classes)
    one, three = (SVC(n_jobs=n).fit(X, y).decision_function(X) for n in (1, 3))
    assert (one == three).all()


@pytest.mark.parametrize("model", [SVC(), SVC(probability=True), SVR(), SVR(kernel="precomputed")], ids=repr)
def test_saved_models(model, tmp_path):
    X, y = classes(60, 3)
    X = X @ X.T if model.kernel == "precomputed" else X
    predicted = model.fit(X, y).predict(X)
    for copy in saved_copies(model, tmp_path):
        assert (copy.predict(X) == predicted).all()


def test_an_offset_in_the_targets_costs_no_digits_without_a_tube(rng):
    X, y = rng.normal(size=(80, 3)), rng.integers(-8, 8, 80) / 4
    near, far = (SVR(epsilon=0, tol=1e-7).fit(X, y + offset) for offset in (0, 2.0**40))
    np.testing.assert_allclose(far.dual_coef_, near.dual_coef_, atol=1e-9)
