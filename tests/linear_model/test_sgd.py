import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model as peer
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer

from skmlx._engines.linear import staging
from skmlx.linear_model import Perceptron, SGDClassifier, SGDRegressor
from tests.reference.linear import class_data, regression_data, softmax_descent
from tests.support import real_table

pytestmark = pytest.mark.filterwarnings("error", "ignore:Maximum number of iteration")

REGRESSION_LOSSES = ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]
rules = st.fixed_dictionaries(
    {
        "penalty": st.sampled_from([None, "l2", "l1", "elasticnet"]),
        "learning_rate": st.sampled_from(["constant", "invscaling", "adaptive"]),
        "average": st.sampled_from([False, True, 70]),
        "fit_intercept": st.booleans(),
        "tol": st.sampled_from([None, 1e-3]),
        "alpha": st.just(0.01),
        "max_iter": st.just(25),
        "shuffle": st.just(False),
    }
)


def assert_same_weights(ours, theirs):
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.t_ == theirs.t_
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-7, atol=1e-10, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-7, atol=1e-10, strict=True)


@settings(max_examples=120)
@given(
    rules,
    st.sampled_from(["hinge", "squared_hinge", "perceptron", "log_loss", "modified_huber", *REGRESSION_LOSSES]),
    st.sampled_from([2, 4]),
    st.sampled_from([None, "balanced", {0: 0.5}]),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_classifier_agrees_with_scikit_learn(params, loss, n_classes, class_weight, container):
    rng = np.random.default_rng(n_classes)
    (X, y), weights = class_data(rng, 70, 6, n_classes, density=0.7), rng.integers(0, 3, 70)
    ours, theirs = (kind(loss, class_weight=class_weight, **params) for kind in (SGDClassifier, peer.SGDClassifier))
    kept = weights > 0
    ours.fit(container(X), y, sample_weight=weights)
    assert_same_weights(ours, theirs.fit(X[kept], y[kept], sample_weight=weights[kept]))


@given(rules, st.sampled_from(REGRESSION_LOSSES))
def test_regressor_agrees_with_scikit_learn(params, loss):
    data = regression_data(np.random.default_rng(0), 50, 6)
    assert_same_weights(*(kind(loss, **params).fit(*data) for kind in (SGDRegressor, peer.SGDRegressor)))


@pytest.mark.parametrize("learning_rate", ["optimal", "pa1", "pa2"])
@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet"])
@pytest.mark.parametrize("average", [False, True])
def test_wide_sparse_rows_agree_with_the_dense_fit(rng, learning_rate, penalty, average):
    X, y = class_data(rng, 100, 600, 3, density=0.02)
    params = {"learning_rate": learning_rate, "penalty": penalty, "average": average, "alpha": 0.01, "eta0": 0.3}
    params |= {"shuffle": False, "tol": None, "max_iter": 6}
    assert_same_weights(SGDClassifier(**params).fit(sparse.csr_array(X), y), peer.SGDClassifier(**params).fit(X, y))


def test_perceptron_agrees_with_scikit_learn(rng):
    data = class_data(rng, 100, 5, 3)
    assert_same_weights(*(kind(shuffle=False).fit(*data) for kind in (Perceptron, peer.Perceptron)))


@pytest.mark.parametrize("average", [False, 30])
def test_partial_fits_add_up_to_an_epoch(rng, average):
    X, y = class_data(rng, 90, 5, 3)
    whole, parts = (SGDClassifier(average=average, shuffle=False, max_iter=1, tol=None) for _ in range(2))
    for first in range(0, 90, 20):
        parts.partial_fit(X[first : first + 20], y[first : first + 20], classes=[0, 1, 2])
    assert_same_weights(parts, whole.fit(X, y))


@pytest.mark.parametrize("batch_size", [1, 16, None])
def test_softmax_in_batches(rng, batch_size):
    X, y = class_data(rng, 70, 5, 4)
    params = {"learning_rate": "constant", "eta0": 0.1, "alpha": 0.01, "shuffle": False, "max_iter": 8, "tol": None}
    model = SGDClassifier("multinomial", batch_size=batch_size, **params).fit(X, y)
    coef, intercept = softmax_descent(X, y, 0.1, 0.01, batch_size or 70, 8)
    assert_allclose(model.coef_, coef)
    assert_allclose(model.intercept_, intercept)
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert len(model.loss_curve_) == 8
    assert model.loss_curve_[-1] < model.loss_curve_[0]


@pytest.mark.parametrize("params", [{}, {"penalty": "elasticnet", "batch_size": 3, "average": True}], ids=str)
def test_rows_fetched_by_other_threads_give_the_same_model(rng, monkeypatch, params):
    monkeypatch.setattr(staging, "_STAGE_ENTRIES", 3000)
    X, y = class_data(rng, 2001, 700, 2, density=0.02)
    X = sparse.csr_array(X)
    one, two = (SGDClassifier(**params, max_iter=3, random_state=0, n_jobs=n).fit(X, y) for n in (1, 2))
    assert (one.coef_ == two.coef_).all()
    assert one.loss_curve_ == two.loss_curve_


def test_full_gradient_descent_finds_the_ridge_solution(rng):
    X, y = regression_data(rng, 60, 4)
    model = SGDRegressor(batch_size=None, learning_rate="constant", eta0=0.3, alpha=0.1, max_iter=200, tol=None)
    assert_allclose(model.fit(X, y).coef_, peer.Ridge(0.1 * 60).fit(X, y).coef_)
    assert model.loss_curve_[0] == pytest.approx(np.mean(y**2) / 2)


def test_the_damped_intercept_follows_the_data_and_not_the_container(rng):
    X, y = class_data(rng, 200, 500, 3, density=0.01)
    dense, stored = (SGDClassifier(random_state=0).fit(container(X), y) for container in (np.asarray, sparse.csr_array))
    assert_same_weights(dense, stored)


def test_the_intercept_is_learnt_from_sparse_input(rng):
    X, y = regression_data(rng, 400, 300, density=0.02)
    assert SGDRegressor(random_state=0).fit(sparse.csr_array(X), y + 100).intercept_ == pytest.approx(103, abs=1)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("n_rows", [1, 200])
def test_divergence_warns_and_restarts(rng, method, n_rows):
    X = 300 * rng.normal(size=(n_rows, 3))
    y, model = X @ [1.0, 2.0, 3.0], SGDRegressor(random_state=0)
    with pytest.warns(ConvergenceWarning, match="learning rate.*Scaling"):
        getattr(model, method)(X, y)
    assert_allclose(model.partial_fit(X, y).predict(X), y, atol=5)


def test_weights_too_large_for_float32_come_in_float64():
    X, y = np.float32([[1], [2]]), [1e100, 1e100]
    expected = SGDRegressor(max_iter=5, tol=None, shuffle=False).fit(X.astype(float), y).coef_
    assert_allclose(SGDRegressor(max_iter=5, tol=None, shuffle=False).fit(X, y).coef_, expected)


@pytest.mark.parametrize("params", [{}, {"loss": "log_loss", "average": 50}, {"learning_rate": "adaptive"}], ids=str)
def test_interleaved_classes_take_the_steps_of_dense_ones(rng, params):
    X, y = class_data(rng, 2000, 60, 11, density=0.2)
    params = params | {"shuffle": False, "alpha": 1e-2, "eta0": 0.01, "tol": 1e-2}
    theirs = peer.SGDClassifier(**params).fit(X, y)
    one, three = (SGDClassifier(**params, n_jobs=n).fit(sparse.csr_array(X), y) for n in (1, 3))
    assert (one.coef_ == three.coef_).all()
    assert one.loss_curve_ == three.loss_curve_
    assert one.n_iter_ == theirs.n_iter_
    assert_allclose(one.coef_, theirs.coef_, atol=1e-8)


def test_early_stopping_watches_held_out_rows(rng):
    X, y = class_data(rng, 600, 5, 3)
    model = SGDClassifier("multinomial", early_stopping=True, tol=1.0, n_iter_no_change=3, random_state=0).fit(X, y)
    assert model.n_iter_ == 4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sms_spam", "banking77"])
@pytest.mark.parametrize(
    "kinds", [(SGDClassifier, peer.SGDClassifier), (Perceptron, peer.Perceptron)], ids=["sgd", "rule"]
)
def test_accuracy_on_tfidf(name, kinds):
    texts, y = real_table(name)
    X, test = TfidfVectorizer().fit_transform(texts.iloc[:, 0]), np.arange(len(y)) % 4 == 0
    ours, theirs = (
        np.mean([kind(random_state=seed).fit(X[~test], y[~test]).score(X[test], y[test]) for seed in range(3)])
        for kind in kinds
    )
    assert ours > theirs - 0.005


@pytest.mark.parametrize("penalty", ["l1", "elasticnet"])
def test_l1_stops_at_the_same_epoch_in_any_container(rng, penalty):
    X = rng.normal(size=(150, 600)) * (rng.random((150, 600)) < 0.01)
    y, padded = X.sum(axis=1) > 0, sparse.csr_array(np.ones(X.shape))
    padded.data[:] = X.ravel()
    for seed in range(5):
        dense, *others = (
            SGDClassifier(penalty=penalty, alpha=3e-3, random_state=seed).fit(held, y)
            for held in (X, sparse.csr_array(X), padded)
        )
        for other in others:
            assert other.n_iter_ == dense.n_iter_
            assert_allclose(other.coef_, dense.coef_, atol=1e-12)
    assert padded.nnz == X.size


def test_a_failed_first_batch_declares_nothing():
    model = SGDClassifier()
    with pytest.raises(ValueError, match="do not exist in the initial classes"):
        model.partial_fit([[0.0], [1.0]], ["a", "c"], classes=["a", "b"])
    assert model.partial_fit([[0.0], [1.0]], ["a", "c"], classes=["a", "c"]).classes_.tolist() == ["a", "c"]
