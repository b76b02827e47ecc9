"""A store rearranged for prediction, so that a step down a tree is three loads and no branch.

Rows are copied into tiles of `LANES`, with a cache line for each feature that some split reads. They hold the
numbers' keys, so a blank tile holds empty sparse rows. A tile has two copies of each line, in which a missing value is
the lowest and the highest key, and a split reads the copy that sends it the right way.

A node is two words, and is addressed by its first:

    bound  go right if the key is above it. At a category split, the split's first bit. At a leaf, its value if it
           has only one, and otherwise its row of values.
    link   the left child's address << 32 | CATEGORY_SPLIT | the offset of the line to read

A leaf is its own left child and reads line 0, which holds the lowest key, so a row that has arrived stays put.
"""

from typing import NamedTuple

import numpy as np

from skmlx._engines.trees.store import CATEGORICAL, LEAF, MISSING_RIGHT, TreeStore
from skmlx._math.elementary import bits_of
from skmlx._math.keys import key_of
from skmlx._runtime.jit import Array, kernel, readonly

LANES = 8
CATEGORY_SPLIT = 2**31

_DTYPES = TreeStore(*map(np.dtype, ["i8", "i4", "f8", "i4", "u1", "u4", "f8"]))  # type: ignore[arg-type]
_NUMBER, _CATEGORY = 1, 2
_STEPS_WORTH_A_CHECK, _LONG_ARM = 2, 24


class Layout(NamedTuple):
    nodes: Array  # int64 (2 * n_nodes,)
    plans: Array  # int64 (n_trees, 3): the root's address, the steps that all rows take, and whether some need more
    values: Array
    category_bits: Array | None  # the store's, and then a word of zeros
    features: Array  # uint32 (n_lines - 1,): what each line after the first holds; numbers come before categories
    n_numeric: int
    offsets: Array  # uint32 (n_features,): each feature's line in a tile, or 0 if no split reads it
    second_copy: int  # a power of two: the distance from a line to its copy
    tile_size: int


@kernel
def _survey(store: TreeStore, kinds: Array, depths: Array, plans: Array) -> bool:
    """Write each feature's kind, each node's depth and each tree's plan. Return whether the store is sound."""
    for tree in range(len(plans)):
        root, stop = store.tree_start[tree], store.tree_start[tree + 1]
        deepest = total_depth = n_leaves = 0
        for node in range(root, stop):
            feature, child, depth = store.feature[node], store.child[node], depths[node]
            if feature == LEAF:
                if not 0 <= child < len(store.values):
                    return False
                deepest, total_depth, n_leaves = max(deepest, depth), total_depth + depth, n_leaves + 1
                continue
            if not (0 <= feature < len(kinds) and node < root + child < stop - 1):
                return False
            kind = _CATEGORY if store.flags[node] & CATEGORICAL else _NUMBER
            kinds[feature] |= kind
            if kinds[feature] != kind or (
                kind == _CATEGORY and not 0 <= store.threshold[node] < len(store.category_bits)
            ):
                return False
            for side in range(root + child, root + child + 2):
                depths[side] = max(depths[side], depth + 1)
        # The slowest of a tile's rows goes a little deeper than the mean leaf, unless the tree is mostly one long arm.
        typical = min(5 * total_depth // (4 * n_leaves), _LONG_ARM)
        steps = deepest if deepest <= typical + _STEPS_WORTH_A_CHECK else typical
        plans[tree, 0], plans[tree, 1], plans[tree, 2] = 2 * root, steps, steps < deepest
    return True


@kernel
def _write_nodes(store: TreeStore, offsets: Array, second_copy: int, nodes: Array) -> None:
    for tree in range(len(store.tree_start) - 1):
        root = store.tree_start[tree]
        for node in range(root, store.tree_start[tree + 1]):
            feature, child, flags = store.feature[node], np.int64(store.child[node]), store.flags[node]
            if feature == LEAF:
                bound, link = bits_of(store.values[child, 0]) if store.values.shape[1] == 1 else child, node << 33
            else:
                bound = key_of(store.threshold[node])
                link = (root + child) << 33 | offsets[feature] + (second_copy if flags & MISSING_RIGHT else 0)
                if flags & CATEGORICAL:
                    bound, link = 32 * np.int64(store.threshold[node]), link | CATEGORY_SPLIT
            nodes[2 * node], nodes[2 * node + 1] = bound, link


def _has_sound_shapes(store: TreeStore) -> bool:
    n_nodes, starts = store.feature.size, store.tree_start
    return (
        [field.ndim for field in store] == [1, 1, 1, 1, 1, 1, 2]
        and len(store.threshold) == len(store.child) == len(store.flags) == n_nodes < 2**31
        and starts[:1].tolist() == [0]
        and starts[-1] == n_nodes
        and bool((starts[1:] > starts[:-1]).all())
    )


def checked(store: TreeStore, n_features: int) -> tuple[TreeStore, Array, Array]:
    """A store, which may have come from a file, made safe to index; with each feature's kind and each tree's plan."""
    damaged = ValueError("The model's trees are damaged: a node points outside the model.")
    store = TreeStore(*(readonly(np.ascontiguousarray(a, dtype)) for a, dtype in zip(store, _DTYPES, strict=True)))
    if not _has_sound_shapes(store):
        raise damaged
    kinds, plans = np.zeros(n_features, np.uint8), np.empty((store.n_trees, 3), np.int64)
    if not _survey(store, kinds, np.zeros(len(store.feature), np.int32), plans):
        raise damaged
    return store, kinds, plans


def arrange(store: TreeStore, n_features: int) -> Layout:
    store, kinds, plans = checked(store, n_features)
    numeric, categorical = np.flatnonzero(kinds == _NUMBER), np.flatnonzero(kinds == _CATEGORY)
    features = np.concatenate([numeric, categorical]).astype(np.uint32)
    offsets = np.zeros(n_features, np.uint32)
    offsets[features] = LANES * np.arange(1, len(features) + 1)
    second_copy = LANES << len(features).bit_length()
    nodes = np.empty(2 * len(store.feature), np.int64)
    _write_nodes(store, offsets, second_copy, nodes)
    bits = np.append(store.category_bits, np.uint32(0)) if len(categorical) else None
    tile_size = (second_copy + LANES * (len(features) + 1)) | LANES  # an odd number of lines uses every cache set
    return Layout(nodes, plans, store.values, bits, features, len(numeric), offsets, second_copy, tile_size)
