"""The cells of a histogram with evenly spaced edges. A cell is a line of bin numbers, one for each feature."""

import numpy as np

from skmlx._engines.distances.blocks import as_queries
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_chunks

_CHUNK_ENTRIES = 2**17


@kernel
def _locate(X: Array, edges: Array, starts: Array, cells: Array, inside: Array) -> None:
    for feature in range(X.shape[1]):
        own = edges[starts[feature] : starts[feature + 1]]
        low, high, last = own[0], own[-1], len(own) - 2
        scale = (last + 1) / (high - low)
        for row in range(len(X)):
            inside[row] &= low <= X[row, feature] <= high
            value = min(max(X[row, feature], low), high)
            place = (value - low) * scale
            number = int(place) if place < last else last
            while value < own[number]:  # the edges decide, not the rounding of the guess
                number -= 1
            while number < last and value >= own[number + 1]:
                number += 1
            cells[row, feature] = number


def locate(X: Array, edges: list[Array], n_threads: int) -> tuple[Array, Array]:
    """Each row's cell, and whether the row is within the edges at all. The last bin includes its upper edge."""
    cells, inside = np.empty(X.shape, np.int32), np.ones(len(X), bool)
    grid = np.concatenate(edges), np.cumsum([0, *map(len, edges)])

    def chunk(start: int, stop: int) -> None:
        _locate(as_queries(X[start:stop]), *grid, cells[start:stop], inside[start:stop])

    run_chunks(chunk, len(X), 1 + _CHUNK_ENTRIES // X.shape[1], n_threads)
    return cells, inside


class CellNumbers:
    """Numbers the distinct cells of some rows in sorted order, and finds those numbers again.

    A grid may have more cells than an integer can count. So features are taken a few at a time, and each stage's key
    is a cell's number so far followed by its next bins.
    """

    def __init__(self, cells: Array, edges: list[Array]) -> None:
        self._shape, self._stages = [len(own) - 1 for own in edges], []
        self.numbers, n_distinct, start = np.zeros(len(cells), np.int64), 1, 0
        while start < len(edges):
            stop, n_keys = start, n_distinct
            while stop < len(edges) and (n_keys := n_keys * self._shape[stop]) < 2**63:
                stop += 1
            features, start = slice(start, stop), stop
            keys, self.numbers = np.unique(self._keys(self.numbers, cells, features), return_inverse=True)
            self._stages.append((features, keys))
            n_distinct = len(keys)

    def _keys(self, numbers: Array, cells: Array, features: slice) -> Array:
        places = np.cumprod([1, *self._shape[features][::-1]])[::-1]
        return numbers * places[0] + np.einsum("ij,j", cells[:, features], places[1:])

    def find(self, cells: Array) -> tuple[Array, Array]:
        """Each cell's number, and whether it is among the known ones at all."""
        numbers, is_known = np.zeros(len(cells), np.int64), np.ones(len(cells), bool)
        for features, keys in self._stages:
            wanted = self._keys(numbers, cells, features)
            order = wanted.argsort()  # searches in order hit the cache and predict their branches
            numbers[order] = keys[:-1].searchsorted(wanted[order])
            is_known &= keys[numbers] == wanted
        return numbers, is_known
