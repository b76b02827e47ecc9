"""Nearest centres for dense rows, by the bounds of Yinyang k-means (Ding et al., 2015) on 16-bit codes.

Neighbouring centres form groups of whole panels. Each row has an upper bound on the distance to its own centre and,
for each group, a lower bound on the distance to the group's other centres; all in grid units. Only groups whose
bound fails are scored, and a row whose best two scores are too close to call is settled in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.distances import codes
from skmlx._engines.distances.blocks import LANES
from skmlx._engines.kmeans.ranking import admit, least_two, nearer, to_eights
from skmlx._engines.kmeans.tasks import chunk_for
from skmlx._math.indices import padded
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import select, trailing_zeros
from skmlx._runtime.jit import Array, inline, kernel
from skmlx._runtime.threads import run_tasks

_WORD = 64  # rows to a word of bits
_DOUBTFUL = -1
_ONE = np.uint64(1)
_ROUND_UP = np.float32(1 + 2**-21)


class _Groups(NamedTuple):
    n_panels: int  # in each
    slot_bits: int  # a mask that covers the slots of one
    of_centre: Array
    centre_drift: Array  # float32, rounded up
    drift: Array  # the most in each group


class _Bounds(NamedTuple):
    labels: Array  # (rows,)
    upper: Array  # (blocks, rows in a block) float32
    lower: Array  # (blocks, groups, rows in a block) float32


class _Scratch(NamedTuple):
    failing: Array  # (groups + 1, words): a bit for each row; the last line is their union
    listed: Array
    least: Array  # the best two scores in one group, for each listed row
    next_least: Array
    best: Array  # and over all groups, for each row
    second: Array
    best_group: Array


class _Share(NamedTuple):
    """A task's rows, which start at row `first`, and its working space."""

    first: int
    X: Array
    encoded: codes.Codes
    bounds: _Bounds
    scratch: _Scratch
    moves: Array


