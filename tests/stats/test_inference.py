import functools
import itertools

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import metrics as peer

from skmlx.stats import bootstrap_ci, compare_models, paired_bootstrap_test, permutation_test
from skmlx.stats._scorers import BUILDERS

matplotlib.use("agg")
TESTS = [paired_bootstrap_test, permutation_test]


def peer_metric(name):
    if name.startswith("neg_"):
        return lambda y_true, y_pred: -peer_metric(name[4:])(y_true, y_pred)
    if name == "roc_auc_ovr":
        return functools.partial(peer.roc_auc_score, multi_class="ovr")
    family, _, average = name.partition("_")
    if family in ("f1", "precision", "recall"):
        return functools.partial(getattr(peer, f"{family}_score"), average=average or "binary", zero_division=0)
    return getattr(peer, name, None) or getattr(peer, "cohen_kappa_score" if "kappa" in name else f"{name}_score")


def problem(name, rng, n_rows):
    """Targets, and the predictions of two equally good models."""
    if name == "r2" or name.endswith("error"):
        y = rng.normal(size=n_rows)
        return y, *(y + rng.normal(0, 0.5, (2, n_rows)))
    if name == "roc_auc_ovr":
        return np.arange(n_rows) % 3, *rng.dirichlet(np.ones(3), (2, n_rows))
    if name == "roc_auc" or name.endswith("loss"):
        y = rng.integers(2, size=n_rows)
        return y, *special.expit(np.round(y + rng.normal(size=(2, n_rows)), 1))
    n_classes = 2 if name in ("f1", "precision", "recall") else 4
    y = rng.integers(n_classes, size=n_rows)
    return y, *np.where(rng.random((2, n_rows)) < 0.6, y, rng.integers(n_classes, size=(2, n_rows)))


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("name", BUILDERS)
def test_a_named_metric_is_scikit_learns_on_the_same_resamples(rng, name):
    y, a, b = problem(name, rng, 40)
    if len(np.unique(y)) == 4:
        y[0], a[1] = 4, 5  # classes that many resamples lack
    calls = [functools.partial(bootstrap_ci, y, a, confidence_level=0.7)]
    calls += [functools.partial(permutation_test, y, a, b)] * ("auc" not in name)  # which swaps ranks, not scores
    for call in calls:
        found, expected = (call(metric=metric, n_resamples=12, random_state=0) for metric in (name, peer_metric(name)))
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("name", ["r2", "mean_squared_error", "root_mean_squared_error", "log_loss"])
def test_several_columns(rng, name):
    y_pred = rng.dirichlet(np.ones(3), 60)
    y = np.arange(60) % 3 if name == "log_loss" else 1e6 + rng.random((60, 3))
    assert bootstrap_ci(y, y_pred, metric=name, n_resamples=5).estimate == pytest.approx(peer_metric(name)(y, y_pred))


def test_the_interval_agrees_with_scipy(rng):
    y, y_pred, _ = problem("r2", rng, 100)
    expected = stats.bootstrap([(y - y_pred) ** 2], np.mean, method="percentile", random_state=0).confidence_interval
    assert bootstrap_ci(y, y_pred, metric="mean_squared_error", random_state=0)[1:] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_permutations_of_accuracy_give_the_exact_mcnemar_test(alternative):
    a, b = [1] * 14 + [0] * 6 + [1] * 50, [0] * 14 + [1] * 6 + [1] * 50
    result = permutation_test([1] * 70, a, b, alternative=alternative, n_resamples=50_000, random_state=0)
    assert result.statistic == pytest.approx(8 / 70)
    assert result.pvalue == pytest.approx(stats.binomtest(14, 20, alternative=alternative).pvalue, abs=0.005)


@pytest.mark.parametrize("name", ["accuracy", "f1_macro", "roc_auc", "neg_mean_squared_error", "r2"])
def test_intervals_cover_the_true_score(rng, name):
    truth = bootstrap_ci(*problem(name, rng, 400_000)[:2], metric=name, n_resamples=1).estimate
    samples = (problem(name, rng, 300)[:2] for _ in range(500))
    intervals = [bootstrap_ci(*sample, metric=name, n_resamples=499, random_state=rng) for sample in samples]
    assert 0.92 <= np.mean([low <= truth <= high for _, low, high in intervals]) <= 0.975


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("name", ["accuracy", "f1_macro", "roc_auc", "mean_absolute_error"])
def test_the_error_rate_holds_under_the_null(rng, test, name):
    results = [test(*problem(name, rng, 200), metric=name, n_resamples=199, random_state=rng) for _ in range(500)]
    assert 0.02 <= np.mean([result.pvalue <= 0.05 for result in results]) <= 0.075


@pytest.mark.parametrize("test", TESTS)
def test_p_values_lie_above_zero_and_reach_one(test):
    y = np.arange(200) % 2
    assert test(y, y, 1 - y, n_resamples=99) == (1, 0.01)
    assert test(y, y, 1 - y, n_resamples=99, alternative="less") == (1, 1)
    assert test(y, y * 0.3, y * 0.3, metric="r2", n_resamples=99) == (0, 1)


