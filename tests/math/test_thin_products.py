import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from skmlx._engines.linear.products import times_matrix
from skmlx._engines.thin.affine import Affine
from skmlx._engines.thin.gram import narrow_products
from skmlx._engines.thin.product import add_product
from skmlx._math.rows import as_rows

LAYOUTS = [np.array, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[::-1, ::2]]
SHAPES = {"n": st.integers(1, 140), "d": st.integers(1, 21), "k": st.integers(1, 37)}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@given(**SHAPES, layout=st.sampled_from(LAYOUTS), floor=st.sampled_from([0.0, -np.inf]))
def test_affine_maps_agree_with_numpy_and_stay_within_their_rows(dtype, n, d, k, layout, floor):
    rng = np.random.default_rng(n)
    X, W, b = layout(rng.normal(size=(n, d)).astype(dtype)), rng.normal(size=(d, k)), rng.normal(size=k)
    X[n // 2, 0] = np.nan
    out = np.full((n + 8, k), 7, dtype)
    Affine(W, b, np.dtype(dtype), 1000, floor)(X, out[:n])
    np.testing.assert_allclose(out[:n], np.maximum(X @ W + b, floor), atol=200 * np.finfo(dtype).eps)
    assert (out[n:] == 7).all()


@given(**SHAPES)
def test_sparse_products_agree_with_scipy(n, d, k):
    rng = np.random.default_rng(n)
    X, coef = sparse.random_array((n, d), density=0.3, format="csr", rng=rng), rng.normal(size=(d + 1, k))
    times_matrix(as_rows(X), 0, coef, out := np.empty((n, k)))
    np.testing.assert_allclose(out, X @ coef[:-1] + coef[-1], atol=1e-13)


@given(**SHAPES, layout=st.sampled_from(LAYOUTS), dtype=st.sampled_from(["f8", "f4"]), is_weighted=st.booleans())
def test_products_of_columns_agree_with_numpy(n, d, k, layout, dtype, is_weighted):
    rng = np.random.default_rng(n)
    X, extra = layout(rng.normal(size=(n, d)).astype(dtype)), layout(rng.normal(size=(n, k)))
    origin, weights = rng.normal(size=d), rng.random(n) if is_weighted else None
    columns = np.c_[X - origin, extra]
    expected = columns.T * (weights if is_weighted else 1) @ columns
    np.testing.assert_allclose(narrow_products(X, extra, origin, weights), expected, atol=1e-11)


@given(st.integers(1, 70), st.integers(1, 140), st.integers(1, 26), st.sampled_from("CF"))
def test_a_product_with_a_few_columns(n_rows, depth, n_columns, order):
    rng = np.random.default_rng(n_rows)
    A, B = np.asarray(rng.normal(size=(n_rows, depth)), order=order), rng.normal(size=(depth, n_columns))
    out = np.ones((n_rows + 1, n_columns))
    add_product(A, B, out[:-1])
    np.testing.assert_allclose(out, np.vstack([A @ B, np.zeros(n_columns)]) + 1, atol=1e-12)
