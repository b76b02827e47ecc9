"""Note what the training rows need of each split, for export to a library that rounds them: see `narrowing`.

One pass over X finds the least and greatest value in each threshold's cell, which settles nearly every split. Rows are
taken down the trees only if they share a cell with a row on the threshold's other side.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import uint64
from scipy import sparse

from skmlx._engines.trees.narrowing import (
    CELL_LEFT,
    CELL_RIGHT,
    LARGEST,
    MET_ABSENT,
    MET_FLOAT32,
    MET_MISSING,
    SURVEYED,
    cells_of,
    is_numeric_split,
    parts_zero_from_missing,
)
from skmlx._engines.trees.store import CATEGORICAL, LEAF, MISSING_RIGHT, TreeStore, category_goes_right
from skmlx._math.elementary import bits_of
from skmlx._math.rows import Rows, as_rows, row_entry, row_span
from skmlx._runtime.devices import is_device_array, to_host
from skmlx._runtime.jit import Array, inline, kernel
from skmlx._runtime.remote import each, is_sparse, merged, total, unpacked
from skmlx._runtime.threads import run_tasks

_VALUES_A_TASK, _NODES_WORTH_SIFTING, _CACHED_NODES = 2**17, 2**13, 2**16
_TORN = CELL_LEFT | CELL_RIGHT


class _Cells(NamedTuple):
    """A hash table that numbers cells. Both sizes are powers of two."""

    sieve: Array  # uint8: a bit for each hash, which turns nearly all other cells away without a search
    slots: Array  # int32: a cell's number, or -1
    keys: Array  # uint64, by number


@inline
def _key(feature: int, number: float) -> int:
    """A float32 leaves the last 29 bits of a float64 free."""
    cell = np.float64(np.float32(min(max(number, -LARGEST), LARGEST))) + 0.0
    return uint64(bits_of(cell)) + uint64(feature)


@inline
def _hash(key: int) -> int:
    return (key ^ key >> uint64(32)) * uint64(0x9E3779B97F4A7C15) >> uint64(28)


@inline
def _admit(sieve: Array, key: int) -> None:
    sieve[_hash(key) >> uint64(3) & uint64(len(sieve) - 1)] |= uint64(1) << (_hash(key) & uint64(7))


@inline
def _passes(sieve: Array, key: int) -> bool:
    return sieve[_hash(key) >> uint64(3) & uint64(len(sieve) - 1)] >> (_hash(key) & uint64(7)) & uint64(1) != 0


@inline
def _slot(cells: _Cells, key: int) -> int:
    slot = _hash(key) & uint64(len(cells.slots) - 1)
    while cells.slots[slot] >= 0 and cells.keys[cells.slots[slot]] != key:
        slot = slot + uint64(1) & uint64(len(cells.slots) - 1)
    return slot


@kernel
def _admit_values(X: Rows, sieve: Array) -> None:
    for row in range(X.shape[0]):
        for position in row_span(X, row):
            feature, value = row_entry(X, row, position)
            _admit(sieve, _key(feature, value))


@kernel
def _sift_splits(store: TreeStore, sieve: Array, found: Array) -> int:
    """Write the numeric splits whose cells pass the sieve to `found`, and return how many there are."""
    n_found = 0
    for node in range(len(store.feature)):
        found[n_found] = node
        is_numeric = (store.feature[node] != LEAF) & (store.flags[node] & CATEGORICAL == 0)
        n_found += is_numeric & _passes(sieve, _key(store.feature[node], store.threshold[node]))
    return n_found


@kernel
def _number_cells(features: Array, thresholds: Array, cells: _Cells, numbers: Array) -> int:
    """Fill `cells`, write each threshold's cell to `numbers`, and return how many cells there are."""
    n_cells = 0
    for split in range(len(features)):
        key = _key(features[split], thresholds[split])
        slot = _slot(cells, key)
        if cells.slots[slot] < 0:
            cells.slots[slot], cells.keys[n_cells], n_cells = n_cells, key, n_cells + 1
            _admit(cells.sieve, key)
        numbers[split] = cells.slots[slot]
    return n_cells


@kernel
def _bound_cells(X: Rows, missing: float, cells: _Cells, ends: Array, is_inside: Array) -> None:
    """Widen `ends` (n_cells, 2) to each cell's values, and mark the rows that have one."""
    for row in range(X.shape[0]):
        for position in row_span(X, row):
            feature, value = row_entry(X, row, position)
            key = _key(feature, value)
            if _passes(cells.sieve, key) and value == value and value != missing:
                cell = cells.slots[_slot(cells, key)]
                if cell >= 0:
                    ends[cell, 0], ends[cell, 1] = min(ends[cell, 0], value), max(ends[cell, 1], value)
                    is_inside[row] = True


