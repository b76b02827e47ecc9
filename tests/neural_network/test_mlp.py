import numpy as np
import pytest
import sklearn.neural_network
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import ConvergenceWarning

from skmlx._engines.perceptron.activations import ACTIVATIONS
from skmlx._engines.perceptron.state import new_network
from skmlx._engines.perceptron.trainer import Trainer
from skmlx._math.losses import LOGISTIC, POISSON, SOFTMAX, SQUARED
from skmlx.neural_network import MLPClassifier, MLPRegressor
from tests.support import saved_copies

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
TASKS = {
    "binary": (MLPClassifier, {}, lambda signal: np.where(signal[:, 0] > 0, "yes", "no")),
    "multi-class": (MLPClassifier, {}, lambda signal: signal.argmax(axis=1) * 2),
    "multi-label": (MLPClassifier, {}, lambda signal: (signal > 0).astype(int)),
    "one number": (MLPRegressor, {}, lambda signal: signal[:, 0]),
    "three numbers": (MLPRegressor, {}, lambda signal: signal),
    "counts": (MLPRegressor, {"loss": "poisson"}, lambda signal: np.abs(signal[:, 0]).round()),
}


def problem(seed, n, d):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.7)
    return X, X @ rng.normal(size=(d, 3)) / np.sqrt(d) + rng.normal(size=(n, 3)) / 3, rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=12)
@given(
    seed=st.integers(0, 999),
    container=st.sampled_from([np.asarray, sparse.csr_array]),
    params=st.fixed_dictionaries(
        {
            "hidden_layer_sizes": st.lists(st.integers(1, 20), max_size=3),
            "activation": st.sampled_from(sorted(ACTIVATIONS)),
            "solver": st.sampled_from(["adam", "sgd"]),
            "learning_rate": st.sampled_from(["constant", "invscaling", "adaptive"]),
            "batch_size": st.integers(20, 90),
            "nesterovs_momentum": st.booleans(),
            "early_stopping": st.booleans(),
        }
    ),
)
def test_follows_scikit_learn_step_for_step(task, seed, container, params):
    (kind, fixed, target), (X, signal, weights) = TASKS[task], problem(seed, 130, 5)
    params = params | fixed | dict(max_iter=6, n_iter_no_change=1, alpha=0.1, random_state=seed)
    ours, theirs = (
        make(**params).fit(container(X), target(signal), weights)
        for make in (kind, getattr(sklearn.neural_network, kind.__name__))
    )
    assert_allclose(ours.loss_curve_, theirs.loss_curve_)
    method = "predict_proba" if kind is MLPClassifier else "predict"
    assert_allclose(getattr(ours, method)(container(X)), getattr(theirs, method)(X), atol=1e-9)


@pytest.mark.parametrize("loss", [SQUARED, POISSON, LOGISTIC, SOFTMAX])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_gradient_matches_finite_differences(loss, activation, container, rng):
    X, signal, weights = problem(0, 11, 4)
    shapes = [(4, 5), (5, 2), (2, 3)]
    coefs, intercepts = [rng.normal(size=s) / 2 for s in shapes], [rng.normal(size=s[1]) / 2 for s in shapes]
    network = new_network(coefs, intercepts, np.dtype(float), ACTIVATIONS[activation], loss)
    targets = signal.argmax(axis=1, keepdims=True) if loss == SOFTMAX else signal > 0
    trainer, at = Trainer(network, container(X), targets, weights, 4, 1), network.parameters.copy()
    assert_allclose(trainer.objective(at, 0.3)[1], approx_fprime(at, lambda x: trainer.objective(x, 0.3)[0]), atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_layers_split_among_threads(container, solver):
    X, signal, _ = problem(0, 450, 70)
    params = dict(hidden_layer_sizes=(523, 37), solver=solver, max_iter=2, random_state=0)
    one, two = (MLPClassifier(**params, n_jobs=n).fit(container(X), signal.argmax(axis=1)) for n in (1, 2))
    theirs = sklearn.neural_network.MLPClassifier(**params).fit(X, signal.argmax(axis=1))
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))
    assert_allclose(one.predict_proba(X), theirs.predict_proba(X), atol=1e-8)


def test_a_saved_model_trains_on_as_if_never_saved(tmp_path):
    X, signal, _ = problem(0, 100, 4)
    model = MLPRegressor(random_state=0).partial_fit(X, signal)
    copies = saved_copies(model, tmp_path)
    theirs = sklearn.neural_network.MLPRegressor(random_state=0).partial_fit(X, signal).partial_fit(X, signal)
    for copy in [model, *copies]:
        assert_allclose(copy.partial_fit(X, signal).predict(X), theirs.predict(X), atol=1e-10)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_callbacks_can_score_each_step(solver):
    X, signal, _ = problem(0, 100, 4)
    monitor = ScoringMonitor(scoring="r2")
    model = MLPRegressor(solver=solver, max_iter=3, random_state=0).set_callbacks(monitor).fit(X, signal)
    scores = [entry["r2"] for entry in monitor.get_logs().data if entry["task_name"] == "iteration"]
    assert len(scores) == 3
    assert scores[-1] == pytest.approx(model.score(X, signal))


def test_early_stopping_does_not_hide_divergence():
    X, signal, _ = problem(0, 100, 4)
    with pytest.warns(ConvergenceWarning, match="diverged"):
        MLPRegressor(solver="sgd", learning_rate_init=10, early_stopping=True, random_state=0).fit(X * 1e5, signal)


def test_adaptive_rate_falls_until_it_is_negligible():
    X, signal, _ = problem(0, 20, 4)
    model = MLPRegressor(solver="sgd", learning_rate="adaptive", tol=1e9, n_iter_no_change=1).fit(X, signal)
    assert model.n_iter_ == 1 + 2 * 6  # the first epoch, and two at each rate from 1e-3 down to 3.2e-7


def test_targets_of_another_width_are_refused():
    X, signal, _ = problem(0, 20, 4)
    with pytest.raises(ValueError, match="needs the outputs"):
        MLPRegressor().partial_fit(X, signal).partial_fit(X, signal[:, 0])


def test_a_warm_start_with_early_stopping_learns_new_and_noisier_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    model = MLPRegressor(
        hidden_layer_sizes=8, learning_rate_init=0.03, early_stopping=True, warm_start=True, random_state=0
    )
    model.fit(X, X[:, 0]).fit(X, X[:, 1] + rng.normal(scale=0.5, size=600))
    assert model.score(X, X[:, 1]) > 0.9


def test_a_warm_start_refuses_other_layers():
    X = np.eye(4)
    model = MLPRegressor(hidden_layer_sizes=3, max_iter=1, warm_start=True).fit(X, X[0])
    before = model.predict(X)
    with pytest.raises(ValueError, match="hidden_layer_sizes"):
        model.set_params(hidden_layer_sizes=(5, 2)).fit(X, X[0])
    assert_array_equal(model.predict(X), before)


def test_sparse_labels_are_predicted_sparse():
    X = np.random.default_rng(0).normal(size=(40, 3))
    ours, theirs = (
        kind(max_iter=3, random_state=0).fit(X, sparse.csr_array(1 * (X > 0))).predict(X)
        for kind in (MLPClassifier, sklearn.neural_network.MLPClassifier)
    )
    assert type(ours) is type(theirs)
    assert_array_equal(ours.toarray(), theirs.toarray())