def test_the_scale_of_scores_does_not_matter_to_auc(rng):
    y, a, b = problem("roc_auc", rng, 100)
    plain = permutation_test(y, a, b, metric="roc_auc", random_state=0)
    assert permutation_test(y, np.c_[1 - a, a], 100 * b - 7, metric="roc_auc", random_state=0) == plain


def test_threads_and_containers_change_nothing(rng):
    y, a, b = problem("accuracy", rng, 5000)
    names, options = np.array(list("abcd")), {"metric": "f1_macro", "n_resamples": 500, "random_state": 3}
    held = pd.Series(names[y], index=-np.arange(5000)), pl.Series(names[a]), names[b].tolist()
    assert bootstrap_ci(y, a, n_jobs=1, **options) == bootstrap_ci(*held[:2], n_jobs=3, **options)
    assert permutation_test(y, a, b, n_jobs=1, **options) == permutation_test(*held, n_jobs=3, **options)


def test_resamples_without_a_class_are_left_out():
    with pytest.warns(UserWarning, match=r"undefined on \d+ of 999"):
        assert bootstrap_ci([0] * 9 + [1], range(10), metric="roc_auc", n_resamples=999) == (1, 1, 1)


@pytest.mark.parametrize(
    ("y_pred", "options", "cause"),
    [
        ([0, 1], {}, "3 rows, but y_pred has 2"),
        ([0.2, 0.9, 0.4], {}, "continuous"),
        ([0, 1, 2], {"metric": "f1"}, "f1_macro"),
        ([0, 1, np.nan], {"metric": "r2"}, "NaN"),
        ([-1, 3, 2], {"metric": "neg_log_loss"}, "probabilities"),
        ([0, 1, 1], {"metric": "auc"}, "roc_auc"),
        ([0, 1, 1], {"confidence_level": 95}, "confidence_level"),
        ([0, 1, 1], {"n_resamples": 0}, "n_resamples"),
    ],
)
def test_bad_input_is_explained(y_pred, options, cause):
    with pytest.raises(ValueError, match=cause):
        bootstrap_ci([0, 1, 1], y_pred, **options)


@pytest.mark.parametrize(("name", "test"), [("bootstrap", paired_bootstrap_test), ("permutation", permutation_test)])
def test_comparisons_are_the_single_results_corrected(rng, name, test):
    y, a, b = problem("accuracy", rng, 300)
    models, options = {"a": a, "b": b, "weak": np.where(np.arange(300) < 45, 0, a)}, {"random_state": 0}
    holm = compare_models(y, models, test=name, **options)
    bonferroni = compare_models(y, pd.DataFrame(models), test=name, correction="bonferroni", **options)
    assert_allclose(np.c_[holm.scores, holm.low, holm.high], [bootstrap_ci(y, p, **options) for p in models.values()])

    raw = np.array([test(y, *pair, **options).pvalue for pair in itertools.combinations(models.values(), 2)])
    upper, (least, middle, most) = np.triu_indices(3, 1), np.sort(raw)
    assert_allclose(holm.raw_pvalues[upper], raw)
    assert_allclose(bonferroni.pvalues.T[upper], np.minimum(3 * raw, 1))
    expected = np.minimum([3 * least, max(3 * least, 2 * middle), max(3 * least, 2 * middle, most)], 1)
    assert_allclose(holm.pvalues[upper][np.argsort(raw)], expected)


def test_the_table_and_the_plot():
    y = np.arange(100) % 2
    comparison = compare_models(y, {"right": y, r"$\wrong$": 1 - y}, n_resamples=999)
    assert str(comparison).splitlines() == [
        r"model     accuracy    95% interval  p vs right  p vs $\wrong$",
        r"right        1.000  [1.000, 1.000]           -          0.001",
        r"$\wrong$     0.000  [0.000, 0.000]       0.001              -",
        "p-values: permutation test, Holm correction",
    ]
    ax = comparison.plot()
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == comparison.names
    assert ax.lines[0].get_xdata().tolist() == [1, 0]


def test_a_function_may_score_rows_of_several_lengths():
    def token_accuracy(y_true, y_pred):
        return np.mean(np.concatenate(y_true) == np.concatenate(y_pred))

    tags = [["noun", "verb"], ["noun"], ["verb", "verb", "noun"]] * 10
    nouns = [["noun"] * len(sentence) for sentence in tags]
    options = {"metric": token_accuracy, "n_resamples": 99, "random_state": 0}
    assert bootstrap_ci(tags, nouns, **options).estimate == 0.5
    assert permutation_test(tags, tags, nouns, **options) == (0.5, 0.01)


def test_nullable_frames_reach_a_function_as_numbers(rng):
    y, y_pred = rng.integers(2, size=(2, 30, 3))
    options = {"metric": peer.accuracy_score, "n_resamples": 9, "random_state": 0}
    assert bootstrap_ci(pd.DataFrame(y).convert_dtypes(), y_pred, **options) == bootstrap_ci(y, y_pred, **options)
