"""Partial dependence from the trees alone: splits on other features are weighed by the training rows on each side."""

import numpy as np

from skmlx._engines.trees.layout import checked
from skmlx._engines.trees.store import CATEGORICAL, LEAF, MISSING_RIGHT, TreeStore, category_goes_right
from skmlx._runtime.jit import Array, inline, kernel

_POINTS = 128


@inline
def _goes_right(store: TreeStore, node: int, value: float) -> bool:
    if value != value:
        return store.flags[node] & MISSING_RIGHT > 0
    if store.flags[node] & CATEGORICAL:
        return category_goes_right(store.category_bits, store.threshold[node], value)
    return value > store.threshold[node]


@kernel
def _spread(
    store: TreeStore, weights: Array, places: Array, grid: Array, stack: Array, shares: Array, out: Array
) -> None:
    """Take the points of `grid` (n_held, n_points) down each tree together, each with its share of the node."""
    for tree in range(len(store.tree_start) - 1):
        root, size, totals = store.tree_start[tree], 1, out[tree % len(out)]
        stack[0] = root
        for point in range(len(totals)):
            shares[0, point] = 1.0
        while size:
            node, share, other = stack[size - 1], shares[size - 1], shares[size]
            if store.feature[node] == LEAF:
                value, size = store.values[store.child[node], 0], size - 1
                for point in range(len(totals)):
                    totals[point] += share[point] * value
                continue
            left, place = root + store.child[node], places[store.feature[node]]
            if place < 0:
                right = weights[left + 1] / weights[node]
                for point in range(len(totals)):
                    share[point], other[point] = share[point] * (1 - right), share[point] * right
            else:
                for point in range(len(totals)):
                    other[point] = share[point] * _goes_right(store, node, grid[place, point])
                    share[point] -= other[point]
            stack[size - 1], stack[size], size = left, left + 1, size + 1


def partial_dependence(store: TreeStore, n_rows: Array, grid: dict[int, Array], n_groups: int) -> Array:
    """Each group's summed leaf values (n_groups, n_points), with the features in `grid` held at its points."""
    n_features = max(int(store.feature.max(initial=0)), *grid) + 1
    store, _, _ = checked(store, n_features)
    weights, points = (
        np.array(n_rows, np.float64).reshape(store.feature.shape),
        np.array(list(grid.values()), np.float64),
    )
    places, room = np.full(n_features, -1), np.diff(store.tree_start).max(initial=0) + 1
    places[list(grid)] = range(len(grid))
    stack, shares, totals = np.empty(room, np.int64), np.empty((room, _POINTS)), []
    for some in np.array_split(points, -(-points.shape[1] // _POINTS), axis=1):
        totals.append(np.zeros((n_groups, some.shape[1])))
        _spread(store, weights, places, some.copy(), stack, shares, totals[-1])
    return np.hstack(totals)
