"""Bin edges from a sample of rows. A value falls in the first bin whose edge it does not exceed."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmlx._runtime.jit import Array, helper, kernel
from skmlx._runtime.threads import run_chunks

SAMPLE_ROWS = 200_000
_CELLS_PER_TASK = 2**15
_HEAVY = 8  # a value with this many bins' worth of rows gets a bin of its own
_RARE, _FEWEST_SHARES = 0.15, 8


class Edges(NamedTuple):
    values: Array  # float64: each feature's edges, ascending
    start: Array  # int64 (n_features + 1,)
    modes: Array  # float64 (n_features,): the sample's commonest value, which may be NaN
    mode_shares: Array  # float64 (n_features,)
    categorical: Array  # bool (n_features,)

    @property
    def n_bins(self) -> Array:
        return np.diff(self.start) + 1


@helper
def _between(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return middle if (low <= middle) & (middle < high) else low


@helper
def _place_edges(values: Array, masses: Array, max_bins: int, edges: Array) -> int:
    """Write the edges for distinct, ascending values with integer masses, and return how many there are."""
    total = n_heavy = heavy_mass = n_edges = seen = 0
    least = 2**62
    for mass in masses:
        total, least = total + mass, min(least, mass)
    heavy = _HEAVY * total // max_bins
    for mass in masses:
        n_heavy += mass > heavy
        heavy_mass += mass if mass > heavy else 0

    # The bins that heavy values leave over go to equal shares of the rest.
    n_shares, light_mass, share = max_bins - 2 * n_heavy, total - heavy_mass, 1
    if light_mass < _RARE * total and light_mass < 2 * least * len(values):
        # Scattered values in a few rows, as in sparse data. Far fewer bins are still finer than a dense feature's.
        n_shares = min(n_shares, max(_FEWEST_SHARES, int(max_bins * math.sqrt(light_mass / total))))
    if len(values) <= (max_bins if n_shares == max_bins - 2 * n_heavy else n_shares):
        heavy = 0  # a bin for every value
    for i in range(len(values) - 1):
        seen += masses[i] if masses[i] <= heavy else 0
        if (masses[i] > heavy) | (masses[i + 1] > heavy) | (seen * n_shares >= share * light_mass):
            inside_value = (masses[i] <= heavy) & (masses[i + 1] <= heavy) & (seen * n_shares > share * light_mass)
            edges[n_edges] = values[i] if inside_value else _between(values[i], values[i + 1])
            n_edges += 1
            share = seen * n_shares // max(light_mass, 1) + 1
    return n_edges


@kernel
def _edges_of_columns(values: Array, masses: Array, start: Array, max_bins: int, n_edges: Array, modes: Array) -> None:
    """Replace each sorted run of `values` (NaN last) by its edges, packed to the front. `masses` is used up.

    Also writes `n_edges`, and each run's commonest value and its mass to `modes` (n_columns, 2).
    """
    written = 0
    for column in range(len(start) - 1):
        first = end = start[column]
        mode, mode_mass = np.nan, 0
        for i in range(first, start[column + 1]):
            value, mass = values[i], masses[i]
            if value != value:
                mode_mass += mass
            elif end > first and value == values[end - 1]:
                masses[end - 1] += mass
            elif mass:
                values[end], masses[end] = value + 0.0, mass
                end += 1
        for i in range(first, end):
            if masses[i] > mode_mass:
                mode, mode_mass = values[i], masses[i]
        modes[column, 0], modes[column, 1] = mode, mode_mass
        n_edges[column] = _place_edges(values[first:end], masses[first:end], max_bins, values[written:])
        written += n_edges[column]


def _sorted_dense(block: Array, masses: Array | None, missing: float) -> tuple[Array, Array, Array]:
    values = np.array(block.T, order="C")
    if missing == missing:
        values[values == missing] = np.nan
    if masses is None:
        values.sort()
        sorted_masses = np.ones(values.shape, np.int64)
    else:
        order = values.argsort()
        values, sorted_masses = np.take_along_axis(values, order, 1), masses[order]
    return values.astype(np.float64, copy=False).ravel(), sorted_masses.ravel(), np.arange(len(values) + 1) * len(block)


def _sorted_sparse(block: Any, masses: Array | None, missing: float) -> tuple[Array, Array, Array]:
    """Each column's entries, and one zero that stands for all the absent ones."""
    n_rows, n_columns = block.shape
    entry_masses = np.ones(block.nnz, np.int64) if masses is None else masses[block.indices]
    stored = np.diff(np.append(0, entry_masses.cumsum())[block.indptr])
    values = np.append(block.data, np.zeros(n_columns, block.dtype))
    values[values == missing] = np.nan
    all_masses = np.append(entry_masses, (n_rows if masses is None else masses.sum()) - stored)
    columns = np.append(np.repeat(np.arange(n_columns), np.diff(block.indptr)), np.arange(n_columns))
    by_value = values.argsort()
    order = by_value[np.sort(columns[by_value] << 32 | np.arange(len(values))) & 2**32 - 1]
    return values[order].astype(np.float64), all_masses[order], block.indptr + np.arange(n_columns + 1)


