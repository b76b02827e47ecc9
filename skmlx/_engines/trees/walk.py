"""Take tiled rows down the trees. Many walks are under way at once, so that their loads overlap."""

import numpy as np
from numba import uint32, uint64

from skmlx._engines.trees.layout import CATEGORY_SPLIT, LANES
from skmlx._math.elementary import float_from
from skmlx._runtime.intrinsics import prefetch, select
from skmlx._runtime.jit import Array, helper, inline, kernel


@inline
def _step(nodes: Array, bits: Array | None, tiles: Array, mask: int, origin: int, at: int) -> int:
    """The node after `at`, for the row whose key in line 0 is `tiles[origin]`."""
    bound, link = nodes[uint64(at)], uint64(nodes[uint64(at + 1)])
    key = tiles[uint64(origin) + (link & uint64(mask))]
    right = uint64(key > bound)
    if bits is not None:
        unset = uint64(32 * len(bits) - 1)
        bit = select(link & uint64(CATEGORY_SPLIT) != 0, uint64(bound - key), unset)
        bit = select(bit < unset, bit, unset)
        right |= uint64(bits[bit >> uint64(5)]) >> (bit & uint64(31)) & uint64(1)
    return np.int64((link >> uint64(32)) + right + right)  # type: ignore[return-value]


@inline
def _march(
    nodes: Array, bits: Array | None, tiles: Array, mask: int, origin: int, root: int, n_steps: int
) -> tuple[int, ...]:
    """Where the rows of one tile are after `n_steps`."""
    a = b = c = d = e = f = g = h = root
    for _ in range(n_steps):
        a = _step(nodes, bits, tiles, mask, origin, a)
        b = _step(nodes, bits, tiles, mask, origin + 1, b)
        c = _step(nodes, bits, tiles, mask, origin + 2, c)
        d = _step(nodes, bits, tiles, mask, origin + 3, d)
        e = _step(nodes, bits, tiles, mask, origin + 4, e)
        f = _step(nodes, bits, tiles, mask, origin + 5, f)
        g = _step(nodes, bits, tiles, mask, origin + 6, g)
        h = _step(nodes, bits, tiles, mask, origin + 7, h)
    return a, b, c, d, e, f, g, h


@helper
def _finish(nodes: Array, bits: Array | None, tiles: Array, mask: int, walks: Array, n_walks: int) -> None:
    """Bring walks of uneven length to their leaves: a step for each in turn, dropping those that have arrived."""
    position, origin, active = walks[0], walks[1], walks[2]
    for walk in range(n_walks):
        active[walk] = walk
    while n_walks:
        n_left = uint64(0)
        for i in range(n_walks):
            walk = active[i]
            at = np.int64(position[walk])
            position[walk] = to = _step(nodes, bits, tiles, mask, np.int64(origin[walk]), at)
            prefetch(nodes, to)
            active[n_left] = walk
            n_left += uint64(uint32(nodes[uint64(at + 1)]) != 0)
        n_walks = np.int64(n_left)  # type: ignore[assignment]


@inline
def _add_leaf(nodes: Array, values: Array, at: int, out: Array, row: int, group: int) -> None:
    n_values = values.shape[1]
    if n_values == 1:
        out[uint64(row), uint64(group)] += float_from(nodes[at])
    else:
        for k in range(n_values):
            out[uint64(row), uint64(group * n_values + k)] += values[uint64(nodes[at]), k]


@kernel
def walk_trees(
    nodes: Array,
    plans: Array,
    values: Array,
    bits: Array | None,
    tiles: Array,
    tile_size: int,
    mask: int,
    block: int,
    first_tree: int,
    stop_tree: int,
    walks: Array,
    sums: Array,
    leaves: Array,
) -> None:
    """Add the leaves' values to `sums` or write their numbers to `leaves`: whichever has rows.

    `tiles` is flat. `mask` picks a line's offset out of a link, with or without the second copy. Each tree takes
    `block` rows at a time. `walks` is scratch, uint32 (3, max(block, n_trees)).
    """
    position, origin = walks[0], walks[1]
    n_rows, n_groups = max(len(sums), len(leaves)), sums.shape[1] // values.shape[1]
    if n_rows < LANES // 2:  # too few rows to overlap, so overlap the trees
        for row in range(n_rows):
            for i in range(stop_tree - first_tree):
                position[i], origin[i] = plans[first_tree + i, 0], row
            _finish(nodes, bits, tiles, mask, walks, stop_tree - first_tree)
            for i in range(stop_tree - first_tree):
                if len(leaves):
                    leaves[row, i] = (position[i] - plans[first_tree + i, 0]) >> 1
                else:
                    _add_leaf(nodes, values, position[i], sums, row, (first_tree + i) % n_groups)
        return

    for start in range(0, n_rows, block):
        size = min(block, n_rows - start)
        for i in range(size):
            origin[i] = (start + i) // LANES * tile_size + i % LANES
        for tree in range(first_tree, stop_tree):
            root = plans[tree, 0]
            for i in range(0, size, LANES):
                reached = _march(nodes, bits, tiles, mask, np.int64(origin[uint64(i)]), root, plans[tree, 1])
                for lane in range(LANES):
                    position[uint64(i + lane)] = reached[lane]
            if plans[tree, 2]:
                _finish(nodes, bits, tiles, mask, walks, size)
            if len(leaves):
                for i in range(size):
                    leaves[uint64(start + i), uint64(tree - first_tree)] = (position[i] - root) >> 1
            else:
                group = tree % n_groups
                for i in range(size):
                    _add_leaf(nodes, values, position[i], sums, start + i, group)
