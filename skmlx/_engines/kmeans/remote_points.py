"""Rows on a cluster, as far as seeding and the start of a run need them. Each piece is an ordinary `Points`."""

from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.distances import codes
from skmlx._engines.kmeans.dense import DensePoints
from skmlx._engines.kmeans.draws import share_out
from skmlx._engines.kmeans.seeding import CpuSeeding
from skmlx._engines.kmeans.sparse import SparsePoints
from skmlx._engines.scaling.corners import corners
from skmlx._engines.scaling.moments import column_moments
from skmlx._engines.scaling.pooled import pooled
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import Remote, collect, each, is_sparse, rows_at, starts


def cpu_points(X: Any, weights: Any, n_threads: int) -> Any:
    """`Points` for dense, sparse or remote rows. No weights means ones."""
    if type(X) is Remote:
        return RemotePoints(X, weights)
    if sparse.issparse(X):
        return SparsePoints(X, np.ones(X.shape[0]) if weights is None else weights, n_threads)
    return DensePoints(X, weights, n_threads)


def rows_in_order(X: Any, which: Array) -> Any:
    """`X[which]`"""
    if type(X) is not Remote:
        return X[which]
    positions, places = np.unique(which, return_inverse=True)
    return rows_at(X, positions)[places]


class RemotePoints:
    def __init__(self, X: Remote, weights: Remote | None) -> None:
        self._X, self.shape, self.pieces = X, X.shape, each(cpu_points, X, weights, 1)
        self.origin = np.zeros(X.shape[1])
        if not is_sparse(X):
            grid = codes.grid_for(rows_in_order(X, codes.scattered(len(X), codes.SAMPLE_ROWS)))
            collect(DensePoints.join, self.pieces, grid, len(X))
            self.origin = grid.origin

    @property
    def weights(self) -> Remote:
        return each(lambda own: own.weights, self.pieces)

    def rows(self, which: Array) -> Array:
        rows = rows_in_order(self._X, which)
        return (rows.toarray() if sparse.issparse(rows) else rows).astype(np.float64)

    def variance(self) -> float:
        return float(pooled(column_moments, self._X, None, 1).squares.mean() / self.shape[0])

    def corners(self) -> Any:
        return corners(self._X)

    def seeding(self) -> "_RemoteSeeding":
        return _RemoteSeeding(each(lambda own: own.seeding(), self.pieces))


class _RemoteSeeding:
    """The draws and choices are those that the rows would make in one place. Only the candidates travel."""

    def __init__(self, pieces: Remote) -> None:
        facts = collect(lambda own: (own.mass(), len(own.weights), own.choose), pieces)
        self._pieces, (self._masses, counts, (self._choose, *_)) = pieces, zip(*facts, strict=True)
        self._starts = starts(counts)

    def draw(self, fractions: Array) -> Array:
        def draw(own: CpuSeeding, fractions: Array, start: int) -> tuple[Array, Array]:
            rows = own.draw(fractions)
            return start + rows, own.rows(rows)

        shares, places = share_out(fractions, self._masses)
        found = collect(draw, self._pieces, shares, self._starts)
        positions, self._seeds = (np.concatenate(parts)[places] for parts in zip(*found, strict=True))
        return positions

    def add_best(self, candidates: Array) -> int:
        """For the candidates of the last draw."""

        def adopt(own: CpuSeeding, trial: int) -> float:
            own.adopt(trial)
            return own.mass()

        outcomes = collect(lambda own, seeds: own.try_out(seeds, is_alone=False), self._pieces, self._seeds)
        self._masses = tuple(collect(adopt, self._pieces, best := self._choose(outcomes)))
        return int(candidates[best])
