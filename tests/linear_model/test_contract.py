"""What every linear estimator promises."""

import inspect
import tracemalloc

import numpy as np
import pytest
import sklearn.linear_model
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from skmlx import linear_model
from skmlx.svm import LinearSVC
from tests.reference.linear import class_data, regression_data
from tests.support import saved_copies

KINDS = [*(getattr(linear_model, name) for name in linear_model.__all__), LinearSVC]
STOCHASTIC = (linear_model.SGDClassifier, linear_model.SGDRegressor, linear_model.Perceptron)

every_kind = pytest.mark.parametrize("kind", KINDS)


def make(kind):
    model = kind()
    quick = {"random_state": 0, "alphas": 4, "eps": 0.05} if "Ridge" not in kind.__name__ else {}
    quick |= {"alpha": 0.05} if issubclass(kind, linear_model.ElasticNet) else {}
    return model.set_params(**{name: value for name, value in quick.items() if name in model.get_params()})


def data_for(model, rng, *shape):
    return class_data(rng, *shape, 3, density=0.6) if is_classifier(model) else regression_data(rng, *shape, 0.6)


@every_kind
def test_the_namesake_has_nothing_that_we_lack(kind):
    namesake = getattr(sklearn.svm if kind is LinearSVC else sklearn.linear_model, kind.__name__)
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(k).parameters.values()] for k in (kind, namesake)
    )
    assert ours[: len(theirs)] == theirs
    assert not {name for name in dir(namesake) if name[0] != "_"} - {*dir(kind), "loss_functions"}


@every_kind
def test_float32_is_solved_in_float64(rng, kind):
    X, y = data_for(model := make(kind), rng, 120, 7)
    X = (X + 1e3 * (kind not in STOCHASTIC)).astype(np.float32)
    assert_allclose(clone(model).fit(X, y).coef_, model.fit(X.astype(float), y).coef_, rtol=1e-5, atol=1e-6)


@every_kind
@pytest.mark.parametrize("shape", [(9000, 30), (30, 700)])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_one_bad_entry_is_found(rng, kind, shape, container):
    X, y = data_for(model := make(kind), rng, *shape)
    model.fit(X[:30], y[:30])
    X[-2, -1], weights = np.inf, np.arange(len(y)) != len(y) - 2
    with pytest.raises(ValueError, match="infinity"):
        model.predict(container(X))
    with pytest.raises(ValueError, match="infinity"):
        model.fit(container(X), y, sample_weight=weights)


@every_kind
def test_a_tall_matrix_is_not_copied(rng, kind):
    X, y = data_for(model := make(kind).set_params(n_jobs=1), rng, 30_000, 100)
    y = y > 0 if is_classifier(model) else y
    model.fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "verbose" in kind().get_params()])
def test_a_progress_bar_changes_nothing(rng, kind):
    X, y = data_for(model := make(kind), rng, 60, 4)
    assert_array_equal(clone(model).set_params(verbose=1).fit(X, y).coef_, model.fit(X, y).coef_)


def test_coefficients_set_by_hand_are_checked():
    model = linear_model.LinearRegression()
    model.coef_, model.intercept_ = np.array([1.0, 2.0]), 3.0
    assert model.predict([[1, 1]]) == [6]
    with pytest.raises(ValueError, match="coef_ has shape"):
        model.predict(np.ones((100_000, 3)))


@every_kind
def test_saved_models_predict_the_same(rng, kind, tmp_path):
    X, y = data_for(model := make(kind), rng, 60, 4)
    for copy in saved_copies(model.fit(X, y), tmp_path):
        assert_array_equal(copy.predict(X), model.predict(X))
        assert {name for name in dir(model) if name.endswith("_") and hasattr(model, name)} <= set(dir(copy))
        if kind in STOCHASTIC:
            assert copy.partial_fit(X, y).t_ > model.t_


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not is_classifier(kind())])
def test_targets_too_large_to_square_are_refused(rng, kind):
    X, y = regression_data(rng, 60, 4)
    with pytest.raises(ValueError, match="overflow"):
        make(kind).fit(X, 1e200 * y)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind().get_params().get("max_iter")])
def test_a_warning_points_at_the_caller(rng, kind):
    X, y = data_for(model := make(kind), rng, 60, 20)
    with pytest.warns(ConvergenceWarning) as caught:
        model.set_params(max_iter=1, tol=1e-12).fit(X, y)
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(("n_rows", "n_targets"), [(1, 1), (2, 3), (30_000, 1)])
def test_sparse_rows_are_scored_as_they_are_stored(rng, n_rows, n_targets, index_type):
    model = linear_model.Ridge().fit(rng.normal(size=(9, 40)), rng.normal(size=(9, n_targets)).squeeze())
    indptr = np.append(0, rng.integers(1, 15, n_rows).cumsum()).astype(index_type)
    indices = rng.integers(40, size=indptr[-1]).astype(index_type)  # unsorted, and with duplicates
    X = sparse.csr_array((rng.normal(size=len(indices)), indices, indptr), (n_rows, 40))
    assert_allclose(model.predict(X), X.toarray() @ model.coef_.T + model.intercept_, atol=1e-12)
    for array, fault in ((X.indices, 40), (X.indices, -1), (X.indptr, len(indices) + 1), (X.data, np.nan)):
        sound, array[-1] = array[-1], fault
        with pytest.raises(ValueError, match=r"malformed|NaN"):
            model.predict(X)
        array[-1] = sound


@pytest.mark.parametrize("order", "CF")
def test_a_zero_coefficient_hides_no_bad_entry(rng, order):
    X, y = regression_data(rng, 20_001, 17)
    X, model = np.array(X, order=order), linear_model.Lasso(0.1).fit(X, y)
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_, atol=1e-12)
    X[-1, np.flatnonzero(model.coef_ == 0)[0]] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(X)


@pytest.mark.parametrize("n_classes", [2, 5, 20])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, np.float32, lambda X: X[::-1]])
def test_large_batches_agree_with_numpy(rng, n_classes, layout):
    model = linear_model.LogisticRegression().fit(rng.normal(size=(200, 9)), np.arange(200) % n_classes)
    X = layout(30 * rng.normal(size=(40_001, 9)))
    scores = X @ model.coef_.T + model.intercept_
    scores = np.c_[0 * scores, scores] if n_classes == 2 else scores
    assert_array_equal(model.predict(X), scores.argmax(axis=1))
    assert_allclose(model.predict_proba(X), special.softmax(scores, axis=1), rtol=1e-11)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X)
