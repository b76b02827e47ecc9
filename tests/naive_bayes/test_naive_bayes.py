import numpy as np
import pandas as pd
import pytest
import sklearn.naive_bayes
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmlx.mixture import GaussianMixture
from skmlx.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from tests.support import saved_copies

KINDS = [GaussianNB, MultinomialNB, BernoulliNB]
METHODS = ["predict_joint_log_proba", "predict_log_proba", "predict_proba"]


def counts(seed, n=300, d=7, k=3):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % k
    return rng.poisson(rng.uniform(0.5, 3, (k, d))[y]), y, rng.uniform(0.1, 2, n)


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 999), n=st.integers(100, 200), d=st.integers(1, 21), k=st.integers(1, 5))
def test_agrees_with_scikit_learn(kind, seed, n, d, k):
    X, y, weights = counts(seed, n, d, k)
    ours, theirs = kind().fit(X, y, weights), getattr(sklearn.naive_bayes, kind.__name__)().fit(X, y, weights)
    for method in METHODS:
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_batches_threads_and_containers_change_nothing(kind, tmp_path):
    X, y, _ = counts(0, n=40_000, d=20)
    y = np.array(["ash", "elm", "oak"])[y]
    model = kind(n_jobs=1).fit(X, y)
    expected = model.predict_proba(X)
    assert_array_equal(kind(n_jobs=2).fit(X, y).predict_proba(X), expected)
    assert_array_equal(model.predict(X), model.classes_[expected.argmax(axis=1)])
    for held in [pd.DataFrame(X), np.asfortranarray(X), *([] if kind is GaussianNB else [sparse.csc_array(X)])]:
        assert_allclose(kind().fit(held, y).predict_proba(held), expected, atol=1e-12)
    first, second = np.array_split(np.argsort(y), 2)  # each lacks a class
    for copy in saved_copies(kind().partial_fit(X[first], y[first], model.classes_), tmp_path):
        assert_allclose(copy.partial_fit(X[second], y[second]).predict_proba(X), expected, atol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_batch_leaves_the_model_as_it_was(kind):
    X, y, _ = counts(0)
    model = kind().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="do not exist in the initial classes"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(np.where(X == 5, np.nan, X), y)
    assert_array_equal(model.predict_proba(X), before)


def test_a_row_alone_gets_the_scores_that_it_has_among_others(rng):
    X = rng.normal(size=(40, 33))
    score = GaussianNB().fit(X, np.arange(40) % 3).predict_joint_log_proba
    assert_array_equal(np.concatenate([score(row[None]) for row in X]), score(X))


def test_mixed_units_and_offsets(rng):
    y = np.arange(200) % 2
    X = np.c_[rng.normal(0, 1e7, 200), y * 0.1 + rng.normal(0, 0.01, 200), np.full(200, 0.1)]
    model = GaussianNB().fit(X, y)
    assert model.score(X, y) > 0.99
    floors = 1e-9 * np.array([X[:, 0].var(), 1e6 * X[:, 1].var(), X[:, 0].var()])
    assert_allclose(model.var_[0], X[y == 0].var(axis=0) + floors)
    assert_allclose(GaussianNB().fit(X + 1.7e9, y).var_, model.var_, rtol=1e-4)


def test_a_column_that_was_constant_carries_no_evidence(rng):
    X, weights = rng.normal(size=(300, 2)), rng.uniform(size=300)
    model = GaussianNB().fit(np.c_[X, np.full(300, 0.1)], X[:, 0] > 0, weights)
    expected = GaussianNB().fit(X, X[:, 0] > 0, weights).predict_proba(X)
    assert_allclose(model.predict_proba(np.c_[X, np.full(300, 1e5)]), expected)


def test_constant_rows_leave_the_priors():
    assert_allclose(GaussianNB().fit(np.ones((4, 2)), [0, 1, 1, 1]).predict_proba([[1, 1]]), [[0.25, 0.75]])


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB])
def test_no_smoothing_gives_certainty_not_nan(kind):
    assert_allclose(kind(alpha=0).fit(np.eye(2), [0, 1]).predict_proba(np.eye(2)), np.eye(2), atol=1e-300)


@pytest.mark.parametrize("sign", [1, -1])
def test_counts_that_are_not_binary_need_a_threshold(sign):
    X, y, _ = counts(0)
    with pytest.raises(ValueError, match="zeros and ones"):
        BernoulliNB(binarize=None).fit(sign * X, y)


@pytest.mark.parametrize("model", [GaussianNB(), GaussianMixture(2, random_state=0)])
def test_a_row_whose_every_density_underflows_gets_no_even_odds(rng, model):
    X = rng.normal(size=(100, 2)) * np.repeat([[1], [5]], 50, axis=0)
    assert model.fit(X, np.arange(100) // 50).predict_proba([[1e150, 0]]).max() == 1
    with pytest.raises(ValueError, match="overflow"):
        model.predict_proba([[1e200, 0]])
