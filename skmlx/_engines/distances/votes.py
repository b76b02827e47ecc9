"""The votes of each query's neighbours."""

from numba import uint64

from skmlx._runtime.jit import Array, kernel


@kernel
def add_votes(rows: Array, say: Array, labels: Array, votes: Array) -> bool:
    """Add `say` (n_queries, k) to `votes` (n_queries, n_classes). Return False at a row or label out of range."""
    for query in range(len(rows)):
        for place in range(rows.shape[1]):
            row = uint64(rows[query, place])
            if row >= uint64(len(labels)) or uint64(labels[row]) >= uint64(votes.shape[1]):
                return False
            votes[query, uint64(labels[row])] += say[query, place]
    return True
