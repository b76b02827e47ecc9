"""Approximate inverse Hessians of an `Objective`, from the cheapest to the exact.

All are built from centred columns, so that neither offsets nor units matter. The dense ones use a sample of the
rows, drawn in proportion to their curvature, and remove correlations too.
"""

import abc
from typing import NamedTuple

import numpy as np

from skmlx._engines.linear.design import Design, NonFiniteError, add_up
from skmlx._engines.linear.factors import definite_cholesky
from skmlx._engines.linear.objective import Objective, Point
from skmlx._engines.linear.sampling import sample_rows, scaled_sample
from skmlx._engines.scaling.moments import Moments
from skmlx._engines.scaling.pooled import pooled
from skmlx._math.losses import SOFTMAX
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each, total
from skmlx._runtime.threads import run_tasks

_LEAST_ROWS_PER_COEFFICIENT, _AMPLE_ROWS_PER_COEFFICIENT = 6, 50
_WORTH_OF_EXACT = 5  # among many columns some are rare, and a sample needs steps to correct it
_WIDEST_SPARSE_PREMIUM = 300  # more sparse columns than this hardly overlap, and a diagonal usually serves
_DEAREST_EXACT = 1e9  # operations
_WIDEST_STACKED = 100  # columns, up to which a solve for each class would be mostly calls
_MOST_HESSIAN_ENTRIES = 2**26
_BLOCK_OVERHEAD, _LONGEST_DELAY = 2e7, 15  # of each class's Hessian; and the passes for which that may put them off
_CALL_OVERHEAD = 2e6  # a few calls into NumPy, in operations of a matrix product


class _SoftmaxSample(NamedTuple):
    design: Design
    block: Array  # the columns in use, and one of ones
    probabilities: Array
    weights: Array


def _softmax_sample(
    design: Design, probabilities: Array, weights: Array, rows: Array | slice, factors: Array | float, used: Array
) -> _SoftmaxSample:
    X = design.take_rows(rows)
    block = np.ones((X.n_rows, len(used) + 1))
    block[:, :-1] = (X if len(used) == X.n_columns else X.take_columns(used)).dense_block(slice(None))
    return _SoftmaxSample(X, block, probabilities[rows], scaled_sample(weights, rows, factors))


def _centre_of(sample: _SoftmaxSample) -> Moments:
    columns, mass = sample.block[:, :-1], sample.weights.sum(keepdims=True)
    drift = ((columns - columns[0]) * sample.weights[:, None]).sum(axis=0) / (mass[0] or 1)
    return Moments(mass, columns[0] + drift, 0 * drift)


def softmax_hessian(objective: Objective, point: Point, free: Array, size: float) -> tuple[Array, Array]:
    """The loss's Hessian in the `free` (n_outputs, n_columns + 1) coefficients, and the centre of the columns."""
    rows, factors = sample_rows(each(np.sum, objective.curvatures(point), 1), size)
    used, centre = np.flatnonzero(free[:, :-1].any(axis=0)), np.zeros(objective.design.n_columns)
    sample = each(_softmax_sample, objective.design.pieces, point.bends, objective.weights, rows, factors, used)
    if objective.intercept_scale:
        centre[used] = pooled(_centre_of, sample).mean
    return total(_sample_hessian, sample, centre[used], free[:, np.append(used, -1)]), centre


def _sample_hessian(sample: _SoftmaxSample, centre: Array, free: Array) -> Array:
    """Overwrites the sample's block."""
    X, block, probabilities, weights = sample
    block[:, :-1] -= centre
    block *= np.sqrt(weights[:, None])
    picks = [np.flatnonzero(row) for row in free]
    ends = np.cumsum([len(pick) for pick in picks])

    def task(start: int, stop: int) -> Array:
        parts = [block[start:stop, pick] for pick in picks]
        chances = probabilities[start:stop].T[:, :, None]
        stacked = np.hstack([part * chance for part, chance in zip(parts, chances, strict=True)])
        hessian = -(stacked.T @ stacked)
        others = (1 - np.eye(len(picks))) @ probabilities[start:stop].T  # one less a chance would cancel
        for part, chance, other, end in zip(parts, chances, others, ends, strict=True):
            part *= np.sqrt(chance * other[:, None])
            hessian[end - part.shape[1] : end, end - part.shape[1] : end] = part.T @ part
        return hessian

    return add_up(X.over_rows(task, X.n_rows * ends[-1] ** 2 / 8, 16 * ends[-1] ** 2))


