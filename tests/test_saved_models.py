"""Models saved in each format must load in every later version, and answer as they did.

To add a format's file, run `python -m tests.test_saved_models`. Never write over one that was released.
"""

import gzip
import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skmlx._base.estimator import FORMAT, Estimator
from skmlx._patch import public_modules
from tests.support import ROOT

FOLDER = ROOT / "tests/saved_models"
METHODS = ("predict_proba", "predict", "transform", "score_samples", "kneighbors")


def public_estimators():
    members = (getattr(module, name) for module in public_modules() for name in module.__all__)
    return {kind.__name__: kind for kind in members if inspect.isclass(kind) and issubclass(kind, Estimator)}


def answer(model, X):
    method = next((name for name in METHODS if hasattr(model, name)), None)
    result = getattr(model, method)(X) if method else model.labels_
    return result.toarray() if sparse.issparse(result) else np.array(result)


def saved():
    for path in sorted(FOLDER.glob("format_*.pickle.gz")):
        for name, entry in pickle.loads(gzip.decompress(path.read_bytes())).items():
            yield pytest.param(*entry, id=f"{path.name.partition('.')[0]}-{name}")


@pytest.mark.parametrize(("pickled", "X", "expected"), list(saved()))
def test_a_saved_model_answers_as_it_did(pickled, X, expected):
    found = answer(pickle.loads(pickled), pd.DataFrame(X) if isinstance(X, dict) else X)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7)
    else:
        np.testing.assert_array_equal(found, expected)


def fit_examples():
    rng, kinds = np.random.default_rng(0), public_estimators()
    numbers = rng.uniform(size=(60, 4))
    target = numbers @ [3, -2, 1, 0]
    labels = np.array(["low", "mid", "high"])[target.argsort().argsort() // 20]
    table = {"size": np.where(numbers[:, 2] > 0.9, np.nan, numbers[:, 0]).tolist(), "kind": labels.tolist()}
    texts = ["the cat sat on the mat", "a dog sat", "the dog ate the mat"] * 3
    tokens = [text.split() for text in texts]
    small = dict(n_estimators=3, max_iter=5, random_state=0, hidden_layer_sizes=(4,), min_count=1, vector_size=4)
    small |= dict(categorical_features="from_dtype", n_components=2, n_clusters=2, min_samples_leaf=2)

    def make(name, *members):
        return kinds[name](
            *members, **{key: small[key] for key in small.keys() & inspect.signature(kinds[name]).parameters}
        )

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
        elif name.endswith(("Vectorizer", "Word2Vec")):
            X, y = texts, None
        elif name.startswith("XGB") or "categorical_features" in inspect.signature(kind).parameters:
            X = table
        model = make(name) if model is None else model
        y = target if model.__sklearn_tags__().estimator_type == "regressor" else y
        data = pd.DataFrame(X) if X is table else X
        yield name, (pickle.dumps(model.fit(data, y)), X, answer(model, data))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with warnings.catch_warnings(action="ignore"):
        (FOLDER / f"format_{FORMAT}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(dict(fit_examples())), mtime=0))
