"""What a single fitted tree is made of, for inspection: every node's statistics, and the paths to them."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmlx._engines.exact.grove import Grove
from skmlx._engines.exact.state import ENTROPY, POISSON
from skmlx._engines.trees.store import LEAF
from skmlx._runtime.jit import Array, kernel


class Shape(NamedTuple):
    """For each node, in the order of the store."""

    left: Array  # LEAF at a leaf
    parent: Array
    depth: Array
    number: Array  # the one that users see


class Statistics(NamedTuple):
    n_rows: Array
    weight: Array
    impurity: Array
    values: Array


@kernel
def _trace(shape: Shape, size: Array) -> None:
    for node in range(len(size) - 1, -1, -1):
        if shape.left[node] != LEAF:
            size[node] += size[shape.left[node]] + size[shape.left[node] + 1]
    for node in range(len(size)):
        left = shape.left[node]
        if left != LEAF:
            shape.parent[left] = shape.parent[left + 1] = node
            shape.depth[left] = shape.depth[left + 1] = shape.depth[node] + 1
            shape.number[left], shape.number[left + 1] = shape.number[node] + 1, shape.number[node] + 1 + size[left]


def shape_of(tree: Grove) -> Shape:
    n, splits = len(tree.feature), np.flatnonzero(tree.feature != LEAF)
    children = tree.child[splits]
    if (children <= splits).any() or not np.array_equal(np.sort(children), np.arange(1, n, 2)) or n % 2 == 0:
        raise ValueError("The model's trees are damaged: their nodes do not form trees.")
    shape = Shape(np.full(n, LEAF, np.int64), *np.zeros((3, n), np.int64))
    shape.left[splits] = children
    _trace(shape, np.ones(n, np.int64))
    return shape if tree.depth_first[0] else shape._replace(number=np.arange(n))


@kernel
def _pool(lefts: Array, statistics: Statistics, derive: bool, is_logarithmic: bool, unit: float) -> None:
    """Work out each split's statistics from its children's. Its impurity is theirs, plus how far they are from it."""
    n_rows, weight, impurity, values = statistics
    for node in range(len(lefts) - 1, -1, -1):
        left = lefts[node]
        if left == LEAF:
            continue
        n_rows[node], weight[node] = n_rows[left] + n_rows[left + 1], weight[left] + weight[left + 1]
        if not derive:
            continue
        for k in range(values.shape[1]):
            values[node, k] = (weight[left] * values[left, k] + weight[left + 1] * values[left + 1, k]) / weight[node]
        impurity[node] = 0.0
        for child in range(left, left + 2):
            distance = 0.0
            for k in range(values.shape[1]):
                part, whole = values[child, k], values[node, k]
                if not is_logarithmic:
                    distance += (part - whole) * (part - whole)
                elif whole > 0:
                    distance += part * math.log(part / whole) - (part - whole) if part > 0 else whole
            impurity[node] += weight[child] / weight[node] * (impurity[child] + distance * unit)


def statistics_of(tree: Grove, shape: Shape, n_outputs: int) -> Statistics:
    n, is_leaf, criterion = len(shape.left), shape.left == LEAF, tree.criterion[0]
    found = Statistics(np.empty(n, np.int64), np.empty(n), np.empty(n), np.empty((n, tree.values.shape[1])))
    found.n_rows[is_leaf], found.weight[is_leaf] = tree.leaf_rows, tree.leaf_weight
    found.impurity[is_leaf], found.values[is_leaf] = tree.leaf_impurity, tree.values[tree.child[is_leaf]]
    if tree.keeps_splits[0]:
        found.impurity[~is_leaf], found.values[~is_leaf] = tree.split_impurity, tree.split_values
    unit = 1 / n_outputs / (math.log(2) if criterion == ENTROPY else 1)
    _pool(shape.left, found, not tree.keeps_splits[0], criterion in (ENTROPY, POISSON), unit)
    return found


def impurity_decreases(tree: Grove, n_features: int, n_outputs: int) -> Array:
    """The impurity that each feature's splits remove, for each unit of the root's weight."""
    shape = shape_of(tree)
    found, splits = statistics_of(tree, shape, n_outputs), shape.left != LEAF
    risk, left = found.impurity * (found.weight / found.weight[0]), shape.left[splits]
    return (
        np.bincount(tree.feature[splits], np.maximum(risk[splits] - risk[left] - risk[left + 1], 0), n_features) + 0.0
    )


@kernel
def _write_paths(shape: Shape, leaves: Array, indptr: Array, indices: Array) -> None:
    for row in range(len(leaves)):
        node = leaves[row]
        for at in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
            indices[at], node = shape.number[node], shape.parent[node]


def paths_to(shape: Shape, leaves: Array) -> sparse.csr_array:
    """An indicator, (n_rows, n_nodes), of the nodes from the root to each of `leaves`."""
    indptr = np.append(0, np.cumsum(shape.depth[leaves] + 1))
    index_type = sparse.get_index_dtype(maxval=max(indptr[-1], len(shape.left)))
    indices = np.empty(indptr[-1], np.int64)
    _write_paths(shape, leaves.astype(np.int64), indptr, indices)
    parts = np.ones(len(indices), np.intp), indices.astype(index_type), indptr.astype(index_type)
    return sparse.csr_array(parts, shape=(len(leaves), len(shape.left)))
