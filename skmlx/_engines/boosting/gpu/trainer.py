"""Rounds of boosting on a CUDA card. A tree is a fixed sequence of launches, replayed as graphs."""

from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.boosting.binning import MAX_BYTE_BINS, byte_features
from skmlx._engines.boosting.edges import Edges
from skmlx._engines.boosting.formulas import samples_features, splits_every_node
from skmlx._engines.boosting.gpu import histograms, partition, planner, rows, splits
from skmlx._engines.boosting.gpu.memory import JOB, PARENT, PARTITION_CHUNK, STATE, Bins, Tree, Work
from skmlx._engines.boosting.gradients import Targets
from skmlx._engines.boosting.lanes import BYTE_STRIDE
from skmlx._engines.boosting.problem import Dataset, Derivatives, Problem
from skmlx._engines.boosting.records import DIVERGED, NODE, RULES, SPLIT, Constraints, GrownTree
from skmlx._engines.boosting.workspace import max_leaves, most_histograms
from skmlx._math.indices import padded
from skmlx._math.losses import ABSOLUTE, PINBALL, SOFTMAX
from skmlx._runtime.cuda import DeviceArray, Records, Replay, arrays, blocks, card, require_memory, threads, to_device
from skmlx._runtime.devices import is_device_array, to_host
from skmlx._runtime.jit import Array

_BATCH_BYTES = 2**28
_MOST_LEAVES = 2**16


def _over_rows(kernel: Any, n_rows: int) -> Any:
    return kernel[blocks(n_rows, threads(rows.THREADS)), threads(rows.THREADS)]


def _floats(array: Any) -> DeviceArray:
    return arrays().ascontiguousarray(to_device(array), np.float64)  # narrow types travel as they are


