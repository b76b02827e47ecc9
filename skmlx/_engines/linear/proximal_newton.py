"""Newton's method under an L1 penalty: each step is a lasso in the coefficients that are or want to be non-zero."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._engines.linear.columns import Columns
from skmlx._engines.linear.coordinate_descent import Goal, Quadratic
from skmlx._engines.linear.curvature import softmax_hessian
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.far_columns import are_far, far_step, look_far
from skmlx._engines.linear.lasso import prefers_gram
from skmlx._engines.linear.newton import NewtonSolver
from skmlx._engines.linear.objective import Objective
from skmlx._engines.linear.quadratic import LARGEST_GRAM, gram_quadratic, minimise, take_newton_steps
from skmlx._engines.linear.remote_design import design_of
from skmlx._engines.linear.sampling import sample_rows, scaled_sample
from skmlx._engines.linear.scatter import Scatter
from skmlx._math.losses import SOFTMAX, SQUARED_HINGE
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each
from skmlx._runtime.threads import run_tasks

_FIRST_WORKING_SET = 100
_LARGEST_COUPLED = 1500  # coefficients; with more, a softmax's classes are solved for one by one
_ROWS_PER_COEFFICIENT, _LEAST_ROWS = 20, 5000
_MOST_EPOCHS = 300
_TWINS = 1 - 1e-6  # a squared cosine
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


def _model_of(columns: Columns, w: Array) -> tuple[Quadratic, Array, Array, None]:
    return columns.quadratic(w), columns.correlate(columns.combine(w)), columns.mean, None


def _has_twins(problem: Quadratic) -> bool:
    """Between columns this nearly parallel, descent moves so little that it seems to have finished."""
    is_parallel = np.square(np.asarray(problem.vectors)) > np.outer(_TWINS * problem.diagonal, problem.diagonal)
    return bool(np.count_nonzero(is_parallel) > np.count_nonzero(problem.diagonal))


class ProximalNewton(NewtonSolver):
    def __init__(self, objective: Objective, start: Array | None, tol: float) -> None:
        super().__init__(objective, objective.null_model() if start is None else start, tol)
        self._gain = self._point.value  # of the latest step, which sets how exactly to solve for the next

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
        self._gain = (
            objective.l1_term(point.coef) - objective.l1_term(point.coef + step) - np.vdot(point.gradient, step)
        )
        exponent = 2 if is_coupled or objective.loss != SOFTMAX else 1.5
        if self._gain < -1e-6 * point.value:  # the step's own problem was not solved
            self.has_stopped = True
        elif is_complete and self._gain <= objective.negligible(point, max(self._tol**exponent / 4, 1e-15)):
            self._finish(step)
        else:
            self._search(step, self._gain)

    def _working_set(self) -> tuple[Array, bool]:
        """A mask (n_outputs, n_columns + 1), and whether it holds every coefficient that wants to move."""
        coef, gradient = self._point.coef.T, self._point.gradient.T
        pull = np.where(coef == 0, np.abs(gradient) - self._objective.l1.T, np.inf)
        pull[:, -1] = np.inf if self._objective.intercept_scale else 0.0
        free = pull > 0
        n_wanted = free.sum()
        for k in range(len(coef)):
            if (size := _FIRST_WORKING_SET + 2 * np.count_nonzero(coef[k])) < free[k].sum():
                free[k, np.argpartition(-pull[k], size)[size:]] = False
        return free, free.sum() == n_wanted

    def _sample_size(self, n_coefficients: int) -> float:
        """Rows for a Hessian. Slow progress suggests that the sample is too small."""
        return max(_LEAST_ROWS, _ROWS_PER_COEFFICIENT * n_coefficients) * 1.5 ** min(max(self.n_iter - 5, 0), 50)

    def _solve(
        self, problem: Quadratic, product: Array, gradient: Array, l1: Array, l2: Array, w: Array, guess: Any = 0.0
    ) -> Array:
        """The step to the minimum of a model whose Hessian, without `l2`, times w is `product`."""
        problem = problem._replace(linear=product + l2 * w - gradient)
        roughness = 1e-2 * min(1.0, (self._gain / self._point.value) ** 0.5)  # less and less, near the optimum
        movement = max(roughness * self._gain, 1e-24 * self._point.value)
        best, goal = w + guess, Goal(np.inf, movement, 0.0, False, -1)
        minimise(problem, l1, l2, best, goal, _MOST_EPOCHS)
        for _ in range(2 if problem.is_gram and _has_twins(problem) else 0):  # the second mends signs
            take_newton_steps(problem, l1, l2, best)
            minimise(problem, l1, l2, best, goal, _MOST_EPOCHS)
        return best - w

    def _coupled_step(self, free: Array) -> Array:
        objective, point = self._objective, self._point
        hessian, centre = softmax_hessian(objective, point, free, self._sample_size(free.sum()))
        if not hessian.diagonal().all():  # a column that the sample never saw set
            hessian, centre = softmax_hessian(objective, point, free, np.inf)
        gradient = (point.gradient - np.outer(np.append(centre, 0), point.gradient[-1])).T[free]
        l1, l2 = (np.broadcast_to(strengths.T, free.shape)[free] for strengths in (objective.l1, objective.l2))
        step, w = np.zeros(free.shape), point.coef.T[free]
        step[free] = self._solve(gram_quadratic(hessian, w), hessian @ w, gradient, l1, l2, w)
        step[:, -1] -= step[:, :-1] @ centre
        return np.ascontiguousarray(step.T)

    def _step(self, k: int, free: Array, curvatures: Any) -> Array:
        """For one output, with the others held still."""
        objective, point, step = self._objective, self._point, np.zeros(len(free))
        centre = objective.intercept_scale == np.inf  # which takes the intercept out of the lasso
        members = np.flatnonzero(free[:-1] if centre else free)
        w, gradient = point.coef[members, k], point.gradient[members, k]
        floor = 1e-12 * (objective.loss == SOFTMAX or not curvatures.max())
        curvatures = each(lambda curvatures, weights: curvatures + floor * weights, curvatures, objective.weights)
        if len(members):
            size = np.inf if objective.design.is_sparse else self._sample_size(len(members))
            problem, product, mean, far = self._model(members, curvatures, centre, size, w)
            if size < objective.design.n_rows and not problem.diagonal.all():  # a column that the sample never saw set
                problem, product, mean, far = self._model(members, curvatures, centre, np.inf, w)

            def solve(problem: Quadratic, product: Array, gradient: Array, guess: Any = 0.0) -> Array:
                # Past the margin, the squared hinge has no curvature to hold a coefficient against its penalty.
                share = 1e-10 if objective.loss == SQUARED_HINGE else 1e-15
                damping = share * problem.diagonal + (problem.diagonal == 0) * 1e-10 * curvatures.max()
                l1, l2 = objective.l1[members, 0], objective.l2[members, 0] + damping
                return self._solve(problem, product, gradient, l1, l2, w, guess)

            if far:
                step[members] = far_step(far, gradient, w, lambda H, *rest: solve(gram_quadratic(H, w), H @ w, *rest))
            else:
                step[members] = solve(problem, product, gradient - mean * point.gradient[-1, k])
            step[-1] -= mean @ step[members]
        if centre:
            step[-1] -= point.gradient[-1, k] / curvatures.sum()
        return step

    @functools.cached_property
    def _sparse_columns(self) -> Design:
        """Of a local sparse X, and the intercept's."""
        return Design(_with_ones(self._objective.design.X), self._objective.design.n_threads)

    def _model(
        self, members: Array, curvatures: Any, centre: bool, size: float, w: Array
    ) -> tuple[Quadratic, Array, Array, Scatter | None]:
        """The Hessian in some coefficients, its product with `w`, the columns' means, and any `far_step`'s scatter."""
        design = self._objective.design
        if design.is_sparse and design.is_local:
            indptr, weights = self._sparse_columns.X.indptr, curvatures
            if (indptr[members + 1] - indptr[members]).sum() <= _SPARSEST_GRAM * design.n_rows * len(members):
                return _model_of(Columns(self._sparse_columns, members, weights, centre), w)
            chosen = self._sparse_columns.take_columns(members)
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
        is_gram = not chosen.is_local or prefers_gram(chosen, 4)
        if is_gram or (not centre and not chosen.is_sparse and look_far(X)):
            centred = chosen.scatter(weights)
            scatter, far = (centred, None) if centre else (centred.about_zero(), centred if are_far(centred) else None)
            return gram_quadratic(scatter.matrix, w), scatter.matrix @ w, scatter.mean, far
        return _model_of(Columns(chosen, np.arange(len(w)), weights, centre), w)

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
