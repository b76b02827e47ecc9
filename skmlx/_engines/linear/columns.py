"""The columns of a working set, laid out for coordinate descent."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.linear.coordinate_descent import Quadratic
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.origin import typical_row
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


@kernel
def _copy_lines(X: Csr, members: Array, roots: Array, values: Array, indices: Array) -> None:
    place = np.uint64(0)
    for member in members:
        for position in row_span(X, member):
            index, value = row_entry(X, member, position)
            indices[place], values[place] = index, value * roots[index]
            place += np.uint64(1)


def _weighted_lines(X: Any, members: Array, roots: Array) -> Any:
    """`X[members] * roots`, in float64."""
    indptr = np.concatenate([[0], (X.indptr[members + 1] - X.indptr[members]).cumsum()])
    values, indices = np.empty(indptr[-1]), np.empty(indptr[-1], np.int32)
    _copy_lines(X, members, roots, values, indices)
    indptr = indptr.astype(np.int32 if len(values) < 2**31 else np.int64)
    return sparse.csr_array((values, indices, indptr), (len(members), len(roots)))


class Columns:
    """A few columns of X, centred and times the roots of the weights, as the rows of `matrix`.

    Sparse ones stay sparse: they stand for `matrix - outer(offsets, unit)`, where `unit` has length one.
    """

    def __init__(self, design: Design, members: Array, weights: Array | None, centre: bool) -> None:
        roots = np.ones(design.n_rows) if weights is None else np.sqrt(weights)
        self.unit = roots / (length := max(float(np.linalg.norm(roots)), 1e-150))
        if design.is_sparse:
            origin = design.origin[members] if centre else np.zeros(len(members))
            source = design.transposed
            if origin.any():
                source = Design(shifted_sparse(source.X[members].T, origin).T.tocsr(), design.n_threads)
                members = np.arange(len(members))
            self.matrix = _weighted_lines(source.rows, members, roots)
        else:
            origin = centre * typical_row(design.X[:: 1 + design.n_rows // 8][:, members])
            self.matrix = np.empty((len(members), design.n_rows))
            design.over_rows(
                functools.partial(_fill, design.X, members, origin, roots, self.matrix), 8 * self.matrix.size
            )
        self._design = Design(self.matrix, design.n_threads)
        self.offsets = self._times(self.unit) if centre else np.zeros(len(members))
        self.mean = origin + self.offsets / length

    def _times(self, values: Array) -> Array:
        return self._design.scores(np.append(values, 0.0)[:, None])[:, 0]

    def quadratic(self, linear: Array) -> Quadratic:
        squares = self._design.row_squares
        diagonal = squares - self.offsets**2
        return Quadratic(self._design.rows, False, self.offsets, diagonal * (diagonal > 1e-14 * squares), linear)

    def combine(self, w: Array) -> Array:
        return self._design.correlate(w[:, None])[:-1, 0] - (self.offsets @ w) * self.unit

    def correlate(self, values: Array) -> Array:
        return self._times(values) - (self.unit @ values) * self.offsets
