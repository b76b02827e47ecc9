"""Single linkage: the edges of a minimum spanning tree, shortest first. Memory is linear in the rows."""

from typing import NamedTuple

import numpy as np

from skmlx._engines.distances.blocks import LANES, panel_totals
from skmlx._engines.distances.metrics import Metric
from skmlx._engines.hierarchy.merges import WORK_PER_CALL, record
from skmlx._engines.hierarchy.space import Space, require_finite
from skmlx._math.distances import Formula, finish
from skmlx._math.indices import padded
from skmlx._runtime import simd, team
from skmlx._runtime.jit import Array, helper, inline, kernel

_WIDTH = 4 * LANES
_LEAST_TASK = 2**15  # numbers


@inline
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _unite(ends: Array, lengths: Array, parents: Array, sizes: Array, merges: Array) -> None:
    step = 0
    for edge in range(len(ends)):
        first, second = _root(parents, ends[edge, 0]), _root(parents, ends[edge, 1])
        if first != second:
            node = len(merges) + 1 + step
            parents[first] = parents[second] = node
            sizes[node] = sizes[first] + sizes[second]
            record(merges, step, first, second, lengths[edge], sizes[node])
            step += 1


def link_edges(ends: Array, lengths: Array, n_rows: int) -> Array:
    """Kruskal's algorithm, on the edges of a connected graph."""
    order, merges = np.argsort(require_finite(lengths), kind="stable"), np.empty((n_rows - 1, 4))
    _unite(ends.take(order, axis=0), lengths[order], np.arange(2 * n_rows - 1), np.ones(2 * n_rows - 1), merges)
    return merges


class _Outside(NamedTuple):
    """The rows that Prim's tree has yet to reach, packed at the front. Spare slots hold a copy of some row."""

    panels: Array  # (panels, features, _WIDTH)
    rows: Array
    gaps: Array  # reduced distances to the tree; NaN in spare slots
    least_gaps: Array  # for each panel


@helper
def _approach(formula: Formula, X: Array, row: int, outside: _Outside, totals: Array, start: int, stop: int) -> None:
    """Narrow the gaps in some panels, now that `row` is in the tree."""
    for panel in range(start, stop):
        panel_totals(formula, X[row], outside.panels[panel], totals)
        rows, least = outside.rows[panel * _WIDTH :], simd.splat(np.inf, LANES)
        for slot in range(_WIDTH):
            totals[slot] = finish(formula, totals[slot], X[row], X[rows[slot]])
        for first in range(0, _WIDTH, LANES):
            gaps = simd.minimum(simd.load(totals, first, LANES), simd.load(outside.gaps, panel * _WIDTH + first, LANES))
            simd.store(outside.gaps, panel * _WIDTH + first, gaps)
            least = simd.minimum(gaps, least)
        outside.least_gaps[panel] = simd.min_lanes(least)


@helper
def _take_nearest(outside: _Outside, count: int) -> tuple[int, float]:
    """Remove and return the row with the least gap; among equals, the lowest."""
    panels, rows, gaps, least_gaps = outside
    least, best, last = np.inf, -1, count - 1
    for panel in range(last // _WIDTH + 1):
        least = min(least, least_gaps[panel])
    for panel in range(last // _WIDTH + 1):
        if least_gaps[panel] == least:
            for slot in range(panel * _WIDTH, (panel + 1) * _WIDTH):
                if gaps[slot] == least and (best < 0 or rows[slot] < rows[best]):
                    best = slot
    row = rows[best]
    for feature in range(panels.shape[1]):
        panels[best // _WIDTH, feature, best % _WIDTH] = panels[last // _WIDTH, feature, last % _WIDTH]
    rows[best], gaps[best] = rows[last], gaps[last]
    gaps[last] = np.nan
    return row, least


@kernel
def _grow(
    formula: Formula, X: Array, outside: _Outside, path: Array, lengths: Array, steps: Array, board: Array,
    n_tasks: int, totals: Array,
) -> None:  # fmt: skip
    """One worker's part in extending `path` from step `steps[0]` to `steps[1]`."""
    task = team.claim(board)
    while task >= 0:
        step = steps[0]
        count = len(lengths) - step
        n_panels = (count - 1) // _WIDTH + 1
        _approach(formula, X, path[step], outside, totals, n_panels * task // n_tasks, n_panels * (task + 1) // n_tasks)
        if team.finish(board):
            path[step + 1], lengths[step] = _take_nearest(outside, count)
            steps[0] += 1
            team.publish(board, n_tasks if steps[0] < steps[1] else 0)
        task = team.claim(board)


def _compiled_path(X: Array, metric: Metric, path: Array, lengths: Array, n_threads: int) -> None:
    n_edges, n_features = len(lengths), X.shape[1]
    slots = np.arange(padded(n_edges, _WIDTH))
    rows = np.minimum(slots + 1, n_edges)
    panels = np.ascontiguousarray(X.take(rows, axis=0).reshape(-1, _WIDTH, n_features).transpose(0, 2, 1))
    outside = _Outside(panels, rows, np.where(slots < n_edges, np.inf, np.nan), np.empty(len(panels)))

    def extend(start: int, stop: int) -> None:
        n_tasks = min(n_threads, 1 + (n_edges - start) * (n_features + 2) // _LEAST_TASK)
        shared = metric.formula, X, outside, path, lengths, np.array([start, stop])
        team.run(lambda board, _: _grow(*shared, board, n_tasks, np.empty(_WIDTH)), n_tasks, n_tasks)

    n_steps = 1 + WORK_PER_CALL // X.size
    for start in range(0, n_edges, n_steps):
        extend(start, min(n_edges, start + n_steps))
    lengths[:] = metric.expand(lengths)


def _given_path(space: Space, path: Array, lengths: Array) -> None:
    rows, gaps = np.arange(1, len(path)), np.full(len(lengths), np.inf)
    for step in range(len(lengths)):
        best = np.minimum(gaps, space.between(path[step : step + 1], rows)[0], out=gaps).argmin()
        path[step + 1], lengths[step] = rows[best], gaps[best]
        rows, gaps = np.delete(rows, best), np.delete(gaps, best)


def single_linkage(space: Space, n_threads: int) -> Array:
    """Prim's algorithm. Joining each row to the one before it gives the same clusters as the tree's true edges."""
    n_rows = len(space.X)
    path, lengths = np.zeros(n_rows, np.int64), np.empty(n_rows - 1)
    if space.metric:
        _compiled_path(space.X, space.metric, path, lengths, n_threads)
    else:
        _given_path(space, path, lengths)
    return link_edges(np.column_stack([path[:-1], path[1:]]), lengths, n_rows)
