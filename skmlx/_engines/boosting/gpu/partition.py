"""Move the rows of a step's parents to their children. Order within a node is free, since sums are integers."""

from typing import Any

import numpy as np

from skmlx._engines.boosting.formulas import goes_right
from skmlx._engines.boosting.gpu.histograms import last_at_or_before
from skmlx._engines.boosting.gpu.memory import PARTITION_CHUNK, Bins, Tree, Work
from skmlx._engines.boosting.partition import row_buffer
from skmlx._runtime.cuda import cuda, kernel

THREADS = 256
_RUN = 8  # rows that a thread places with one atomic addition


@kernel(max_threads=THREADS)
def partition(tree: Tree, work: Work, bins: Bins) -> None:
    """A block sorts a chunk to the two ends of a tile, reserves room in each child, and copies the tile out."""
    tile = cuda.shared.array(PARTITION_CHUNK, np.uint32)
    sides = cuda.shared.array(256, np.uint8)
    placed = cuda.shared.array(1, np.uint32)  # rows at the right end << 16 | rows at the left
    starts = cuda.shared.array(2, np.int64)
    own = cuda.local.array(_RUN, np.uint32)
    state, thread = tree.state[0], cuda.threadIdx.x
    for chunk in range(cuda.blockIdx.x, state.n_chunks, cuda.gridDim.x):
        place = last_at_or_before(work.parents, state.n_parents, chunk)
        node, split = tree.nodes[work.parents[place].node], tree.splits[work.parents[place].node]
        feature, column = bins.features[split.feature], bins.columns[split.feature]
        start = node.start + (chunk - work.parents[place].offset) * PARTITION_CHUNK
        rows = work.rows[row_buffer(node.depth), start : min(start + PARTITION_CHUNK, node.stop)]
        cuda.syncthreads()
        for bin_ in range(thread, feature.n_bins + 1, cuda.blockDim.x):
            sides[bin_] = goes_right(split, feature, tree.bits, bin_)
        if thread == 0:
            placed[0] = 0
        cuda.syncthreads()
        for first in range(_RUN * thread, len(rows), _RUN * cuda.blockDim.x):
            n_own, n_right, rights = min(_RUN, len(rows) - first), 0, 0
            for i in range(_RUN):  # no load here waits for another row's
                own[i] = rows[first + min(i, n_own - 1)]
            for i in range(_RUN):
                right = 1 if (sides[column[own[i]]] != 0) & (i < n_own) else 0
                n_right, rights = n_right + right, rights | right << i
            before: Any = np.int64(cuda.atomic.add(placed, 0, np.uint32(n_right << 16 | n_own - n_right)))
            low, high = before & 0xFFFF, len(rows) - 1 - (before >> 16)
            for i in range(_RUN):
                right = rights >> i & 1
                if i < n_own:
                    tile[np.uint32(high if right else low)] = own[i]
                low, high = low + 1 - right, high - right
        cuda.syncthreads()
        n_left = np.int64(placed[0]) & 0xFFFF
        if thread < 2:
            taken = cuda.atomic.add(work.cursors, (place, thread), len(rows) - n_left if thread else n_left)
            starts[thread] = tree.nodes[node.left + thread].start + taken
        cuda.syncthreads()
        children = work.rows[row_buffer(node.depth + 1)]
        for i in range(thread, len(rows), cuda.blockDim.x):
            children[starts[0] + i if i < n_left else starts[1] + len(rows) - 1 - i] = tile[i]
