"""A worker's side of growing a tree: some of the rows, which follow the splits that the client chooses."""

from typing import NamedTuple

import numpy as np

from skmlx._engines.boosting import gradients, partition
from skmlx._engines.boosting.binning import BinnedRows
from skmlx._engines.boosting.cpu import BinnedDataset
from skmlx._engines.boosting.gradients import Targets, compute_derivatives, place_samples, quantise_derivatives
from skmlx._engines.boosting.histograms import add_bytes, add_entries
from skmlx._engines.boosting.partition import add_tree, collect, divide, row_buffer
from skmlx._engines.boosting.problem import Dataset, Derivatives, Problem
from skmlx._engines.boosting.quantile_leaves import leaf_residuals
from skmlx._engines.boosting.records import NODE, GrownTree
from skmlx._engines.boosting.selection import Groups
from skmlx._engines.boosting.workspace import CHUNK_TOTALS, UPDATE_CHUNK, Scratch, make_scratch, n_slots
from skmlx._math.indices import joined_ranges
from skmlx._runtime.alignment import aligned_empty
from skmlx._runtime.intrinsics import copy_items
from skmlx._runtime.jit import Array, helper, kernel

ROOT = -1  # in place of a parent
_SPARE = 3  # the row buffer in which rows that go right wait, until all that go left are known


class _Rows(NamedTuple):
    pairs: Array  # int64 (2 * n_rows,): each row's derivatives
    rows: Array  # uint32 (4, n_rows)
    chunks: Array  # CHUNK_TOTALS
    histogram: Array  # int64 (2 * n_slots,)
    nodes: Array  # NODE: the client's, but with `start` and `stop` among this piece's rows
    middles: Array  # int64: for each node, where its right child starts; -1 until its rows are divided


@kernel
def _differentiate(rules: Array, targets: Targets, own: _Rows) -> tuple[float, float]:
    for t in range(len(own.chunks)):
        start, stop = t * gradients.CHUNK, min((t + 1) * gradients.CHUNK, own.rows.shape[1])
        compute_derivatives(rules[0], targets, own.pairs, start, stop, own.chunks[t])
    abs_gradient, hessian, own.nodes[0].stop = place_samples(own.chunks)
    return abs_gradient, hessian


@kernel
def _quantise(rules: Array, own: _Rows) -> tuple[int, int]:
    gradient = mass = 0
    for t in range(len(own.chunks)):
        start, stop = t * gradients.CHUNK, min((t + 1) * gradients.CHUNK, own.rows.shape[1])
        quantise_derivatives(rules[0], own.pairs, own.rows[0], start, stop, own.chunks[t])
        gradient, mass = gradient + own.chunks[t].gradient, mass + own.chunks[t].mass
    return gradient, mass


@helper
def _middle(data: BinnedRows, tree: GrownTree, own: _Rows, index: int, scratch: Array) -> int:
    """Divide a node's rows, unless that is done. They also stay where they are, in case it ends as a leaf."""
    node = own.nodes[index]
    if own.middles[index] < 0:
        rows, children = own.rows[row_buffer(node.depth)], own.rows[row_buffer(node.depth + 1)]
        middle, n_right = node.start, 0
        for start in range(node.start, node.stop, partition.CHUNK):
            chunk = rows[start : min(start + partition.CHUNK, node.stop)]
            n_left = divide(data, tree.splits[index], tree.bits, chunk, scratch)
            collect(
                scratch, children[middle : middle + n_left], own.rows[_SPARE, n_right : n_right + len(chunk) - n_left]
            )
            middle, n_right = middle + n_left, n_right + len(chunk) - n_left
        copy_items(children, middle, own.rows[_SPARE], 0, n_right)
        own.middles[index] = middle
    return own.middles[index]