@kernel
def _walk(X: Rows, missing: float, store: TreeStore, roots: Array, values: Array, owners: Array, met: Array) -> bool:
    """Note in `met` what the rows meet below `roots`. Stop at a torn split, and return whether there was one.

    `values` and `owners`, all -1, are scratch for each feature.
    """
    for row in range(X.shape[0]):
        for position in row_span(X, row):
            feature, value = row_entry(X, row, position)
            values[feature], owners[feature] = value, row
        for root in roots:
            node = root
            while store.feature[node] != LEAF:
                j, threshold, flags = store.feature[node], store.threshold[node], store.flags[node]
                x = values[j] if owners[j] == row else 0.0
                if x != x or (x == missing and not flags & CATEGORICAL):
                    right = flags & MISSING_RIGHT != 0
                    met[node] |= MET_MISSING
                elif flags & CATEGORICAL:
                    right = category_goes_right(store.category_bits, threshold, x)
                else:
                    right = x > threshold
                    met[node] |= 0 if owners[j] == row else MET_ABSENT
                    if _key(j, x) == _key(j, threshold):
                        met[node] |= CELL_RIGHT if right else CELL_LEFT
                        if met[node] & _TORN == _TORN:
                            return True
                node = root + store.child[node] + right
    return False


def _power_above(count: int) -> int:
    return 1 << int(count).bit_length()


