"""Move the rows of a step's parents to their children. Order within a node is free, since sums are integers."""

import numpy as np

from skmlx._engines.boosting.formulas import goes_right
from skmlx._engines.boosting.gpu.histograms import last_at_or_before
from skmlx._engines.boosting.gpu.memory import PARTITION_CHUNK, Bins, Tree, Work
from skmlx._engines.boosting.partition import row_buffer
from skmlx._runtime.cuda import cuda, kernel

THREADS = 512


@kernel(max_threads=THREADS)
def partition(tree: Tree, work: Work, bins: Bins) -> None:
    """A block sorts a chunk to the two ends of a tile, reserves room in each child, and copies the tile out."""
    tile = cuda.shared.array(PARTITION_CHUNK, np.uint32)
    sides = cuda.shared.array(256, np.uint8)
    counts = cuda.shared.array(2, np.int32)
    starts = cuda.shared.array(2, np.int64)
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
        if thread < 2:
            counts[thread] = 0
        cuda.syncthreads()
        for i in range(thread, len(rows), cuda.blockDim.x):
            row = rows[i]
            if sides[column[row]]:
                tile[len(rows) - 1 - cuda.atomic.add(counts, 1, 1)] = row
            else:
                tile[cuda.atomic.add(counts, 0, 1)] = row
        cuda.syncthreads()
        if thread < 2:
            taken = cuda.atomic.add(work.cursors, (place, thread), counts[thread])
            starts[thread] = tree.nodes[node.left + thread].start + taken
        cuda.syncthreads()
        children = work.rows[row_buffer(node.depth + 1)]
        for i in range(thread, len(rows), cuda.blockDim.x):
            children[starts[0] + i if i < counts[0] else starts[1] + len(rows) - 1 - i] = tile[i]