def new_share(first: int, X: Array, encoded: codes.Codes, bounds: _Bounds) -> _Share:
    _, n_groups, size = bounds.lower.shape
    failing, moves = np.empty((n_groups + 1, size // _WORD), np.uint64), np.empty((len(X), 2), np.int64)
    scratch = _Scratch(failing, np.empty(size + 3, np.uint32), *np.zeros((5, size + 16), np.int32))
    return _Share(first, X, encoded, bounds, scratch, moves)


@kernel
def _record_drift(drift: Array, unit: float, groups: _Groups) -> None:
    for group in range(len(groups.drift)):
        groups.drift[group] = 0
    for centre, group in enumerate(groups.of_centre):
        rounded_up = drift[centre] * unit * (1 + 1e-6) + 0.01
        groups.centre_drift[centre] = rounded_up if rounded_up < 1e30 else 1e30
        groups.drift[group] = max(groups.drift[group], groups.centre_drift[centre])


@inline
def _loosen(groups: _Groups, labels: Array, upper: Array, lower: Array, failing: Array) -> None:
    """Widen a block's bounds by the drift, and mark the groups that each row must score."""
    for i in range(len(labels)):
        upper[i] = (upper[i] + groups.centre_drift[np.uint64(max(labels[i], 0))]) * _ROUND_UP
    for word in range(-(-len(labels) // _WORD)):
        union, present = np.uint64(0), ~np.uint64(0) >> np.uint64(max(0, (word + 1) * _WORD - len(labels)))
        for group in range(len(lower)):
            bounds = simd.load(lower[group], word * _WORD, _WORD) - simd.splat(groups.drift[group], _WORD)
            simd.store(lower[group], word * _WORD, bounds)
            failing[group, word] = ~simd.mask_bits(bounds > simd.load(upper, word * _WORD, _WORD)) & present
            union |= failing[group, word]
        failing[-1, word] = union
        while union and len(lower) > 1:  # a row that scores any group must score its own too
            bit = trailing_zeros(union)
            failing[groups.of_centre[max(labels[word * _WORD + bit], 0)], word] |= _ONE << np.uint64(bit)
            union &= union - _ONE


@inline
def _list_rows(words: Array, n_rows: int, listed: Array) -> int:
    count = 0
    for word in range(-(-n_rows // _WORD)):
        bits = words[word]
        while bits:
            listed[count], count = word * _WORD + trailing_zeros(bits), count + 1
            bits &= bits - _ONE
    return count


@inline
def _least_two(a: Any, b: Any, c: Any, d: Any) -> Any:
    return least_two(to_eights(a, a), to_eights(b, b), to_eights(c, c), to_eights(d, d))


@inline
def _score_group(table: codes.Table, groups: _Groups, group: int, pairs: Array, count: int, scratch: _Scratch) -> None:
    """Write the best two scores in a group for each listed row. Their low bits name the slot within the group."""
    listed, n_pairs, first = scratch.listed, pairs.shape[1], group * groups.n_panels
    keep, nothing = simd.splat(np.int32(~groups.slot_bits), LANES), simd.splat(np.int32(codes.NO_SCORE), LANES)
    for spare in range(count, count + 3):
        listed[spare] = 0
    for tile in range(0, count, 4):
        a, b, c, d = pairs[listed[tile]], pairs[listed[tile + 1]], pairs[listed[tile + 2]], pairs[listed[tile + 3]]
        top_a = top_b = top_c = top_d = (nothing, nothing)
        slots = simd.lane_numbers(np.int32, LANES)
        for panel in range(first, min(first + groups.n_panels, len(table.panels))):
            half_norms = simd.load(table.norms, panel * LANES, LANES)
            s0, s1, s2, s3 = codes.score_tile(table.panels, panel * n_pairs * LANES, half_norms, a, b, c, d)
            top_a, top_b = admit(top_a, s0, keep, slots), admit(top_b, s1, keep, slots)
            top_c, top_d = admit(top_c, s2, keep, slots), admit(top_d, s3, keep, slots)
            slots += simd.splat(np.int32(LANES), LANES)
        least, next_least = _least_two(top_a, top_b, top_c, top_d)
        simd.store(scratch.least, tile, least)
        simd.store(scratch.next_least, tile, next_least)


@kernel
def _reassign(
    table: codes.Table, groups: _Groups, encoded: codes.Codes, bounds: _Bounds, scratch: _Scratch, moves: Array
) -> int:
    """Update the labels and bounds, and list the rows that moved or are `_DOUBTFUL`. Returns how many there are."""
    n_blocks, n_groups, size = bounds.lower.shape
    slack, slot_bits, n_moves = codes.slack(encoded.pairs.shape[1]), groups.slot_bits, 0
    listed, best, second, best_group = scratch.listed, scratch.best, scratch.second, scratch.best_group
    for block in range(n_blocks):
        start, upper, lower = block * size, bounds.upper[block], bounds.lower[block]
        labels, norms, errors = bounds.labels[start : start + size], encoded.norms[start:], encoded.errors[start:]
        _loosen(groups, labels, upper, lower, scratch.failing)
        for i in range(size):
            best[i] = second[i] = codes.NO_SCORE
        for group in range(n_groups):
            count = _list_rows(scratch.failing[group], len(labels), listed)
            _score_group(table, groups, group, encoded.pairs[start:], count, scratch)
            for entry in range(count if n_groups > 1 else 0):
                i, least = listed[entry], scratch.least[entry]
                lower[group, i] = codes.distance_at_least(least & ~slot_bits, norms[i], slack)
                second[i] = min(second[i], max(best[i], least), scratch.next_least[entry])
                best[i], best_group[i] = min(best[i], least), select(least < best[i], group, best_group[i])
        for entry in range(_list_rows(scratch.failing[-1], len(labels), listed) if n_groups > 1 else count):
            i = listed[entry]
            if n_groups > 1:
                winner, score, next_score = np.uint32(best_group[i]), best[i], second[i]
            else:
                winner, score, next_score = np.uint32(0), scratch.least[entry], scratch.next_least[entry]
            slot = np.uint64(winner * groups.n_panels * LANES + (score & slot_bits))
            own = codes.distance_at_most(score | slot_bits, norms[i], errors[i] + table.errors[slot])
            rival = codes.distance_at_least(next_score & ~slot_bits, norms[i], slack)
            upper[i], lower[winner, i] = own, rival if own < rival else 0.0
            label = table.rows[slot] if own < rival else _DOUBTFUL
            moves[np.uint64(n_moves), 0], moves[np.uint64(n_moves), 1] = start + i, labels[i]
            n_moves += (label != labels[i]) | (label == _DOUBTFUL)
            labels[i] = label
    return n_moves


@kernel
def _settle(table: codes.Table, n_panels: int, share: _Share, centres: Array, count: int) -> int:
    """Label the doubtful rows among the moves, drop those that stay where they were, and return how many are left.

    Those get their row numbers in the whole data.
    """
    first, X, encoded, bounds, _, moves = share
    n_pairs, size, n_moves = encoded.pairs.shape[1], bounds.upper.shape[1], 0
    for move in range(count):
        row, old = moves[move, 0], moves[move, 1]
        if bounds.labels[row] == _DOUBTFUL:
            x, code, upper = X[row], encoded.pairs[row], bounds.upper[row // size, row % size]
            limit = simd.splat(codes.score_limit(upper, encoded.norms[row], codes.slack(n_pairs)), LANES)
            nearest, least = 0, np.inf
            for panel in range(len(table.panels)):
                if bounds.lower[row // size, panel // n_panels, row % size] > upper:
                    continue
                half_norms = simd.load(table.norms, panel * LANES, LANES)
                scores = codes.score_tile(table.panels, panel * n_pairs * LANES, half_norms, code, code, code, code)[0]
                hits = simd.mask_bits(scores < limit)
                while hits:
                    centre = table.rows[panel * LANES + trailing_zeros(hits)]
                    hits &= hits - _ONE
                    nearest, least = nearer(x, centres, centre, nearest, least)
            bounds.labels[row] = nearest
        moves[n_moves, 0], moves[n_moves, 1] = first + row, old
        n_moves += bounds.labels[row] != old
    return n_moves


def _neighbourly_order(centres: Array, which: Array, unit: int) -> Array:
    """The centres, halved again and again along their longest direction, so that each run of `unit` lies together."""
    if len(which) <= unit:
        return which
    spread = centres[which] - centres[which].mean(axis=0)
    along = spread[:, np.square(spread).sum(axis=0).argmax()]
    for _ in range(2):  # power iterations
        along = np.einsum("ij,j", spread, np.einsum("i,ij", along / (np.abs(along).max() or 1), spread))
    halves = np.split(which[along.argsort()], [-(-len(which) // (2 * unit)) * unit])
    return np.concatenate([_neighbourly_order(centres, half, unit) for half in halves])


class DenseCentres:
    """The centres as a table in groups of `n_panels` panels. `order` lists them group by group."""

    def __init__(self, grid: codes.Grid, order: Array, n_panels: int) -> None:
        self._grid, self.table, self._n_panels = grid, codes.new_table(order, len(grid.origin)), n_panels
        self._encoded, n_slots = codes.new_codes(len(order), len(grid.origin)), n_panels * LANES
        drifts = np.empty(len(order), np.float32), np.empty(-(-len(order) // n_slots), np.float32)
        slot_bits = (1 << (n_slots - 1).bit_length()) - 1
        self._groups = _Groups(n_panels, slot_bits, (order.argsort() // n_slots).astype(np.uint32), *drifts)

    def move_to(self, centres: Array, drift: Array) -> None:
        self._centres = centres
        codes.transpose(codes.encode(self._grid, centres, self.table.rows, self._encoded), True, self.table, 0)
        _record_drift(drift, self._grid.unit, self._groups)

    def new_bounds(self, n_rows: int) -> _Bounds:
        size = min(1024 if len(self._grid.origin) <= 128 else 256, padded(n_rows, _WORD))
        n_blocks = -(-n_rows // size)
        lower = np.zeros((n_blocks, len(self._groups.drift), size), np.float32)
        return _Bounds(np.full(n_rows, -1, np.int32), np.zeros((n_blocks, size), np.float32), lower)

    def assign(self, share: _Share) -> Array:
        """Update the labels and bounds of some rows, and return their moves, which the next call overwrites."""
        count = _reassign(self.table, self._groups, share.encoded, share.bounds, share.scratch, share.moves)
        return share.moves[: _settle(self.table, self._n_panels, share, self._centres, count)]


class DenseAssignment:
    def __init__(self, X: Array, grid: codes.Grid, encoded: codes.Codes, centres: Array, n_threads: int) -> None:
        self._n_threads = n_threads
        (n_rows, n_features), n_clusters = X.shape, len(centres)
        # The bounds take no more memory than the rows do, or than a fixed allowance.
        n_panels = -(-n_clusters // (LANES * max(16, n_features, 2**24 // n_rows)))
        self._centres = DenseCentres(
            grid, _neighbourly_order(centres, np.arange(n_clusters), n_panels * LANES), n_panels
        )
        self.labels, upper, lower = self._centres.new_bounds(n_rows)
        n_blocks, size = upper.shape
        row_nanoseconds = 2 + (4 + 0.06 * n_features) * len(self._centres.table.panels)  # with most of them skipped
        step, self._shares = chunk_for(n_blocks, size * row_nanoseconds), []
        for start in range(0, n_blocks, step):
            blocks, rows = slice(start, start + step), slice(start * size, (start + step) * size)
            bounds = _Bounds(self.labels[rows], upper[blocks], lower[blocks])
            self._shares.append(new_share(rows.start, X[rows], encoded.part(rows), bounds))

    def update(self, centres: Array, drift: Array) -> Array:
        self._centres.move_to(centres, drift)
        shares, assign = self._shares, self._centres.assign
        return np.concatenate(run_tasks(lambda task, _: assign(shares[task]), len(shares), self._n_threads))
