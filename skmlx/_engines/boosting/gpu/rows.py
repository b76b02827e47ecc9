"""Kernels with a thread for each row: binning, derivatives, predictions and losses."""

import numpy as np

from skmlx._engines.boosting.formulas import choose_units, goes_right, is_sampled, quantise, row_derivatives, weighted
from skmlx._engines.boosting.gpu.memory import Bins, Tree, Work
from skmlx._engines.boosting.gradients import Targets
from skmlx._engines.boosting.records import GIVEN
from skmlx._math.elementary import bits_of, exp, float_from, log
from skmlx._math.losses import SOFTMAX, loss_value
from skmlx._runtime.cuda import DeviceArray, cuda, device_function, kernel

THREADS = 256
ROWS_PER_LISTER = 32


@device_function
def _add_over_block(value: float, shared: DeviceArray, totals: DeviceArray, index: int) -> None:
    """One atomic addition for the whole block. Every thread must call this."""
    shared[cuda.threadIdx.x] = value
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        for i in range(1, cuda.blockDim.x):
            value += shared[i]
        cuda.atomic.add(totals, index, value)
    cuda.syncthreads()


@kernel
def assign_bins(
    X: DeviceArray, first_row: int, edges: DeviceArray, edge_start: DeviceArray, missing: float, bins: Bins
) -> None:
    for i in range(cuda.grid(1), X.shape[0], cuda.gridsize(1)):
        word = np.int64(0)
        for j in range(X.shape[1]):
            x, start, n_edges = np.float64(X[i, j]), edge_start[j], edge_start[j + 1] - edge_start[j]
            bin_, n_candidates = 0, n_edges + 1
            while n_candidates > 1:
                half = n_candidates >> 1
                bin_ += half if edges[np.uint32(start + bin_ + half - 1)] < x else 0
                n_candidates -= half
            if x != x or (x == missing and not bins.features[j].categorical):
                bin_ = n_edges + 1
            if bins.columns.shape[1]:
                bins.columns[j, first_row + i] = bin_
            word = (word if j & 7 else 0) | np.int64(bin_) << 8 * (j & 7)
            if j & 7 == 7 or j == X.shape[1] - 1:
                bins.words[first_row + i, j >> 3] = word


@kernel
def update_log_sums(targets: Targets) -> None:
    for row in range(cuda.grid(1), len(targets.log_sums), cuda.gridsize(1)):
        top, total = -np.inf, 0.0
        for k in range(len(targets.raw)):
            top = max(top, targets.raw[k, row])
        for k in range(len(targets.raw)):
            total += exp(targets.raw[k, row] - top)
        targets.log_sums[row] = top + log(total)


@kernel
def name_tree(rules: DeviceArray, output: int, key: int, loss_parameter: float) -> None:
    """Everything that changes from tree to tree, so that the other launches can be replayed."""
    rules[0].output, rules[0].key, rules[0].loss_parameter = output, key, loss_parameter


@kernel
def compute_derivatives(tree: Tree, work: Work, targets: Targets) -> None:
    rules, shared = tree.rules[0], cuda.shared.array(THREADS, np.float64)
    kind, parameter, output, total_gradient, total_hessian = (
        rules.loss_kind,
        rules.loss_parameter,
        rules.output,
        0.0,
        0.0,
    )
    for row in range(cuda.grid(1), len(work.pairs), cuda.gridsize(1)):
        y, log_sum = targets.y[0 if kind == SOFTMAX else output, row], targets.log_sums[row] if kind == SOFTMAX else 0.0
        if kind == GIVEN:
            gradient, hessian = float_from(work.pairs[row, 0]), float_from(work.pairs[row, 1])
        else:
            gradient, hessian = row_derivatives(kind, parameter, y, targets.raw[output, row], output, log_sum)
        weight = (targets.weights[row] if len(targets.weights) else 1.0) * (rules.positive_weight if y == 1 else 1.0)
        gradient, hessian = weighted(gradient, hessian, weight, rules.hessian_factor)
        work.pairs[row, 0], work.pairs[row, 1] = bits_of(gradient), bits_of(hessian)
        total_gradient += abs(gradient)
        total_hessian += hessian
    _add_over_block(total_gradient, shared, work.float_totals, 0)
    _add_over_block(total_hessian, shared, work.float_totals, 1)


