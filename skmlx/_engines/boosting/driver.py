"""The outer loop of boosting, the same on every device and on a cluster."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from skmlx._engines.boosting.cpu import CpuTrainer
from skmlx._engines.boosting.edges import SAMPLE_ROWS, find_edges, sample_rows
from skmlx._engines.boosting.export import NodeStatistics, export
from skmlx._engines.boosting.problem import Dataset, Derivatives, Problem, Trainer, Watched, count_rows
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


def _afresh(name: str, build: Callable[[], Any], *conditions: Any) -> Any:
    return build()


class Boosting:
    """Bins the data, then adds rounds of trees on request. A tree depends on the seed and its round's number.

    `keep(name, build, *conditions)` may return what it built for an earlier fit on this X under equal conditions.
    """

    def __init__(
        self,
        dataset: Dataset | Remote,
        problem: Problem,
        seed: int,
        device: str = "cpu",
        keep: Callable[..., Any] = _afresh,
    ) -> None:
        self._problem, self._seed = problem, seed
        if problem.constraints.monotone[problem.n_categories >= 0].any():
            raise ValueError("Categorical features cannot have monotonic constraints.")
        X, rows, weights = _sample(dataset, seed)
        how = rows, weights, problem.n_categories, problem.max_bins, problem.missing
        keep = _afresh if isinstance(dataset, Remote) or devices.is_device_array(dataset.X) else keep  # X is a sample
        self._edges = keep("edges", lambda: find_edges(X, *how, problem.n_threads), *how)
        self._trainer: Trainer
        if isinstance(dataset, Remote):
            from skmlx._engines.boosting.cluster import ClusterTrainer

            self._trainer = ClusterTrainer(dataset, self._edges, problem, X)
        elif device == "cpu":
            self._trainer = CpuTrainer(dataset, self._edges, problem, keep)
        else:
            from skmlx._engines.boosting.gpu.trainer import GpuTrainer

            self._trainer = GpuTrainer(dataset, self._edges, problem)
        self.training: Watched = self._trainer.training
        self.watch: Callable[[Any], Watched] = self._trainer.watch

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
