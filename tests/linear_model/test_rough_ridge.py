"""Ridge through a float32 Gram matrix must be as exact as through a float64 one, or give way to it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skmlx._engines.linear import rough_ridge
from skmlx._engines.linear.design import Design
from skmlx.linear_model import Ridge
from tests.reference.linear import regression_data, ridge


@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize("is_weighted", [True, False])
def test_refinement_reaches_the_float64_solution(rng, centre, is_weighted):
    X, y = regression_data(rng, 900, 60)
    X = (X + 3 * rng.normal(size=60)) * 10 ** rng.uniform(-2, 2, 60)
    X[:, 5] = 2.0 * centre
    weights = rng.integers(4, size=900).astype(float) if is_weighted else np.ones(900)
    found = rough_ridge.refined_ridge(Design(X, 2), y, weights if is_weighted else None, centre, 0.5)[:, 0]
    assert found[5] == 0
    assert_allclose(found, np.append(*ridge(X, y, 0.5, weights, centre)), rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("scales", [(1, 1), (1, 1e-25), (1e25, 1e25)])
@pytest.mark.parametrize("gap", [1.0, 1e-3, 1e-6])
def test_what_float32_cannot_resolve_is_solved_in_float64(rng, monkeypatch, gap, scales):
    X, y = regression_data(rng, 900, 60)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    X *= np.resize(scales, 60)
    expected = Ridge(1e-9).fit(X, y)
    monkeypatch.setattr(rough_ridge, "_LEAST_COLUMNS", 1)
    assert_allclose(Ridge(1e-9).fit(X, y).coef_, expected.coef_, rtol=1e-8)
