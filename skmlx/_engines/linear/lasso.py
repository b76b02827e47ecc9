"""The lasso and elastic net: `sum(weights * (y - X @ w - b) ** 2) / 2` plus a penalty, over the total weight.

A problem keeps its solution, so a path of penalties is a series of calls to `solve`.
"""

import abc
from typing import NamedTuple

import numpy as np

from skmlx._engines.linear.columns import columns_of
from skmlx._engines.linear.coordinate_descent import Goal, Quadratic, duality_gap
from skmlx._engines.linear.design import Design, NonFiniteError, add_up
from skmlx._engines.linear.quadratic import LARGEST_GRAM, gram_product, gram_quadratic, minimise, take_newton_steps
from skmlx._engines.linear.scatter import Scatter
from skmlx._math.penalties import Penalty
from skmlx._math.rows import as_rows
from skmlx._runtime.jit import Array

_FIRST_WORKING_SET = 100
_CROWDED = 0.7  # the share of a working set that ends up active
_GRAM_ROWS_PER_EPOCH, _TYPICAL_EPOCHS = 16, 12
_STAGES = np.geomspace(0.05, 0.05 / 3**5, 6)  # of the least L1 penalty that zeroes everything
_WHOLE_SPARSE = 2**15  # entries, up to which epochs over all columns cost less than choosing among them
_FEWEST_ROUGH, _LEAST_ROUGH = 250, 2**17  # columns and entries of a working set
_ROUGH_GAP, _ROUGH_L1 = 1e-6, 1e-4  # the least that float32 serves: of the square of y, and of the strongest penalty
_NEARLY_EXACT = 1e-10
_CHEAP_GRAM, _CHEAP_ENTRIES = 500, 2**17


class Settings(NamedTuple):
    tol: float  # of the duality gap, relative to the mean square of y
    max_epochs: int
    positive: bool = False
    key: int = -1  # of the random order of coordinates; negative for cyclic order
    is_final: bool = False  # go past `tol`, and where that is cheap all the way


class Outcome(NamedTuple):
    epochs: int
    gap: float
    allowed_gap: float


class LassoProblem(abc.ABC):
    w: Array  # the latest solution, or where to start
    linear: Array  # each column's product with y, both centred
    mass: float
    target_square: float
    _is_cheap: bool

    @abc.abstractmethod
    def intercept(self) -> float: ...

    @abc.abstractmethod
    def _descend(self, penalty: Penalty, goal: Goal, settings: Settings) -> tuple[int, float]: ...

    def start_from(self, w: Array) -> None:
        self.w = np.array(w, np.float64)

    def solve(self, penalty: Penalty, settings: Settings) -> Outcome:
        gap, movement = settings.tol, settings.tol**2
        if settings.is_final:
            gap, movement = (gap**3, gap**3) if self._is_cheap and gap < 1 else (gap / 10, movement / 100)
        allowed, gap, movement = (self.target_square * max(share, 1e-14) for share in (settings.tol, gap, movement))
        goal = Goal(gap, movement, self.target_square, settings.positive, settings.key)
        if settings.positive and self.w.min() < 0:
            self.start_from(self.w.clip(0))
        epochs, gap = self._descend(Penalty(penalty.l1 * self.mass, penalty.l2 * self.mass), goal, settings)
        return Outcome(epochs, gap / self.mass, allowed / self.mass)

    def strongest_useful_l1(self, positive: bool) -> float:
        """The least L1 penalty under which every coefficient is zero."""
        return (self.linear.max(initial=0) if positive else np.abs(self.linear).max()) / self.mass


def _minimise(problem: Quadratic, penalty: Penalty, w: Array, goal: Goal, max_epochs: int) -> tuple[int, float]:
    l1, l2 = np.full(len(w), penalty.l1), np.full(len(w), penalty.l2)
    epochs, gap = minimise(problem, l1, l2, w, goal, max_epochs)
    if problem.is_gram and epochs and gap <= goal.gap <= _NEARLY_EXACT * goal.target_square:
        take_newton_steps(problem, l1, l2, w)  # the gap is quadratic in the error, and blind to the last half of it
        gap = minimise(problem, l1, l2, w, goal, 0)[1]
    return epochs, gap


