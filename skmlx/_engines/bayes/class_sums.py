"""The sufficient statistics of naive Bayes: sums over each class's rows. Those of sets of rows add, or merge."""

import numpy as np

from skmlx._engines.linear.products import add_row
from skmlx._engines.scaling.layout import rows_per_task
from skmlx._engines.scaling.moments import Moments, merge
from skmlx._math.rows import Rows, as_rows
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_chunks

_CANCELLED = 1e-10


@kernel
def add_to_classes(X: Rows, first: int, labels: Array, weights: Array, sums: Array) -> None:
    """Add the rows from `first` on, one for each label, to `sums` (classes, columns). No weights means ones."""
    for i in range(len(labels)):
        add_row(X, first + i, weights[i] if len(weights) else 1.0, sums[labels[i]])


@kernel(reorder=True)
def _add_deviations(X: Array, labels: Array, weights: Array, centres: Array, sums: Array, squares: Array) -> None:
    for i in range(len(labels)):
        k, weight = np.uint64(labels[i]), weights[i] if len(weights) else 1.0
        for j in range(X.shape[1]):
            gap = X[i, j] - centres[k, j]
            sums[k, j] += weight * gap
            squares[k, j] += weight * gap * gap


def class_moments(X: Array, labels: Array, weights: Array, n_classes: int, n_threads: int) -> Moments:
    """Moments with a row for each class. The second pass over a run of rows finds it in the cache."""

    def moments(start: int, stop: int) -> Moments:
        rows, own_labels, own_weights = as_rows(X[start:stop]), labels[start:stop], weights[start:stop]
        mass = np.bincount(own_labels, own_weights if len(weights) else None, n_classes)[:, None].astype(np.float64)
        divisor = np.where(mass > 0, mass, 1)
        centres, deviations, squares = np.zeros((3, n_classes, X.shape[1]))
        add_to_classes(rows, 0, own_labels, own_weights, centres)
        centres /= divisor
        _add_deviations(rows, own_labels, own_weights, centres, deviations, squares)
        with np.errstate(invalid="ignore", over="ignore"):
            error = deviations / divisor  # zero but for rounding, which it thus reveals
            corrected = squares - error * deviations
            corrected[corrected < _CANCELLED * squares] = 0  # so that a constant column is known as one
            return Moments(mass, centres + error, corrected)

    return merge(run_chunks(moments, len(X), rows_per_task(len(X), n_classes * X.shape[1] // 2, X.size), n_threads))
