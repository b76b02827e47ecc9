"""Quantile regression forests (Meinshausen, 2006). Each tree shares one unit of weight among the training rows in
the leaf that a new row reaches, and the quantiles are those of the training targets under these weights.

Leaves of a row or two hold too few targets to have tails, so a small branch counts as one leaf. Out-of-bag rows show
what bias is left, and the levels asked for are moved to make up for it.
"""

import numpy as np
from scipy import sparse

from skmlx._engines.trees.store import LEAF, TreeStore
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_tasks

_ENTRIES_A_TASK = 2**20
_ROWS_A_POOL = 30
_FEWEST_POOLS = 4
_CALIBRATION_ROWS = 20_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@kernel
def _pool_small_branches(store: TreeStore, sizes: Array, pools: Array, most: int) -> None:
    """Add the leaves' `sizes` up. Point `pools`, each node's own number, at its highest ancestor of `most` or less."""
    for tree in range(len(store.tree_start) - 1):
        root, stop = store.tree_start[tree], store.tree_start[tree + 1]
        for node in range(stop - 1, root - 1, -1):
            if store.feature[node] != LEAF:
                sizes[node] = sizes[root + store.child[node]] + sizes[root + store.child[node] + 1]
        for node in range(root, stop):
            if store.feature[node] != LEAF and sizes[node] <= most:
                pools[root + store.child[node]] = pools[root + store.child[node] + 1] = pools[node]


def _indicator(nodes: Array, n_nodes: int) -> sparse.csr_array:
    indptr = nodes.shape[1] * np.arange(len(nodes) + 1)
    return sparse.csr_array((np.ones(nodes.size), nodes.ravel(), indptr), shape=(len(nodes), n_nodes))


class LeafTargets:
    """One output's training targets, by leaf. A `Predictor` must have checked the store.

    `leaves` is (n_rows, n_trees), counted from each tree's root, and `out_of_bag` has a packed bit for each of them.
    """

    def __init__(self, store: TreeStore, leaves: Array, out_of_bag: Array, weights: Array, targets: Array) -> None:
        if leaves.min() < 0 or (leaves >= np.diff(store.tree_start)).any():
            raise ValueError("The model's trees are damaged: a training row is in no leaf.")
        order, n_nodes = np.argsort(targets, kind="stable"), len(store.feature)
        self._roots, self._levels, self._pools = store.tree_start[:-1], targets[order], np.arange(n_nodes)
        nodes, most = leaves[order] + self._roots, min(_ROWS_A_POOL, len(order) // _FEWEST_POOLS)
        _pool_small_branches(store, np.bincount(nodes.ravel(), minlength=n_nodes), self._pools, most)
        nodes = self._pools[nodes]
        members = _indicator(nodes, n_nodes).T.tocsr()
        members.data = weights[order][members.indices]
        self._sizes = np.diff(members.indptr)
        members.data /= np.repeat(members.sum(axis=1), self._sizes)
        self._members = members
        self._ranks = self._out_of_bag_ranks(nodes, out_of_bag[order], weights[order])

    def _out_of_bag_ranks(self, nodes: Array, out_of_bag: Array, weights: Array) -> Array:
        """The levels at which rows find their own targets among other rows', in the trees that did not draw them.

        They come sorted, between a 0 and a 1. Ties are broken evenly, so they are uniform if there is no bias.
        """
        n_rows, n_picked, mass = len(nodes), min(len(nodes), _CALIBRATION_ROWS), np.cumsum(weights)
        picked = mass.searchsorted((np.arange(n_picked) + 0.5) / n_picked * mass[-1])
        pick, tree = np.unpackbits(out_of_bag[picked], axis=1, count=len(self._roots)).nonzero()
        row = picked[pick]
        keys = np.repeat(n_rows * np.arange(len(self._sizes)), self._sizes) + self._members.indices
        running, first_key = np.append(0, np.cumsum(self._members.data)), n_rows * nodes[row, tree]
        ties = [self._levels.searchsorted(self._levels[picked], side)[pick] for side in ("left", "right")]
        start, lower, upper = (running[keys.searchsorted(first_key + place)] for place in (0, *ties))
        own = self._members.data[keys.searchsorted(first_key + row)]
        below = lower - start + (upper - lower - own) * ((0.5 + pick * _GOLDEN_RATIO) % 1)
        has_others = own < 1 - 2.0**-20
        n_trees = np.bincount(pick[has_others], minlength=n_picked)
        sums = np.bincount(pick[has_others], below[has_others] / (1 - own[has_others]), n_picked)
        return np.r_[0, np.sort(sums[n_trees > 0] / n_trees[n_trees > 0]).clip(0, 1), 1]

    def quantiles(self, leaves: Array, levels: Array, n_threads: int) -> Array:
        """(n_rows, n_levels): the least target at or below which each calibrated level's share of the weight lies."""
        nodes = self._pools[leaves + self._roots]
        levels = np.interp(levels, np.linspace(0, 1, len(self._ranks)), self._ranks)
        batch = max(1, _ENTRIES_A_TASK // int(self._sizes[nodes].sum(axis=1).max(initial=1)))

        def task(index: int, _: int) -> Array:
            mass = _indicator(nodes[index * batch : (index + 1) * batch], len(self._sizes)) @ self._members
            mass.sort_indices()
            first, stop = mass.indptr[:-1, None], mass.indptr[1:, None]
            # Whole numbers, so that a row's sums do not depend on the rows before it.
            below = np.append(0, np.cumsum(np.ceil(mass.data * (2.0**40 / len(self._roots))).astype(np.int64)))
            wanted = below[first] + ((below[stop] - below[first]) * (levels * (1 - 2.0**-24))).astype(np.int64)
            reached = np.clip(np.searchsorted(below, wanted) - 1, first, stop - 1)
            return np.where(first < stop, self._levels[np.append(mass.indices, 0)[reached]], np.nan)

        return np.concatenate(run_tasks(task, -(-len(nodes) // batch), n_threads))
