"""Nearest centres on the GPU: Hamerly's bounds pick the rows, float16 scores rank the centres, float64 settles."""

import math
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.distances import cuda_codes
from skmlx._engines.distances.codes import Grid
from skmlx._engines.distances.cuda_codes import ALIGNMENT, ERROR, PULLED, HalfCodes, aligned, launch_over
from skmlx._math import heaps
from skmlx._math.distances import Euclidean, fold
from skmlx._runtime import cuda as gpu
from skmlx._runtime.cuda import DeviceArray, cuda
from skmlx._runtime.jit import Array

MOST_CLUSTERS = 2**16
_MOST_SCORES = 2**31 - 2**20
_PATIENCE = 2  # while the bounds spare little, they are tried only once in this many updates
_NO_KEY = np.int32(2**31 - 1)
_ACTIVE, _MOVED = 0, 1


class _State(NamedTuple):
    labels: DeviceArray
    upper: DeviceArray  # float32, in grid units
    lower: DeviceArray
    moves: DeviceArray
    counts: DeviceArray


class _Centres(NamedTuple):
    values: DeviceArray
    facts: DeviceArray
    most_error: DeviceArray  # of one entry
    unit: float


@gpu.kernel
def _loosen(state: _State, drift: DeviceArray, most_drift: float, active: DeviceArray) -> None:
    for row in range(cuda.grid(1), len(state.labels), cuda.gridsize(1)):
        upper = (state.upper[row] + drift[max(0, state.labels[row])]) * (1 + 2.0**-22)
        lower = state.lower[row] * (1 - 2.0**-22) - most_drift
        state.upper[row], state.lower[row] = upper, lower
        if not upper < lower:
            active[cuda.atomic.add(state.counts, _ACTIVE, 1)] = row


@gpu.device_function
def _admit(best: Any, key: Any) -> Any:
    first, second, third = best
    return min(first, key), min(second, max(first, key)), min(third, max(second, key))


@gpu.device_function
def _best_three(words: DeviceArray, column: np.uint64) -> Any:
    """The least keys of the two rows whose scores share a column of words.

    A key is a score's bits, which order as the scores do unless both are as good as zero, and then its centre.
    """
    low = high = (_NO_KEY, _NO_KEY, _NO_KEY)
    first = np.uint64(0)
    while first < np.uint64(len(words)):
        for step in range(ALIGNMENT):
            centre = first + np.uint64(step)
            word = words[centre, column]
            low = _admit(low, np.int32(word << np.int32(16) | np.int32(centre)))
            high = _admit(high, np.int32(word & np.int32(-0x10000) | np.int32(centre)))
        first += np.uint64(ALIGNMENT)
    return low, high


@gpu.device_function
def _label(
    state: _State, X: DeviceArray, encoded: HalfCodes, centres: _Centres, row: int, scores: Any, keys: Any
) -> None:
    label, runner_up, third = keys[0] & 0xFFFF, keys[1] & 0xFFFF, keys[2] & 0xFFFF
    margins = cuda_codes.margins_of(encoded.facts[row], X.shape[1], np.float64(centres.most_error[0]))
    upper = cuda_codes.distance_at_most(np.float64(scores[label]), margins)
    upper += encoded.facts[row, PULLED] + centres.facts[label, PULLED]
    lower = cuda_codes.distance_at_least(np.float64(scores[runner_up]), margins)
    if not upper < lower:
        limit, least, next_least = cuda_codes.score_at_most(upper, margins), np.inf, np.inf
        leader, only_two = label, np.float64(scores[third]) > limit
        for turn in range(2 if only_two else len(centres.values)):
            centre = (runner_up if turn else leader) if only_two else turn
            if np.float64(scores[centre]) <= limit:
                value = fold(Euclidean(), X[row], centres.values[centre])
                next_least = min(next_least, max(least, value))
                if heaps.precedes(value, centre, least, label):
                    least, label = value, centre
        # Every centre that was not measured lies beyond `upper`.
        lower = min(upper, math.sqrt(next_least) * centres.unit) * (1 - 1e-6)
        upper = math.sqrt(least) * centres.unit * (1 + 1e-6)
    state.upper[row], state.lower[row] = upper, lower
    if label != state.labels[row]:
        move = cuda.atomic.add(state.counts, _MOVED, 1)
        state.moves[move, 0], state.moves[move, 1], state.labels[row] = row, state.labels[row], label


