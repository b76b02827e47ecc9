import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics as peer

from skmlx import metrics

AVERAGED = [("precision_score", {}), ("recall_score", {}), ("f1_score", {}), ("fbeta_score", {"beta": 0.5})]
CALLS = [
    *[("accuracy_score", {"normalize": normalize}) for normalize in (True, False)],
    *[("confusion_matrix", {"normalize": normalize}) for normalize in (None, "true", "pred", "all")],
    *[("cohen_kappa_score", {"weights": weights}) for weights in (None, "linear", "quadratic")],
    *[
        (name, {"average": average, **options})
        for name, options in AVERAGED
        for average in ("binary", "micro", "macro", "weighted", "samples", None)
    ],
]
NAMES = np.array(["ash", "elm", "oak", "yew tree"])


def outcome(function, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return function(*arguments, **options), bool(caught)
        except ValueError:
            return None, False


def assert_agrees(name, *arguments, **options):
    (found, warned), (expected, may_warn) = (
        outcome(getattr(module, name), *arguments, **options) for module in (metrics, peer)
    )
    assert type(found) is type(expected)
    assert warned <= may_warn
    if expected is not None:
        assert_allclose(found, expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("levels", [[0, 1], [-1, 1, 7], [3, 10**12, -5, 40], NAMES], ids=str)
@given(st.integers(0, 2**32), st.integers(1, 30))
def test_values_equal_scikit_learns(levels, seed, n_rows):
    rng = np.random.default_rng(seed)
    y_true, y_pred = rng.choice(levels, (2, n_rows))
    for index in rng.choice(len(CALLS), 3):
        name, options = CALLS[index][0], dict(CALLS[index][1])
        options["sample_weight"] = [None, rng.random(n_rows), np.append(1, rng.integers(3, size=n_rows - 1))][seed % 3]
        if name != "accuracy_score" and rng.random() < 0.4:
            options["labels"] = rng.permutation(levels)[: rng.integers(1, 5)]
        if "average" in options:
            options["zero_division"] = ["warn", 0, 1, np.nan][rng.integers(4)]
        assert_agrees(name, y_true, y_pred, **options)


@pytest.mark.parametrize(("name", "options"), CALLS[::2], ids=str)
@pytest.mark.parametrize("hold", [np.array, sparse.csr_array])
def test_multilabel_targets(rng, name, options, hold):
    y_true, y_pred = (hold(rng.random((30, 4)) < 0.4) for _ in range(2))
    if name not in ("confusion_matrix", "cohen_kappa_score") or hold is np.array:
        assert_agrees(name, y_true, y_pred, sample_weight=rng.random(30), **options)
    else:
        with pytest.raises(ValueError, match="multilabel-indicator is not supported"):
            getattr(metrics, name)(y_true, y_pred)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(600_000, 3), (3000, 500)])
def test_many_rows_or_classes(rng, n_rows, n_classes):
    y_true, y_pred = rng.integers(n_classes, size=(2, n_rows))
    assert_agrees("confusion_matrix", y_true, y_pred, sample_weight=rng.random(n_rows))
    assert_agrees("f1_score", y_true, y_pred, average="macro")
    assert_agrees("cohen_kappa_score", y_true, y_pred, weights="quadratic")


def test_a_million_classes_need_no_square_matrix():
    y = np.arange(1_000_000)
    assert metrics.cohen_kappa_score(y, y, weights="linear") == 1
    with pytest.raises(ValueError, match="GiB"):
        metrics.confusion_matrix(y, y)


@pytest.mark.parametrize(
    "hold",
    [
        list,
        lambda y: y[:, None],
        lambda y: y.astype(np.uint8),
        lambda y: y.astype(">i4"),
        lambda y: y.astype(float),
        lambda y: y.astype(object),
        lambda y: y.astype(np.uint64) + 2**63,
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.DataFrame({"y": y}),
        pl.Series,
        lambda y: NAMES[y].tolist(),
        lambda y: NAMES[y].astype(np.dtypes.StringDType()),
        lambda y: pd.Series(NAMES[y]),
        lambda y: pd.Series(NAMES[y], dtype=object),
        lambda y: pd.Series(pd.Categorical(NAMES[y], ["unused", *NAMES[::-1]])),
        lambda y: pl.Series(NAMES[y]),
        lambda y: pl.Series(NAMES[y], dtype=pl.Categorical),
    ],
)
def test_the_container_changes_nothing(rng, hold):
    y_true, y_pred = rng.integers(4, size=(2, 50))
    assert_array_equal(metrics.confusion_matrix(hold(y_true), hold(y_pred)), peer.confusion_matrix(y_true, y_pred))
    assert metrics.accuracy_score(hold(y_true), hold(y_pred)) == np.mean(y_true == y_pred)


@pytest.mark.parametrize(
    ("y_true", "cause"),
    [
        ([0, np.nan], "NaN"),
        ([0, None], "missing"),
        (["a", np.nan], "missing"),
        (pd.Series(["a", None]), "missing"),
        (pd.Series([True, None], dtype="boolean"), "missing"),
        (pl.Series(["a", None]), "missing"),
        (np.ma.array([0, 1], mask=[0, 1]), "masked"),
        (["0", "1"], "string and number"),
        ([0, "1"], "string and number"),
        ([0.5, 1], "continuous"),
        ([0, 1, 1], "inconsistent numbers"),
        ([], "empty"),
    ],
)
def test_bad_labels_are_explained(y_true, cause):
    with pytest.raises(ValueError, match=cause):
        metrics.accuracy_score(y_true, [0, 1])


def test_a_pickled_scorer_names_the_public_module():
    assert b"skmlx.metrics._" not in pickle.dumps(peer.make_scorer(metrics.f1_score))


def test_large_unsigned_labels_stay_distinct_beside_signed_ones():
    signed = np.array([2**60 + 1, 2**60 + 2])
    assert metrics.confusion_matrix(signed.astype(np.uint64), signed[::-1]).tolist() == [[0, 1], [1, 0]]


def test_a_narrow_beta_does_not_overflow():
    assert metrics.fbeta_score([0, 1, 1], [0, 1, 0], beta=np.uint8(20)) == pytest.approx(401 / 801)
