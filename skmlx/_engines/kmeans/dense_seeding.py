"""k-means++ on dense rows. 16-bit codes cap each candidate's gain, and only the hopefuls are measured exactly."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.distances import codes
from skmlx._engines.distances.blocks import LANES
from skmlx._engines.kmeans.seeding import BLOCK, CpuSeeding, first_least, rows_as_centres
from skmlx._engines.kmeans.tasks import chunk_for
from skmlx._engines.kmeans.totals import prefetch_ends
from skmlx._math.distances import quick_squared_distance
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import trailing_zeros
from skmlx._runtime.jit import Array, inline, kernel, readonly
from skmlx._runtime.threads import run_chunks, run_tasks

_GROUP = 8  # candidates to a pass: a byte of bits for each row
_AHEAD = 24  # rows to prefetch


@inline
def _gain(scores: Any, row: int, limits: Array, weights: Array, hopes: Array) -> Any:
    room, zero = simd.splat(limits[row], _GROUP) - simd.convert(scores, np.float32), simd.splat(np.float32(0), _GROUP)
    hopes[row] = simd.mask_bits(room > zero)
    return simd.splat(weights[row], _GROUP) * simd.maximum(room, zero)


@kernel
def _cap_gains(
    table: codes.Table, group: int, pairs: Array, limits: Array, weights: Array, hopes: Array, caps: Array
) -> None:
    """For a group of candidates, write which may be nearer to each row than its seed, and half the most they gain."""
    first, last = group // 2 * pairs.shape[1] * LANES + group % 2 * _GROUP, len(pairs) - 1
    half_norms, total = simd.load(table.norms, group * _GROUP, _GROUP), simd.splat(0.0, _GROUP)
    for start in range(0, len(pairs), BLOCK):
        gains = simd.splat(np.float32(0), _GROUP)
        for i in range(start, min(start + BLOCK, len(pairs)), 4):
            # Past the end the last row counts again, which only raises the caps.
            a, b = np.uint64(i), np.uint64(min(i + 1, last))
            c, d = np.uint64(min(i + 2, last)), np.uint64(min(i + 3, last))
            s0, s1, s2, s3 = codes.score_tile(table.panels, first, half_norms, pairs[a], pairs[b], pairs[c], pairs[d])
            gains += _gain(s0, a, limits, weights, hopes) + _gain(s1, b, limits, weights, hopes)
            gains += _gain(s2, c, limits, weights, hopes) + _gain(s3, d, limits, weights, hopes)
        total += simd.convert(gains, np.float64)
    simd.store(caps, group * _GROUP, total)


class _Change(NamedTuple):
    """What a seed would do in one chunk: the rows that it takes, their squared distances, and their weighted sums."""

    rows: Array
    values: Array
    before: float
    after: float


@kernel
def _measure(
    X: Array,
    seed: Array,
    weights: Array,
    closest: Array,
    hopes: Array,
    bit: int,
    start: int,
    rows: Array,
    values: Array,
) -> tuple[int, float, float]:
    """Among the rows from `start` whose hopes have the bit, list those that a seed takes. Returns count and sums."""
    n_hopeful, n_whole = 0, len(hopes) & -64
    for first in range(0, n_whole, 64):
        marked = simd.load(hopes, first, 64) & simd.splat(np.uint8(bit), 64)
        bits = simd.mask_bits(marked != simd.splat(np.uint8(0), 64))
        while bits:
            rows[n_hopeful], n_hopeful = start + first + trailing_zeros(bits), n_hopeful + 1
            bits &= bits - np.uint64(1)
    for rest in range(n_whole, len(hopes)):
        rows[n_hopeful], n_hopeful = start + rest, n_hopeful + (hopes[rest] & bit != 0)
    count, before, after = 0, 0.0, 0.0
    for i in range(n_hopeful):
        prefetch_ends(X, rows[min(i + _AHEAD, n_hopeful - 1)])
        row = np.uint64(rows[i])
        value = quick_squared_distance(X[row], seed)
        if value < closest[row]:
            rows[count], values[count], count = row, value, count + 1
            before, after = before + weights[row] * closest[row], after + weights[row] * value
    return count, before, after


@kernel
def _set_limits(rows: Array, values: Array, unit: float, encoded: codes.Codes, limits: Array) -> None:
    """A row's limit is the score at which a candidate ties with its seed, raised by all that float32 can lose."""
    slack = codes.slack(encoded.pairs.shape[1])
    for i in range(len(rows)):
        row, reach = np.uint64(rows[i]), np.sqrt(values[i]) * unit + slack
        square, norm = reach * reach, encoded.norms[row]
        limits[row] = 0.5 * (square - norm) + 2.0**-22 * (square + norm) + 2.0


