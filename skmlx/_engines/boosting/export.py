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


def _joined(parts: list[Array]) -> Array:
    """`np.concatenate`, without its comparison of record types field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def _taken(records: Array, order: Array) -> Array:
    return records.view(np.int64).reshape(-1, records.itemsize // 8).take(order, axis=0).ravel().view(records.dtype)


def export(
    trees: Sequence[GrownTree], features: Array, edges: Edges, learning_rate: float
) -> tuple[TreeStore, NodeStatistics]:
    nothing = np.empty(0, NODE), np.empty(0, SPLIT), np.empty(0, np.uint32), np.empty(0, RULES)
    nodes, splits, bits, rules = (_joined(list(parts)) for parts in zip(nothing, *trees, strict=True))
    tree_start = np.cumsum([0] + [len(tree.nodes) for tree in trees])
    tree = np.repeat(np.arange(len(trees)), np.diff(tree_start))  # the same before and after reordering
    left = np.where(nodes["left"] > 0, nodes["left"] + tree_start[tree], -1)
    order = np.concatenate(nodes_by_depth(tree_start[:-1], left, left + 1))
    order = order[np.argsort(tree[order], kind="stable")]
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    left, is_leaf = left[order], left[order] < 0

    nodes, splits = _taken(nodes, order), _taken(splits, order)
    splits.view(np.int64).reshape(len(order), SPLIT.itemsize // 8)[is_leaf] = 0

    feature = features["index"][splits["feature"]]
    is_categorical = edges.categorical[feature] & ~is_leaf
    has_edge = (splits["bin"] < edges.n_bins[feature] - 1) & ~is_leaf & ~is_categorical
    threshold = np.where(is_leaf, 0, np.inf)  # a cut after the last bin parts numbers from missing values
    threshold[has_edge] = edges.values[(edges.start[feature] + splits["bin"])[has_edge]]

    n_words = edges.n_bins[feature[is_categorical]] // 32 + 1
    threshold[is_categorical] = n_words.cumsum() - n_words
    old_start = (splits["first_word"] + np.cumsum([0] + [len(tree.bits) for tree in trees])[tree])[is_categorical]
    store = TreeStore(
        tree_start,
        np.where(is_leaf, LEAF, feature).astype(np.int32),
        threshold,
        np.where(is_leaf, is_leaf.cumsum() - 1, place[left] - tree_start[tree]).astype(np.int32),
        (MISSING_RIGHT * splits["missing_right"] + CATEGORICAL * is_categorical).astype(np.uint8),
        bits[joined_ranges(old_start, n_words)],
        nodes["weight"][is_leaf, None] * learning_rate,
    )
    hessian = (nodes["mass"] >> rules["count_bits"][tree]) * rules["hessian_unit"][tree]
    return store, NodeStatistics(splits["gain"].copy(), hessian, (nodes["stop"] - nodes["start"]).astype(np.uint32))
