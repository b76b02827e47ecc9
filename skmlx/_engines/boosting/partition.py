"""Send rows down splits. Rows stay in ascending order within every node."""

from typing import NamedTuple

import numpy as np

from skmlx._engines.boosting.binning import BinnedRows
from skmlx._engines.boosting.formulas import goes_right
from skmlx._engines.boosting.ordering import lower_bound
from skmlx._engines.boosting.records import GrownTree, Record
from skmlx._runtime import simd
from skmlx._runtime.compress import compress
from skmlx._runtime.intrinsics import copy_items, count_ones
from skmlx._runtime.jit import Array, helper, inline, kernel
from skmlx._runtime.on_demand import on_demand

CHUNK = 8192  # the most rows divided at a time
_WINDOW = 2**17  # rows whose sides are marked at a time, a bit each
# Scratch, as uint32: rows going left, rows going right, sides of bytes or rows, rows on their way, and their stack.
_RIGHT, _SIDES = CHUNK + 16, 2 * CHUNK + 32
_ON_WAY = _SIDES + _WINDOW // 32
_STACK = _ON_WAY + CHUNK
SCRATCH_SIZE = _STACK + 3 * CHUNK


class _Question(NamedTuple):
    """What `goes_right` reads of a split and its feature, in registers: every store makes a record be read again."""

    bin: int
    missing_right: int
    first_word: int
    n_bins: int
    categorical: int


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
def _divide_by_marks(
    question: _Question, bits: Array, default_bin: int, stored: Array, bins: Array, rows: Array, scratch: Array
) -> int:
    """Mark the stored rows that go right, and then look up every row. A merge of the two would guess at each step."""
    marks, default_side, n_done, n_right = scratch[_SIDES:], goes_right(question, question, bits, default_bin), 0, 0
    while n_done < len(rows):
        first = np.int64(rows[n_done])
        run = rows[n_done : lower_bound(rows, first + _WINDOW)]
        stop = np.int64(run[len(run) - 1]) + 1
        for i in range((stop - first + 31) >> 5):
            marks[i] = -np.int64(default_side)
        for i in range(lower_bound(stored, first), lower_bound(stored, stop)):
            place = stored[np.uint64(i)] - first
            differs = goes_right(question, question, bits, np.int64(bins[np.uint64(i)])) != default_side
            marks[np.uint64(place >> 5)] ^= np.int64(differs) << (place & 31)
        for i in range(len(run)):
            place = run[i] - first
            right = np.int64(marks[np.uint64(place >> 5)]) >> (place & 31) & 1
            n_right = _place(scratch, run[i], n_done + i, n_right, right)
        n_done += len(run)
    return len(rows) - n_right


@helper
def _divide_by_table(question: _Question, bits: Array, bins: Array, rows: Array, scratch: Array) -> int:
    """List the side of each bin, and then move eight rows at a time. `bins` has one for every row."""
    sides, n_right, n_grouped = scratch[_SIDES:], 0, len(rows) & -8 if question.n_bins < _ON_WAY - _SIDES else 0
    n_grouped *= n_grouped > question.n_bins  # or the list would cost more than it saves
    for bin_ in range(question.n_bins + 1 if n_grouped else 0):
        sides[bin_] = goes_right(question, question, bits, bin_)
    for i in range(0, n_grouped, 8):
        rights = 0
        for lane in range(8):
            rights = 2 * rights + sides[bins[rows[np.uint64(i + 7 - lane)]]]
        eight = simd.load(rows, i, 8)
        simd.store(scratch, i - n_right, compress(eight, rights ^ 255))
        simd.store(scratch, _RIGHT + n_right, compress(eight, rights))
        n_right += count_ones(rights)
    for i in range(n_grouped, len(rows)):
        row = rows[np.uint64(i)]
        n_right = _place(scratch, row, i, n_right, np.int64(goes_right(question, question, bits, np.int64(bins[row]))))
    return len(rows) - n_right


@helper
def divide(data: BinnedRows, split: Record, bits: Array, rows: Array, scratch: Array) -> int:
    """Sort some rows into the two sides of `scratch`, for `collect`, and return how many go left."""
    feature, entry = data.features[split.feature], split.feature - len(data.columns)
    question = _Question(split.bin, split.missing_right, split.first_word, feature.n_bins, feature.categorical)
    if entry < 0:
        return _divide_by_table(question, bits, data.columns[split.feature], rows, scratch)
    stored = data.column_rows[data.column_start[entry] : data.column_start[entry + 1]]
    bins = data.column_bins[data.column_start[entry] :]
    if len(stored) == data.columns.shape[1]:
        return _divide_by_table(question, bits, bins, rows, scratch)
    return _divide_by_marks(question, bits, feature.default_bin, stored, bins, rows, scratch)


@helper
def collect(scratch: Array, left: Array, right: Array) -> None:
    copy_items(left, 0, scratch, 0, len(left))
    copy_items(right, 0, scratch, _RIGHT, len(right))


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
        n_rows = min(CHUNK, len(all_rows) - first)
        copy_items(on_way, 0, all_rows, first, n_rows)
        stack[0], stack[1], stack[2], top = 0, 0, n_rows, 3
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


@on_demand
def _add_to_left_out(data: BinnedRows, tree: GrownTree, rows: Array, raw: Array, scratch: Array) -> None:
    route(data, tree, tree.rules[0].learning_rate, raw, rows, scratch)


@helper
def add_tree(data: BinnedRows, tree: GrownTree, rows: Array, raw: Array, start: int, stop: int, scratch: Array) -> None:
    """Add a tree that was just grown in the buffers `rows` to `raw[start:stop]`, for sampled rows and the others."""
    _add_leaf_values(tree.nodes, rows, tree.rules[0].learning_rate, raw, start, stop)
    left_out = rows[0, tree.nodes[0].stop :]
    if len(left_out):
        _add_to_left_out(data, tree, left_out[lower_bound(left_out, start) : lower_bound(left_out, stop)], raw, scratch)
