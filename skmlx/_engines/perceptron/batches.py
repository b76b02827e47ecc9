"""Backpropagation over a sequence of batches, in one compiled call that a team of threads shares.

Going forward, a task is a block of a layer's outputs. Going back, it is a block of the layer's inputs: only that
task reads those rows of the weights, so it can step them at once, while their gradient is still in the cache.
"""

import numpy as np

from skmlx._engines.perceptron.activations import activate, chain
from skmlx._engines.perceptron.gemm import gemm
from skmlx._engines.perceptron.state import (
    BATCH_LOSS,
    BATCH_MASS,
    FIRST_ROW,
    GRADIENT_ONLY,
    N_STEPS,
    PHASE,
    TOTAL_LOSS,
    Examples,
    Network,
    Optimiser,
    Workspace,
)
from skmlx._engines.perceptron.steps import plan_step, step
from skmlx._math.elementary import log
from skmlx._math.losses import POISSON, SOFTMAX, SQUARED, derivatives, loss_value, softmax
from skmlx._math.rows import Csr, prefetch_row, row_entry, row_span
from skmlx._runtime.intrinsics import prefetch
from skmlx._runtime.jit import Array, helper, inline, kernel
from skmlx._runtime.team import claim, finish, publish


@inline
def _block(size: int, n_blocks: int, index: int) -> tuple[int, int]:
    """Where a block starts and stops. Edges are multiples of 8, to suit BLAS's tiles."""
    return size * index // n_blocks & ~7, size if index + 1 == n_blocks else size * (index + 1) // n_blocks & ~7


@inline(reorder=True)
def _add_scaled(factor: float, source: Array, target: Array) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


@inline
def _copy(source: Array, target: Array) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@helper
def _gather(X: Array, rows: Array, values: Array) -> None:
    d = X.shape[1]
    for i in range(len(rows)):
        prefetch_row(X, rows[min(i + 6, len(rows) - 1)], 64)
        _copy(X[rows[i]], values[i * (d + 1) :])


@helper
def _sparse_forward(X: Csr, rows: Array, matrix: Array, fan_out: int, out: Array) -> None:
    for i in range(len(rows)):
        target = out[i * (fan_out + 1) :][:fan_out]
        _copy(matrix[X.shape[1] * fan_out :][:fan_out], target)
        for position in row_span(X, rows[i]):
            column, value = row_entry(X, rows[i], position)
            _add_scaled(value, matrix[np.int64(column) * fan_out :], target)


@helper
def _add_sparse_gradient(X: Csr, rows: Array, deltas: Array, fan_out: int, low: int, high: int, out: Array) -> None:
    for i in range(len(rows)):
        source = deltas[i * (fan_out + 1) :]
        for position in row_span(X, rows[i]):
            column, value = row_entry(X, rows[i], position)
            if low <= np.int64(column) < high:
                _add_scaled(value, source, out[np.int64(column) * fan_out :][:fan_out])
        if high > X.shape[1]:
            _add_scaled(np.float32(1), source, out[X.shape[1] * fan_out :][:fan_out])


@helper
def _forward(examples: Examples, network: Network, space: Workspace, rows: Array, layer: int, task: int) -> None:
    fan_in, fan_out = network.sizes[layer], network.sizes[layer + 1]
    low, high = _block(fan_out, space.n_tasks[space.position[PHASE]], task)
    matrix, out = network.parameters[network.starts[layer] :], space.values[space.starts[layer + 1] :]
    if layer == 0 and not len(examples.dense):
        _sparse_forward(examples.sparse, rows, matrix, fan_out, out)
    else:
        inputs, sizes = (space.values, space.starts[layer], fan_in + 1, False), (len(rows), high - low, fan_in + 1)
        gemm(inputs, (matrix, low, fan_out, False), (out, low, fan_out + 1), sizes, False)
    if layer + 2 < len(network.sizes):
        for i in range(len(rows)):
            activate(network.activation, out[i * (fan_out + 1) :][low:high])


@helper
def _output_errors(examples: Examples, kind: int, n_outputs: int, rows: Array, raw: Array, deltas: Array) -> float:
    """Write the gradient of the rows' weighted losses in the raw outputs, and return the sum of those losses."""
    total = 0.0
    for i in range(len(rows)):
        scores, errors = raw[i * (n_outputs + 1) :][:n_outputs], deltas[i * (n_outputs + 1) :]
        targets, weight = examples.targets[rows[i]], examples.weights[rows[i]]
        if kind == SOFTMAX:
            label = np.int64(targets[0])
            total -= weight * scores[label]
            total += weight * softmax(scores)
            for j in range(n_outputs):
                errors[j] = weight * (scores[j] - (j == label))
        elif kind == SQUARED:  # on its own, so that it vectorises
            for j in range(n_outputs):
                total += weight * loss_value(SQUARED, 0.0, targets[j], np.float64(scores[j]))
                errors[j] = weight * derivatives(SQUARED, 0.0, targets[j], np.float64(scores[j]))[0]
        else:
            for j in range(n_outputs):
                y, score = targets[j], np.float64(scores[j])
                total += weight * loss_value(kind, 0.0, y, score)
                errors[j] = weight * derivatives(kind, 0.0, y, score)[0]
                if kind == POISSON and y > 0:
                    total += weight * y * (log(y) - 1)  # so that a perfect fit has no loss
    return total


