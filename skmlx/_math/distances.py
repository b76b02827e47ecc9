"""Distance formulas. Each is a record, so a kernel that takes one is compiled for just the formulas in use.

A formula gives a *reduced* distance, which orders pairs as the real one does: Euclidean's is the square. It is
a float64 fold over the features, left to right and without fused operations. Every search, dense or sparse, CPU
or GPU, keeps to that, so all of them get the same bits and break ties alike.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from skmlx._math.elementary import exp, log
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, inline
from skmlx._runtime.rounding import plus

STRIDE = 8
_INLINED = {"forceinline": True, "fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SMALLEST_NORMAL = float(np.finfo(np.float64).tiny)


class SparseRow(NamedTuple):
    data: Array
    indices: Array


class Euclidean(NamedTuple):
    def add(self, total: Any, a: Any, b: Any, feature: int) -> Any:
        return plus(total, (a - b) * (a - b))


class Manhattan(NamedTuple):
    def add(self, total: Any, a: Any, b: Any, feature: int) -> Any:
        return total + abs(a - b)


class Chebyshev(NamedTuple):
    def add(self, total: Any, a: Any, b: Any, feature: int) -> Any:
        return max(total, abs(a - b))


class WholeMinkowski(NamedTuple):
    """Powers from 1 to 7, by multiplication: quick, and exact on whole numbers."""

    p: int
    weights: Array

    def add(self, total: float, a: float, b: float, feature: int) -> float:
        gap = abs(a - b)
        square = gap * gap
        power = (gap if self.p & 1 else 1.0) * (square if self.p & 2 else 1.0)
        return plus(total, self.weights[feature] * power * (square * square if self.p & 4 else 1.0))


class Minkowski(NamedTuple):
    p: float
    weights: Array

    def add(self, total: float, a: float, b: float, feature: int) -> float:
        gap = abs(a - b)
        power = exp(self.p * log(gap))
        return plus(total, self.weights[feature] * (power if gap >= _SMALLEST_NORMAL else 0.0))


class SteepMinkowski(NamedTuple):
    """For a p so high that powers of ordinary gaps would leave float64. The total is the distance itself."""

    power: float
    scales: Array  # the weights' roots

    def add(self, total: float, a: float, b: float, feature: int) -> float:
        gap = self.scales[feature] * abs(a - b)
        larger = max(total, gap)
        ratio = min(total, gap) / (larger if larger > 0 else 1.0)
        growth = exp(log(1.0 + exp(self.power * log(ratio))) / self.power)
        return larger * (growth if ratio >= _SMALLEST_NORMAL else 1.0)


class Hamming(NamedTuple):
    weights: Array

    def add(self, total: float, a: float, b: float, feature: int) -> float:
        weight = self.weights[feature]
        return total + (weight if a != b else 0.0)


class Cosine(NamedTuple):
    """For rows of unit length, or all zero."""

    def add(self, total: Any, a: Any, b: Any, feature: int) -> Any:
        return plus(total, a * b)

    def finish(self, total: float, a: Any, b: Any) -> float:
        # The product keeps orthogonal rows exactly tied, but it cancels at small angles, and differences do not.
        return min(1.0 - total, 2.0) if total < 0.999 else 0.5 * fold(Euclidean(), a, b)


class NanEuclidean(NamedTuple):
    """Features that either row lacks are left out, and the rest scaled up. Infinite if none is left."""

    def add(self, total: float, a: float, b: float, feature: int) -> float:
        square = (a - b) * (a - b)
        return plus(total, square if square == square else 0.0)

    def finish(self, total: float, a: Any, b: Any) -> float:
        present = 0
        for feature in range(len(a)):
            present += (a[feature] == a[feature]) & (b[feature] == b[feature])
        return total * (len(a) / present) if present else np.inf


Formula = (
    Euclidean | Manhattan | Chebyshev | WholeMinkowski | Minkowski | SteepMinkowski | Hamming | Cosine | NanEuclidean
)
VECTOR_FORMULAS = (Euclidean, Manhattan, Chebyshev, Cosine)  # their `add` also takes SIMD vectors


def add_term(formula: Formula, total: Any, a: Any, b: Any, feature: Any) -> Any:
    """The running total after one more feature, whose float64 values in the two rows are `a` and `b`."""
    return formula.add(total, a, b, feature)


def _unchanged(self: Formula, total: float, a: Any, b: Any) -> float:
    return total


def finish(formula: Formula, total: float, a: Any, b: Any) -> float:
    """The reduced distance between two rows, given their total."""
    return getattr(type(formula), "finish", _unchanged)(formula, total, a, b)


def _fold_dense(formula: Formula, a: Array, b: Array) -> float:
    total, feature = 0.0, np.uint64(0)
    while feature < np.uint64(len(a)):  # on the GPU, `range` and signed indices would triple the work
        total = add_term(formula, total, np.float64(a[feature]), np.float64(b[feature]), feature)
        feature += np.uint64(1)
    return total


def _fold_sparse(formula: Formula, a: SparseRow, b: SparseRow) -> float:
    total, i, j = 0.0, 0, 0
    while i < len(a.data) and j < len(b.data):
        feature = min(a.indices[i], b.indices[j])
        in_a, in_b = a.indices[i] == feature, b.indices[j] == feature
        total = add_term(formula, total, np.float64(a.data[i] * in_a), np.float64(b.data[j] * in_b), feature)
        i, j = i + in_a, j + in_b
    for rest in range(i, len(a.data)):
        total = add_term(formula, total, np.float64(a.data[rest]), 0.0, a.indices[rest])
    for rest in range(j, len(b.data)):
        total = add_term(formula, total, 0.0, np.float64(b.data[rest]), b.indices[rest])
    return total


def fold(formula: Formula, a: Any, b: Any) -> float:
    """The total over two dense or two sparse rows."""
    return _fold_sparse(formula, a, b) if isinstance(a, SparseRow) else _fold_dense(formula, a, b)


@overload(add_term, jit_options=_INLINED, strict=False)
def _add_term(formula: Any, *args: Any) -> Any:
    return formula.instance_class.add


@overload(finish, jit_options=_INLINED, strict=False)
def _finish(formula: Any, *args: Any) -> Any:
    return getattr(formula.instance_class, "finish", _unchanged)


@overload(fold, jit_options=_INLINED, strict=False)
def _fold(formula: Any, a: Any, b: Any) -> Any:
    return _fold_dense if isinstance(a, types.Array) else _fold_sparse


@inline
def reduced_distance(formula: Formula, a: Any, b: Any) -> float:
    return finish(formula, fold(formula, a, b), a, b)


@inline
def sparse_row(X: Any, row: int) -> SparseRow:
    start, stop = X.indptr[row], X.indptr[row + 1]
    return SparseRow(X.data[start:stop], X.indices[start:stop])


@inline
def load_wide(row: Array, first: int) -> Any:
    """`STRIDE` entries of a row, in float64. Rows are often short, and LLVM's own vector loops suit long ones."""
    return simd.convert(simd.load(row, first, STRIDE), np.float64)


@inline
def quick_squared_distance(a: Array, b: Array) -> float:
    """Summed in another order than `fold`, so right to rounding but no judge of ties."""
    total, n_whole = 0.0, len(a) & -STRIDE
    if n_whole:
        totals = simd.splat(0.0, STRIDE)
        for first in range(0, n_whole, STRIDE):
            gaps = load_wide(a, first) - load_wide(b, first)
            totals = simd.multiply_add(gaps, gaps, totals)
        total = simd.sum_lanes(totals)
    for rest in range(len(a) & (STRIDE - 1)):
        gap = np.float64(a[n_whole + rest]) - np.float64(b[n_whole + rest])
        total += gap * gap
    return total
