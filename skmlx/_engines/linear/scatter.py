"""Weighted second moments of columns: the sufficient statistics of least squares. They add across sets of rows."""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.linear.products import add_lower_gram
from skmlx._engines.thin.gram import MOST_COLUMNS, narrow_products
from skmlx._math.rows import as_rows
from skmlx._runtime.jit import Array

_BLOCK_ENTRIES = 2**15  # a shifted block stays in the second-level cache


@dataclasses.dataclass(frozen=True)
class Scatter:
    mass: float  # the total weight
    mean: Array  # (n,)
    matrix: Array  # (n, n): the weighted sum of outer products about the mean

    @classmethod
    def about(cls, origin: Array, products: Array) -> "Scatter":
        """From the weighted products of the columns less `origin`, followed by a column of ones."""
        mass, sums = products[-1, -1], products[-1, :-1]
        drift = sums / mass if mass else sums
        return cls(mass, origin + drift, products[:-1, :-1] - np.outer(sums, drift))

    def __add__(self, other: "Scatter") -> "Scatter":
        mass, gap = self.mass + other.mass, other.mean - self.mean
        share = other.mass / mass if mass else 0.0
        return Scatter(
            mass, self.mean + share * gap, self.matrix + other.matrix + np.outer(self.mass * share * gap, gap)
        )

    def about_zero(self) -> "Scatter":
        """The statistics as a model without an intercept needs them."""
        return Scatter(self.mass, 0 * self.mean, self.matrix + np.outer(self.mass * self.mean, self.mean))


def shifted_sparse(X: Any, origin: Array) -> Any:
    """`X - origin` as float64 CSR, for an `origin` that is zero wherever a column is mostly zero."""
    X = sparse.csr_array(X, dtype=np.float64)
    if origin.any():
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])
        X.sort_indices()
    return X


def dense_products(X: Array, extra: Array, origin: Array, weights: Array | None, start: int, stop: int) -> Array:
    """The weighted products of the columns of `[X - origin, extra]` over a run of rows, in at least `origin`'s type."""
    n_columns, width = X.shape[1], X.shape[1] + extra.shape[1]
    if width <= MOST_COLUMNS and X.dtype.kind == "f":
        rows = slice(start, stop)
        return narrow_products(X[rows], extra[rows], origin, None if weights is None else weights[rows])
    height = min(stop - start, max(_BLOCK_ENTRIES // width, 8 * width))
    buffer = np.empty((height, width), origin.dtype, order="F" if X.strides[0] < X.strides[1] else "C")
    products = np.zeros((width, width))
    for first in range(start, stop, height):
        rows = slice(first, min(first + height, stop))
        block = buffer[: rows.stop - first]
        np.subtract(X[rows], origin, out=block[:, :n_columns])
        block[:, n_columns:] = extra[rows]
        if weights is not None:
            block *= np.sqrt(weights[rows, None])
        products += block.T @ block
    return products


def sparse_gram(X: Any, weights: Array, start: int, stop: int) -> Array:
    lower = np.zeros((X.shape[1], X.shape[1]))
    add_lower_gram(as_rows(X), weights, start, stop, lower)
    return lower + np.tril(lower, -1).T
