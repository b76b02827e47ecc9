"""Kernels, evaluated a tile at a time.

`prepare` turns rows into points. A run of points becomes `sources`, and `tile` pairs those with other points.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmlx._engines.distances.blocks import as_queries, fill_block
from skmlx._math.distances import Euclidean, fold, sparse_row
from skmlx._math.elementary import ROUNDER
from skmlx._math.rows import Csr, as_rows
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, kernel, readonly

# Expanding the square costs an RBF value about 2**-52 times gamma * |x|**2 of its size. Past this, subtract instead.
_SAFE_EXPONENT = 2.0**14
_DENSE_FEATURES, _DENSE_SHARE = 64, 0.15  # BLAS beats an inverted index if rows are this short, or this full
_FAR = 1e100  # the kernel has long been zero, and squares are still finite
_LANES = 16
_POWER_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in reversed(range(13)))


class Shape(NamedTuple):
    name: str  # "linear", "poly", "rbf" or "sigmoid"
    gamma: float
    degree: float
    coef0: float


@kernel
def exponentiate(values: Array, factor: float) -> None:
    """Write exp(min(factor * value, 0)). Fused steps in base two take half the time of `exp`, for a few more ulp."""
    n_whole, rounder = len(values) & -_LANES, simd.splat(ROUNDER + 1023, _LANES)
    for first in range(0, n_whole, _LANES):
        power = simd.load(values, first, _LANES) * simd.splat(factor / math.log(2), _LANES)
        power = simd.maximum(simd.splat(-1023.0, _LANES), simd.minimum(simd.splat(0.0, _LANES), power))
        shifted = power + rounder  # its low bits are the exponent field of 2**round(power), which at -1023 is zero
        fraction, series = power - (shifted - rounder), simd.splat(_POWER_SERIES[0], _LANES)
        for coefficient in _POWER_SERIES[1:]:
            series = simd.multiply_add(series, fraction, simd.splat(coefficient, _LANES))
        whole = simd.reinterpret(simd.reinterpret(shifted, np.int64) * simd.splat(2**52, _LANES), np.float64)
        simd.store(values, first, series * whole)
    for rest in range(n_whole, len(values)):
        values[rest] = math.exp(min(factor * values[rest], 0.0))


@kernel
def _raise(values: Array, gamma: float, coef0: float, degree: int) -> None:
    """For degrees up to 7."""
    for i in range(len(values)):
        base = gamma * values[i] + coef0
        square = base * base
        values[i] = (base if degree & 1 else 1.0) * (square if degree & 2 else 1.0) * (square**2 if degree & 4 else 1.0)


def _is_low_power(shape: Shape) -> bool:
    return shape.name == "poly" and shape.degree in range(8)


def _from_products(shape: Shape, tile: Array) -> Array:
    if _is_low_power(shape):
        _raise(tile.reshape(-1), shape.gamma, shape.coef0, int(shape.degree))
    elif shape.name != "linear":
        tile *= shape.gamma
        tile += shape.coef0
        return np.tanh(tile, out=tile) if shape.name == "sigmoid" else np.power(tile, shape.degree, out=tile)
    return tile


def dense(X: Any) -> Array:
    return as_queries(X.toarray() if sparse.issparse(X) else X)


class Kernel:
    most_sources = 512
    is_linear = False
    is_dear = True  # whether a value costs much more than its product does in BLAS
    most_opened_rows = 0  # for which `opening` makes a line of values; with more, threads and BLAS are cheaper

    def prepare(self, X: Any) -> Any:
        return dense(X)

    def sources(self, points: Any) -> Any:
        return points

    def tile(self, points: Any, sources: Any) -> Array:
        """A new matrix with a line for each point and a column for each source."""
        raise NotImplementedError


class _Products(Kernel):
    def __init__(self, shape: Shape) -> None:
        self._shape, self.is_linear, self.is_dear = shape, shape.name == "linear", not _is_low_power(shape)

    def tile(self, points: Array, sources: Array) -> Array:
        return _from_products(self._shape, points @ sources.T)


class _ExpandedGaussian(Kernel):
    """Two more features, a squared length and a one, make the whole exponent a single product."""

    is_dear = False

    def __init__(self, gamma: float, centre: Array) -> None:
        self._scale, self._centre = np.sqrt(2 * gamma), centre
        if len(centre) <= _DENSE_FEATURES:  # wider rows may be sparse, and must take the same steps
            self.most_opened_rows = 2**17 // (len(centre) + 8)

    def prepare(self, X: Any) -> Array:
        points = np.empty((X.shape[0], X.shape[1] + 2))
        features = np.subtract(dense(X), self._centre, out=points[:, :-2])
        with np.errstate(over="ignore"):
            features *= self._scale
        squares = np.einsum("ij,ij->i", features, features)
        if squares.max(initial=0) > _FAR**2:
            squares = np.einsum("ij,ij->i", features.clip(-_FAR, _FAR, out=features), features)
        points[:, -2], points[:, -1] = -0.5 * squares, 1
        return points

    def sources(self, points: Array) -> Array:
        sources = points.copy()
        sources[:, -2], sources[:, -1] = 1, points[:, -2]
        return sources

    def tile(self, points: Array, sources: Array) -> Array:
        tile = points @ sources.T
        exponentiate(tile.reshape(-1), 1.0)
        return tile


class _DirectGaussian(Kernel):
    def __init__(self, gamma: float) -> None:
        self._gamma = gamma

    def tile(self, points: Array, sources: Array) -> Array:
        tile = fill_block(Euclidean(), points, sources, np.empty((len(points), len(sources))))
        exponentiate(tile.reshape(-1), -self._gamma)
        return tile


@kernel
def _sparse_products(points: Csr, columns: Csr, tile: Array) -> None:
    for row in range(len(tile)):
        point, line = sparse_row(points, row), tile[row]
        for entry in range(len(point.data)):
            column, value = sparse_row(columns, point.indices[entry]), point.data[entry]
            for position in range(len(column.data)):
                line[column.indices[position]] += value * column.data[position]


@kernel
def _products_to_squares(points: Csr, sources: Csr, source_squares: Array, gamma: float, tile: Array) -> None:
    for row in range(len(tile)):
        point, line, square = sparse_row(points, row), tile[row], 0.0
        for value in point.data:
            square += value * value
        # A pair that is near enough to matter has about this length on both sides.
        if gamma * square > _SAFE_EXPONENT:
            for source in range(len(line)):
                line[source] = fold(Euclidean(), point, sparse_row(sources, source))
        else:
            for source in range(len(line)):
                line[source] = square + source_squares[source] - 2 * line[source]


class _Sparse(Kernel):
    most_sources = 8192  # each run has an index as long as a row

    def __init__(self, shape: Shape) -> None:
        self._shape, self.is_linear = shape, shape.name == "linear"

    def prepare(self, X: Any) -> Any:
        return sparse.csr_array(X, dtype=np.float64)

    def sources(self, points: Any) -> Any:
        return as_rows(points), as_rows(points.T), points.power(2).sum(axis=1)

    def tile(self, points: Any, sources: Any) -> Array:
        (rows, columns, squares), points = sources, as_rows(points)
        tile = np.zeros((points.shape[0], len(squares)))
        _sparse_products(points, columns, tile)
        if self._shape.name != "rbf":
            return _from_products(self._shape, tile)
        _products_to_squares(points, rows, squares, self._shape.gamma, tile)
        exponentiate(tile.reshape(-1), -self._shape.gamma)
        return tile


class Given(Kernel):
    """A function of two sets of rows."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self._function = function

    def prepare(self, X: Any) -> Any:
        return X.astype(np.float64, copy=False)

    def tile(self, points: Any, sources: Any) -> Array:
        return dense(self._function(points, sources))


