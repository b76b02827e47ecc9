import numpy as np
import pytest

from skmlx.ensemble import ExtraTreesRegressor, RandomForestClassifier


@pytest.mark.parametrize(
    "shape", [(30, 3), pytest.param((3000, 300), marks=pytest.mark.card_only)], ids=["tiled", "wide"]
)
def test_the_gpu_predicts_as_the_cpu_does(rng, shape):
    X = rng.normal(size=shape)
    X[:, 0] = rng.integers(0, 40, len(X))
    targets = np.c_[np.sin(X[:, 0]) + X[:, 1], X[:, 2]]
    X[rng.random(shape) < 0.1] = np.nan
    for model, y, method in [
        (RandomForestClassifier(3, categorical_features=[0]), np.digitize(targets[:, 0], [-1, 1]), "predict_proba"),
        (RandomForestClassifier(3, voting="hard"), targets > 0, "predict"),
        (ExtraTreesRegressor(3), targets, "predict"),
    ]:
        on_cpu = getattr(model.set_params(random_state=0).fit(X[::2], y[::2]), method)(X)
        np.testing.assert_array_equal(getattr(model.set_params(device="cuda"), method)(X), on_cpu)


@pytest.mark.card_only
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_results_come_back_where_the_input_lives(rng, library):
    module = pytest.importorskip(library)
    send = module.asarray if library == "cupy" else lambda array: module.as_tensor(array, device="cuda")
    X = rng.normal(size=(2000, 4))
    y = np.digitize(X[:, 0], [-1, 1]) + 5
    model = RandomForestClassifier(5, device="cuda").fit(send(X), send(y))
    for method in (model.predict, model.predict_proba):
        assert type(method(send(X))) is type(send(X))
        assert method(send(X)).tolist() == method(X).tolist()
    assert model.score(send(X), send(y)) > 0.99
