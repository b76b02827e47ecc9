"""The blocked loop: exact reduced distances between dense rows, a cache-sized block at a time.

Rows are transposed into *panels* of shape (features, rows), so that SIMD lanes hold different rows and each
distance is still summed in feature order. To reduce over all pairs, give each thread a chunk of queries and
consume `distance_blocks`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.extending import overload

from skmlx._math.distances import VECTOR_FORMULAS, Formula, add_term, finish
from skmlx._math.indices import padded
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, kernel, readonly
from skmlx._runtime.threads import run_chunks

LANES = 16
_PANEL_ROWS = 64
_BLOCK_ENTRIES = 2**17


@overload(abs, jit_options={"forceinline": True}, strict=False)
def _abs(vector: Any) -> Any:
    if isinstance(vector, simd.Vector):
        return lambda vector: simd.absolute(vector)


@overload(max, jit_options={"forceinline": True}, strict=False)
def _max(*vectors: Any) -> Any:
    if isinstance(vectors[0], simd.Vector):
        return lambda a, b: simd.maximum(a, b)


def _totals_in_registers(formula: Formula, query: Array, panel: Array, totals: Array) -> None:
    n_features, width = panel.shape
    for first in range(0, width, LANES):
        total = simd.splat(0.0, LANES)
        for feature in range(n_features):
            values = simd.load(panel, feature * width + first, LANES)
            total = add_term(formula, total, simd.splat(query[feature], LANES), values, feature)
        simd.store(totals, first, total)


def panel_totals(formula: Formula, query: Array, panel: Array, totals: Array) -> None:
    """Write the fold of a float64 query with each column of a panel, whose width is a multiple of `LANES`."""
    n_features, width = panel.shape
    for row in range(width):
        totals[row] = 0.0
    for feature in range(n_features):
        value = query[feature]
        for row in range(width):
            totals[row] = add_term(formula, totals[row], value, panel[feature, row], feature)


@overload(panel_totals, jit_options={"forceinline": True, "fastmath": False, "error_model": "numpy"}, strict=False)
def _panel_totals(formula: Any, *args: Any) -> Any:
    return _totals_in_registers if formula.instance_class in VECTOR_FORMULAS else panel_totals


@kernel
def _fill(formula: Formula, queries: Array, X: Array, panel: Array, totals: Array, block: Array) -> None:
    """Write block[q, r], the reduced distance from queries[q] to X[r]. `panel` and `totals` are scratch."""
    width = panel.shape[1]
    for first in range(0, len(X), width):
        rows = X[first : first + width]
        for row in range(len(rows)):
            for feature in range(X.shape[1]):
                panel[feature, row] = rows[row, feature]
        for q in range(len(queries)):
            query, out = queries[q], block[q, first:]
            panel_totals(formula, query, panel, totals)
            for row in range(len(rows)):
                out[row] = finish(formula, totals[row], query, rows[row])


def as_queries(X: Array) -> Array:
    return readonly(np.ascontiguousarray(X, np.float64))


def fill_block(formula: Formula, queries: Array, X: Array, block: Array) -> Array:
    """Write and return the reduced distances from each of the queries to each row of X."""
    width = min(_PANEL_ROWS if X.shape[1] <= 256 else 2 * LANES, padded(len(X), LANES))
    rows = readonly(np.ascontiguousarray(X))
    _fill(formula, as_queries(queries), rows, np.zeros((X.shape[1], width)), np.empty(width), block)
    return block


def distance_blocks(formula: Formula, queries: Array, X: Array) -> Iterator[tuple[int, Array]]:
    """Yield `start` and the reduced distances from the queries to rows `start` onwards, until X is used up.

    Each block overwrites the last. Around 128 queries at a time make the best use of the caches.
    """
    queries = as_queries(queries)
    step = min(len(X), max(1, _BLOCK_ENTRIES // (len(queries) * _PANEL_ROWS)) * _PANEL_ROWS)
    space = np.empty(len(queries) * step)
    for start in range(0, len(X), step):
        rows = X[start : start + step]
        yield start, fill_block(formula, queries, rows, space[: len(queries) * len(rows)].reshape(len(queries), -1))


def pairwise(formula: Formula, queries: Array, X: Array, n_threads: int) -> Array:
    """All reduced distances, with a row for each query."""
    out = np.empty((len(queries), len(X)))
    run_chunks(
        lambda start, stop: fill_block(formula, queries[start:stop], X, out[start:stop]),
        len(queries),
        max(128, 2**21 // X.size),
        n_threads,
    )
    return out
