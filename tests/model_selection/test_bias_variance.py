import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline

from skmlx.model_selection import bias_variance_decomposition


def test_the_mean_has_the_textbook_variance(rng):
    X, y, y_test = np.zeros((20, 1)), rng.normal(size=20), rng.normal(size=20)
    result = bias_variance_decomposition(DummyRegressor(), X, y, X, y_test, n_rounds=1500, random_state=0)
    assert result.variance == pytest.approx(y.var() / 20, rel=0.12)
    assert result.bias == pytest.approx(np.mean((y_test - y.mean()) ** 2), rel=0.02)
    assert result.expected_loss == pytest.approx(result.bias + result.variance)


def test_random_guesses_under_zero_one_loss():
    X, y = pd.DataFrame({"x": range(100)}), pd.Series(["no"] * 80 + ["yes"] * 20)
    model = make_pipeline(DummyClassifier(strategy="stratified"))
    first, again = (bias_variance_decomposition(model, X, y, X, y, loss="zero_one", random_state=0) for _ in range(2))
    assert first == again == pytest.approx((0.32, 0.2, 0.2), abs=0.02)


def test_bad_input_is_explained():
    X, y = np.zeros((4, 1)), np.arange(4.0)
    with pytest.raises(ValueError, match="zero_one"):
        bias_variance_decomposition(DummyRegressor(), X, y, X, y, loss="hinge")
    with pytest.raises(ValueError, match="inconsistent"):
        bias_variance_decomposition(DummyRegressor(), X, y, X, y[:3])


def test_a_precomputed_kernel_gives_the_result_of_its_features(rng):
    (X, X_test), (y, y_test) = rng.normal(size=(2, 30, 3)), rng.normal(size=(2, 30))
    options = {"n_rounds": 5, "random_state": 0}
    expected = bias_variance_decomposition(KernelRidge(), X, y, X_test, y_test, **options)
    found = bias_variance_decomposition(KernelRidge(kernel="precomputed"), X @ X.T, y, X_test @ X.T, y_test, **options)
    assert found == pytest.approx(expected)
