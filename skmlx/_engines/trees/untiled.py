"""Walks that read X as it is, for rows that take too few steps, or too uneven ones, to repay tiles.

`sums`, `leaves` and the trees to use are as in `walk_trees`. `scratch` has `SCRATCH_SIZE` entries.
"""

import numpy as np
from numba import uint32, uint64

from skmlx._engines.trees.layout import LANES
from skmlx._engines.trees.tiles import key_in_tile
from skmlx._engines.trees.walk import child_for, record_leaves
from skmlx._math.keys import HIGHEST, LOWEST
from skmlx._math.rows import Csr, row_entry, row_span
from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, inline, kernel

_BLOCK = 64
SCRATCH_SIZE = 2 * _BLOCK


@inline
def _as_split_reads(key: int, link: int, second_copy: int) -> int:
    """A missing value is the highest key to a split that would read a tile's second copy."""
    return select((key == LOWEST) & (link & uint64(second_copy) != 0), HIGHEST, key)


@kernel
def walk_dense(
    nodes: Array,
    plans: Array,
    values: Array,
    bits: Array | None,
    X: Array,
    features: Array,
    n_numeric: int,
    second_copy: int,
    first_tree: int,
    stop_tree: int,
    scratch: Array,
    sums: Array,
    leaves: Array,
) -> None:
    """A block of rows steps together, so that their loads overlap, and each leaves the list when it arrives."""
    reached, walking, n_groups = scratch[:_BLOCK], scratch[_BLOCK:], sums.shape[1] // values.shape[1]
    for start in range(0, len(X), _BLOCK):
        size = min(_BLOCK, len(X) - start)
        for tree in range(first_tree, stop_tree):
            root, n_walking = plans[tree, 0], uint64(size)
            for i in range(size):
                reached[i], walking[i] = root, i
            while n_walking:
                listed, n_walking = walking[:n_walking], uint64(0)
                for place in range(len(listed)):
                    i = uint64(listed[place])
                    bound, link = nodes[uint64(reached[i])], uint64(nodes[uint64(reached[i] + 1)])
                    line = (link & uint64(second_copy - 1)) // uint64(LANES)
                    value = np.float64(X[uint64(start) + i, features[line - uint64(line > 0)]])
                    key = _as_split_reads(key_in_tile(value, np.int64(line) > n_numeric), link, second_copy)
                    reached[i], walking[n_walking] = child_for(bits, bound, link, select(line > 0, key, LOWEST)), i
                    n_walking += uint64(line > 0)
            results = sums[start:], leaves[start:, tree - first_tree :]
            record_leaves(nodes, values, reached[:size], root, tree % n_groups, results[0], results[1])


@inline
def _leaf_of(nodes: Array, bits: Array | None, keys: Array, second_copy: int, at: int) -> int:
    while True:
        bound, link = nodes[uint64(at)], uint64(nodes[uint64(at + 1)])
        key = keys[(link & uint64(second_copy - 1)) // uint64(LANES)]
        while key == 0:  # a loop of its own, so that the processor goes on without waiting for each key
            at = child_for(bits, bound, link, 0)
            bound, link = nodes[uint64(at)], uint64(nodes[uint64(at + 1)])
            key = keys[(link & uint64(second_copy - 1)) // uint64(LANES)]
        if not uint32(link):
            return at
        at = child_for(bits, bound, link, _as_split_reads(key, link, second_copy))


@kernel
def walk_sparse(
    nodes: Array,
    plans: Array,
    values: Array,
    bits: Array | None,
    X: Csr,
    offsets: Array,
    n_numeric: int,
    second_copy: int,
    first_row: int,
    keys: Array,
    first_tree: int,
    stop_tree: int,
    scratch: Array,
    sums: Array,
    leaves: Array,
) -> None:
    """One row at a time, down arms of features that it lacks. `keys` has a zero for each line, and is left so."""
    n_rows, n_groups = max(len(sums), len(leaves)), sums.shape[1] // values.shape[1]
    for tree in range(first_tree, stop_tree):
        for start in range(0, n_rows, _BLOCK):
            reached = scratch[: min(_BLOCK, n_rows - start)]
            for i in range(len(reached)):
                row = first_row + start + i
                for position in row_span(X, row):
                    feature, value = row_entry(X, row, position)
                    line = offsets[feature] // uint32(LANES)
                    keys[line] = key_in_tile(np.float64(value), np.int64(line) > n_numeric)
                keys[0] = LOWEST
                reached[i] = _leaf_of(nodes, bits, keys, second_copy, plans[tree, 0])
                for position in row_span(X, row):
                    keys[offsets[row_entry(X, row, position)[0]] // uint32(LANES)] = 0
            results = sums[start:], leaves[start:, tree - first_tree :]
            record_leaves(nodes, values, reached, plans[tree, 0], tree % n_groups, results[0], results[1])
