import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as peer

from skmlx.preprocessing import PolynomialFeatures

DEGREES = st.tuples(st.integers(0, 5), st.integers(1, 5)).map(sorted).map(tuple)


@pytest.mark.parametrize("hold", [np.array, np.asfortranarray, sparse.csr_array, sparse.csc_matrix])
@given(st.integers(1, 6), DEGREES, st.booleans(), st.booleans(), st.sampled_from("CF"))
def test_columns_are_the_products_that_powers_lists(hold, n_features, degree, distinct, bias, order):
    rng = np.random.default_rng(n_features)
    X = rng.normal(size=(9, n_features)) * (rng.random((9, n_features)) < 0.6)
    params = {"degree": degree, "interaction_only": distinct, "include_bias": bias, "order": order}
    model = PolynomialFeatures(**params)
    found = model.fit_transform(hold(X))
    assert found.has_canonical_format if sparse.issparse(found) else found.flags[order]
    assert_allclose(sparse.csr_array(found).toarray(), (X[:, None] ** model.powers_).prod(axis=2))
    if model.n_output_features_:
        assert_array_equal(
            model.get_feature_names_out(), peer.PolynomialFeatures(**params).fit(X).get_feature_names_out()
        )


@pytest.mark.parametrize("hold", [np.array, sparse.csr_array])
def test_many_tasks(rng, hold):
    X = rng.normal(size=(4000, 8))
    found = PolynomialFeatures(3).fit_transform(hold(X))
    assert_array_equal(
        found.toarray() if sparse.issparse(found) else found, peer.PolynomialFeatures(3).fit_transform(X)
    )


def test_columns_past_32_bits():
    width = 3_000_000
    found = PolynomialFeatures((3, 3)).fit_transform(sparse.csr_array(([2.0, 3.0], ([0, 0], [0, width - 1]))))
    assert found.indices.tolist() == [0, 1, width, math.comb(width + 1, 2), math.comb(width + 2, 3)]
    assert found.data.tolist() == [1, 8, 12, 18, 27]


@pytest.mark.parametrize("hold", [np.array, sparse.csr_array])
def test_a_blow_up_is_refused(hold):
    X = hold(np.ones((100, 1000)))
    with pytest.raises(ValueError, match=r"GiB.*Lower the degree"):
        PolynomialFeatures(5).fit_transform(X)
    with pytest.raises(ValueError, match="too many terms"):
        PolynomialFeatures(10**6).fit(X)


def test_bad_sparse_input_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        PolynomialFeatures().fit(sparse.csr_array([[np.nan, 1.0]]))
    X = sparse.csr_array(np.eye(2))
    X.indices[1] = 7
    with pytest.raises(ValueError, match="out of range"):
        PolynomialFeatures().fit_transform(X)
