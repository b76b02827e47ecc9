import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import make_scorer, mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import cross_val_score

from skmlx import metrics

CORRELATIONS = {metrics.pearson: stats.pearsonr, metrics.spearman: stats.spearmanr, metrics.kendall: stats.kendalltau}


@pytest.mark.parametrize("base", [None, 2])
def test_entropies_agree_with_scipy(rng, base):
    p, q = rng.integers(5, size=(3, 20)), rng.random((3, 20))
    entropy, divergence = stats.entropy(p, base=base, axis=1), stats.entropy(p, q, base=base, axis=1)
    assert metrics.entropy(p, base=base) == pytest.approx(entropy)
    assert metrics.kl_divergence(p, q, base=base) == pytest.approx(divergence)
    assert metrics.cross_entropy(p, q, base=base) == pytest.approx(entropy + divergence)


def test_known_values():
    assert metrics.entropy([0.5, 0.25, 0.25, 0], base=2) == pytest.approx(1.5)
    assert metrics.kl_divergence([1, 1], [1, 0]) == metrics.cross_entropy([1, 1], [1, 0]) == np.inf
    assert metrics.conditional_entropy(list("aabb"), [0, 1, 2, 3]) == 0
    assert metrics.conditional_entropy([0, 1, 2, 3], list("aabb"), base=2) == pytest.approx(1)


def test_counts_in_series_match_by_name():
    p, q = (pd.Series(list(letters)).value_counts() for letters in ("aab", "abb"))
    assert metrics.kl_divergence(p, q, base=2) == pytest.approx(1 / 3)
    with pytest.raises(ValueError, match="different labels"):
        metrics.cross_entropy(p, q.rename({"a": "c"}))


@given(st.integers(1, 300), st.integers(1, 200), st.integers(1, 200))
def test_information_from_labels_and_from_tables(n_rows, n_x, n_y):
    rng = np.random.default_rng(n_rows)
    x, y = rng.integers(n_x, size=n_rows), rng.integers(n_y, size=n_rows).astype(str)
    shared = mutual_info_score(x, y)
    for arguments in [(x, y), (contingency_matrix(x, y),)]:
        assert metrics.mutual_information(*arguments) == pytest.approx(shared)
        assert metrics.conditional_entropy(*arguments) == pytest.approx(stats.entropy(np.bincount(x)) - shared)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (metrics.entropy, ([0.5, -0.5],), "not negative"),
        (metrics.entropy, ([0, 0],), "sums to zero"),
        (metrics.entropy, (["spam", "ham"],), "not labels"),
        (metrics.kl_divergence, ([1, 1], [1]), "2 outcomes"),
        (metrics.mutual_information, ([0.5, 0.1], [0, 1]), "bins"),
        (metrics.mutual_information, ([0, 1, 1], [0, 1]), "3 labels"),
        (metrics.pearson, ([1, np.nan], [1, 2]), "NaN"),
        (metrics.kendall, ([1, 2, 3], [1, 2]), "one length"),
    ],
)
def test_bad_input_is_explained(function, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        function(*arguments)


@pytest.mark.parametrize("function", CORRELATIONS)
def test_correlations_agree_with_scipy_in_any_units(rng, function):
    x = rng.integers(9, size=200)
    y = np.round(x + rng.normal(0, 4, 200))
    expected = CORRELATIONS[function](x, y).statistic
    for pair in [(x, y), (x + 1.7e9, y * 1e-200), (x.tolist(), y[:, None].astype(np.float32))]:
        assert function(*pair) == pytest.approx(expected)
    with pytest.warns(UserWarning, match="constant"):
        assert np.isnan(function(x, np.full(200, 0.1)))
    assert cross_val_score(LinearRegression(), x[:, None], y, scoring=make_scorer(function)).min() > 0.2


def test_binned_values_are_labels(rng):
    x, y = rng.random(60), rng.integers(3, size=60)
    expected = mutual_info_score(pd.qcut(x, 4, labels=False), y)
    for bins in (
        pd.qcut(x, 4),
        pd.qcut(pd.Series(x), 4),
        pl.Series(pd.qcut(x, 4).astype(str).tolist(), dtype=pl.Categorical),
    ):
        assert metrics.mutual_information(bins, y) == pytest.approx(expected)
    with pytest.raises(ValueError, match="missing"):
        metrics.mutual_information(pd.cut(x, [0, 0.2, 0.5]), y)


def test_a_joint_table_may_be_sparse(rng):
    x, y = rng.integers(9, size=(2, 60))
    table = contingency_matrix(x, y, sparse=True)
    assert metrics.mutual_information(table) == pytest.approx(mutual_info_score(x, y))


def test_counts_in_a_frame():
    assert metrics.entropy(pd.DataFrame({"count": [2, 1, 1]}), base=2) == pytest.approx(1.5)
    with pytest.raises(ValueError, match="its column 'count'"):
        metrics.entropy(pl.Series([1, 1, 2]).value_counts())


@pytest.mark.parametrize("n_rows", [2, 7, 8, 9, 63, 64, 65, 513, 5000])
@pytest.mark.parametrize("n_levels", [3, 64, 10**9])
def test_kendall_agrees_with_scipy_at_every_depth_of_its_counters(rng, n_rows, n_levels):
    x, y = rng.integers(n_levels, size=(2, n_rows))
    x[0], y[1] = -1, -1
    for first, second in [(x, y), (x, x + y), (x > 0, y.astype(np.float32))]:
        if len(set(first)) > 1 < len(set(second)):
            assert metrics.kendall(first, second) == pytest.approx(stats.kendalltau(first, second).statistic, abs=1e-14)
    assert (metrics.kendall(x, x), metrics.kendall(x, -x)) == (1, -1)


def test_subnormal_probabilities_keep_their_logarithms():
    p, q = [0.5, 0.5, 5e-324, 0], [1, 1e-320, 1e-10, 0]
    assert metrics.cross_entropy(p, q) == pytest.approx(-0.5 * np.log(1e-320))
    assert metrics.kl_divergence(p, q) == pytest.approx(-0.5 * np.log(1e-320) - np.log(2))
    assert metrics.kl_divergence([p, q], p).tolist() == [0, pytest.approx(np.log(2) + 1e-10 * 700, abs=1e-7)]
