"""Quantile regression forests (Meinshausen, 2006). Each tree shares one unit of weight among the training rows in
the leaf that a new row reaches, and the quantiles are those of the training targets under these weights.
"""

import numpy as np
from scipy import sparse

from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_tasks

_ENTRIES_A_TASK = 2**20


def _indicator(nodes: Array, n_nodes: int) -> sparse.csr_array:
    indptr = nodes.shape[1] * np.arange(len(nodes) + 1)
    return sparse.csr_array((np.ones(nodes.size), nodes.ravel(), indptr), shape=(len(nodes), n_nodes))


class LeafTargets:
    """One output's training targets, by leaf. `leaves` is (n_rows, n_trees), counted from each tree's root."""

    def __init__(self, tree_start: Array, leaves: Array, targets: Array, weights: Array) -> None:
        if leaves.min() < 0 or (leaves >= np.diff(tree_start)).any():
            raise ValueError("The model's trees are damaged: a training row is in no leaf.")
        order = np.argsort(targets)
        self._roots, self._levels = tree_start[:-1], targets[order]
        members = _indicator(leaves[order] + self._roots, tree_start[-1]).T.tocsr()
        members.data = weights[order][members.indices]
        self._sizes = np.diff(members.indptr)
        members.data /= np.repeat(members.sum(axis=1), self._sizes)
        self._members = members

    def quantiles(self, leaves: Array, levels: Array, n_threads: int) -> Array:
        """(n_rows, n_levels): the least target at or below which each level's share of the weight lies."""
        nodes = leaves + self._roots
        batch = max(1, _ENTRIES_A_TASK // int(self._sizes[nodes].sum(axis=1).max(initial=1)))

        def task(index: int, _: int) -> Array:
            mass = _indicator(nodes[index * batch : (index + 1) * batch], len(self._sizes)) @ self._members
            mass.sort_indices()
            first, stop = mass.indptr[:-1, None], mass.indptr[1:, None]
            # Whole numbers, so that a row's sums do not depend on the rows before it.
            below = np.append(0, np.cumsum(np.ceil(mass.data * (2.0**40 / len(self._roots))).astype(np.int64)))
            wanted = below[first] + ((below[stop] - below[first]) * (levels * (1 - 2.0**-24))).astype(np.int64)
            reached = np.clip(np.searchsorted(below, wanted) - 1, first, stop - 1)
            return np.where(first < stop, self._levels[np.append(mass.indices, 0)[reached]], np.nan)

        return np.concatenate(run_tasks(task, -(-len(nodes) // batch), n_threads))
