"""Greedy k-means++ (Arthur and Vassilvitskii): of a few rows drawn by squared distance, keep the best."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skmlx._engines.kmeans.points import Seeding
from skmlx._runtime.jit import Array, helper, kernel

BLOCK = 256  # rows to a partial sum; threads must lower whole blocks


def plus_plus(seeding: Seeding, n_clusters: int, random: np.random.RandomState) -> Array:
    """The rows to start from. It uses `random` as scikit-learn does, so that a seed picks the same ones."""
    n_trials = 2 + int(math.log(n_clusters))
    draws = (random.random_sample(n_trials if step else 1) for step in range(n_clusters))
    return np.array([seeding.add_best(seeding.draw(fractions)) for fractions in draws])


def rows_as_centres(X: Array, which: Array) -> Array:
    return X.take(which, axis=0).astype(np.float64, copy=False)


def first_least(potentials: Array) -> int:
    """The best trial. Two rows that would take only each other tie, and rounding must not decide between them."""
    values = potentials.tolist()  # a handful
    bar = min(values) + 1e-12 * abs(min(values))
    return next((trial for trial, value in enumerate(values) if value <= bar), 0)


@helper(reorder=True)
def _mass(closest: Array, weights: Array) -> float:
    total = 0.0
    for row in range(len(closest)):
        total += weights[row] * closest[row]
    return total


@kernel
def _lower(rows: Array, values: Array, weights: Array, closest: Array, masses: Array) -> None:
    for i in range(len(rows)):
        closest[rows[i]], block = values[i], rows[i] // BLOCK
        if i + 1 == len(rows) or rows[i + 1] // BLOCK != block:
            masses[block] = _mass(closest[block * BLOCK : (block + 1) * BLOCK], weights[block * BLOCK :])


@kernel
def _lower_all(values: Array, column: int, weights: Array, closest: Array, masses: Array) -> None:
    for row in range(len(closest)):
        closest[row] = values[row, np.uint64(column)]
    for block in range(len(masses)):
        masses[block] = _mass(closest[block * BLOCK : (block + 1) * BLOCK], weights[block * BLOCK :])


@kernel
def _draw(masses: Array, weights: Array, closest: Array, fractions: Array, rows: Array) -> None:
    whole = 0.0
    for mass in masses:
        whole += mass
    for i in range(len(fractions)):
        target, block, total, rows[i] = fractions[i] * whole, 0, 0.0, 0
        while block + 1 < len(masses) and total + masses[block] < target:
            block, total = block + 1, total + masses[block]
        for row in range(block * BLOCK, min(len(closest), (block + 1) * BLOCK)):
            mass = weights[row] * closest[row]
            if mass > 0:  # so that rounding cannot land on a row that is already a seed
                rows[i], total = row, total + mass
                if total > target:
                    break


class CpuSeeding:
    """What dense and sparse `Seeding` share. Candidates are tried as points, since they may be another piece's rows."""

    def __init__(self, rows: Callable[[Array], Array], weights: Array) -> None:
        self.rows, self.weights, self.closest, self.n_seeds = rows, weights, np.ones(len(weights)), 0
        self._masses = np.add.reduceat(weights, np.arange(0, len(weights), BLOCK))

    def draw(self, fractions: Array) -> Array:
        _draw(self._masses, self.weights, self.closest, fractions, rows := np.empty(len(fractions), np.int64))
        return rows

    def mass(self) -> float:
        """The sum through which `draw` goes."""
        return self._masses.sum()

    def add_best(self, candidates: Array) -> int:
        best = self.choose([self.try_out(self.rows(candidates), is_alone=True)])
        self.adopt(best)
        return int(candidates[best])

    def try_out(self, seeds: Array, is_alone: bool) -> Any:
        """How well each would do. If these are all the rows there are, one that cannot win may be skipped."""
        raise NotImplementedError

    @staticmethod
    def choose(outcomes: Sequence[Any]) -> int:
        """The best trial, from what `try_out` gave for each piece: by default, the sums that would be left."""
        return first_least(functools.reduce(np.add, outcomes))

    def adopt(self, trial: int) -> None:
        """Make a seed of one of those last tried."""
        self._adopt(trial)
        self.n_seeds += 1

    def _adopt(self, trial: int) -> None:
        raise NotImplementedError

    def lower(self, rows: Array, values: Array) -> None:
        """Set the squared distances of some rows, given in ascending order."""
        _lower(rows, values, self.weights, self.closest, self._masses)

    def lower_all(self, values: Array, column: int) -> None:
        _lower_all(values, column, self.weights, self.closest, self._masses)
