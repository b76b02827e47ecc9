"""Grow the trees of a forest, each on its own sample, and predict the rows that they left out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import uint64

from skmlx._engines.exact.bootstrap import Bootstrap
from skmlx._engines.exact.grove import Grove
from skmlx._engines.exact.grower import Grower
from skmlx._engines.trees.predict import Predictor
from skmlx._engines.trees.store import TreeStore
from skmlx._runtime.jit import Array, kernel, readonly
from skmlx._runtime.threads import run_tasks

_ROWS_A_HARVEST, _TREES_A_HARVEST = 2**13, 25
_KEYS_A_THREAD, _KEYS_A_ROW = 2**15, 4  # at the roots of its trees; a row itself costs as much as a few keys
_LEAVES_A_BATCH = 2**21


class Nursery:
    """Grows trees on several threads. `weigh(seeds)` gives the row weights of each seed's tree."""

    def __init__(
        self,
        new_grower: Callable[[], Grower],
        weigh: Callable[[Array], Array],
        targets: Array,
        max_features: int,
        n_threads: int,
    ) -> None:
        self._new_grower, self._weigh, self._targets, self._n_threads = new_grower, weigh, targets, n_threads
        self._growers: dict[int, Grower] = {}
        self._keys_a_tree = targets.shape[1] * (_KEYS_A_ROW + max_features)
        self._largest_batch = min(1 + _ROWS_A_HARVEST // targets.shape[1], _TREES_A_HARVEST)

    @property
    def round_size(self) -> int:
        """The fewest trees that keep every thread busy."""
        return self._largest_batch * self._n_threads

    def grow(self, seeds: Array) -> list[Grove]:
        n_trees = len(seeds)
        n_threads = min(self._n_threads, 1 + n_trees * self._keys_a_tree // _KEYS_A_THREAD)
        n_batches = min(n_threads * -(-n_trees // (n_threads * self._largest_batch)), n_trees)

        def task(index: int, worker: int) -> Grove:
            grower = self._growers[worker] = self._growers.get(worker) or self._new_grower()
            batch = seeds[index * n_trees // n_batches : (index + 1) * n_trees // n_batches]
            grower.grow(self._targets, self._weigh(batch), batch)
            return grower.harvest(keep_splits=False)

        return run_tasks(task, n_batches, n_threads)


@kernel
def _add_left_out(roots: Array, child: Array, values: Array, leaves: Array, is_out: Array, sums: Array) -> None:
    for tree in range(len(is_out)):
        for row in range(len(sums)):
            leaf = uint64(child[uint64(roots[tree] + leaves[row, tree])])
            for k in range(values.shape[1]):
                sums[row, k] += values[leaf, k] * is_out[tree, row]


def out_of_bag_sums(
    store: TreeStore, predictor: Predictor, X: Any, bootstrap: Bootstrap, seeds: Array, n_threads: int
) -> tuple[Array, Array]:
    """For each row, the sum of the values of the trees that did not draw it, and their number."""
    sums, counts = np.zeros((X.shape[0], store.values.shape[1])), np.zeros(X.shape[0], np.int64)
    batch = max(_LEAVES_A_BATCH // X.shape[0], 8)
    for first in range(0, store.n_trees, batch):
        stop = min(first + batch, store.n_trees)
        leaves, is_out = predictor.apply(X, range(first, stop), n_threads), bootstrap.left_out(seeds[first:stop])
        _add_left_out(*map(readonly, (store.tree_start[first:], store.child, store.values)), leaves, is_out, sums)
        counts += is_out.sum(axis=0)
    return sums, counts