class Preconditioner(abc.ABC):
    """Solves in coordinates in which the intercept is the score at `_centre`, and so is free of the slopes."""

    is_exact = False
    _centre: Array  # (n_columns, 1 or n_outputs)

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    @abc.abstractmethod
    def _solve_centred(self, gradient: Array) -> Array: ...

    def centred(self, gradient: Array) -> Array:
        gradient = gradient.copy()
        gradient[:-1] -= self._centre * gradient[-1]
        return gradient

    def solve(self, gradient: Array) -> Array:
        step = self._solve_centred(self.centred(gradient))
        step[-1] -= np.einsum("ij,ij->j", self._centre, step[:-1])
        if self._objective.loss == SOFTMAX:  # only differences between classes matter
            step -= (step @ np.full(step.shape[1], 1 / step.shape[1]))[:, None]
        return step

    def _eliminate_intercept(self, mass: Array, mean: Array) -> Array:
        """Return the multiple of `outer(mean, mean)` that remains in the slopes' Hessian."""
        ridge, mass = self._objective.l2[-1], np.maximum(mass, 1e-16 * self._objective.heaviest)
        self._intercept_step = 1 / (mass + ridge) if self._objective.intercept_scale else 0 * mass
        self._centre = mean * (mass * self._intercept_step)
        return mass * ridge * self._intercept_step if self._objective.intercept_scale else mass


def _floor(squares: Array, mass: Array | float, mean: Array) -> Array:
    """Curvature for the columns that have none, which keeps the rounding of their gradients from moving them."""
    return (squares <= 1e-26 * mass * mean**2) * (np.maximum(mass, 1e-16) * (1 + mean**2))


class Diagonal(Preconditioner):
    def __init__(self, objective: Objective, point: Point) -> None:
        super().__init__(objective)
        curvatures = objective.curvatures(point)
        mean, squares = objective.design.column_moments(curvatures)
        if not np.isfinite(squares).all():
            raise NonFiniteError
        squares += self._eliminate_intercept(mass := total(np.sum, curvatures, 0), mean) * mean**2
        squares += objective.penalty.l2 or _floor(squares, mass, mean)
        if objective.design.n_columns > objective.design.n_rows and not objective.design.is_sparse:
            # Unequal scales would lead out of the span of the rows, where the solution is: tame only large columns.
            squares = np.maximum(squares / 100, np.median(squares, axis=0))
        self._inverse = np.vstack([1 / squares, self._intercept_step])

    def _solve_centred(self, gradient: Array) -> Array:
        gradient *= self._inverse
        return gradient


class Blocks(Preconditioner):
    """One dense Hessian for each output."""

    def __init__(self, objective: Objective, point: Point, size: float) -> None:
        super().__init__(objective)
        design, curvatures = objective.design, objective.curvatures_by_output(point)
        self.is_exact = len(curvatures) == 1 and bool(total(np.count_nonzero, curvatures[0]) <= size)

        def measure(k: int, _: int) -> tuple[float, Array, Array]:
            rows, factors = sample_rows(curvatures[k], size)
            scatter = design.take_rows(rows).scatter(each(scaled_sample, curvatures[k], rows, factors))
            # A column that is rarely set may be constant in a sample.
            if not np.isscalar(factors) and len(unseen := np.flatnonzero(scatter.matrix.diagonal() <= 0)):
                weights = each(np.expand_dims, curvatures[k], 1)
                scatter.matrix[unseen, unseen] = design.take_columns(unseen).column_moments(weights)[1].T
            return scatter.mass, scatter.mean, scatter.matrix

        n_threads = design.n_threads if size * design.n_columns**2 > 4 * _CALL_OVERHEAD else 1
        masses, means, matrices = zip(*run_tasks(measure, len(curvatures), n_threads), strict=True)
        remainders = self._eliminate_intercept(np.array(masses), np.array(means).T)

        def factorise(k: int, _: int) -> object:
            matrix = matrices[k] + np.outer(remainders[k] * means[k], means[k]) if remainders[k] else matrices[k]
            return definite_cholesky(matrix, objective.penalty.l2 or _floor(matrix.diagonal(), masses[k], means[k]))

        self._factors: list = run_tasks(factorise, len(curvatures), n_threads)
        is_stacked = len(curvatures) > 2 and design.n_columns <= _WIDEST_STACKED
        self._roots = np.stack([factors.inverse_root() for factors in self._factors]) if is_stacked else None

    def _solve_centred(self, gradient: Array) -> Array:
        if self._roots is None:
            for k, factors in enumerate(self._factors):
                gradient[:-1, k : k + 1] = factors.solve(gradient[:-1, k : k + 1])
        else:
            halfway = self._roots @ gradient[:-1].T.copy()[:, :, None]
            gradient[:-1] = (halfway.reshape(len(halfway), 1, -1) @ self._roots)[:, 0].T
        gradient[-1] *= self._intercept_step
        return gradient


