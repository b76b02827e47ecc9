"""Data that suits any case, and all that a fitted model has to say about it."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

METHODS = ("predict", "predict_proba", "decision_function", "transform", "score_samples", "kneighbors")
WORDS = np.array([first + second for first in "bcdfgéжम" for second in "aeiou"])


def examples(case, n_rows=90, n_columns=4, seed=0):
    """X and y. The numbers are multiples of 1/1024 below 8, so shifts and float32 hold them exactly."""
    rng = np.random.default_rng(seed)
    if case.reads_text:
        tokens = WORDS[rng.integers(len(WORDS), size=(n_rows, n_columns))].tolist()
        if case.tags.target_tags.required:
            return tokens, [[word[-1] for word in words] for words in tokens]
        return [" ".join(words) for words in tokens], None
    X = rng.integers(1, 3072, (n_rows, n_columns)) / 1024 * (rng.random((n_rows, n_columns)) < 0.85)
    X[:, 0] *= 2
    X[:, 2:] /= 2
    X[:, 2:] = np.ceil(X[:, 2:] * 1024) / 1024
    y = X[:, 0] + X[:, 1] + np.round(rng.normal(0, 200, n_rows)) / 1024
    return X, y.argsort().argsort() * 3 // n_rows if case.is_classifier else y


def answers(model, X, only=None):
    """What each method gives, as arrays. A model that takes no new rows has only the labels that it found."""
    offered = [name for name in METHODS if hasattr(model, name)]
    found = {name: getattr(model, name)(X) for name in offered if only in (None, name)}
    if "kneighbors" in found:
        found["distances"], found["neighbours"] = found.pop("kneighbors")
    if not offered:
        found["labels_"] = model.labels_
    return {name: result.toarray() if sparse.issparse(result) else np.asarray(result) for name, result in found.items()}


def without_units(found):
    """Lengths as shares of their column's longest, and log densities without their constant."""
    found = dict(found)
    for name in found.keys() & {"transform", "distances"}:
        longest = np.abs(found[name]).max(axis=0)
        found[name] = found[name] / np.where(longest > 0, longest, 1)
    if "score_samples" in found:
        found["score_samples"] = found["score_samples"] - found["score_samples"][0]
    return found


def assert_same(found, expected, rtol=0.0):
    """Numbers may differ by `rtol` of the largest."""
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if rtol and values.dtype.kind == "f":
            atol = rtol * np.abs(values[np.isfinite(values)]).max(initial=0)
            assert_allclose(found[name], values, rtol=0, atol=atol, equal_nan=False, err_msg=name)
        else:
            assert_array_equal(found[name], values, err_msg=name)
