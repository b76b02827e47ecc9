"""The outer loop of boosting, the same on every device and on a cluster."""

import hashlib
from typing import Any

import numpy as np

from skmlx._engines.boosting.cpu import CpuTrainer
from skmlx._engines.boosting.edges import SAMPLE_ROWS, find_edges, sample_rows
from skmlx._engines.boosting.export import NodeStatistics, export
from skmlx._engines.boosting.problem import Dataset, Derivatives, Problem, Trainer, count_rows
from skmlx._engines.boosting.records import DIVERGED
from skmlx._engines.trees.store import TreeStore
from skmlx._runtime import devices
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import Remote, collect, gather, split_positions


def _tree_key(seed: int, round_: int, output: int) -> int:
    return int.from_bytes(hashlib.blake2b(repr((seed, round_, output)).encode(), digest_size=7).digest())


def _rows_and_weights(dataset: Dataset, chosen: Array) -> tuple[Array, Array | None]:
    rows, weights = dataset.rows, dataset.weights
    return chosen if rows is None else rows[chosen], None if weights is None else weights[chosen]


def _sample(dataset: Dataset | Remote, seed: int) -> tuple[Any, Array | None, Array | None]:
    """For the bins' edges: a table on the host, which of its rows count, and their weights."""
    if isinstance(dataset, Remote):
        sizes = collect(count_rows, dataset)
        chosen = split_positions(sample_rows(sum(sizes), SAMPLE_ROWS, seed), sizes)
        X = gather(lambda own, chosen: own.X[_rows_and_weights(own, chosen)[0]], dataset, chosen)
        return X, None, gather(lambda own, chosen: _rows_and_weights(own, chosen)[1], dataset, chosen)
    X, rows, weights = dataset.X, dataset.rows, dataset.weights
    if count_rows(dataset) > SAMPLE_ROWS:
        rows, weights = _rows_and_weights(dataset, sample_rows(count_rows(dataset), SAMPLE_ROWS, seed))
    if devices.is_device_array(X):
        X, rows = devices.to_host(X if rows is None else X[rows]), None
    return X, rows, None if weights is None else devices.to_host(weights)


class Boosting:
    """Bins the data, then adds rounds of trees on request. A tree depends on the seed and its round's number."""

    def __init__(self, dataset: Dataset | Remote, problem: Problem, seed: int, device: str = "cpu") -> None:
        self._problem, self._seed = problem, seed
        if problem.constraints.monotone[problem.n_categories >= 0].any():
            raise ValueError("Categorical features cannot have monotonic constraints.")
        X, rows, weights = _sample(dataset, seed)
        self._edges = find_edges(
            X, rows, weights, problem.n_categories, problem.max_bins, problem.missing, problem.n_threads
        )
        self._trainer: Trainer
        if isinstance(dataset, Remote):
            from skmlx._engines.boosting.cluster import ClusterTrainer

            self._trainer = ClusterTrainer(dataset, self._edges, problem, X)
        elif device == "cpu":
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
