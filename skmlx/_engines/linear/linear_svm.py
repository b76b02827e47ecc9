"""Which solver fits a binary linear support vector machine."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmlx._engines.linear.crammer_singer import CrammerSinger
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.dual_svm import DualSvm
from skmlx._engines.linear.finite_newton import FiniteNewton
from skmlx._engines.linear.newton import NewtonSolver
from skmlx._engines.linear.objective import Objective
from skmlx._engines.linear.proximal_newton import ProximalNewton
from skmlx._engines.linear.quasi_newton import QuasiNewton
from skmlx._engines.linear.rotation import Rotation, columns_to_rotate, is_stiff
from skmlx._math.losses import SQUARED_HINGE
from skmlx._math.penalties import Penalty
from skmlx._runtime.jit import Array

_SMALL = 3e7  # multiplications in an exact Newton step
_NARROW = 200  # columns
_WIDEST_HINGE_HESSIAN = 1500
_FREE = 1e5  # along a longer axis, the penalty on a score of one is below 1e-10
_HARD = 1e3  # and if every axis is this long, the margin is as good as hard
_LARGE_SPARSE = 10**6  # entries: past the cache, passes in order beat visits at random
_TALL, _STIFF = 5, 15  # for each column: rows, and the sum of their costs times their squared lengths
_PATIENCE = 150  # iterations, after which a problem is taken to be too badly conditioned for the first solver


class Machine(NamedTuple):
    is_squared: bool
    is_l1: bool
    intercept_scale: float
    tol: float
    max_iter: int
    key: int
    is_rotated: bool = False  # the design has axes of very different lengths


class Solution(NamedTuple):
    coef: Array
    n_iter: int
    has_converged: bool


def well_conditioned(
    design: Design, costs: Array, machine: Machine
) -> tuple[Design, Machine, Callable[[Array], Array]]:
    """An equivalent problem that float64 can solve, and the way back from its coefficients."""
    has_hessian = machine.is_squared or design.n_columns <= _WIDEST_HINGE_HESSIAN
    is_needed = not machine.is_l1 and has_hessian and is_stiff(design, costs.max())
    if not (is_needed and len(columns := columns_to_rotate(design, costs))):
        return design, machine, np.asarray
    rotation = Rotation(design, columns, costs, machine.intercept_scale)
    # A solve can be left with no curvature but the penalty's, which must not vanish beside the loss's. If all axes
    # are long they shrink together, since their ratios still choose among the planes that separate the classes.
    lengths, unit = rotation.lengths, max(1.0, costs.max() ** -0.5)
    together = 1.0 if rotation.rest else _HARD * unit / max(lengths.min(), _HARD * unit)
    factors = _FREE * unit / np.maximum(lengths, _FREE * unit / together)
    machine = machine._replace(intercept_scale=0.0, is_rotated=True)
    return rotation.design(factors), machine, lambda coef: rotation.undo(coef, factors)


def fit_binary_svm(design: Design, y: Array, costs: Array, machine: Machine) -> Solution:
    """Minimise the penalty plus `sum(costs * loss)`. `y` holds 0 and 1."""
    is_squared, is_l1, intercept_scale, tol, max_iter, key, is_rotated = machine
    objective = Objective(design, y, costs, SQUARED_HINGE, 1, Penalty(float(is_l1), float(not is_l1)), intercept_scale)
    problem, n_columns = (design, y, costs, is_squared, intercept_scale, tol), design.n_columns
    if is_l1:
        return _solution(ProximalNewton(objective, None, tol).run(max_iter))

    first: DualSvm | FiniteNewton | QuasiNewton
    if n_columns <= _NARROW and design.n_entries**2 / design.n_rows <= _SMALL:
        first = FiniteNewton(*problem)
        if not is_squared and is_rotated:  # from zero, no row is near enough the margin to give curvature
            first.start_from(FiniteNewton(design, y, costs, True, intercept_scale, 0.1).run(10).coef)
        first.run(min(max_iter, _PATIENCE) if is_squared else max_iter)
    elif n_columns > _NARROW and (_suits_dual(design, costs) or not is_squared) and not is_rotated:
        first = DualSvm(*problem, key).run(min(max_iter, _PATIENCE))
        if not (first.has_converged or is_squared or n_columns <= _WIDEST_HINGE_HESSIAN) and first.n_iter < max_iter:
            if len(columns_to_rotate(design, costs)):  # with two classes, that machine is the hinge at twice the cost
                joint = CrammerSinger(design, y.astype(np.intp), 2, costs / 2, intercept_scale, tol, key)
                joint.run(max_iter - first.n_iter, patience=0)
                return Solution(np.diff(joint.coef), first.n_iter + joint.n_iter, joint.has_converged)
            first.run(max_iter)
    elif is_squared:
        return _solution(QuasiNewton(objective, None, tol).run(max_iter))
    else:  # the squared hinge, roughly solved, shows which rows lie near the margin
        first = QuasiNewton(objective, None, 0.1).run(min(max_iter, 10))
        first.has_converged = False
    if first.has_converged or first.n_iter == max_iter:
        return _solution(first)
    second = QuasiNewton(objective, first.coef, tol) if is_squared else FiniteNewton(*problem).start_from(first.coef)
    return _solution(second.run(max_iter - first.n_iter), first.n_iter)


def _suits_dual(design: Design, costs: Array) -> bool:
    """The dual is well conditioned when the rows are nearly independent, or when small costs give it a heavy ridge."""
    if design.n_columns > design.n_rows:
        return True
    if not design.is_sparse or design.n_entries >= _LARGE_SPARSE:
        return False
    return design.n_rows < _TALL * design.n_columns or costs @ design.row_squares < _STIFF * design.n_columns


def _solution(solver: DualSvm | FiniteNewton | NewtonSolver, earlier_iterations: int = 0) -> Solution:
    return Solution(solver.coef, earlier_iterations + solver.n_iter, bool(solver.has_converged))
