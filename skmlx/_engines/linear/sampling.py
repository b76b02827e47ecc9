"""Samples of rows that do not depend on how the rows are spread over a cluster, and that stay where they are.

Each piece skips to its own part of one random stream. Its rows are given by its own numbers, and a piece that has
none in the sample is left out.
"""

from typing import Any

import numpy as np

from skmlx._runtime.jit import Array
from skmlx._runtime.remote import ByPiece, collect, each, only, starts, total, unpacked


def sample_rows(importance: Any, size: float) -> tuple[Any, Any]:
    """Up to about `size` rows, and the factors that make a sum over them an unbiased estimate of the whole.

    If no row that matters is left out, the factor is 1.0.
    """
    if (n_useful := total(np.count_nonzero, importance)) <= size:
        return (_filled(each(np.flatnonzero, importance)) if 0 < 2 * n_useful < len(importance) else slice(None)), 1.0
    ends = np.cumsum(collect(lambda running: running[-1], running := each(np.cumsum, importance)))
    spans = ByPiece(zip([0.0, *ends[:-1]], ends, strict=True))
    rows, factors = unpacked(each(_marked_rows, importance, running, spans, int(size), ends[-1] / int(size)), 2)
    return _filled(rows), factors


def scaled_sample(values: Array, rows: Array | slice, factors: Array | float) -> Array:
    return values[rows] * factors


def one_row_in_each(block: int, table: Any) -> Any:
    """A random row from each whole block of so many rows."""
    counts = collect(len, table)
    return _filled(each(_rows_of_blocks, table, starts(counts), block, sum(counts) // block))


def _filled(rows: Any) -> Any:
    return only(rows, collect(len, rows))


def _stream(seed: int, n_skipped: int) -> np.random.Generator:
    """From its word of 64 bits with this number."""
    return np.random.Generator(np.random.PCG64(seed).advance(int(n_skipped)))


def _marked_rows(importance: Array, running: Array, span: tuple, size: int, step: float) -> tuple[Array, Array]:
    """There is a mark in each `step` of the whole running sum, of which these rows cover a span."""
    low, high = span
    steps = np.arange(first := int(low / step), min(size, int(high / step) + 1))
    marks = (steps + _stream(size, first).random(len(steps))) * step
    hits = np.searchsorted(running, marks[(low <= marks) & (marks < high)] - low)
    rows, counts = np.unique(hits.clip(max=len(running) - 1), return_counts=True)
    return rows, counts * step / importance[rows]


def _rows_of_blocks(table: Array, start: int, block: int, n_blocks: int) -> Array:
    first_word = start // block // 2  # a word makes two draws, and for a power of two none is rejected
    blocks = np.arange(2 * first_word, min(n_blocks, (start + len(table)) // block + 1))
    rows = block * blocks + _stream(0, first_word).integers(block, size=len(blocks)) - start
    return rows[(rows >= 0) & (rows < len(table))]
