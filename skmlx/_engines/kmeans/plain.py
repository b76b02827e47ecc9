"""Seeding and assignment by plain differences, for so few centres or rows that codes would cost more than they save.

A row's *lead* is how much farther its second centre is than its own, at least. A step shortens it by no more than the
two longest moves of centres, so the row is not measured again until those add up to it.
"""

import functools
from typing import Any, NoReturn

import numpy as np

from skmlx._engines.kmeans.ranking import admit, least_two, nearer
from skmlx._engines.kmeans.seeding import CpuSeeding, rows_as_centres
from skmlx._engines.kmeans.tasks import chunk_for
from skmlx._math.indices import padded
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, helper, inline, kernel
from skmlx._runtime.threads import run_chunks, run_tasks

_LANES, _ROWS = 8, 4  # centres and rows in a tile
_BLOCK = 1024  # rows that go through each stage together, so that no stage waits for another
_NOT_FINITE = -1


def row_nanoseconds(X: Array, n_centres: int) -> float:
    return 5 + padded(n_centres, _LANES) // _LANES * (2 + 0.38 * X.shape[1])


def refuse_not_finite() -> NoReturn:
    raise ValueError("Input X contains NaN or infinity.")


@helper
def _lay_out(centres: Array, table: Array) -> float:
    """Write table[feature, centre], padded with infinity. Returns the farthest that rounding has moved a centre."""
    most = 0.0
    for centre in range(table.shape[1]):
        moved = 0.0
        for feature in range(len(table)):
            table[feature, centre] = centres[centre, feature] if centre < len(centres) else np.inf
            if centre < len(centres):
                moved += (table[feature, centre] - centres[centre, feature]) ** 2
        most = max(most, moved)
    return np.sqrt(most)


@inline
def _add_square(total: Any, values: Any, value: Any) -> Any:
    gaps = values - simd.splat(value, _LANES)
    return simd.multiply_add(gaps, gaps, total)


@inline
def _tile(a: Array, b: Array, c: Array, d: Array, table: Array, first: int) -> Any:
    """The squared distances from four rows to some of the table, in its precision."""
    number = table.dtype.type
    to_a = to_b = to_c = to_d = simd.splat(number(0), _LANES)
    for feature in range(len(a)):
        values = simd.load(table, feature * table.shape[1] + first, _LANES)
        to_a, to_b = _add_square(to_a, values, number(a[feature])), _add_square(to_b, values, number(b[feature]))
        to_c, to_d = _add_square(to_c, values, number(c[feature])), _add_square(to_d, values, number(d[feature]))
    return to_a, to_b, to_c, to_d


@inline
def _score(squares: Any) -> Any:
    return simd.reinterpret(simd.convert(squares, np.float32), np.int32)  # which orders as they do


@inline
def _rank(X: Array, listed: Array, count: int, table: Array, best: Array, own: Array, rival: Array) -> None:
    """Write each listed row's best centre, a ceiling on its squared distance, and a floor under the next one's."""
    slot_bits = _LANES - 1
    while slot_bits < table.shape[1] - 1:
        slot_bits = 2 * slot_bits + 1
    keep, nothing = simd.splat(np.int32(~slot_bits), _LANES), simd.splat(np.int32(2**31 - 1), _LANES)
    for spare in range(count, count + _ROWS - 1):
        listed[spare] = 0
    for i in range(0, count, _ROWS):
        a, b, c, d = X[listed[i]], X[listed[i + 1]], X[listed[i + 2]], X[listed[i + 3]]
        top_a = top_b = top_c = top_d = (nothing, nothing)
        for first in range(0, table.shape[1], _LANES):
            to_a, to_b, to_c, to_d = _tile(a, b, c, d, table, first)
            slots = simd.lane_numbers(np.int32, _LANES) + simd.splat(np.int32(first), _LANES)
            top_a, top_b = admit(top_a, _score(to_a), keep, slots), admit(top_b, _score(to_b), keep, slots)
            top_c, top_d = admit(top_c, _score(to_c), keep, slots), admit(top_d, _score(to_d), keep, slots)
        least, next_least = least_two(top_a, top_b, top_c, top_d)
        low_bits, high_bits = simd.splat(np.int32(slot_bits), _ROWS), simd.splat(np.int32(~slot_bits), _ROWS)
        simd.store(best, i, simd.reinterpret(least & low_bits, np.uint32))
        simd.store(own, i, simd.reinterpret(least | low_bits, np.float32))
        simd.store(rival, i, simd.reinterpret(next_least & high_bits, np.float32))


@helper
def _settle(row: Array, centres: Array) -> int:
    for value in row:
        if not abs(value) < np.inf:
            return _NOT_FINITE
    nearest, least = 0, np.inf
    for centre in range(len(centres)):
        nearest, least = nearer(row, centres, centre, nearest, least)
    return nearest


@kernel
def nearest_to_one(row: Array, centres: Array) -> int:
    """For one finite row, which would not repay laying the centres out."""
    return _settle(row, centres)


