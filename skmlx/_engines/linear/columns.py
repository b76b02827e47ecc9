"""The columns of a working set, laid out for coordinate descent."""

import abc
import functools
from typing import Any

import numpy as np

from skmlx._engines.linear.coordinate_descent import Quadratic
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.origin import typical_row
from skmlx._engines.linear.products import add_weighted_rows
from skmlx._engines.linear.scatter import shifted_sparse
from skmlx._math.rows import Csr, row_entry, row_span
from skmlx._runtime.jit import Array, kernel, readonly

_BLOCK_ENTRIES = 2**15
_BAND = 8  # rows: a cache line of the result, and as many streams of X as the hardware follows


@kernel
def _turn(X: Array, members: Array, origin: Array, roots: Array, out: Array, start: int, stop: int) -> None:
    for first in range(start, stop, _BAND):
        band, factors = X[first : min(first + _BAND, stop)], roots[first:]
        for slot in range(len(members)):
            column, line, level = np.uint64(members[slot]), out[slot, first:], origin[slot]
            for i in range(len(band)):
                line[i] = (band[i, column] - level) * factors[i]


def _fill(X: Array, members: Array, origin: Array, roots: Array, out: Array, start: int, stop: int) -> None:
    """Write a run of rows of `((X[:, members] - origin) * roots[:, None]).T`."""
    if X.flags.c_contiguous:
        _turn(readonly(X), members, origin, roots, out, start, stop)
        return
    for first in range(start, stop, height := max(64, _BLOCK_ENTRIES // len(members))):
        rows = slice(first, min(first + height, stop))
        np.multiply(X[rows].T[members] - origin[:, None], roots[rows], out=out[:, rows])


@kernel(reorder=True)
def _copy_lines(
    X: Csr, members: Array, roots: Array, values: Array, indices: Array, sums: Array, squares: Array
) -> None:
    """Write the entries of `X[members] * roots`, each line's product with `roots`, and its square."""
    place = np.uint64(0)
    for slot in range(len(members)):
        total = square = 0.0
        for position in row_span(X, members[slot]):
            index, value = row_entry(X, members[slot], position)
            indices[place], values[place] = index, (weighted := value * roots[index])
            total += weighted * roots[index]
            square += weighted * weighted
            place += np.uint64(1)
        sums[slot], squares[slot] = total, square


class Columns(abc.ABC):
    """A few columns of X, centred and times the roots of the weights, as `lines`.

    Sparse ones stay sparse, so the lines stand for `lines - outer(offsets, unit)`, where `unit` has length one.
    """

    lines: Any
    squares: Array

    def __init__(self, design: Design, members: Array, weights: Array | None, centre: bool) -> None:
        roots = np.ones(design.n_rows) if weights is None else np.sqrt(weights)
        self.unit = roots / (length := max(float(roots @ roots) ** 0.5, 1e-150))
        origin, sums = self._lay_out(design, members, roots, centre)
        self.offsets = sums / length if centre else np.zeros(len(members))
        self.mean = origin + self.offsets / length

    @abc.abstractmethod
    def _lay_out(self, design: Design, members: Array, roots: Array, centre: bool) -> tuple[Array, Array]:
        """Set the `lines`. Return what was taken from the columns, and if `centre` the lines' products with `roots`."""

    @abc.abstractmethod
    def _sum(self, w: Array) -> Array: ...

    def quadratic(self, linear: Array) -> Quadratic:
        diagonal = self.squares - self.offsets**2
        diagonal *= diagonal > 1e-14 * self.squares
        return Quadratic(self.lines, False, self.offsets, diagonal, linear, np.zeros(len(linear)))

    def combine(self, w: Array) -> Array:
        return self._sum(w) - (self.offsets @ w) * self.unit


class _Dense(Columns):
    def _lay_out(self, design: Design, members: Array, roots: Array, centre: bool) -> tuple[Array, Array]:
        origin = centre * typical_row(design.X[:: 1 + design.n_rows // 8][:, members])
        matrix = np.empty((len(members), design.n_rows))
        design.over_rows(functools.partial(_fill, design.X, members, origin, roots, matrix), 8 * matrix.size)
        self._design, self.lines = Design(matrix, design.n_threads), readonly(matrix)
        self.squares = self._design.row_squares
        return origin, self._design.scores(np.append(roots, 0.0)[:, None])[:, 0] if centre else origin

    def _sum(self, w: Array) -> Array:
        return self._design.correlate(w[:, None])[:-1, 0]


class _Sparse(Columns):
    """Without SciPy or threads, whose fixed costs exceed a pass over a typical working set."""

    def _lay_out(self, design: Design, members: Array, roots: Array, centre: bool) -> tuple[Array, Array]:
        origin, source = design.origin[members] if centre else np.zeros(len(members)), design.transposed
        if origin.any():
            source = Design(shifted_sparse(source.X[members].T, origin).T.tocsr(), design.n_threads)
            members = np.arange(len(members))
        X, indptr = source.rows, np.zeros(len(members) + 1, np.int64)
        assert isinstance(X, Csr)
        (X.indptr[members + 1] - X.indptr[members]).cumsum(out=indptr[1:])
        values, indices = np.empty(indptr[-1]), np.empty(indptr[-1], np.uint32)
        sums, self.squares = np.empty((2, len(members)))
        _copy_lines(X, members, roots, values, indices, sums, self.squares)
        self.lines = Csr(readonly(values), readonly(indices), readonly(indptr), (len(members), len(roots)))
        return origin, sums

    def _sum(self, w: Array) -> Array:
        add_weighted_rows(self.lines, 0, w, out := np.zeros(len(self.unit)))
        return out


def columns_of(design: Design, members: Array, weights: Array | None, centre: bool) -> Columns:
    return (_Sparse if design.is_sparse else _Dense)(design, members, weights, centre)
