"""A point to measure from, so that rows far from zero keep their digits."""

import numpy as np

from skmlx._runtime.jit import Array

_SAMPLE_ROWS = 31


def sample_stride(n_rows: int) -> int:
    """Between the rows that `central_row` reads. Given only those, it reads them all."""
    return max(1, -(-n_rows // _SAMPLE_ROWS))


def central_row(X: Array) -> Array:
    """Each feature's median over a few rows. It is one of the feature's own values, so whole numbers stay whole."""
    sample = np.sort(X[:: sample_stride(len(X))], axis=0)
    return sample[len(sample) // 2].astype(np.float64)