@kernel
def _label(
    X: Array, centres: Array, travelled: float, table: Array, scratch: Array, deadlines: Array, labels: Array,
    moves: Array, offset: int,
) -> int:  # fmt: skip
    """Relabel the rows whose lead is used up, and return how many moved, or `_NOT_FINITE`. Rows count from `offset`.

    `moves` has a line more than X, or a single line if they need not be listed. `table` is scratch too.
    """
    listed, best, own, rival = scratch[0], scratch[1], scratch[2].view(np.float32), scratch[3].view(np.float32)
    # Differences do not cancel, so all error is relative but for the rounding of the centres and underflow.
    slack = np.float32(2.001 * _lay_out(centres, table) + 2.0**-61 * np.sqrt(X.shape[1]))
    error = (X.shape[1] + 8) * np.float64(np.finfo(X.dtype).eps) + 2.0**-20
    shrink, stretch, largest, n_moves = np.float32(1 - error), np.float32(1 + error), np.float32(1e38), 0
    for start in range(0, len(X), _BLOCK):
        due, count = deadlines[start : start + _BLOCK], np.uint64(0)
        for i in range(len(due)):
            listed[count] = i
            count += np.uint64(not due[i] > travelled)
        _rank(X[start:], listed, np.int64(count), table, best, own, rival)
        for i in range(np.int64(count)):
            own[i] = np.sqrt(largest if rival[i] > largest else rival[i]) * shrink - np.sqrt(own[i]) * stretch - slack
        for i in range(np.int64(count)):
            row, label, lead = np.uint64(start + listed[i]), np.int64(best[i]), own[i]
            if not lead > 0:
                label = _settle(X[row], centres)
                if label == _NOT_FINITE:
                    return _NOT_FINITE
            old, labels[row], deadlines[row] = labels[row], label, travelled + lead
            moves[np.uint64(n_moves), 0], moves[np.uint64(n_moves), 1] = offset + np.int64(row), old
            n_moves += (label != old) & (len(moves) > 1)
    return n_moves


class _Relabeller:
    """`_label` for one run of rows, with its scratch, since a small fit would spend as long allocating that."""

    def __init__(self, X: Array, n_centres: int, labels: Array, offset: int, lists_moves: bool) -> None:
        self._X, self._moves = X, np.empty((len(X) * lists_moves + 1, 2), np.int64)
        scratch = np.empty((X.shape[1], padded(n_centres, _LANES)), X.dtype), np.empty((4, _BLOCK + _ROWS), np.uint32)
        self._state = *scratch, np.zeros(len(X)), labels, self._moves, offset

    def __call__(self, centres: Array, travelled: float) -> Array:
        """The moves, until the next call."""
        count = _label(self._X, centres, travelled, *self._state)
        return refuse_not_finite() if count == _NOT_FINITE else self._moves[:count]


def nearest_centres(X: Array, centres: Array, n_threads: int) -> Array:
    labels = np.empty(len(X), np.int32)

    def label(start: int, stop: int) -> None:
        _Relabeller(X[start:stop], len(centres), labels[start:stop], start, lists_moves=False)(centres, 0.0)

    run_chunks(label, len(X), min(chunk_for(len(X), row_nanoseconds(X, len(centres))), 32 * _BLOCK), n_threads)
    return labels


class PlainAssignment:
    def __init__(self, X: Array, n_centres: int, n_threads: int) -> None:
        self.labels, self._travelled, self._n_threads = np.full(len(X), -1, np.int32), 0.0, n_threads
        chunk = chunk_for(len(X), row_nanoseconds(X, n_centres) / 2)  # the leads spare about half
        self._runs = [
            _Relabeller(X[start : start + chunk], n_centres, self.labels[start : start + chunk], start, True)
            for start in range(0, len(X), chunk)
        ]

    def update(self, centres: Array, drift: Array) -> Array:
        self._travelled = (self._travelled + sum(sorted(drift.tolist())[-2:]) * (1 + 1e-9)) * (1 + 2.0**-50)
        if len(runs := self._runs) == 1:
            return runs[0](centres, self._travelled)
        return np.concatenate(run_tasks(lambda run, _: runs[run](centres, self._travelled), len(runs), self._n_threads))


@kernel
def _try_each(X: Array, seeds: Array, table: Array, weights: Array, closest: Array, values: Array, sums: Array) -> None:
    """Write values[row, trial], the squared distance to the nearest seed were that one added, and add up by weight."""
    _lay_out(seeds, table)
    last = len(X) - 1
    for first in range(0, len(sums), _LANES):
        total = simd.splat(0.0, _LANES)
        for tile in range(0, len(X), _ROWS):
            a, b = X[np.uint64(tile)], X[np.uint64(min(tile + 1, last))]
            c, d = X[np.uint64(min(tile + 2, last))], X[np.uint64(min(tile + 3, last))]
            part, squares = simd.splat(0.0, _LANES), _tile(a, b, c, d, table, first)
            for i in range(_ROWS):
                if tile + i <= last:
                    row = np.uint64(tile + i)
                    least = simd.minimum(squares[i], simd.splat(closest[row], _LANES))
                    simd.store(values[row], first, least)
                    part = simd.multiply_add(least, simd.splat(weights[row], _LANES), part)
            total += part
        simd.store(sums, first, total)


class PlainSeeding(CpuSeeding):
    def __init__(self, X: Array, weights: Array) -> None:
        super().__init__(functools.partial(rows_as_centres, X), weights)
        self._X, self._values = X, np.empty((0, 0))

    def try_out(self, seeds: Array, is_alone: bool) -> Array:
        (n_rows, n_features), width = self._X.shape, padded(len(seeds), _LANES)
        if not self.n_seeds:
            self.closest[:] = np.inf
        if self._values.shape[1] != width:
            self._values = np.empty((n_rows, width))
        sums = np.zeros(width)
        _try_each(self._X, seeds, np.empty((n_features, width)), self.weights, self.closest, self._values, sums)
        return sums[: len(seeds)]

    def _adopt(self, trial: int) -> None:
        self.lower_all(self._values, trial)