def sample_rows(n_rows: int, size: int, seed: Any, start: int = 0, stop: int | None = None) -> Array:
    """One row at random from each of `size` equal stretches; all of them, if there are no more than that.

    Only those from `start` to `stop` are worked out and returned.
    """
    stop = n_rows if stop is None else stop
    if n_rows <= size:
        return np.arange(start, stop)
    first, last = start * size // n_rows, min(stop * size // n_rows + 1, size)
    bounds, generator = np.arange(first, last + 1) * n_rows // max(size, 1), np.random.PCG64(seed)
    shares = np.random.Generator(generator.advance(int(first))).random(last - first)
    rows = bounds[:-1] + (shares * np.diff(bounds)).astype(np.int64)
    return rows[(start <= rows) & (rows < stop)]


def find_edges(
    X: Any,
    rows: Array | None,
    weights: Array | None,
    n_categories: Array,
    max_bins: int,
    missing: float,
    n_threads: int,
) -> Edges:
    """Edges from X, or some `rows` of it, which have `weights`. `n_categories` is -1 for a numeric feature."""
    masses = None
    if weights is not None:  # as integers, so that dense and sparse columns add up alike
        masses = np.ceil(np.ldexp(weights, 40 - np.frexp(weights.sum())[1])).astype(np.int64)
    n_rows, n_features = X.shape[0] if rows is None else len(rows), X.shape[1]
    if is_sparse := sparse.issparse(X):
        X, rows = (X if rows is None else X[rows]).tocsc(), None
    n_edges, modes = np.zeros(n_features, np.int64), np.empty((n_features, 2))

    def edges_of(first: int, last: int) -> Array:
        block = X[:, first:last] if rows is None else X[rows, first:last]
        runs = (_sorted_sparse if is_sparse else _sorted_dense)(block, masses, missing)
        _edges_of_columns(*runs, int(max_bins), n_edges[first:last], modes[first:last])
        return runs[0][: n_edges[first:last].sum()].copy()

    cells_per_column = X.nnz // n_features + 1 if is_sparse else n_rows
    values = np.concatenate(run_chunks(edges_of, n_features, _CELLS_PER_TASK // cells_per_column + 1, n_threads))
    categorical = n_categories >= 0
    if categorical.any():  # a bin for each category, whether or not the sample has it
        per_feature = np.split(values, n_edges.cumsum()[:-1])
        for j in np.flatnonzero(categorical):
            per_feature[j] = np.arange(1, n_categories[j]) - 0.5
        values, n_edges = np.concatenate(per_feature), np.array([len(edges) for edges in per_feature])
    mode_shares = modes[:, 1] / (n_rows if masses is None else masses.sum())
    return Edges(values, np.append(0, n_edges.cumsum()), modes[:, 0], mode_shares, categorical)
