"""Grow trees on a team of threads, in one compiled call: derivatives, splits and the update of predictions."""

import numpy as np

from skmlx._engines.boosting import gradients
from skmlx._engines.boosting.binning import BinnedRows
from skmlx._engines.boosting.formulas import can_split, is_enough, score_to_beat
from skmlx._engines.boosting.gradients import Targets, compute_derivatives, quantise_derivatives
from skmlx._engines.boosting.histograms import add_bytes, add_columns, add_entries, combine, stored_sums
from skmlx._engines.boosting.partition import add_tree, collect, divide, row_buffer
from skmlx._engines.boosting.planner import ALLOWED, LIVE, OF_TREE, PIECES, plan
from skmlx._engines.boosting.quantile_leaves import refit_leaves
from skmlx._engines.boosting.records import DIVERGED, Constraints, GrownTree, Record, Settings
from skmlx._engines.boosting.series import Order, Series, harvest, make_series, move_on
from skmlx._engines.boosting.splits import search_categories, search_numbers
from skmlx._engines.boosting.workspace import (
    DERIVATIVES,
    DONE,
    HISTOGRAMS,
    OVERFLOW,
    PARTITION,
    QUANTISE,
    SEARCH,
    UPDATE,
    UPDATE_CHUNK,
    Scratch,
    Workspace,
    make_scratch,
    make_workspace,
)
from skmlx._math.losses import ABSOLUTE, PINBALL
from skmlx._runtime import team
from skmlx._runtime.intrinsics import atomic_store, copy_items
from skmlx._runtime.jit import Array, helper, kernel

_EFFORT_PER_CALL = 2**28  # in histogram additions; Python then gets its turn, to notice Ctrl-C
_NEED_ROWS = 1 << QUANTISE | 1 << HISTOGRAMS | 1 << UPDATE  # a worker divides its rows when it next needs them


@helper
def _search(work: Workspace, features: Array, t: int, first: int, last: int, scratch: Scratch) -> None:
    """Complete the histograms of some features for both siblings of a task's job, and find the best split of each."""
    rules, job = work.rules[0], work.jobs[work.tasks[t].owner]
    n_nodes, built = 2 if job.derived >= 0 else 1, work.nodes[job.built]
    for side in range(n_nodes):
        node, best = work.nodes[job.derived if side else job.built], work.outcomes[2 * t + side]
        best.score, best.rank, best.feature = score_to_beat(rules, node), -1, -1
    live = work.masks[built.slot, LIVE, first:last]
    if n_nodes == 2:  # the derived node has its parent's histogram, and so its mask
        copy_items(live, 0, work.masks[work.nodes[job.derived].slot, LIVE], first, len(live))
    else:
        for i in range(len(live)):
            live[i] = work.masks[-1, OF_TREE, features[first + i].index]

    for i in range(len(live)):
        if not live[i]:
            continue
        feature = features[first + i]
        start, stop = feature.first_slot, feature.first_slot + feature.n_bins + 1
        for side in range(n_nodes):
            node = work.nodes[job.derived] if side else built
            histogram, masks = work.histograms[node.slot], work.masks[node.slot]
            for piece in range(job.first_piece, job.first_piece + 1 if side else job.last_piece):
                other = built.slot if side else work.queues[PIECES, piece]
                combine(histogram, work.histograms[other], start, stop, side > 0)
            bins, is_live = histogram[2 * start : 2 * stop], True
            if feature.default_bin >= 0:
                if not side:
                    gradient, mass = stored_sums(bins)
                    bins[2 * feature.default_bin] += node.gradient - gradient
                    bins[2 * feature.default_bin + 1] += node.mass - mass
                # One side of any split has only rows outside the default bin. Too few now stay too few below.
                masks[LIVE, first + i] = is_live = is_enough(rules, node.mass - bins[2 * feature.default_bin + 1], 1)
            if is_live & (masks[ALLOWED, feature.index] != 0) & can_split(rules, node):
                best = work.outcomes[2 * t + side]
                if feature.categorical:
                    improved = search_categories(rules, node, feature, bins, best, scratch.integers, scratch.floats)
                else:
                    improved = search_numbers(rules, node, feature, bins, best, scratch.integers, scratch.floats)
                best.feature = first + i if improved else best.feature


@helper
def _build(work: Workspace, data: BinnedRows, task: Record, scratch: Array) -> None:
    job, histogram = work.jobs[task.owner], work.histograms[task.slot]
    rows = work.rows[row_buffer(work.nodes[job.built].depth), task.start : task.stop]
    if task.first < task.last:
        if work.state[0].by_columns:
            add_columns(data, work.pairs, rows, task.first, task.last, work.masks[-1, OF_TREE], histogram, scratch)
        else:
            add_bytes(data, work.pairs, rows, task.first, task.last, histogram, scratch)
        return
    last = len(data.features)
    if job.derived >= 0:
        live = work.masks[work.nodes[job.derived].slot, LIVE]
        while last > len(data.columns) and not live[last - 1]:
            last -= 1
    add_entries(data, work.pairs, rows, last, histogram)