class GpuDataset:
    def __init__(self, dataset: Dataset, edges: Edges, features: Records, problem: Problem, for_training: bool) -> None:
        if sparse.issparse(dataset.X):
            raise TypeError("The GPU boosts on dense input only. Use X.toarray(), or device='cpu'.")
        xp, n_rows, n_features, n_outputs = (
            arrays(),
            dataset.y.shape[1],
            dataset.X.shape[1],
            len(problem.loss_parameters),
        )
        self._problem, self.n_rows, group = problem, n_rows, 8 * histograms.words_per_group(n_features)
        row_bytes = padded(n_features, group)
        require_memory(
            n_rows * (row_bytes + (n_features + 28) * for_training + 16 * n_outputs + 16)
            + min(_BATCH_BYTES, dataset.X.nbytes),
            f"Boosting on {n_rows:,} rows of {n_features:,} features",
        )
        self.bins = Bins(
            features,
            xp.zeros((n_rows, row_bytes // 8), np.int64),
            xp.empty((n_features, n_rows * for_training), np.uint8),
        )
        self._assign_bins(dataset, edges)
        raw = xp.empty((n_outputs, n_rows))
        raw[:] = to_device(dataset.raw)
        weights = xp.empty(0) if dataset.weights is None else _floats(dataset.weights)
        log_sums = xp.empty(n_rows if problem.settings.loss_kind == SOFTMAX else 0)
        self.targets = Targets(_floats(dataset.y), weights, raw, log_sums)
        self._total_weight = n_rows if dataset.weights is None else dataset.weights.sum()
        self._parameters = to_device(np.array(problem.loss_parameters))

    def _assign_bins(self, dataset: Dataset, edges: Edges) -> None:
        X, chosen = dataset.X, dataset.rows
        tables = to_device(edges.values), to_device(edges.start), float(X.dtype.type(self._problem.missing))
        in_place = is_device_array(X) and chosen is None
        n_batch_rows = self.n_rows if in_place else max(1, _BATCH_BYTES // (X.shape[1] * X.itemsize))
        for start in range(0, self.n_rows, n_batch_rows):
            batch = slice(start, start + n_batch_rows)
            values = to_device(X[batch if chosen is None else chosen[batch]], self._problem.n_threads)
            _over_rows(rows.assign_bins, len(values))(values, start, *tables, self.bins)

    def raw(self) -> Array:
        return to_host(self.targets.raw).T

    def refresh_log_sums(self) -> None:
        if len(self.targets.log_sums):
            _over_rows(rows.update_log_sums, self.n_rows)(self.targets)

    def mean_loss(self) -> float:
        self.refresh_log_sums()
        totals = arrays().zeros(blocks(self.n_rows, threads(rows.THREADS)))  # one for each block, to add in order
        _over_rows(rows.add_losses, self.n_rows)(
            self._problem.settings.loss_kind, self._parameters, self.targets, totals
        )
        return float(to_host(totals).sum()) / (self._total_weight * len(self.targets.y))


def _check_support(edges: Edges, problem: Problem, n_leaves: int) -> None:
    if problem.settings.loss_kind in (ABSOLUTE, PINBALL):
        lacks = "the absolute and quantile losses. Use another loss"
    elif edges.n_bins.max() > MAX_BYTE_BINS:
        lacks = (
            f"features with more than {MAX_BYTE_BINS} bins or categories, and feature {edges.n_bins.argmax()} has "
            f"{edges.n_bins.max()}. Lower max_bin or merge rare categories"
        )
    elif n_leaves > _MOST_LEAVES:
        lacks = f"trees that may have more than {_MOST_LEAVES:,} leaves. Limit their depth or their leaves"
    else:
        return
    raise ValueError(f"The GPU path lacks {lacks}, or set device='cpu'.")


class GpuTrainer:
    def __init__(self, dataset: Dataset, edges: Edges, problem: Problem) -> None:
        settings, n_rows, n_features, xp = problem.settings, dataset.y.shape[1], dataset.X.shape[1], arrays()
        self._edges, self._problem, self._n_leaves = edges, problem, max_leaves(settings, n_rows)
        _check_support(edges, problem, self._n_leaves)
        self.features = byte_features(edges, problem.constraints.monotone)
        self._features = Records.of(self.features)
        self.training = GpuDataset(dataset, edges, self._features, problem, for_training=True)
        self._datasets = [self.training]

        by_level = splits_every_node(settings)
        self._n_steps = min(self._n_leaves - 1, settings.max_depth) if by_level else self._n_leaves - 1
        n_slots = most_histograms(settings, n_rows)
        self._n_jobs = n_jobs = max(1, n_slots // 2) if by_level else 1
        require_memory(
            n_features * (16 * BYTE_STRIDE * n_slots + 2 * n_jobs * (SPLIT.itemsize + 10)),
            f"Growing trees of {self._n_leaves:,} leaves on {n_features:,} features",
        )
        self._work = Work(
            pairs=xp.empty((n_rows, 2), np.int64),
            rows=xp.empty((3, n_rows), np.uint32),
            float_totals=xp.zeros(2),
            totals=xp.zeros(3, np.int64),
            histograms=xp.empty((n_slots, 2 * BYTE_STRIDE * n_features), np.int64),
            jobs=Records.zeros(n_jobs, JOB),
            parents=Records.zeros(n_jobs, PARENT),
            cursors=xp.zeros((n_jobs, 2), np.int64),
            outcomes=Records.zeros(2 * n_jobs * n_features, SPLIT),
            allowed=xp.ones((2 * n_jobs, n_features), np.uint8),
        )
        self._work.rows[0] = xp.arange(n_rows, dtype=np.uint32)
        self._sampling = (
            Constraints(*map(to_device, problem.constraints)),
            xp.ones(n_features, np.uint8),
            xp.ones((2 * n_jobs, n_features), np.uint8),
            xp.empty((2 * n_jobs, n_features), np.int64),
        )
        self._routes = xp.empty(2 * self._n_leaves, np.int64), xp.empty(16 * self._n_leaves, np.uint32)

        n_words = 8 * edges.categorical.any()  # of bits, for each node
        node_bytes = np.array([NODE.itemsize, SPLIT.itemsize, 4 * n_words])
        self._cuts = np.cumsum([*(2 * self._n_leaves * node_bytes), RULES.itemsize, STATE.itemsize]) // 8
        self._buffer = xp.zeros(int(self._cuts[-1]), np.int64)
        nodes, found, bits, rules, state = xp.split(self._buffer, self._cuts[:-1].tolist())
        rules[:] = to_device(settings.as_rules(n_rows).view(np.int64))
        self._tree = Tree(
            Records(nodes, NODE),
            Records(found, SPLIT),
            bits.view(np.uint32),
            Records(rules, RULES),
            Records(state, STATE),
        )
        self._start, self._step, self._finish = (
            Replay(self._launch_start),
            Replay(self._launch_step),
            Replay(self._launch_finish),
        )
        self._saved: list[DeviceArray] = []
        self._trees: list[GrownTree] = []

    def watch(self, dataset: Dataset) -> GpuDataset:
        self._datasets.append(GpuDataset(dataset, self._edges, self._features, self._problem, for_training=False))
        self._finish = Replay(self._launch_finish)
        return self._datasets[-1]

    def _launch_start(self) -> None:
        tree, work, n_rows = self._tree, self._work, self.training.n_rows
        work.histograms.fill(0)
        _over_rows(rows.compute_derivatives, n_rows)(tree, work, self.training.targets)
        rows.set_units[1, 1](tree, work)
        _over_rows(rows.quantise_derivatives, n_rows)(tree, work)
        if self._problem.settings.row_share < 1:
            _over_rows(rows.list_sampled_rows, n_rows // rows.ROWS_PER_LISTER)(tree, work)
        planner.start_tree[1, 1](tree, work)

    def _launch_step(self) -> None:
        tree, work, bins, n_features = self._tree, self._work, self.training.bins, len(self.features)
        if samples_features(self._problem.settings):
            planner.sample_features[blocks(2 * self._n_jobs, 1, 32), 1](tree, work, bins.features, *self._sampling)
        n_columns = histograms.n_columns()
        build = histograms.build[
            card().n_processors, threads(histograms.THREADS), n_columns * histograms.BYTES_PER_COLUMN
        ]
        build(tree, work, bins, n_columns, histograms.words_per_group(n_features))
        splits.search[blocks(2 * self._n_jobs * n_features, 1, 16), threads(splits.THREADS)](tree, work, bins.features)
        planner.plan[1, threads(planner.THREADS)](tree, work, bins.features)
        n_blocks = blocks(self.training.n_rows + self._n_jobs * PARTITION_CHUNK, PARTITION_CHUNK, 4)
        partition.partition[n_blocks, threads(partition.THREADS)](tree, work, bins)

    def _launch_finish(self) -> None:
        _over_rows(rows.tabulate_routes, 16 * self._n_leaves)(self._tree, self._features, *self._routes)
        for dataset in self._datasets:
            row_bytes = dataset.bins.words.view(np.uint8)
            _over_rows(rows.add_tree, dataset.n_rows)(self._tree, *self._routes, row_bytes, dataset.targets.raw)

    def grow_round(self, keys: list[int], derivatives: Derivatives | None) -> None:
        self.training.refresh_log_sums()
        for output, key in enumerate(keys):
            if derivatives is not None:
                given = np.stack([derivatives[0][output], derivatives[1][output]], axis=1, dtype=np.float64)
                self._work.pairs[:] = to_device(given.view(np.int64))
            rows.name_tree[1, 1](self._tree.rules, output, key, self._problem.loss_parameters[output])
            self._start()
            for _ in range(self._n_steps):
                self._step()
            self._finish()
            self._saved.append(self._buffer.copy())
        # Fetching waits for the card, which also keeps the queue short enough for Ctrl-C to be prompt.
        if len(self._saved) * max(self._buffer.nbytes, self.training.bins.words.nbytes // 64) > _BATCH_BYTES:
            self.trees()

    def trees(self) -> list[GrownTree]:
        for buffer in to_host(arrays().stack(self._saved)) if self._saved else []:
            nodes, found, bits, rules, state = np.split(buffer, self._cuts[:-1])
            state = state.view(STATE)[0]
            if state["overflowed"]:
                raise ValueError(DIVERGED)
            n_nodes = state["n_nodes"]
            tree = (
                nodes.view(NODE)[:n_nodes],
                found.view(SPLIT)[:n_nodes],
                bits.view(np.uint32)[: state["n_words"]],
                rules.view(RULES),
            )
            self._trees.append(GrownTree(*tree).copy())
        self._saved.clear()
        return self._trees