class Coupled(Preconditioner):
    """The whole Hessian of a softmax."""

    def __init__(self, objective: Objective, point: Point, size: float) -> None:
        super().__init__(objective)
        self.is_exact = size >= objective.design.n_rows
        n_classes, self._width = objective.n_outputs, objective.design.n_columns + bool(objective.intercept_scale)
        free = np.zeros(point.coef.T.shape, bool)
        free[:, : self._width] = True
        hessian, centre = softmax_hessian(objective, point, free, size)
        if not np.isfinite(hessian.diagonal()).all():
            raise NonFiniteError
        self._centre = centre[:, None]
        # Moving all classes together changes no loss, and the gradient never asks for it: make that direction stiff.
        blocks = hessian.reshape(n_classes, self._width, n_classes, self._width)
        shared = np.einsum("kikj->ij", blocks) / n_classes**2
        blocks += shared[None, :, None, :]
        ridge = objective.l2[: self._width, 0]
        ridge = np.where(ridge, ridge, _floor(shared.diagonal(), objective.mass, np.append(centre, 0)[: self._width]))
        self._factors = definite_cholesky(hessian, np.tile(ridge, n_classes))

    def _solve_centred(self, gradient: Array) -> Array:
        step = self._factors.solve(gradient[: self._width].T.reshape(-1, 1))
        gradient[: self._width] = step.reshape(-1, self._width).T
        return gradient


def pass_cost(design: Design, n_outputs: int) -> float:
    """Of one step of descent. Like the other costs here, it is in operations of a large matrix product."""
    per_entry = 60 + 10 * n_outputs if design.is_sparse else 20 + 8 * n_outputs
    return per_entry * design.n_entries + (300 * design.n_rows + 500 * design.n_columns) * n_outputs + _CALL_OVERHEAD


def best_preconditioner(objective: Objective, point: Point, n_passes: float) -> tuple[Preconditioner, float]:
    """The best that costs no more than `n_passes` steps of descent, and what it did cost."""
    design, n_outputs = objective.design, objective.n_outputs
    one_pass, per_row = pass_cost(design, n_outputs), design.n_entries / design.n_rows
    width = design.n_columns + 1
    options: list[tuple] = [
        (Blocks, n_outputs, width, (30 if design.is_sparse else 1) * per_row**2 + 150 * per_row + 100)
    ]
    if objective.loss == SOFTMAX:
        options.insert(0, (Coupled, 1, n_outputs * width, (n_outputs * width) ** 2 + 200 * n_outputs * width))
    widest = _WIDEST_SPARSE_PREMIUM if design.is_sparse else np.inf
    for build, count, order, row_cost in options:
        overhead = min(_BLOCK_OVERHEAD, _LONGEST_DELAY * one_pass / count) if count > 1 else 0.0
        fixed_cost = order**3 / 2 + 150 * order**2 + overhead
        budget = n_passes * one_pass / count
        size = min((budget - fixed_cost) / row_cost, _AMPLE_ROWS_PER_COEFFICIENT * order * n_passes)
        premium = min(_WORTH_OF_EXACT * budget, _DEAREST_EXACT) if count == 1 and 50 < width < widest else 0.0
        if fixed_cost + design.n_rows * row_cost <= max(budget, premium):
            size = design.n_rows
        if size >= min(design.n_rows, _LEAST_ROWS_PER_COEFFICIENT * order) and count * order**2 < _MOST_HESSIAN_ENTRIES:
            return build(objective, point, size), count * (fixed_cost + size * row_cost) / one_pass
    return Diagonal(objective, point), np.inf
