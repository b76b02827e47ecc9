"""Rows as bin numbers, laid out for the two things that growing a tree does: scan a column, and visit a row.

Most features are a byte a row. Those that are mostly one value, or have too many bins for a byte, list their entries.
The choice affects speed alone: the histograms, and so the model, are the same.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmlx._engines.boosting.edges import Edges
from skmlx._engines.boosting.lanes import MAX_SHARING_BINS, own_lanes, place_slots, share_lanes
from skmlx._engines.boosting.records import FEATURE
from skmlx._runtime.alignment import aligned_empty
from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_chunks

MAX_BYTE_BINS = 255  # the last value of the byte is for missing
_CELLS_PER_TASK = 2**16
_TILE = 512
# Measured in nanoseconds a row, to decide which features are worth storing as entries.
_BYTE_COST, _ENTRY_COST, _ROW_OF_ENTRIES_COST, _MAX_ENTRY_DENSITY = 0.45, 1.5, 6.0, 0.15


class BinnedRows(NamedTuple):
    features: Array  # FEATURE: first those stored as bytes, then those stored as entries
    columns: Array  # uint8 (n_byte_features, n_rows)
    words: Array  # int64 (n_rows, n_words): the same features by row, in eight lanes to a word
    lanes: Array  # LANE (n_lanes + 1,)
    code_slots: Array  # uint32
    column_start: Array  # int64 (n_entry_features + 1,)
    column_rows: Array  # uint32, ascending within a column
    column_bins: Array  # uint32
    row_start: Array  # int64 (n_rows + 1,), or empty if there are no entry features
    row_slots: Array  # uint32: the same entries by row, as histogram slots


@kernel
def _assign_bins(values: Array, start: Array, edges: Array, edge_start: Array, bins: Array) -> None:
    """Write the bin of each value, given as one run for each feature."""
    for feature in range(len(start) - 1):
        own = edges[edge_start[feature] : edge_start[feature + 1]]
        for tile in range(start[feature], start[feature + 1], _TILE):
            stop = min(tile + _TILE, start[feature + 1])
            x, found = values[tile:stop], bins[tile:stop]
            for i in range(len(x)):
                found[i] = 0
            # Binary searches in lockstep, which leaves no branch to guess and no load to wait for.
            n_candidates = len(own) + 1
            while n_candidates > 1:
                half = n_candidates // 2
                probes = own[half - 1 :]
                for i in range(len(x)):
                    found[i] += select(probes[found[i]] < x[i], half, 0)
                n_candidates -= half
            for i in range(len(x)):
                found[i] = found[i] if x[i] == x[i] else len(own) + 1


@kernel
def pack_words(columns: Array, chosen: Array, row_bytes: Array, start: int, stop: int) -> None:
    """Write the chosen columns side by side into `row_bytes[start:stop]`."""
    for tile in range(start, stop, _TILE):
        rows = row_bytes[tile : min(tile + _TILE, stop)]
        for lane in range(len(chosen)):
            column = columns[chosen[lane], tile:]
            for i in range(len(rows)):
                rows[i, lane] = column[i]
        for lane in range(len(chosen), rows.shape[1]):
            for i in range(len(rows)):
                rows[i, lane] = i & 15  # unused lanes vary, so that no addition waits for the one before


def _bins(values: Array, start: Array, edges: Edges, missing: float) -> Array:
    exact = np.array(values, np.float64, order="C")
    if missing == missing:
        exact[(values == missing) & ~np.repeat(edges.categorical, np.diff(start)).reshape(exact.shape)] = np.nan
    bins = np.empty(exact.shape, np.uint32)
    _assign_bins(exact.ravel(), start.astype(np.int64), edges.values, edges.start, bins.ravel())
    return bins


def _arrange(edges: Edges, order: Array, default_bins: Array, monotone: Array) -> Array:
    features = np.zeros(len(order), FEATURE)
    features["index"], features["n_bins"], features["monotone"] = order, edges.n_bins[order], monotone[order]
    features["categorical"], features["default_bin"] = edges.categorical[order], default_bins[order]
    return features


def byte_features(edges: Edges, monotone: Array) -> Array:
    """FEATURE records for a table stored wholly as bytes, each in its own lane."""
    features = _arrange(edges, np.arange(len(monotone)), np.full(len(monotone), -1), monotone)
    place_slots(features, own_lanes(len(features)))
    return features


class Binner:
    """Fixes the layout from the training data, then bins it and any held-out rows alike."""

    def __init__(self, edges: Edges, monotone: Array, missing: float, n_threads: int) -> None:
        self._edges, self._missing, self._n_threads = edges, missing, n_threads
        n_features = len(monotone)
        self._zero_bins, mode_bins = (
            _bins(values, np.arange(n_features + 1), edges, missing) for values in (np.zeros(n_features), edges.modes)
        )
        density = 1 - edges.mode_shares
        is_wide, is_rare = edges.n_bins > MAX_BYTE_BINS, density <= _MAX_ENTRY_DENSITY
        share_of_lane = np.minimum(np.log2(edges.n_bins + 1) / 8, 1)
        savings = _BYTE_COST * share_of_lane - _ENTRY_COST * density
        as_entries = is_wide | (is_rare & (savings[is_rare].sum() > _ROW_OF_ENTRIES_COST))
        # Bytes that may share a lane stand together. Entries go from dense to rare, so those still live come first.
        order = np.lexsort((np.where(as_entries, -density, edges.n_bins <= MAX_SHARING_BINS), as_entries))
        self._byte_columns, self._entry_columns = np.split(order, [n_features - as_entries.sum()])
        self.features, self._sparse_features = (  # sparse input leaves out its zeros
            _arrange(edges, order, np.where(leaves_out, bins.astype(np.int64), -1), monotone)
            for leaves_out, bins in ((as_entries & is_rare, mode_bins), (as_entries, self._zero_bins))
        )

    def bin(self, X: Any, rows: Array | None = None, for_training: bool = True) -> BinnedRows:
        """Bin X, or just some ascending `rows` of it. Held-out rows need no layout by row."""
        n_rows = X.shape[0] if rows is None else len(rows)
        columns = np.empty((len(self._byte_columns), n_rows), np.uint8)
        if sparse.issparse(X):
            by_column = self._bin_sparse((X if rows is None else X[rows]).tocsc(), columns)
        else:
            by_column = self._bin_dense(X, rows, columns)

        features = (self._sparse_features if sparse.issparse(X) else self.features).copy()
        lanes = share_lanes(columns, features["n_bins"]) if for_training else own_lanes(len(columns))
        by_lane, chosen = place_slots(features, lanes), lanes.first_features[:-1]
        # Histograms read four words at a time, so up to three past the end.
        words = aligned_empty((n_rows * for_training, -(-len(chosen) // 8)), np.int64)
        chunk = max(_TILE, 8 * _CELLS_PER_TASK // (len(chosen) + 1))
        run_chunks(pack_words, len(words), chunk, self._n_threads, columns, chosen, words.view(np.uint8))
        for lane, codes in lanes.codes.items():
            words.view(np.uint8)[:, lane] = codes

        row_start, row_slots = np.empty(0, np.int64), np.empty(0, np.uint32)
        if for_training and len(self._entry_columns):
            by_row = by_column.tocsr()
            row_start = by_row.indptr.astype(np.int64)
            row_slots = by_row.data + features["first_slot"][len(columns) :].astype(np.uint32)[by_row.indices]
        entries = by_column.indptr.astype(np.int64), by_column.indices.astype(np.uint32), by_column.data
        return BinnedRows(features, columns, words, *by_lane, *entries, row_start, row_slots)

    def _bin_dense(self, X: Array, rows: Array | None, columns: Array) -> Any:
        """Fill the byte columns, and return the other features' bins as a CSC matrix."""
        default_bins = self.features["default_bin"][len(columns) :, None]

        def bin_rows(start: int, stop: int) -> tuple[Array, Array, Array]:
            block = (X[start:stop] if rows is None else X[rows[start:stop]]).T
            bins = _bins(block, np.arange(len(block) + 1) * (stop - start), self._edges, self._missing)
            columns[:, start:stop] = bins.astype(np.uint8)[self._byte_columns]
            entries = bins[self._entry_columns]
            stored = np.flatnonzero(entries != default_bins)
            feature, row = np.divmod(stored, stop - start)
            return entries.ravel()[stored], (row + start).astype(np.int32), feature.astype(np.int32)

        chunks = run_chunks(bin_rows, columns.shape[1], max(64, _CELLS_PER_TASK // X.shape[1]), self._n_threads)
        bins, row, feature = map(np.concatenate, zip(*chunks, strict=True))
        return sparse.csc_array((bins, (row, feature)), shape=(columns.shape[1], len(default_bins)))

    def _bin_sparse(self, X: Any, columns: Array) -> Any:
        bins = _bins(X.data, X.indptr, self._edges, self._missing)
        for column, j in zip(columns, self._byte_columns, strict=True):
            stored = slice(X.indptr[j], X.indptr[j + 1])
            column[:], column[X.indices[stored]] = self._zero_bins[j], bins[stored]
        return sparse.csc_array((bins, X.indices, X.indptr), shape=X.shape)[:, self._entry_columns]
