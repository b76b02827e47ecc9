"""A k-d tree with a tight box around every node, and leaves that are panels for the blocked loop.

It is a complete binary tree in an array: node i has the children 2i + 1 and 2i + 2, and the second half of the
nodes are the leaves. All leaves but one are full, so splits fall at fixed ranks and duplicates cannot unbalance it.
"""

from typing import NamedTuple

import numpy as np

from skmlx._engines.distances.blocks import LANES
from skmlx._math.distances import Formula, add_term
from skmlx._math.indices import padded
from skmlx._math.selection import split_at_rank
from skmlx._runtime.jit import Array, helper, inline, kernel, readonly
from skmlx._runtime.threads import run_chunks

_SPREAD_SAMPLE = 16


class Tree(NamedTuple):
    order: Array  # the rows of a node are order[starts[node]:][:counts[node]]
    starts: Array
    counts: Array
    boxes: Array  # (nodes, features, 2): the lowest and the highest value
    first_rows: Array  # the lowest row number in each node
    split_features: Array  # for each inner node; values in the left child are at most those in the right
    panels: Array  # (leaves, features, leaf size), padded with zeros; node `n_inner + i` has panel i


@inline
def n_inner(tree: Tree) -> int:
    return len(tree.panels) - 1


@inline
def distance_to_box(formula: Formula, query: Array, box: Array) -> float:
    """The reduced distance to the nearest point of a box. Rounding is monotone, so no row in it comes out nearer."""
    total = 0.0
    for feature in range(len(query)):
        value, low, high = query[feature], box[feature, 0], box[feature, 1]
        nearest = value if value > low else low
        total = add_term(formula, total, value, nearest if nearest < high else high, feature)
    return total


@helper
def _widest_feature(X: Array, rows: Array, stretch: Array) -> int:
    """The feature along which a sample of the rows varies most."""
    step = max(1, len(rows) // (_SPREAD_SAMPLE if len(rows) < 1024 else 4 * _SPREAD_SAMPLE))
    widest, most = 0, -1.0
    for feature in range(X.shape[1]):
        first, total, squares, count = np.float64(X[rows[0], feature]), 0.0, 0.0, 0
        for position in range(0, len(rows), step):
            gap = (X[rows[position], feature] - first) * stretch[feature]
            total, squares, count = total + gap, squares + gap * gap, count + 1
        if squares - total * total / count > most:
            widest, most = feature, squares - total * total / count
    return widest


@kernel
def _grow(tree: Tree, X: Array, stretch: Array, keys: Array, n_levels: int, first: int, start: int, stop: int) -> None:
    """Split or fill the nodes from `first + start` to `first + stop`, and `n_levels - 1` levels below them."""
    start, stop = first + start, first + stop
    for _ in range(n_levels):
        for node in range(start, min(stop, len(tree.counts))):
            begin, end = tree.starts[node], tree.starts[node] + tree.counts[node]
            rows = tree.order[begin:end]
            if node < n_inner(tree):
                feature, node_keys = _widest_feature(X, rows, stretch), keys[begin:end]
                for position in range(len(rows)):
                    node_keys[position] = X[np.uint64(rows[position]), np.uint64(feature)]
                split_at_rank(node_keys, rows, tree.counts[2 * node + 1])
                tree.split_features[node] = feature
            else:
                panel, box = tree.panels[node - n_inner(tree)], tree.boxes[node]
                for feature in range(X.shape[1]):
                    low, high = np.inf, -np.inf
                    for position in range(len(rows)):
                        value = np.float64(X[np.uint64(rows[position]), feature])
                        panel[feature, position] = value
                        low, high = value if value < low else low, value if value > high else high
                    box[feature, 0], box[feature, 1] = low, high
        start, stop = 2 * start + 1, 2 * stop + 1


@kernel
def _lay_out(tree: Tree) -> None:
    for node in range(n_inner(tree) - 1, -1, -1):
        tree.counts[node] = tree.counts[2 * node + 1] + tree.counts[2 * node + 2]
    for node in range(n_inner(tree)):
        tree.starts[2 * node + 1] = tree.starts[node]
        tree.starts[2 * node + 2] = tree.starts[node] + tree.counts[2 * node + 1]


@kernel
def _enclose(tree: Tree) -> None:
    """Write the first rows, and the boxes of the inner nodes."""
    boxes, first_rows = tree.boxes, tree.first_rows
    for node in range(len(boxes) - 1, -1, -1):
        if node >= n_inner(tree):
            first_rows[node] = len(tree.order)
            for row in tree.order[tree.starts[node] : tree.starts[node] + tree.counts[node]]:
                first_rows[node] = min(first_rows[node], row)
        else:
            left, right = 2 * node + 1, 2 * node + 2
            first_rows[node] = min(first_rows[left], first_rows[right])
            for feature in range(boxes.shape[1]):
                boxes[node, feature, 0] = min(boxes[left, feature, 0], boxes[right, feature, 0])
                boxes[node, feature, 1] = max(boxes[left, feature, 1], boxes[right, feature, 1])


def build_tree(X: Array, leaf_size: int, n_threads: int, stretch: Array | None = None) -> Tree:
    """The tree of finite rows. `stretch` is how much a step along each feature counts, to choose the splits."""
    X = readonly(np.ascontiguousarray(X))
    n_rows, n_features = X.shape
    width = padded(min(leaf_size, n_rows), LANES)
    n_leaves = -(-n_rows // width)
    n_nodes = 2 * n_leaves - 1
    tree = Tree(
        order=np.arange(n_rows),
        starts=np.zeros(n_nodes, np.int64),
        counts=np.full(n_nodes, width, np.int64),
        boxes=np.empty((n_nodes, n_features, 2)),
        first_rows=np.empty(n_nodes, np.int64),
        split_features=np.empty(n_leaves - 1, np.int64),
        panels=np.zeros((n_leaves, n_features, width)),
    )
    tree.counts[-1] -= n_leaves * width - n_rows
    _lay_out(tree)
    shared = tree, X, np.ones(n_features) if stretch is None else np.array(stretch), np.empty(n_rows)
    # The top goes level by level, until a node's rows fit the cache. Each task then finishes a whole subtree.
    top = min((X.size // 2**15).bit_length(), n_leaves.bit_length() - 1)
    for level in range(top + 1):
        run_chunks(_grow, 2**level, 1, n_threads, *shared, 1 if level < top else n_nodes.bit_length(), 2**level - 1)
    _enclose(tree)
    return tree