@kernel
def _gather(matrix: Array, rows: Array, columns: Array, tile: Array) -> None:
    for i in range(len(rows)):
        line = matrix[rows[i]]
        for j in range(len(columns)):
            tile[i, j] = line[np.uint64(columns[j])]


class Stored(Kernel):
    """A symmetric matrix of values, whose points are its row numbers."""

    def __init__(self, matrix: Array, most_opened_rows: int = 0) -> None:
        self.matrix, self.most_opened_rows = readonly(np.ascontiguousarray(matrix)), most_opened_rows

    def tile(self, points: Array, sources: Array) -> Array:
        _gather(self.matrix, points, sources, tile := np.empty((len(points), len(sources))))
        return tile


def is_better_sparse(X: Any) -> bool:
    return sparse.issparse(X) and X.shape[1] > _DENSE_FEATURES and X.nnz <= _DENSE_SHARE * X.shape[0] * X.shape[1]


def kernel_and_points(shape: Shape, X: Any) -> tuple[Kernel, Any]:
    """The quickest accurate way to pair the rows of X with any others, and those rows as its points."""
    function: Kernel
    if is_better_sparse(X):
        function = _Sparse(shape)
    elif shape.name != "rbf":
        function = _Products(shape)
    else:
        if len(X := dense(X)):
            function = _ExpandedGaussian(shape.gamma, X.mean(axis=0))
            if -(points := function.prepare(X))[:, -2].min() <= _SAFE_EXPONENT:
                return function, points
        function = _DirectGaussian(shape.gamma)
    return function, function.prepare(X)
