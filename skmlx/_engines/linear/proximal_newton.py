"""Newton's method under an L1 penalty: each step is a lasso in the coefficients that are or want to be non-zero."""

import functools
from typing import Any

import numpy as np
from scipy import optimize, sparse

from skmlx._engines.linear.active_set import exact_step
from skmlx._engines.linear.columns import Columns, columns_of
from skmlx._engines.linear.coordinate_descent import Goal, Quadratic
from skmlx._engines.linear.curvature import softmax_hessian
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.far_columns import are_far, look_far
from skmlx._engines.linear.lasso import prefers_gram
from skmlx._engines.linear.newton import NewtonSolver
from skmlx._engines.linear.objective import Objective
from skmlx._engines.linear.quadratic import LARGEST_GRAM, gram_quadratic, hessian_of, minimise
from skmlx._engines.linear.remote_design import design_of
from skmlx._engines.linear.sampling import sample_rows, scaled_sample
from skmlx._engines.linear.scatter import Scatter
from skmlx._math.losses import SOFTMAX, SQUARED_HINGE
from skmlx._math.rows import Csr, row_entry, row_span
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.remote import each
from skmlx._runtime.threads import run_tasks

_FIRST_WORKING_SET = 100
_LARGEST_COUPLED = 1500  # coefficients; with more, a softmax's classes are solved for one by one
_ROWS_PER_COEFFICIENT, _LEAST_ROWS = 20, 5000
_MOST_EPOCHS = 300
_PATIENCE = 20  # iterations
_FARTHEST_MOVE = 6.0  # of a score
_FASTEST_FALL = 1e-3
_SHORTEST_STEP = 1e-16
_IMBALANCE = 1e-3
_LEAST_MOVEMENT = 1e-24  # of the objective
_SPARSEST_GRAM = 0.08  # columns that are emptier than this hardly overlap, and plain descent is quick


def _with_ones(X: Any) -> Any:
    n_rows, n_columns = X.shape
    if not sparse.issparse(X):
        return np.column_stack([X, np.ones(n_rows)])
    X = X.tocsc()
    indptr = np.append(X.indptr, X.nnz + n_rows)
    indices = np.concatenate([X.indices, np.arange(n_rows, dtype=X.indices.dtype)])
    indptr = indptr.astype(indices.dtype if indptr[-1] < 2**31 else np.int64)
    return sparse.csc_array((np.append(X.data, np.ones(n_rows, X.dtype)), indices, indptr), (n_rows, n_columns + 1))


@kernel
def _write_rare_sizes(columns: Csr, sizes: Array) -> None:
    for column in range(columns.shape[0]):
        if len(row_span(columns, column)) <= _SPARSEST_GRAM * columns.shape[1]:
            for position in row_span(columns, column):
                sizes[column] = max(sizes[column], abs(row_entry(columns, column, position)[1]))


def _model_of(columns: Columns, w: Array) -> tuple[Quadratic, Array, None]:
    return columns.quadratic(w), columns.mean, None