@kernel
def set_units(tree: Tree, work: Work) -> None:
    tree.state[0].overflowed |= not choose_units(tree.rules[0], work.float_totals[0], work.float_totals[1])


@kernel
def quantise_derivatives(tree: Tree, work: Work) -> None:
    rules, shared = tree.rules[0], cuda.shared.array(THREADS, np.int64)
    per_gradient, per_hessian, total_gradient, total_mass = 1 / rules.gradient_unit, 1 / rules.hessian_unit, 0, 0
    for row in range(cuda.grid(1), len(work.pairs), cuda.gridsize(1)):
        gradient, hessian = float_from(work.pairs[row, 0]) * per_gradient, float_from(work.pairs[row, 1]) * per_hessian
        if tree.state[0].overflowed:  # the host will raise; until then, keep the counts that index rows sound
            gradient = hessian = 0.0
        whole_gradient, mass = quantise(gradient, hessian, rules.count_bits)
        work.pairs[row, 0], work.pairs[row, 1] = whole_gradient, mass
        if rules.row_share >= 1 or is_sampled(rules.key, rules.row_share, row):
            total_gradient += whole_gradient
            total_mass += mass
    _add_over_block(total_gradient, shared, work.totals, 0)
    _add_over_block(total_mass, shared, work.totals, 1)


@kernel
def list_sampled_rows(tree: Tree, work: Work) -> None:
    key, share, n_rows = tree.rules[0].key, tree.rules[0].row_share, len(work.pairs)
    for start in range(cuda.grid(1) * ROWS_PER_LISTER, n_rows, cuda.gridsize(1) * ROWS_PER_LISTER):
        stop, n_sampled = min(start + ROWS_PER_LISTER, n_rows), 0
        for row in range(start, stop):
            n_sampled += is_sampled(key, share, row)
        place = cuda.atomic.add(work.totals, 2, n_sampled)
        for row in range(start, stop):
            if is_sampled(key, share, row):
                work.rows[0, place] = row
                place += 1


@kernel
def tabulate_routes(tree: Tree, features: DeviceArray, links: DeviceArray, sides: DeviceArray) -> None:
    """For each split: its left child and feature in `links`, and a bit for each bin in 8 words of `sides`."""
    for i in range(cuda.grid(1), 8 * tree.state[0].n_nodes, cuda.gridsize(1)):
        left, split, word = tree.nodes[i >> 3].left, tree.splits[i >> 3], 0
        if left:
            feature = features[split.feature]
            for bin_ in range(32 * (i & 7), min(32 * (i & 7) + 32, feature.n_bins + 1)):
                word |= int(goes_right(split, feature, tree.bits, bin_)) << (bin_ & 31)
        sides[i] = word
        if i & 7 == 0:
            links[i >> 3] = left << 32 | split.feature if left else 0


@kernel
def add_tree(tree: Tree, links: DeviceArray, sides: DeviceArray, row_bytes: DeviceArray, raw: DeviceArray) -> None:
    output, learning_rate = tree.rules[0].output, tree.rules[0].learning_rate
    for row in range(cuda.grid(1), len(row_bytes), cuda.gridsize(1)):
        node, link = np.uint32(0), links[0]
        while link:
            bin_ = np.uint32(row_bytes[row, np.uint32(link & 0xFFFFFFFF)])
            node = np.uint32((link >> 32) + np.int64(sides[np.uint32(8 * node + (bin_ >> 5))] >> (bin_ & 31) & 1))
            link = links[node]
        # The detour through the bits keeps the product from fusing with the sum, which the predictor does not do.
        raw[output, row] += float_from(bits_of(tree.nodes[node].weight * learning_rate) | link)


@kernel
def add_losses(kind: int, parameters: DeviceArray, targets: Targets, totals: DeviceArray) -> None:
    total = 0.0
    for row in range(cuda.grid(1), targets.raw.shape[1], cuda.gridsize(1)):
        weight = targets.weights[row] if len(targets.weights) else 1.0
        if kind == SOFTMAX:
            total += weight * (targets.log_sums[row] - targets.raw[int(targets.y[0, row]), row])
        for k in range(0 if kind == SOFTMAX else len(targets.y)):
            total += weight * loss_value(kind, parameters[k], targets.y[k, row], targets.raw[k, row])
    _add_over_block(total, cuda.shared.array(THREADS, np.float64), totals, cuda.blockIdx.x)
