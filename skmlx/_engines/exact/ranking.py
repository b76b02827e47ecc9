"""Turn features into keys, once for all the trees of a fit. Distinct values keep distinct keys, at any precision.

For the best split, keys count the distinct values. For random splits they are spaced as the values are, so that a
threshold drawn evenly between two keys is drawn evenly between their values.
"""

from typing import Any

import numpy as np
from numba import uint64
from scipy import sparse

from skmlx._engines.exact.state import COLUMN, MISSING_KEY, Record, Table
from skmlx._math.keys import HIGHEST, LOWEST, key_of
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import leading_zeros
from skmlx._runtime.jit import Array, helper, kernel
from skmlx._runtime.threads import run_tasks

MOST_ROWS = 2**30 - 2
_VALUES_A_TASK = 2**17
_FINE_STEPS = 2**30
_DENSE_BYTES = 2**28


@kernel
def _number_small_integers(values: Array, starts: Array, keys: Array, done: Array) -> None:
    """Number, without sorting, each run of `values` that holds whole numbers that fit a byte of keys."""
    for run in range(len(done)):
        these, least, most = values[starts[run] : starts[run + 1]], np.inf, -np.inf
        done[run] = True
        for value in these:
            least, most = value if value < least else least, value if value > most else most
            if most - least > 254 or np.floor(value) < value:
                done[run] = False
                break
        if done[run]:
            out = keys[starts[run] :]
            for i in range(len(these)):
                out[i] = np.int32(these[i] - least + 1.0 if these[i] == these[i] else MISSING_KEY)


@kernel
def _pack(values: Array, packed: Array) -> int:
    """Pack the leading bits of each value above its place in its row of `values`. Return the mask for places."""
    n = values.shape[1]
    place_bits = 64 - leading_zeros(uint64(n))
    for run in range(len(values)):
        least, most = HIGHEST, LOWEST
        for i in range(n):
            packed[run, i] = key = key_of(values[run, i] if values[run, i] == values[run, i] else values[run, 0])
            least, most = min(least, key), max(most, key)
        dropped = uint64(max(place_bits + 2 - leading_zeros(uint64(most - least)), 0))
        for i in range(n):
            leading = np.int64(uint64(packed[run, i] - least) >> dropped) + 1 if values[run, i] == values[run, i] else 0
            packed[run, i] = leading << place_bits | i
    return (1 << place_bits) - 1


@kernel
def _unpack(values: Array, order: Array, mask: int, ordered: Array) -> bool:
    """Turn sorted packed values into their order, and settle those whose leading bits tie. Give up if many do."""
    moves = 0
    for run in range(len(values)):
        for i in range(values.shape[1]):
            order[run, i] &= mask
            ordered[run, i] = values[run, uint64(order[run, i])]
        for i in range(1, values.shape[1]):
            at = i
            while at and ordered[run, at - 1] > ordered[run, at]:
                order[run, at - 1], order[run, at] = order[run, at], order[run, at - 1]
                ordered[run, at - 1], ordered[run, at] = ordered[run, at], ordered[run, at - 1]
                at, moves = at - 1, moves + 1
            if moves > 4 * values.size:
                return False
    return True


def _sort_rows(values: Array) -> tuple[Array, Array]:
    """Each row's order and its sorted values. NumPy sorts integers several times faster than it finds an order."""
    order, ordered = np.empty(values.shape, np.int64), np.empty_like(values)
    mask = _pack(values, order)
    order.sort()
    if _unpack(values, order, mask, ordered):
        return order, ordered
    order = values.argsort()
    return order, np.take_along_axis(values, order, 1)


@helper
def _spacing(ordered: Array) -> tuple[float, float, bool]:
    """Half the least value, the keys for each unit of half a value, and whether that scale alone keeps them apart."""
    least, last, gap = np.nan, np.nan, np.inf
    for value in ordered:
        if value == value:
            gap = min(gap, value / 2 - last) if value / 2 > last else gap
            least, last = least if least == least else value / 2, value / 2
    steps = np.rint((last - least) / gap)
    if not (last - least > 2.0**-900):
        return least, 0.0, False
    is_grid, previous = steps < 2**16 - 1, np.nan
    for value in ordered[: len(ordered) * is_grid]:
        step = (value / 2 - least) / (last - least) * steps
        if abs(step - np.rint(step)) > 2.0**-10 or (value > previous and value / 2 == previous / 2):
            is_grid = False
        previous = value
    return least, (steps if is_grid else _FINE_STEPS) / (last - least), is_grid


@kernel
def _number_sorted(ordered: Array, order: Array, starts: Array, targets: Array, spaced: bool, keys: Array) -> None:
    """Write the keys of each sorted run, whose `order` counts from `targets[run]`; or skip it if that is negative."""
    for run in range(len(targets)):
        if targets[run] < 0:
            continue
        least, scale, is_grid = _spacing(ordered[starts[run] : starts[run + 1]]) if spaced else (0.0, 0.0, False)
        rank, last = 0, np.nan
        for i in range(starts[run], starts[run + 1]):
            value, key = ordered[uint64(i)], MISSING_KEY
            if value == value:
                rank, last = rank + (value != last), value
                key = (1 if is_grid else rank) + int((value / 2 - least) * scale + 0.5)
            keys[uint64(targets[run] + order[uint64(i)])] = key


@helper
def _store_keys(keys: Array, column: Record, dense: Array) -> None:
    """Store a column's keys at its place, in as few bytes as they need. Each overwrites the last one's zeros."""
    top, at = 0, column.dense_at
    for i in range(len(keys)):
        top |= keys[i]
    column.log_width = log_width = (top >= 2**8) + (top >= 2**16)
    for i in range(len(keys)):
        simd.store(dense, at + (i << log_width), simd.reinterpret(simd.load(keys, i, 1), np.uint8))


