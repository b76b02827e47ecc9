"""The sums of the clusters, which are kept up to date from the rows that move."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from skmlx._engines.kmeans.points import Points
from skmlx._engines.kmeans.tasks import chunk_for
from skmlx._math.rows import Rows, row_entry, row_span
from skmlx._runtime.intrinsics import prefetch
from skmlx._runtime.jit import Array, inline, kernel
from skmlx._runtime.threads import run_chunks

WEIGHT, SIZE = -2, -1  # the last two columns of the totals
DWINDLED = 1e-7  # of a cluster's greatest weight
_FEW_MOVES = 256


def prefetch_ends(X: Rows, row: int) -> None:
    """Start loading both ends of a dense row. The hardware finds the middle of a long one."""


@overload(prefetch_ends, jit_options={"forceinline": True}, strict=False)
def _prefetch_ends(X: Any, row: Any) -> Any:
    def dense(X: Array, row: int) -> None:
        prefetch(X, row * X.shape[1])
        prefetch(X, (row + 1) * X.shape[1] - 1)

    return dense if isinstance(X, types.Array) else prefetch_ends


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
        prefetch_ends(X, later)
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
def raise_peaks(totals: Array, peak_weights: Array) -> bool:
    """Record each cluster's greatest weight so far, and return whether any has all but emptied."""
    has_dwindled = False
    for cluster in range(len(totals)):
        peak_weights[cluster] = max(peak_weights[cluster], totals[cluster, WEIGHT])
        has_dwindled |= totals[cluster, SIZE] == 0 or totals[cluster, WEIGHT] <= DWINDLED * peak_weights[cluster]
    return has_dwindled


@kernel(reorder=True)
def move_centres(totals: Array, origin: Array, centres: Array, drift: Array) -> float:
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