@helper
def _partition(work: Workspace, data: BinnedRows, t: int, scratch: Array) -> None:
    task = work.tasks[t]
    node = work.nodes[task.owner]
    rows = work.rows[row_buffer(node.depth), task.start : task.stop]
    n_left, left_before = divide(data, work.splits[task.owner], work.bits, rows, scratch), 0
    if task.start > node.start:  # the task before has this node's previous rows, and was claimed before this one
        team.wait_for(work.cursors, t - 1, 1)
        left_before = work.cursors[t - 1] - 1
    atomic_store(work.cursors, t, left_before + n_left + 1)
    children = work.rows[row_buffer(node.depth + 1)]
    left, right = node.start + left_before, work.nodes[node.left].stop + task.start - node.start - left_before
    collect(scratch, children[left : left + n_left], children[right : right + len(rows) - n_left])


@kernel
def _grow(
    board: Array,
    work: Workspace,
    data: BinnedRows,
    targets: Targets,
    constraints: Constraints,
    series: Series,
    scratch: Scratch,
) -> None:
    rules, state = work.rules[0], work.state[0]
    t = team.claim(board)
    while t >= 0:
        phase, start = state.phase, t * gradients.CHUNK
        stop = min(start + gradients.CHUNK, work.rows.shape[1])
        if not state.has_rows:
            pass
        elif phase == DERIVATIVES:
            compute_derivatives(rules, targets, work.pairs, start, stop, work.chunks[t])
        elif phase == QUANTISE:
            quantise_derivatives(rules, work.pairs, work.rows[0], start, stop, work.chunks[t])
        elif phase == HISTOGRAMS:
            _build(work, data, work.tasks[t], scratch.integers)
        elif phase == PARTITION:
            _partition(work, data, t, scratch.rows)
        elif phase == UPDATE:
            tree, first = GrownTree(work.nodes[: state.n_nodes], work.splits, work.bits, work.rules), t * UPDATE_CHUNK
            add_tree(data, tree, work.rows, targets.raw[rules.output], first, first + UPDATE_CHUNK, scratch.rows)
        if (phase == SEARCH) | ((phase == HISTOGRAMS) & (state.searches_inline != 0)):
            first, last = work.tasks[t].first, work.tasks[t].last
            if phase == HISTOGRAMS:
                first, last = data.lanes[first].first_feature, data.lanes[last].first_feature
            _search(work, data.features, t, first, last, scratch)
        if team.finish(board):
            plan(work, data, constraints, scratch.integers)
            if state.phase == DONE:
                move_on(work, series)
            pause = (state.pauses >> state.phase & 1) | ((state.effort > _EFFORT_PER_CALL) & state.has_rows)
            team.publish(board, 0 if pause else state.n_tasks)
        t = team.claim(board)


class Grower:
    def __init__(
        self,
        data: BinnedRows,
        targets: Targets,
        settings: Settings,
        constraints: Constraints,
        n_threads: int,
        budget: int,
        n_remote_rows: int = 0,
    ) -> None:
        """With `n_remote_rows`, the data only shows the layout, and the caller does the phases that need rows."""
        self.work = make_workspace(data, settings, n_threads, budget, n_remote_rows)
        self._series = make_series(self.work)
        self.most_trees = len(self._series.rules)
        self._arguments = self.work, data, targets, constraints, self._series
        self._scratch = [make_scratch(data) for _ in range(n_threads)]
        self._rules, self._state = self.work.rules[0], self.work.state[0]
        self.refits_leaves = settings.loss_kind in (ABSOLUTE, PINBALL)
        self._state["pauses"] = _NEED_ROWS if n_remote_rows else self.refits_leaves << UPDATE

    def grow(self, orders: list[Order], derivatives: tuple[Array, Array] | None) -> list[GrownTree]:
        """Grow up to `most_trees`, and add each to the targets' predictions. Given `derivatives` serve only one."""
        work, data, targets, *_ = self._arguments
        if len(orders) > 1:
            for name, values in zip(Order._fields, zip(*orders, strict=True), strict=True):
                self._series.rules[name][: len(orders)] = values
        self.start(orders[0])
        self._state["n_grown"], self._state["n_ordered"] = 0, len(orders)
        if derivatives is not None:
            work.pairs.view(np.float64)[0::2], work.pairs.view(np.float64)[1::2] = derivatives
        while (phase := self.phase()) != DONE:
            if self.refits_leaves and phase == UPDATE:
                refit_leaves(work, data.features, targets, len(self._scratch))
            self.advance()
        return harvest(self._series, len(orders))

    def start(self, order: Order) -> None:
        rules, state = self._rules, self._state
        rules["output"], rules["key"], rules["loss_parameter"] = order
        state["phase"], state["n_tasks"], state["n_nodes"] = DERIVATIVES, len(self.work.chunks), 0

    def phase(self) -> int:
        if (phase := self._state["phase"]) == OVERFLOW:
            raise ValueError(DIVERGED)
        return phase

    def advance(self) -> None:
        """Run until the trees are done, or the next pause."""
        self._state["effort"], scratch = 0, self._scratch
        team.run(lambda board, i: _grow(board, *self._arguments, scratch[i]), self._state["n_tasks"], len(scratch))

    def tree(self) -> GrownTree:
        """A view of the tree so far."""
        work, n_nodes = self.work, self._state["n_nodes"]
        return GrownTree(work.nodes[:n_nodes], work.splits[:n_nodes], work.bits[: self._state["n_words"]], work.rules)
