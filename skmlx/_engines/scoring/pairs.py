"""The one count behind every classification measure: how often each pair of codes occurs."""

import numpy as np

from skmlx._runtime.jit import Array, kernel, readonly
from skmlx._runtime.threads import run_chunks

_ROWS_PER_TASK = 2**18


def code_range(codes: Array) -> tuple[int, int]:
    """The least and the greatest of at least one int64."""
    return _range(readonly(codes))


def count_pairs(first: Array, second: Array, shape: tuple[int, int], weights: Array | None, n_threads: int) -> Array:
    """A table of the rows, or their weight, with each pair of int64 codes. The codes must lie within `shape`."""
    arrays = readonly(first), readonly(second), readonly(np.empty(0) if weights is None else weights)
    # Consecutive rows go to different copies of a small table, so that a common pair need not wait for itself.
    n_copies = 4 if shape[0] * shape[1] <= 256 < len(first) // 16 else 1

    def count(start: int, stop: int) -> Array:
        tables = np.zeros((n_copies, *shape))
        _count(*arrays, tables, start, stop)
        return tables.sum(axis=0) if n_copies > 1 else tables[0]

    parts = run_chunks(count, len(first), max(_ROWS_PER_TASK, 8 * shape[0] * shape[1]), n_threads)
    return sum(parts[1:], parts[0])


@kernel
def _range(codes: Array) -> tuple[int, int]:
    least = greatest = codes[0]
    for i in range(len(codes)):
        least, greatest = min(least, codes[i]), max(greatest, codes[i])
    return least, greatest


@kernel
def _count(first: Array, second: Array, weights: Array, tables: Array, start: int, stop: int) -> None:
    last_copy = np.uint64(len(tables) - 1)
    for i in range(np.uint64(start), np.uint64(stop)):
        tables[i & last_copy, np.uint64(first[i]), np.uint64(second[i])] += weights[i] if len(weights) else 1.0
