"""Between two phases one thread takes in what the last one found and lists the tasks of the next."""

from skmlx._engines.boosting import partition
from skmlx._engines.boosting.binning import BinnedRows
from skmlx._engines.boosting.formulas import (
    beats,
    can_split,
    children_by_size,
    choose_units,
    complete_split,
    make_children,
    make_root,
    samples_features,
    splits_before,
)
from skmlx._engines.boosting.gradients import place_samples
from skmlx._engines.boosting.records import Constraints, Record
from skmlx._engines.boosting.sampling import choose_features
from skmlx._engines.boosting.splits import last_bin_on_left
from skmlx._engines.boosting.workspace import (
    DERIVATIVES,
    DONE,
    HISTOGRAMS,
    MAX_TASK_LANES,
    OVERFLOW,
    PARTITION,
    QUANTISE,
    SEARCH,
    UPDATE,
    UPDATE_CHUNK,
    Workspace,
)
from skmlx._runtime.intrinsics import copy_items
from skmlx._runtime.jit import Array, helper, inline
from skmlx._runtime.on_demand import on_demand

WAITING, FREE, PIECES = 0, 1, 2  # the rows of `queues`
ALLOWED, LIVE = 0, 1  # the rows of a histogram's `masks`
OF_TREE, OF_PATH = 0, 1  # and those of the feature sampler's


@inline
def _add_task(state: Record, tasks: Array, owner: int, start: int, stop: int, first: int, last: int, slot: int) -> None:
    task = tasks[state.n_tasks]
    task.owner, task.start, task.stop, task.first, task.last, task.slot = owner, start, stop, first, last, slot
    state.n_tasks += 1


@inline
def _release(state: Record, queues: Array, slot: int) -> None:
    if slot >= 0:
        queues[FREE, state.n_free] = slot
        state.n_free += 1


@helper
def _take_histogram(state: Record, queues: Array, nodes: Array) -> int:
    """A free one, or else that of the node which will wait longest."""
    if state.n_free:
        state.n_free -= 1
        return queues[FREE, state.n_free]
    for i in range(state.n_waiting):
        node = nodes[queues[WAITING, i]]
        if node.slot >= 0:
            slot, node.slot = node.slot, -1
            return slot
    return -1


@helper
def _add_job(state: Record, jobs: Array, queues: Array, nodes: Array, built: int, derived: int) -> None:
    jobs[state.n_jobs].built, jobs[state.n_jobs].derived = built, derived
    nodes[built].slot = _take_histogram(state, queues, nodes)
    state.n_jobs += 1


@helper
def _set_units(rules: Record, state: Record, chunks: Array) -> None:
    abs_gradient, hessian, _ = place_samples(chunks)
    fits = choose_units(rules, abs_gradient, hessian)
    state.phase, state.n_tasks = (QUANTISE, len(chunks)) if fits else (OVERFLOW, 0)


@helper
def _start_tree(work: Workspace) -> None:
    rules, state, gradient, mass = work.rules[0], work.state[0], 0, 0
    for i in range(len(work.chunks)):
        gradient += work.chunks[i].gradient
        mass += work.chunks[i].mass
    make_root(rules, work.nodes[0], gradient, mass)
    state.n_nodes, state.n_words, state.n_waiting, state.n_jobs, state.n_free = 1, 0, 0, 0, 0
    for slot in range(len(work.histograms) - 1, -1, -1):
        _release(state, work.queues, slot)
    if can_split(rules, work.nodes[0]) & (rules.max_leaves > 1):
        _add_job(state, work.jobs, work.queues, work.nodes, 0, -1)


