"""Dense rows on the CPU, as `Points`."""

import functools

import numpy as np

from skmlx._engines.distances import codes
from skmlx._engines.distances.blocks import LANES, fill_block
from skmlx._engines.kmeans.dense_assignment import DenseAssignment, DenseCentres, new_share
from skmlx._engines.kmeans.dense_seeding import DenseSeeding
from skmlx._engines.kmeans.plain import (
    PlainAssignment,
    PlainSeeding,
    nearest_centres,
    refuse_not_finite,
    row_nanoseconds,
)
from skmlx._engines.kmeans.seeding import rows_as_centres
from skmlx._engines.kmeans.tasks import chunk_for
from skmlx._engines.kmeans.totals import tally_on_cpu
from skmlx._math.distances import Euclidean, quick_squared_distance
from skmlx._math.origin import central_row
from skmlx._runtime.jit import Array, kernel, readonly
from skmlx._runtime.threads import run_chunks

_PLAIN_SEEDING_WORK = 2**18
# What codes cost, in nanoseconds: for a row in a pass of a fit, and to set up a pass or a prediction.
_ROW_BY_CODES, _PASS_OVERHEAD, _PREDICTION_OVERHEAD = 20, 50_000, 300_000


@kernel(reorder=True)
def _add_moments(X: Array, origin: Array, sums: Array, squares: Array) -> None:
    for row in range(len(X)):
        for feature in range(X.shape[1]):
            gap = X[row, feature] - origin[feature]
            sums[feature] += gap
            squares[feature] += gap * gap


@kernel
def _own_distances(X: Array, centres: Array, labels: Array, out: Array, start: int, stop: int) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        out[row] = quick_squared_distance(X[row], centres[np.uint32(labels[row])])


class DensePoints:
    def __init__(self, X: Array, weights: Array | None, n_threads: int) -> None:
        self._X, self.shape, self._n_threads = readonly(np.ascontiguousarray(X)), X.shape, n_threads
        self._weights, self._chunk = weights, chunk_for(len(X), 3 + 0.3 * X.shape[1])
        self._n_rows_in_all = len(X)

    def join(self, grid: codes.Grid, n_rows_in_all: int) -> None:
        """Before any use, become one piece of more rows. Pieces must sum about one origin, and seed in one way."""
        self._grid, self.origin, self._n_rows_in_all = grid, grid.origin, n_rows_in_all

    @functools.cached_property
    def weights(self) -> Array:
        return readonly(np.ones(len(self._X)) if self._weights is None else self._weights)

    @functools.cached_property
    def _grid(self) -> codes.Grid:
        return codes.grid_for(codes.sample_rows(self._X))

    @functools.cached_property
    def origin(self) -> Array:
        return central_row(self._X)

    @functools.cached_property
    def _encoded(self) -> codes.Codes:
        encoded, grid = codes.new_codes(*self.shape), self._grid

        def encode(start: int, stop: int) -> None:
            codes.encode(grid, self._X, np.arange(start, stop), encoded.part(slice(start, stop)))

        run_chunks(encode, len(self._X), self._chunk, self._n_threads)
        return encoded

    def rows(self, which: Array) -> Array:
        return rows_as_centres(self._X, which)

    def variance(self) -> float:
        origin = self.origin

        def moments(start: int, stop: int) -> Array:
            sums = np.zeros((2, len(origin)))
            _add_moments(self._X[start:stop], origin, sums[0], sums[1])
            return sums

        parts = run_chunks(moments, len(self._X), self._chunk, self._n_threads)
        means = functools.reduce(np.add, parts) / len(self._X)
        return float((means[1] - means[0] ** 2).sum()) / len(origin)

    def seeding(self) -> DenseSeeding | PlainSeeding:
        if self._n_rows_in_all * (self.shape[1] + 8) <= _PLAIN_SEEDING_WORK:
            return PlainSeeding(self._X, self.weights)
        return DenseSeeding(self._X, self.weights, self._grid, self._encoded, self._n_threads)

    def assignment(self, centres: Array) -> DenseAssignment | PlainAssignment:
        if len(self._X) * (row_nanoseconds(self._X, len(centres)) - _ROW_BY_CODES) <= _PASS_OVERHEAD:
            return PlainAssignment(self._X, len(centres), self._n_threads)
        return DenseAssignment(self._X, self._grid, self._encoded, centres, self._n_threads)

    def nearest(self, centres: Array) -> Array:
        (n_rows, n_features), n_panels = self.shape, -(-len(centres) // LANES)
        by_codes = 25 + 0.6 * n_features + n_panels * (2 + 0.15 * n_features)
        if n_rows * (row_nanoseconds(self._X, len(centres)) - by_codes) > _PREDICTION_OVERHEAD:
            return self._nearest_by_codes(centres)
        return nearest_centres(self._X, centres, self._n_threads)

    def _nearest_by_codes(self, centres: Array) -> Array:
        labels, grid = np.empty(len(self._X), np.int32), self._grid
        grouped = DenseCentres(grid, np.arange(len(centres)), min(16, -(-len(centres) // LANES)))
        grouped.move_to(centres, np.zeros(len(centres)))

        def label(start: int, stop: int) -> None:
            X, bounds = self._X[start:stop], grouped.new_bounds(stop - start)
            encoded = codes.encode(grid, X, np.arange(len(X)))
            if np.isnan(encoded.errors).any():
                refuse_not_finite()
            grouped.assign(new_share(0, X, encoded, bounds))
            labels[start:stop] = bounds.labels

        run_chunks(label, len(labels), 256 + 2**19 // (self.shape[1] + 16), self._n_threads)
        return labels

    def tally(self, moves: Array, labels: Array, totals: Array) -> None:
        tally_on_cpu(self, self._X, moves, labels, totals, self._n_threads)

    def squared_distances(self, centres: Array, labels: Array) -> Array:
        out = np.empty(len(labels))
        run_chunks(_own_distances, len(out), self._chunk, self._n_threads, self._X, centres, labels, out)
        return out

    def distances(self, centres: Array, dtype: np.dtype) -> Array:
        out = np.empty((len(self._X), len(centres)), dtype)

        def fill(start: int, stop: int) -> None:
            # The rows take the lanes, since there may be too few centres to fill them.
            block = fill_block(Euclidean(), centres, self._X[start:stop], np.empty((len(centres), stop - start)))
            out[start:stop] = np.sqrt(block, out=block).T

        run_chunks(fill, len(out), 64 * (1 + 2**10 // (len(centres) + self.shape[1] // 8)), self._n_threads)
        return out
