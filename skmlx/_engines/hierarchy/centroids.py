"""Ward and centroid linkage from the clusters' means, in memory that is linear in the rows.

A search reads float32 copies of the means, and measures in float64 those that it cannot rule out.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.hierarchy.merges import WORK_PER_CALL, Queue, front, new_queue, record, replay, requeue
from skmlx._engines.hierarchy.space import require_finite
from skmlx._math.distances import quick_squared_distance
from skmlx._math.origin import central_row
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import trailing_zeros
from skmlx._runtime.jit import Array, helper, inline, kernel
from skmlx._runtime.threads import run_chunks

_WIDTH, _RUN = 32, 512  # slots in a panel, and slots that are screened before any is measured
_PACKING = 6  # times the root of the living: with this many empty slots, reading them costs as much as packing
_ONE = np.uint64(1)
_FLOAT32_ROUNDING, _UNDERFLOW = 2.0**-24, 2.0**-50


class Clusters(NamedTuple):
    """A line for each node. The cost of a merge, its squared distance, is that of the means over the sum of `ease`."""

    means: Array  # in units of `unit`, and all within the unit ball
    sizes: Array  # zero once merged
    ease: Array
    is_ward: bool
    unit: float


def singletons(X: Array, is_ward: bool) -> Clusters:
    n_rows, n_features = X.shape
    means = np.zeros((2 * n_rows - 1, n_features))
    # A value from the data as the origin and a power of two as the unit keep whole numbers, and their ties, exact.
    rows = np.subtract(X, central_row(X), out=means[:n_rows])
    unit = math.ldexp(1.0, math.frexp(require_finite(np.abs(rows).max() * 2 * n_features**0.5))[1] - 1)
    rows /= unit
    return Clusters(means, np.ones(len(means)), np.full(len(means), 0.5), is_ward, unit)


@inline
def cost(clusters: Clusters, a: int, b: int) -> float:
    return quick_squared_distance(clusters.means[a], clusters.means[b]) / (clusters.ease[a] + clusters.ease[b])


@helper
def merge(clusters: Clusters, queue: Queue, merges: Array, step: int) -> int:
    """Merge the pair at the front of the queue, and return the new node."""
    a, b, height = front(queue)
    means, sizes, node = clusters.means, clusters.sizes, len(merges) + 1 + step
    sizes[node] = sizes[a] + sizes[b]
    share = sizes[b] / sizes[node]
    for feature in range(means.shape[1]):
        means[node, feature] = means[a, feature] + share * (means[b, feature] - means[a, feature])
    if clusters.is_ward:
        clusters.ease[node] = 0.5 / sizes[node]
    record(merges, step, min(a, b), max(a, b), height, sizes[node])
    sizes[a] = sizes[b] = 0
    requeue(queue, a, np.inf, b)
    requeue(queue, b, np.inf, a)
    return node


def as_distances(clusters: Clusters, merges: Array) -> Array:
    merges[:, 2] = require_finite(np.sqrt(merges[:, 2]) * clusters.unit)
    return merges


class _Screen(NamedTuple):
    """Float32 copies of some nodes, in slots that follow the nodes' order."""

    panels: Array  # (panels, features, _WIDTH)
    ease: Array  # NaN in a slot that is empty
    nodes: Array
    slots: Array  # for each node


