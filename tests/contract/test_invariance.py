"""Origins, units, label names and rows without weight must not matter."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skmlx.tree import DecisionTreeClassifier
from tests.contract.probes import answers, assert_same, examples, without_units
from tests.contract.registry import each_case

EPOCH = 1_700_000_000
converges = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def outcome(case, change=lambda X: X):
    (X, y), (new, _) = examples(case), examples(case, 30, seed=1)
    found = answers(case.make().fit(change(X), y), change(new))
    if np.ndim(scores := found.get("decision_function")) == 2:  # a softmax leaves their common part free
        found["decision_function"] = scores - scores[:, :1]
    return found


@each_case("shift")
@pytest.mark.parametrize("origin", [EPOCH, [0, -EPOCH, 0, 0]], ids=["all", "one"])
def test_the_origin_changes_nothing(case, origin):
    assert_same(outcome(case, lambda X: X + origin), outcome(case), max(case.rtol, 1e-4))


@each_case("shift")
def test_float32_with_a_large_mean(case):
    assert_same(outcome(case, lambda X: (X + 8192).astype(np.float32)), outcome(case), 2e-3)


@each_case("unit")
@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40], ids=["small", "large"])
def test_the_unit_changes_nothing(case, unit):
    assert_same(without_units(outcome(case, lambda X: X * unit)), without_units(outcome(case)), case.rtol)


@each_case("units")
def test_each_column_may_have_its_own_unit(case):
    units = 2.0 ** np.array([-30, 0, 30, 12])
    assert_same(without_units(outcome(case, lambda X: X * units)), without_units(outcome(case)), case.rtol)


@each_case("timestamp", lambda case: case.is_classifier or case.is_regressor)
@pytest.mark.parametrize("stamped", [[3], [2, 3]], ids=["one", "two"])
@converges
def test_timestamps_do_not_hide_the_other_columns(case, stamped):
    X, y = examples(case, 200)
    dated = X.copy()
    dated[:, stamped] = EPOCH + 2**24 * X[:, stamped]
    assert case.make().fit(dated, y).score(dated, y) > case.make().fit(X, y).score(X, y) - 0.05


@each_case("timestamp", lambda case: "shift" in case.excuses and hasattr(case.prototype, "max_iter"))
@converges
def test_a_solver_converges_far_from_the_origin(case):
    """Where the origin does matter, columns can still stand in for the intercept."""
    X, y = examples(case, 200)
    assert case.make().fit(X + EPOCH, y).score(X + EPOCH, y) > 0.6


@each_case("integers")
def test_integers_that_float64_would_merge_are_refused(case):
    X, y = examples(case)
    whole = (X * 1024).astype(np.int64)
    whole[:, 1] += 2**62
    frame = pd.DataFrame(whole, columns=list("abcd")).astype({"a": float})
    held = [
        whole,
        -whole,
        whole.astype(np.uint64),
        whole.tolist(),
        frame,
        frame.convert_dtypes(),
        pl.from_pandas(frame),
    ]
    for X in held + [sparse.csr_array(whole)] * case.tags.input_tags.sparse:
        with pytest.raises(ValueError, match=r"olumn (1|'b') .* 2\*\*53"):
            case.make().fit(X, y)


@each_case("target_unit", lambda case: case.is_regressor)
@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40], ids=["small", "large"])
def test_predictions_follow_the_unit_of_the_targets(case, unit):
    X, y = examples(case)
    assert_allclose(case.make().fit(X, y * unit).predict(X) / unit, case.make().fit(X, y).predict(X), atol=1e-5)


@each_case("target_shift", lambda case: case.is_regressor)
def test_predictions_follow_the_origin_of_the_targets(case):
    X, y = examples(case)
    assert_allclose(case.make().fit(X, y + EPOCH).predict(X) - EPOCH, case.make().fit(X, y).predict(X), atol=1e-2)


LABELS = [
    (1, 2),
    (0, 2),
    (-1, 1),
    (False, True),
    (1.0, 5.0),
    (2**62, 2**62 + 1),
    ("no", "yes"),
    (-5, 0, 300),
    ("a", "b", "é"),
]


@each_case(where=lambda case: case.is_classifier)
def test_any_labels(case):
    X, y = examples(case)
    numbers = {2: y.clip(max=1), 3: y}
    expected = {count: case.make().fit(X, numbers[count]).predict(X) for count in numbers}
    for labels in map(np.array, LABELS):
        named = labels[numbers[len(labels)]]
        for held in [named] + [pd.Categorical(named, labels[::-1]), pl.Series(named)] * (len(labels) == 3):
            model = case.make().fit(X, held)
            assert model.classes_.tolist() == labels.tolist()
            assert model.predict(X).tolist() == labels[expected[len(labels)]].tolist()


@each_case(where=lambda case: case.tags.classifier_tags and case.tags.classifier_tags.multi_label)
def test_several_labels_may_be_minus_one_and_one(case):
    X, _ = examples(case)
    has = X[:, :2] > 1.5
    found, expected = (case.make().fit(X, y).predict(X) for y in (2 * has - 1, 1 * has))
    assert_array_equal(found > 0, expected > 0)


def with_strays(case):
    """Rows, and the same with every fifth replaced by one that is far off, and the weights that remove those."""
    X, y = examples(case)
    is_kept = np.arange(len(y)) % 5 > 0
    far = np.where(is_kept[:, None], X, 1e6 * X[::-1] + 1e9)
    return (
        X,
        y,
        far,
        np.where(is_kept, y, y[::-1] if case.is_classifier else 1e9),
        is_kept * (1 + np.arange(len(y)) % 2),
    )


@each_case(where=lambda case: case.takes_weights)
def test_a_weight_of_zero_removes_the_row(case):
    X, y, far, far_y, weights = with_strays(case)
    rows = slice(None) if "position" in case.excuses else weights > 0
    found, expected = (
        answers(case.make().fit(X, y, sample_weight=w), examples(case, 30, seed=1)[0])
        for X, y, w in ((far, far_y, weights), (X[rows], y[rows], weights[rows]))
    )
    if "neighbours" in expected:
        expected["neighbours"] = np.arange(len(y))[rows][expected["neighbours"]]
    assert_same(found, expected, case.rtol)


@each_case(where=lambda case: hasattr(case.prototype, "cache_size"))
def test_weights_of_zero_keep_the_support_indices_right(case):
    _, _, X, y, weights = with_strays(case)
    model = case.make().fit(X, y, sample_weight=weights)
    assert_array_equal(X[model.support_], model.support_vectors_)


@each_case(where=lambda case: hasattr(case.prototype, "leaf_size"))
def test_the_algorithm_changes_nothing_even_among_ties(case):
    X, y = examples(case, 300)
    X = X.round()
    first, *others = (answers(case.make(algorithm=name).fit(X, y), X) for name in ("auto", "kd_tree", "ball_tree"))
    for found in others:
        assert_same(found, first)
    if "neighbours" in first:
        gaps = (np.abs(X[:, None] - X) ** case.prototype.p).sum(axis=2)
        assert_array_equal(first["neighbours"][:, 0], gaps.argmin(axis=1))


def test_a_log_with_a_few_close_nanoseconds_is_accepted(rng):
    times = 1_700_000_000 * 10**9 + rng.integers(86_400 * 10**9, size=1000)
    times[1:4] = times[0] + np.arange(1, 4)
    is_late = times > np.median(times)
    assert DecisionTreeClassifier().fit(times[:, None], is_late).score(times[:, None], is_late) == 1