class GramLasso(LassoProblem):
    """From the scatter of X and the targets alone. `target` is the place of y in it."""

    def __init__(self, scatter: Scatter, n_columns: int, target: int, centre: bool) -> None:
        scatter = scatter if centre else scatter.about_zero()
        self._problem = gram_quadratic(scatter.matrix[:n_columns, :n_columns], scatter.matrix[target, :n_columns])
        self._mean, self._level = scatter.mean[:n_columns], scatter.mean[target]
        self.mass, self.target_square = scatter.mass, max(scatter.matrix[target, target], 0.0)
        self.linear, self.w = self._problem.linear, np.zeros(n_columns)
        self._is_cheap = n_columns <= _CHEAP_GRAM

    def intercept(self) -> float:
        return self._level - self._mean @ self.w

    def _descend(self, penalty: Penalty, goal: Goal, settings: Settings) -> tuple[int, float]:
        return _minimise(self._problem, penalty, self.w, goal, settings.max_epochs)


class WorkingSetLasso(LassoProblem):
    """Solves for the columns that look useful, and takes one pass over X to find those that were missed."""

    def __init__(self, design: Design, y: Array, weights: Array | None, centre: bool) -> None:
        self._design, self._weights, self._centre = design, weights, centre
        self._roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
        self._level = float(centre * np.average(y, weights=weights))
        self._target = (y - self._level) * self._roots
        self.mass, self.target_square = float(self._roots @ self._roots), float(self._target @ self._target)
        self.linear, self.w = self._correlate(self._target), np.zeros(design.n_columns)
        self._gradient, self._is_cheap = -self.linear, not design.is_sparse and design.n_entries <= _CHEAP_ENTRIES
        self._members = np.empty(0, np.intp)
        self._problem: Quadratic | None = None
        self._is_rough = self._needs_float64 = False
        self._is_whole = design.is_sparse and design.n_entries + 8 * design.n_columns <= _WHOLE_SPARSE
        if self._is_whole:
            self._admit(np.arange(design.n_columns))
            self._problem = self._columns.quadratic(self.linear)

    def _correlate(self, residual: Array) -> Array:
        values = residual * self._roots
        if self._centre:  # what sums to zero is blind to the columns' means
            values -= values.sum() / self.mass * self._roots**2
        return self._design.correlate(values[:, None])[:-1, 0]

    def intercept(self) -> float:
        return self._level - float(self._columns.mean @ self.w[self._members]) if len(self._members) else self._level

    def start_from(self, w: Array) -> None:
        super().start_from(w)
        if not self._is_whole and (self.w.any() or len(self._members)):
            self._admit(np.union1d(self._members, np.flatnonzero(self.w)))
            self._update_gradient()

    def _update_gradient(self) -> None:
        self._gradient = self._correlate(self._columns.combine(self.w[self._members]) - self._target)

    def _admit(self, members: Array) -> None:
        """Make `members` the working set, keeping what is known of its Gram matrix."""
        is_wanted = np.zeros(len(self.w), bool)
        is_wanted[members] = True
        kept = np.flatnonzero(is_wanted[self._members])
        is_wanted[self._members] = False
        self._members = np.concatenate([self._members[kept], np.flatnonzero(is_wanted)])
        self._columns = columns_of(self._design, self._members, self._weights, self._centre)
        previous, self._problem = self._problem, None
        self._known = np.asarray(previous.vectors)[kept][:, kept] if previous and previous.is_gram else np.empty((0, 0))

    def _gram_cost(self) -> float:
        """Of completing the Gram matrix, in epochs over the columns themselves."""
        size = len(self._members)
        if self._design.is_sparse or size > min(LARGEST_GRAM, 3 * self._design.n_rows + _FIRST_WORKING_SET):
            return np.inf
        return (size - len(self._known) ** 2 / size) / _GRAM_ROWS_PER_EPOCH

    def _as_gram(self, problem: Quadratic) -> Quadratic:
        lines = np.asarray(problem.vectors)
        size, n_known, offsets = len(lines), len(self._known), self._columns.offsets.astype(lines.dtype)
        gram, fresh = np.empty((size, size), lines.dtype), lines[n_known:]

        def products(start: int, stop: int) -> Array:
            block = fresh[:, start:stop]
            return np.hstack([block @ lines[:n_known, start:stop].T, block @ block.T])

        gram[n_known:] = add_up(self._design.over_rows(products, fresh.size * size / 8, 16 * gram.size))
        gram[n_known:] -= np.outer(offsets[n_known:], offsets)
        gram[:n_known, :n_known], gram[:n_known, n_known:] = self._known, gram[n_known:, :n_known].T
        return gram_quadratic(gram, problem.linear)

    def _may_be_rough(self, penalty: Penalty, goal: Goal) -> bool:
        """Past the cache, descent waits for memory, and float32 halves that. The gap is still measured in float64."""
        size, squares = len(self._members), self._columns.squares
        if (
            self._design.is_sparse
            or self._needs_float64
            or size < _FEWEST_ROUGH
            or size * len(self._roots) < _LEAST_ROUGH
        ):
            return False
        is_gentle = goal.gap >= _ROUGH_GAP * self.target_square and penalty.l1 >= _ROUGH_L1 * np.abs(self.linear).max()
        return is_gentle and bool(((squares == 0) | ((squares > 1e-20) & (squares < 1e30))).all())

    def _pose(self, is_rough: bool) -> Quadratic:
        """The problem in the working set's columns."""
        if self._is_rough and not is_rough:
            self._known = np.empty((0, 0))
        self._is_rough = is_rough
        self._rent = self._gram_cost() - _TYPICAL_EPOCHS
        problem = self._columns.quadratic(self.linear[self._members])
        if is_rough:
            problem = problem._replace(vectors=as_rows(self._columns.lines.astype(np.float32)))
        return problem if self._rent > 0 else self._as_gram(problem)

    def _solve_working_set(self, penalty: Penalty, goal: Goal, max_epochs: int, is_rough: bool) -> int:
        """Work on the columns until that has cost as much as their Gram matrix would, and then on that."""
        w, epochs = self.w[self._members], 0
        if self._problem is None or is_rough != self._is_rough:
            self._problem = self._pose(is_rough)
        if is_rough:  # leave some for float64
            max_epochs = -(-max_epochs // 2)
        if not self._problem.is_gram:
            epochs = _minimise(self._problem, penalty, w, goal, int(min(max_epochs, self._rent + _TYPICAL_EPOCHS)))[0]
            self._rent -= epochs
            if self._rent < 1 - _TYPICAL_EPOCHS:
                self._problem = self._as_gram(self._problem)
        if (problem := self._problem).is_gram:
            if (
                is_rough
            ):  # make the gradient exact where the last round ended, so that it errs only by the move from there
                linear = gram_product(problem, self.w[self._members]) - self._gradient[self._members]
                problem = problem._replace(linear=linear)
            epochs += _minimise(problem, penalty, w, goal, max_epochs - epochs)[0]
        self.w[self._members] = w
        self._update_gradient()
        return max(1, epochs)

    def _is_lasso(self, penalty: Penalty) -> bool:
        """Or so nearly one that the solution has hardly more columns than X has rows."""
        return bool(penalty.l1 and penalty.l2 * self.target_square < 0.02 * np.abs(self.linear).max() ** 2)

    def _descend(self, penalty: Penalty, goal: Goal, settings: Settings) -> tuple[int, float]:
        # From zero, a weak penalty floods a wide problem with columns that are slow to leave: approach it by stages.
        epochs, strongest = 0, np.abs(self.linear).max()
        if self._is_lasso(penalty) and not self.w.any() and self._design.n_columns > self._design.n_rows:
            for share in _STAGES[_STAGES * strongest > 3 * penalty.l1]:
                rough = goal._replace(gap=max(goal.gap, share * self.target_square / 100), movement=np.inf)
                stage = Penalty(share * strongest, penalty.l2)
                epochs += self._converge(stage, rough, (settings.max_epochs - epochs) // 4, False)[0]
        spent, gap = self._converge(penalty, goal, settings.max_epochs - epochs, settings.is_final)
        return epochs + spent, gap

    def _converge(self, penalty: Penalty, goal: Goal, max_epochs: int, admits_all: bool) -> tuple[int, float]:
        if self._is_whole and self._problem:
            epochs, gap = _minimise(self._problem, penalty, self.w, goal, max_epochs)
            if not np.isfinite(gap + self._problem.diagonal.sum()):
                raise NonFiniteError
            return epochs, gap
        epochs, is_exact, is_lasso = 0, True, self._is_lasso(penalty)
        while True:
            gap = duality_gap(self._gradient, self.linear, *penalty, self.w, goal)
            if not np.isfinite(gap + self._gradient.sum()):
                raise NonFiniteError
            pull = -self._gradient if goal.positive else np.abs(self._gradient)
            missed = pull > penalty.l1
            missed[self._members] = False
            n_missed = int(np.count_nonzero(missed))
            is_settled = gap <= goal.gap and not (admits_all and n_missed and epochs)
            if is_exact and epochs and not n_missed and not is_settled and self._is_rough:
                self._needs_float64 = True
            elif is_exact and (is_settled or (epochs and not n_missed)):
                return epochs, gap
            if epochs >= max_epochs:
                return epochs, gap
            n_active, is_exact = int(np.count_nonzero(self.w)), True
            if n_missed:
                # The strongest candidates, with some that do not pull hard enough yet but may do so soon.
                room = min(2 * n_active, 2 * n_missed + n_active // 4, self._design.n_rows // 3)
                room = max(room, _FIRST_WORKING_SET, n_active // 2 * (n_missed > n_active))
                is_telling = n_active > _FIRST_WORKING_SET or len(pull) < min(3 * n_missed, self._design.n_rows)
                if is_telling and n_active > _CROWDED * len(self._members):  # the solution is not sparse
                    most = self._design.n_rows - n_active if is_lasso else len(pull)  # that a solution can add
                    room = max(room, min(n_missed + n_active // 4, most))
                pull[self.w != 0] = np.inf
                size = n_active + room if n_active + room < _CROWDED * len(pull) else len(pull)
                members = np.argpartition(-pull, size - 1)[:size]
                missed[members] = False
                is_exact = size == len(pull) or (n_missed <= max(n_active // 4, 10) and not missed.any())
                self._admit(members)
            if not len(self._members):
                return epochs, gap
            inner = goal if is_exact else goal._replace(gap=max(goal.gap, gap / 20), movement=np.inf)
            epochs += self._solve_working_set(penalty, inner, max_epochs - epochs, self._may_be_rough(penalty, goal))


def prefers_gram(design: Design, n_solves: int) -> bool:
    """Whether the whole Gram matrix costs less than the passes over X that working sets would take."""
    n_columns, per_row = design.n_columns, design.n_entries / design.n_rows
    if design.is_sparse:
        work = per_row**2 * design.n_rows / 2 + 20 * n_columns**2
        return n_columns <= LARGEST_GRAM and work <= 10 * design.n_entries * min(n_solves, 10) + 2**20
    return n_columns <= _FIRST_WORKING_SET or n_columns <= min(design.n_rows, 500 * n_solves, LARGEST_GRAM)


def lasso_problems(
    design: Design, targets: Array, weights: Array | None, centre: bool, use_gram: bool
) -> list[LassoProblem]:
    """One for each column of `targets`."""
    if not use_gram:
        return [WorkingSetLasso(design, y, weights, centre) for y in targets.T]
    scatter, n_columns = design.scatter(weights, targets), design.n_columns
    return [GramLasso(scatter, n_columns, n_columns + target, centre) for target in range(targets.shape[1])]