@helper
def _assess(examples: Examples, network: Network, optimiser: Optimiser, space: Workspace, rows: Array) -> None:
    mass, n_outputs, last = 0.0, network.sizes[-1], space.starts[-2]
    for row in rows:
        prefetch(examples.targets, row * examples.targets.shape[1])
        mass += examples.weights[row]
    loss = _output_errors(examples, network.loss, n_outputs, rows, space.values[last:], space.deltas[last:])
    space.totals[BATCH_MASS], space.totals[BATCH_LOSS] = mass, loss
    space.position[N_STEPS] += 1
    plan_step(optimiser, mass, space.position[N_STEPS], space.factors)


@helper
def _backward(
    examples: Examples, network: Network, optimiser: Optimiser, space: Workspace, rows: Array, layer: int, task: int
) -> None:
    fan_in, fan_out, matrix = network.sizes[layer], network.sizes[layer + 1], network.starts[layer]
    low, high = _block(fan_in + 1, space.n_tasks[space.position[PHASE]], task)
    inputs, outputs, last = space.starts[layer], space.starts[layer + 1], min(high, fan_in)
    errors, adds = (space.deltas, outputs, fan_out + 1, False), optimiser.kind == GRADIENT_ONLY
    start, split, stop = matrix + low * fan_out, matrix + last * fan_out, matrix + high * fan_out
    if layer:
        weights, target = (network.parameters, start, fan_out, True), (space.deltas, inputs + low, fan_in + 1)
        gemm(errors, weights, target, (len(rows), last - low, fan_out), False)
        for i in range(len(rows)):
            at = inputs + i * (fan_in + 1)
            chain(network.activation, space.values[at + low : at + last], space.deltas[at + low : at + last])
    if layer or len(examples.dense):
        values = space.values, inputs + low, fan_in + 1, True
        gemm(values, errors, (space.gradient, start, fan_out), (high - low, fan_out, len(rows)), adds)
    else:
        stale = space.gradient[start : start if adds else stop]
        for j in range(len(stale)):
            stale[j] = 0
        _add_sparse_gradient(examples.sparse, rows, space.deltas[outputs:], fan_out, low, high, space.gradient)
    if not adds:
        space.norms[layer, task] = step(
            optimiser, space.factors, network.parameters, space.gradient, start, split, True
        )
        step(optimiser, space.factors, network.parameters, space.gradient, split, stop, False)


@helper
def _next_phase(network: Network, optimiser: Optimiser, space: Workspace, batch_size: int, n_rows: int) -> int:
    """Move on, and return the number of tasks there: none after the last batch."""
    space.position[PHASE] = phase = (space.position[PHASE] + 1) % len(space.n_tasks)
    if phase == 0:
        loss = space.totals[BATCH_LOSS]
        if optimiser.kind != GRADIENT_ONLY:
            loss /= network.sizes[-1] if network.loss == SQUARED else 1  # as scikit-learn reports it
            for norms in space.norms:
                for norm in norms:
                    loss += 0.5 * optimiser.alpha * norm
            loss *= batch_size / space.totals[BATCH_MASS]
        space.totals[TOTAL_LOSS] += loss
        space.position[FIRST_ROW] += batch_size
    return space.n_tasks[phase] if space.position[FIRST_ROW] < n_rows else 0


@kernel
def run_batches(
    examples: Examples, network: Network, optimiser: Optimiser, space: Workspace, order: Array, board: Array
) -> None:
    """Train on the rows in `order`, or with GRADIENT_ONLY add up their gradient. Add their loss to the totals."""
    n_layers = len(network.sizes) - 1
    task = claim(board)
    while task >= 0:
        phase, rows = space.position[PHASE], order[space.position[FIRST_ROW] :][: space.batch_size]
        if phase == 0:
            if len(examples.dense):
                _gather(examples.dense, rows, space.values)
        elif phase <= n_layers:
            _forward(examples, network, space, rows, phase - 1, task)
        elif phase == n_layers + 1:
            _assess(examples, network, optimiser, space, rows)
        else:
            _backward(examples, network, optimiser, space, rows, 2 * n_layers + 1 - phase, task)
        if finish(board):
            publish(board, _next_phase(network, optimiser, space, len(rows), len(order)))
        task = claim(board)
