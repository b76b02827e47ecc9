"""Each model on a real cluster against its own local fit, which the other tests hold to independent references."""

import pickle
import tracemalloc
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning

import skmlx.dask
from skmlx._engines.kmeans.draws import distinct_rows
from skmlx._engines.linear import proximal_newton
from skmlx.cluster import KMeans
from skmlx.decomposition import PCA, ProbabilisticPCA
from skmlx.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier, RidgeCV
from skmlx.mixture import BayesianGaussianMixture, GaussianMixture, _starts
from skmlx.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from skmlx.preprocessing import MinMaxScaler, StandardScaler

MODELS = [
    StandardScaler(),
    GaussianNB(),
    MultinomialNB(),
    BernoulliNB(binarize=3),
    PCA(3),
    LinearRegression(),
    Ridge(),
    LogisticRegression(class_weight="balanced"),
    KMeans(4, random_state=0),
    GaussianMixture(3, random_state=0),
]
CUTS = [0, 1, 2, 90, 90, 170]  # with empty pieces, and pieces of one row


def problem(model, n_rows=300, n_columns=5, n_classes=3, seed=0):
    """Rows in order of their class, so that most pieces lack some classes."""
    rng = np.random.default_rng(seed)
    y = np.sort(rng.integers(n_classes, size=n_rows))
    X = np.abs(rng.normal(size=(n_rows, n_columns)) + rng.uniform(2, 4, (n_classes, n_columns))[y])
    return X, X @ rng.normal(size=n_columns) + rng.normal(size=n_rows) if is_regressor(model) else y


def weights_with_zeros(n_rows):
    weights = np.random.default_rng(1).uniform(-0.3, 2, n_rows).clip(0)
    weights[:90] = 0
    return weights


def thinned(X, share):
    return sparse.csr_array(X * (np.random.default_rng(2).random(X.shape) < share))


def fitted_names(model):
    return {name for name in [*vars(model), "singular_"] if name.endswith("_") and hasattr(model, name)}


def assert_same_model(found, expected, rtol):
    assert fitted_names(found) == fitted_names(expected) - {"labels_"}
    for name in sorted(fitted_names(found)):
        ours, theirs = np.asarray(getattr(found, name)), np.asarray(getattr(expected, name))
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), name
        if theirs.dtype.kind == "f":
            size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            assert_allclose(ours, theirs, rtol=rtol, atol=rtol * size, err_msg=name)
        else:
            assert_array_equal(ours, theirs, err_msg=name)


@pytest.fixture
def fit_both(spread):
    def fit_both(model, X, y=None, weights=None, cuts=CUTS, rtol=1e-9):
        extra = {} if weights is None or isinstance(model, PCA) else {"sample_weight": weights}
        tables = {name: spread(table, cuts) for name, table in ({"y": y} | extra).items() if table is not None}
        found = pickle.loads(pickle.dumps(skmlx.dask.fit(clone(model), spread(X, cuts), **tables)))
        assert_same_model(found, clone(model).fit(X, y, **extra), rtol)
        return found

    return fit_both


@pytest.mark.parametrize("model", MODELS, ids=repr)
@settings(max_examples=3)
@given(cuts=st.lists(st.integers(0, 300), max_size=4).map(sorted), is_weighted=st.booleans(), seed=st.integers(0, 99))
def test_the_partitioning_changes_nothing(fit_both, model, cuts, is_weighted, seed):
    fit_both(model, *problem(model, seed=seed), weights_with_zeros(300) if is_weighted else None, cuts)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_frames_with_weightless_pieces(fit_both, model):
    X, y = problem(model)
    y = np.array(["ash", "elm", "oak"], object)[y] if is_classifier(model) else y
    weights = pd.Series(np.roll(weights_with_zeros(300), 2))
    found = fit_both(model, pd.DataFrame(X, columns=list("abcde")), pd.Series(y), weights, [1, 2, 90, 170])
    assert found.feature_names_in_.tolist() == list("abcde")


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_float32(fit_both, model):
    X, y = problem(model)
    fit_both(model, X.astype(np.float32), y, cuts=[100], rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        StandardScaler(with_mean=False),
        MultinomialNB(),
        BernoulliNB(),
        PCA(3, random_state=0),
        PCA(3, svd_solver="covariance_eigh"),
        LinearRegression(),
        Ridge(),
        Ridge(solver="sparse_cg", max_iter=500, tol=1e-11),
        LogisticRegression(),
        KMeans(4, random_state=0),
    ],
    ids=repr,
)
def test_sparse_chunks(fit_both, model):
    X, y = problem(model, 2000, 40)
    fit_both(model, thinned(X, 0.3), y, weights_with_zeros(2000), [1, 90, 700], rtol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        StandardScaler(with_std=False),
        GaussianNB(priors=[0.2, 0.3, 0.5]),
        PCA(0.8, svd_solver="full", whiten=True),
        PCA("mle"),
        PCA(2, svd_solver="power", random_state=0),
        *(
            PCA(2, svd_solver="randomized", n_oversamples=1, power_iteration_normalizer=name, random_state=0)
            for name in ("auto", "LU")
        ),
        LinearRegression(positive=True),
        Ridge(fit_intercept=False),
        LogisticRegression(C=np.inf, fit_intercept=False),
        LogisticRegression(l1_ratio=0.5, C=0.1, class_weight={0: 3, 1: 0.5}),
        KMeans(3, init="random", n_init=3, random_state=0),
        GaussianMixture(2, covariance_type="diag", init_params="random", n_init=2, random_state=0),
        GaussianMixture(2, covariance_type="tied", init_params="k-means++", random_state=0),
        GaussianMixture(2, covariance_type="spherical", init_params="random_from_data", random_state=0),
    ],
    ids=repr,
)
def test_other_parameters(fit_both, model):
    fit_both(model, *problem(model), weights_with_zeros(300) + (np.arange(300) < 2), rtol=1e-8)


