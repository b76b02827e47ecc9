"""Sparse rows in many small trees, at a cost that follows the rows' entries and not the depth of the trees.

A row with no entries takes the usual side of every split. Leaves are numbered with the usual side first, and a row
has a bit for each. A detour is a split at which one of its entries takes the other side, and that rules out the leaves
of the usual one. The lowest bit that is left is the row's leaf, as in QuickScorer.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from skmlx._engines.trees.layout import LANES, Layout
from skmlx._engines.trees.tiles import key_in_tile
from skmlx._engines.trees.walk import record_leaves
from skmlx._math.keys import LOWEST
from skmlx._math.rows import Csr, row_entry, row_span
from skmlx._runtime.intrinsics import select, trailing_zeros
from skmlx._runtime.jit import Array, kernel

_MOST_LEAVES, _BLOCK, _SAMPLE = 64, 32, 256
_STEPS_A_TREE = 1.5  # what it costs to read off a leaf, where a detour costs one step
_EVERY_LEAF = np.uint64(2**64 - 1)

# The keys that take a detour are `n_keys` from `first_key`, and may wrap round to the key of a missing value.
_DETOUR = np.dtype([("first_key", "u8"), ("n_keys", "u8"), ("leaves_left", "u8"), ("tree", "u4"), ("line", "u4")])


class Detours(NamedTuple):
    detours: Array  # in the order of their lines
    starts: Array  # (n_lines + 1,)
    leaves: Array  # (n_trees, _MOST_LEAVES): their addresses

    def steps_a_row(self, X: Csr, offsets: Array) -> float:
        """The cost of a typical row, in steps down a tree."""
        if X.shape[0] == 1:  # it would take longer to ask than to try every detour
            return len(self.leaves)
        stride = 1 + len(X.indices) // _SAMPLE
        lines = offsets.take(X.indices[::stride]) // LANES
        n_tried = (self.starts[1:].take(lines) - self.starts.take(lines)).sum()
        return _STEPS_A_TREE * len(self.leaves) + float(n_tried) * stride / X.shape[0]

    def scratch(self, _: Csr, n_rows: int) -> tuple[Array, Array]:
        return np.full((len(self.leaves), min(n_rows, _BLOCK)), _EVERY_LEAF, np.uint64), np.empty(_BLOCK, np.int64)


@kernel
def _list_detours(
    nodes: Array, plans: Array, second_copy: int, blank: int, stack: Array, detours: Array, leaves: Array
) -> int:
    """Write `detours` and `leaves`. Return the number of detours, or -1 if a tree has too many leaves."""
    n_detours = 0
    for tree in range(len(plans)):
        at, n_leaves, n_waiting = plans[tree, 0], 0, 0
        while True:
            while uint32(nodes[at + 1]):
                if n_leaves + n_waiting + 1 == _MOST_LEAVES:
                    return -1
                bound, link = nodes[at], nodes[at + 1]
                missing_right = link & second_copy != 0
                usually_right = missing_right if blank == LOWEST else blank > bound
                detour, left = detours[n_detours], link >> 32
                first_left, first_right = uint64(LOWEST + missing_right), uint64(bound) + uint64(1)
                first, stop = (first_left, first_right) if usually_right else (first_right, first_left)
                detour.first_key, detour.n_keys = first, stop - first
                detour.tree, detour.line = tree, (link & second_copy - 1) // LANES
                detour.leaves_left = ~(_EVERY_LEAF << uint64(n_leaves))  # those before the split's
                stack[n_waiting, 0], stack[n_waiting, 1] = left + 2 * (not usually_right), n_detours
                at, n_waiting, n_detours = left + 2 * usually_right, n_waiting + 1, n_detours + 1
            leaves[tree, n_leaves], n_leaves = at, n_leaves + 1
            if not n_waiting:
                break
            n_waiting -= 1
            at = stack[n_waiting, 0]
            detours[stack[n_waiting, 1]].leaves_left |= _EVERY_LEAF << uint64(n_leaves)
    return n_detours


def find_detours(layout: Layout, blank: int) -> Detours | None:
    """None if a tree has too many leaves, or a category split. `blank` is the key of an absent entry."""
    n_trees, n_nodes = len(layout.plans), len(layout.nodes) // 2
    if layout.category_bits is not None or n_nodes >= 2 * _MOST_LEAVES * n_trees:
        return None
    detours, leaves = np.empty(n_trees * _MOST_LEAVES, _DETOUR), np.empty((n_trees, _MOST_LEAVES), np.int64)
    stack = np.empty((_MOST_LEAVES, 2), np.int64)
    if (n := _list_detours(layout.nodes, layout.plans, layout.second_copy, blank, stack, detours, leaves)) < 0:
        return None
    detours = detours.take(detours["line"][:n].argsort(kind="stable"))
    return Detours(detours, detours["line"].searchsorted(np.arange(len(layout.features) + 2)), leaves)


@kernel
def take_detours(
    nodes: Array,
    plans: Array,
    values: Array,
    detours: Array,
    starts: Array,
    addresses: Array,
    X: Csr,
    offsets: Array,
    first_row: int,
    first_tree: int,
    stop_tree: int,
    possible: Array,
    reached: Array,
    sums: Array,
    leaves: Array,
) -> None:
    """As `walk_trees`. `possible` and `reached` are scratch, which can be used again for the same trees."""
    n_rows, n_groups = max(len(sums), len(leaves)), sums.shape[1] // values.shape[1]
    for start in range(0, n_rows, _BLOCK):
        size = min(_BLOCK, n_rows - start)
        for i in range(size):
            for position in row_span(X, first_row + start + i):
                feature, value = row_entry(X, first_row + start + i, position)
                line, key = offsets[feature] // uint32(LANES), key_in_tile(np.float64(value), False)
                for index in range(starts[line], starts[line + uint32(1)]):
                    detour = detours[uint64(index)]
                    is_taken = uint64(key) - detour.first_key < detour.n_keys
                    possible[detour.tree, i] &= select(is_taken, detour.leaves_left, _EVERY_LEAF)
        for tree in range(first_tree, stop_tree):
            for i in range(size):
                reached[i] = addresses[uint64(tree), uint64(trailing_zeros(possible[uint64(tree), i]))]
                possible[uint64(tree), i] = _EVERY_LEAF
            results = sums[start:], leaves[start:, tree - first_tree :]
            record_leaves(nodes, values, reached[:size], plans[tree, 0], tree % n_groups, results[0], results[1])
