import numpy as np
import pytest
from scipy import optimize, special

from skmlx._engines.boosting.baseline import best_constant
from skmlx._math import elementary, losses, streams
from skmlx._math.losses import Loss
from skmlx._runtime.jit import kernel


@kernel
def evaluate(loss, y, raw, out):
    for i in range(len(y)):
        out[0, i] = losses.loss_value(loss.kind, loss.parameter, y[i], raw[i])
        out[1, i], out[2, i] = losses.derivatives(loss.kind, loss.parameter, y[i], raw[i])


def table(loss, y, raw):
    out = np.empty((3, len(y)))
    evaluate(loss, y, raw + np.zeros(len(y)), out)
    return out


def targets(kind, rng):
    return rng.integers(0, 2, 200).astype(float) if kind >= losses.LOGISTIC else rng.uniform(0.5, 3, 200)


@pytest.mark.parametrize("kind", range(losses.SOFTMAX))
def test_derivatives_match_finite_differences(rng, kind):
    loss, y = Loss(kind, 1.3 if kind == losses.TWEEDIE else 0.3), targets(kind, rng)
    raw = rng.uniform(0, 2, 200) if kind == losses.SQUARED_LOG else rng.normal(0, 2, 200)
    slope, curvature, _ = (table(loss, y, raw + 1e-6) - table(loss, y, raw - 1e-6)) / 2e-6
    _, gradient, hessian = table(loss, y, raw)
    assert gradient == pytest.approx(slope, rel=1e-5, abs=1e-7)
    assert hessian == pytest.approx(curvature if curvature.any() else np.ones(200), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("name", ["SQUARED", "ABSOLUTE", "PINBALL", "POISSON", "GAMMA", "LOGISTIC", "EXPONENTIAL"])
def test_the_best_constant_minimises_the_loss(rng, name):
    loss = Loss(getattr(losses, name), 0.3)
    y, weights = targets(loss.kind, rng), rng.uniform(0, 2, 200)
    found = optimize.minimize_scalar(lambda raw: table(loss, y, raw)[0] @ weights, (-1, 1), tol=1e-10)
    assert best_constant(loss, y, weights) == pytest.approx([found.x], abs=1e-5)


def test_a_confident_logistic_prediction_keeps_its_digits():
    expected = [[np.exp(-50)] * 2, [-np.exp(-50), np.exp(-50)], [np.exp(-50)] * 2]
    np.testing.assert_allclose(table(Loss(losses.LOGISTIC), np.array([1.0, 0.0]), np.array([50.0, -50.0])), expected)


@kernel
def functions(x, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = elementary.exp(x[i]), elementary.log(abs(x[i])), elementary.softplus(x[i])
        out[3, i] = streams.uniform(7, i)
    return losses.softmax(x[:10])


def test_elementary_functions_and_streams(rng):
    x = np.r_[rng.normal(size=5000), rng.uniform(-700, 700, 5000), 1 + rng.normal(size=100) * 1e-9, 1e-300]
    out, scores = np.empty((4, len(x))), x.copy()
    assert functions(scores, out) == pytest.approx(special.logsumexp(x[:10]))
    assert scores[:10] == pytest.approx(special.softmax(x[:10]))
    np.testing.assert_array_max_ulp(out[:2], np.array([np.exp(x), np.log(abs(x))]), 2)
    np.testing.assert_array_max_ulp(out[2], np.logaddexp(0, x), 4)
    assert np.histogram(out[3], 10, (0, 1))[0] == pytest.approx(len(x) / 10, rel=0.12)
    functions(np.array([-np.inf, -800, 800, np.inf, np.nan]), out)
    np.testing.assert_array_equal(out[0, :5], [0, 0, np.inf, np.inf, np.nan])
