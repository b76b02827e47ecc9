"""Complete and average linkage, on the lower triangle of the distances. A cluster lives in its lowest row."""

from typing import NamedTuple

import numpy as np

from skmlx._engines.hierarchy.merges import WORK_PER_CALL, Queue, front, new_queue, record, replay, requeue
from skmlx._engines.hierarchy.space import Space, require_finite
from skmlx._runtime.intrinsics import prefetch
from skmlx._runtime.jit import Array, helper, inline, kernel
from skmlx._runtime.threads import run_tasks

_TILE_ROWS, _TILE_COLUMNS = 64, 1024
_AHEAD = 24  # a walk down a column misses the cache at every step


class _Clusters(NamedTuple):
    distances: Array
    living: Array  # the rows that hold a cluster, in order
    nodes: Array
    sizes: Array  # zero once merged


def triangle_bytes(n_rows: int) -> int:
    return 4 * n_rows * (n_rows - 1)


@inline
def _start(row: int) -> int:
    return row * (row - 1) >> 1


@inline
def combine(is_average: bool, to_first: float, to_second: float, second_share: float) -> float:
    """The distance to the union of two clusters."""
    return to_first + second_share * (to_second - to_first) if is_average else max(to_first, to_second)


@kernel
def _store(tile: Array, first_row: int, first_column: int, distances: Array, queue: Queue) -> bool:
    """Copy the part of a tile that lies below the diagonal, lower its rows' bounds, and say if all was finite."""
    is_finite = True
    for row in range(first_row, first_row + len(tile)):
        line, out = tile[row - first_row], distances[_start(row) + first_column :]
        for column in range(min(len(line), row - first_column)):
            out[column] = line[column]
            is_finite &= abs(line[column]) < np.inf
            if line[column] < queue.bounds[row]:
                queue.bounds[row], queue.nearest[row] = line[column], first_column + column
    return is_finite


@helper
def _search(clusters: _Clusters, queue: Queue, row: int) -> None:
    line, least, nearest = clusters.distances[_start(row) :], np.inf, row
    for other in clusters.living:
        if other >= row:
            break
        if line[np.uint64(other)] < least:
            least, nearest = line[np.uint64(other)], other
    requeue(queue, row, least, nearest)


@helper
def _absorb(clusters: _Clusters, queue: Queue, is_average: bool, low: int, high: int, n_living: int) -> None:
    """Turn the distances to row `low` into those to its union with row `high`, which leaves the living."""
    distances, living, sizes = clusters.distances, clusters.living, clusters.sizes
    share = sizes[high] / (sizes[low] + sizes[high])
    for position in range(n_living):
        row, soon = living[position], living[min(position + _AHEAD, n_living - 1)]
        prefetch(distances, _start(max(soon, low)) + min(soon, low))
        prefetch(distances, _start(max(soon, high)) + min(soon, high))
        living[position - (row > high)] = row
        if row != low and row != high:
            kept, lost = _start(max(row, low)) + min(row, low), _start(max(row, high)) + min(row, high)
            distance = combine(is_average, distances[np.uint64(kept)], distances[np.uint64(lost)], share)
            distances[np.uint64(kept)] = distance
            if distance < queue.bounds[row] and row > low:
                requeue(queue, row, distance, low)
    sizes[low], sizes[high] = sizes[low] + sizes[high], 0


@kernel
def _advance(clusters: _Clusters, queue: Queue, is_average: bool, merges: Array, step: int, stop: int) -> None:
    nodes, n_rows = clusters.nodes, len(merges) + 1
    while step < stop:
        row, nearest, bound = front(queue)
        if clusters.sizes[nearest] and clusters.distances[_start(row) + nearest] == bound:
            _absorb(clusters, queue, is_average, nearest, row, n_rows - step)
            first, second = min(nodes[row], nodes[nearest]), max(nodes[row], nodes[nearest])
            record(merges, step, first, second, bound, clusters.sizes[nearest])
            requeue(queue, row, np.inf, nearest)
            nodes[nearest], row, step = n_rows + step, nearest, step + 1
        _search(clusters, queue, row)


def triangle_linkage(space: Space, is_average: bool, n_threads: int) -> Array:
    n_rows = len(space.X)
    distances, queue, merges = np.empty(_start(n_rows)), new_queue(n_rows), np.empty((n_rows - 1, 4))
    bands = range(0, n_rows, _TILE_ROWS)[::-1]

    def fill(band: int, _: int) -> None:
        rows = slice(bands[band], bands[band] + _TILE_ROWS)
        for first in range(0, min(rows.stop, n_rows), _TILE_COLUMNS):
            tile = np.ascontiguousarray(space.between(rows, slice(first, min(rows.stop, first + _TILE_COLUMNS))))
            if not _store(tile, rows.start, first, distances, queue):
                require_finite(tile)

    run_tasks(fill, len(bands), n_threads if n_rows > 8 * _TILE_ROWS else 1)
    replay(queue)
    clusters = _Clusters(distances, np.arange(n_rows), np.arange(n_rows), np.ones(n_rows))
    n_steps = 1 + WORK_PER_CALL // (16 * n_rows)
    for step in range(0, n_rows - 1, n_steps):
        _advance(clusters, queue, is_average, merges, step, min(n_rows - 1, step + n_steps))
    return merges
