"""Penalised quadratics: how to build one, and how to minimise it by coordinate descent and Newton steps."""

import numpy as np

from skmlx._engines.linear.coordinate_descent import DEPTH, Goal, Quadratic, descend
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.factors import definite_cholesky
from skmlx._engines.linear.scatter import shifted_sparse, typical_row
from skmlx._math.rows import Csr, as_rows
from skmlx._runtime.jit import Array

LARGEST_GRAM = 4000
_BLOCK_ENTRIES = 2**15
_STEP_LENGTHS = 0.5 ** np.arange(6)
_LEAST_NEWTON_STEPS = 1
_WORK_BETWEEN_INTERRUPTS = 2**28


def gram_quadratic(gram: Array, linear: Array) -> Quadratic:
    return Quadratic(as_rows(gram), True, np.zeros(len(gram)), gram.diagonal().copy(), np.array(linear))


class Columns:
    """A few columns of X, centred and times the roots of the weights, as the rows of `matrix`.

    Sparse ones stay sparse: they stand for `matrix - outer(offsets, unit)`, where `unit` has length one.
    """

    def __init__(self, design: Design, members: Array, weights: Array | None, centre: bool) -> None:
        roots = np.ones(design.n_rows) if weights is None else np.sqrt(weights)
        self.unit = roots / (length := max(float(np.linalg.norm(roots)), 1e-150))
        if design.is_sparse:
            matrix = design.transposed.X[members]
            origin = typical_row(matrix.T) if centre else np.zeros(len(members))
            self.matrix = shifted_sparse(matrix.T, origin).T.tocsr() if origin.any() else matrix
            self.matrix.data = self.matrix.data * roots[self.matrix.indices]
        else:
            origin = centre * typical_row(design.X[:: 1 + design.n_rows // 8][:, members])
            self.matrix = np.empty((len(members), design.n_rows))
            height = max(64, _BLOCK_ENTRIES // len(members))

            def fill(start: int, stop: int) -> None:
                for first in range(start, stop, height):
                    rows = slice(first, min(first + height, stop))
                    np.subtract(design.X[rows].T[members], origin[:, None], out=self.matrix[:, rows])
                    if weights is not None:
                        self.matrix[:, rows] *= roots[rows]

            design.over_rows(fill, 8 * self.matrix.size)
        self._design = Design(self.matrix, design.n_threads)
        self.offsets = self._times(self.unit) if centre else np.zeros(len(members))
        self.mean = origin + self.offsets / length

    def _times(self, values: Array) -> Array:
        return self._design.scores(np.append(values, 0.0)[:, None])[:, 0]

    def quadratic(self, linear: Array) -> Quadratic:
        squares = self._design.row_squares
        diagonal = squares - self.offsets**2
        return Quadratic(self._design.rows, False, self.offsets, diagonal * (diagonal > 1e-14 * squares), linear)

    def combine(self, w: Array) -> Array:
        return self._design.correlate(w[:, None])[:-1, 0] - (self.offsets @ w) * self.unit

    def correlate(self, values: Array) -> Array:
        return self._times(values) - (self.unit @ values) * self.offsets


def minimise(problem: Quadratic, l1: Array, l2: Array, w: Array, goal: Goal, max_epochs: int) -> tuple[int, float]:
    """Improve `w` in place, and return the epochs spent and the duality gap."""
    vectors = problem.vectors
    scratch = np.empty((DEPTH + 2, len(w))), np.empty((2, vectors.shape[1] + 1)), np.empty((DEPTH, DEPTH + 1))
    n_entries = len(vectors.data) if isinstance(vectors, Csr) else vectors.size
    epochs = 0
    while True:
        if problem.is_gram:  # about what a Newton step costs
            stint = 15 + (np.count_nonzero(w) or len(w)) // 25 + 500_000 // (n_entries + 2000)
        else:
            stint = 20 + _WORK_BETWEEN_INTERRUPTS // (n_entries + 1)
        spent, gap, is_done = descend(problem, l1, l2, w, goal, int(min(stint, max_epochs - epochs)), *scratch)
        epochs += spent
        if is_done or epochs >= max_epochs:
            return epochs, gap
        if problem.is_gram:
            take_newton_steps(problem, l1, l2, w)
        if goal.key >= 0:
            goal = goal._replace(key=goal.key // 2 + epochs)


def take_newton_steps(problem: Quadratic, l1: Array, l2: Array, w: Array) -> None:
    """Move `w` towards the minimum over its non-zero entries with their signs, which descent nears only slowly."""
    for _ in range(_LEAST_NEWTON_STEPS + 2000 // (50 + np.count_nonzero(w))):
        if not len(support := np.flatnonzero(w)):
            return
        hessian, current = np.asarray(problem.vectors)[support][:, support], w[support]
        hessian[np.diag_indices(len(support))] += l2[support]
        gradient = hessian @ current - problem.linear[support] + l1[support] * np.sign(current)
        direction = -definite_cholesky(hessian).solve(gradient[:, None])[:, 0]
        crossing = np.abs(direction) * (direction * current < 0) > np.abs(current)
        if not crossing.any():
            w[support] += direction
            return
        # Entries that would change sign stop at zero. Going no further than the first of them surely gains.
        lengths = np.append(_STEP_LENGTHS, (1 + 1e-12) * (-current[crossing] / direction[crossing]).min())
        steps = np.outer(lengths, direction)
        steps = np.where((current + steps) * current > 0, steps, -current)
        changes = steps @ gradient + 0.5 * np.einsum("ij,ij->i", steps @ hessian, steps)
        if not changes.min() < 0:
            return
        w[support] += steps[changes.argmin()]
