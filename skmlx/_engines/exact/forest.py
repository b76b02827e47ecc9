"""Grow the trees of a forest, each on its own bootstrap sample, and predict the rows that they left out."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skmlx._engines.exact.grove import Grove
from skmlx._engines.exact.grower import Grower
from skmlx._engines.trees.predict import Predictor
from skmlx._engines.trees.store import TreeStore
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_tasks

_ROWS_A_HARVEST = 2**12
_ROWS_WORTH_A_THREAD = 100
_LEAVES_A_BATCH = 2**23


class Bootstrap:
    """Draws `n_draws` of `n_rows` rows by weight. A seed draws the rows that it does in scikit-learn, so tools that
    work out a tree's sample from its `random_state` stay right. Each thread needs its own.
    """

    def __init__(self, n_rows: int, n_draws: int, weights: Array | None) -> None:
        self._n_rows, self._n_draws, self._stream = n_rows, n_draws, np.random.RandomState(0)
        self._below = None
        if weights is not None:
            self._below = np.cumsum(weights / weights.sum())
            self._below /= self._below[-1]

    def rows(self, seed: int, in_order: bool = True) -> Array:
        self._stream.seed(seed)
        if self._below is None:
            return self._stream.randint(0, self._n_rows, self._n_draws)
        points = self._stream.random_sample(self._n_draws)
        return self._below.searchsorted(points if in_order else np.sort(points), "right")  # sorted is much faster

    def counts(self, seed: int) -> Array:
        return np.bincount(self.rows(seed, in_order=False), minlength=self._n_rows).astype(np.float64)


class Nursery:
    """Grows trees on several threads. `new_weigher()` gives a function from a seed to that tree's row weights."""

    def __init__(
        self,
        new_grower: Callable[[], Grower],
        new_weigher: Callable[[], Callable[[int], Array]],
        targets: Array,
        n_threads: int,
    ) -> None:
        self._new_grower, self._new_weigher, self._targets = new_grower, new_weigher, targets
        self._n_threads = n_threads if targets.shape[1] >= _ROWS_WORTH_A_THREAD else 1
        self._tools: dict[int, tuple[Grower, Callable[[int], Array]]] = {}
        # Small trees are harvested several at a time. The number is fixed, so the threads leave no trace in the model.
        self._batch = min(1 + _ROWS_A_HARVEST // targets.shape[1], 25)

    @property
    def round_size(self) -> int:
        """The fewest trees that keep every thread busy."""
        return self._batch * self._n_threads

    def grow(self, seeds: Array) -> list[Grove]:
        def task(index: int, worker: int) -> Grove:
            if worker not in self._tools:
                self._tools[worker] = self._new_grower(), self._new_weigher()
            grower, weigh = self._tools[worker]
            for seed in seeds[index * self._batch : (index + 1) * self._batch].tolist():
                grower.grow(self._targets, weigh(seed), seed)
            return grower.harvest(keep_splits=False)

        return run_tasks(task, -(-len(seeds) // self._batch), self._n_threads)


def leaves_by_tree(predictor: Predictor, X: Any, n_trees: int, n_threads: int) -> Iterator[Array]:
    """The leaves that the rows of `X` reach in each tree, without holding them all at once."""
    batch = max(_LEAVES_A_BATCH // X.shape[0], 1)
    for first in range(0, n_trees, batch):
        yield from predictor.apply(X, range(first, min(first + batch, n_trees)), n_threads).T


def out_of_bag_sums(
    store: TreeStore, predictor: Predictor, X: Any, bootstrap: Bootstrap, seeds: Array, n_threads: int
) -> tuple[Array, Array]:
    """For each row, the sum of the values of the trees that did not draw it, and their number."""
    sums, counts = np.zeros((X.shape[0], store.values.shape[1])), np.zeros(X.shape[0], np.int64)
    for tree, leaves in enumerate(leaves_by_tree(predictor, X, store.n_trees, n_threads)):
        is_out = bootstrap.counts(seeds[tree]) == 0
        values = store.values.take(store.child[store.tree_start[tree] :].take(leaves), axis=0)
        values *= is_out[:, None]
        sums += values
        counts += is_out
    return sums, counts
