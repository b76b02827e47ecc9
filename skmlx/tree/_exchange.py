"""To and from scikit-learn's `Tree`, which plotting, export and SHAP read."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from skmlx._base.sklearn_trees import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree
from skmlx._engines.exact.anatomy import shape_of, statistics_of
from skmlx._engines.exact.grove import Grove
from skmlx._engines.trees.store import LEAF, MISSING_RIGHT
from skmlx._runtime.jit import Array, readonly


def _read_only(name: str) -> property:
    return property(lambda tree: readonly(getattr(Tree, name).__get__(tree)))


class TreeView(Tree):
    """Predictions do not come from this copy, so writing to it is an error rather than an edit that does nothing."""

    children_left, children_right = _read_only("children_left"), _read_only("children_right")
    feature, threshold, value = _read_only("feature"), _read_only("threshold"), _read_only("value")
    missing_go_to_left = _read_only("missing_go_to_left")


def _value_slots(n_classes: Array) -> Array:
    """Which entries of scikit-learn's padded (n_outputs, max_n_classes) values exist."""
    return np.arange(n_classes.max()) < n_classes[:, None]


def to_sklearn(tree: Grove, n_features: int, n_classes: Array) -> Any:
    shape = shape_of(tree)
    found, is_leaf, slots = statistics_of(tree, shape, len(n_classes)), shape.left == LEAF, _value_slots(n_classes)
    if not ((tree.feature >= LEAF) & (tree.feature < n_features)).all():
        raise ValueError("The model's trees are damaged: a split reads a feature that does not exist.")
    fields = {
        "left_child": np.where(is_leaf, TREE_LEAF, shape.number[shape.left]),
        "right_child": np.where(is_leaf, TREE_LEAF, shape.number[shape.left + 1]),
        "feature": np.where(is_leaf, TREE_UNDEFINED, tree.feature),
        "threshold": np.where(is_leaf, TREE_UNDEFINED, tree.threshold),
        "impurity": found.impurity,
        "n_node_samples": found.n_rows,
        "weighted_n_node_samples": found.weight,
        "missing_go_to_left": ~is_leaf & (tree.flags & MISSING_RIGHT == 0),
    }
    nodes, values = np.zeros(len(is_leaf), NODE_DTYPE), np.zeros((len(is_leaf), *slots.shape))
    for name, field in fields.items():
        nodes[name][shape.number] = field
    values[:, slots] = found.values[np.argsort(shape.number)]
    view = TreeView(n_features, n_classes.astype(np.intp), len(n_classes))
    view.__setstate__({"max_depth": shape.depth.max(), "node_count": len(nodes), "nodes": nodes, "values": values})
    return view


def from_sklearn(tree: Any, criterion: int) -> Grove:
    """The nodes that can be reached from the root of a `Tree`."""
    n, splits = tree.node_count, np.flatnonzero(tree.children_left != TREE_LEAF)
    children = np.stack([tree.children_left[splits], tree.children_right[splits]], axis=1)
    if not n or ((children <= splits[:, None]) | (children >= n)).any():
        raise ValueError("In a tree_, each split must have two children, which come after it.")
    edges = sparse.csr_array((np.ones(children.size), (splits.repeat(2), children.ravel())), shape=(n, n))
    is_reached = np.isin(splits, breadth_first_order(edges, 0, return_predecessors=False))
    order = np.append(0, children[is_reached])
    is_split = tree.children_left[order] != TREE_LEAF
    child = np.where(is_split, 1 + 2 * np.searchsorted(splits[is_reached], order), np.cumsum(~is_split) - 1)
    values, leaves = tree.value[:, _value_slots(tree.n_classes)], order[~is_split]
    return Grove(
        tree_start=np.array([0, len(order)]),
        feature=np.where(is_split, tree.feature[order], LEAF).astype(np.int32),
        threshold=np.where(is_split, tree.threshold[order], 0.0),
        child=child.astype(np.int32),
        flags=(MISSING_RIGHT * (is_split & (tree.missing_go_to_left[order] == 0))).astype(np.uint8),
        category_bits=np.empty(0, np.uint32),
        values=np.ascontiguousarray(values[leaves]),
        criterion=np.array([criterion], np.int8),
        depth_first=np.array([(np.diff(order) != 1).any()]),
        keeps_splits=np.array([True]),
        leaf_rows=tree.n_node_samples[leaves].astype(np.int32),
        leaf_weight=tree.weighted_n_node_samples[leaves],
        leaf_impurity=tree.impurity[leaves],
        split_values=values[order[is_split]],
        split_impurity=tree.impurity[order[is_split]],
    )
