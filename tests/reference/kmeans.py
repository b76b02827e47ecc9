"""Lloyd's algorithm, with every distance and every mean computed afresh."""

import numpy as np

from tests.reference.neighbors import powered_distances


def lloyd(X, centres, weights, n_steps):
    """Centres, labels and inertia; None if a cluster ever empties, since there are many ways to mend that."""
    for _ in range(n_steps):
        labels = powered_distances(X, centres).argmin(axis=1)
        members = [labels == cluster for cluster in range(len(centres))]
        if not all(map(np.any, members)):
            return None
        centres = np.array([np.average(X[rows].astype(np.longdouble), 0, weights[rows]) for rows in members], float)
    squares = powered_distances(X, centres)
    return centres, squares.argmin(axis=1), squares.min(axis=1) @ weights
