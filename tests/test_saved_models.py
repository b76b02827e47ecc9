"""Models saved in each format must load in every later version, and answer as they did.

`python -m tests.test_saved_models` adds a file with the estimators that have no example in the present format.
"""

import copy
import functools
import gzip
import inspect
import itertools
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from skmlx._base.estimator import FORMAT, Estimator
from skmlx._patch import public_modules
from tests.support import ROOT, saved_copies

FOLDER = ROOT / "tests/saved_models"
METHODS = ("predict_proba", "predict", "transform", "score_samples", "kneighbors")


def public_estimators():
    members = (getattr(module, name) for module in public_modules() for name in module.__all__)
    return {kind.__name__: kind for kind in members if inspect.isclass(kind) and issubclass(kind, Estimator)}


def answer(model, X):
    method = next((name for name in METHODS if hasattr(model, name)), None)
    result = getattr(model, method)(X) if method else model.labels_
    return result.toarray() if sparse.issparse(result) else np.array(result)


def saved(pattern="format_*"):
    for path in sorted(FOLDER.glob(pattern)):
        for name, entry in pickle.loads(gzip.decompress(path.read_bytes())).items():
            yield pytest.param(*entry, id=f"{path.name.partition('.')[0]}-{name}")


def as_input(X):
    return pd.DataFrame(X) if isinstance(X, dict) else X


def assert_answers(model, X, expected):
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(answer(model, as_input(X)), expected, rtol=1e-5, atol=1e-7)
    else:
        np.testing.assert_array_equal(answer(model, as_input(X)), expected)


def unsaved():
    return public_estimators().keys() - {case.id.partition("-")[2] for case in saved(f"format_{FORMAT}[._]*")}


@pytest.mark.parametrize(("pickled", "X", "expected"), list(saved()))
def test_a_saved_model_answers_as_it_did(pickled, X, expected):
    assert_answers(pickle.loads(pickled), X, expected)


def test_every_estimator_has_a_saved_example():
    assert not unsaved()


@pytest.mark.parametrize("name", public_estimators())
def test_a_model_survives_each_way_of_saving_and_goes_on_learning(name, tmp_path):
    model, X, y = examples()[name]
    model, X = clone(model), as_input(X)
    expected = answer(model.fit(X, y), X)
    models = [*saved_copies(model, tmp_path), model]
    on_disk = (tmp_path / "model.joblib").read_bytes()
    for each in models:
        assert type(each) is type(model)
        assert_answers(each, X, expected)

    parameters = model.get_params(deep=False)
    more = {key: 2 * parameters[key] for key in ("n_estimators", "max_iter") if key in parameters}
    steps = [lambda each: each.partial_fit(X, y)] * hasattr(model, "partial_fit")
    if "warm_start" in parameters:
        steps.append(lambda each: each.set_params(warm_start=True, **more).fit(X, y))
    if name.startswith("XGB"):
        steps.append(lambda each: each.fit(X, y, xgb_model=each))
    for step in steps or [lambda each: each.fit(X, y)]:
        mapped = joblib.load(tmp_path / "model.joblib", mmap_mode="r")  # afresh, since a step replaces its maps
        assert_answers(step(mapped), X, answer(step(copy.deepcopy(model)), X))
        assert_answers(step(copy.deepcopy(models[2])), X, answer(mapped, X))
    assert (tmp_path / "model.joblib").read_bytes() == on_disk


@pytest.mark.parametrize("name", public_estimators())
def test_a_newer_format_is_refused_before_its_state_is_read(name):
    kind = public_estimators()[name]
    state = {"_skmlx_format": FORMAT + 1, "_grove": "changed", "_trees": "changed"}
    with pytest.raises(ValueError, match=f"{name} was saved in format {FORMAT + 1}.*Upgrade skmlx"):
        kind.__new__(kind).__setstate__(state)


@functools.cache
def examples():
    """For each public estimator: a small one, unfitted, and its X and y."""
    rng, kinds = np.random.default_rng(0), public_estimators()
    numbers = rng.uniform(size=(60, 4))
    target = numbers @ [3, -2, 1, 0]
    labels = np.array(["low", "mid", "high"])[target.argsort().argsort() // 20]
    table = {"size": np.where(numbers[:, 2] > 0.9, np.nan, numbers[:, 0]).tolist(), "kind": labels.tolist()}
    texts = ["the cat sat on the mat", "a dog sat", "the dog ate the mat"] * 3
    tokens = [text.split() for text in texts]
    small = dict(n_estimators=3, max_iter=5, random_state=0, hidden_layer_sizes=(4,), min_count=1, vector_size=4)
    small |= dict(categorical_features="from_dtype", n_components=2, n_clusters=2, min_samples_leaf=2, n_iter=2)

    def make(name, *members):
        return kinds[name](
            *members, **{key: small[key] for key in small.keys() & inspect.signature(kinds[name]).parameters}
        )

    found = {}
    for name, kind in kinds.items():
        model, X, y = None, numbers, labels
        if name == "WindowTagger":
            model, X, y = (
                make(name, make("Word2Vec"), make("GaussianNB")),
                [t[:3] for t in tokens],
                [["a", "b", "c"]] * 9,
            )
        elif name == "DistilledClassifier":
            model = make(name, make("GaussianNB"), make("LogisticRegression"))
        elif name.endswith("SearchCV"):
            model = make(name, make("LogisticRegression"), {"C": [0.1, 1.0]})
        elif name.endswith(("Vectorizer", "Word2Vec")):
            X, y = texts, None
        elif name.startswith("XGB") or "categorical_features" in inspect.signature(kind).parameters:
            X = table
        model = make(name) if model is None else model
        y = target if model.__sklearn_tags__().estimator_type == "regressor" else y
        found[name] = model, X, y
    return found


def save_missing_examples():
    entries = {}
    for name in sorted(unsaved()):
        model, X, y = examples()[name]
        entries[name] = pickle.dumps(model.fit(as_input(X), y)), X, answer(model, as_input(X))
    paths = (FOLDER / f"format_{FORMAT}{f'_{part}' * (part > 1)}.pickle.gz" for part in itertools.count(1))
    if entries:
        next(path for path in paths if not path.exists()).write_bytes(gzip.compress(pickle.dumps(entries), mtime=0))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        save_missing_examples()
