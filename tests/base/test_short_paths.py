"""The quick checks for usual input give what scikit-learn's general ones do."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from skmlx._base.estimator import Estimator
from skmlx._base.frames import numeric_matrix
from skmlx._base.inputs import check_features, check_matrix, check_target, check_weights, draw_seed
from skmlx.linear_model import Ridge

HOLDERS = [np.asarray, pd.Series, pl.Series, list]


class EchoClassifier(ClassifierMixin, Estimator):
    def predict(self, X):
        return X


class EchoRegressor(RegressorMixin, Estimator):
    predict = EchoClassifier.predict


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (TypeError, ValueError) as error:
        return type(error)


def pairs_of(*pools):
    def pair(pool):
        return st.lists(st.tuples(st.sampled_from(pool[0]), st.sampled_from(pool[1])), min_size=1, max_size=6)

    return (
        st.tuples(st.sampled_from(pools), st.sampled_from(pools))
        .flatmap(pair)
        .map(lambda rows: zip(*rows, strict=True))
    )


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(pairs_of([0, 1, 2], [True, False], [0.0, 1.0], [0.5, 1.0], [1.0, np.nan], ["a", "b"]), st.sampled_from(HOLDERS))
def test_accuracy_is_scikit_learns(pair, hold):
    y, predicted = map(list, pair)
    y, predicted = hold(y), np.array(predicted)
    assert outcome(EchoClassifier().score, predicted, y) == outcome(accuracy_score, y, predicted)


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(pairs_of([0, 1, 7], [0.1, -3.0, 1e9], [2.0], [1.0, np.nan], [1.0, np.inf]), st.sampled_from(HOLDERS))
def test_r2_is_scikit_learns(pair, hold):
    y, predicted = map(list, pair)
    y, predicted = hold(y), np.array(predicted)
    found, expected = outcome(EchoRegressor().score, predicted, y), outcome(r2_score, y, predicted)
    assert found is expected or found == pytest.approx(expected, rel=1e-12, nan_ok=True)


def test_score_refuses_a_target_of_another_length():
    with pytest.raises(ValueError, match="inconsistent"):
        EchoClassifier().score(np.array([0, 1]), np.array([0]))


@pytest.mark.parametrize("shape", [(3000, 100), (1, 300_000), (2, 300_000)])
@pytest.mark.parametrize("lay_out", [np.asarray, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2]])
def test_one_bad_entry_is_found_in_a_large_matrix(shape, lay_out):
    X = lay_out(np.ones(shape))
    assert check_matrix(X) is X
    X[-1, -1] = np.nan
    assert check_matrix(X, finite="allow-nan") is X
    with pytest.raises(ValueError, match="NaN"):
        check_matrix(X)
    X[-1, -1] = -np.inf
    with pytest.raises(ValueError, match="infinity"):
        check_matrix(X, finite="allow-nan")


@pytest.mark.parametrize("other", [pl.Float32, pl.Float64, pl.Int8, pl.UInt64, pl.Boolean])
@pytest.mark.parametrize("wide", [pl.Int32, pl.Int64, pl.Float64])
def test_polars_columns_keep_their_digits(wide, other):
    frame = pl.DataFrame({"a": pl.Series([2**24 + 1, None]).cast(wide), "b": pl.Series([None, 1]).cast(other)})
    np.testing.assert_array_equal(numeric_matrix(frame), np.array([[2**24 + 1, np.nan], [np.nan, 1]]), strict=True)


def test_names_are_recorded_only_if_all_are_strings():
    model = Ridge()
    check_features(model, pl.DataFrame({"a": [1.0], "b": [2.0]}), reset=True)
    np.testing.assert_array_equal(model.feature_names_in_, np.array(["a", "b"], object), strict=True)
    check_features(model, pd.DataFrame([[1.0, 2.0]]), reset=True)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("hold", HOLDERS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_targets_and_weights_are_refused(hold, bad):
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        check_target(Ridge(), hold([1.0, bad]), 2)
    for weights in ([1.0, bad], [1.0, -1.0], [1.0]):
        with pytest.raises(ValueError, match="sample_weight"):
            check_weights(hold(weights), np.ones((2, 1)))


def test_a_number_seeds_as_its_random_state_does():
    assert draw_seed(7) == draw_seed(7) == draw_seed(np.random.RandomState(7)) != draw_seed(8)


def test_a_value_that_passed_does_not_excuse_an_equal_one_of_another_type():
    Ridge(max_iter=5)._validate_params()
    with pytest.raises(ValueError, match="max_iter"):
        Ridge(max_iter=5.0)._validate_params()
