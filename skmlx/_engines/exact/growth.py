"""Grow trees, depth first or best first, with no recursion. Nodes are appended to arrays that several trees share."""

import numpy as np
from numba import uint32, uint64

from skmlx._engines.exact.categories import Categories, write_bits
from skmlx._engines.exact.columns import read_dense, spread_entries
from skmlx._engines.exact.medians import Medians, summarise_medians
from skmlx._engines.exact.search import find_split
from skmlx._engines.exact.state import (
    ENTROPY,
    KEYS,
    MISSING_KEY,
    TAKEN_KEYS,
    TOP_KEY,
    Record,
    Table,
    Work,
)
from skmlx._engines.exact.summary import summarise_classes, summarise_numbers
from skmlx._engines.exact.unranked import Unranked, read_sides
from skmlx._engines.trees.store import CATEGORICAL, LEAF, MISSING_RIGHT
from skmlx._math.streams import draw
from skmlx._runtime import simd
from skmlx._runtime.compress import compress
from skmlx._runtime.intrinsics import copy_items, count_ones, trailing_zeros
from skmlx._runtime.jit import Array, helper, inline, kernel

_KEYS_A_CALL = 2**26  # then the kernel returns, so that Ctrl-C is heard
_NO_KEY = 2**32 - 1


@inline
def _open_node(node: Record, start: int, stop: int, depth: int, lower: float, upper: float) -> None:
    node.start, node.stop, node.depth, node.lower, node.upper, node.child = start, stop, depth, lower, upper, LEAF


@helper
def _plant(growth: Record, root: Record, weights: Array, seed: int, work: Work) -> None:
    """Start a tree on the rows that have weight."""
    rows, places, n, total, heaviest = work.rows, work.places, 0, 0.0, 0.0
    for row in range(len(weights)):
        rows[uint64(n)] = row
        n, total, heaviest = n + (weights[row] > 0), total + weights[row], max(heaviest, weights[row])
    for row in range(len(places)):
        places[row] = len(places)
    for i in range(n if len(places) else 0):
        places[rows[i]] = i
    for feature in range(len(work.constant)):
        work.constant[feature, 1] = 0
    work.pending[0], growth.n_planted, growth.n_trees = growth.n_nodes, growth.n_planted + 1, growth.n_trees + 1
    _open_node(root, 0, n, 0, -np.inf, np.inf)
    root.seed, growth.weight, growth.n_nodes = draw(seed, 0), total, growth.n_nodes + 1
    growth.n_pending, growth.n_frontier, growth.n_leaves, growth.heaviest = 1, 0, 1, heaviest


@inline
def _row_with(key: int, keys: Array, rows: Array, start: int, n: int) -> int:
    first, found = 0, uint64(0)
    while not found and first < n:
        found, first = simd.mask_bits(simd.load(keys, first, 8) == simd.splat(uint32(key), 8)), first + 8
    i = first - 8 + trailing_zeros(found)
    return rows[uint64(start + i)] if i < n else -1


@helper
def _partition(node: Record, rows: Array, keys: Array, spare: Array, cut: int, missing_left: bool, at: float) -> None:
    """Move the node's rows whose keys are above `cut` after the others, in order, and describe the threshold."""
    start, n = np.int64(node.start), np.int64(node.stop - node.start)
    skipped = np.int64(not missing_left)  # so that the missing key wraps round to the top
    lowest, below, above = uint32(TOP_KEY), uint32(0), uint32(_NO_KEY)
    for i in range(n):
        key, is_below = keys[i], keys[i] <= uint32(cut)
        lowest, below = min(lowest, key), max(below, key if is_below else uint32(0))
        above = min(above, uint32(_NO_KEY) if is_below else key)
    node.below, node.above = _row_with(below, keys, rows, start, n), _row_with(above, keys, rows, start, n)
    left, right, highest_left = start, 0, uint32(cut - skipped)
    for block in range(n >> 3):
        shifted = simd.load(keys, 8 * block, 8) - simd.splat(uint32(skipped), 8)
        rights = np.int64(simd.mask_bits(shifted > simd.splat(highest_left, 8)))
        eight = simd.load(rows, start + 8 * block, 8)
        simd.store(rows, left, compress(eight, rights ^ 255))
        simd.store(spare, right, compress(eight, rights))
        left, right = left + 8 - count_ones(rights), right + count_ones(rights)
    for i in range(n & -8, n):
        goes_right = uint32(keys[uint64(i)] - skipped) > highest_left
        rows[uint64(left)] = spare[uint64(right)] = rows[uint64(start + i)]
        left, right = left + (not goes_right), right + goes_right
    copy_items(rows, left, spare, 0, right)
    node.middle, node.fraction = left, 0.5 if at < 0 else (at - below) / (above - below)
    goes_left = missing_left if lowest == MISSING_KEY else 2 * right < n
    node.flags = 0 if goes_left else MISSING_RIGHT


@helper
def _push(nodes: Array, heap: Array, size: int, new: int) -> None:
    at = size
    while at and nodes[heap[at - 1 >> 1]].gain < nodes[new].gain:
        heap[at], at = heap[at - 1 >> 1], at - 1 >> 1
    heap[at] = new


@helper
def _pop(nodes: Array, heap: Array, size: int) -> int:
    top, last, at = heap[0], heap[size - 1], 0
    while 2 * at + 2 < size:
        child = 2 * at + 1
        child += nodes[heap[child + 1]].gain > nodes[heap[child]].gain
        if nodes[heap[child]].gain <= nodes[last].gain:
            break
        heap[at], at = heap[child], child
    heap[at] = last
    return top


