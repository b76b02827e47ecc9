import tracemalloc

import numpy as np
import pytest
import sklearn.kernel_ridge
from scipy import sparse

from skmlx.kernel_ridge import KernelRidge
from tests.support import saved_copies


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid", "laplacian", "cosine"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_scikit_learns_solution(kernel, is_sparse, rng):
    X = sparse.random_array((600, 90), density=0.1, rng=rng, format="csr") if is_sparse else rng.normal(size=(600, 5))
    X = sparse.csr_array(X.toarray()) if is_sparse else X
    y, weights, params = rng.normal(size=(600, 3)), rng.integers(0, 3, 600), dict(kernel=kernel, gamma=0.02, degree=2)
    ours, theirs = (
        model([9, 20, 9], **params).fit(X, y, weights) for model in (KernelRidge, sklearn.kernel_ridge.KernelRidge)
    )
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-10)
    np.testing.assert_allclose(ours.predict(X / 2), theirs.predict(X / 2), atol=1e-9)


def test_an_indefinite_kernel_is_still_solved(rng):
    K, y = rng.normal(size=(30, 30)), rng.normal(size=30)
    with pytest.warns(UserWarning, match="not positive definite"):
        model = KernelRidge(kernel="precomputed").fit(K + K.T, y)
    np.testing.assert_allclose(model.dual_coef_, np.linalg.solve(K + K.T + np.eye(30), y))


def test_one_matrix_at_the_peak(rng):
    X, model = rng.normal(size=(1500, 3)), KernelRidge([1, 2, 2], kernel="rbf", n_jobs=1)
    model.fit(X[:9], X[:9])
    tracemalloc.start()
    model.fit(X, X, np.abs(X[:, 0]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1 < peak / (8 * 1500**2) < 1.2


def test_only_a_linear_kernel_takes_a_million_rows():
    X = np.linspace(0, 1, 10**6)[:, None]
    assert KernelRidge().fit(X, 3 * X[:, 0]).predict([[1]]) == pytest.approx(3, rel=1e-4)
    with pytest.raises(ValueError, match=r"1,000,000 rows needs 7,450\.6 GiB"):
        KernelRidge(kernel="rbf").fit(X, X[:, 0])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_saved_models(kernel, tmp_path, rng):
    X = rng.normal(size=(40, 3))
    model = KernelRidge(kernel=kernel).fit(X, X[:, 0])
    predicted = model.predict(X)
    for copy in saved_copies(model, tmp_path):
        assert (copy.predict(X) == predicted).all()


def test_a_prediction_that_overflows_is_refused(rng):
    model = KernelRidge(kernel="poly").fit(rng.normal(size=(30, 2)), rng.normal(size=30))
    with pytest.raises(ValueError, match="overflow"):
        model.predict([[1e120, 1e120]])
