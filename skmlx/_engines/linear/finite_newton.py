"""Support vector machines with few columns, by Newton's method with exact line searches, all in compiled code.

Both losses are solved through one piecewise quadratic loss, whose slope at a margin is the row's dual variable,
`clip(base + stiffness * (1 - margin), 0, bound)`. With no base and no bound, that is the squared hinge (Keerthi and
DeCoste 2005). The hinge is the limit of solves that are each based on the last one's duals.
"""

import math
from typing import NamedTuple

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._math.rows import Rows, row_entry, row_span
from skmlx._math.single_rows import add_row, row_dot
from skmlx._runtime.jit import Array, helper, inline, kernel

_WORK_BETWEEN_INTERRUPTS = 2**27
_STIFFENING, _STIFFEST = 4.0, 1e7


class _Rows(NamedTuple):
    """All (n_rows,)."""

    sign: Array
    base: Array
    stiffness: Array
    bound: Array
    margin: Array
    change: Array  # of the margin along the step
    held: Array  # the curvature with which the row is in the Hessian


@inline
def _dual(rows: _Rows, i: int, margin: float) -> tuple[float, float]:
    """The slope and the curvature of a row's loss."""
    wanted = rows.base[i] + rows.stiffness[i] * (1.0 - margin)
    is_free = (wanted > 0) & (wanted < rows.bound[i])
    return min(max(wanted, 0.0), rows.bound[i]), is_free * rows.stiffness[i]


@helper
def _add_outer(X: Rows, i: int, factor: float, constant: float, hessian: Array) -> None:
    for position in row_span(X, i):
        column, value = row_entry(X, i, position)
        if value != 0:
            add_row(X, i, factor * value, hessian[column])
    add_row(X, i, factor * constant, hessian[-1])
    hessian[-1, -1] += factor * constant * constant


@helper(reorder=True)
def _solve(hessian: Array, lower: Array, right: Array) -> None:
    """Apply the inverse of the identity plus `hessian`, of which only the lower triangle is read."""
    for a in range(len(right)):
        for b in range(a + 1):
            total = hessian[a, b]
            for c in range(b):
                total -= lower[a, c] * lower[b, c]
            lower[a, b] = total / lower[b, b] if b < a else math.sqrt(1.0 + max(total, 1e-14 * hessian[a, a]))
        for c in range(a):
            right[a] -= lower[a, c] * right[c]
        right[a] /= lower[a, a]
    for a in range(len(right) - 1, -1, -1):
        right[a] = solved = right[a] / lower[a, a]
        for c in range(a):
            right[c] -= lower[a, c] * solved


@helper(reorder=True)
def _best_length(rows: _Rows, coef: Array, step: Array, gain: float) -> float:
    """The root of the slope along the step, by Newton's method within a bracket."""
    along = square = 0.0
    for j in range(len(coef)):
        along += coef[j] * step[j]
        square += step[j] * step[j]
    length, low, high = 1.0, 0.0, np.inf
    for _ in range(60):
        slope, bend = along + length * square, square
        for i in range(len(rows.margin)):
            dual, stiffness = _dual(rows, i, rows.margin[i] + length * rows.change[i])
            slope -= dual * rows.change[i]
            bend += stiffness * rows.change[i] * rows.change[i]
        if abs(slope) <= 1e-3 * gain:
            break
        low, high = (length, high) if slope < 0 else (low, length)
        length -= slope / bend
        if not low < length < high:
            length = (low + high) / 2 if high < np.inf else 2 * low
    return length