class _Sample:
    """Some ascending rows of X, or all, which are read in float64 blocks."""

    def __init__(self, X: Any, rows: Array | None, missing: float) -> None:
        self.X, self.rows = X.tocsr() if sparse.issparse(X) else X, rows
        self.missing = float(X.dtype.type(missing)) if abs(missing) <= LARGEST else missing  # as X holds it
        self.n_rows = X.shape[0] if rows is None else len(rows)
        self.n_values = X.size * self.n_rows // X.shape[0]  # a sparse matrix's size is what it stores

    def take(self, chosen: Array) -> "_Sample":
        return _Sample(self.X, chosen.nonzero()[0] if self.rows is None else self.rows[chosen], self.missing)

    def visit(self, task: Callable[[Rows, slice, int], Any], n_threads: int = 1, columns: Array | None = None) -> None:
        """Call `task(block, its places among the rows, worker)` for each block. A dense one may keep only `columns`."""
        size = _VALUES_A_TASK * self.n_rows // (self.n_values + 1) + 1

        def read(index: int, worker: int) -> None:
            places = slice(index * size, (index + 1) * size)
            is_whole = self.rows is None and size >= self.n_rows
            block = to_host(self.X if is_whole else self.X[places if self.rows is None else self.rows[places]])
            if columns is not None:
                block = block.take(columns, axis=1) if block.flags.c_contiguous else block[:, columns]
            task(as_rows(block.astype(np.float64, copy=False)), places, worker)

        run_tasks(read, -(-self.n_rows // size), n_threads)


def _occupied_splits(store: TreeStore, sample: _Sample) -> Array:
    """The numeric splits, less most of those whose cell is empty if a forest has so many that this pays."""
    n_nodes = len(store.feature)
    if n_nodes < _NODES_WORTH_SIFTING + sample.n_values // (2 if n_nodes < _CACHED_NODES else 16):
        return is_numeric_split(store).nonzero()[0]
    sieve, found = np.zeros(_power_above(2 * sample.n_values), np.uint8), np.empty(n_nodes + 1, np.int64)
    sample.visit(lambda block, *_: _admit_values(block, sieve))
    if sparse.issparse(sample.X):  # for the absent entries
        _admit_values(as_rows(np.zeros((1, sample.X.shape[1]))), sieve)
    return found[: _sift_splits(store, sieve, found)]


def _sides(store: TreeStore, splits: Array, sample: _Sample, n_threads: int) -> tuple[Array, Array]:
    """For each split, the sides of its cell that any row is on, whether or not it gets there; and the rows in any."""
    n, features, thresholds, columns = len(splits), store.feature[splits], store.threshold[splits], None
    is_read = np.bincount(features) > 0
    if not sparse.issparse(sample.X) and 2 * np.count_nonzero(is_read) < sample.X.shape[1]:
        columns, features = is_read.nonzero()[0], (is_read.cumsum(dtype=np.int32) - 1)[features]
    cells = _Cells(np.zeros(_power_above(8 * n), np.uint8), np.full(_power_above(2 * n), -1, "i4"), np.empty(n, "u8"))
    numbers, is_inside = np.empty(n, np.int32), np.zeros(sample.n_rows, bool)
    n_cells = _number_cells(features, thresholds, cells, numbers)
    n_threads = min(n_threads, sample.n_values // (16 * n_cells + _VALUES_A_TASK) + 1)
    ends = np.full((n_threads, n_cells, 2), [np.inf, -np.inf])

    def bound(X: Rows, places: slice, worker: int) -> None:
        _bound_cells(X, sample.missing, cells, ends[worker], is_inside[places])

    sample.visit(bound, n_threads, columns)
    if sparse.issparse(sample.X):  # for the absent entries
        has_zero = np.zeros(1, bool)
        _bound_cells(as_rows(np.zeros((1, sample.X.shape[1]))), sample.missing, cells, ends[0], has_zero)
        is_inside |= has_zero
    least, most = ends[:, :, 0].min(axis=0)[numbers], ends[:, :, 1].max(axis=0)[numbers]
    sides = CELL_LEFT * (least <= np.minimum(thresholds, most)) + CELL_RIGHT * (most > thresholds)
    return sides.astype(np.uint8), is_inside


def _met_at(store: TreeStore, splits: Array, sample: _Sample) -> Array:
    """What each of `splits` meets of the rows. A torn split rules out any export, so it ends the walk."""
    roots = store.tree_start[np.unique(np.searchsorted(store.tree_start, splits, "right") - 1)]
    met, n_features, is_torn = np.zeros(len(store.feature), np.uint8), sample.X.shape[1], False

    def walk(X: Rows, *_: Any) -> None:
        nonlocal is_torn
        is_torn = is_torn or _walk(X, sample.missing, store, roots, np.empty(n_features), np.full(n_features, -1), met)

    sample.visit(walk)
    return met[splits]


def _first_look(store: TreeStore, sample: _Sample, n_threads: int) -> tuple[Array, _Sample]:
    """Notes that take every row to reach every split; and the rows that lie in any threshold's cell."""
    is_narrow = sample.X.dtype == np.float32  # only the outermost cells then hold more than one value
    splits = np.flatnonzero(np.abs(store.threshold) >= LARGEST) if is_narrow else _occupied_splits(store, sample)
    notes = np.full(len(store.feature), SURVEYED | MET_FLOAT32 * is_narrow, np.uint8)
    if not len(splits):
        return notes, sample.take(np.zeros(sample.n_rows, bool))
    sides, is_inside = _sides(store, splits, sample, n_threads)
    notes[splits] = SURVEYED | sides
    return notes, sample.take(is_inside)


def _second_look(store: TreeStore, splits: Array, sample: _Sample) -> Array:
    return _met_at(store, splits, sample.take(_sides(store, splits, sample, 1)[1]))


def rows_in_cells(store: TreeStore, X: Any, rows: Array | None) -> Array:
    """Those of the rows that have a value in a threshold's cell, by operations that CuPy has too."""
    is_inside, splits = np.zeros(len(X), bool, like=X), is_numeric_split(store)
    for j in np.unique(store.feature[splits]).tolist():
        cells = np.asarray(np.unique(cells_of(store.threshold[splits & (store.feature == j)])), like=X)
        values = cells_of(X[:, j])
        is_inside |= cells[np.searchsorted(cells, values).clip(0, len(cells) - 1)] == values
    is_inside = to_host(is_inside)
    return np.flatnonzero(is_inside) if rows is None else rows[is_inside[rows]]


def survey(store: TreeStore, X: Any, rows: Any, n_threads: int, missing: float = np.nan) -> Array:
    """A byte of notes for each node, from the matrix that the trees were fitted on, or some ascending `rows` of it."""
    if is_device_array(X) and X.dtype == np.float64:  # no other row need come to the host
        rows = rows_in_cells(store, X, rows)
    first, inside = unpacked(each(_first_look, store, each(_Sample, X, rows, missing), n_threads), 2)
    notes = merged(np.bitwise_or, np.asarray, first).copy()
    if len(doubtful := np.flatnonzero(notes & _TORN == _TORN)):
        notes[doubtful] ^= _TORN & ~merged(np.bitwise_or, _second_look, store, doubtful, inside)
    return notes


def _count_holes(sample: _Sample) -> tuple[Array, Array]:
    """For each feature, its absent entries and its missing values."""
    X = sample.X if sample.rows is None else sample.X[sample.rows]
    parts = X.indices, X.indices[np.isnan(X.data) | (X.data == sample.missing)]
    stored, missing = (np.bincount(part, minlength=X.shape[1]) for part in parts)
    return X.shape[0] - stored, missing


def survey_absences(store: TreeStore, X: Any, rows: Any, missing: float) -> Array:
    """More notes, for a library that takes an entry that is absent from a sparse X as missing, and not as zero."""
    notes = np.zeros(len(store.feature), np.uint8)
    if missing == 0 or not is_sparse(X):
        return notes
    n_absent, n_missing = total(_count_holes, sample := each(_Sample, X, rows, missing))
    splits = np.flatnonzero(is_numeric_split(store) & (n_absent[store.feature] > 0))
    notes[splits] = MET_ABSENT
    if len(doubtful := splits[parts_zero_from_missing(store)[splits] & (n_missing[store.feature[splits]] > 0)]):
        notes[doubtful] = merged(np.bitwise_or, _met_at, store, doubtful, sample) & (MET_ABSENT | MET_MISSING)
    return notes
