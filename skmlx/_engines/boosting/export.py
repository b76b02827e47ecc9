"""From trees on bins to the shared tree store, numbered breadth first whatever order they were grown in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skmlx._engines.boosting.edges import Edges
from skmlx._engines.boosting.records import NODE, RULES, SPLIT, GrownTree
from skmlx._engines.trees.store import CATEGORICAL, LEAF, MISSING_RIGHT, TreeStore, nodes_by_depth
from skmlx._math.indices import joined_ranges
from skmlx._runtime.jit import Array


class NodeStatistics(NamedTuple):
    """For each node of a store."""

    gain: Array  # 0 at a leaf
    hessian: Array
    n_rows: Array


def _joined(records: Sequence[Array], name: str) -> Array:
    return np.concatenate([part[name] for part in records])


def export(
    trees: Sequence[GrownTree], features: Array, edges: Edges, learning_rate: float
) -> tuple[TreeStore, NodeStatistics]:
    nothing = np.empty(0, NODE), np.empty(0, SPLIT), np.empty(0, np.uint32), np.empty(0, RULES)
    nodes, splits, bits, rules = zip(nothing, *trees, strict=True)
    tree_start = np.cumsum([0] + [len(tree.nodes) for tree in trees])
    tree = np.repeat(np.arange(len(trees)), np.diff(tree_start))  # the same before and after reordering
    left = _joined(nodes, "left")
    left = np.where(left > 0, left + tree_start[tree], -1)
    order = np.concatenate(nodes_by_depth(tree_start[:-1], left, left + 1))
    order = order[np.argsort(tree[order], kind="stable")]
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    left, is_leaf = left[order], left[order] < 0

    position, bin_, missing_right, first_word, gain = (
        np.where(is_leaf, 0, _joined(splits, name)[order])
        for name in ("feature", "bin", "missing_right", "first_word", "gain")
    )

    feature = features["index"][position]
    is_categorical = edges.categorical[feature] & ~is_leaf
    has_edge = (bin_ < edges.n_bins[feature] - 1) & ~is_leaf & ~is_categorical
    threshold = np.where(is_leaf, 0, np.inf)  # a cut after the last bin parts numbers from missing values
    threshold[has_edge] = edges.values[(edges.start[feature] + bin_)[has_edge]]

    n_words = edges.n_bins[feature[is_categorical]] // 32 + 1
    threshold[is_categorical] = n_words.cumsum() - n_words
    old_start = (first_word + np.cumsum([0] + [len(tree.bits) for tree in trees])[tree])[is_categorical]
    store = TreeStore(
        tree_start,
        np.where(is_leaf, LEAF, feature).astype(np.int32),
        threshold,
        np.where(is_leaf, is_leaf.cumsum() - 1, place[left] - tree_start[tree]).astype(np.int32),
        (MISSING_RIGHT * missing_right + CATEGORICAL * is_categorical).astype(np.uint8),
        np.concatenate(bits)[joined_ranges(old_start, n_words)],
        _joined(nodes, "weight")[order[is_leaf], None] * learning_rate,
    )
    mass, count_bits = _joined(nodes, "mass")[order], _joined(rules, "count_bits")[tree]
    hessian = (mass >> count_bits) * _joined(rules, "hessian_unit")[tree]
    return store, NodeStatistics(gain, hessian, (mass & (1 << count_bits) - 1).astype(np.uint32))
