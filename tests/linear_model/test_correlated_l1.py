"""Classifiers under an L1 penalty, on columns between which coordinate descent crawls."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

from skmlx._engines.linear.active_set import exact_step
from skmlx._engines.linear.scatter import Scatter
from skmlx.linear_model import LogisticRegression
from skmlx.svm import LinearSVC
from tests.reference.linear import logistic_objective, svm_objective

pytestmark = pytest.mark.filterwarnings("error")


@given(st.integers(0, 1000), st.sampled_from([0, 1, 100]))
def test_the_exact_step_beats_every_choice_of_signs(seed, offset):
    rng = np.random.default_rng(seed)
    X, (gradient, mean), l1 = rng.normal(size=(6, 4)), 2 * rng.normal(size=(2, 4)), rng.integers(3, size=4) / 2
    scatter, w = Scatter(6.0, offset * mean, X.T @ X), rng.integers(-1, 2, 4) / 2
    hessian = scatter.about_zero().matrix + 0.1 * np.eye(4)

    def value(step):
        return gradient @ step + step @ hessian @ step / 2 + l1 @ np.abs(w + step)

    def best_with(signs):
        free, end = np.flatnonzero(signs), np.zeros(4)
        end[free] = np.linalg.solve(hessian[np.ix_(free, free)], (hessian @ w - gradient - l1 * signs)[free])
        return value(end - w)

    found = exact_step(scatter, gradient, l1, np.full(4, 0.1), w, np.zeros(4))
    assert value(found) == pytest.approx(min(map(best_with, itertools.product([-1, 0, 1], repeat=4))), abs=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_time_between_two_timestamps(seed, n_classes):
    """Slopes this small have no penalty to speak of, so a start and a duration give the same model."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 5))
    y = (X @ rng.normal(size=(5, n_classes)) + rng.gumbel(size=(150, n_classes))).argmax(axis=1)
    start, duration = 1e6 * X[:, 0], 3600 * X[:, 1]
    ends, lengths = np.c_[1.7e9 + start, 1.7e9 + start + duration, X[:, 2:]], np.c_[start, duration, X[:, 2:]]
    found, limit = (logistic_objective(LogisticRegression(l1_ratio=1).fit(Z, y), Z, y) for Z in (ends, lengths))
    assert found == pytest.approx(limit, rel=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("model", "objective"),
    [(LogisticRegression(l1_ratio=1, solver="liblinear"), logistic_objective), (LinearSVC("l1"), svm_objective)],
    ids=["logistic", "svc"],
)
def test_seconds_and_milliseconds_under_a_penalised_intercept(rng, model, objective, container):
    """A column that is all but constant stands in for a free intercept."""
    X = rng.normal(size=(400, 20)) * (rng.random((400, 20)) < 0.2)
    y = 1 * (X @ rng.normal(size=20) > rng.normal(size=400))
    far = X * np.r_[1e3, 1e10, np.ones(18)] + np.r_[1.7e9, 1.7e12, 900, 900, np.zeros(16)]
    far, near = np.c_[far, np.full(400, 1e12)], np.c_[X * np.r_[1e3, 1e4, np.ones(18)], np.full(400, 1e4)]
    found, limit = (objective(model.fit(container(Z), y), Z, y) for Z in (far, near))
    assert found == pytest.approx(limit, rel=1e-4)


def test_a_hard_margin_in_mixed_units(rng):
    """Its limit is a linear programme."""
    X, y = rng.normal(size=(40, 60)) * 10 ** rng.uniform(-2, 4, 60), np.arange(40) % 2
    signed = (2 * y - 1)[:, None] * np.c_[X, np.ones(40)]
    limit = optimize.linprog(np.ones(122), -np.c_[signed, -signed], -np.ones(40)).fun
    assert svm_objective(LinearSVC("l1").fit(X, y), X, y) == pytest.approx(limit, rel=2e-3)
