"""The outer loop of boosting, the same on every device."""

import hashlib

import numpy as np

from skmlx._engines.boosting.cpu import CpuTrainer
from skmlx._engines.boosting.edges import SAMPLE_ROWS, find_edges, sample_rows
from skmlx._engines.boosting.export import NodeStatistics, export
from skmlx._engines.boosting.problem import Dataset, Derivatives, Problem, Trainer
from skmlx._engines.boosting.records import DIVERGED
from skmlx._engines.trees.store import TreeStore
from skmlx._runtime import devices


def _tree_key(seed: int, round_: int, output: int) -> int:
    return int.from_bytes(hashlib.blake2b(repr((seed, round_, output)).encode(), digest_size=7).digest())


class Boosting:
    """Bins the data, then adds rounds of trees on request. A tree depends on the seed and its round's number."""

    def __init__(self, dataset: Dataset, problem: Problem, seed: int, device: str = "cpu") -> None:
        self._problem, self._seed = problem, seed
        if problem.constraints.monotone[problem.n_categories >= 0].any():
            raise ValueError("Categorical features cannot have monotonic constraints.")
        X, rows, weights = dataset.X, dataset.rows, dataset.weights
        if dataset.y.shape[1] > SAMPLE_ROWS:
            sample = sample_rows(dataset.y.shape[1], SAMPLE_ROWS, seed)
            rows, weights = sample if rows is None else rows[sample], None if weights is None else weights[sample]
        if devices.is_device_array(X):
            X, rows = devices.to_host(X if rows is None else X[rows]), None
        weights = None if weights is None else devices.to_host(weights)
        self._edges = find_edges(
            X, rows, weights, problem.n_categories, problem.max_bins, problem.missing, problem.n_threads
        )
        self._trainer: Trainer
        if device == "cpu":
            self._trainer = CpuTrainer(dataset, self._edges, problem)
        else:
            from skmlx._engines.boosting.gpu.trainer import GpuTrainer

            self._trainer = GpuTrainer(dataset, self._edges, problem)
        self.training, self.watch = self._trainer.training, self._trainer.watch

    def add_round(self, round_: int, derivatives: Derivatives | None = None) -> None:
        keys = [_tree_key(self._seed, round_, output) for output in range(len(self._problem.loss_parameters))]
        self._trainer.grow_round(keys, derivatives)

    def model(self) -> tuple[TreeStore, NodeStatistics]:
        """The rounds so far."""
        store, statistics = export(
            self._trainer.trees(), self._trainer.features, self._edges, self._problem.settings.learning_rate
        )
        if not np.isfinite(store.values).all():
            raise ValueError(DIVERGED)
        return store, statistics
