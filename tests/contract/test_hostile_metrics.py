"""Odd input to a metric gets the reference's value, or an error that we raised on purpose."""

import math
from fractions import Fraction

import numpy as np
import pytest
import sklearn.metrics
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn.exceptions import UndefinedMetricWarning

from skmlx import metrics
from tests.contract.hostile import DAMAGE, EXTREMES, attempt, damaged

LABELS = [
    [0, 1],
    [1],
    [-1, 0, 7],
    [0, 2**40],
    [-(2**63), 2**63 - 1],
    [0.0, 1.0, np.nan, np.inf],
    [1e300, 1.0],
    ["", "a"],
]
NUMBERS = st.sampled_from(EXTREMES) | st.sampled_from([0.0, 1.0, 2.0, 0.5]) | st.floats(0, 9)
pytestmark = pytest.mark.xdist_group("metrics")


@st.composite
def pairs(draw, elements):
    size = draw(st.sampled_from([5, 2, 1, 0, 17]))
    return [np.array(draw(st.lists(elements, min_size=size, max_size=size))) for _ in range(2)]


labellings = st.sampled_from(LABELS).flatmap(lambda labels: pairs(st.sampled_from(labels)))
# Most draws keep to one odd value, or a NaN would always refuse the rest.
columns = NUMBERS.flatmap(lambda odd: pairs(st.sampled_from([odd, odd / 2, 0.0, 1.0, 3.0])))


def shares(counts):
    exact = list(map(Fraction, counts))
    return np.array([float(count / sum(exact)) for count in exact])


def logs(counts):
    """Of the shares, exactly, even where those underflow."""
    exact = list(map(Fraction, counts))
    ratios = [count / sum(exact) for count in exact]
    return np.array([math.log(r.numerator) - math.log(r.denominator) if r else -np.inf for r in ratios])


def cross_entropy(p, q):
    is_held = p > 0
    return np.inf if (q[is_held] == 0).any() else -shares(p)[is_held] @ logs(q)[is_held]


def pearson(x, y):
    x, y = ([Fraction(value) - sum(map(Fraction, values)) / len(values) for value in values] for values in (x, y))
    xy, xx, yy = (sum(a * b for a, b in zip(u, v, strict=True)) for u, v in ((x, y), (x, x), (y, y)))
    return math.sqrt(xy * xy / (xx * yy)) * (1 if xy > 0 else -1)


def numbered(labels):
    return np.unique(labels, return_inverse=True)[1]


def mutual_information(x, y):
    return sklearn.metrics.mutual_info_score(numbered(x), numbered(y))


CLASSIFICATION = {"accuracy_score": {}, "cohen_kappa_score": {}, "confusion_matrix": {}, "fbeta_score": {"beta": 2}}
CLASSIFICATION |= {"f1_score": {}, "precision_score": {}, "recall_score": {}}
INFORMATION = {
    "entropy": (columns, lambda p, _: cross_entropy(p, p)),
    "cross_entropy": (columns, cross_entropy),
    "kl_divergence": (columns, lambda p, q: cross_entropy(p, q) - cross_entropy(p, p)),
    "mutual_information": (labellings, mutual_information),
    "conditional_entropy": (labellings, lambda x, y: mutual_information(x, x) - mutual_information(x, y)),
}
CORRELATION = {
    "pearson": pearson,
    "spearman": lambda x, y: pearson(stats.rankdata(x), stats.rankdata(y)),
    "kendall": lambda x, y: stats.kendalltau(x, y).statistic,
}


def test_every_metric_is_here():
    assert {*CLASSIFICATION, *INFORMATION, *CORRELATION} == set(metrics.__all__)


@pytest.mark.parametrize("name", CLASSIFICATION)
@given(labellings, st.none() | st.sampled_from(EXTREMES), st.sampled_from(["macro", "weighted", "micro"]))
def test_classification(name, labels, weight, average):
    options = CLASSIFICATION[name] | ({"average": average} if name[0] in "fpr" else {})
    pattern = np.arange(len(labels[0])) % 3 / 2 + (len(labels[0]) == 1)
    found = attempt(
        getattr(metrics, name), *labels, sample_weight=None if weight is None else weight * pattern, **options
    )
    if found is not None and weight != 5e-324:  # which cannot be halved
        truth, guess = numbered(np.concatenate(labels)).reshape(2, -1)
        expected = getattr(sklearn.metrics, name)(
            truth, guess, sample_weight=None if weight is None else pattern, **options
        )
        unit = weight if name == "confusion_matrix" and weight is not None else 1
        np.testing.assert_allclose(found / unit, expected, atol=1e-12)


@pytest.mark.parametrize("name", INFORMATION)
@given(data=st.data())
def test_information(name, data):
    strategy, reference = INFORMATION[name]
    x, y = data.draw(strategy)
    assume(
        strategy is labellings or not any(((each > 0) & (each < 1e-300)).any() for each in (x, y))
    )  # shares underflow
    if (found := attempt(getattr(metrics, name), *((x,) if name == "entropy" else (x, y)), base=math.e)) is not None:
        assert found == pytest.approx(reference(x, y), abs=1e-9)


@pytest.mark.parametrize("name", CORRELATION)
@given(columns)
def test_correlation(name, values):
    if len(values[0]) > 1 and np.isfinite(values).all() and any((column == column[0]).all() for column in values):
        with pytest.warns(UndefinedMetricWarning):
            assert np.isnan(getattr(metrics, name)(*values))
    elif (found := attempt(getattr(metrics, name), *values)) is not None:
        assert found == pytest.approx(CORRELATION[name](*values), abs=1e-9)


@pytest.mark.parametrize("damage", DAMAGE)
def test_malformed_sparse_matrices_are_refused(damage):
    table = np.arange(60).reshape(20, 3) % 2.0
    for name in ("accuracy_score", "f1_score", "mutual_information"):
        with pytest.raises(ValueError, match="malformed"):
            getattr(metrics, name)(damaged(table, "csr", damage), *[table] * (name != "mutual_information"))
