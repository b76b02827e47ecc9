"""Brute force among sparse rows, for formulas that are sums.

Two rows differ from what each would be against zero only in the features that they share, and an inverted index
finds those. That sum can cancel, so it serves as a lower bound; the rows that it cannot rule out are merged exactly.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.distances.index import Index, new_heaps, offer_block
from skmlx._math.distances import (
    Cosine,
    Formula,
    SparseRow,
    SteepMinkowski,
    add_term,
    fold,
    reduced_distance,
    sparse_row,
)
from skmlx._math.rows import Csr, as_rows
from skmlx._runtime.jit import Array, inline, kernel, readonly

_BLOCK_ENTRIES = 2**17


@inline
def _emptied(row: SparseRow) -> SparseRow:
    return SparseRow(row.data[:0], row.indices[:0])


@kernel
def _totals_against_zero(formula: Formula, X: Csr, totals: Array) -> None:
    for i in range(X.shape[0]):
        row = sparse_row(X, i)
        totals[i] = fold(formula, row, _emptied(row))


@kernel
def _bound(
    formula: Formula, queries: Csr, columns: Csr, row_totals: Array, longest_row: int, sign: float, block: Array
) -> None:
    """Write lower bounds on the reduced distances, which rise or fall with the formula's total as `sign` says."""
    for q in range(len(block)):
        query, line = sparse_row(queries, q), block[q]
        keep = 1.0 - 2.0**-44 * (longest_row + len(query.data) + 1)  # all but the worst case of rounding
        query_total = reduced_distance(formula, query, _emptied(query))
        for row in range(len(line)):
            line[row] = keep * (query_total + row_totals[row])
        for entry in range(len(query.data)):
            feature, a = query.indices[entry], query.data[entry]
            column, alone = sparse_row(columns, feature), add_term(formula, 0.0, a, 0.0, feature)
            for position in range(len(column.data)):
                b = column.data[position]
                apart = add_term(formula, alone, 0.0, b, feature)
                line[column.indices[position]] += sign * add_term(formula, -apart, a, b, feature)


@kernel
def _refine(formula: Formula, queries: Csr, X: Csr, likely: Array, exact: Array, limits: Array, block: Array) -> None:
    """Make exact every entry up to the query's limit, or the farthest of its `likely` rows. `exact` is scratch."""
    for q in range(len(block)):
        query, line, limit = sparse_row(queries, q), block[q], limits[q]
        for place, row in enumerate(likely[q]):
            if row < len(line):
                exact[place], line[row] = reduced_distance(formula, query, sparse_row(X, row)), np.inf
                limit = max(limit, exact[place])
        for row in range(len(line)):
            if not line[row] > limit:
                line[row] = reduced_distance(formula, query, sparse_row(X, row))
        for place, row in enumerate(likely[q]):
            if row < len(line):
                line[row] = exact[place]


def totals_against_zero(formula: Formula, X: Csr) -> Array:
    _totals_against_zero(formula, X, totals := np.empty(X.shape[0]))
    return totals


def float_rows(X: Any) -> Any:
    if not sparse.issparse(X):
        X = sparse.csr_array(X)
    rows: Any = as_rows(X)
    return rows._replace(data=readonly(rows.data.astype(np.float64, copy=False)))


class SparseIndex(Index):
    def __init__(self, formula: Formula, X: Any) -> None:
        self.formula, self.n_rows = formula, X.shape[0]
        self._rows, self._columns = float_rows(X), float_rows(X.T)
        self._longest_row = int(np.diff(X.indptr).max())
        self._sign = -1.0 if isinstance(formula, Cosine) else 1.0
        self._row_totals = totals_against_zero(formula, self._rows)
        self.query_nanoseconds = 200 + 2 * self.n_rows
        self.largest_chunk = max(1, min(_BLOCK_ENTRIES // self.n_rows, 2**20 // X.shape[1] + 16))

    def _blocks(self, queries: Any, k: int, limits: Array | None) -> Iterator[tuple[int, Array]]:
        queries = float_rows(queries)
        n_queries = queries.shape[0]
        block = np.empty((n_queries, self.n_rows))
        if isinstance(self.formula, SteepMinkowski):  # not a sum, so the columns give no bound
            block.fill(0.0)
        else:
            _bound(self.formula, queries, self._columns, self._row_totals, self._longest_row, self._sign, block)
        bounds, likely = new_heaps(n_queries, k)
        if limits is None:
            offer_block(readonly(block), 0, bounds, likely)
            limits = np.zeros(n_queries)
        _refine(self.formula, queries, self._rows, likely, bounds[0], readonly(limits), block)
        yield 0, block
