"""The cells of a histogram with evenly spaced edges. A cell is a line of bin numbers, one for each feature."""

import math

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


def keys_of(cells: Array, edges: list[Array]) -> Array:
    """A scalar for each cell, which sorts as the cell does."""
    shape = [len(own) - 1 for own in edges]
    if math.prod(shape) < 2**63:
        return cells @ np.cumprod([1, *shape[:0:-1]])[::-1]
    return cells.astype(">u4", order="C").view(f"V{4 * len(shape)}")[:, 0]
