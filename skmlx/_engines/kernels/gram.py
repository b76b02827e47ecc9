"""Matrices and weighted sums of kernel values. Tiles never depend on the thread count, so neither does rounding."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from skmlx._engines.kernels.functions import Kernel, Stored
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_chunks, single_threaded_blas

_TILE_ENTRIES = 2**17
_LINEAR_CHUNK = 4096


def _by_chunks(task: Callable[[int, int], Any], n_rows: int, chunk: int, n_threads: int) -> list[Any]:
    with single_threaded_blas() if n_rows > chunk else contextlib.nullcontext():
        return run_chunks(task, n_rows, chunk, n_threads)


def _runs(function: Kernel, points: Any) -> list[tuple[slice, Any]]:
    spans = [slice(start, start + function.most_sources) for start in range(0, points.shape[0], function.most_sources)]
    return [(span, function.sources(points[span])) for span in spans]


def _tile_rows(function: Kernel, n_sources: int) -> int:
    return _TILE_ENTRIES // max(32, min(n_sources, function.most_sources))


def gram_matrix(function: Kernel, points: Any, n_threads: int, lower_only: bool = False) -> Array:
    """With `lower_only`, entries well above the diagonal stay zero, and take no memory until they are written."""
    n_points, runs = points.shape[0], _runs(function, points)
    if function.is_linear and len(runs) == 1 and isinstance(points, np.ndarray):
        with single_threaded_blas():
            return points @ points.T  # of which BLAS works out only half
    matrix = (np.zeros if lower_only else np.empty)((n_points, n_points))

    def fill(start: int, stop: int) -> None:
        band = points[start:stop]
        for span, sources in runs:
            if span.start < stop:  # a band lies within one run
                matrix[start:stop, span] = tile = function.tile(band, sources)
                if span.stop <= start and not lower_only:
                    matrix[span, start:stop] = tile.T

    _by_chunks(fill, n_points, _tile_rows(function, n_points), n_threads)
    return matrix


@kernel
def _add_lines(matrix: Array, lines: Array, weights: Array, columns: Array, sums: Array) -> None:
    for i in range(len(lines)):
        line, weight = matrix[lines[i]], weights[i]
        for j in range(len(columns)):
            sums[j] += weight * line[np.uint64(columns[j])]


class Expansion:
    """The sum over some points of a weight, or a line of weights, times the kernel."""

    def __init__(self, function: Kernel, points: Any, weights: Array) -> None:
        self._function, self._weights = function, weights
        if function.is_linear:
            self._slopes, self._chunk = points.T @ weights, _LINEAR_CHUNK
        else:
            self._runs, self._chunk = _runs(function, points), _tile_rows(function, len(weights))

    def _at(self, points: Any) -> Array:
        function = self._function
        if function.is_linear:
            return points @ self._slopes
        sums = np.zeros((points.shape[0], *self._weights.shape[1:]))
        for span, sources in self._runs:
            if isinstance(function, Stored):
                _add_lines(function.matrix, sources, self._weights[span], points, sums)
            else:
                sums += function.tile(points, sources) @ self._weights[span]
        return sums

    def _joined(self, task: Callable[[int, int], Array], n_rows: int, n_threads: int) -> Array:
        chunk = self._chunk * (4 if isinstance(self._function, Stored) else 1)
        return np.concatenate(_by_chunks(task, n_rows, chunk, n_threads))

    def at_points(self, points: Any, which: Array, n_threads: int) -> Array:
        return self._joined(lambda start, stop: self._at(points[which[start:stop]]), len(which), n_threads)

    def at_rows(self, X: Any, n_threads: int) -> Array:
        return self._joined(lambda start, stop: self._at(self._function.prepare(X[start:stop])), X.shape[0], n_threads)


class GroupedExpansion(Expansion):
    """A sum for each group of consecutive points, (n_rows, n_groups, n_weights). All share one pass over the rows."""

    def __init__(self, function: Kernel, points: Any, weights: Array, groups: list[slice]) -> None:
        super().__init__(function, points, weights)
        self._groups = groups

    def _at(self, points: Any) -> Array:
        sums = np.zeros((points.shape[0], len(self._groups), self._weights.shape[1]))
        for span, sources in self._runs:
            tile = self._function.tile(points, sources)
            for index, group in enumerate(self._groups):
                if (start := max(span.start, group.start)) < (stop := min(span.stop, group.stop)):
                    sums[:, index] += tile[:, start - span.start : stop - span.start] @ self._weights[start:stop]
        return sums
