"""Take tiled rows down the trees. Many walks are under way at once, so that their loads overlap."""

import numpy as np
from numba import uint32, uint64

from skmlx._engines.trees.crown import CROWN_LEVELS, below_crown, crown_of
from skmlx._engines.trees.layout import CATEGORY_SPLIT, LANES
from skmlx._math.elementary import float_from
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import prefetch, prefetch_once, select
from skmlx._runtime.jit import Array, inline, kernel

Lanes = tuple[int, ...]
_STEPS_A_CHECK, _CACHED_LEVELS = 2, 9


@inline
def child_for(bits: Array | None, bound: int, link: int, key: int) -> int:
    right = uint64(key > bound)
    if bits is not None:
        unset = uint64(32 * len(bits) - 1)
        bit = select(link & uint64(CATEGORY_SPLIT) != 0, uint64(bound - key), unset)
        bit = select(bit < unset, bit, unset)
        right |= uint64(bits[bit >> uint64(5)]) >> (bit & uint64(31)) & uint64(1)
    return np.int64((link >> uint64(32)) + right + right)  # type: ignore[return-value]


@inline
def _step(nodes: Array, bits: Array | None, tiles: Array, mask: int, origin: int, at: int, is_large: bool) -> int:
    """The node after `at`, for the row whose key in line 0 is `tiles[origin]`."""
    bound, link = nodes[uint64(at)], uint64(nodes[uint64(at + 1)])
    if is_large:  # fetch both children while the key decides between them
        prefetch(nodes, np.int64(link >> uint64(32)))
    return child_for(bits, bound, link, tiles[uint64(origin) + (link & uint64(mask))])


@inline
def _lanes_of(at: Array) -> Lanes:
    return at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]


@inline
def _march(
    nodes: Array, bits: Array | None, tiles: Array, mask: int, gap: int, at: Lanes, n_steps: int, is_large: bool
) -> Lanes:
    """Take `n_steps` in each lane. The lanes' rows are the first of `tiles` and those that follow `gap` apart."""
    a, b, c, d, e, f, g, h = at
    for _ in range(n_steps):
        a = _step(nodes, bits, tiles, mask, 0 * gap, a, is_large)
        b = _step(nodes, bits, tiles, mask, 1 * gap, b, is_large)
        c = _step(nodes, bits, tiles, mask, 2 * gap, c, is_large)
        d = _step(nodes, bits, tiles, mask, 3 * gap, d, is_large)
        e = _step(nodes, bits, tiles, mask, 4 * gap, e, is_large)
        f = _step(nodes, bits, tiles, mask, 5 * gap, f, is_large)
        g = _step(nodes, bits, tiles, mask, 6 * gap, g, is_large)
        h = _step(nodes, bits, tiles, mask, 7 * gap, h, is_large)
    return a, b, c, d, e, f, g, h


@inline
def _finish(nodes: Array, bits: Array | None, tiles: Array, mask: int, gap: int, at: Lanes) -> Lanes:
    """March until every lane is at a leaf."""
    while True:
        lines = 0
        for lane in range(LANES):
            lines |= nodes[uint64(at[lane] + 1)]
        if not uint32(lines):
            return at
        at = _march(nodes, bits, tiles, mask, gap, at, _STEPS_A_CHECK, True)


@inline
def _add_leaf(nodes: Array, values: Array, at: int, out: Array, row: int, group: int) -> None:
    n_values = values.shape[1]
    if n_values == 1:
        out[uint64(row), uint64(group)] += float_from(nodes[uint64(at)])
    else:
        source, target = nodes[uint64(at)] * n_values, row * out.shape[1] + group * n_values
        k = 0
        while k + 2 <= n_values:
            simd.add_to(out, target + k, simd.load(values, source + k, 2))
            k += 2
        if k < n_values:
            simd.add_to(out, target + k, simd.load(values, source + k, 1))


@inline
def record_leaves(
    nodes: Array, values: Array, reached: Array, root: int, group: int, sums: Array, leaves: Array
) -> None:
    if len(leaves):
        for i in range(len(reached)):
            leaves[uint64(i), 0] = reached[i] - root >> 1
    else:
        for i in range(len(reached)):
            _add_leaf(nodes, values, reached[i], sums, i, group)


@kernel
def walk_trees(
    nodes: Array,
    plans: Array,
    values: Array,
    bits: Array | None,
    tiles: Array,
    mask: int,
    block: int,
    n_prefetched: int,
    first_tree: int,
    stop_tree: int,
    reached: Array,
    sums: Array,
    leaves: Array,
) -> None:
    """Add the leaves' values to `sums` or write their numbers to `leaves`: whichever has rows.

    `mask` picks a line's offset out of a link, with or without the second copy. Each tree takes `block` rows at a
    time, and fetches `n_prefetched` lines of each tile ahead. `reached` is scratch for a block.
    """
    n_rows, n_groups = max(len(sums), len(leaves)), sums.shape[1] // values.shape[1]
    for start in range(0, n_rows, block):
        size = min(block, n_rows - start)
        for tree in range(first_tree, stop_tree):
            root, n_steps, is_uneven = plans[tree, 0], plans[tree, 1], plans[tree, 2]
            crown, level = crown_of(nodes, mask, root), CROWN_LEVELS if bits is None else 0
            for i in range(size + LANES - 1 >> 3):
                tile, at = tiles[uint64((start >> 3) + i)], (root, root, root, root, root, root, root, root)
                for line in range(n_prefetched):
                    prefetch_once(tile, len(tile) + LANES * line)
                if bits is None:
                    simd.store(reached, LANES * i, below_crown(tile, crown))
                    at = _lanes_of(reached[LANES * i :])
                at = _march(nodes, bits, tile, mask, 1, at, min(n_steps, _CACHED_LEVELS) - level, False)
                if n_steps > _CACHED_LEVELS:
                    at = _march(nodes, bits, tile, mask, 1, at, n_steps - _CACHED_LEVELS, True)
                if is_uneven:
                    at = _finish(nodes, bits, tile, mask, 1, at)
                for lane in range(LANES):
                    reached[uint64(LANES * i + lane)] = at[lane]
            record_leaves(
                nodes, values, reached[:size], root, tree % n_groups, sums[start:], leaves[start:, tree - first_tree :]
            )


@kernel
def walk_few_rows(
    nodes: Array,
    plans: Array,
    values: Array,
    bits: Array | None,
    tiles: Array,
    mask: int,
    first_tree: int,
    stop_tree: int,
    reached: Array,
    sums: Array,
    leaves: Array,
) -> None:
    """`walk_trees` for rows that are too few to fill the lanes, which take a tree each instead."""
    n_rows, n_groups = max(len(sums), len(leaves)), sums.shape[1] // values.shape[1]
    last = stop_tree - 1
    for row in range(n_rows):
        for tree in range(first_tree, stop_tree, LANES):
            for lane in range(LANES):
                reached[lane] = plans[min(tree + lane, last), 0]
            at = _finish(nodes, bits, tiles[0, row:], mask, 0, _lanes_of(reached))
            for lane in range(LANES):
                reached[lane] = at[lane]
            for lane in range(min(LANES, stop_tree - tree)):
                if len(leaves):
                    leaves[row, tree + lane - first_tree] = reached[lane] - plans[tree + lane, 0] >> 1
                else:
                    _add_leaf(nodes, values, reached[lane], sums, row, (tree + lane) % n_groups)
