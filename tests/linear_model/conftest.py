import pytest

from skmlx.linear_model import _base


@pytest.fixture(autouse=True, scope="module")
def small_matrices_stay_sparse():
    """So that small cases reach the sparse kernels. scikit-learn's own tests run with the real limit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_base, "_SMALL_MATRIX", 0)
        yield
