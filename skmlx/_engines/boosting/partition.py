"""Send rows down splits. Rows stay in ascending order within every node."""

import numpy as np

from skmlx._engines.boosting.binning import BinnedRows
from skmlx._engines.boosting.formulas import goes_right
from skmlx._engines.boosting.ordering import lower_bound
from skmlx._engines.boosting.records import GrownTree, Record
from skmlx._runtime.jit import Array, helper, inline, kernel

CHUNK = 8192  # the most rows divided at a time
# Scratch, as uint32: rows going left, rows going right, the side of each byte, rows on their way, and their stack.
_RIGHT, _SIDES, _ON_WAY, _STACK = CHUNK + 16, 2 * CHUNK + 32, 2 * CHUNK + 288, 3 * CHUNK + 288
SCRATCH_SIZE = _STACK + 3 * CHUNK


@inline
def row_buffer(depth: int) -> int:
    """Levels take turns in two buffers. The root has a third, which usually lasts from tree to tree."""
    return 1 + (depth & 1) if depth else 0


@inline
def _place(scratch: Array, row: int, n_seen: int, n_right: int, right: int) -> int:
    """Write the row on both sides and advance one, which needs no branch."""
    scratch[np.uint64(n_seen - n_right)] = scratch[np.uint64(_RIGHT + n_right)] = row
    return n_right + right


@helper
def divide(data: BinnedRows, split: Record, bits: Array, rows: Array, scratch: Array) -> int:
    """Sort some rows into the two sides of `scratch`, for `collect`, and return how many go left."""
    feature, n_right = data.features[split.feature], 0
    if split.feature < len(data.columns):
        column, sides = data.columns[split.feature], scratch[_SIDES:]
        for bin_ in range(feature.n_bins + 1):
            sides[bin_] = goes_right(split, feature, bits, bin_)
        for i in range(len(rows)):
            n_right = _place(scratch, rows[i], i, n_right, np.int64(sides[column[rows[i]]]))
        return len(rows) - n_right

    entry = split.feature - len(data.columns)
    stored = data.column_rows[data.column_start[entry] : data.column_start[entry + 1]]
    bins = data.column_bins[data.column_start[entry] :]
    if len(stored) == data.columns.shape[1]:
        for i in range(len(rows)):
            n_right = _place(
                scratch, rows[i], i, n_right, np.int64(goes_right(split, feature, bits, np.int64(bins[rows[i]])))
            )
    else:  # walk along the column and the rows together
        position, default_side = (
            lower_bound(stored, np.int64(rows[0])),
            goes_right(split, feature, bits, feature.default_bin),
        )
        for i in range(len(rows)):
            while position < len(stored) and stored[position] < rows[i]:
                position += 1
            is_stored = position < len(stored) and stored[position] == rows[i]
            right = goes_right(split, feature, bits, np.int64(bins[position])) if is_stored else default_side
            n_right = _place(scratch, rows[i], i, n_right, np.int64(right))
    return len(rows) - n_right


@helper
def collect(scratch: Array, left: Array, right: Array) -> None:
    for i in range(len(left)):
        left[i] = scratch[i]
    for i in range(len(right)):
        right[i] = scratch[_RIGHT + i]


@helper
def _add_to_rows(raw: Array, rows: Array, value: float) -> None:
    for i in range(len(rows)):
        raw[rows[i]] += value


@helper
def _add_leaf_values(nodes: Array, rows: Array, learning_rate: float, raw: Array, start: int, stop: int) -> None:
    """Add each leaf's value to `raw` for those of its rows that lie from `start` to `stop`."""
    for index in range(len(nodes)):
        node = nodes[index]
        if not node.left:
            own = rows[row_buffer(node.depth), node.start : node.stop]
            _add_to_rows(raw, own[lower_bound(own, start) : lower_bound(own, stop)], node.weight * learning_rate)


@kernel
def route(data: BinnedRows, tree: GrownTree, learning_rate: float, raw: Array, all_rows: Array, scratch: Array) -> None:
    """Add the tree's values to `raw` for ascending rows that it was not grown on."""
    on_way, stack = scratch[_ON_WAY:], scratch[_STACK:]
    for first in range(0, len(all_rows), CHUNK):
        chunk = all_rows[first : first + CHUNK]
        for i in range(len(chunk)):
            on_way[i] = chunk[i]
        stack[0], stack[1], stack[2], top = 0, 0, len(chunk), 3
        while top:
            top -= 3
            index, start, stop = np.int64(stack[top]), np.int64(stack[top + 1]), np.int64(stack[top + 2])
            node = tree.nodes[index]
            if not node.left:
                _add_to_rows(raw, on_way[start:stop], node.weight * learning_rate)
                continue
            middle = start + divide(data, tree.splits[index], tree.bits, on_way[start:stop], scratch)
            collect(scratch, on_way[start:middle], on_way[middle:stop])
            for child, low, high in ((node.left, start, middle), (node.left + 1, middle, stop)):
                if low < high:
                    stack[top], stack[top + 1], stack[top + 2] = child, low, high
                    top += 3


@helper
def add_tree(data: BinnedRows, tree: GrownTree, rows: Array, raw: Array, start: int, stop: int, scratch: Array) -> None:
    """Add a tree that was just grown in the buffers `rows` to `raw[start:stop]`, for sampled rows and the others."""
    learning_rate, left_out = tree.rules[0].learning_rate, rows[0, tree.nodes[0].stop :]
    _add_leaf_values(tree.nodes, rows, learning_rate, raw, start, stop)
    route(data, tree, learning_rate, raw, left_out[lower_bound(left_out, start) : lower_bound(left_out, stop)], scratch)