@kernel
def _follow(data: BinnedRows, tree: GrownTree, own: _Rows, wanted: Array, sums: Array, scratch: Scratch) -> None:
    """Catch up with the tree. Then add to `sums` the histogram of each `wanted` (parent, side), without its gaps."""
    for index in range(len(tree.nodes)):
        node, told = own.nodes[index], tree.nodes[index]
        node.depth, node.left, node.weight = told.depth, told.left, told.weight
        if node.left:
            left, right = own.nodes[node.left], own.nodes[node.left + 1]
            left.stop = right.start = _middle(data, tree, own, index, scratch.rows)
            left.start, right.stop = node.start, node.stop
    for k in range(len(wanted)):
        node = own.nodes[max(wanted[k, 0], 0)]
        depth, start, stop = 0, node.start, node.stop
        if wanted[k, 0] != ROOT:
            depth, middle = node.depth + 1, _middle(data, tree, own, wanted[k, 0], scratch.rows)
            start, stop = (middle, stop) if wanted[k, 1] else (start, middle)
        if start == stop:
            continue
        rows = own.rows[row_buffer(depth), start:stop]
        add_bytes(data, own.pairs, rows, np.int64(0), len(data.lanes) - 1, own.histogram, scratch.integers)
        if len(data.features) > len(data.columns):
            add_entries(data, own.pairs, rows, len(data.features), own.histogram)
        position = 0
        for j in range(len(data.features)):
            first, width = 2 * data.features[j].first_slot, 2 * data.features[j].n_bins + 2
            target, source = sums[k, position : position + width], own.histogram[first:]
            for i in range(width):
                target[i] += source[i]
            position += width


@kernel
def _add_tree(data: BinnedRows, tree: GrownTree, rows: Array, raw: Array, scratch: Array) -> None:
    for start in range(0, len(raw), UPDATE_CHUNK):
        add_tree(data, tree, rows, raw, start, start + UPDATE_CHUNK, scratch)


def used_slots(features: Array) -> Array:
    """The slots of a histogram that travel, in order."""
    return joined_ranges(features["first_slot"], features["n_bins"] + 1)


class Piece(BinnedDataset):
    """Training rows. The methods are called in the order in which they stand, for one tree after another."""

    def __init__(self, data: BinnedRows, dataset: Dataset, problem: Problem, first_row: int) -> None:
        super().__init__(data, dataset, problem)
        self._first_row, self._scratch = first_row, make_scratch(data)
        n_rows, self._width = data.columns.shape[1], 2 * len(used_slots(data.features))
        self._own = _Rows(
            aligned_empty((2 * n_rows,), np.int64),
            np.tile(np.arange(n_rows, dtype=np.uint32), (_SPARE + 1, 1)),
            np.zeros(-(-n_rows // gradients.CHUNK), CHUNK_TOTALS),
            aligned_empty((2 * n_slots(data),), np.int64),
            np.zeros(1, NODE),
            np.empty(1, np.int64),
        )

    def differentiate(self, rules: Array, given: Derivatives | None) -> tuple[float, float]:
        """Start a tree. Returns the totals from which its units follow."""
        self._own.middles[:], output = -1, rules["output"][0]
        if not output:
            self.refresh_log_sums()
        if given is not None:
            self._own.pairs.view(np.float64).reshape(-1, 2).T[:] = given[0][output], given[1][output]
        return _differentiate(self._placed(rules), self.targets, self._own)

    def quantise(self, rules: Array) -> tuple[int, int]:
        """Returns the root's gradient and mass."""
        return _quantise(self._placed(rules), self._own)

    def count(self, tree: GrownTree, wanted: Array, sums: Array | None) -> Array:
        """`sums`, or zeros, plus the histograms of the wanted (parent, side): (n_wanted, 2 * n_used_slots)."""
        if (n_more := len(tree.nodes) - len(self._own.nodes)) > 0:
            nodes, middles = self._own.nodes, self._own.middles
            self._own = self._own._replace(
                nodes=np.append(nodes, np.zeros(n_more + len(nodes), NODE)),
                middles=np.append(middles, np.full(n_more + len(nodes), -1)),
            )
        sums = np.zeros((len(wanted), self._width), np.int64) if sums is None else sums
        _follow(self.data, tree, self._own, wanted, sums, self._scratch)
        return sums

    def residuals(self, tree: GrownTree) -> Groups:
        nodes = self._finished(tree).nodes
        return leaf_residuals(nodes[nodes["left"] == 0], self._own.rows, self.targets, tree.rules["output"][0])

    def add_grown(self, tree: GrownTree) -> None:
        """The tree that was just grown, whose leaves' rows are still in place."""
        raw = self.targets.raw[tree.rules["output"][0]]
        _add_tree(self.data, self._finished(tree), self._own.rows, raw, self._scratch.rows)
        self.has_log_sums = False

    def _finished(self, tree: GrownTree) -> GrownTree:
        self.count(tree, np.empty((0, 2), np.int64), None)
        return tree._replace(nodes=self._own.nodes[: len(tree.nodes)])

    def _placed(self, rules: Array) -> Array:
        (rules := rules.view(np.uint8).copy().view(rules.dtype))["first_row"] = self._first_row
        return rules
