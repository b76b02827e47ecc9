"""The sparse container that users asked for with `sklearn.set_config(sparse_interface=...)`."""

import copy
import functools
from typing import Any

from scipy import sparse
from sklearn import get_config

from skmlx._runtime.jit import Array


def csr_type() -> Any:
    return sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix


@functools.lru_cache(16)
def _blank_row(container: Any, n_columns: int) -> Any:
    return container((1, n_columns))


def csr_from(data: Array, indices: Array, indptr: Array, n_columns: int) -> Any:
    """For sound arrays, with one type of index. For a single row, SciPy's checks would take longer than making it."""
    if len(indptr) != 2:
        return csr_type()((data, indices, indptr), shape=(len(indptr) - 1, n_columns))
    row = copy.copy(_blank_row(csr_type(), n_columns))
    row.data, row.indices, row.indptr = data, indices, indptr
    return row
