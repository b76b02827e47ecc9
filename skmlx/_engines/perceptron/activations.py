"""The hidden units' functions, and the forward pass of a fitted network."""

import contextlib
from typing import Any

import numpy as np

from skmlx._math.elementary import exp, sigmoid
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
def _shift_and_activate(kind: int, intercepts: Array, values: Array) -> None:
    for row in values:
        for j in range(len(row)):
            row[j] += intercepts[j]
        activate(kind, row)


def raw_outputs(X: Any, coefs: list[Array], intercepts: list[Array], kind: int, n_threads: int) -> Array:
    """The last layer before its link. X is dense or CSR, and passes through in runs that stay in the cache."""
    n_rows, dtype = X.shape[0], np.result_type(X.dtype, coefs[0].dtype)
    kinds = [kind] * (len(coefs) - 1) + [IDENTITY]
    layers = [(np.asarray(W, dtype), np.array(b, dtype)) for W, b in zip(coefs, intercepts, strict=True)]
    if any(b.shape != W.shape[1:] for W, b in layers):
        raise ValueError("Each of intercepts_ must have one entry for each column of its matrix in coefs_.")
    out = np.empty((n_rows, len(intercepts[-1])), dtype)

    def fill(start: int, stop: int) -> None:
        values = X if stop - start == n_rows else X[start:stop]
        for kind, (W, b) in zip(kinds, layers, strict=True):
            values = np.ascontiguousarray(values @ W)
            _shift_and_activate(kind, b, values)
        out[start:stop] = values

    chunk = max(256, 2**17 // max(len(b) for _, b in layers))
    with single_threaded_blas() if n_rows > chunk or (n_threads == 1 and n_rows > 8) else contextlib.nullcontext():
        run_chunks(fill, n_rows, chunk, n_threads)
    return out
