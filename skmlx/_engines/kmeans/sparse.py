"""Sparse rows, as `Points`. Distances come from the expanded square, unless it cancels or the call is close."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.distances.sparse import SparseIndex, float_rows, totals_against_zero
from skmlx._engines.kmeans.seeding import CpuSeeding
from skmlx._engines.kmeans.totals import tally_on_cpu
from skmlx._math.distances import Euclidean, SparseRow, sparse_row
from skmlx._math.indices import padded
from skmlx._math.rows import Csr
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, helper, kernel, readonly
from skmlx._runtime.threads import run_chunks

_LANES = 8
_CANCELLED = 2.0**-16


@helper
def _by_differences(row: SparseRow, centre: Array) -> float:
    total, entry = 0.0, 0
    for feature in range(len(centre)):
        gap = centre[feature]
        if entry < len(row.data) and row.indices[entry] == feature:
            gap, entry = gap - row.data[entry], entry + 1
        total += gap * gap
    return total


@kernel
def _transpose(centres: Array, panels: Array, norms: Array) -> None:
    """Write panels[p, feature, lane], for centre `p * _LANES + lane`, and the centres' squared norms."""
    for p in range(len(panels)):
        total = simd.splat(0.0, _LANES)
        for feature in range(centres.shape[1]):
            for lane in range(_LANES):
                panels[p, feature, lane] = centres[min(p * _LANES + lane, len(centres) - 1), feature]
        for feature in range(centres.shape[1]):
            values = simd.load(panels[p], feature * _LANES, _LANES)
            total = simd.multiply_add(values, values, total)
        simd.store(norms, p * _LANES, total)


@kernel
def _fill(X: Csr, norms: Array, rows: Array, centres: Array, panels: Array, centre_norms: Array, out: Array) -> None:
    """Write the squared distances from some rows to the centres. `out` has a column for every lane."""
    for p in range(len(panels)):
        panel = panels[p]
        for i in range(len(rows)):
            row, dots = sparse_row(X, rows[i]), simd.splat(0.0, _LANES)
            for entry in range(len(row.data)):
                values = simd.load(panel, row.indices[entry] * _LANES, _LANES)
                dots = simd.multiply_add(simd.splat(row.data[entry], _LANES), values, dots)
            both = simd.splat(norms[rows[i]], _LANES) + simd.load(centre_norms, p * _LANES, _LANES)
            squares = both - dots - dots
            simd.store(out[i], p * _LANES, squares)
            if simd.mask_bits(squares < both * simd.splat(_CANCELLED, _LANES)):
                for centre in range(p * _LANES, min((p + 1) * _LANES, len(centres))):
                    if out[i, centre] < _CANCELLED * (norms[rows[i]] + centre_norms[centre]):
                        out[i, centre] = _by_differences(row, centres[centre])


