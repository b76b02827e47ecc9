"""From the vectors of words to the vectors of documents."""

import numpy as np

from skmlx._runtime.jit import Array, kernel, readonly


def mean_vectors(vectors: Array, rows: Array, bounds: Array) -> Array:
    """The mean of each document's `rows` of `vectors`, without those that are -1; zeros if none is left."""
    means = np.zeros((len(bounds) - 1, vectors.shape[1]), np.float32)
    _average(readonly(vectors), rows, bounds, np.empty(vectors.shape[1]), means)
    return means


@kernel
def _average(vectors: Array, rows: Array, bounds: Array, total: Array, means: Array) -> None:
    for document in range(len(means)):
        count = 0
        for k in range(len(total)):
            total[k] = 0
        for row in rows[bounds[document] : bounds[document + 1]]:
            if row >= 0:
                count += 1
                for k in range(len(total)):
                    total[k] += vectors[np.uint64(row), k]
        share = 1 / max(count, 1)
        for k in range(len(total)):
            means[document, k] = total[k] * share
