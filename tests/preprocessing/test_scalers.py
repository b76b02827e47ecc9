import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as peer

from skmlx._engines.scaling.moments import column_moments, merge
from skmlx.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler
from tests.support import saved_copies

SCALERS = [StandardScaler, MinMaxScaler]
LAYOUTS = [np.ascontiguousarray, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[::-1, ::2][::-1]]


def with_gaps(rng, shape):
    X = rng.normal(rng.normal(size=shape[1]), 3, shape)
    X[2:][rng.random(X[2:].shape) < 0.1] = np.nan
    return X


@pytest.mark.parametrize("scaler", SCALERS)
@given(st.integers(2, 300), st.integers(1, 300), st.sampled_from(LAYOUTS), st.sampled_from([np.float64, np.float32]))
def test_results_equal_scikit_learns(scaler, n_rows, n_columns, layout, dtype):
    X = layout(with_gaps(np.random.default_rng(n_rows), (n_rows, n_columns)).astype(dtype))
    ours, theirs = scaler().fit(X), getattr(peer, scaler.__name__)().fit(X.astype(float))
    found, tolerance = ours.transform(X), 1e-5 if dtype == np.float32 else 1e-10
    assert found.dtype == dtype
    assert_allclose(found, theirs.transform(X.astype(float)), atol=tolerance)
    assert_allclose(ours.inverse_transform(found), X, atol=tolerance)
    assert_array_equal(ours.n_samples_seen_, theirs.n_samples_seen_)


@pytest.mark.parametrize("scaler", SCALERS)
@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("shape", [(200_001, 3), (2003, 301)])
def test_large_input_on_any_number_of_threads(rng, scaler, layout, shape):
    X = layout(with_gaps(rng, shape))
    one, three = (scaler(n_jobs=n_jobs).fit_transform(X) for n_jobs in (1, 3))
    assert_array_equal(one, three)
    assert np.nanmax(np.abs(one - getattr(peer, scaler.__name__)().fit_transform(X))) < 1e-11


@pytest.mark.parametrize("hold", [*LAYOUTS[:2], sparse.csr_array, sparse.csc_matrix])
def test_weights_are_repeated_rows(rng, hold):
    X, weights = with_gaps(rng, (50, 4)) * (rng.random((50, 4)) < 0.6), rng.integers(0, 4, 50)
    X[:, 3] = 0.1
    scaler, repeated = (
        StandardScaler(with_mean=False).fit(hold(X), sample_weight=weights / 7),
        X.repeat(weights, axis=0),
    )
    assert_allclose(scaler.mean_, np.nanmean(repeated, axis=0))
    assert_allclose(scaler.scale_, [*np.nanstd(repeated[:, :3], axis=0), 1])


def test_large_sparse_input_with_an_offset_and_an_infinity(rng):
    X = with_gaps(rng, (200_000, 4)) * (rng.random((200_000, 4)) < 0.5)
    X[:, 0] += 1.7e9
    held = sparse.csr_array(X)
    assert_allclose(StandardScaler(with_mean=False).fit(held).scale_, np.nanstd(X, axis=0), rtol=1e-7)
    held.data[0] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        StandardScaler(with_mean=False).fit(held)


def test_moments_of_parts_merge_into_the_wholes(rng):
    X = with_gaps(rng, (90, 3)) + 1e6
    X[:30, 0] = np.nan
    merged = merge([column_moments(part, None, 1) for part in np.split(X, [30, 31])])
    assert_allclose(merged, column_moments(X, None, 1), rtol=1e-9)


@pytest.mark.parametrize("scaler", SCALERS)
def test_a_column_that_starts_empty_is_learnt_later(scaler):
    model = scaler().partial_fit([[np.nan, 1.0]]).partial_fit([[2.0, 3.0], [4.0, 2.0]])
    assert model.transform([[4.0, np.nan]])[0, 0] == 1


@pytest.mark.parametrize("scaler", SCALERS)
@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 0.01), (0, 1e-20), (0, 1e100)])
def test_offsets_and_units_do_not_matter(rng, scaler, offset, unit):
    X = rng.normal(size=(100_000, 2))
    assert np.abs(scaler().fit_transform(offset + unit * X) - scaler().fit_transform(X)).max() < 1e-4


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_a_constant_becomes_exactly_zero(layout):
    X = layout(np.tile([0.1, 1e15 / 3], (300_007, 1)))
    scaler = StandardScaler()
    assert not scaler.fit_transform(X).any()
    assert scaler.scale_.tolist() == [1, 1]


@pytest.mark.parametrize("scaler", SCALERS)
@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_infinity_is_refused_and_nothing_is_lost(rng, scaler, layout):
    X = layout(rng.normal(size=(99, 3)))
    model = scaler().fit(X)
    X[70, 1] = -np.inf
    before = X.copy()
    for method in (scaler().fit, model.transform, model.inverse_transform, scaler(copy=False).fit(X[:9]).transform):
        with pytest.raises(ValueError, match="infinity"):
            method(X)
    assert_array_equal(X, before)


@pytest.mark.parametrize("kind", [*SCALERS, PolynomialFeatures])
@pytest.mark.parametrize("library", [pd, pl])
def test_frames_in_and_out(kind, library):
    frame = library.DataFrame({"age": [20, 30, 70], "member": [True, False, True]})
    found = kind().set_output(transform=library.__name__).fit_transform(frame)
    expected = getattr(peer, kind.__name__)().set_output(transform=library.__name__).fit_transform(frame)
    assert (type(found), list(found.columns)) == (library.DataFrame, list(expected.columns))
    assert_allclose(found.to_numpy(), expected.to_numpy())


@pytest.mark.parametrize("kind", [*SCALERS, PolynomialFeatures])
def test_saved_models(rng, kind, tmp_path):
    X = rng.normal(size=(20, 3))
    model = kind().fit(X)
    for copy in saved_copies(model, tmp_path):
        assert_array_equal(copy.transform(X), model.transform(X))


@pytest.mark.parametrize("scaler", SCALERS)
def test_a_column_may_be_named_like_an_attribute(scaler):
    frame = pd.DataFrame({"dtype": [1.0, 3.0], "shape": [0.0, 4.0]})
    assert scaler().fit_transform(frame)[1].tolist() == [1, 1]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_sparse_columns_of_every_fullness(rng, dtype):
    X = (rng.normal(1e6, 1, (400, 21)) * (rng.random((400, 21)) < np.linspace(0, 1, 21))).astype(dtype)
    X[7, 3], weights = np.nan, rng.integers(1, 4, 400)
    repeated = X.astype(float).repeat(weights, axis=0)
    for columns in (slice(None), slice(5, 6)):
        scaler = StandardScaler(with_mean=False).fit(sparse.csr_array(X[:, columns]), sample_weight=weights / 7)
        assert_allclose(scaler.mean_, np.nanmean(repeated[:, columns], axis=0), rtol=1e-13)
        assert_allclose(scaler.var_, np.nanvar(repeated[:, columns], axis=0), rtol=1e-9)


@pytest.mark.parametrize(("with_mean", "switch"), [(True, "with_std"), (False, "with_std"), (False, "with_mean")])
def test_a_statistic_cannot_start_midway(with_mean, switch):
    scaler = StandardScaler(with_mean=with_mean, with_std=False).partial_fit([[0.0], [10.0]])
    with pytest.raises(ValueError, match="switched on"):
        scaler.set_params(**{switch: True}).partial_fit([[5.0]])
    assert scaler.fit([[0.0], [10.0]]).mean_ == [5]
