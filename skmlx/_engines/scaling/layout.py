"""Dense matrices are read in the order in which they lie, by a kernel for rows or one for columns."""

import numpy as np

from skmlx._runtime.jit import Array, readonly

ENTRIES_PER_TASK = 2**18


def as_stored(X: Array) -> tuple[Array, bool]:
    """X or its transpose, read-only and C-contiguous, and whether it is the transpose."""
    by_column = X.shape[1] == 1 or (len(X) > 1 and abs(X.strides[0]) < abs(X.strides[1]))
    return readonly(np.ascontiguousarray(X.T if by_column else X)), by_column


def rows_per_task(n_rows: int, n_columns: int, n_entries: int) -> int:
    """Enough that a task's results, a few numbers for each column, are small beside its input."""
    return max(ENTRIES_PER_TASK, 64 * n_columns) * n_rows // (n_entries + 1) + 1