@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(), PCA(3, svd_solver="randomized", random_state=0), PCA(5)], ids=repr
)
def test_more_columns_than_rows(fit_both, model):
    fit_both(model, *problem(model, 30, 80), cuts=[1, 12], rtol=1e-7)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge([0.1, 10])], ids=repr)
def test_several_targets_and_a_repeated_column(fit_both, model):
    X, y = problem(model)
    fit_both(model, np.c_[X, X[:, 0], np.full(300, 0.1)], np.c_[y, X[:, 0] ** 2], weights_with_zeros(300))


@pytest.mark.parametrize(
    "model",
    [StandardScaler(), GaussianNB(), PCA(), LinearRegression(), LogisticRegression(), *MODELS[-2:]],
    ids=repr,
)
def test_offsets_cost_no_digits(fit_both, model):
    X, y = problem(model)
    X[:, 0] += 1.7e9  # which leaves seven digits
    fit_both(model, X, y, rtol=1e-5)


def test_offsets_under_a_penalised_intercept(spread):
    X, y = problem(model := LogisticRegression(solver="liblinear"), 300, 4, 2)
    found = skmlx.dask.fit(model, spread(X + 1.7e9, [1, 25]), y).decision_function(X + 1.7e9)
    assert_allclose(found, LogisticRegression(solver="liblinear").fit(X + 1e5, y).decision_function(X + 1e5), atol=1e-3)


def test_a_timestamp_does_not_blur_the_noise_of_sparse_pca(fit_both):
    X = np.c_[thinned(problem(PCA())[0], 0.3).toarray(), np.linspace(1.7e9, 2e9, 300)]
    fit_both(PCA(1, random_state=0), sparse.csr_array(X))


def test_nearly_dependent_columns_are_refined_across_pieces(spread):
    X = np.vander(np.arange(1.0, 61), 8)[:, :-1]
    found = skmlx.dask.fit(LinearRegression(), spread(X, [1, 25]), X.sum(axis=1) + 1)
    assert_allclose([*found.coef_, found.intercept_], 1, rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LogisticRegression(), 2),
        (LogisticRegression(), 4),
        (LogisticRegression(solver="liblinear", l1_ratio=1, C=0.01), 2),
        (KMeans(12, random_state=0, max_iter=20), 4),
    ],
    ids=repr,
)
def test_rows_enough_to_be_sampled_and_screened(fit_both, model, n_classes):
    fit_both(model, *problem(model, 40_000, 6, n_classes), cuts=[1, 5001, 17_777], rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "rtol"),
    [
        (PCA(3, random_state=0), 1e-7),
        (LogisticRegression(), 1e-7),
        # Locally these take another solver, so they agree as far as `tol` asks.
        (Ridge(tol=1e-10), 1e-7),
        (LogisticRegression(l1_ratio=1, C=0.3, tol=1e-7), 1e-4),
    ],
    ids=repr,
)
def test_wide_sparse_chunks(spread, model, rtol):
    X, y = problem(model, 300, 3000, n_classes=2)
    X = thinned(X, 0.02)
    found, expected = skmlx.dask.fit(clone(model), spread(X, [1, 100]), y), clone(model).fit(X, y)
    for name in {"components_", "coef_", "intercept_"} & vars(expected).keys():
        assert_allclose(getattr(found, name), getattr(expected, name), atol=rtol, err_msg=name)


def test_randomized_pca_of_fewer_directions_than_it_carries(fit_both):
    X = np.random.default_rng(0).normal(size=(300, 2)) @ np.random.default_rng(1).normal(size=(2, 20))
    fit_both(PCA(1, svd_solver="randomized", iterated_power=1, random_state=0), X)


