"""Products of features, by degree and then in lexicographic order.

The terms of degree k that start with feature f are f times a tail of the terms of degree k - 1: those that start
with f or later (strictly later, if no feature may repeat). So each degree is made of runs of the one before.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.scaling.layout import ENTRIES_PER_TASK
from skmlx._math.rows import Csr, as_rows
from skmlx._runtime.jit import Array, helper, inline, kernel
from skmlx._runtime.threads import run_chunks


class Terms(NamedTuple):
    """Which products are wanted: the bias, then degrees `lowest` (at least 1) to `highest`."""

    lowest: int
    highest: int
    distinct: bool
    bias: bool

    def up_to(self, degree: int, n_features: int) -> int:
        """The number of terms of degrees 1 to `degree`."""
        if self.distinct:
            return sum(math.comb(n_features, k) for k in range(1, min(degree, n_features) + 1))
        return math.comb(n_features + degree, degree) - 1

    def count(self, n_features: int) -> int:
        return self.bias + self.up_to(self.highest, n_features) - self.up_to(self.lowest - 1, n_features)


def expand_dense(X: Array, terms: Terms, order: Any, n_threads: int) -> Array:
    n_rows, n_features = X.shape
    out = np.empty((n_rows, terms.count(n_features)), X.dtype, order)
    n_all = terms.up_to(terms.highest, n_features)
    if not n_all:
        out[:] = 1
        return out
    # Lower degrees that are not wanted are still steps on the way, so those rows are made in a scratch space.
    skipped, rows = terms.up_to(terms.lowest - 1, n_features), as_rows(X)
    direct = not skipped and out.flags.c_contiguous

    def expand(start: int, stop: int) -> None:
        heads = np.empty(n_features + 1, np.int64)
        block = out[start:stop] if direct else np.empty((stop - start, n_all), X.dtype)
        _expand_rows(rows[start:stop], terms.highest, terms.distinct, heads, block)
        if not direct:
            out[start:stop, terms.bias :] = block[:, skipped:]
        out[start:stop, : terms.bias] = 1  # here, or one thread would touch every new page first

    run_chunks(expand, n_rows, ENTRIES_PER_TASK // (n_all if order == "C" else 4 * n_all) + 8, n_threads)
    return out


def sparse_row_sizes(X: Any, terms: Terms) -> Array:
    """The entries in each row of the expansion of a CSR matrix, as floats, which cannot overflow."""
    lengths, length_of_row = np.unique(np.diff(X.indptr), return_inverse=True)
    return np.array([terms.count(length) for length in lengths.tolist()], np.float64)[length_of_row]


def expand_sparse(X: Any, terms: Terms, row_sizes: Array, n_threads: int) -> tuple[Array, Array, Array]:
    """The data, indices and indptr of the expansion of a canonical CSR matrix."""
    indptr = np.append(0, row_sizes.astype(np.int64).cumsum())
    index_type = np.int32 if max(terms.count(X.shape[1]), indptr[-1]) < 2**31 else np.int64
    data, indices = np.empty(indptr[-1], X.dtype), np.empty(indptr[-1], index_type)
    longest, rows = int(np.diff(X.indptr).max()), as_rows(X)
    first_column = terms.bias - terms.up_to(terms.lowest - 1, X.shape[1])
    last_columns = np.array([first_column + terms.up_to(k, X.shape[1]) - 1 for k in range(terms.highest + 1)])

    def expand(start: int, stop: int) -> None:
        size = terms.up_to(terms.highest, longest)
        scratch = np.empty(longest + 1, np.int64), np.empty(size, X.dtype), np.empty(size, np.int64)
        _expand_csr(rows, *terms, last_columns, *scratch, data, indices, indptr, start, stop)

    run_chunks(expand, X.shape[0], ENTRIES_PER_TASK * X.shape[0] // (len(data) + 1) + 1, n_threads)
    return data, indices, indptr.astype(index_type)


@inline
def _multiply_run(factor: float, products: Array, source: int, length: int, target: int) -> None:
    for k in range(np.uint64(length)):
        products[np.uint64(target) + k] = factor * products[np.uint64(source) + k]


@inline
def _start_with(x: Array, heads: Array, products: Array) -> None:
    """Degree 1. `heads[f]` is where the latest degree's terms that start with f begin; the last, where all end."""
    for f in range(len(x)):
        products[f], heads[f] = x[f], f
    heads[len(x)] = len(x)


@kernel
def _expand_rows(X: Array, highest: int, distinct: bool, heads: Array, out: Array) -> None:
    """Write degrees 1 to `highest` to the last columns of `out`, which has one more if it has a bias."""
    n_features = X.shape[1]
    n_all = 0
    for degree in range(1, highest + 1):
        n_all += _count_terms(n_features, degree, distinct)
    for i in range(len(X)):
        products = out[i, out.shape[1] - n_all :]
        _start_with(X[i], heads, products)
        for _ in range(1, highest):
            end = size = heads[n_features]
            for f in range(n_features):
                source = heads[f + distinct]
                _multiply_run(X[i, f], products, source, end - source, size)
                heads[f] = size
                size += end - source
            heads[n_features] = size


@helper
def _count_terms(n_features: int, degree: int, distinct: bool) -> int:
    count = 1
    for k in range(degree):
        factor = n_features - k if distinct else n_features + k
        count = count // (k + 1) * factor + count % (k + 1) * factor // (k + 1)  # no product exceeds the result
    return count


@kernel
def _expand_csr(
    X: Csr,
    lowest: int,
    highest: int,
    distinct: bool,
    bias: bool,
    last_columns: Array,
    heads: Array,
    products: Array,
    followers: Array,
    data: Array,
    indices: Array,
    indptr: Array,
    start: int,
    stop: int,
) -> None:
    """Write `data` and `indices` for some rows.

    A term's column is found from its `followers`, the terms of its degree that come after it: those of its tail,
    and all that use only later features than its first.
    """
    for i in range(start, stop):
        x, columns = X.data[X.indptr[i] : X.indptr[i + 1]], X.indices[X.indptr[i] : X.indptr[i + 1]]
        written, begin = indptr[i], 0
        if bias:
            data[written], indices[written] = 1, 0
            written += 1
        for degree in range(1, highest + 1):
            if degree == 1:
                _start_with(x, heads, products)
                for f in range(len(x)):
                    followers[f] = X.shape[1] - 1 - columns[f]
            else:
                begin = size = heads[len(x)]
                for f in range(len(x)):
                    source = heads[f + distinct]
                    _multiply_run(x[f], products, source, begin - source, size)
                    later = _count_terms(X.shape[1] - 1 - columns[f], degree, distinct)
                    for k in range(np.uint64(begin - source)):
                        followers[np.uint64(size) + k] = later + followers[np.uint64(source) + k]
                    heads[f] = size
                    size += begin - source
                heads[len(x)] = size
            if degree >= lowest:
                for k in range(np.uint64(begin), np.uint64(heads[len(x)])):
                    data[np.uint64(written)] = products[k]
                    indices[np.uint64(written)] = last_columns[degree] - followers[k]
                    written += 1
