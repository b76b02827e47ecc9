"""The sufficient statistics of naive Bayes: sums over each class's rows. Those of sets of rows add, or merge."""

import numpy as np

from skmlx._engines.scaling.layout import rows_per_task
from skmlx._engines.scaling.moments import Moments, merge
from skmlx._math.rows import Rows, as_rows
from skmlx._math.single_rows import add_row
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_chunks

_CANCELLED = 1e-10


@kernel
def add_to_classes(X: Rows, first: int, labels: Array, weights: Array, sums: Array) -> None:
    """Add the rows from `first` on, one for each label, to `sums` (classes, columns). No weights means ones."""
    for i in range(len(labels)):
        add_row(X, first + i, weights[i] if len(weights) else 1.0, sums[labels[i]])


@kernel
def _find_moments(X: Array, labels: Array, weights: Array, mass: Array, sums: Array) -> None:
    """Fill `mass` (classes,) and `sums` (3, classes, columns), which start as zeros: means, squares and scratch."""
    centres, squares, deviations = sums[0], sums[1], sums[2]
    for i in range(len(labels)):
        k, weight = labels[i], weights[i] if len(weights) else 1.0
        mass[k] += weight
        add_row(X, i, weight, centres[k])
    for k in range(len(mass)):
        for j in range(X.shape[1] if mass[k] > 0 else 0):
            centres[k, j] /= mass[k]
    d, whole = X.shape[1], X.shape[1] & ~3
    for i in range(len(labels)):
        k, weight = labels[i], weights[i] if len(weights) else 1.0
        for j in range(0, whole, 4):
            gaps = simd.convert(simd.load(X, i * d + j, 4), np.float64) - simd.load(centres, k * d + j, 4)
            weighted = simd.splat(weight, 4) * gaps
            simd.add_to(deviations, k * d + j, weighted)
            simd.store(squares, k * d + j, simd.multiply_add(weighted, gaps, simd.load(squares, k * d + j, 4)))
        for j in range(d & 3):
            gap = X[i, whole + j] - centres[k, whole + j]
            deviations[k, whole + j] += weight * gap
            squares[k, whole + j] += weight * gap * gap
    for k in range(len(mass)):
        for j in range(d if mass[k] > 0 else 0):
            error = deviations[k, j] / mass[k]  # zero but for rounding, which it thus reveals
            corrected = squares[k, j] - error * deviations[k, j]
            centres[k, j] += error
            squares[k, j] = 0.0 if corrected < _CANCELLED * squares[k, j] else corrected  # so a constant is known


def class_moments(X: Array, labels: Array, weights: Array, n_classes: int, n_threads: int) -> Moments:
    """Moments with a row for each class. The second pass over a run of rows finds it in the cache."""

    def moments(start: int, stop: int) -> Moments:
        mass, sums = np.zeros(n_classes), np.zeros((3, n_classes, X.shape[1]))
        _find_moments(as_rows(X[start:stop]), labels[start:stop], weights[start:stop], mass, sums)
        return Moments(mass[:, None], sums[0], sums[1])

    return merge(run_chunks(moments, len(X), rows_per_task(len(X), n_classes * X.shape[1] // 2, X.size), n_threads))
