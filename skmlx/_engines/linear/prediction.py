"""A fitted model's scores in one pass over X. Zero coefficients are not skipped, so NaN and infinity always show."""

from typing import Any

import numpy as np
from scipy import special

from skmlx._engines.bayes.posterior import Posterior
from skmlx._engines.linear.products import times_vector
from skmlx._engines.thin.affine import Affine, tiles
from skmlx._math.elementary import exp
from skmlx._math.rows import Csr
from skmlx._math.single_rows import row_dot
from skmlx._runtime.jit import Array, kernel, readonly
from skmlx._runtime.threads import run_chunks, thread_count

_TASK_ENTRIES = 2**18
_INDEX_TYPES, _VALUE_TYPES = {np.dtype("i4"), np.dtype("i8")}, {np.dtype("f4"), np.dtype("f8")}
_TASK_SCORES = 2**16
_FEW_CLASSES, _MANY_ROWS = 16, 2000  # NumPy's argmax is slow on short rows
_FEW_SCORES = 256
_STRIP = 1024  # rows, whose scores stay in the first cache


@kernel
def _sparse_scores(indptr: Array, indices: Array, data: Array, coef: Array, out: Array, start: int, stop: int) -> bool:
    """Write a run of rows of `out` (n_rows, n_outputs). Return False instead if those rows are malformed."""
    is_sound = indptr[start] >= 0 and indptr[stop] <= len(indices)
    for row in range(start, stop):
        is_sound &= indptr[row] <= indptr[row + 1]
    stored, lowest, highest = indices[indptr[start] : indptr[stop]], np.int32(0), np.int32(0)
    for position in range(len(stored)):
        lowest, highest = min(lowest, stored[position]), max(highest, stored[position])
    if not is_sound or lowest < 0 or highest >= coef.shape[1]:
        return False
    X = Csr(data, indices, indptr, (len(out), coef.shape[1]))
    for k in range(len(coef)):
        for row in range(start, stop):
            out[row, k] = row_dot(X, row, coef[k])
    return True


@kernel
def _times_columns(columns: Array, coef: Array, out: Array, start: int, stop: int) -> None:
    """`times_vector`, given the transpose of X."""
    for first in range(start, stop, _STRIP):
        scores = out[first : min(first + _STRIP, stop)]
        for i in range(len(scores)):
            scores[i] = coef[-1]
        for j in range(len(columns)):
            column, factor = columns[j, first:], coef[j]
            for i in range(len(scores)):
                scores[i] += factor * column[i]


@kernel
def _write_chances(log_odds: Array, out: Array) -> None:
    """Write the probabilities (n_rows, 2) of the two classes. The lesser keeps its digits."""
    for i in range(len(out)):
        odds = exp(-abs(np.float64(log_odds[i])))
        greater, is_second = 1.0 / (1.0 + odds), log_odds[i] > 0
        out[i, 0], out[i, 1] = greater * (odds if is_second else 1.0), greater * (1.0 if is_second else odds)


def _share_out(task: Any, n_rows: int, n_entries: int, n_jobs: int | None, *args: Any) -> list[Any]:
    if n_entries < _TASK_ENTRIES:
        return [task(*args, 0, n_rows)]
    return run_chunks(task, n_rows, -(-n_rows // (n_entries // _TASK_ENTRIES + 1)), thread_count(n_jobs), *args)


def sparse_products(X: Any, coef: Array, n_jobs: int | None) -> Array | None:
    """`X @ coef.T` for a CSR matrix of the right width that nobody has checked; its entries may be in any order.

    None if X is malformed or held in an unusual way, or if another order of `coef` would pay.
    """
    indptr, indices, data, n_rows, lines = X.indptr, X.indices, X.data, X.shape[0], coef.reshape(-1, X.shape[1])
    is_usual = (
        indptr.dtype == indices.dtype in _INDEX_TYPES
        and {data.dtype, coef.dtype} <= _VALUE_TYPES
        and indptr.shape == (n_rows + 1,)
        and data.shape == indices.shape == (data.size,)
        and indptr.flags.aligned & indices.flags.aligned & data.flags.aligned & lines.flags.aligned
    )
    if not (is_usual and n_rows and indptr[0] == 0) or (len(lines) > 1 and len(data) > X.shape[1]):
        return None
    out = np.empty((n_rows, len(lines)), np.promote_types(data.dtype, coef.dtype))
    arrays = map(np.ascontiguousarray, (indptr, indices, data, lines))  # `readonly` would cost as much as a few rows
    is_sound = all(_share_out(_sparse_scores, n_rows, 2 * len(data), n_jobs, *arrays, out))
    return (out if coef.ndim == 2 else out[:, 0]) if is_sound else None


def has_kernel(X: Array, n_outputs: int) -> bool:
    """Whether `dense_scores` takes these rows."""
    return X.flags.forc if n_outputs == 1 else tiles(len(X), X.shape[1], n_outputs, np.dtype(float))


def dense_scores(X: Array, coef: Array, n_jobs: int | None) -> Array:
    """`[X, 1] @ coef`, in float64."""
    out = np.empty((len(X), coef.shape[1]))
    if coef.shape[1] > 1:
        times = Affine(coef[:-1], coef[-1], coef.dtype, len(X))
        _share_out(lambda start, stop: times(X[start:stop], out[start:stop]), len(X), X.size + out.size, n_jobs)
        return out
    scores, rows, coef = out.ravel(), readonly(X), coef.ravel()
    if X.flags.c_contiguous:
        _share_out(lambda start, stop: times_vector(rows, start, coef, scores[start:stop]), len(X), X.size, n_jobs)
    else:
        _share_out(_times_columns, len(X), X.size, n_jobs, rows.T, coef, scores)
    return out


def _posterior(scores: Array, n_jobs: int | None) -> Posterior:
    def joint(start: int, stop: int) -> Array:
        return np.array(scores[start:stop].T, np.float64, order="C")

    (n_rows, n_classes), n_threads = scores.shape, thread_count(n_jobs) if scores.size > _TASK_SCORES else 1
    return Posterior(joint, n_rows, n_classes, max(64, _TASK_SCORES // 2 // n_classes), n_threads)


def best_classes(scores: Array, n_jobs: int | None) -> Array:
    """Here and below, a single score for each row stands for the log-odds of the second class."""
    if scores.ndim == 1:
        return (scores > 0).view(np.uint8)
    is_thin = len(scores) >= _MANY_ROWS and scores.shape[1] <= _FEW_CLASSES
    return _posterior(scores, n_jobs).labels() if is_thin else scores.argmax(axis=1)


def softmax_probabilities(scores: Array, n_jobs: int | None) -> Array:
    if scores.ndim == 1:
        _write_chances(np.ascontiguousarray(scores), out := np.empty((len(scores), 2), scores.dtype))
        return out
    if scores.size > _FEW_SCORES:
        return _posterior(scores, n_jobs).probabilities(scores.dtype)
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.divide(odds, odds.sum(axis=1, keepdims=True), out=odds)


def log_softmax_probabilities(scores: Array) -> Array:
    if scores.ndim == 1:
        return special.log_expit(np.multiply.outer(scores, np.array([-1, 1], scores.dtype)))
    return special.log_softmax(scores, axis=1)
