"""Penalised quadratics: how to build one, and how to minimise it by coordinate descent and Newton steps."""

import numpy as np
from scipy import sparse

from skmlx._engines.linear.coordinate_descent import DEPTH, Goal, Quadratic, descend
from skmlx._engines.linear.factors import definite_cholesky
from skmlx._engines.linear.products import add_weighted_rows
from skmlx._math.rows import Csr, as_rows
from skmlx._runtime.jit import Array

LARGEST_GRAM = 4000
_STEP_LENGTHS = 0.5 ** np.arange(6)
_WORK_BETWEEN_INTERRUPTS = 2**28


def gram_quadratic(gram: Array, linear: Array) -> Quadratic:
    zeros = np.zeros(len(gram))
    return Quadratic(as_rows(gram), True, zeros, gram.diagonal().astype(np.float64), np.array(linear), zeros)


def hessian_of(problem: Quadratic) -> Array:
    if problem.is_gram:
        return np.asarray(problem.vectors)
    if isinstance(lines := problem.vectors, Csr):
        matrix = sparse.csr_array((lines.data, lines.indices, lines.indptr), lines.shape)
        products = (matrix @ matrix.T).toarray(order="C")
    else:
        products = lines @ lines.T
    return products - np.outer(problem.offsets, problem.offsets)


def gram_product(problem: Quadratic, w: Array) -> Array:
    """In float64, whatever the matrix's type."""
    add_weighted_rows(problem.vectors, 0, w, product := np.zeros(len(w)))
    return product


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
    for _ in range(1 + 2000 // (50 + np.count_nonzero(w))):
        if not len(support := np.flatnonzero(w)):
            return
        rows, current = np.asarray(problem.vectors)[support].astype(np.float64, copy=False), w[support]
        hessian = rows[:, support]
        hessian[np.diag_indices(len(support))] += l2[support]
        gradient = rows @ (w - problem.anchor) - problem.linear[support]
        gradient += l2[support] * current + l1[support] * np.sign(current)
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
