"""Lloyd's iterations, on rows that may be on a cluster."""

from typing import Any

import numpy as np

from skmlx._engines.kmeans.points import Points
from skmlx._engines.kmeans.totals import DWINDLED, SIZE, WEIGHT, move_centres, raise_peaks
from skmlx._runtime.devices import to_host
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import collect, each, total


class _Members:
    """The clusters of the rows in one place, and their totals."""

    def __init__(self, points: Points, centres: Array) -> None:
        self.points, self.assignment = points, points.assignment(centres)
        self._totals, self._peak_weights = np.zeros((len(centres), points.shape[1] + 2)), np.zeros(len(centres))

    def reassign(self, centres: Array, drift: Array) -> tuple[Array, int, bool]:
        """The new totals, the number of rows that moved, and whether any cluster may be empty."""
        moves = self.assignment.update(centres, drift)
        self.points.tally(moves, self.assignment.labels, self._totals)
        if has_dwindled := raise_peaks(self._totals, self._peak_weights):
            self._clear_residue(moves)
        return self._totals, len(moves), has_dwindled

    def _clear_residue(self, like: Any) -> None:
        """Rows that leave a cluster leave their rounding errors, which matter once little else is left."""
        totals, labels = self._totals, self.assignment.labels
        empty = totals[:, SIZE] == 0
        totals[empty] = self._peak_weights[empty] = 0
        if (totals[:, WEIGHT] <= DWINDLED * self._peak_weights)[~empty].any():
            totals[:] = 0
            moves = np.full_like(like, -1, shape=(len(labels), 2))
            moves[:, 0] = np.cumsum(np.ones_like(labels)) - 1
            self.points.tally(moves, labels, totals)
            self._peak_weights[:] = totals[:, WEIGHT]

    def farthest(self, centres: Array, count: int) -> tuple[Array, Array, Array]:
        """Of the rows farthest from their centres: the squared distances, the labels, and their parts of the totals."""
        points, labels = self.points, self.assignment.labels
        distances = points.squared_distances(centres, labels)
        cut = max(0, len(distances) - count)
        far = np.flatnonzero(distances >= np.partition(distances, cut)[cut])
        far = far[np.argsort(-distances[far], kind="stable")[:count]]
        rows = np.c_[points.rows(to_host(far)) - points.origin, np.ones((len(far), 2))]
        rows[:, :SIZE] *= to_host(points.weights[far])[:, None]
        return to_host(distances[far]), to_host(labels[far]), rows

    def settle(self, centres: Array, drift: Array) -> float:
        """Assign the rows for the last time, and return their inertia."""
        if drift.any():
            self.assignment.update(centres, drift)
        return inertia(self.points, centres, self.assignment.labels)


class Lloyd:
    """One run. `tolerance` is the sum of the centres' squared moves at which it has converged.

    `pieces` is one `Points`, or a `Remote` of them with one origin.
    """

    def __init__(self, pieces: Any, origin: Array, centres: Array, tolerance: float) -> None:
        self._origin, self._tolerance = origin, tolerance
        self.centres, self.n_steps = np.array(centres, np.float64, order="C"), 0
        self._members, self._drift = each(_Members, pieces, self.centres), np.zeros(len(centres))

    def step(self) -> bool:
        """Assign the rows and move the centres. Returns whether the run has converged."""
        totals, n_moves, has_dwindled = total(_Members.reassign, self._members, self.centres, self._drift)
        if has_dwindled and not totals[:, SIZE].all():
            totals = self._refilled(totals.copy())
        shift = move_centres(totals, self._origin, self.centres, self._drift)
        self.n_steps += 1
        return not n_moves or bool(shift <= self._tolerance)

    def _refilled(self, totals: Array) -> Array:
        """The totals as they would be if each empty cluster took one of the rows farthest from their centres."""
        empty = np.flatnonzero(totals[:, SIZE] == 0)
        found = collect(_Members.farthest, self._members, self.centres, len(empty))
        distances, labels, rows = map(np.concatenate, zip(*found, strict=True))
        if distances.max() > 0:  # or else there are fewer distinct rows than clusters
            far = np.argsort(-distances, kind="stable")[: len(empty)]
            np.subtract.at(totals, labels[far], rows[far])
            totals[empty] = rows[far]
        totals[(totals[:, SIZE] == 0) | (totals[:, WEIGHT] <= 0)] = totals[totals[:, WEIGHT].argmax()]
        return totals

    def finish(self, dtype: Any) -> tuple[Array, Any, float]:
        """The centres in the data's own type, and the labels and the inertia that go with exactly those."""
        centres = self.centres.astype(dtype).astype(np.float64, copy=False)
        drift = self._drift if dtype == np.float64 else self._drift + np.linalg.norm(centres - self.centres, axis=1)
        value = total(_Members.settle, self._members, centres, drift)
        return centres.astype(dtype, copy=False), each(lambda own: own.assignment.labels, self._members), value


def inertia(points: Points, centres: Array, labels: Any) -> float:
    distances = points.squared_distances(centres, labels)
    distances *= points.weights
    return float(distances.sum())
