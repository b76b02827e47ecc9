"""Rounds of boosting on this machine's cores."""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from skmlx._engines.boosting import partition
from skmlx._engines.boosting.binning import BinnedRows, Binner
from skmlx._engines.boosting.edges import Edges
from skmlx._engines.boosting.gradients import CHUNK, make_targets, total_loss, update_log_sums
from skmlx._engines.boosting.grower import Grower
from skmlx._engines.boosting.problem import Dataset, Derivatives, Problem
from skmlx._engines.boosting.records import GrownTree
from skmlx._engines.boosting.series import Order
from skmlx._engines.boosting.workspace import HISTOGRAM_BUDGET, n_slots
from skmlx._math.losses import SOFTMAX
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_chunks, run_tasks

_ROWS_PER_TASK = 4 * CHUNK
_CELLS_PER_BIN = 20  # work is counted in cells of the table; a bin is searched at every node
_CELLS_FOR_TWO_THREADS = 20_000  # four times as many for each doubling, since a team must wait at every phase
_MOST_CELLS_FOR_ONE_THREAD = 4_000_000
_CELLS_TO_POSTPONE = 4_000_000  # for each thread: about 10 ms, so that a progress bar still tells the truth


class BinnedDataset:
    def __init__(self, data: BinnedRows, dataset: Dataset, problem: Problem) -> None:
        self.data, self._problem, self._n_rows = data, problem, data.columns.shape[1]
        raw = np.empty((len(problem.loss_parameters), self._n_rows))
        raw[:] = dataset.raw
        self.targets = make_targets(dataset.y, dataset.weights, raw, problem.settings.loss_kind)
        self._total_weight = self._n_rows if dataset.weights is None else dataset.weights.sum()
        self.has_log_sums = False

    def raw(self) -> Array:
        return self.targets.raw.T

    def refresh_log_sums(self) -> None:
        if self._problem.settings.loss_kind == SOFTMAX and not self.has_log_sums:
            run_chunks(update_log_sums, self._n_rows, CHUNK, self._problem.n_threads, self.targets)
            self.has_log_sums = True

    def mean_loss(self) -> float:
        return operator.truediv(*self.loss_and_weight())

    def loss_and_weight(self) -> tuple[float, float]:
        self.refresh_log_sums()
        loss = self._problem.settings.loss_kind, np.array(self._problem.loss_parameters)
        totals = run_chunks(total_loss, self._n_rows, _ROWS_PER_TASK, self._problem.n_threads, *loss, self.targets)
        return sum(totals), self._total_weight * len(self.targets.y)

    def add_trees(self, trees: list[GrownTree]) -> None:
        """Whole rounds."""

        def add(start: int, stop: int) -> None:
            rows, scratch = np.arange(start, stop, dtype=np.uint32), np.empty(partition.SCRATCH_SIZE, np.uint32)
            for tree, raw in zip(trees, itertools.cycle(self.targets.raw)):
                partition.route(self.data, tree, self._problem.settings.learning_rate, raw, rows, scratch)

        run_chunks(add, self._n_rows, _ROWS_PER_TASK, self._problem.n_threads)
        self.has_log_sums = False


class TrainingRows(BinnedDataset):
    """Small trees are not grown until there is a series of them, or somebody looks at them or at the predictions."""

    def __init__(self, data: BinnedRows, dataset: Dataset, problem: Problem) -> None:
        super().__init__(data, dataset, problem)
        self._trees: list[GrownTree] = []
        self._postponed: list[Order] = []

        # A round's trees are independent. While each is small, a thread apiece beats a team on one at a time.
        cells_per_bin = min(_CELLS_PER_BIN, self._n_rows // 50)  # few rows make few nodes
        n_cells = data.columns.size + len(data.row_slots) + cells_per_bin * int(data.features["n_bins"].sum())
        team_size = min(problem.n_threads, 1 + math.isqrt(n_cells // _CELLS_FOR_TWO_THREADS))
        n_trees = len(problem.loss_parameters)
        n_growers = min(problem.n_threads, n_trees, 1 + n_trees * n_cells // (2 * _CELLS_FOR_TWO_THREADS))
        is_small = n_cells <= _MOST_CELLS_FOR_ONE_THREAD and 16 * 16 * n_slots(data) * n_growers <= HISTOGRAM_BUDGET
        if is_small and n_growers > 1 and n_trees / -(-n_trees // n_growers) >= 0.6 * team_size:
            team_size = 1
        else:
            n_growers = 1
        arguments = data, self.targets, problem.settings, problem.constraints
        self._growers = [Grower(*arguments, team_size, HISTOGRAM_BUDGET // n_growers) for _ in range(n_growers)]
        # With several outputs, a round must end before the next begins.
        self._most_postponed = _CELLS_TO_POSTPONE * team_size // (n_cells + 1) if n_trees == 1 else 0

    def order(self, keys: list[int], derivatives: Derivatives | None) -> None:
        self._postponed += map(Order, itertools.count(), keys, self._problem.loss_parameters)
        if derivatives or len(self._postponed) >= min(self._most_postponed, self._growers[0].most_trees):
            self._catch_up(derivatives)

    def _catch_up(self, derivatives: Derivatives | None = None) -> None:
        if not (orders := self._postponed):
            return
        self._postponed, n_growers = [], len(self._growers)
        size = 1 if derivatives else min(-(-len(orders) // n_growers), self._growers[0].most_trees)

        def grow(index: int, worker: int) -> list[GrownTree]:
            given = derivatives and (derivatives[0][index], derivatives[1][index])
            return self._growers[worker].grow(orders[index * size : (index + 1) * size], given)

        self.refresh_log_sums()
        self._trees += itertools.chain(*run_tasks(grow, -(-len(orders) // size), n_growers))
        self.has_log_sums = False

    def trees(self) -> list[GrownTree]:
        self._catch_up()
        return self._trees

    def raw(self) -> Array:
        self._catch_up()
        return super().raw()

    def loss_and_weight(self) -> tuple[float, float]:
        self._catch_up()
        return super().loss_and_weight()


class CpuTrainer:
    def __init__(self, dataset: Dataset, edges: Edges, problem: Problem, keep: Callable[..., Any]) -> None:
        self._binner = Binner(edges, problem.constraints.monotone, problem.missing, problem.n_threads)
        self._problem, self.features = problem, self._binner.features
        conditions = *edges, dataset.rows, problem.constraints.monotone, problem.missing
        data = keep("bins", lambda: self._binner.bin(dataset.X, dataset.rows), *conditions)
        self.training = TrainingRows(data, dataset, problem)
        self._watched: list[BinnedDataset] = []

    def watch(self, dataset: Dataset) -> BinnedDataset:
        data = self._binner.bin(dataset.X, dataset.rows, for_training=False)
        self._watched.append(BinnedDataset(data, dataset, self._problem))
        return self._watched[-1]

    def grow_round(self, keys: list[int], derivatives: Derivatives | None) -> None:
        self.training.order(keys, derivatives)
        for watched in self._watched:
            watched.add_trees(self.trees()[-len(keys) :])

    def trees(self) -> list[GrownTree]:
        return self.training.trees()
