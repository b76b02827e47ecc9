"""The queue of a growing tree, kept on the card so that the host never waits inside one."""

import numpy as np

from skmlx._engines.boosting.formulas import (
    beats,
    can_split,
    children_by_size,
    complete_split,
    make_children,
    make_root,
    score_to_beat,
    splits_before,
    splits_every_node,
)
from skmlx._engines.boosting.gpu.memory import PARTITION_CHUNK, Tree, Work
from skmlx._engines.boosting.records import Constraints
from skmlx._engines.boosting.sampling import choose_features
from skmlx._runtime.cuda import DeviceArray, cuda, device_function, kernel

THREADS = 256
# One atomic addition to `count << _SHIFT | total` gives a list its next place and the matching offset.
_SHIFT = 36
_PARENTS, _JOBS, _WORDS, _SPLITS = range(4)


@kernel
def start_tree(tree: Tree, work: Work) -> None:
    rules, state, root, job = tree.rules[0], tree.state[0], tree.nodes[0], work.jobs[0]
    make_root(rules, root, work.totals[0], work.totals[1])
    root.slot, tree.splits[0].feature = 0, -1
    job.built, job.derived, job.offset = 0, -1, 0
    state.n_nodes, state.n_words, state.n_slots = 1, 0, 1
    state.n_jobs = can_split(rules, root) and rules.max_leaves > 1
    state.n_job_rows = state.n_jobs * root.stop
    work.float_totals[0] = work.float_totals[1] = 0.0
    work.totals[0] = work.totals[1] = work.totals[2] = 0


@kernel
def sample_features(
    tree: Tree,
    work: Work,
    features: DeviceArray,
    constraints: Constraints,
    of_tree: DeviceArray,
    of_path: DeviceArray,
    scratch: DeviceArray,
) -> None:
    for place in range(cuda.grid(1), 2 * tree.state[0].n_jobs, cuda.gridsize(1)):
        index = _searched_node(work, place)
        if index >= 0:
            masks = work.allowed[place], of_tree, of_path[place]
            choose_features(tree.rules[0], constraints, features, tree.nodes, tree.splits, index, masks, scratch[place])


@device_function
def _searched_node(work: Work, place: int) -> int:
    return work.jobs[place >> 1].derived if place & 1 else work.jobs[place >> 1].built


@device_function
def _settle(tree: Tree, work: Work, features: DeviceArray, place: int, counters: DeviceArray) -> None:
    index, rules = _searched_node(work, place), tree.rules[0]
    node, best, best_score, best_rank = tree.nodes[index], -1, score_to_beat(rules, tree.nodes[index]), -1
    for item in range(place * len(features), (place + 1) * len(features)):
        score, rank = work.outcomes[item].score, work.outcomes[item].rank
        if beats(score, rank, best_score, best_rank):
            best, best_score, best_rank = item, score, rank
    if best >= 0:
        tree.splits[index] = work.outcomes[best]
        split = tree.splits[index]
        feature = features[split.feature]
        if feature.categorical:
            split.first_word = cuda.atomic.add(counters, _WORDS, (feature.n_bins >> 5) + 1)
        complete_split(rules, node, feature, work.histograms[node.slot, 2 * feature.first_slot :], split, tree.bits)


@device_function
def _split(tree: Tree, work: Work, features: DeviceArray, index: int, counters: DeviceArray) -> None:
    """Make a node's children, and list its rows for partition and the smaller child for a histogram."""
    rules, state, node, split = tree.rules[0], tree.state[0], tree.nodes[index], tree.splits[index]
    n_chunks = (node.stop - node.start + PARTITION_CHUNK - 1) // PARTITION_CHUNK
    # Every parent takes a place, which numbers its children; only those with grandchildren to come need rows moved.
    place = cuda.atomic.add(counters, _SPLITS, 1)
    left = state.n_nodes + 2 * place
    make_children(rules, tree.nodes, index, split, features[split.feature].monotone, left)
    tree.splits[left].feature = tree.splits[left + 1].feature = -1
    smaller, larger = children_by_size(tree.nodes, left)
    if (
        can_split(rules, tree.nodes[smaller]) or can_split(rules, tree.nodes[larger])
    ) and left + 3 < 2 * rules.max_leaves:
        listed = cuda.atomic.add(counters, _PARENTS, (1 << _SHIFT) + n_chunks)
        parent = work.parents[listed >> _SHIFT]
        parent.node, parent.offset = index, listed & (1 << _SHIFT) - 1
        work.cursors[listed >> _SHIFT, 0] = work.cursors[listed >> _SHIFT, 1] = 0
        listed = cuda.atomic.add(counters, _JOBS, (1 << _SHIFT) + tree.nodes[smaller].stop - tree.nodes[smaller].start)
        job = work.jobs[listed >> _SHIFT]
        job.built, job.derived, job.offset = smaller, larger, listed & (1 << _SHIFT) - 1
        tree.nodes[smaller].slot, tree.nodes[larger].slot = state.n_slots + (listed >> _SHIFT), node.slot


@kernel(max_threads=THREADS)
def plan(tree: Tree, work: Work, features: DeviceArray) -> None:
    """One block settles the nodes just searched, then splits a whole level or, under a limit on leaves, one node."""
    rules, state, thread = tree.rules[0], tree.state[0], cuda.threadIdx.x
    counters = cuda.shared.array(4, np.int64)
    favourites = cuda.shared.array(THREADS, np.int64)
    if thread == 0:
        counters[_PARENTS], counters[_JOBS], counters[_WORDS], counters[_SPLITS] = 0, 0, state.n_words, 0
    cuda.syncthreads()
    for place in range(thread, 2 * state.n_jobs, cuda.blockDim.x):
        if _searched_node(work, place) >= 0:
            _settle(tree, work, features, place, counters)
    cuda.syncthreads()

    favourite = -1
    for index in range(thread, state.n_nodes if state.n_nodes < 2 * rules.max_leaves - 1 else 0, cuda.blockDim.x):
        if tree.nodes[index].left == 0 and tree.splits[index].feature >= 0:
            if splits_every_node(rules):
                _split(tree, work, features, index, counters)
            elif favourite < 0 or splits_before(rules, tree.splits, index, favourite):
                favourite = index
    favourites[thread], width = favourite, 0 if splits_every_node(rules) else cuda.blockDim.x >> 1
    while width:
        cuda.syncthreads()
        other = favourites[thread + width] if thread < width else -1
        if other >= 0 and (favourite < 0 or splits_before(rules, tree.splits, other, favourite)):
            favourites[thread] = favourite = other
        width >>= 1
    cuda.syncthreads()

    if thread == 0:
        if favourite >= 0:
            _split(tree, work, features, favourite, counters)
        state.n_parents, state.n_chunks = counters[_PARENTS] >> _SHIFT, counters[_PARENTS] & (1 << _SHIFT) - 1
        state.n_jobs, state.n_job_rows = counters[_JOBS] >> _SHIFT, counters[_JOBS] & (1 << _SHIFT) - 1
        state.n_nodes, state.n_slots = state.n_nodes + 2 * counters[_SPLITS], state.n_slots + state.n_jobs
        state.n_words = counters[_WORDS]
