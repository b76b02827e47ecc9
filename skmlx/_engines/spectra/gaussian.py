"""Distances under a Gaussian that has its own spread along a few axes, and one spread across them."""

import numpy as np

from skmlx._engines.scaling.affine import rescale
from skmlx._engines.thin.affine import Affine
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_chunks


def squared_distances(X: Array, mean: Array, axes: Array, spreads: Array, n_threads: int) -> Array:
    """Mahalanobis's, in float64. `spreads` has an entry for each row of `axes`, and then for each other direction."""
    (n, d), k, out, dtype = X.shape, len(axes), np.zeros(len(X)), np.result_type(X.dtype, axes.dtype)
    there, back = Affine(axes.T, np.zeros(k, dtype), dtype, n), Affine(axes, np.zeros(d, dtype), dtype, n)
    along, across, ones = 1 / spreads[:k], np.full(d, 1 / spreads[-1]), np.ones(d)

    def fill(start: int, stop: int) -> None:
        rows = np.ascontiguousarray(X[start:stop], dtype)
        gaps = rescale(rows, mean, ones, divide=True, in_place=False, n_threads=1)[0]
        with np.errstate(over="ignore", invalid="ignore"):  # each thread has its own setting
            _add_squares(coordinates := there(gaps), along, out[start:stop])
            if k < d:  # the residual itself, since a difference of squares would cancel
                _add_squares(np.subtract(gaps, back(coordinates), out=gaps), across, out[start:stop])

    run_chunks(fill, n, max(2**16 // d, 256), n_threads)
    return out


@kernel(reorder=True)
def _add_squares(rows: Array, scales: Array, out: Array) -> None:
    for i in range(len(rows)):
        total = 0.0
        for j in range(len(scales)):
            scaled = rows[i, j] * scales[j]
            total += scaled * scaled
        out[i] += total
