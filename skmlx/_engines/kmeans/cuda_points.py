"""Dense rows on the GPU, as `Points`. Sums run in a fixed order, never through atomics, so a fit repeats exactly."""

import functools
from typing import Any

import numpy as np

from skmlx._engines.distances import cuda_codes
from skmlx._engines.distances.cuda_codes import HalfCodes, launch_over, on_card
from skmlx._engines.kmeans.cuda_assignment import CudaAssignment
from skmlx._engines.kmeans.seeding import first_least
from skmlx._math.distances import Euclidean, fold
from skmlx._runtime import cuda as gpu
from skmlx._runtime.cuda import DeviceArray, cuda
from skmlx._runtime.devices import is_device_array, to_host
from skmlx._runtime.jit import Array

_ROW_BITS = 40
_THREADS_TO_FILL = 2**19


@gpu.kernel
def _all_distances(X: DeviceArray, centres: DeviceArray, out: DeviceArray) -> None:
    """Write the squared distances. Neighbouring threads share a row, so the centres should be in Fortran order."""
    for pair in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        row, centre = pair // len(centres), pair % len(centres)
        out[row, centre] = fold(Euclidean(), X[row], centres[centre])


@gpu.kernel
def _own_distances(X: DeviceArray, centres: DeviceArray, labels: DeviceArray, out: DeviceArray) -> None:
    for row in range(cuda.grid(1), len(X), cuda.gridsize(1)):
        out[row] = fold(Euclidean(), X[row], centres[labels[row]])


@gpu.kernel
def _moments(X: DeviceArray, origin: DeviceArray, out: DeviceArray) -> None:
    """Write out[0 or 1, feature, share]: the sums of the gaps, and of their squares, over a share of the rows."""
    _, n_features, n_shares = out.shape
    for task in range(cuda.grid(1), n_features * n_shares, cuda.gridsize(1)):
        share, feature, total, squares = task // n_features, task % n_features, 0.0, 0.0
        for row in range(share, len(X), n_shares):
            gap = X[row, feature] - origin[feature]
            total, squares = total + gap, squares + gap * gap
        out[0, feature, share], out[1, feature, share] = total, squares


@gpu.kernel
def _keys_of(moves: DeviceArray, labels: DeviceArray, keys: DeviceArray) -> None:
    """Write two keys for each move: (cluster, row, whether it leaves), packed so that they sort in that order."""
    for move in range(cuda.grid(1), len(moves), cuda.gridsize(1)):
        row = moves[move, 0]
        keys[2 * move] = np.int64(labels[row]) << _ROW_BITS | 2 * row
        keys[2 * move + 1] = moves[move, 1] << _ROW_BITS | 2 * row + 1


@gpu.kernel
def _sum_moves(X: DeviceArray, origin: DeviceArray, weights: Any, keys: Any, starts: Any, out: DeviceArray) -> None:
    """Write out[cluster, column, share]: what a share of the cluster's moves adds to a column of its totals."""
    _, n_columns, n_shares = out.shape
    for task in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        column, share, cluster = task % n_columns, task // n_columns % n_shares, task // (n_columns * n_shares)
        total = 0.0
        for place in range(starts[cluster] + share, starts[cluster + 1], n_shares):
            row = (keys[place] & (1 << _ROW_BITS) - 1) >> 1
            value = weights[row] if column < n_columns - 1 else 1.0
            if column < X.shape[1]:
                value *= X[row, column] - origin[column]
            total += -value if keys[place] & 1 else value
        out[cluster, column, share] = total


class CudaPoints:
    def __init__(self, X: Any, weights: Array | None) -> None:
        is_there = is_device_array(X) and X.flags.c_contiguous
        gpu.require_memory(len(X) * (200 + 2 * X.shape[1]) + X.nbytes * (not is_there), "Clustering these rows")
        self.X, self.shape = on_card(X), X.shape
        self.weights = gpu.arrays().ones(len(X)) if weights is None else gpu.to_device(weights)
        self._grid = cuda_codes.half_grid(self.X)
        self.origin = to_host(self._grid.origin)

    @functools.cached_property
    def _encoded(self) -> HalfCodes:
        return cuda_codes.encode(self._grid, self.X, gpu.arrays().arange(len(self.X)), is_query=True)

    def rows(self, which: Array) -> Array:
        return to_host(self.X[which]).astype(np.float64)

    def variance(self) -> float:
        n_rows, n_features = self.shape
        sums = gpu.arrays().empty((2, n_features, 1 + min(n_rows // 64, _THREADS_TO_FILL // n_features)))
        launch_over(_moments, sums[0].size, self.X, self._grid.origin, sums)
        means, squares = to_host(sums.sum(axis=2)) / n_rows
        return float(np.mean(squares - means**2))

    def seeding(self) -> "_CudaSeeding":
        return _CudaSeeding(self)

    def assignment(self, centres: Array) -> CudaAssignment:
        return CudaAssignment(self.X, self._grid, self._encoded, len(centres))

    def nearest(self, centres: Array) -> DeviceArray:
        assignment = self.assignment(centres)
        assignment.update(centres, np.zeros(len(centres)))
        return assignment.labels

    def tally(self, moves: DeviceArray, labels: DeviceArray, totals: Array) -> None:
        if not len(moves):
            return
        xp = gpu.arrays()
        keys = xp.empty(2 * len(moves), np.int64)
        launch_over(_keys_of, len(moves), moves, labels, keys)
        keys.sort()
        starts = xp.searchsorted(keys, gpu.to_device(np.arange(len(totals) + 1) << _ROW_BITS))
        sums = xp.empty((*totals.shape, 1 + min(len(moves) // (8 * len(totals)), _THREADS_TO_FILL // totals.size)))
        launch_over(_sum_moves, sums.size, self.X, self._grid.origin, self.weights, keys, starts, sums)
        totals += to_host(sums.sum(axis=2))

    def squared_distances(self, centres: Array, labels: DeviceArray) -> DeviceArray:
        out = gpu.arrays().empty(len(labels))
        launch_over(_own_distances, len(out), self.X, gpu.to_device(centres), labels, out)
        return out

    def all_squared_distances(self, centres: Any) -> DeviceArray:
        xp = gpu.arrays()
        gpu.require_memory(16 * len(self.X) * len(centres), "The matrix of distances")
        out = xp.empty((len(self.X), len(centres)))
        launch_over(_all_distances, out.size, self.X, xp.asfortranarray(gpu.to_device(centres), np.float64), out)
        return out

    def distances(self, centres: Array, dtype: np.dtype) -> DeviceArray:
        squares = self.all_squared_distances(centres)
        return np.sqrt(squares, out=squares).astype(dtype, copy=False)


class _CudaSeeding:
    def __init__(self, points: CudaPoints) -> None:
        self._points, self._closest = points, None

    def draw(self, fractions: Array) -> DeviceArray:
        weights = self._points.weights
        cumulative = np.cumsum(weights if self._closest is None else weights * self._closest)
        # With nothing left to draw the search runs off the end, which stands for the first row.
        return np.searchsorted(cumulative, gpu.to_device(fractions) * cumulative[-1], side="right") % len(weights)

    def add_best(self, candidates: DeviceArray) -> int:
        values = self._points.all_squared_distances(self._points.X[candidates])
        if self._closest is not None:
            np.minimum(values, self._closest[:, None], out=values)
        best = first_least(to_host(self._points.weights @ values))
        self._closest = values[:, best].copy()
        return int(candidates[best])
