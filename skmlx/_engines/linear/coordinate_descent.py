"""Coordinate descent with Anderson extrapolation, on `w'Hw / 2 - linear'w` plus an elastic net.

H is given by its rows, or by columns whose Gram matrix it is. Either way a step adds one of those vectors to an
`image` of w, so one loop serves both.
"""

from typing import NamedTuple

import numpy as np

from skmlx._math.penalties import soft_threshold
from skmlx._math.rows import Rows
from skmlx._math.single_rows import add_row, add_then_dot, row_dot
from skmlx._math.streams import below
from skmlx._runtime.jit import Array, helper, inline, kernel

DEPTH = 5  # the epochs that one extrapolation combines


class Quadratic(NamedTuple):
    vectors: Rows  # (n, n) rows of H, or (n, n_rows) columns
    is_gram: bool
    offsets: Array  # (n,): for columns, H is their Gram matrix less the outer square of this, which centres them
    diagonal: Array  # (n,) of H
    linear: Array  # (n,)
    anchor: Array  # (n,): the quadratic term, and the image, are of w less this. The duality gap needs zeros


class Goal(NamedTuple):
    """Descent stops when both the duality gap and an epoch's movement, `sum(H_jj * step_j ** 2)`, are this small."""

    gap: float
    movement: float
    target_square: float  # |y|^2, which the gap needs
    positive: bool
    key: int  # of the random order of coordinates; negative for cyclic order


@inline
def _product(problem: Quadratic, image: Array, j: int) -> float:
    """Entry j of Hw."""
    return image[j] if problem.is_gram else row_dot(problem.vectors, j, image) - problem.offsets[j] * image[-1]


@helper
def _move(problem: Quadratic, image: Array, j: int, step: float) -> None:
    add_row(problem.vectors, j, step, image)
    image[-1] += step * problem.offsets[j]


@helper(reorder=True)
def _objective(problem: Quadratic, l1: Array, l2: Array, w: Array, image: Array) -> float:
    """Also writes the `image` of w."""
    value = 0.0
    for i in range(len(image)):
        image[i] = 0.0
    for j in range(len(w)):
        if w[j] != problem.anchor[j]:
            _move(problem, image, j, w[j] - problem.anchor[j])
        value += l1[j] * abs(w[j]) + (0.5 * l2[j] * w[j] - problem.linear[j]) * w[j]
    for i in range(len(image) - 1):
        value += 0.5 * (w[i] - problem.anchor[i] if problem.is_gram else image[i]) * image[i]
    return value - 0.5 * image[-1] * image[-1]


@kernel
def duality_gap(gradient: Array, linear: Array, l1: float, l2: float, w: Array, goal: Goal) -> float:
    """For least squares with `gradient = Hw - linear`: the better of two dual points that the residual gives."""
    explained = slope = length = square = largest = conjugate = first_pull = 0.0
    for j in range(len(w)):
        explained += linear[j] * w[j]
        first_pull += linear[j] * linear[j]
        slope += gradient[j] * w[j]
        length += abs(w[j])
        square += w[j] * w[j]
        pull = -gradient[j] - l2 * w[j]
        largest = max(largest, pull if goal.positive else abs(pull))
        conjugate += max((-gradient[j] if goal.positive else abs(gradient[j])) - l1, 0.0) ** 2
    if l1 == 0 and l2 == 0:  # there is no dual to speak of: measure how much of the gradient remains
        return goal.target_square * conjugate / first_pull if first_pull else conjugate
    # The residual, shrunk until it is feasible for the lasso that has the ridge rows appended.
    shrink = l1 / largest if largest > l1 else 1.0
    residual_square = max(goal.target_square - explained + slope, 0.0) + l2 * square
    gap = 0.5 * (1.0 - shrink) ** 2 * residual_square + l1 * length + shrink * (slope + l2 * square)
    if l2 > 0:  # the residual as it is, against the conjugate of the penalty
        gap = min(gap, l1 * length + 0.5 * l2 * square + slope + 0.5 * conjugate / l2)
    return max(gap, 0.0)


