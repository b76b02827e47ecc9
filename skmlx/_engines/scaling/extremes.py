"""The least and the greatest value of each column, leaving out NaN, in one pass."""

import numpy as np

from skmlx._engines.scaling.layout import ENTRIES_PER_TASK, as_stored
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.simd import load, max_lanes, maximum, min_lanes, minimum, splat, store
from skmlx._runtime.threads import run_chunks

_ROW_WIDTH = 64  # narrower rows are read eight at a time, as one


def column_extremes(X: Array, n_threads: int) -> tuple[Array, Array]:
    """A column of nothing but NaN gets infinity as its least value, and minus infinity as its greatest."""
    stored, by_column = as_stored(X)
    n_rows, n_columns = X.shape
    values, n_tasks = stored.reshape(-1), min(2 * n_threads, 1 + X.size // ENTRIES_PER_TASK)
    if by_column:
        scan, period, width, n_items = _scan_columns, n_rows, n_columns, X.size
    else:
        period = width = n_columns if n_columns >= _ROW_WIDTH else 8 * n_columns
        scan, n_items = _scan_rows, -(-X.size // period)

    def extremes(start: int, stop: int) -> tuple[Array, Array]:
        least, greatest = np.full(width, np.inf, X.dtype), np.full(width, -np.inf, X.dtype)
        scan(values, period, least, greatest, start, stop)
        return least, greatest

    parts = np.array(run_chunks(extremes, n_items, -(-n_items // n_tasks), n_threads))
    return parts[:, 0].reshape(-1, n_columns).min(axis=0), parts[:, 1].reshape(-1, n_columns).max(axis=0)


@kernel
def _scan_rows(values: Array, width: int, least: Array, greatest: Array, start: int, stop: int) -> None:
    """Update `least` and `greatest` from rows `start` to `stop`. The last row of all may be short."""
    # Four far-apart rows at a time: memory serves several streams faster than one, and there are fewer stores.
    quarter = (min(stop, len(values) // width) - start) // 4
    for row in range(start, start + quarter):
        for k in range(0, width, 8):
            j = min(k, width - 8)
            low, high = load(least, j, 8), load(greatest, j, 8)
            for stream in range(4):
                x = load(values, (row + stream * quarter) * width + j, 8)
                low, high = minimum(x, low), maximum(x, high)
            store(least, j, low)
            store(greatest, j, high)
    for row in range(start + 4 * quarter, stop):
        rest = values[row * width : (row + 1) * width]
        for j in range(len(rest)):
            least[j] = rest[j] if rest[j] < least[j] else least[j]
            greatest[j] = rest[j] if rest[j] > greatest[j] else greatest[j]


@kernel
def _scan_columns(values: Array, height: int, least: Array, greatest: Array, start: int, stop: int) -> None:
    """Update `least` and `greatest` from `values[start:stop]`, which holds one column after another."""
    for j in range(start // height, (stop - 1) // height + 1):
        first, end = max(start, j * height), min(stop, (j + 1) * height)
        lows, highs = splat(least[j], 16), splat(greatest[j], 16)
        for i in range(first, end - 15, 16):
            lows, highs = minimum(load(values, i, 16), lows), maximum(load(values, i, 16), highs)
        low, high = min_lanes(lows), max_lanes(highs)
        for value in values[end - (end - first) % 16 : end]:
            low, high = value if value < low else low, value if value > high else high
        least[j], greatest[j] = low, high