Sums = dict[int, list[tuple[float, float]]]  # for each trial, the `before` and `after` of each of its changes


class DenseSeeding(CpuSeeding):
    def __init__(self, X: Array, weights: Array, grid: codes.Grid, encoded: codes.Codes, n_threads: int) -> None:
        super().__init__(functools.partial(rows_as_centres, X), weights)
        self._X, self._grid, self._encoded, self._n_threads = X, grid, encoded, n_threads
        self._heaviest, self._hopes = weights.max(), np.ones((1, len(X)), np.uint8)
        self._limits, self._small_weights = np.empty((2, len(X)), np.float32)

    def _over_rows(self, task: Callable[..., Any], row_nanoseconds: float, *args: Any) -> list[Any]:
        return run_chunks(task, len(self._X), chunk_for(len(self._X), row_nanoseconds, BLOCK), self._n_threads, *args)

    def _change(self, seed: Array, trial: int, start: int, stop: int) -> _Change:
        rows, values = np.empty(stop - start, np.int64), np.empty(stop - start)
        hopes = self._hopes[trial // _GROUP, start:stop]
        count, *sums = _measure(
            self._X, seed, self.weights, self.closest, hopes, 1 << trial % _GROUP, start, rows, values
        )
        if 2 * count > len(rows):
            return _Change(rows[:count], values[:count], *sums)
        return _Change(rows[:count].copy(), values[:count].copy(), *sums)  # so that the rest is freed

    def _apply(self, change: _Change) -> None:
        self.lower(change.rows, change.values)
        _set_limits(change.rows, change.values, self._grid.unit, self._encoded, self._limits)

    def _start(self, seed: Array, start: int, stop: int) -> None:
        self._small_weights[start:stop] = np.maximum(self.weights[start:stop] / self._heaviest, 1e-30)
        self.closest[start:stop] = np.inf
        self._apply(self._change(seed, 0, start, stop))

    def _caps(self, seeds: Array) -> Array:
        """The most that each candidate can gain. Also writes `_hopes`."""
        table, n_groups = codes.new_table(np.arange(len(seeds)), self._X.shape[1]), -(-len(seeds) // _GROUP)
        codes.fill_table(table, self._grid, readonly(seeds), 0, len(seeds))
        if len(self._hopes) < n_groups:
            self._hopes = np.empty((n_groups, len(self._X)), np.uint8)

        def cap(start: int, stop: int) -> Array:
            caps, span = np.empty(n_groups * _GROUP), slice(start, stop)
            rows = self._encoded.pairs[span], self._limits[span], self._small_weights[span]
            for group in range(n_groups):
                _cap_gains(table, group, *rows, self._hopes[group, span], caps)
            return caps

        caps = np.sum(self._over_rows(cap, 1.5 + 0.15 * self._X.shape[1]), axis=0)[: len(seeds)]
        return caps * (2.001 * self._heaviest) / self._grid.unit**2

    def try_out(self, seeds: Array, is_alone: bool) -> Sums:
        row_nanoseconds = (8 + 0.4 * self._X.shape[1]) / (1 + self.n_seeds)  # a new seed takes about its share
        self._tried: dict[int, list[_Change]] = {}
        if not self.n_seeds:  # there is no choice
            self._over_rows(self._start, row_nanoseconds, seeds[0])
            return {0: []}
        caps, most_gain = self._caps(seeds), -1.0
        for trial in np.argsort(-caps, kind="stable").tolist():
            if is_alone and caps[trial] < most_gain:
                break
            self._tried[trial] = self._over_rows(self._change, row_nanoseconds, seeds[trial], trial)
            most_gain = max(most_gain, sum(change.before - change.after for change in self._tried[trial]))
        return {trial: [change[2:] for change in changes] for trial, changes in self._tried.items()}

    @staticmethod
    def choose(outcomes: Sequence[Sums]) -> int:
        """Compared by exact sums, since candidates in a far cluster differ by a tiny part of what they gain."""
        trials = sorted(outcomes[0])
        sums = [[pair for outcome in outcomes for pair in outcome[trial]] for trial in trials]
        losses = [[term for before, after in pairs for term in (after, -before)] for pairs in sums]
        offset = [-term for term in min(losses, key=math.fsum)[1::2]]
        return trials[first_least(np.array([math.fsum(offset + terms) for terms in losses]))]

    def _adopt(self, trial: int) -> None:
        changes, self._tried = self._tried.get(trial, []), {}
        run_tasks(lambda part, _: self._apply(changes[part]), len(changes), self._n_threads)