@helper(reorder=True)
def _extrapolate(diagonal: Array, history: Array, system: Array, out: Array) -> None:
    """Write the affine mix of the iterates in `history` (DEPTH + 1, n) whose steps best cancel, keeping signs."""
    for a in range(DEPTH):
        for b in range(a + 1):
            total = 0.0
            for j in range(len(out)):
                total += diagonal[j] * (history[a + 1, j] - history[a, j]) * (history[b + 1, j] - history[b, j])
            system[a, b] = system[b, a] = total
        system[a, a] *= 1.0 + 1e-10
        system[a, DEPTH] = 1.0
    for pivot in range(DEPTH):  # Gauss-Jordan elimination
        for a in range(DEPTH):
            factor = system[a, pivot] / system[pivot, pivot] if a != pivot else 0.0
            for b in range(DEPTH + 1):
                system[a, b] -= factor * system[pivot, b]
    total = 0.0
    for a in range(DEPTH):
        system[a, DEPTH] /= system[a, a]
        total += system[a, DEPTH]
    for j in range(len(out)):
        mix = 0.0
        for a in range(DEPTH):
            mix += system[a, DEPTH] * history[a + 1, j]
        out[j] = mix / total if mix / total * history[DEPTH, j] > 0 else 0.0


@helper
def _sweep(problem: Quadratic, l1: Array, l2: Array, w: Array, image: Array, goal: Goal, epoch: int) -> float:
    """Minimise along each coordinate in turn, and return the movement."""
    n, movement, last, step = len(w), 0.0, 0, 0.0
    for turn in range(n):
        j = turn if goal.key < 0 else below(goal.key, epoch * n + turn, n)
        if step and not problem.is_gram:
            image[-1] += step * problem.offsets[last]
            product = add_then_dot(problem.vectors, last, step, image, j) - problem.offsets[j] * image[-1]
        else:
            if step:
                _move(problem, image, last, step)
            product = _product(problem, image, j)
        curvature, pull = problem.diagonal[j] + l2[j], problem.linear[j] - product + problem.diagonal[j] * w[j]
        best = soft_threshold(pull, l1[j]) / curvature if curvature > 0 and (pull > 0 or not goal.positive) else 0.0
        last, step, w[j] = j, best - w[j], best
        movement += curvature * step * step
    if step:
        _move(problem, image, last, step)
    return movement


@kernel
def descend(
    problem: Quadratic, l1: Array, l2: Array, w: Array, goal: Goal, max_epochs: int, history: Array, images: Array,
    system: Array,
) -> tuple[int, float, bool]:  # fmt: skip
    """Improve `w` in place, and return the epochs, the gap and whether the goal was met.

    The gap assumes equal penalties, and is skipped if its goal is infinite. Scratch space: `history` is
    (DEPTH + 2, n), `images` is (2, length of a vector + 1) and `system` is (DEPTH, DEPTH + 1).
    """
    n, image, trial_image, spare = len(w), images[0], images[1], history[DEPTH + 1]
    _objective(problem, l1, l2, w, image)
    epoch, movement, gap = 0, 0.0, np.inf
    while True:
        if goal.gap == np.inf:
            if epoch and movement <= goal.movement:
                return epoch, gap, True
        elif epoch == max_epochs or (movement <= goal.movement and (problem.is_gram or epoch % 3 == 0)):
            for j in range(n):
                spare[j] = _product(problem, image, j) - problem.linear[j]
            gap = duality_gap(spare, problem.linear, l1[0], l2[0], w, goal)
            if gap <= goal.gap and movement <= goal.movement:
                return epoch, gap, True
        if epoch == max_epochs:
            return epoch, gap, False

        if epoch % DEPTH == 0:
            if epoch and goal.key < 0:
                _extrapolate(problem.diagonal, history, system, spare)
                if _objective(problem, l1, l2, spare, trial_image) < _objective(problem, l1, l2, w, image):
                    image, trial_image = trial_image, image
                    for j in range(n):
                        w[j] = spare[j]
            for j in range(n):
                history[0, j] = w[j]
        movement = _sweep(problem, l1, l2, w, image, goal, epoch)
        for j in range(n):
            history[epoch % DEPTH + 1, j] = w[j]
        epoch += 1