@kernel
def _newton_steps(
    X: Rows, rows: _Rows, constant: float, coef: Array, matrices: Array, vectors: Array, tol: float, n_steps: int
) -> tuple[int, bool]:
    """Writes `coef` (n,), `rows` and the Hessian in `matrices` (2, n, n). `vectors` (2, n) is scratch space."""
    descent, step = vectors[0], vectors[1]
    for count in range(1, n_steps + 1):
        size = 0.0  # of the objective, roughly
        for j in range(len(coef)):
            descent[j] = -coef[j]
            size += 0.5 * coef[j] * coef[j]
        for i in range(len(rows.sign)):
            dual, stiffness = _dual(rows, i, rows.margin[i])
            if dual:
                add_row(X, i, dual * rows.sign[i], descent)
                descent[-1] += dual * rows.sign[i] * constant
                size += 0.5 * dual * abs(1.0 - rows.margin[i])
            if stiffness != rows.held[i]:
                _add_outer(X, i, stiffness - rows.held[i], constant, matrices[0])
                rows.held[i] = stiffness
        for j in range(len(coef)):
            step[j] = descent[j]
        _solve(matrices[0], matrices[1], step)
        gain = 0.0
        for j in range(len(coef)):
            gain += descent[j] * step[j]
        for i in range(len(rows.sign)):
            rows.change[i] = rows.sign[i] * (row_dot(X, i, step) + constant * step[-1])
        length = _best_length(rows, coef, step, gain) if gain > 1e-24 * size else 0.0
        for j in range(len(coef)):
            coef[j] += length * step[j]
        for i in range(len(rows.sign)):
            rows.margin[i] += length * rows.change[i]
        if gain <= tol * size:
            return count, True
    return n_steps, False


class FiniteNewton:
    """Minimises `|w|^2 / 2 + sum(costs * loss)` for the hinge or its square. `y` holds 0 and 1."""

    def __init__(
        self, design: Design, y: Array, costs: Array, is_squared: bool, intercept_scale: float, tol: float
    ) -> None:
        design.require_finite()
        self._design, self._is_squared, self._constant, self._tol = design, is_squared, intercept_scale, tol
        bound = np.full(len(y), np.inf) if is_squared else costs
        self._rows = _Rows(2 * y - 1, np.zeros(len(y)), 2 * costs, bound, *np.zeros((3, len(y))))
        width = design.n_columns + 1
        self._coef, self._matrices, self._vectors = np.zeros(width), np.zeros((2, width, width)), np.empty((2, width))
        self.n_iter, self.has_converged = 0, False

    @property
    def coef(self) -> Array:
        return np.append(self._coef[:-1], self._constant * self._coef[-1])[:, None]

    def start_from(self, coef: Array) -> "FiniteNewton":
        self._coef[:-1], self._coef[-1] = coef[:-1, 0], coef[-1, 0] / (self._constant or 1.0)
        self._rows.margin[:] = self._rows.sign * self._design.scores(coef)[:, 0]
        return self

    def _minimise(self, tol: float, max_iter: int) -> bool:
        arguments = self._design.rows, self._rows, self._constant, self._coef, self._matrices, self._vectors, tol
        stint, is_done = 1 + _WORK_BETWEEN_INTERRUPTS // (self._design.n_entries + self._matrices.size), False
        while not is_done and self.n_iter < max_iter:
            n_steps, is_done = _newton_steps(*arguments, min(stint, max_iter - self.n_iter))
            self.n_iter += n_steps
        return is_done

    def run(self, max_iter: int) -> "FiniteNewton":
        tol, rows, factor = max(self._tol**2 / 100, 1e-22), self._rows, 2.0
        if self._is_squared:
            self.has_converged = self._minimise(tol, max_iter)
            return self
        while not self.has_converged and self._minimise(tol, max_iter):
            shortfall = 1 - rows.margin
            np.clip(rows.base + rows.stiffness * shortfall, 0, rows.bound, out=rows.base)
            loss = rows.bound @ shortfall.clip(0)
            gap = loss - rows.base @ shortfall
            self.has_converged = gap <= max(self._tol**1.75, 1e-13) * (loss + self._coef @ self._coef / 2)
            if factor < _STIFFEST:
                factor *= _STIFFENING
                rows.stiffness[:] = factor * rows.bound
                rows.held[:], self._matrices[0] = 0.0, 0.0
        return self
