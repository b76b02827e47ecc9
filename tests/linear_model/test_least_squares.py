import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model as peer
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skmlx.linear_model import LinearRegression, Ridge, RidgeClassifier, RidgeCV
from tests.reference.linear import class_data, regression_data, ridge
from tests.support import data_file


def test_nist_sets_to_seven_digits():
    digits = {}
    for name, case in json.loads(data_file("nist_strd_linear.json").read_text()).items():
        X = np.hstack([np.array(case["X"]) ** power for power in range(1, case["degree"] + 1)])
        model = LinearRegression(fit_intercept=case["fit_intercept"]).fit(X, case["y"])
        found = np.append([model.intercept_] * case["fit_intercept"], model.coef_)
        digits[name] = -np.log10(np.abs(found / case["certified_coef"] - 1).max() + 1e-16)
    assert len(digits) == 11
    assert min(digits.values()) >= 7, digits


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_polynomial_with_exact_answer(container):
    X = np.arange(21.0)[:, None] ** np.arange(1, 10)
    model = LinearRegression().fit(container(X), 1 + X.sum(axis=1))
    assert_allclose(np.append(model.coef_, model.intercept_), 1, rtol=1e-10)


@given(
    st.integers(2, 30),
    st.integers(1, 30),
    st.sampled_from([0.0, 1e-3, 5.0]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_matches_the_shortest_solution(n_rows, n_columns, alpha, fit_intercept, is_dependent, is_sparse):
    rng = np.random.default_rng([n_rows, n_columns])
    X, y = regression_data(rng, n_rows, n_columns)
    if is_dependent:
        X = np.column_stack([X, 3 * X[:, 0] - X[:, -1], np.full(n_rows, 0.1)])
    weights = np.append([1, 2], rng.integers(0, 4, n_rows - 2))
    model = Ridge(alpha, fit_intercept=fit_intercept).fit(sparse.csr_array(X) if is_sparse else X, y, weights)
    assert_allclose(
        np.append(model.coef_, model.intercept_), np.append(*ridge(X, y, alpha, weights, fit_intercept)), atol=1e-7
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_units_and_offsets_do_not_matter(rng, container):
    X = np.c_[rng.normal(5e6, 1e6, 200), rng.uniform(0, 0.2, 200), 1.7e9 + rng.integers(0, 60, 200)]
    assert LinearRegression().fit(container(X), (X - X[0]) @ [1e-6, 50, 2]).coef_ == pytest.approx([1e-6, 50, 2])


def test_repeated_large_columns_leave_a_small_one_alone(rng):
    large, small = rng.normal(size=(2, 100))
    X = np.c_[1e9 * large, 3e9 * large, 1e-9 * small]
    model = LinearRegression().fit(X, large + small)
    assert model.rank_ == 2
    assert_allclose(model.predict(X), large + small, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_is_not_mistaken_for_signal(rng, dtype):
    celsius = rng.normal(15, 5, 500)
    model = LinearRegression().fit(np.c_[celsius, celsius + 273.15].astype(dtype), celsius + rng.normal(size=500))
    assert model.rank_ == 1
    assert_allclose(model.coef_, 0.5, atol=0.02)


@pytest.mark.parametrize("closeness", [1.0, 1e-3], ids=["well conditioned", "badly conditioned"])
def test_large_float32_problems_keep_float32_accuracy(rng, closeness):
    X, y = regression_data(rng, 60_000, 20)
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    X = (X + 10).astype(np.float32)
    exact = ridge(X.astype(float), y, 0.0, np.ones(len(y)))[0]
    assert_allclose(LinearRegression().fit(X, y).coef_, exact, atol=2e-6 * np.abs(exact).max())


def test_weight_on_rows_unlike_the_others(rng):
    X, y = regression_data(rng, 300, 2)
    X[:20] += 1e9
    weighted = LinearRegression().fit(X, y, np.arange(300) < 20)
    assert_allclose(weighted.coef_, LinearRegression().fit(X[:20], y[:20]).coef_, rtol=1e-9)


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_rank_and_singular_values(rng, shape):
    X, y = regression_data(rng, *shape)
    ours, theirs = LinearRegression().fit(X, y), peer.LinearRegression().fit(X, y)
    assert ours.rank_ == theirs.rank_
    assert_allclose(ours.singular_, theirs.singular_, atol=1e-10)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_values_that_cannot_be_squared_are_refused(rng, scale):
    X, y = regression_data(rng, 20, 2)
    with pytest.raises(ValueError, match="Rescale"):
        LinearRegression().fit(X * scale, y)


@pytest.mark.parametrize("shape", [(3000, 1500), (1500, 3000)])
@pytest.mark.parametrize("model", [Ridge(tol=1e-9), Ridge(tol=1e-7, positive=True)], ids=str)
def test_large_sparse_problems_reach_the_optimum(rng, shape, model):
    X, y = sparse.random_array(shape, density=0.004, rng=rng, format="csr"), rng.normal(size=shape[0])
    weights = rng.random(shape[0])
    residual = weights * (y - model.fit(X, y, weights).predict(X))
    descent = X.T @ residual - model.coef_
    assert model.n_iter_ > 1
    assert abs(residual.sum()) < 1e-8
    assert_allclose(descent.clip(np.where(model.positive & (model.coef_ == 0), 0, -np.inf)), 0, atol=1e-4)


def test_large_sparse_least_squares_keeps_a_small_column(rng):
    indicators = sparse.eye_array(1500, format="csr")[rng.integers(1500, size=6000)]
    X = sparse.hstack([indicators, np.c_[rng.normal(5e6, 1e6, 6000), rng.uniform(0, 0.2, 6000)]], format="csr")
    assert LinearRegression().fit(X, X[:, -2:] @ [1e-6, 50]).coef_[-2:] == pytest.approx([1e-6, 50], rel=1e-4)


def test_too_few_iterations_warn(rng):
    with pytest.warns(ConvergenceWarning):
        assert Ridge(solver="lsqr", max_iter=2).fit(*regression_data(rng, 50, 10)).n_iter_ == [2]


@pytest.mark.parametrize("shape", [(30, 5), (12, 40)])
@pytest.mark.parametrize(("gcv_mode", "fit_intercept"), [("svd", True), ("eigen", True), (None, False)])
def test_leave_one_out_is_what_refitting_gives(rng, shape, gcv_mode, fit_intercept):
    (X, y), weights = regression_data(rng, *shape), rng.uniform(0.5, 2, shape[0])
    model = RidgeCV([0.1, 7.0], fit_intercept=fit_intercept, gcv_mode=gcv_mode, store_cv_results=True).fit(
        X, y, weights
    )
    for row, a in np.ndindex(model.cv_results_.shape):
        coef, intercept = ridge(X, y, model.alphas[a], weights * (np.arange(len(y)) != row), fit_intercept)
        assert model.cv_results_[row, a] == pytest.approx(weights[row] * (X[row] @ coef + intercept - y[row]) ** 2)


@pytest.mark.parametrize("params", [{}, {"cv": 3}, {"scoring": "r2", "alpha_per_target": True}])
def test_ridge_cv_agrees_with_scikit_learn(rng, params):
    X, y = regression_data(rng, 60, 12)
    data = X, np.c_[y, rng.normal(size=60)], rng.uniform(0.5, 2, 60)
    ours, theirs = (kind(np.logspace(-2, 3, 9), **params).fit(*data) for kind in (RidgeCV, peer.RidgeCV))
    for name in ("alpha_", "best_score_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), strict=True)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classifier_agrees_with_scikit_learn(rng, n_classes):
    data = class_data(rng, 100, 6, n_classes)
    ours, theirs = (kind(class_weight="balanced").fit(*data) for kind in (RidgeClassifier, peer.RidgeClassifier))
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, strict=True)


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_balanced_classes_count_the_rows_that_have_weight(rng, is_multilabel):
    X, weights = rng.normal(size=(60, 3)), rng.integers(4, size=60)
    y, kept = (X[:, :2] > 0.5).astype(int) if is_multilabel else np.digitize(X[:, 0], [0, 1]), weights > 0
    ours = RidgeClassifier(class_weight="balanced").fit(X, y, weights)
    theirs = peer.RidgeClassifier(class_weight="balanced").fit(X[kept], y[kept], weights[kept])
    assert_allclose(ours.coef_, theirs.coef_)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_an_iterative_solve_takes_targets_in_any_unit(rng, unit):
    X, y = regression_data(rng, 60, 5)
    found = Ridge(solver="sparse_cg", max_iter=100, tol=1e-10).fit(X, unit * y)
    assert_allclose(found.coef_ / unit, peer.Ridge().fit(X, y).coef_, rtol=1e-6)


def test_a_scorer_without_weights_still_chooses_alpha(rng):
    (X, y), weights = regression_data(rng, 60, 5), rng.uniform(1, 3, 60)
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        ours, theirs = (kind(cv=3, scoring="neg_max_error").fit(X, y, weights) for kind in (RidgeCV, peer.RidgeCV))
    assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_])


def test_leave_one_out_on_wide_sparse_rows_beside_a_timestamp(rng):
    X = np.c_[1.7e9 + rng.uniform(0, 3e7, 20), rng.normal(size=(20, 60)) * (rng.random((20, 60)) < 0.3)]
    y = X[:, 1:].sum(axis=1)
    errors = [
        (peer.Ridge(solver="svd").fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0] - y[i]) ** 2
        for i in range(20)
    ]
    found = RidgeCV([1.0], store_cv_results=True).fit(sparse.csr_array(X), y)
    assert_allclose(found.cv_results_[:, 0], errors, rtol=1e-4)


def test_wide_sparse_rows_are_interpolated_beside_a_timestamp(rng):
    words, times = sparse.random(100, 20_000, density=1e-3, format="csr", rng=rng), rng.uniform(0, 3e7, (100, 1))
    X, y = sparse.hstack([words, 1.7e9 + times], format="csr"), times[:, 0] / 1e7 + rng.normal(size=100)
    assert_allclose(LinearRegression().fit(X, y).predict(X), y, atol=1e-4)


@pytest.mark.parametrize("model", [Ridge(), RidgeCV(), RidgeCV(np.logspace(-1, 3, 9))], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_timestamps_beside_a_very_wide_sparse_matrix(rng, model, fit_intercept):
    words, times = sparse.random(100, 170_000, density=3e-5, format="csr", rng=rng), rng.uniform(0, 3e7, (100, 1))
    X = sparse.hstack([words, 1.7e9 + times, 1.7e9 + times + rng.normal(0, 60, times.shape)], format="csr")
    y, weights = times[:, 0] / 1e7 + rng.normal(size=100), rng.integers(1, 4, 100)
    dense = X[:, np.unique(X.indices)].toarray()
    found, expected = (clone(model).set_params(fit_intercept=fit_intercept).fit(Z, y, weights) for Z in (X, dense))
    assert_allclose(found.predict(X), expected.predict(dense), atol=1e-6)
    assert getattr(found, "best_score_", 0) == pytest.approx(getattr(expected, "best_score_", 0))
