"""Build the histograms of all of a step's jobs in one launch.

Shared memory has a column for each lane, and at any moment the lanes of a warp work on different columns, so
their atomic additions never meet in a bank. A 64-bit addition is two native 32-bit ones, with a carry.
"""

import numpy as np
from numba import uint32

from skmlx._engines.boosting.gpu.memory import Bins, Tree, Work
from skmlx._engines.boosting.lanes import BYTE_STRIDE
from skmlx._engines.boosting.partition import row_buffer
from skmlx._runtime.cuda import DeviceArray, card, cuda, device_function, kernel

THREADS = 1024
BYTES_PER_COLUMN = 256 * 16
_FEWEST_ROWS = 2048  # for a block, or clearing and flushing would outweigh them


def n_columns() -> int:
    return next(n for n in (32, 16, 8) if n * BYTES_PER_COLUMN <= card().shared_bytes)


def words_per_group(n_features: int) -> int:
    """A block takes this many words of each row. With fewer features than columns, several columns share one."""
    return min(n_columns() // 8, 1 if n_features <= 8 else 2 if n_features <= 16 else 4)


@device_function
def last_at_or_before(records: DeviceArray, n_records: int, position: int) -> int:
    """The last of some records whose ascending `offset` is at most `position`."""
    low, high = 0, n_records
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if records[middle].offset <= position else (low, middle)
    return low


@device_function
def _add_wide(shared: DeviceArray, cell: int, plane: int, value: int) -> None:
    low, high = np.uint32(value & 0xFFFFFFFF), np.uint32(value >> 32 & 0xFFFFFFFF)
    before = cuda.atomic.add(shared, np.uint32(cell), low)
    cuda.atomic.add(shared, np.uint32(cell + plane), np.uint32(high + np.uint32(np.uint32(before + low) < low)))


@device_function
def _take_wide(shared: DeviceArray, cell: int, plane: int) -> np.int64:
    value = np.int64(shared[cell + plane]) << 32 | np.int64(shared[cell])
    shared[cell] = shared[cell + plane] = 0
    return value


@kernel(max_threads=THREADS)
def build(tree: Tree, work: Work, bins: Bins, n_columns: int, n_words: int) -> None:
    """Blocks take equal stretches of the jobs' rows, laid end to end once for each group of features."""
    shared, state, thread = cuda.shared.array(0, uint32), tree.state[0], cuda.threadIdx.x
    n_rows, n_groups, plane, lane = (
        state.n_job_rows,
        bins.words.shape[1] // n_words,
        256 * n_columns,
        thread & n_columns - 1,
    )
    share = max(_FEWEST_ROWS, (n_rows * n_groups + cuda.gridDim.x - 1) // cuda.gridDim.x)
    position, end = cuda.blockIdx.x * share, min((cuda.blockIdx.x + 1) * share, n_rows * n_groups)
    if position >= end:
        return
    for cell in range(thread, 4 * plane, cuda.blockDim.x):
        shared[cell] = 0
    while position < end:
        group, within = position // n_rows, position % n_rows
        job = work.jobs[last_at_or_before(work.jobs, state.n_jobs, within)]
        node = tree.nodes[job.built]
        start = node.start + within - job.offset
        stop, rows = min(node.stop, start + end - position), work.rows[row_buffer(node.depth)]
        cuda.syncthreads()
        for i in range(start + thread, stop, cuda.blockDim.x):
            row = rows[i]
            gradient, mass = work.pairs[row, 0], work.pairs[row, 1]
            following = bins.words[row, group * n_words + (lane >> 3 & n_words - 1)]
            for w in range(n_words):
                word, following = following, bins.words[row, group * n_words + ((lane >> 3 ^ w + 1) & n_words - 1)]
                for j in range(8):
                    column = lane ^ 8 * w + j
                    cell = (word >> 8 * (column & 7) & 255) * n_columns + column
                    _add_wide(shared, cell, plane, gradient)
                    _add_wide(shared, cell + 2 * plane, plane, mass)
        cuda.syncthreads()
        for cell in range(thread, plane, cuda.blockDim.x):
            gradient, mass = _take_wide(shared, cell, plane), _take_wide(shared, cell + 2 * plane, plane)
            feature = 8 * n_words * group + (cell & 8 * n_words - 1)
            if mass and feature < len(bins.features):
                slot = feature * BYTE_STRIDE + np.int64(np.uint32(cell) // np.uint32(n_columns))
                cuda.atomic.add(work.histograms, (node.slot, 2 * slot), gradient)
                cuda.atomic.add(work.histograms, (node.slot, 2 * slot + 1), mass)
        position += stop - start
