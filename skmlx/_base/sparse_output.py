"""The sparse container that users asked for with `sklearn.set_config(sparse_interface=...)`."""

from typing import Any

from scipy import sparse
from sklearn import get_config


def csr_type() -> Any:
    return sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
