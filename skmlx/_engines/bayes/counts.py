"""Counting and scoring for the discrete kinds of naive Bayes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.bayes.class_sums import add_to_classes
from skmlx._engines.bayes.posterior import Posterior
from skmlx._engines.linear.products import times_matrix
from skmlx._engines.scaling.layout import ENTRIES_PER_TASK, rows_per_task
from skmlx._engines.thin.affine import Affine
from skmlx._math.rows import as_rows
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_chunks

# Checks entries and turns them into counts. Dense rows reach it a run at a time, so X is never copied whole.
ToCounts = Callable[[Array], Array]


def _sparse_counts(X: Any, to_counts: ToCounts) -> Any:
    return as_rows(type(X)((to_counts(X.data), X.indices, X.indptr), shape=X.shape))


def class_counts(X: Any, to_counts: ToCounts, labels: Array, weights: Array, n_classes: int, n_threads: int) -> Array:
    """The weighted sum of each class's rows, (classes, columns)."""
    stored = _sparse_counts(X, to_counts) if sparse.issparse(X) else None
    step = ENTRIES_PER_TASK // X.shape[1] + 1

    def count(start: int, stop: int) -> Array:
        sums = np.zeros((n_classes, X.shape[1]))
        if stored is not None:
            add_to_classes(stored, start, labels[start:stop], weights[start:stop], sums)
            return sums
        for first in range(start, stop, step):
            run = slice(first, min(first + step, stop))
            add_to_classes(as_rows(to_counts(X[run])), 0, labels[run], weights[run], sums)
        return sums

    total, *others = run_chunks(
        count, len(labels), rows_per_task(len(labels), n_classes * X.shape[1] // 4, X.size), n_threads
    )
    for sums in others:
        total += sums
    return total


def linear_posterior(X: Any, to_counts: ToCounts, coef: Array, n_threads: int) -> Posterior:
    """For a log joint that is linear in the counts. `coef` is (columns + 1, classes), with the intercepts last."""
    stored = _sparse_counts(X, to_counts) if sparse.issparse(X) else None
    n_rows, n_classes = X.shape[0], coef.shape[1]

    dense = Affine(coef[:-1], coef[-1], coef.dtype, n_rows if stored is None else 0)

    def joint(start: int, stop: int) -> Array:
        scores = np.empty((stop - start, n_classes))
        if stored is None:
            dense(to_counts(X[start:stop]).astype(np.float64, copy=False), scores)
        else:
            times_matrix(stored, start, coef, scores)
        return np.ascontiguousarray(scores.T)

    chunk = ENTRIES_PER_TASK // (X.size // n_rows + 4 * n_classes) + 32
    return Posterior(joint, n_rows, n_classes, chunk, n_threads, calls_blas=stored is None and n_rows > 32)