def test_constant_and_missing_values_are_known_across_pieces(fit_both):
    X, y = problem(GaussianNB())
    X[:, 0] = 1.7e9 + 0.1
    fit_both(GaussianNB(), X, y)
    X[:170, 1] = X[:, 2] = np.nan
    assert fit_both(StandardScaler(), X).scale_[0] == 1


def test_seeds_in_far_clusters(fit_both):
    X = np.random.default_rng(0).normal(size=(9000, 2)) + np.repeat([[0, 0], [1e9, 0], [0, 2e9]], 3000, axis=0)
    fit_both(KMeans(6, random_state=0, max_iter=1), X, cuts=[3000, 7000], rtol=1e-7)


def test_empty_clusters_take_the_same_rows(fit_both):
    X = np.random.default_rng(0).integers(4, size=(300, 3)).astype(float)  # many are equally far
    fit_both(KMeans(5, init=np.r_[X[:2], np.full((3, 3), 99)]), X, rtol=1e-13)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        fit_both(KMeans(3, random_state=0), X[:, :1] // 2)


def test_labels_stay_on_the_cluster(spread):
    X, _ = problem(model := KMeans(3, random_state=0))
    labels = model.fit(X).labels_
    assert not hasattr(skmlx.dask.fit(model, spread(X, [100])), "labels_")
    assert_array_equal(skmlx.dask.predict(model, spread(X, [100])).compute(), labels)


@pytest.mark.parametrize("seed", range(5))
def test_rows_are_drawn_as_numpy_draws_them(seed):
    weights = np.random.default_rng(seed).random(30) ** 4
    expected = np.random.RandomState(seed).choice(30, 20, replace=False, p=weights / weights.sum())
    assert_array_equal(distinct_rows(weights, 20, np.random.RandomState(seed)), expected)


@pytest.mark.parametrize("most_shuffled", [10, 1000])
def test_even_draws(fit_both, monkeypatch, most_shuffled):
    monkeypatch.setattr(_starts, "_MOST_SHUFFLED", most_shuffled)
    model = GaussianMixture(2, init_params="random_from_data", random_state=0)
    fit_both(model, *problem(model))


@pytest.mark.parametrize("model", [LogisticRegression(max_iter=1), GaussianMixture(2, max_iter=2, random_state=0)])
def test_warm_starts(spread, model):
    (X, y), found, expected = problem(model), *(clone(model).set_params(warm_start=True) for _ in range(2))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for _ in range(2):
            assert_same_model(skmlx.dask.fit(found, spread(X, [100]), y), expected.fit(X, y), 1e-9)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_infinity_is_named(spread, model):
    X, y = problem(model)
    X[200, 1] = np.inf
    with pytest.raises(ValueError, match="X contains infinity"):
        skmlx.dask.fit(clone(model), spread(X, [100]), y)


def test_what_is_refused(spread, monkeypatch):
    X, y = problem(KMeans(), n_classes=2)
    for model in RidgeClassifier(), RidgeCV(), BayesianGaussianMixture(), ProbabilisticPCA(), MinMaxScaler():
        with pytest.raises(TypeError, match="cannot fit"):
            skmlx.dask.fit(model, spread(X, []), y)
    with pytest.raises(ValueError, match="Pass the centres"):
        skmlx.dask.fit(KMeans(2, init=lambda X, k, random_state: X[:k]), spread(X, []))
    for model in KMeans(2), PCA():
        with pytest.raises(ValueError, match="too small for float64"):
            skmlx.dask.fit(model, spread(X[:3] * 1e-160, [1, 2]))
    with pytest.raises(ValueError, match="Cannot center sparse"):
        skmlx.dask.fit(StandardScaler(), spread(thinned(X, 0.5), []))
    monkeypatch.setattr(proximal_newton, "LARGEST_GRAM", 2)
    with pytest.raises(ValueError, match="Lower C"):
        skmlx.dask.fit(LogisticRegression(l1_ratio=1), spread(X, []), y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_client_holds_nothing_for_each_row(client):
    def peak_bytes(model, X, y):
        tracemalloc.start()
        try:
            skmlx.dask.fit(model, X, y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    n_rows = 1_600_000
    X = da.random.default_rng(0).random((n_rows, 3), chunks=(n_rows // 2, 3))
    X, y = client.persist([X, (X[:, 0] * 1.5 + X[:, 1]).astype(int) % 2])
    for model in MODELS:
        model = clone(model).set_params(**{name: 1 for name in ["max_iter"] if model.get_params().get(name)})
        few = peak_bytes(model, X[:: n_rows // 100], y[:: n_rows // 100])
        assert peak_bytes(model, X, y) - few < n_rows / 3, model