@helper
def _add_children(growth: Record, nodes: Array, pending: Array, index: int, direction: int) -> None:
    node, left = nodes[index], growth.n_nodes
    for side in range(2):
        start, stop = (node.middle, node.stop) if side else (node.start, node.middle)
        rises = direction * (2 * side - 1)
        lower, upper = node.pivot if rises > 0 else node.lower, node.pivot if rises < 0 else node.upper
        _open_node(nodes[left + side], start, stop, node.depth + 1, lower, upper)
        nodes[left + side].seed = draw(node.seed, -1 - side)  # so the order of growth changes no node's split
        pending[growth.n_pending + 1 - side] = left + side
    node.child = left
    growth.n_nodes, growth.n_pending, growth.n_leaves = left + 2, growth.n_pending + 2, growth.n_leaves + 1


@kernel
def grow(
    table: Table,
    targets: Array,
    all_weights: Array,
    seeds: Array,
    all_rules: Array,
    growths: Array,
    searches: Array,
    work: Work,
    nodes: Array,
    values: Array,
    bits: Array,
    categories: Categories | None,
    medians: Medians | None,
    unranked: Unranked | None,
) -> bool:
    """Go on with the tree of each seed. Return True once all are complete, and False for a pause, room or a fork."""
    rules, growth, search, keys = all_rules[0], growths[0], searches[0], work.lists[KEYS]
    search.criterion, search.min_rows = rules.criterion, rules.min_rows_leaf
    is_classifier = rules.criterion <= ENTROPY
    effort = growth.forked = 0
    while (
        effort < _KEYS_A_CALL and growth.n_nodes + 2 <= len(nodes) and growth.n_words + growth.most_words <= len(bits)
    ):
        has_room = not rules.max_leaves or growth.n_leaves < rules.max_leaves
        if growth.n_frontier and has_room and not (rules.max_leaves and growth.n_pending):
            index = np.int64(_pop(nodes, work.frontier, growth.n_frontier))
            growth.n_frontier -= 1
            _add_children(growth, nodes, work.pending, index, np.int64(table.columns[nodes[index].feature].direction))
            node = nodes[index]
            smaller = min(node.middle - node.start, node.stop - node.middle)
            if 0 < growth.fork_rows <= smaller and node.depth + 1 < rules.max_depth:
                growth.n_pending, growth.forked = growth.n_pending - 1, node.child + 1
                work.pending[growth.n_pending - 1] = node.child
                return False
            continue
        if not growth.n_pending:
            if growth.n_planted == len(seeds):
                return True
            _plant(growth, nodes[growth.n_nodes], all_weights[growth.n_planted], seeds[growth.n_planted], work)
            continue

        growth.n_pending -= 1
        index = np.int64(work.pending[growth.n_pending])
        node, value = nodes[index], values[index]
        start, n = np.int64(node.start), np.int64(node.stop - node.start)
        rows, weights = work.rows[start : start + n], all_weights[growth.n_planted - 1]
        may_split = has_room and node.depth < rules.max_depth and n >= rules.min_rows_split
        search.n_rows, search.lower, search.upper = n, node.lower, node.upper
        if is_classifier:
            is_mixed = summarise_classes(
                search, node, value, rows, targets, weights, may_split, work.items, work.whole, work.tally, work.present
            )
        else:
            needs_items = may_split or medians is not None
            is_mixed = summarise_numbers(
                search, node, value, rows, targets, weights, needs_items, work.items, work.whole
            )
        if medians is not None:  # noqa: SIM102  (Numba prunes only a bare test for None)
            if is_mixed:
                summarise_medians(search, node, value, rows, targets, weights, work.items, work.pairs, medians)
        if not node.lower <= value[-1] <= node.upper:
            value[-1] = min(max(value[-1], node.lower), node.upper)
            if is_classifier:
                value[0] = 1.0 - value[-1]
        if not (is_mixed and may_split):
            continue

        search.min_weight = rules.min_weight_fraction * growth.weight * search.weight_scale
        search.heaviest = growth.heaviest * search.weight_scale + 1  # with its rounding
        find_split(table, rules, search, work, start, node.seed, categories, medians, unranked)
        effort += n * search.trial + rules.max_features
        node.gain = search.gain * search.gain_unit / growth.weight / len(targets)
        if search.gain < 0 or node.gain * (1 + 2.0**-40) < rules.min_decrease:
            continue

        column = table.columns[search.best_feature]
        if unranked is not None:
            read_sides(unranked, table, column, work, start, n, search.position)
        elif column.dense_at >= 0:
            read_dense(table.dense, column, work.rows, start, n, keys)
        else:
            spread_entries(table.entries, column, work.rows, work.places, start, n, work.lists)
        cut = (search.best_cut ^ TOP_KEY) - 1 if search.best_flipped else search.best_cut
        n_words, missing_right = np.int64(column.n_categories) + 31 >> 5, False
        if categories is not None:  # noqa: SIM102
            if n_words:
                cut, missing_right = 1, write_bits(search, categories, bits[growth.n_words :][:n_words], keys)
        _partition(node, work.rows, keys, work.lists[TAKEN_KEYS], cut, search.best_flipped != 0, search.position)
        if unranked is not None:
            node.below, node.fraction = -1, search.position
        if n_words:
            node.flags, node.fraction = CATEGORICAL | MISSING_RIGHT * missing_right, growth.n_words
            growth.n_words += n_words
        for i in range(n if len(work.places) else 0):
            work.places[rows[i]] = start + i
        node.feature, node.pivot = search.best_feature, search.pivot
        _push(nodes, work.frontier, growth.n_frontier, index)
        growth.n_frontier += 1
    return False