@helper
def _place(clusters: Clusters, screen: _Screen, node: int, slot: int) -> None:
    for feature in range(clusters.means.shape[1]):
        screen.panels[slot // _WIDTH, feature, slot % _WIDTH] = clusters.means[node, feature]
    screen.ease[slot], screen.nodes[slot], screen.slots[node] = clusters.ease[node], node, slot


@helper(reorder=True)
def _round_query(mean: Array, query: Array) -> float:
    """Write the mean in float32, and return its length."""
    total = 0.0
    for feature in range(len(query)):
        query[feature] = mean[feature]
        total += mean[feature] * mean[feature]
    return np.sqrt(total)


@inline
def _widened(cost: float, slack: float, margin: float) -> np.float32:
    """The most that a cost can be in float32, given its value in float64; or the other way round."""
    return np.float32((np.sqrt(cost) + slack) ** 2 * margin)


@inline
def _screen_run(screen: _Screen, query: Array, own_slot: int, start: int, limit: np.float32, costs: Array) -> Any:
    """Write the costs of those of a run's panels that have any within the limit. Returns their bits and the least."""
    own_ease, unknown = simd.splat(screen.ease[own_slot], _WIDTH), simd.splat(np.float32(np.nan), _WIDTH)
    written, lowest = np.uint64(0), simd.splat(np.float32(np.inf), _WIDTH)
    for first in range(start, min(start + _RUN, own_slot), _WIDTH):
        squares = simd.splat(np.float32(0), _WIDTH)
        for feature in range(len(query)):
            values = simd.load(screen.panels, first * len(query) + feature * _WIDTH, _WIDTH)
            gaps = values - simd.splat(query[feature], _WIDTH)
            squares = simd.multiply_add(gaps, gaps, squares)
        ease = own_ease + simd.load(screen.ease, first, _WIDTH)
        if simd.mask_bits(squares <= simd.splat(limit, _WIDTH) * ease):
            is_older = simd.lane_numbers(np.int32, _WIDTH) < simd.splat(np.int32(own_slot - first), _WIDTH)
            found = simd.where(is_older, squares / ease, unknown)
            simd.store(costs, first - start, found)
            written, lowest = written | _ONE << np.uint64((first - start) // _WIDTH), simd.minimum(found, lowest)
    return written, simd.min_lanes(lowest)


@helper
def _search(clusters: Clusters, screen: _Screen, node: int, scratch: Array) -> tuple[float, int]:
    """The least cost of a merge with an older node, and that node."""
    costs, query = scratch[:_RUN], scratch[_RUN:]
    # Rounding moves each mean by a float32 step of its length, which is at most the query's plus their distance.
    # That distance and each operation add relative errors.
    length = _round_query(clusters.means[node], query)
    slack = (4 * _FLOAT32_ROUNDING * length + _UNDERFLOW * len(query)) / np.sqrt(clusters.ease[node])
    margin = 1 / max(0.0, 1 - 2 * _FLOAT32_ROUNDING * (len(query) + 12))
    least, nearest, limit = np.inf, node, np.float32(np.inf)
    for start in range(0, screen.slots[node], _RUN):
        written, lowest = _screen_run(screen, query, screen.slots[node], start, limit, costs)
        if written:
            limit = min(limit, _widened(_widened(lowest, slack, margin), slack, margin))
        while written:
            first = trailing_zeros(written) * _WIDTH
            written &= written - _ONE
            hits = simd.mask_bits(simd.load(costs, first, _WIDTH) <= simd.splat(limit, _WIDTH))
            while hits:
                other = screen.nodes[start + first + trailing_zeros(hits)]
                hits &= hits - _ONE
                exact = cost(clusters, node, other)
                if exact == 0:
                    return exact, other
                if exact < least:
                    least, nearest = exact, other
    return least, nearest


@kernel
def _place_rows(clusters: Clusters, screen: _Screen, n_rows: int) -> None:
    for row in range(n_rows):
        _place(clusters, screen, row, row)


@inline
def _pack(clusters: Clusters, screen: _Screen, n_slots: int) -> Any:
    """Close up the empty slots, and return how many are left."""
    count = np.int64(0)
    for node in screen.nodes[:n_slots]:
        if clusters.sizes[node]:
            _place(clusters, screen, node, count)
            count += 1
    return count


@kernel
def _bound_rows(clusters: Clusters, screen: _Screen, queue: Queue, scratch: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        queue.bounds[row], queue.nearest[row] = _search(clusters, screen, row, scratch)


@kernel
def _advance(
    clusters: Clusters, screen: _Screen, queue: Queue, scratch: Array, merges: Array, n_slots: int, step: int, stop: int
) -> int:
    """Returns the number of slots that are now in use, empty or not."""
    while step < stop:
        node, nearest, _ = front(queue)
        if clusters.sizes[nearest]:
            n_living = len(merges) + 1 - step
            if (n_slots - n_living) ** 2 > _PACKING**2 * n_living:
                n_slots = _pack(clusters, screen, n_slots)
            screen.ease[screen.slots[node]] = screen.ease[screen.slots[nearest]] = np.nan
            node = merge(clusters, queue, merges, step)
            _place(clusters, screen, node, n_slots)
            step, n_slots = step + 1, n_slots + 1
        least, nearest = _search(clusters, screen, node, scratch)
        requeue(queue, node, least, nearest)
    return n_slots


def _new_screen(clusters: Clusters, n_rows: int) -> _Screen:
    n_panels = int(n_rows + _PACKING * math.sqrt(n_rows)) // _WIDTH + 1
    screen = _Screen(
        panels=np.zeros((n_panels, clusters.means.shape[1], _WIDTH), np.float32),
        ease=np.full(n_panels * _WIDTH, np.nan, np.float32),
        nodes=np.empty(n_panels * _WIDTH, np.int64),
        slots=np.empty(len(clusters.means), np.int64),
    )
    _place_rows(clusters, screen, n_rows)
    return screen


def centroid_linkage(X: Array, is_ward: bool, n_threads: int) -> Array:
    (n_rows, n_features), clusters = X.shape, singletons(X, is_ward)
    queue, merges, screen = new_queue(2 * n_rows - 1), np.empty((n_rows - 1, 4)), _new_screen(clusters, n_rows)

    def bound_rows(start: int, stop: int) -> None:
        _bound_rows(clusters, screen, queue, np.empty(_RUN + n_features, np.float32), start, stop)

    run_chunks(bound_rows, n_rows, 1 + WORK_PER_CALL // (16 * X.size), n_threads)
    replay(queue)
    scratch, n_slots, n_steps = np.empty(_RUN + n_features, np.float32), n_rows, 1 + WORK_PER_CALL // X.size
    for step in range(0, n_rows - 1, n_steps):
        n_slots = _advance(clusters, screen, queue, scratch, merges, n_slots, step, min(n_rows - 1, step + n_steps))
    return as_distances(clusters, merges)
