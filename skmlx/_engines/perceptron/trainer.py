"""Epochs and full gradients. Hold BLAS to one thread around these: the team's tasks each call it."""

from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.perceptron.batches import run_batches
from skmlx._engines.perceptron.state import (
    FIRST_ROW,
    GRADIENT_ONLY,
    N_STEPS,
    TOTAL_LOSS,
    Examples,
    Network,
    Optimiser,
    new_workspace,
    unpack,
)
from skmlx._math.rows import Csr, as_rows
from skmlx._runtime import team
from skmlx._runtime.jit import Array, readonly

_WORK_PER_CALL = 2**30  # multiplications between chances for Ctrl-C


def _examples(X: Any, targets: Array, weights: Array) -> Examples:
    rows: Any = as_rows(X)
    if sparse.issparse(X):
        return Examples(readonly(np.empty((0, 0), X.dtype)), rows, readonly(targets), readonly(weights))
    data, indices, indptr = (readonly(np.zeros(1, dtype)) for dtype in (X.dtype, np.uint32, np.int64))
    return Examples(rows, Csr(data, indices, indptr, (0, 0)), readonly(targets), readonly(weights))


class Trainer:
    """Changes `network.parameters` in place."""

    def __init__(
        self, network: Network, X: Any, targets: Array, weights: Array, batch_size: int, n_threads: int
    ) -> None:
        self.network, self._space = network, new_workspace(network, batch_size, sparse.issparse(X))
        X, targets = X.astype(network.parameters.dtype, copy=False), np.ascontiguousarray(targets, np.float64)
        self._examples, self._n_threads = _examples(X, targets, weights), min(n_threads, self._space.n_tasks.max())

    @property
    def n_steps(self) -> int:
        return int(self._space.position[N_STEPS])

    @n_steps.setter
    def n_steps(self, count: int) -> None:
        self._space.position[N_STEPS] = count

    def _run(self, optimiser: Optimiser, order: Array) -> None:
        self._space.position[FIRST_ROW] = 0
        arguments = self._examples, self.network, optimiser, self._space, order
        team.run(lambda board, _: run_batches(*arguments, board), 1, self._n_threads)

    def _total_loss(self, optimiser: Optimiser, order: Array) -> float:
        batch_size, self._space.totals[TOTAL_LOSS] = self._space.batch_size, 0
        stride = batch_size * (1 + _WORK_PER_CALL // ((batch_size + 16) * (len(self.network.parameters) + 1000)))
        for first in range(0, len(order), stride):
            self._run(optimiser, order[first : first + stride])
        return float(self._space.totals[TOTAL_LOSS])

    def epoch(self, optimiser: Optimiser, order: Array) -> float:
        """Take a step for each batch of the rows in `order`, and return the mean penalised loss."""
        return self._total_loss(optimiser, order) / len(order)

    def objective(self, parameters: Array, alpha: float) -> tuple[float, Array]:
        """The mean penalised loss of all rows at `parameters`, and its gradient."""
        self.network.parameters[:], self._space.gradient[:] = parameters, 0
        weights, unused = self._examples.weights, self._space.gradient[:0]
        loss = self._total_loss(
            Optimiser(GRADIENT_ONLY, 0.0, 0.0, 0.0, 0.0, 0.0, unused, unused), np.arange(len(weights))
        )
        for coef, sums in zip(
            *(unpack(self.network, flat)[0] for flat in (parameters, self._space.gradient)), strict=True
        ):
            loss += alpha / 2 * float(np.vdot(coef, coef))
            sums += alpha * coef
        return loss / weights.sum(), self._space.gradient / weights.sum()
