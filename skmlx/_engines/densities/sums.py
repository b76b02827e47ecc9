"""The logarithm of a weighted sum of kernels, for each query. Weights add up to one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmlx._engines.densities.profiles import Profile, add_terms, as_masses, log_ceiling
from skmlx._engines.distances.blocks import LANES, as_queries, panel_totals
from skmlx._engines.distances.kdtree import Tree, build_tree, distance_to_box, n_inner
from skmlx._math.distances import Formula
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_chunks

_MAX_DEPTH = 64
_TASK_ENTRIES = 2**22
_BLOCK_QUERIES, _BLOCK_ROWS = 64, 64 * LANES


class Tolerance(NamedTuple):
    """Logarithms. Terms under either may be left out: as the weights add up to one, so is all that is lost."""

    absolute: float
    relative: float


@kernel
def _walk(
    formula: Formula, tree: Tree, masses: Array, profile: Profile, tolerance: Tolerance, queries: Array, out: Array,
    nodes: Array, bounds: Array, values: Array,
) -> None:  # fmt: skip
    """Visit nearer nodes first, so that the sum so far rules out most of the others."""
    for q in range(len(queries)):
        query, peak, total, cutoff, n_leaves = queries[q], -np.inf, 0.0, tolerance.absolute, 0
        nodes[0], bounds[0], depth = 0, 0.0, 1
        while depth:
            depth -= 1
            node = nodes[depth]
            if log_ceiling(profile, bounds[depth]) <= cutoff:
                continue
            if node < n_inner(tree):
                left = distance_to_box(formula, query, tree.boxes[2 * node + 1])
                right = distance_to_box(formula, query, tree.boxes[2 * node + 2])
                nodes[depth], nodes[depth + 1] = 2 * node + 2 - (right < left), 2 * node + 1 + (right < left)
                bounds[depth], bounds[depth + 1] = max(left, right), min(left, right)
                depth += 2
                continue
            panel_totals(formula, query, tree.panels[node - n_inner(tree)], values)
            peak, total = add_terms(profile, values, masses[node - n_inner(tree)], peak, total)
            n_leaves += 1
            if n_leaves & (n_leaves - 1) == 0:  # the sum soon settles, and logarithms are slow
                cutoff = max(cutoff, peak + np.log(total) + tolerance.relative)
        out[q] = peak + np.log(total)


class TreeSums:
    def __init__(
        self, formula: Formula, X: Array, weights: Array, profile: Profile, leaf_size: int, n_threads: int
    ) -> None:
        self._formula, self._profile, self._tree = formula, profile, build_tree(X, leaf_size, n_threads)
        tree, slots = self._tree, np.arange(self._tree.panels.shape[2])
        starts, counts = tree.starts[n_inner(tree) :, None], tree.counts[n_inner(tree) :, None]
        rows = tree.order.take(starts + slots, mode="clip")
        self._masses = as_masses(profile, np.where(slots < counts, weights[rows], 0.0))

    def __call__(self, queries: Array, tolerance: Tolerance, n_threads: int) -> Array:
        out, (n_leaves, n_features, width) = np.empty(len(queries)), self._tree.panels.shape
        shared = self._formula, self._tree, self._masses, self._profile, tolerance

        def walk(start: int, stop: int) -> None:
            scratch = np.empty(_MAX_DEPTH, np.int64), np.empty(_MAX_DEPTH), np.empty(width)
            _walk(*shared, as_queries(queries[start:stop]), out[start:stop], *scratch)

        run_chunks(walk, len(queries), 16 + _TASK_ENTRIES // (n_leaves * width * (n_features + 8)), n_threads)
        return out


@kernel
def _add_block(profile: Profile, block: Array, masses: Array, peaks: Array, totals: Array) -> None:
    for q in range(len(block)):
        peaks[q], totals[q] = add_terms(profile, block[q], masses, peaks[q], totals[q])


class BlockSums:
    """Every term, from a function that gives a matrix of distances."""

    def __init__(self, distances: Callable[[Array, Array], Array], X: Array, weights: Array, profile: Profile) -> None:
        padding = -len(X) % LANES
        self._distances, self._profile, self._X = distances, profile, np.pad(X, ((0, padding), (0, 0)), mode="edge")
        self._masses = as_masses(profile, np.pad(weights, (0, padding)))

    def __call__(self, queries: Array, tolerance: Tolerance, n_threads: int) -> Array:
        peaks, totals = np.full(len(queries), -np.inf), np.zeros(len(queries))

        def add(start: int, stop: int) -> None:
            for first in range(0, len(self._X), _BLOCK_ROWS):
                rows = slice(first, first + _BLOCK_ROWS)
                block = np.ascontiguousarray(self._distances(queries[start:stop], self._X[rows]))
                _add_block(self._profile, block, self._masses[rows], peaks[start:stop], totals[start:stop])

        run_chunks(add, len(queries), _BLOCK_QUERIES, n_threads)
        with np.errstate(divide="ignore"):
            return peaks + np.log(totals)