@kernel
def _store_rows(keys: Array, columns: Array, dense: Array) -> None:
    for j in range(len(keys)):
        _store_keys(keys[j], columns[j], dense)


@kernel
def _store_listed(entries: Array, columns: Array, keys: Array, dense: Array) -> None:
    """Fill in the sparse columns that have a place in `dense`. `keys` is scratch."""
    for j in range(len(columns)):
        column = columns[j]
        if column.dense_at >= 0:
            for i in range(len(keys)):
                keys[i] = column.zero
            for entry in range(column.first_entry, column.first_entry + column.n_entries):
                keys[entries[entry, 0]] = entries[entry, 1]
            _store_keys(keys, column, dense)


def _dense_keys(values: Array, is_category: Array, spaced: bool) -> Array:
    n_columns, n = values.shape
    keys, done, starts = np.empty(values.shape, np.uint32), np.empty(n_columns, bool), n * np.arange(n_columns + 1)
    _number_small_integers(values.ravel(), starts, keys.ravel(), done)
    if is_category.any():
        keys[is_category] = np.nan_to_num(values[is_category] + 1, nan=MISSING_KEY)
    if len(rest := np.flatnonzero(~(done | is_category))):
        order, ordered = _sort_rows(values if len(rest) == n_columns else values[rest])
        _number_sorted(ordered.ravel(), order.ravel(), starts, starts[rest], spaced, keys.ravel())
    return keys


def _rank_dense(X: Array, columns: Array, spaced: bool, n_threads: int) -> Table:
    n, n_features = X.shape
    columns["dense_at"], columns["n_entries"] = 4 * n * np.arange(n_features), -1
    dense = np.empty(4 * n * n_features, np.uint8)
    n_tasks = n_threads * -(-X.size // (n_threads * _VALUES_A_TASK)) if 4 * X.size > _VALUES_A_TASK else 1
    batch = max(-(-n_features // n_tasks), 1 if X.flags.f_contiguous else 4)

    def rank(task: int, _: int) -> None:
        some = slice(task * batch, (task + 1) * batch)
        values = np.array(X[:, some].T, np.float64, order="C")
        _store_rows(_dense_keys(values, columns["n_categories"][some] > 0, spaced), columns[some], dense)

    run_tasks(rank, -(-n_features // batch), n_threads)
    return Table(columns, dense, np.empty(0, np.uint32))


@kernel
def _deal(order: Array, owners: Array, places: Array, dealt: Array) -> None:
    """Write each of `order` to its owner's next place in `dealt`."""
    for entry in order:
        dealt[places[owners[entry]]] = entry
        places[owners[entry]] += 1


def require_few_entries(X: Any) -> None:
    if X.nnz + X.shape[1] >= 2**32:
        raise ValueError(f"Trees take sparse matrices of up to 2**32 entries, and this one has {X.nnz:,}.")


def _rank_sparse(X: Any, columns: Array, spaced: bool) -> Table:
    X = sparse.csc_array(X, dtype=np.float64, copy=True)
    X.eliminate_zeros()
    (n, n_features), counts = X.shape, np.diff(X.indptr)
    require_few_entries(X)

    # A column that has zeros is ranked with one of them, placed first.
    has_zeros = counts < n
    values = np.insert(X.data, X.indptr[:-1][has_zeros], 0.0)
    starts = np.append(0, np.cumsum(counts + has_zeros))
    keys, done = np.empty(len(values), np.uint32), np.empty(n_features, bool)
    _number_small_integers(values, starts, keys, done)
    if not done.all():
        owners, order = np.repeat(np.arange(n_features), np.diff(starts)), np.empty(len(values), np.int64)
        _deal(_sort_rows(values[None])[0][0], owners, starts.copy(), order)
        _number_sorted(values[order], order, starts, -done.astype(np.int64), spaced, keys)
    columns["first_entry"], columns["n_entries"], columns["zero"] = X.indptr[:-1], counts, keys[starts[:-1]]
    entries = np.stack([X.indices.astype(np.uint32), np.delete(keys, starts[:-1][has_zeros])], axis=1)

    # Small nodes find their rows far faster in a dense column, so the fullest columns also get one.
    full = np.flatnonzero(256 * counts.astype(np.int64) >= n)
    full = full[np.argsort(-counts[full])][: max(_DENSE_BYTES, 16 * X.nnz) // (4 * n)]
    columns["dense_at"] = -1
    columns["dense_at"][full] = 4 * n * np.arange(len(full))
    dense = np.empty(4 * n * len(full), np.uint8)
    _store_listed(entries, columns, np.empty(n, np.uint32), dense)
    return Table(columns, dense, entries.ravel())


def new_columns(X: Any, n_categories: Any, directions: Any) -> Array:
    if X.shape[0] > MOST_ROWS:
        raise ValueError(f"Trees take up to {MOST_ROWS:,} rows, and X has {X.shape[0]:,}.")
    columns = np.zeros(X.shape[1], COLUMN)
    columns["n_categories"], columns["direction"] = n_categories, directions
    return columns


def rank_features(X: Any, n_categories: Any, directions: Any, spaced: bool, n_threads: int) -> Table:
    """The keys of a checked array or sparse matrix. For each feature: its categories, and its monotonic direction."""
    columns = new_columns(X, n_categories, directions)
    return _rank_sparse(X, columns, spaced) if sparse.issparse(X) else _rank_dense(X, columns, spaced, n_threads)
