"""The dual problem of `smo`, at any size.

After the `opening`, a round optimises a working set of a few hundred variables, and then updates every residual in
one blocked, threaded pass. Shrinking is recursion: the variables that may still move form a smaller problem, and the
residuals of the rest catch up once, when it returns. A problem whose matrix fits the cache stores it as soon as that
pays.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.kernels.functions import Kernel, Shape, Stored, kernel_and_points
from skmlx._engines.kernels.gram import Expansion, gram_matrix
from skmlx._engines.kernels.newton import settle_free
from skmlx._engines.kernels.opening import open_lazily
from skmlx._engines.kernels.smo import LANES, Variables, descend, slopes
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.proximal_point import solve_shortened
from skmlx._engines.linear.rotation import Rotation
from skmlx._math.indices import padded
from skmlx._runtime.jit import Array

NOT_FINITE = "The dual coefficients or intercepts are not finite: the kernel overflows on values this large. Scale X."
LARGEST_LINEAR_SUM = 1e11  # of coefficients times kernel values: its rounding is near the usual tol
_WORKING_SET, _LARGE_WORKING_SET = 512, 1024  # the larger, once there have been two steps for each row
_STEPS_PER_ROUND = 20_000  # a working set that needs more is ill-conditioned
_STEPS_PER_ROW, _LEAST_PATIENCE = 40, 2000  # and so is a small one that needs more than these
_STINT, _LEAST_SHRUNK = 400, 48  # a whole problem of more rows than this pauses now and then, to see if it can shrink
_ROUND_PROGRESS = 0.1  # a round ends when it has cut the gap to this share
_LEVEL_PROGRESS = 0.02  # and a shrunken problem, this
_SHRINK_TO = 0.7
_SHORT_ROW, _LONG_ROW = 64, 128
_MOST_SHORT_STORED = 1448  # rows, for 16 MB: past the processor's cache, values of short rows are quicker made again
_ROUNDING = 2.0**-53
_TOLERABLE_NOISE = 1e-3  # of the targets


class Settings(NamedTuple):
    epsilon: float
    tol: float
    max_steps: int  # -1 for as many as any sound problem needs
    shrinking: bool
    cache_bytes: float


class Solution(NamedTuple):
    coefficients: Array
    intercept: float
    n_steps: int
    converged: bool
    slopes: Array | None = None  # of a linear machine whose coefficients would lose them to rounding


class _Rows(NamedTuple):
    """The points `points[which]`, without the copy."""

    function: Kernel
    points: Any
    which: Array

    def take(self, positions: Array) -> "_Rows":
        return self._replace(which=self.which[positions])


def _working_set(rises: Array, falls: Array, last: Array, size: int) -> Array:
    """The newest free variables of the last set, which stop it from zigzagging, then the worst offenders."""
    if len(rises) <= size:
        return np.arange(len(rises))
    chosen = last[np.isfinite(rises[last] - falls[last])][-(size // 2) :]
    for keys, count in ((-rises, (size - len(chosen)) // 2), (falls.copy(), None)):
        keys[chosen] = np.inf
        count = count or size - len(chosen)
        best = np.argpartition(keys, count)[:count]
        chosen = np.concatenate([chosen, best[keys[best] < np.inf]])
    return chosen


def _in_whole_lanes(variables: Variables, positions: Array) -> tuple[Array, Variables]:
    """Some positions and their variables, padded with copies that cannot move."""
    filled, n = np.resize(positions, padded(len(positions), LANES)), len(positions)
    part = variables.take(filled)
    part.lower[n:] = part.upper[n:] = part.coefficients[n:]
    return filled, part


def _repays_storing(rows: _Rows, n_evaluated: int) -> bool:
    """Values of long rows are dear, and they are stored early. Others, once they have cost as much as all would."""
    if isinstance(rows.function, Stored) or rows.function.is_linear:
        return False
    n_rows, length = len(rows.which), rows.points.shape[1]
    if length < _SHORT_ROW and n_rows > _MOST_SHORT_STORED and not rows.function.is_dear:
        return False
    return n_evaluated >= n_rows**2 / (8 if length >= _LONG_ROW else 1)


class _Solver:
    def __init__(self, settings: Settings, n_rows: int, n_threads: int) -> None:
        self.settings, self.n_rows, self.n_threads, self.n_steps = settings, n_rows, n_threads, 0
        self.max_steps = settings.max_steps if settings.max_steps >= 0 else max(10**7, 10**4 * n_rows)
        self.largest_stored = math.isqrt(int(settings.cache_bytes) // 8)
        self.noise = 0.0  # how far rounding may have moved a residual

    def open(self, rows: _Rows, variables: Variables) -> None:
        n_rows, (epsilon, tol, *_) = len(rows.which), self.settings
        filled, part = _in_whole_lanes(variables, np.arange(n_rows))
        self.n_steps = open_lazily(*rows.take(filled), part, epsilon, tol, self.max_steps)
        variables.coefficients[:], variables.residuals[:] = part.coefficients[:n_rows], part.residuals[:n_rows]
        self.noise = _ROUNDING * np.abs(variables.coefficients).sum()

    def minimise(self, rows: _Rows, variables: Variables, tol: float) -> bool:
        """Return whether the gap came below `tol`."""
        n_rows, n_evaluated, working = len(rows.which), 0, np.empty(0, np.intp)
        while True:
            if not np.isfinite(variables.residuals).all():
                raise ValueError(NOT_FINITE)
            rises, falls = slopes(variables, self.settings.epsilon)
            gap, n_steps_before = rises.max() - falls.min(), self.n_steps
            if gap < tol or self.n_steps >= self.max_steps:
                return gap < tol
            if (n_evaluated or n_rows > _WORKING_SET // 2) and (restless := self._restless(rises, falls)) is not None:
                self._shrink(rows, variables, restless, max(tol, _LEVEL_PROGRESS * gap))
            else:
                if n_rows <= self.largest_stored and _repays_storing(rows, n_evaluated):
                    rows = _Rows(Stored(self._matrix(rows)), np.arange(n_rows), np.arange(n_rows))
                size = _WORKING_SET if self.n_steps < 2 * self.n_rows else _LARGE_WORKING_SET
                working = _working_set(rises, falls, working, size)
                goal = tol if len(working) == n_rows else max(tol, _ROUND_PROGRESS * gap)
                n_evaluated += len(working) ** 2 + n_rows * self._round(rows, variables, working, goal)
            if self.n_steps == n_steps_before:
                return False

    def _restless(self, rises: Array, falls: Array) -> Array | None:
        """The variables that may still move, if they are few enough to shrink to."""
        if not self.settings.shrinking or len(rises) <= _LEAST_SHRUNK:
            return None
        restless = np.flatnonzero((rises >= falls.min()) | (falls <= rises.max()))
        return restless if len(restless) < _SHRINK_TO * len(rises) else None

    def _matrix(self, rows: _Rows) -> Array:
        return gram_matrix(rows.function, rows.points[rows.which], self.n_threads)

    def _round(self, rows: _Rows, variables: Variables, working: Array, tol: float) -> int:
        filled, part = _in_whole_lanes(variables, working)
        matrix, epsilon = self._matrix(rows.take(filled)), self.settings.epsilon
        patience = min(_STEPS_PER_ROUND, max(_STEPS_PER_ROW * len(working), _LEAST_PATIENCE))
        most, n_steps = min(patience, self.max_steps - self.n_steps), 0
        pauses = self.settings.shrinking and len(working) == len(rows.which) > _LEAST_SHRUNK
        while n_steps < most:
            stint = min(most - n_steps, _STINT + n_steps // 2 if pauses else most)
            n_steps += (taken := descend(matrix, part, epsilon, tol, stint))
            if taken < stint or self._restless(*(side[: len(working)] for side in slopes(part, epsilon))) is not None:
                break
        if n_steps == patience:
            settle_free(matrix, part, epsilon)
        self.n_steps += n_steps
        lengths = np.sqrt(np.abs(matrix.diagonal()))
        self.noise = max(self.noise, _ROUNDING * lengths.max() * (lengths @ np.abs(part.coefficients)))
        return self._adopt(rows, variables, working, part)

    def _shrink(self, rows: _Rows, variables: Variables, kept: Array, tol: float) -> None:
        part = variables.take(kept)
        self.minimise(rows.take(kept), part, tol)
        self._adopt(rows, variables, kept, part)

    def _adopt(self, rows: _Rows, variables: Variables, positions: Array, part: Variables) -> int:
        """Take over the new state of some variables, update the others, and return how many moved."""
        coefficients, residuals = part.coefficients[: len(positions)], part.residuals[: len(positions)]
        changes = coefficients - variables.coefficients[positions]
        moved, others = np.flatnonzero(changes), np.delete(np.arange(len(rows.which)), positions)
        variables.coefficients[positions], variables.residuals[positions] = coefficients, residuals
        if len(moved) and len(others):
            effect = Expansion(rows.function, rows.points[rows.which[positions[moved]]], changes[moved])
            variables.residuals[others] -= effect.at_points(rows.points, rows.which[others], self.n_threads)
        return len(moved)


def _intercept(variables: Variables, epsilon: float) -> float:
    rises, falls = slopes(variables, epsilon)
    free = (rises == falls) & (variables.coefficients != 0)
    return rises[free].mean() if free.any() else (rises.max() + falls.min()) / 2


def _offset(y: Array) -> float:
    """The intercept absorbs it, and residuals keep their digits."""
    return 0.0 if (np.abs(y) == 1).all() else np.median(y)


def solve_dual(
    function: Kernel,
    points: Any,
    which: Array,
    y: Array,
    bounds: tuple[Array, Array],
    settings: Settings,
    n_threads: int,
) -> Solution:
    """The machine for `points[which]`. The targets and the bounds have an entry for each of those."""
    offset = _offset(y)
    variables, solver = Variables(np.zeros(len(y)), y - offset, *bounds), _Solver(settings, len(y), n_threads)
    rows = _Rows(function, points, which)
    if len(y) <= function.most_opened_rows:
        solver.open(rows, variables)
    converged = solver.minimise(rows, variables, settings.tol)
    converged &= solver.noise <= max(settings.tol, _TOLERABLE_NOISE * np.abs(y - offset).max())
    return Solution(variables.coefficients, offset + _intercept(variables, settings.epsilon), solver.n_steps, converged)


def solve_rotated(
    rotation: Rotation, which: Array, y: Array, bounds: tuple[Array, Array], settings: Settings, n_threads: int
) -> Solution:
    """`solve_dual` for a linear kernel whose values are too large to resolve the margins."""
    offset = _offset(y)
    variables, solver = Variables(np.zeros(len(y)), y - offset, *bounds), _Solver(settings, len(y), n_threads)

    def solve(design: Design, prior: Array, tol: float) -> tuple[Array, float, bool]:
        function, points = kernel_and_points(Shape("linear", 0.0, 0.0, 0.0), design.X[which])
        # The duals may have shrunk to where the rounding of their sum matters.
        values, _, lower, upper = variables
        freest = (rooms := np.minimum.reduce([values - lower, upper - values, np.abs(values)])).argmax()
        values[freest] -= values.sum().clip(-rooms[freest], rooms[freest])
        variables.residuals[:] = y - offset - points @ (prior[:-1, 0] + points.T @ values)
        converged = solver.minimise(_Rows(function, points, np.arange(len(y))), variables, tol)
        intercept = offset + _intercept(variables, settings.epsilon)
        coef = prior + np.append(points.T @ values, intercept)[:, None]
        return coef, np.abs(values).max(), converged

    cost, unit = np.maximum(-bounds[0], bounds[1]).mean(), np.abs(y - offset).mean() or 1.0
    coef, converged = solve_shortened(rotation, cost, unit, settings.tol, solve)
    if converged and np.abs(variables.coefficients).sum() * np.square(rotation.lengths).sum() < LARGEST_LINEAR_SUM:
        # The coefficients are small enough to carry the slopes after all, so let them.
        whole = rotation.design()
        coef, _, converged = solve(whole, np.zeros((whole.n_columns + 1, 1)), settings.tol)
        coef = rotation.undo(coef)
    return Solution(variables.coefficients, coef[-1, 0], solver.n_steps, converged, coef[:-1, 0])