class ProximalNewton(NewtonSolver):
    def __init__(self, objective: Objective, start: Array | None, tol: float) -> None:
        super().__init__(objective, objective.null_model() if start is None else start, tol)
        self._gain = self._point.value  # of the latest step, which sets how exactly to solve for the next
        self._is_hard = False  # whether descent has proved too weak for the steps' problems

    def _iterate(self) -> None:
        objective, point = self._objective, self._point
        free, is_complete = self._working_set()
        is_coupled = objective.loss == SOFTMAX and free.sum() <= _LARGEST_COUPLED
        if not free.any():
            return self._finish(0 * point.coef)
        if is_coupled:
            step = self._coupled_step(free)
        else:
            curvatures = objective.curvatures_by_output(point)
            steps = run_tasks(lambda k, _: self._step(k, free[k], curvatures[k]), len(free), objective.design.n_threads)
            step = np.stack(steps, axis=1)
        if objective.loss == SOFTMAX:
            step += point.coef
            step = (step - self._best_shift(step)) - point.coef  # in this order, zeros come out exact
        last_gain, penalty_saved = self._gain, objective.l1_term(point.coef) - objective.l1_term(point.coef + step)
        self._gain = penalty_saved - np.vdot(point.gradient, step)
        left_over = self._gain
        if objective.loss != SOFTMAX and self.n_iter > 1 and last_gain > 0:
            # What the step will leave, if gains go on falling as they do.
            left_over *= min(1.0, max(self._gain / last_gain, _FASTEST_FALL))
        exponent = 2 if is_coupled or objective.loss != SOFTMAX else 1.5
        is_close = left_over <= objective.negligible(point, self._tol**exponent / 4)
        if self._gain < -1e-6 * point.value:  # the step's own problem was not solved
            self._gain, self.has_stopped, self._is_hard = last_gain, self._is_hard, True
        elif is_complete and (is_close or self._gain <= objective.negligible(point, 1e-15)):
            self._finish(step)
        else:
            self._search(step, self._gain)
        self._is_hard |= self.n_iter >= _PATIENCE

    def _shorter(self, step: Array, length: float, gain: float, rise: float) -> float:
        """Under the squared hinge, the best length. Less would stop short of the rows that the next step must see."""
        if (objective := self._objective).loss == SQUARED_HINGE and length == 1:
            signs, start = 2 * objective.y - 1, self._point.coef
            margins, moves = (signs * objective.design.scores(coef)[:, 0] for coef in (start, step))

            def slope(length: float) -> float:
                pull = 2 * (objective.weights * moves) @ np.maximum(1 - margins - length * moves, 0.0)
                return np.vdot(objective.l1 * step, np.sign(start + length * step)) - pull

            if slope(_SHORTEST_STEP) < 0 < slope(0.99):
                return optimize.brentq(slope, _SHORTEST_STEP, 0.99, xtol=_SHORTEST_STEP, rtol=1e-8, disp=False)
        return super()._shorter(step, length, gain, rise)

    def _working_set(self) -> tuple[Array, bool]:
        """A mask (n_outputs, n_columns + 1), and whether it holds every coefficient that wants to move."""
        coef, gradient = self._point.coef.T, self._point.gradient.T
        is_active, pull = coef != 0, np.abs(gradient) - self._objective.penalty.l1
        is_active[:, -1] = bool(self._objective.intercept_scale)
        free, is_complete = is_active | (pull > 0), True
        free[:, -1] = is_active[:, -1]
        for k in range(len(coef)):
            waiting = np.flatnonzero(free[k] & ~is_active[k])
            if (room := _FIRST_WORKING_SET + np.count_nonzero(is_active[k])) < len(waiting):
                free[k, waiting[np.argpartition(-pull[k, waiting], room)[room:]]] = is_complete = False
        return free, is_complete

    def _sample_size(self, n_coefficients: int) -> float:
        """Rows for a Hessian. Slow progress suggests that the sample is too small."""
        return max(_LEAST_ROWS, _ROWS_PER_COEFFICIENT * n_coefficients) * 1.5 ** min(max(self.n_iter - 5, 0), 50)

    def _solve(self, problem: Quadratic, gradient: Array, l1: Array, l2: Array, w: Array) -> Array:
        """The step from w to the minimum of a model whose Hessian is the problem's plus `l2`."""
        problem, value = problem._replace(linear=l2 * w - gradient, anchor=w), self._point.value
        roughness = 1e-2 * min(1.0, (self._gain / value) ** 0.5)  # less and less, near the optimum
        best, goal = w.copy(), Goal(np.inf, max(roughness * self._gain, _LEAST_MOVEMENT * value), 0.0, False, -1)
        minimise(problem, l1, l2, best, goal, _MOST_EPOCHS)
        gain = l1 @ (np.abs(w) - np.abs(best)) - gradient @ (best - w)
        may_end = gain <= self._objective.negligible(self._point, self._tol**2 / _FASTEST_FALL)
        if (may_end or self._is_hard) and not self._settle(problem, l1, l2, best, goal) and len(w) <= _LARGEST_COUPLED:
            return exact_step(Scatter(1.0, np.zeros(len(w)), hessian_of(problem)), gradient, l1, l2, w, best - w)
        return best - w

    def _settle(self, problem: Quadratic, l1: Array, l2: Array, w: Array, goal: Goal) -> bool:
        """Descend until no slope is out of balance by much of its penalty, and return whether that came about.

        In a valley between correlated columns, small movements alone do not show that little is left to gain.
        """
        penalty, value = self._objective.penalty, self._point.value
        square_slope = _IMBALANCE**2 * max(penalty.l1**2, penalty.l2 * value)
        movement = max(square_slope / (problem.diagonal + l2).max(), _LEAST_MOVEMENT * value)
        if movement >= goal.movement:
            return True
        return minimise(problem, l1, l2, w, goal._replace(movement=movement), _MOST_EPOCHS)[0] < _MOST_EPOCHS

    def _coupled_step(self, free: Array) -> Array:
        objective, point = self._objective, self._point
        hessian, centre = softmax_hessian(objective, point, free, self._sample_size(free.sum()))
        if not hessian.diagonal().all():  # a column that the sample never saw set
            hessian, centre = softmax_hessian(objective, point, free, np.inf)
        gradient = (point.gradient - np.outer(np.append(centre, 0), point.gradient[-1])).T[free]
        l1, l2 = (np.broadcast_to(strengths.T, free.shape)[free] for strengths in (objective.l1, objective.l2))
        step, w = np.zeros(free.shape), point.coef.T[free]
        step[free] = self._solve(gram_quadratic(hessian, w), gradient, l1, l2, w)
        step[:, -1] -= step[:, :-1] @ centre
        return np.ascontiguousarray(step.T)

    def _step(self, k: int, free: Array, curvatures: Any) -> Array:
        """For one output, with the others held still."""
        objective, intercept, slope = self._objective, self._point.coef[-1, k], self._point.gradient[-1, k]
        if objective.intercept_scale == np.inf:
            return self._lasso_step(k, free, curvatures, slope)
        if intercept and not objective.penalty.l2:  # while it keeps its sign, its penalty is only a slope
            step = self._lasso_step(k, free, curvatures, slope + np.copysign(objective.l1[-1, 0], intercept))
            if (intercept + step[-1]) * intercept > 0:
                return step
        return self._lasso_step(k, free, curvatures, None)

    def _lasso_step(self, k: int, free: Array, curvatures: Any, intercept_slope: float | None) -> Array:
        """Given the intercept's slope, centring takes it out of the lasso, which is then much easier."""
        objective, point, step, centre = self._objective, self._point, np.zeros(len(free)), intercept_slope is not None
        members = np.flatnonzero(free[:-1] if centre else free)
        w, gradient = point.coef[members, k], point.gradient[members, k]
        if objective.loss == SOFTMAX or not curvatures.max():
            curvatures = each(lambda curvatures, weights: curvatures + 1e-12 * weights, curvatures, objective.weights)
        if len(members):
            size = np.inf if objective.design.is_sparse else self._sample_size(len(members))
            problem, mean, far = self._model(members, curvatures, centre, size, w)
            if size < objective.design.n_rows and not problem.diagonal.all():  # a column that the sample never saw set
                problem, mean, far = self._model(members, curvatures, centre, np.inf, w)
            # Past the margin, the squared hinge has no curvature to hold a coefficient against its penalty.
            damping = (problem.diagonal == 0) * 1e-10 * curvatures.max() + self._restraint(members, w, gradient)
            l1, l2 = objective.l1[members, 0], objective.l2[members, 0] + damping
            if far:
                step[members] = exact_step(far, gradient, l1, l2, w, np.zeros(len(w)))
            else:
                gradient -= mean * (intercept_slope or 0.0)
                step[members] = self._solve(problem, gradient, l1, l2 + 1e-14 * problem.diagonal, w)
            step[-1] -= mean @ step[members]
        if intercept_slope:
            step[-1] -= intercept_slope / curvatures.sum()
        return step

    @functools.cached_property
    def _rare_sizes(self) -> Array | None:
        """The largest entry of each column of a local sparse X that is seldom set, and zero for the others."""
        if not ((design := self._objective.design).is_sparse and design.is_local):
            return None
        _write_rare_sizes(design.transposed.rows, sizes := np.zeros(design.n_columns + 1))
        return sizes

    def _restraint(self, members: Array, w: Array, gradient: Array) -> Array | float:
        """Curvature that vanishes at the optimum, and until then keeps a rare column from moving its rows too far.

        Where those rows are all far from the boundary, its step would be huge, and the search would shorten everyone's.
        """
        if self._rare_sizes is None:
            return 0.0
        l1 = self._objective.penalty.l1
        pull = np.where(w == 0, np.maximum(np.abs(gradient) - l1, 0.0), np.abs(gradient + l1 * np.sign(w)))
        return pull * self._rare_sizes[members] / _FARTHEST_MOVE

    @functools.cached_property
    def _with_intercept(self) -> Design:
        """A local sparse X, and a column of ones."""
        return Design(_with_ones(self._objective.design.X), self._objective.design.n_threads)

    def _model(
        self, members: Array, curvatures: Any, centre: bool, size: float, w: Array
    ) -> tuple[Quadratic, Array, Scatter | None]:
        """The Hessian in some coefficients, the columns' means, and their scatter if they are far from zero."""
        design, needs_gram = self._objective.design, self._is_hard and len(members) <= _LARGEST_COUPLED
        if design.is_sparse and design.is_local:
            source = self._with_intercept if members[-1] == design.n_columns else design
            indptr, weights = source.transposed.X.indptr, curvatures
            is_empty = (indptr[members + 1] - indptr[members]).sum() <= _SPARSEST_GRAM * design.n_rows * len(members)
            if is_empty and not (needs_gram and source.origin[members].any()):
                return _model_of(columns_of(source, members, weights, centre), w)
            chosen = source.take_columns(members)
        else:
            rows, factors = (slice(None), 1.0) if design.is_sparse else sample_rows(curvatures, size)
            weights = each(scaled_sample, curvatures, rows, factors)
            X = design.take_rows(rows).take_columns(members[members < design.n_columns]).X
            chosen = design_of(each(_with_ones, X) if members[-1] == design.n_columns else X, design.n_threads)
        if not chosen.is_local and len(members) > LARGEST_GRAM:
            raise ValueError(
                f"On a cluster, an L1 penalty can weigh {LARGEST_GRAM:,} coefficients of a class at a time, and this "
                f"fit needs {len(members):,}. Lower C, or use l1_ratio=0."
            )
        is_gram = needs_gram or not chosen.is_local or prefers_gram(chosen, 4)
        if is_gram or (not centre and not chosen.is_sparse and look_far(X)):
            centred = chosen.scatter(weights)
            scatter, far = (centred, None) if centre else (centred.about_zero(), centred if are_far(centred) else None)
            return gram_quadratic(scatter.matrix, w), scatter.mean, far
        return _model_of(columns_of(chosen, np.arange(len(w)), weights, centre), w)

    def _best_shift(self, coef: Array) -> Array:
        """What to take from all classes alike, which changes no probability, for the least penalty."""
        (l1, l2), n_classes = self._objective.penalty, coef.shape[1]
        used = np.flatnonzero(coef[:-1].any(axis=1))
        # The minimum is the median of the coefficients and of where each piece of the penalty would have its own.
        sides = np.arange(-n_classes, n_classes + 1, 2) / n_classes
        turns = (
            coef[used].mean(axis=1, keepdims=True) + l1 / l2 * sides if l2 else np.tile(1e300 * sides, (len(used), 1))
        )
        shift = np.zeros((len(coef), 1))
        shift[used, 0], shift[-1] = np.median(np.hstack([coef[used], turns]), axis=1), coef[-1].mean()
        return shift
