"""Grow trees one after another, and harvest them."""

import numpy as np
from numba import uint64
from numpy.typing import ArrayLike

from skmlx._engines.exact.branches import Crew
from skmlx._engines.exact.grove import Grove
from skmlx._engines.exact.pruning import mark_reachable, weakest_links
from skmlx._engines.exact.state import ABSOLUTE_ERROR, ENTROPY
from skmlx._engines.exact.thresholds import Values
from skmlx._engines.exact.workspace import Plot, Task, Workspace
from skmlx._engines.trees.store import LEAF
from skmlx._runtime.jit import Array, kernel


@kernel
def _gather(nodes: Array, values: Array, grove: Grove, pure_rows: Array) -> int:
    """Copy nodes into `grove`, all but thresholds, and return how many rows of values that took.

    Leaves of one class share a row if `pure_rows`, all -1, is not empty; only within a tree, so batches leave no trace.
    """
    n_trees = n_leaves = n_values = root = first_row = 0
    for at in range(len(grove.feature)):
        node, leaf = nodes[at], uint64(n_leaves)
        if node.depth == 0:
            grove.tree_start[n_trees], n_trees, root, first_row = at, n_trees + 1, at, n_values
        if node.child != LEAF:
            grove.feature[at], grove.child[at], grove.flags[at] = node.feature, node.child - root, node.flags
            continue
        grove.leaf_rows[leaf], grove.leaf_weight[leaf] = node.stop - node.start, node.weight
        grove.leaf_impurity[leaf], n_leaves, row = node.impurity, n_leaves + 1, n_values
        for k in range(len(pure_rows) if node.impurity == 0 else 0):
            if values[at, k] == 1:
                row = pure_rows[k] = row if pure_rows[k] < first_row else pure_rows[k]
        if row == n_values:
            for k in range(values.shape[1]):
                grove.values[row, k] = values[at, k]
            n_values += 1
        grove.feature[at], grove.child[at], grove.flags[at] = LEAF, row, 0
    grove.tree_start[n_trees] = len(grove.feature)
    return n_values


class Grower:
    """Grows trees on the keys of `X`, each on up to `n_threads` threads.

    After `grow`, `tree` has the new nodes, whose children count from `root`. Each node's rows are a run of `rows`.
    """

    def __init__(self, X: Values, plot: Plot, n_threads: int = 1) -> None:
        self._X, self._plot, self._space, self.root = X, plot, Workspace(plot), 0
        self._crew, self.rows = Crew(self._space, n_threads), self._space.work.rows

    @property
    def n_nodes(self) -> int:
        return self._space.n_nodes

    @property
    def tree(self) -> tuple[Array, Array]:
        """Views of the new nodes and their values."""
        return self._space.nodes[self.root : self.n_nodes], self._space.values[self.root : self.n_nodes]

    def grow(self, targets: Array, weights: Array, seeds: ArrayLike) -> None:
        """Add a tree for each seed. `targets` is C float64 (n_outputs, n_rows), and `weights` (n_seeds, n_rows) must
        give each tree some row.
        """
        rules, seeds = self._plot.rules, np.array(seeds, np.int64)
        ranks = targets.argsort(kind="stable").argsort() if rules.criterion == ABSOLUTE_ERROR else None
        step = 1 if rules.ccp_alpha or self._crew.n_threads > 1 else len(seeds)
        for first in range(0, len(seeds), step):
            self.root = self.n_nodes
            self._crew.grow(Task(targets, weights[first : first + step], seeds[first : first + step], ranks))
            if rules.ccp_alpha:
                self._prune(rules.ccp_alpha)

    def _prune(self, alpha: float) -> None:
        root, (nodes, values) = self.root, self.tree
        children = np.where(nodes["child"] == LEAF, LEAF, nodes["child"].astype(np.int64) - root)
        weakest_links(children, nodes["impurity"] * nodes["weight"] / nodes["weight"][0], alpha)
        mark_reachable(children, kept := np.zeros(len(nodes), bool))
        nodes["child"] = np.where(children == LEAF, LEAF, root + np.cumsum(kept)[children] - 1)
        n_kept = int(kept.sum())
        nodes[:n_kept], values[:n_kept] = nodes[kept], values[kept]
        self._space.growth["n_nodes"] = root + n_kept

    def harvest(self, keep_splits: bool) -> Grove:
        """The trees grown since the last harvest. The splits' own statistics are kept if need be, or if asked."""
        (table, rules, _, n_outputs, n_values, *_), space = self._plot, self._space
        n_nodes, n_trees = self.n_nodes, int(space.growth["n_trees"])
        keep_splits |= rules.criterion == ABSOLUTE_ERROR or bool(table.columns["direction"].any())
        nodes, n_leaves = space.nodes[:n_nodes], (n_nodes + n_trees) // 2
        splits = np.flatnonzero(nodes["child"] != LEAF) if keep_splits else np.empty(0, np.intp)
        grove = Grove(
            tree_start=np.empty(n_trees + 1, np.int64),
            feature=np.empty(n_nodes, np.int32),
            threshold=self._X.thresholds(nodes),
            child=np.empty(n_nodes, np.int32),
            flags=np.empty(n_nodes, np.uint8),
            category_bits=space.bits[: space.n_words].copy(),
            values=np.empty((n_leaves, n_values)),
            criterion=np.full(n_trees, rules.criterion, np.int8),
            depth_first=np.full(n_trees, not rules.max_leaves or rules.ccp_alpha > 0),
            keeps_splits=np.full(n_trees, keep_splits),
            leaf_rows=np.empty(n_leaves, np.int32),
            leaf_weight=np.empty(n_leaves),
            leaf_impurity=np.empty(n_leaves),
            split_values=space.values.take(splits, axis=0),
            split_impurity=nodes["impurity"][splits],
        )
        pure_rows = np.full(n_values if rules.criterion <= ENTROPY and n_outputs == 1 else 0, -1)
        n_rows = _gather(nodes, space.values, grove, pure_rows)
        space.clear()
        return grove._replace(values=grove.values[:n_rows].copy()) if n_rows < n_leaves else grove
