"""One thread's means of growing trees, and the harvest of what it has grown."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from skmlx._engines.exact.bins import PROFILE_SIZE, cell_lanes
from skmlx._engines.exact.categories import new_categories
from skmlx._engines.exact.grove import Grove
from skmlx._engines.exact.growth import grow, plant
from skmlx._engines.exact.medians import new_medians
from skmlx._engines.exact.pruning import mark_reachable, weakest_links
from skmlx._engines.exact.sorting import new_pairs
from skmlx._engines.exact.state import (
    ABSOLUTE_ERROR,
    ENTROPY,
    EVERY_ITEM,
    GROWTH,
    HEAD,
    NODE,
    RULES,
    SEARCH,
    Table,
    Work,
)
from skmlx._engines.trees.store import CATEGORICAL, LEAF
from skmlx._runtime.jit import Array, kernel, readonly


class Rules(NamedTuple):
    """What shapes a tree. Zero `max_leaves` means depth-first growth with no limit."""

    criterion: int
    is_random: bool
    max_depth: int
    min_rows_split: int
    min_rows_leaf: int
    max_features: int
    max_leaves: int
    min_weight_fraction: float
    min_decrease: float
    ccp_alpha: float


@kernel
def _gather(nodes: Array, values: Array, grove: Grove, pure_rows: Array, ends: Array, fractions: Array) -> int:
    """Copy nodes into `grove`, all but thresholds, and return how many rows of values that took.

    Leaves of one class share a row if `pure_rows`, all -1, is not empty. For each split, `ends` (4, n_splits) gets
    its node, its feature and the two rows around its threshold.
    """
    n_leaves = n_splits = n_values = 0
    for tree in range(len(grove.tree_start) - 1):
        root = grove.tree_start[tree]
        for index in range(root, grove.tree_start[tree + 1]):
            at, split, leaf = uint64(index), uint64(n_splits), uint64(n_leaves)
            node = nodes[at]
            if node.child != LEAF:
                grove.feature[at], grove.child[at], grove.flags[at] = node.feature, node.child - root, node.flags
                ends[0, split], ends[1, split], ends[2, split], ends[3, split] = (
                    index,
                    node.feature,
                    node.below,
                    node.above,
                )
                fractions[split], n_splits = node.fraction, n_splits + 1
                continue
            grove.leaf_rows[leaf], grove.leaf_weight[leaf] = node.stop - node.start, node.weight
            grove.leaf_impurity[leaf], n_leaves, row = node.impurity, n_leaves + 1, n_values
            for k in range(len(pure_rows) if node.impurity == 0 else 0):
                if values[at, k] == 1:
                    row = pure_rows[k] = row if pure_rows[k] < 0 else pure_rows[k]
            if row == n_values:
                for k in range(values.shape[1]):
                    grove.values[row, k] = values[at, k]
                n_values += 1
            grove.feature[at], grove.child[at], grove.flags[at] = LEAF, row, 0
    return n_values


@kernel
def _pick(X: Array, ends: Array, found: Array) -> None:
    for split in range(ends.shape[1]):
        found[0, split], found[1, split] = X[ends[2, split], ends[1, split]], X[ends[3, split], ends[1, split]]


def _values_at(X: Any, ends: Array) -> Array:
    """(2, n_splits): the values on either side of each threshold."""
    found = np.empty((2, ends.shape[1]))
    if isinstance(X, np.ndarray):
        _pick(readonly(X), ends, found)
    elif found.size:
        found[:] = np.asarray(X[ends[2:].ravel(), np.tile(ends[1], 2)]).reshape(2, -1)
    return found


@kernel
def _set_thresholds(ends: Array, found: Array, fractions: Array, flags: Array, thresholds: Array) -> None:
    for split in range(len(fractions)):
        node, low, high, fraction = ends[0, split], found[0, split], found[1, split], fractions[split]
        between = low * (1 - fraction) + high * fraction
        if flags[node] & CATEGORICAL:
            thresholds[node] = fraction
        elif ends[3, split] < 0:  # no row is above, so only missing values go right
            thresholds[node] = np.inf
        else:
            thresholds[node] = between if low <= between < high else low


class Grower:
    """Grows trees on the keys of `X`, one after another. `n_values` counts the classes of all outputs, or the outputs.
    `check_room` is told, as they grow, how many bytes a tree's category sets take, and may raise an error.

    After `grow`, the new tree is `nodes[root:n_nodes]`, with its `values`, and each node's rows are a run of `rows`.
    """

    def __init__(
        self, X: Any, table: Table, rules: Rules, n_outputs: int, n_values: int, check_room: Callable[[int], None]
    ) -> None:
        self._check_room = check_room
        self._X, self._table, self._rules, self._n_outputs = X, table, rules, n_outputs
        n, n_features = X.shape
        self._record, self._growth = np.array([rules[:-1]], RULES), np.zeros(1, GROWTH)
        self._search = np.zeros(1, SEARCH)
        n_categories = int(table.columns["n_categories"].max())
        self._growth["most_words"] = self._most_words = -(-n_categories // 32)
        self._categories = new_categories(n_categories, n) if n_categories else None
        width = 2 * HEAD + n_values
        stride = HEAD if n_values <= 1 + (rules.criterion <= ENTROPY) and n_outputs == 1 else HEAD + 2 * n_outputs
        self.rows, lists = np.empty(n + 1, np.uint32), np.empty((5, n + 1), np.uint32)
        lists[EVERY_ITEM] = np.arange(n + 1)
        self._work = Work(
            rows=self.rows,
            places=np.empty(n if len(table.entries) else 0, np.uint32),
            features=np.empty(n_features, np.uint32),
            constant=np.empty((n_features, 2), np.uint32),
            pending=np.empty(n + 2, np.int64),
            frontier=np.empty(n + 2, np.int64),
            lists=lists,
            pairs=new_pairs(n),
            items=_aligned(n * stride + HEAD),
            cells=_aligned(cell_lanes(width)),
            profile=np.zeros(PROFILE_SIZE),
            whole=np.empty((3, width)),
            tally=np.empty((n_values, HEAD)),
        )
        self.nodes, self.values, self._bits = np.empty(1024, NODE), np.empty((1024, n_values)), np.empty(0, np.uint32)
        self._starts = [0]

    @property
    def root(self) -> int:
        return self._starts[-2]

    @property
    def n_nodes(self) -> int:
        return self._starts[-1]

    def grow(self, targets: Array, weights: Array, seed: int) -> None:
        """Add a tree. `targets` is C float64 (n_outputs, n_rows), and some row must have weight."""
        work = self._work
        medians = new_medians(targets) if self._rules.criterion == ABSOLUTE_ERROR else None
        self._make_room(self.n_nodes, 0)
        plant(
            self._growth, self.nodes, weights, seed, work.rows, work.places, work.features, work.constant, work.pending
        )
        while not grow(
            self._table, targets, weights, self._record, self._growth, self._search, work,
            self.nodes, self.values, self._bits, self._categories, medians,
        ):  # fmt: skip
            self._make_room(self._growth["n_nodes"][0], self._growth["n_words"][0])
        self._starts.append(int(self._growth["n_nodes"][0]))
        if self._rules.ccp_alpha:
            self._prune()

    def _make_room(self, n_nodes: int, n_words: int) -> None:
        if n_nodes + 2 > len(self.nodes):
            self.nodes, self.values = _enlarged(self.nodes, 0), _enlarged(self.values, 0)
        if n_words + self._most_words > len(self._bits):
            self._check_room(4 * int(n_words) // len(self._starts))
            self._bits = _enlarged(self._bits, 256 * self._most_words)

    def _prune(self) -> None:
        root, nodes = self.root, self.nodes[self.root : self.n_nodes]
        children = np.where(nodes["child"] == LEAF, LEAF, nodes["child"].astype(np.int64) - root)
        weakest_links(children, nodes["impurity"] * nodes["weight"] / nodes["weight"][0], self._rules.ccp_alpha)
        mark_reachable(children, kept := np.zeros(len(nodes), bool))
        nodes["child"] = np.where(children == LEAF, LEAF, root + np.cumsum(kept)[children] - 1)
        stop = root + int(kept.sum())
        self.nodes[root:stop], self.values[root:stop] = nodes[kept], self.values[root : self.n_nodes][kept]
        self._starts[-1] = self._growth["n_nodes"] = stop

    def harvest(self, keep_splits: bool) -> Grove:
        """The trees grown since the last harvest. The splits' own statistics are kept if need be, or if asked."""
        rules, n_nodes, n_trees, n_values = self._rules, self.n_nodes, len(self._starts) - 1, self.values.shape[1]
        keep_splits |= rules.criterion == ABSOLUTE_ERROR or bool(self._table.columns["direction"].any())
        n_leaves = (n_nodes + n_trees) // 2
        grove = Grove(
            tree_start=np.array(self._starts, np.int64),
            feature=np.empty(n_nodes, np.int32),
            threshold=np.zeros(n_nodes),
            child=np.empty(n_nodes, np.int32),
            flags=np.empty(n_nodes, np.uint8),
            category_bits=self._bits[: self._growth["n_words"][0]].copy(),
            values=np.empty((n_leaves, n_values)),
            criterion=np.full(n_trees, rules.criterion, np.int8),
            depth_first=np.full(n_trees, not rules.max_leaves or rules.ccp_alpha > 0),
            keeps_splits=np.full(n_trees, keep_splits),
            leaf_rows=np.empty(n_leaves, np.int32),
            leaf_weight=np.empty(n_leaves),
            leaf_impurity=np.empty(n_leaves),
            split_values=np.empty((0, n_values)),
            split_impurity=np.empty(0),
        )
        pure_rows = np.full(n_values if rules.criterion <= ENTROPY and self._n_outputs == 1 else 0, -1)
        ends, fractions = np.empty((4, n_nodes - n_leaves), np.int64), np.empty(n_nodes - n_leaves)
        n_rows = _gather(self.nodes, self.values, grove, pure_rows, ends, fractions)
        _set_thresholds(ends, _values_at(self._X, ends), fractions, grove.flags, grove.threshold)
        if n_rows < n_leaves:
            grove = grove._replace(values=grove.values[:n_rows].copy())
        if keep_splits:
            grove = grove._replace(split_values=self.values[ends[0]], split_impurity=self.nodes["impurity"][ends[0]])
        self._starts, self._growth["n_nodes"], self._growth["n_words"] = [0], 0, 0
        return grove


def _aligned(size: int) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size]


def _enlarged(array: Array, least: int) -> Array:
    larger = np.empty((max(4 * len(array), least), *array.shape[1:]), array.dtype)
    larger[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # as bytes: NumPy copies records field by field
    return larger
