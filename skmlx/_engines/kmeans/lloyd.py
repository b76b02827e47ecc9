"""Lloyd's iterations. The sums of the clusters are kept up to date from the rows that move."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from skmlx._engines.kmeans.points import Points
from skmlx._engines.kmeans.tasks import chunk_for
from skmlx._math.rows import Rows, row_entry, row_span
from skmlx._runtime.devices import to_host
from skmlx._runtime.intrinsics import prefetch
from skmlx._runtime.jit import Array, inline, kernel
from skmlx._runtime.threads import run_chunks

WEIGHT, SIZE = -2, -1  # the last two columns of the totals
_DWINDLED = 1e-7  # of a cluster's greatest weight
_FEW_MOVES = 256


def prefetch_row(X: Rows, row: int) -> None:
    """Start loading both ends of a dense row. The hardware finds the middle of a long one."""


@overload(prefetch_row, jit_options={"forceinline": True}, strict=False)
def _prefetch_row(X: Any, row: Any) -> Any:
    def dense(X: Array, row: int) -> None:
        prefetch(X, row * X.shape[1])
        prefetch(X, (row + 1) * X.shape[1] - 1)

    return dense if isinstance(X, types.Array) else prefetch_row


@inline
def _add_row(X: Rows, row: int, origin: Array, weight: float, sign: float, total: Array) -> None:
    for position in row_span(X, row):
        feature, value = row_entry(X, row, position)
        total[feature] += sign * weight * (value - origin[feature])
    total[WEIGHT] += sign * weight
    total[SIZE] += sign


@kernel
def _apply_moves(X: Rows, origin: Array, weights: Array, moves: Array, labels: Array, totals: Array) -> None:
    for move in range(len(moves)):
        row, old = moves[move, 0], moves[move, 1]
        later = moves[min(move + 12, len(moves) - 1), 0]
        prefetch_row(X, later)
        prefetch(weights, later)
        prefetch(labels, later)
        _add_row(X, row, origin, weights[row], 1.0, totals[labels[row]])
        if old >= 0:
            _add_row(X, row, origin, weights[row], -1.0, totals[old])


def tally_on_cpu(points: Points, X: Rows, moves: Array, labels: Array, totals: Array, n_threads: int) -> None:
    """`Points.tally`, in chunks that do not depend on the threads and that outweigh their own copy of the totals."""

    if len(moves) <= _FEW_MOVES:
        return _apply_moves(X, points.origin, points.weights, moves, labels, totals)

    def apply(start: int, stop: int) -> Array:
        part = np.zeros_like(totals) if start else totals
        _apply_moves(X, points.origin, points.weights, moves[start:stop], labels, part)
        return part

    row_length = 8 + X.data.nbytes // X.data.itemsize // X.shape[0]
    chunk = max(chunk_for(len(moves), 2 * row_length), 8 * totals.size // row_length)
    for part in run_chunks(apply, len(moves), chunk, n_threads)[1:]:
        totals += part


@kernel
def _raise_peaks(totals: Array, peak_weights: Array) -> bool:
    """Record each cluster's greatest weight so far, and return whether any has all but emptied."""
    has_dwindled = False
    for cluster in range(len(totals)):
        peak_weights[cluster] = max(peak_weights[cluster], totals[cluster, WEIGHT])
        has_dwindled |= totals[cluster, SIZE] == 0 or totals[cluster, WEIGHT] <= _DWINDLED * peak_weights[cluster]
    return has_dwindled


@kernel(reorder=True)
def _move_centres(totals: Array, origin: Array, centres: Array, drift: Array) -> float:
    """Move each centre to its cluster's mean, write how far it went, and return the sum of the squared moves."""
    shift = 0.0
    for cluster in range(len(centres)):
        total, centre, squares = totals[cluster], centres[cluster], 0.0
        weight = total[WEIGHT]
        for feature in range(len(centre)):
            mean = (origin[feature] * weight + total[feature]) / weight  # one rounding on whole numbers, for any origin
            squares += (mean - centre[feature]) ** 2
            centre[feature] = mean
        drift[cluster], shift = np.sqrt(squares), shift + squares
    return shift


class Lloyd:
    """One run. `tolerance` is the sum of the centres' squared moves at which it has converged."""

    def __init__(self, points: Points, centres: Array, tolerance: float) -> None:
        self._points, self._tolerance = points, tolerance
        self.centres, self.n_steps = np.array(centres, np.float64, order="C"), 0
        self._assignment = points.assignment(self.centres)
        self._totals = np.zeros((len(centres), points.shape[1] + 2))
        self._drift, self._peak_weights = np.zeros(len(centres)), np.zeros(len(centres))

    def step(self) -> bool:
        """Assign the rows and move the centres. Returns whether the run has converged."""
        moves, totals = self._assignment.update(self.centres, self._drift), self._totals
        self._points.tally(moves, self._assignment.labels, totals)
        if _raise_peaks(totals, self._peak_weights):
            self._clear_residue(moves)
            if not totals[:, SIZE].all():
                totals = self._refilled()
        shift = _move_centres(totals, self._points.origin, self.centres, self._drift)
        self.n_steps += 1
        return not len(moves) or bool(shift <= self._tolerance)

    def _clear_residue(self, like: Any) -> None:
        """Rows that leave a cluster leave their rounding errors, which matter once little else is left."""
        totals, labels = self._totals, self._assignment.labels
        empty = totals[:, SIZE] == 0
        totals[empty] = self._peak_weights[empty] = 0
        if (totals[:, WEIGHT] <= _DWINDLED * self._peak_weights)[~empty].any():
            totals[:] = 0
            moves = np.full_like(like, -1, shape=(len(labels), 2))
            moves[:, 0] = np.cumsum(np.ones_like(labels)) - 1
            self._points.tally(moves, labels, totals)
            self._peak_weights[:] = totals[:, WEIGHT]

    def _refilled(self) -> Array:
        """The totals as they would be if each empty cluster took one of the rows farthest from their centres."""
        points, labels, totals = self._points, self._assignment.labels, self._totals.copy()
        empty = np.flatnonzero(totals[:, SIZE] == 0)
        distances = points.squared_distances(self.centres, labels)
        if distances.max() > 0:  # or else there are fewer distinct rows than clusters
            cut = len(distances) - len(empty)
            far = np.flatnonzero(distances >= np.partition(distances, cut)[cut])
            far = far[np.argsort(-distances[far], kind="stable")[: len(empty)]]
            rows = np.c_[points.rows(to_host(far)) - points.origin, np.ones((len(empty), 2))]
            rows[:, :SIZE] *= to_host(points.weights[far])[:, None]
            np.subtract.at(totals, to_host(labels[far]), rows)
            totals[empty] = rows
        totals[(totals[:, SIZE] == 0) | (totals[:, WEIGHT] <= 0)] = totals[totals[:, WEIGHT].argmax()]
        return totals

    def finish(self, dtype: Any) -> tuple[Array, Any, float]:
        """The centres in the data's own type, and the labels and the inertia that go with exactly those."""
        centres = self.centres.astype(dtype).astype(np.float64, copy=False)
        drift = self._drift + np.linalg.norm(centres - self.centres, axis=1)
        if drift.any():
            self._assignment.update(centres, drift)
        labels = self._assignment.labels
        return centres.astype(dtype, copy=False), labels, inertia(self._points, centres, labels)


def inertia(points: Points, centres: Array, labels: Any) -> float:
    distances = points.squared_distances(centres, labels)
    distances *= points.weights
    return float(distances.sum())
