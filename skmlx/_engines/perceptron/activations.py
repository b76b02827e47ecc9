"""The hidden units' functions, and the forward pass of a fitted network."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.linear.products import times_matrix
from skmlx._engines.thin.affine import Affine
from skmlx._math.elementary import exp, sigmoid
from skmlx._math.rows import as_rows
from skmlx._runtime.jit import Array, helper, kernel
from skmlx._runtime.threads import run_chunks, single_threaded_blas

IDENTITY, LOGISTIC, TANH, RELU = range(4)
ACTIVATIONS = {"identity": IDENTITY, "logistic": LOGISTIC, "tanh": TANH, "relu": RELU}


@helper
def activate(kind: int, values: Array) -> None:
    if kind == RELU:
        for j in range(len(values)):
            values[j] = np.float32(0) if values[j] < 0 else values[j]
    elif kind == LOGISTIC:
        for j in range(len(values)):
            values[j] = sigmoid(np.float64(values[j]))
    elif kind == TANH:
        for j in range(len(values)):
            values[j] = 1.0 - 2.0 / (1.0 + exp(2.0 * values[j]))


@helper
def chain(kind: int, outputs: Array, deltas: Array) -> None:
    """Multiply `deltas` by the function's slope where it gave `outputs`."""
    one = np.float32(1)  # a plain 1 would turn float32 arithmetic into float64
    if kind == RELU:
        for j in range(len(deltas)):
            deltas[j] *= one if outputs[j] > 0 else np.float32(0)
    elif kind == LOGISTIC:
        for j in range(len(deltas)):
            deltas[j] *= outputs[j] * (one - outputs[j])
    elif kind == TANH:
        for j in range(len(deltas)):
            deltas[j] *= one - outputs[j] * outputs[j]


@kernel
def _activate_all(kind: int, values: Array) -> None:
    activate(kind, values)


def _sparse_layer(X: Any, W: Array, b: Array) -> Callable[[int, int], Array]:
    """The first layer's sums for a run of rows."""
    if X.nnz < 4 * len(W):  # too few entries to repay a copy of the weights
        return lambda start, stop: np.ascontiguousarray((X if stop - start == X.shape[0] else X[start:stop]) @ W + b)
    rows, coef = as_rows(X), np.empty((len(W) + 1, len(b)))
    coef[:-1], coef[-1] = W, b

    def sums(start: int, stop: int) -> Array:
        times_matrix(rows, start, coef, out := np.empty((stop - start, len(b))))
        return out.astype(W.dtype, copy=False)

    return sums


def raw_outputs(
    X: Any,
    coefs: list[Array],
    intercepts: list[Array],
    kind: int,
    n_threads: int,
    refuse: Callable[[Array], None] | None = None,
) -> Array:
    """The last layer before its link. X is dense or CSR, and passes through in runs that stay in the cache.

    If X has not been scanned, `refuse` is shown the values of any run that are not all finite.
    """
    n_rows, dtype, is_sparse = X.shape[0], np.result_type(X.dtype, coefs[0].dtype), sparse.issparse(X)
    weights = [(np.asarray(W, dtype), np.asarray(b, dtype)) for W, b in zip(coefs, intercepts, strict=True)]
    if any(b.shape != W.shape[1:] for W, b in weights) or len(coefs[0]) != X.shape[1]:
        raise ValueError("coefs_ must have a row for each input, and intercepts_ an entry for each of their columns.")
    kinds = [kind] * (len(coefs) - 1) + [IDENTITY]
    layers = [
        Affine(W, b, dtype, n_rows, floor=0.0 if kind == RELU else -np.inf)
        for kind, (W, b) in zip(kinds, weights, strict=True)
    ]
    first = _sparse_layer(X, *weights[0]) if is_sparse else lambda start, stop: layers[0](X[start:stop])
    out = np.empty((n_rows, len(intercepts[-1])), dtype)

    def fill(start: int, stop: int) -> None:
        given = X.data[X.indptr[start] : X.indptr[stop]] if is_sparse else X[start:stop]
        if refuse and not np.isfinite(given).all():
            refuse(given)
        values = first(start, stop)
        for depth, kind in enumerate(kinds):
            values = layers[depth](values) if depth else values
            if kind in (LOGISTIC, TANH) or (is_sparse and not depth):
                _activate_all(kind, values.reshape(-1))
        out[start:stop] = values

    most = max(256, 2**17 // max(len(b) for _, b in weights))
    chunk = n_rows if n_rows <= most else -(-n_rows // (2 * -(-n_rows // (2 * most))))  # an even number of equal runs
    with single_threaded_blas() if n_rows > chunk or (n_threads == 1 and n_rows > 8) else contextlib.nullcontext():
        run_chunks(fill, n_rows, chunk, n_threads)
    return out
