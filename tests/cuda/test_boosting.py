import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skmlx.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, XGBClassifier, XGBRegressor


def table(n_rows, n_numbers):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows, n_numbers)).round(1 if n_rows < 1000 else 6)
    woods, sides = rng.integers(0, 5 if n_rows < 1000 else 200, n_rows), rng.integers(0, 3, n_rows)
    y = numbers[:, 0] - numbers[:, 1] * numbers[:, -1] + np.sin(woods * 2) + (sides == 1) + rng.normal(size=n_rows) / 3
    numbers[rng.random(n_rows) < 0.2, 0] = np.nan
    X = pd.DataFrame(numbers).add_prefix("x").assign(wood=pd.Categorical(woods), side=pd.Categorical(sides))
    return X.assign(wood=X["wood"].mask(rng.random(n_rows) < 0.1)), y, rng.integers(0, 4, n_rows)


def squared(y, margin):
    return margin - y, np.ones(len(y))


def assert_same_model(on_gpu, on_cpu, X):
    for name in ("tree_start", "feature", "threshold", "child", "flags", "category_bits"):
        np.testing.assert_array_equal(getattr(on_gpu._trees, name), getattr(on_cpu._trees, name), err_msg=name)
    method = "predict_proba" if hasattr(on_cpu, "predict_proba") else "predict"
    predictions = getattr(on_gpu, method)(X)
    np.testing.assert_allclose(predictions, getattr(on_cpu, method)(X), rtol=1e-6, atol=1e-7)
    np.testing.assert_array_equal(predictions, getattr(on_gpu.set_params(device="cpu"), method)(X))


SMALL, LARGE = (60, 2), (50_000, 37)
MODELS = {
    "by level": (XGBRegressor, dict(max_depth=2, reg_alpha=0.5, monotone_constraints=(1,))),
    "softmax": (XGBClassifier, dict(max_depth=1, subsample=0.7, colsample_bytree=0.8, colsample_bynode=0.7)),
    "best first": (HistGradientBoostingRegressor, dict(max_leaf_nodes=3, min_samples_leaf=3, early_stopping=True)),
    "own loss": (XGBRegressor, dict(objective=squared, max_leaves=3, interaction_constraints=[[0, 1], [2, 3]])),
    "logistic": (HistGradientBoostingClassifier, dict(max_leaf_nodes=2, min_samples_leaf=3)),
}


@pytest.mark.parametrize("shape", [SMALL, pytest.param(LARGE, marks=pytest.mark.card_only)], ids=["small", "large"])
@pytest.mark.parametrize("name", MODELS)
def test_the_gpu_grows_the_trees_of_the_cpu(name, shape):
    (kind, parameters), (X, y, weights) = MODELS[name], table(*shape)
    y = {"softmax": np.digitize(y, [0, 1]), "logistic": y > 0.5}.get(name, y)
    larger = {"max_depth": 7, "max_leaves": 20, "max_leaf_nodes": 40} if shape == LARGE else {}
    parameters = {key: larger.get(key, value) for key, value in parameters.items()}
    parameters["n_estimators" if "XGB" in kind.__name__ else "max_iter"] = (
        10 if shape == LARGE else 1 + (name == "by level")
    )
    extras = {"eval_set": [(X[:20], y[:20])], "verbose": False} if "XGB" in kind.__name__ else {}
    on_gpu, on_cpu = (
        kind(device=device, random_state=0, **parameters).fit(X, y, sample_weight=weights, **extras)
        for device in ("cuda", "cpu")
    )
    assert len(on_cpu._trees.feature) > on_cpu._trees.n_trees
    if extras:
        np.testing.assert_allclose(*([*model.evals_result()["validation_0"].values()] for model in (on_gpu, on_cpu)))
        np.testing.assert_array_equal(on_gpu.apply(X[:9]), on_cpu.apply(X[:9]))
    else:
        assert on_gpu.validation_score_ == pytest.approx(on_cpu.validation_score_)
    assert_same_model(on_gpu, on_cpu, X)