@gpu.kernel(max_threads=256)
def _choose(
    state: _State, X: DeviceArray, encoded: HalfCodes, centres: _Centres, rows: DeviceArray, scores: Any, words: Any
) -> None:
    """Label some rows, given their scores, of shape (centres, rows), and the same as int32."""
    for column in range(cuda.grid(1), (len(rows) + 1) // 2, cuda.gridsize(1)):
        low, high = _best_three(words, np.uint64(column))
        for i in range(2 * column, min(2 * column + 2, len(rows))):
            _label(state, X, encoded, centres, rows[i], scores[:, i], high if i & 1 else low)


def refuse_too_many(n_clusters: int) -> None:
    if n_clusters > MOST_CLUSTERS:
        raise ValueError(f"device='cuda' takes up to {MOST_CLUSTERS:,} clusters. Set device='cpu'.")


class CudaAssignment:
    def __init__(self, X: DeviceArray, grid: Grid, encoded: HalfCodes, n_clusters: int) -> None:
        refuse_too_many(n_clusters)
        xp, n_rows = gpu.arrays(), len(X)
        self._X, self._grid, self._encoded, self.labels = X, grid, encoded, xp.full(n_rows, -1, np.int32)
        bounds, moves = xp.zeros((2, n_rows), np.float32), xp.empty((n_rows, 2), np.int64)
        self._state = _State(self.labels, bounds[0], bounds[1], moves, xp.zeros(2, np.int64))
        self._every_row, self._every_centre = xp.arange(n_rows), xp.arange(n_clusters)
        self._active = xp.zeros(aligned(n_rows), np.int64)
        self._step = aligned(min(n_rows, min(_MOST_SCORES, gpu.free_bytes() // 8) // aligned(n_clusters) + 1))
        self._space = xp.empty(self._step * aligned(n_clusters), np.float16)
        self._until_bounds = 1

    def _rows_to_score(self, drift: Array) -> DeviceArray:
        """Scoring a row renews its bounds, so they need no loosening when every row is scored."""
        self._until_bounds -= 1
        if self._until_bounds < 0:
            drift = drift * (self._grid.unit * (1 + 1e-6))
            launch_over(_loosen, len(self._X), self._state, gpu.to_device(drift), float(drift.max()), self._active)
            if (n_active := int(self._state.counts[_ACTIVE])) < 0.7 * len(self._X):  # enough to repay gathering them
                return self._active[:n_active]
            self._until_bounds = _PATIENCE - 1
        return self._every_row

    def update(self, centres: Array, drift: Array) -> DeviceArray:
        state, codes, values = self._state, self._encoded.values, gpu.to_device(centres)
        state.counts.fill(0)
        table = cuda_codes.encode(self._grid, values, self._every_centre, is_query=False)
        placed = _Centres(values, table.facts, table.facts[:, ERROR].max(keepdims=True), self._grid.unit)
        rows = self._rows_to_score(drift)
        for start in range(0, len(rows), self._step):
            span = slice(start, min(start + self._step, aligned(len(rows))))
            if rows is self._every_row:
                part = codes[span]
            else:  # as the widest type there is, for the widest loads
                part = codes.view(np.complex128).take(self._active[span], axis=0).view(np.float16)
            scores = cuda_codes.scores(table.values, part, self._space)
            launch_over(
                _choose,
                len(part) // 2,
                state,
                self._X,
                self._encoded,
                placed,
                rows[span],
                scores,
                scores.view(np.int32),
            )
        return state.moves[: int(state.counts[_MOVED])]