@helper
def _plan_histograms(work: Workspace, n_lanes: int, has_entries: bool) -> None:
    """Cut the jobs into tasks that shrink towards the end of the phase, so that threads finish together."""
    state, remaining = work.state[0], 0
    for j in range(state.n_jobs):
        remaining += work.nodes[work.jobs[j].built].stop - work.nodes[work.jobs[j].built].start
    state.phase, state.n_tasks, state.n_pieces = HISTOGRAMS, 0, 0
    state.effort += remaining * (n_lanes + 20) + state.n_jobs * 2 * work.histograms.shape[1]
    n_shares = 2 * state.n_threads - 2
    for j in range(state.n_jobs):
        job, node = work.jobs[j], work.nodes[work.jobs[j].built]
        job.first_piece, start, slot = state.n_pieces, node.start, node.slot
        while start < node.stop:
            n_rows = max(state.min_piece_rows, int(remaining * state.parts_per_job) // (n_shares + 1))
            is_last = (
                (node.stop - start < n_rows + (n_rows >> 1))
                | (state.n_free == 0)
                | (state.n_pieces == state.max_pieces)
            )
            stop = node.stop if is_last else start + n_rows
            # Cut across the features as well where the rows alone would keep a thread too long.
            n_parts = (
                1 + (stop - start) * n_shares // remaining if remaining < 2 * n_shares * state.min_piece_rows else 1
            )
            width = min(MAX_TASK_LANES, (n_lanes + 8 * n_parts - 1) // (8 * n_parts) * 8)
            if has_entries:
                _add_task(state, work.tasks, j, start, stop, n_lanes, n_lanes, slot)
            for first in range(0, n_lanes, max(width, 8)):
                _add_task(state, work.tasks, j, start, stop, first, min(first + width, n_lanes), slot)
            remaining -= stop - start
            start = stop
            if not is_last:
                slot = work.queues[PIECES, state.n_pieces] = _take_histogram(state, work.queues, work.nodes)
                state.n_pieces += 1
        job.last_piece = state.n_pieces
    # A task that has all of a node's rows searches its features at once, while they are in cache.
    state.searches_inline = (state.n_pieces == 0) & (not has_entries)


@helper
def _plan_search(state: Record, tasks: Array, segments: Array) -> None:
    state.phase, state.n_tasks = SEARCH, 0
    n_segments = len(segments) - 1
    step = max(1, n_segments * state.n_jobs // (8 * state.n_threads))
    for j in range(state.n_jobs):
        for i in range(0, n_segments, step):
            _add_task(state, tasks, j, 0, 0, segments[i], segments[min(i + step, n_segments)], 0)


@helper
def _settle(work: Workspace, features: Array, index: int) -> None:
    """Queue a node whose best split is known, or make it a leaf if it has none."""
    rules, state, node, split = work.rules[0], work.state[0], work.nodes[index], work.splits[index]
    if split.feature < 0:
        _release(state, work.queues, node.slot)
        return
    feature, split.first_word = features[split.feature], state.n_words
    state.n_words += feature.categorical * ((feature.n_bins >> 5) + 1)
    bins = work.histograms[node.slot, 2 * feature.first_slot :]
    if not feature.categorical:
        split.bin = last_bin_on_left(feature, bins, split)
    complete_split(rules, node, feature, bins, split, work.bits)
    waiting, place = work.queues[WAITING], state.n_waiting
    while place and splits_before(rules, work.splits, waiting[place - 1], index):
        waiting[place] = waiting[place - 1]
        place -= 1
    waiting[place] = index
    state.n_waiting += 1


@helper
def _plan_partition(work: Workspace, features: Array) -> None:
    """Split the next batch of waiting nodes, or finish the tree if there are none."""
    rules, state, nodes, n_split = work.rules[0], work.state[0], work.nodes, 0
    state.phase, state.n_tasks, state.n_jobs = PARTITION, 0, 0
    while (state.n_waiting > 0) & (n_split < state.batch) & (state.n_nodes < 2 * rules.max_leaves - 1):
        state.n_waiting -= 1
        index, left = work.queues[WAITING, state.n_waiting], state.n_nodes
        node, split = nodes[index], work.splits[index]
        make_children(rules, nodes, index, split, features[split.feature].monotone, left)
        state.n_nodes += 2
        n_split += 1
        for start in range(node.start, node.stop, partition.CHUNK if state.has_rows else node.stop):
            work.cursors[state.n_tasks] = 0
            _add_task(state, work.tasks, index, start, min(start + partition.CHUNK, node.stop), 0, 0, 0)

        smaller, larger = children_by_size(nodes, left)
        can_grow = can_split(rules, nodes[smaller]) | can_split(rules, nodes[larger])
        if (not can_grow) | (state.n_nodes >= 2 * rules.max_leaves - 1):
            _release(state, work.queues, node.slot)
            continue
        nodes[larger].slot = node.slot
        _add_job(state, work.jobs, work.queues, nodes, smaller, larger if node.slot >= 0 else -1)
        if node.slot < 0:
            _add_job(state, work.jobs, work.queues, nodes, larger, -1)
    if not n_split:
        state.phase, state.n_tasks = UPDATE, (work.rows.shape[1] + UPDATE_CHUNK - 1) // UPDATE_CHUNK


@helper
def _gather_outcomes(work: Workspace, features: Array) -> None:
    state, t = work.state[0], 0
    for j in range(state.n_jobs):
        first_task = t
        while t < state.n_tasks and work.tasks[t].owner == j:
            t += 1
        for side in range(2 if work.jobs[j].derived >= 0 else 1):
            index, best = work.jobs[j].derived if side else work.jobs[j].built, 2 * first_task + side
            for other in range(best + 2, 2 * t, 2):
                found = work.outcomes[other]
                if beats(found.score, found.rank, work.outcomes[best].score, work.outcomes[best].rank):
                    best = other
            copy_items(work.splits, index, work.outcomes, best, 1)
            _settle(work, features, index)
    for i in range(state.n_pieces):
        _release(state, work.queues, work.queues[PIECES, i])


@on_demand
def _sample_features(work: Workspace, constraints: Constraints, features: Array, scratch: Array) -> None:
    for j in range(2 * work.state[0].n_jobs):
        index = work.jobs[j >> 1].derived if j & 1 else work.jobs[j >> 1].built
        if index >= 0:
            masks = work.masks[work.nodes[index].slot, ALLOWED], work.masks[-1, OF_TREE], work.masks[-1, OF_PATH]
            choose_features(work.rules[0], constraints, features, work.nodes, work.splits, index, masks, scratch)


@helper
def plan(work: Workspace, data: BinnedRows, constraints: Constraints, scratch: Array) -> None:
    """Move `state` on to the next phase."""
    rules, state = work.rules[0], work.state[0]
    finished = state.phase
    if finished == DERIVATIVES:
        _set_units(rules, state, work.chunks)
    elif finished == UPDATE:
        state.phase, state.n_tasks = DONE, 0
    elif (finished == HISTOGRAMS) & (not state.searches_inline):
        _plan_search(state, work.tasks, work.segments)
    else:
        if finished == QUANTISE:
            _start_tree(work)
        elif finished != PARTITION:
            _gather_outcomes(work, data.features)
            state.n_jobs = 0
        if not state.n_jobs:
            _plan_partition(work, data.features)
            return
        if samples_features(rules):
            _sample_features(work, constraints, data.features, scratch)
        _plan_histograms(work, len(data.lanes) - 1, len(data.features) > len(data.columns))
