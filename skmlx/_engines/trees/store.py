"""The fitted form of every tree model: single trees, forests and boosters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmlx._runtime.jit import Array, inline

MISSING_RIGHT = 1  # a missing value goes right, and otherwise left
CATEGORICAL = 2
LEAF = -1


class TreeStore(NamedTuple):
    """Trees laid end to end. Children come after their parent and side by side, and a tree's root is first.

    A number goes right if it is above the threshold. A category goes right if its bit is set, counting from bit 0
    of `category_bits[int(threshold)]`; a split has one bit for each category that its feature had in fit.
    """

    tree_start: Array  # int64 (n_trees + 1,): each tree's first node
    feature: Array  # int32 (n_nodes,): LEAF at a leaf
    threshold: Array  # float64 (n_nodes,)
    child: Array  # int32 (n_nodes,): the left child, counted from the tree's root; at a leaf, its row of `values`
    flags: Array  # uint8 (n_nodes,)
    category_bits: Array  # uint32 (n_words,)
    values: Array  # float64 (n_rows, n_values): what leaves predict; several may share a row

    @property
    def n_trees(self) -> int:
        return len(self.tree_start) - 1


@inline
def category_goes_right(category_bits: Array, threshold: float, category: float) -> bool:
    word = int(threshold) + (int(category) >> 5)
    return 0 <= word < len(category_bits) and category_bits[word] >> (int(category) & 31) & 1 != 0


def nodes_by_depth(roots: Array, left: Array, right: Array) -> list[Array]:
    """Nodes count through all trees; a leaf's `left` is negative. No node may have two parents, nor a root one."""
    levels = [roots]
    while len(parents := levels[-1][left[levels[-1]] >= 0]):
        levels.append(np.column_stack([left[parents], right[parents]]).ravel())
    return levels


def first_trees(store: TreeStore, n_trees: int) -> TreeStore:
    """As views."""
    feature, threshold, child, flags = (field[: store.tree_start[n_trees]] for field in store[1:5])
    values = store.values[: child.max(where=feature == LEAF, initial=-1) + 1]
    return TreeStore(store.tree_start[: n_trees + 1], feature, threshold, child, flags, store.category_bits, values)


def concatenate(stores: Sequence[TreeStore]) -> TreeStore:
    """One store with the trees of all, in order."""
    _, feature, threshold, child, flags, category_bits, values = (np.concatenate(f) for f in zip(*stores, strict=True))

    def starts(field: str) -> Array:
        return np.cumsum([0] + [len(getattr(store, field)) for store in stores])

    node_start = starts("feature")
    n_nodes = np.diff(node_start)
    child += np.repeat(starts("values")[:-1].astype(np.int32), n_nodes) * (feature == LEAF)
    if len(category_bits):
        threshold += np.repeat(starts("category_bits")[:-1], n_nodes) * (flags & CATEGORICAL > 0)
    tree_start = np.concatenate([[0], *(store.tree_start[1:] + node_start[i] for i, store in enumerate(stores))])
    return TreeStore(tree_start, feature, threshold, child, flags, category_bits, values)