class SparsePoints:
    def __init__(self, X: Any, weights: Array, n_threads: int) -> None:
        self.matrix, self._X = X, float_rows(X)
        self.shape, self.weights, self.n_threads = X.shape, readonly(weights), n_threads
        self.origin, self.norms = np.zeros(X.shape[1]), totals_against_zero(Euclidean(), self._X)

    def each_block(self, centres: Array, rows: Array, use: Callable[[Array, Array], Any]) -> list[Any]:
        """`use(rows, their squared distances to the centres)`, for chunks of the rows."""
        width = padded(len(centres), _LANES)
        panels, centre_norms = np.empty((width // _LANES, self.shape[1], _LANES)), np.empty(width)
        _transpose(centres, panels, centre_norms)

        def task(start: int, stop: int) -> Any:
            block = np.empty((stop - start, width))
            _fill(self._X, self.norms, rows[start:stop], centres, panels, centre_norms, block)
            return use(rows[start:stop], block[:, : len(centres)])

        return run_chunks(task, len(rows), min(4096, 1 + 2**18 // width), self.n_threads)

    def rows(self, which: Array) -> Array:
        rows = np.zeros((len(which), self.shape[1]))
        for row, number in zip(rows, which, strict=True):
            entries = sparse_row(self._X, number)
            row[entries.indices] = entries.data
        return rows

    def variance(self) -> float:
        (n_rows, n_features), matrix = self.shape, self._X
        means = np.bincount(matrix.indices, matrix.data, n_features) / n_rows
        n_zeros = n_rows - np.bincount(matrix.indices, minlength=n_features)
        return float(np.square(matrix.data - means[matrix.indices]).sum() + (n_zeros * means**2).sum()) / (
            n_rows * n_features
        )

    def seeding(self) -> "_SparseSeeding":
        return _SparseSeeding(self)

    def assignment(self, centres: Array) -> "_SparseAssignment":
        return _SparseAssignment(self)

    def nearest(self, centres: Array) -> Array:
        assignment = self.assignment(centres)
        assignment.relabel(centres, np.arange(self.shape[0]))
        return assignment.labels

    def tally(self, moves: Array, labels: Array, totals: Array) -> None:
        tally_on_cpu(self, self._X, moves, labels, totals, self.n_threads)

    def squared_distances(self, centres: Array, labels: Array) -> Array:
        def own(rows: Array, block: Array) -> Array:
            return block[np.arange(len(rows)), labels[rows]]

        return np.concatenate(self.each_block(centres, np.arange(len(labels)), own))

    def distances(self, centres: Array, dtype: np.dtype) -> Array:
        out = np.empty((self.shape[0], len(centres)), dtype)

        def write(rows: Array, block: Array) -> None:
            out[rows] = np.sqrt(block)

        self.each_block(centres, np.arange(len(out)), write)
        return out


class _SparseSeeding(CpuSeeding):
    def __init__(self, points: SparsePoints) -> None:
        super().__init__(points.rows, points.weights)
        self._points, self._rows = points, np.arange(points.shape[0])

    def try_out(self, seeds: Array, is_alone: bool) -> Array:
        def with_each(rows: Array, block: Array) -> tuple[Array, Array]:
            values = block.T.copy()
            if self.n_seeds:
                np.minimum(values, self.closest[rows], out=values)
            return values, np.einsum("ij,j", values, self.weights[rows])

        self._values, potentials = zip(*self._points.each_block(seeds, self._rows, with_each), strict=True)
        return np.sum(potentials, axis=0)

    def _adopt(self, trial: int) -> None:
        self.lower_all(np.concatenate([values[trial] for values in self._values])[:, None], 0)
        self._values = ()


@kernel
def _choose(
    rows: Array, block: Array, errors: Array, rounding: float, labels: Array, upper: Array, lower: Array
) -> None:
    """Write each row's nearest centre, and bounds on the distances to it and to the next."""
    for i, row in enumerate(rows):
        nearest, least, second = 0, np.inf, np.inf
        for centre in range(block.shape[1]):
            value = block[i, centre]
            second = min(second, max(least, value))
            if value < least:
                nearest, least = centre, value
        labels[row], upper[row] = nearest, np.sqrt(least * (1 + rounding) + errors[row])
        lower[row] = np.sqrt(max(0.0, second * (1 - rounding) - errors[row]))


class _SparseAssignment:
    """Hamerly's bounds: one on the distance to a row's own centre, and one on the distance to all others."""

    def __init__(self, points: SparsePoints) -> None:
        self._points, self.labels = points, np.full(points.shape[0], -1, np.int32)
        self._upper, self._lower = np.zeros((2, points.shape[0]))
        self._rounding = 2.0**-48 * (points.shape[1] + 4)  # of a squared distance plus the row's squared norm
        self._errors = self._rounding * points.norms

    def update(self, centres: Array, drift: Array) -> Array:
        labels, upper, lower = self.labels, self._upper, self._lower
        upper += drift[labels]
        upper *= 1 + self._rounding
        lower -= drift.max() * (1 + self._rounding)
        rows = np.flatnonzero(lower <= upper)
        old = labels[rows]
        self.relabel(centres, rows)
        return np.column_stack([rows, old])[labels[rows] != old]

    def relabel(self, centres: Array, rows: Array) -> None:
        points, labels, upper, lower = self._points, self.labels, self._upper, self._lower
        bounds = self._errors, self._rounding, labels, upper, lower
        points.each_block(centres, rows, lambda chunk, block: _choose(chunk, block, *bounds))
        if len(doubtful := rows[lower[rows] <= upper[rows]]):
            index = SparseIndex(Euclidean(), sparse.csr_array(centres))
            labels[doubtful] = index.nearest(points.matrix[doubtful], 1, points.n_threads)[1][:, 0]