@pytest.mark.card_only
@pytest.mark.parametrize("shape", [(300_000, 1), (3000, 12), (2000, 700), (1, 3)])
def test_other_shapes(rng, shape):
    X = rng.normal(size=shape).astype(np.float32)
    X[X > 2] = -999
    y = 1e-9 * (np.sin(3 * X[:, 0]) + rng.standard_cauchy(len(X)))
    models = [
        XGBRegressor(n_estimators=4, max_depth=10, missing=-999, device=device).fit(X, y) for device in ("cuda", "cpu")
    ]
    assert_same_model(*models, np.asfortranarray(X))


@pytest.mark.card_only
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_results_come_back_where_the_input_lives(rng, library):
    module = pytest.importorskip(library)
    send = module.asarray if library == "cupy" else lambda array: module.as_tensor(array, device="cuda")
    X = rng.normal(size=(250_000, 6)).astype(np.float32)
    y = np.digitize(X[:, 0] * X[:, 1], [-0.3, 0.3]) * 2.0
    for kind, rounds in [
        (XGBClassifier, "n_estimators"),
        (HistGradientBoostingClassifier, "max_iter"),
        (XGBRegressor, "n_estimators"),
    ]:
        on_cpu = kind(random_state=0, **{rounds: 5}).fit(X[:, :5], y)
        on_gpu = kind(random_state=0, device="cuda", **{rounds: 5}).fit(send(X)[:, :5], send(y))
        for method in {"predict", "predict_proba", "apply", "decision_function"} & set(dir(on_cpu)):
            result = getattr(on_gpu, method)(send(X)[:, :5])
            assert type(result) is type(send(y))
            np.testing.assert_allclose(result.tolist(), getattr(on_cpu, method)(X[:, :5]), atol=1e-6)
        assert on_gpu.score(send(X)[:, :5], send(y)) == pytest.approx(on_cpu.score(X[:, :5], y))
    with pytest.raises(TypeError, match="X is on the GPU"):
        on_cpu.predict(send(X))


@pytest.mark.card_only
def test_float64_on_the_card_is_surveyed_for_export_as_on_the_host(rng):
    cupy = pytest.importorskip("cupy")
    X, weights = np.c_[rng.normal(size=3000).round(2), 1 + rng.random(3000) * 1e-3], np.arange(3000) % 3
    y = np.sin(3 * X[:, 0]) + 1e3 * X[:, 1]
    on_cpu = XGBRegressor(n_estimators=3).fit(X, y, sample_weight=weights)
    on_gpu = XGBRegressor(n_estimators=3, device="cuda").fit(cupy.asarray(X), y, sample_weight=weights)
    assert len(np.unique(on_cpu._notes)) > 1
    np.testing.assert_array_equal(on_gpu._notes, on_cpu._notes)


@pytest.mark.parametrize(
    ("parameters", "container", "message"),
    [
        (dict(objective="reg:absoluteerror"), np.asarray, "lacks the absolute"),
        (dict(max_bin=1000), np.asarray, "feature 0 has 300"),
        ({}, sparse.csr_array, "dense input only"),
        (dict(objective=lambda y, margin: (y * np.nan, y), n_estimators=1, max_depth=1), np.asarray, "not finite"),
    ],
)
def test_what_the_gpu_cannot_do_is_refused(parameters, container, message):
    with pytest.raises((TypeError, ValueError), match=message):
        XGBRegressor(device="cuda", **parameters).fit(container(np.arange(300.0)[:, None]), np.arange(300))


def test_data_too_large_for_the_card_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr("skmlx._runtime.cuda.free_bytes", lambda: 1000)
    with pytest.raises(ValueError, match=r"300 rows of 1 features needs .* GiB on the GPU"):
        XGBRegressor(device="cuda").fit(np.arange(300.0)[:, None], np.arange(300))


def test_a_gpu_model_predicts_on_a_machine_without_one(monkeypatch):
    X, y, _ = table(*SMALL)
    model = XGBRegressor(n_estimators=1, max_depth=1, device="cuda").fit(X, y)
    expected, pickled = model.predict(X), pickle.dumps(model)
    monkeypatch.setattr("skmlx._base.estimator.gpu_problem", lambda: "There is none")
    with pytest.warns(UserWarning, match="now has device='cpu'"):
        np.testing.assert_array_equal(pickle.loads(pickled).predict(X), expected)
