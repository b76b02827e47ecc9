"""The best split of each feature at each of a step's nodes. A block takes one such pair, and a thread some bins."""

import numpy as np

from skmlx._engines.boosting.formulas import (
    ABSENT,
    beats,
    can_split,
    categories_to_try,
    category_key,
    split_rank,
    split_score,
)
from skmlx._engines.boosting.gpu.memory import Tree, Work
from skmlx._engines.boosting.records import Record
from skmlx._runtime.cuda import DeviceArray, cuda, device_function, kernel

THREADS = 64


@device_function
def _sort_categories(
    rules: Record, node: Record, n_slots: int, bins: DeviceArray, keys: DeviceArray, sums: DeviceArray
) -> int:
    """Write the keys (in `keys[1]`) and sums of the categories that take part, in order, and return their number."""
    for i in range(cuda.threadIdx.x, n_slots, cuda.blockDim.x):
        keys[0, i] = category_key(rules, node, bins[2 * i], bins[2 * i + 1], i)
    cuda.syncthreads()
    n_present = 0
    for other in range(n_slots):
        n_present += keys[0, other] != ABSENT
    for i in range(cuda.threadIdx.x, n_slots, cuda.blockDim.x):
        place = n_present - n_slots
        for other in range(n_slots):
            place += keys[0, other] < keys[0, i]
        if keys[0, i] != ABSENT:
            keys[1, place], sums[0, place], sums[1, place] = keys[0, i], bins[2 * i], bins[2 * i + 1]
    return n_present


@kernel(max_threads=THREADS)
def search(tree: Tree, work: Work, features: DeviceArray) -> None:
    rules, thread, n_features = tree.rules[0], cuda.threadIdx.x, len(features)
    keys = cuda.shared.array((2, 256), np.int64)
    sums = cuda.shared.array((2, 256), np.int64)
    run_sums = cuda.shared.array((2, THREADS), np.int64)
    ranks = cuda.shared.array(THREADS, np.int64)
    scores = cuda.shared.array(THREADS, np.float64)
    for item in range(cuda.blockIdx.x, 2 * tree.state[0].n_jobs * n_features, cuda.gridDim.x):
        place, position = item // n_features, item % n_features
        job, feature, outcome = work.jobs[place >> 1], features[position], work.outcomes[item]
        if place & 1 and job.derived < 0:
            continue
        node, n_bins = tree.nodes[job.derived if place & 1 else job.built], feature.n_bins
        bins = work.histograms[node.slot, 2 * feature.first_slot :]
        for i in range(thread, 2 * n_bins + 2 if place & 1 else 0, cuda.blockDim.x):
            bins[i] -= work.histograms[tree.nodes[job.built].slot, 2 * feature.first_slot + i]
        cuda.syncthreads()
        if not (can_split(rules, node) and work.allowed[place, position]):
            if thread == 0:
                outcome.score = -np.inf
            continue

        n_items = _sort_categories(rules, node, n_bins + 1, bins, keys, sums) if feature.categorical else n_bins
        for i in range(thread, 0 if feature.categorical else n_bins, cuda.blockDim.x):
            sums[0, i], sums[1, i] = bins[2 * i], bins[2 * i + 1]
        cuda.syncthreads()
        run = (n_items + cuda.blockDim.x - 1) // cuda.blockDim.x
        start, stop, gradient, mass = thread * run, min((thread + 1) * run, n_items), 0, 0
        for i in range(start, stop):
            gradient, mass = gradient + sums[0, i], mass + sums[1, i]
        run_sums[0, thread], run_sums[1, thread] = gradient, mass
        cuda.syncthreads()
        gradient = mass = total_gradient = total_mass = 0
        for other in range(cuda.blockDim.x):
            if other == thread:
                gradient, mass = total_gradient, total_mass
            total_gradient, total_mass = total_gradient + run_sums[0, other], total_mass + run_sums[1, other]

        # After each item there are two splits to try. For numbers: missing values right, and left. For
        # categories: those so far go left, and those after do.
        one_hot = feature.categorical and n_bins < rules.one_hot_below
        best_score, best_rank, best_item, best_scan, best_gradient, best_mass = -np.inf, 2**62 + thread, 0, 0, 0, 0
        for i in range(start, stop):
            gradient, mass = gradient + sums[0, i], mass + sums[1, i]
            for scan in range(2):
                step, left_gradient, left_mass, is_tried = i, gradient, mass, sums[1, i] != 0
                if one_hot:
                    left_gradient, left_mass, is_tried = sums[0, i], sums[1, i], scan == 0
                elif feature.categorical:
                    if scan:
                        step, left_gradient, left_mass = n_items - 2 - i, total_gradient - gradient, total_mass - mass
                    is_tried = 0 <= step < categories_to_try(rules, n_items, scan)
                elif scan:
                    left_gradient, left_mass = gradient + bins[2 * n_bins], mass + bins[2 * n_bins + 1]
                    is_tried = is_tried and left_mass != mass
                if is_tried:
                    score, rank = (
                        split_score(rules, node, feature.monotone, left_gradient, left_mass),
                        split_rank(feature, scan, step),
                    )
                    if beats(score, rank, best_score, best_rank):
                        best_score, best_rank, best_item, best_scan = score, rank, i, scan
                        best_gradient, best_mass = left_gradient, left_mass
        scores[thread], ranks[thread] = best_score, best_rank
        cuda.syncthreads()
        n_better = 0
        for other in range(cuda.blockDim.x):
            n_better += beats(scores[other], ranks[other], best_score, best_rank)
        if n_better == 0:
            outcome.score, outcome.rank, outcome.feature = best_score, best_rank, position
            outcome.left_gradient, outcome.left_mass = best_gradient, best_mass
            outcome.bin, outcome.missing_right = best_item, 1 - best_scan
            if feature.categorical and best_score > -np.inf:
                outcome.low_key = keys[1, best_item if one_hot else (best_item + 1) * best_scan]
                outcome.high_key = keys[1, n_items - 1 if best_scan else best_item]
