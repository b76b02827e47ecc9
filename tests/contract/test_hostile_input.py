"""Odd input gets a sound answer or an error that we raised on purpose. CI runs this with NUMBA_BOUNDSCHECK=1."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from tests.contract.hostile import DAMAGE, EXTREMES, HUGEST, attempt, damaged, tables
from tests.contract.probes import METHODS, answers, assert_same, examples, without_units
from tests.contract.registry import each_case


def assert_sound(case, model, X, found):
    """One row of answers for each of X, and no NaN or infinity but those that mean something."""
    for name, values in found.items():
        assert name == "labels_" or len(values) == X.shape[0]
        if name == "score_samples":  # a density may be zero
            assert (values < np.inf).all(), name
        elif (
            name == "transform" and values.shape == X.shape and hasattr(model, "scale_")
        ):  # gaps stay; overflow is infinite
            assert (np.isnan(values) == np.isnan(X.toarray() if sparse.issparse(X) else X)).all()
        elif values.dtype.kind == "f":
            assert np.isfinite(values).all(), name
    if "predict_proba" in found:
        assert found["predict_proba"].min() >= 0
        assert_allclose(found["predict_proba"].sum(axis=1), 1, atol=1e-5)
    if case.is_classifier and "predict" in found:
        assert np.isin(found["predict"], model.classes_).all()


def ask(case, model, X):
    """Each method by itself, lest one's refusal hide another's answer."""
    found = {}
    for method in METHODS:
        found |= attempt(answers, model, X, only=method) or {}
    assert_sound(case, model, X, found)
    return found


@each_case()
@settings(max_examples=40)
@given(data=st.data())
def test_odd_training_data(case, data):
    X, y, weights = data.draw(tables(case))
    model = case.make(n_neighbors=2, min_samples_leaf=1, max_iter=30)
    fit, options = model.fit, {"sample_weight": weights} if case.takes_weights else {}
    if hasattr(model, "partial_fit") and data.draw(st.booleans()):
        fit, options = model.partial_fit, options | ({"classes": np.unique(y)} if case.is_classifier else {})
    if attempt(fit, X, y, **options) is not None:
        ask(case, model, X)


@each_case()
def test_sums_that_overflow(case):
    """Cases that the draws above reach only rarely."""
    X, y = examples(case, 20, 9)
    trials = [(np.where(X > 1, HUGEST, X), y, {}), (np.full((1, 9), HUGEST), y[:1], {})]
    trials += [(np.where(X > 1, 1e154, -1e154), y, {}), (np.array([[HUGEST], [-HUGEST]]), np.arange(2), {})]
    trials += [(X, y, {"sample_weight": np.full(20, 1e307)})] * case.takes_weights
    for X, y, options in trials:
        if attempt((model := case.make()).fit, X, y, **options) is not None:
            ask(case, model, X)


@each_case(where=lambda case: not hasattr(case.prototype, "linkage"))
def test_odd_rows_to_predict(case):
    X, y = examples(case)
    model = case.make().fit(X, y)
    expected = answers(model, X[:9])
    assert_same(answers(model, X[:1]), {name: values[:1] for name, values in expected.items()}, case.rtol)
    for hold in (np.asarray, sparse.csr_array)[: 1 + case.tags.input_tags.sparse]:
        ask(case, model, hold(X[:0]))
        for columns in (0, 3, 5):
            assert attempt(answers, model, hold(np.ones((9, columns)))) is None
        for value in EXTREMES:
            for cells in ((0, 1), (0, slice(None))):
                rows = X[:9].copy()
                rows[cells] = value
                try:
                    found = ask(case, model, hold(rows))
                    assert_same(*({name: each[name][1:] for name in found} for each in (found, expected)), case.rtol)
                except Exception as error:
                    error.add_note(f"The first row was {rows[0]}, in {hold.__name__}")
                    raise


@each_case("unit")
@pytest.mark.parametrize("power", [-1030, -560, -500, -270, -140, 130, 270, 505, 560, 1020])
def test_extreme_units_are_right_or_refused(case, power):
    X, y = examples(case)
    expected = without_units(answers(case.make().fit(X, y), X))
    X = np.ldexp(X, power)
    if (model := attempt(case.make().fit, X, y)) is not None:
        found = without_units(ask(case, model, X))
        if power > -300 or "tiny" not in case.excuses:
            assert_same(found, {name: expected[name] for name in found}, case.rtol)


@each_case("target_unit", lambda case: case.is_regressor)
@pytest.mark.parametrize("power", [-1000, -560, -270, 270, 505, 560, 1018])
def test_extreme_targets_are_right_or_refused(case, power):
    X, y = examples(case)
    if (model := attempt(case.make().fit, X, np.ldexp(y, power))) is not None:
        assert_allclose(np.ldexp(model.predict(X), -power), case.make().fit(X, y).predict(X), atol=1e-5)


@each_case()
def test_malformed_sparse_matrices_are_refused(case):
    X, y = examples(case)
    model = case.make().fit(X, y)
    for kind in ("csr", "csc"):
        for damage in DAMAGE:
            with pytest.raises((TypeError, ValueError), match=r"malformed|(?i:sparse)"):
                getattr(fresh := case.make(), "fit_transform", fresh.fit)(damaged(X, kind, damage), y)
            if not hasattr(model, "linkage"):
                assert not ask(case, model, damaged(X, kind, damage))


TEXTS = st.text() | st.sampled_from(
    ["", " ", "aa", "aa aa", "\0\0 \0", "\ud800x yy", "z" * 70_000, "ab " * 30_000, None, np.nan]
)


@each_case(text=True)
@settings(max_examples=40)
@given(st.lists(TEXTS, max_size=4), st.lists(TEXTS, max_size=3))
def test_odd_texts(case, training, new):
    tags = None
    if case.tags.target_tags.required:
        training, new = (
            [text.split(" ")[:99] if isinstance(text, str) else text for text in texts] for texts in (training, new)
        )
        tags = [[len(word) % 2 for word in words] if isinstance(words, list) else [] for words in training]
    model = attempt(case.make().fit, training, tags) or case.make().fit(*examples(case))
    found = attempt(model.predict if tags is not None else model.transform, new)
    if found is not None and tags is not None:
        assert list(map(len, found)) == list(map(len, new))
    elif found is not None:
        assert found.shape[0] == len(new)
        assert np.isfinite(found.sum())
