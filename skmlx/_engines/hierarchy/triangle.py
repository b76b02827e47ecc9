"""Complete and average linkage, on the lower triangle of the distances. A cluster lives in its lowest row."""

from typing import NamedTuple

import numpy as np

from skmlx._engines.distances.blocks import LANES
from skmlx._engines.distances.metrics import unchanged
from skmlx._engines.hierarchy.merges import WORK_PER_CALL, Queue, front, new_queue, record, replay, requeue
from skmlx._engines.hierarchy.space import Space, require_finite
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import prefetch, trailing_zeros
from skmlx._runtime.jit import Array, helper, inline, kernel
from skmlx._runtime.threads import run_tasks

_TILE_ROWS, _TILE_COLUMNS = 64, 1024
_AHEAD = 24  # a walk down a column misses the cache at every step


class _Clusters(NamedTuple):
    distances: Array
    living: Array  # the rows that hold a cluster, in order, and then spare entries to look ahead into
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


@inline
def _least_living(line: Array, sizes: Array) -> tuple[float, int]:
    """The least entry whose size is not zero, and its first position."""
    least, nearest, n_whole = np.inf, 0, len(line) & -LANES
    for first in range(0, len(line), LANES):
        if first < n_whole:
            lower = simd.load(line, first, LANES) < simd.splat(least, LANES)
            hits = simd.mask_bits(lower & (simd.load(sizes, first, LANES) > simd.splat(0.0, LANES)))
        else:
            hits = np.uint64((1 << len(line) - first) - 1)
        while hits:
            column = first + trailing_zeros(hits)
            hits &= hits - np.uint64(1)
            if line[column] < least and sizes[column]:
                least, nearest = line[column], column
    return least, nearest


@kernel
def _store(
    tile: Array, takes_roots: bool, first_row: int, first_column: int, clusters: _Clusters, queue: Queue
) -> bool:
    """Copy the part of a tile that lies below the diagonal, lower its rows' bounds, and say if all was finite."""
    n_finite, n_copied = 0, 0
    for row in range(max(first_row, first_column), first_row + len(tile)):
        line, out = tile[row - first_row][: row - first_column], clusters.distances[_start(row) + first_column :]
        for column in range(len(line)):
            out[column] = np.sqrt(line[column]) if takes_roots else line[column]
            n_finite += abs(line[column]) < np.inf
        n_copied += len(line)
        least, nearest = _least_living(out[: len(line)], clusters.sizes)
        if least < queue.bounds[row]:
            queue.bounds[row], queue.nearest[row] = least, first_column + nearest
    return n_finite == n_copied


@helper
def _absorb(clusters: _Clusters, queue: Queue, is_average: bool, low: int, high: int, n_living: int) -> None:
    """Turn the distances to row `low` into those to its union with row `high`, which leaves the living."""
    distances, living, sizes = clusters.distances, clusters.living, clusters.sizes
    share = sizes[high] / (sizes[low] + sizes[high])
    kept, lost = distances[_start(low) :], distances[_start(high) :]
    for column in range(low):
        kept[column] = combine(is_average, kept[column], lost[column], share)
    position = np.searchsorted(living[:n_living], low) + 1
    while living[position] < high:
        prefetch(distances, _start(living[np.uint64(position + _AHEAD)]) + low)
        row = np.uint64(living[np.uint64(position)])
        entry = np.uint64(_start(np.int64(row)) + low)
        distances[entry] = combine(is_average, distances[entry], lost[row], share)
        if distances[entry] < queue.bounds[row]:
            requeue(queue, np.int64(row), distances[entry], low)
        position += 1
    later = living[position:]
    for i in range(n_living - position - 1):
        soon = _start(later[i + _AHEAD])
        prefetch(distances, soon + low)
        prefetch(distances, soon + high)
        later[i] = later[i + 1]
        entry, other = np.uint64(_start(later[i]) + low), np.uint64(_start(later[i]) + high)
        distances[entry] = combine(is_average, distances[entry], distances[other], share)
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
        bound, nearest = _least_living(clusters.distances[_start(row) : _start(row + 1)], clusters.sizes)
        requeue(queue, row, bound, nearest)


def triangle_linkage(space: Space, is_average: bool, n_threads: int) -> Array:
    n_rows = len(space.X)
    clusters = _Clusters(np.empty(_start(n_rows)), np.arange(n_rows + _AHEAD), np.arange(n_rows), np.ones(n_rows))
    queue, merges = new_queue(n_rows), np.empty((n_rows - 1, 4))
    bands = range(0, n_rows, _TILE_ROWS)[::-1]
    takes_roots = space.metric is not None and space.metric.expand is np.sqrt
    if space.metric and takes_roots:  # twice as quick in the kernel as in NumPy
        space = space._replace(metric=space.metric._replace(expand=unchanged))

    def fill(band: int, _: int) -> None:
        rows = slice(bands[band], bands[band] + _TILE_ROWS)
        for first in range(0, min(rows.stop, n_rows), _TILE_COLUMNS):
            tile = np.ascontiguousarray(space.between(rows, slice(first, min(rows.stop, first + _TILE_COLUMNS))))
            if not _store(tile, takes_roots, rows.start, first, clusters, queue):
                require_finite(tile)

    run_tasks(fill, len(bands), n_threads if n_rows > 8 * _TILE_ROWS else 1)
    replay(queue)
    n_steps = 1 + WORK_PER_CALL // (16 * n_rows)
    for step in range(0, n_rows - 1, n_steps):
        _advance(clusters, queue, is_average, merges, step, min(n_rows - 1, step + n_steps))
    return merges
