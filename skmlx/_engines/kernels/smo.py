"""Sequential minimal optimisation, with the second-order choice of pairs of Fan, Chen and Lin.

Classification and regression are one problem, with one signed coefficient for each row:

    minimise  b'Kb / 2 - y'b + epsilon * sum|b|   where  lower <= b <= upper  and  sum(b) = 0

Raising a coefficient gains its *rise* for each unit, and lowering it loses its *fall*. The solution has no rise
above any fall, and the intercept lies between the two.
"""

from typing import Any, NamedTuple

import numpy as np

from skmlx._runtime import simd
from skmlx._runtime.jit import Array, inline, kernel

LANES = 8
_LEAST_CURVATURE = 1e-12


class Variables(NamedTuple):
    coefficients: Array
    residuals: Array  # y - Kb
    lower: Array
    upper: Array

    def take(self, which: Array) -> "Variables":
        return Variables(*(column[which] for column in self))


@inline
def _offsets(variables: Variables, epsilon: float, i: int) -> tuple[float, float]:
    """What turns a residual into a rise and a fall. Infinite where a bound is in the way."""
    value = variables.coefficients[i]
    rise = -np.inf if value >= variables.upper[i] else epsilon if value < 0 else -epsilon
    fall = np.inf if value <= variables.lower[i] else -epsilon if value > 0 else epsilon
    return rise, fall


@kernel
def _write_slopes(variables: Variables, epsilon: float, rises: Array, falls: Array) -> None:
    for i in range(len(rises)):
        rise, fall = _offsets(variables, epsilon, i)
        rises[i], falls[i] = variables.residuals[i] + rise, variables.residuals[i] + fall


def slopes(variables: Variables, epsilon: float) -> tuple[Array, Array]:
    rises, falls = np.empty((2, len(variables.lower)))
    _write_slopes(variables, epsilon, rises, falls)
    return rises, falls


@inline
def _keep_best(values: Any, first: int, best: Any, starts: Any) -> tuple[Any, Any]:
    better = values >= best
    return simd.where(better, values, best), simd.where(better, simd.splat(float(first), LANES), starts)


@inline
def _winner(best: Any, starts: Any) -> tuple[float, int]:
    top, places = simd.max_lanes(best), starts + simd.lane_numbers(np.float64, LANES)
    return top, int(simd.max_lanes(simd.where(best == simd.splat(top, LANES), places, simd.splat(0.0, LANES))))


@kernel
def take_steps(
    lines: Array, slots: Array, diagonal: Array, variables: Variables, epsilon: float, tol: float, max_steps: int,
    scratch: Array,
) -> tuple[int, int]:  # fmt: skip
    """Row i of the matrix is `lines[slots[i]]`. Returns the steps taken, and the row whose slot was negative, or -1."""
    values, residuals, lower, upper = variables
    size, zeros, rise_offsets, fall_offsets = len(values), simd.splat(0.0, LANES), scratch[0], scratch[1]
    for k in range(size):
        rise_offsets[k], fall_offsets[k] = _offsets(variables, epsilon, k)
    line_i, line_j, step = 0, 0, 0.0
    for n_steps in range(max_steps + 1):
        # Apply the last step and find the steepest rise, in one pass.
        best, starts, least = simd.splat(-np.inf, LANES), zeros, simd.splat(np.inf, LANES)
        for first in range(0, size, LANES):
            change = simd.load(lines, line_j * size + first, LANES) - simd.load(lines, line_i * size + first, LANES)
            residual = simd.multiply_add(change, simd.splat(step, LANES), simd.load(residuals, first, LANES))
            simd.store(residuals, first, residual)
            best, starts = _keep_best(residual + simd.load(rise_offsets, first, LANES), first, best, starts)
            least = simd.minimum(residual + simd.load(fall_offsets, first, LANES), least)
        rise, i = _winner(best, starts)
        if not rise - simd.min_lanes(least) >= tol or n_steps == max_steps:
            return n_steps, -1
        line_i = slots[i]
        if line_i < 0:
            return n_steps, i

        best, starts = zeros, zeros
        for first in range(0, size, LANES):
            falls = simd.load(residuals, first, LANES) + simd.load(fall_offsets, first, LANES)
            slope, cross = (
                simd.maximum(simd.splat(rise, LANES) - falls, zeros),
                simd.load(lines, line_i * size + first, LANES),
            )
            curvature = simd.splat(diagonal[i], LANES) + simd.load(diagonal, first, LANES) - (cross + cross)
            gains = slope * slope / simd.maximum(curvature, simd.splat(_LEAST_CURVATURE, LANES))
            best, starts = _keep_best(gains, first, best, starts)
        gain, j = _winner(best, starts)
        if not gain > 0:
            return n_steps, -1
        line_j = slots[j]
        if line_j < 0:
            return n_steps, j

        # A coefficient stops at zero, where its slope changes.
        ceiling, floor = 0.0 if values[i] < 0 else upper[i], 0.0 if values[j] > 0 else lower[j]
        step = (rise - residuals[j] - fall_offsets[j]) / max(
            diagonal[i] + diagonal[j] - 2 * lines[line_i, j], _LEAST_CURVATURE
        )
        step = min(step, ceiling - values[i], values[j] - floor)
        values[i] = ceiling if step == ceiling - values[i] else values[i] + step
        values[j] = floor if step == values[j] - floor else values[j] - step
        rise_offsets[i], fall_offsets[i] = _offsets(variables, epsilon, i)
        rise_offsets[j], fall_offsets[j] = _offsets(variables, epsilon, j)
    return max_steps, -1


def descend(matrix: Array, variables: Variables, epsilon: float, tol: float, max_steps: int) -> int:
    """Improve the variables, a multiple of `LANES`, until no rise exceeds a fall by `tol`. Return the steps taken."""
    slots, scratch = np.arange(len(matrix)), np.empty((2, len(matrix)))
    return take_steps(matrix, slots, matrix.diagonal().copy(), variables, epsilon, tol, max_steps, scratch)[0]
