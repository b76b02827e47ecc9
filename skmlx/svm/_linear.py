"""The linear support vector classifier."""

import functools
import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skmlx._base.estimator import POSITIVE, all_or_nothing
from skmlx._base.inputs import check_weights, draw_seed
from skmlx._base.progress import progress
from skmlx._base.sklearn_private import Interval, StrOptions, fit_context
from skmlx._engines.linear.crammer_singer import CrammerSinger
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.linear_svm import Machine, Solution, fit_binary_svm, well_conditioned
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_tasks
from skmlx.linear_model._base import CLASS_WEIGHT, RANDOM_STATE, BaseLinear, BaseLinearClassifier, SparseCoefMixin

_CLASSES_PER_THREAD = 16  # in one step of progress
_LEAST_THREADED = 2**17  # entries: smaller fits spend their time in the interpreter


class LinearSVC(SparseCoefMixin, BaseLinearClassifier):
    """Minimises `C` times the summed hinge loss, or its square, plus `|w|_2^2 / 2` or `|w|_1`.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual : "auto" or bool, default="auto"
        Must suit the loss and penalty. The optimum is the same either way, and the data decides which is solved.
    tol : float, default=1e-4
        The largest violation of the margins in a dual solve. A primal solve ends when a Newton step would gain
        less than about `tol ** 2` of the objective.
    C : float, default=1.0
        The weight of the loss.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        A model for each class against the rest, or one joint hinge loss that overrides `loss` and `penalty`.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    intercept_scaling : float, default=1
        The intercept is penalised as the coefficient of a column of this value.
    class_weight : dict, "balanced" or None, default=None
        A factor of `C` for the rows of each class. "balanced" gives all classes the same total.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the order of the rows in a dual solve.
    max_iter : int, default=1000
        The most epochs of a dual solve and iterations of a primal one.
    n_jobs : int or None, default=None
        Threads. None means every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
        0.0 without `fit_intercept`.
    n_iter_ : int
        Of the class that took longest.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had string column names.
    """

    _parameter_constraints: dict = BaseLinear._parameter_constraints | {
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "dual": ["boolean", StrOptions({"auto"})],
        "tol": [POSITIVE],
        "C": [POSITIVE],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "intercept_scaling": [POSITIVE],
        "class_weight": CLASS_WEIGHT,
        "verbose": ["verbose"],
        "random_state": RANDOM_STATE,
        "max_iter": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _machine(self) -> Machine:
        is_squared, is_l1 = self.loss == "squared_hinge", self.penalty == "l1"
        allowed_duals = {False} if is_l1 and is_squared else {False, True} if is_squared else set() if is_l1 else {True}
        if self.multi_class == "ovr" and not (allowed_duals if self.dual == "auto" else self.dual in allowed_duals):
            raise ValueError(
                f"Unsupported set of arguments: penalty={self.penalty!r}, loss={self.loss!r} and dual={self.dual}. "
                "The hinge needs penalty='l2' and the dual, and penalty='l1' needs the primal."
            )
        scale = float(self.intercept_scaling * self.fit_intercept)
        return Machine(is_squared, is_l1, scale, float(self.tol), int(self.max_iter), draw_seed(self.random_state))

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the classes in y."""
        machine, design = self._machine(), self._design(X)
        labels, weights = self._labels(y, design.n_rows), check_weights(sample_weight, design.X)
        with self._solving(design):
            fit = self._fit_each if self.multi_class == "ovr" else self._fit_jointly
            coef, self.n_iter_, has_converged = fit(design, labels, weights, machine)
        self.coef_, self.intercept_ = np.array(coef[:-1].T, order="C"), coef[-1].copy() if self.fit_intercept else 0.0
        if not has_converged:
            message = f"LinearSVC failed to converge in {self.n_iter_} iterations. Raise max_iter, or scale X."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return self

    def _fit_each(self, design: Design, labels: Array, weights: Array | None, machine: Machine) -> Solution:
        n_classes, own_costs = len(self.classes_), self.C * self._row_weights(labels, weights)
        other_costs = own_costs if n_classes == 2 else self.C * (1.0 if weights is None else weights)
        design, machine, undo = well_conditioned(design, np.maximum(own_costs, other_costs), machine)
        owners = range(n_classes) if n_classes > 2 else [1]

        def task(first: int, index: int, _: int) -> Solution:
            is_own = labels == owners[first + index]
            return fit_binary_svm(design, is_own.astype(np.float64), np.where(is_own, own_costs, other_costs), machine)

        n_threads = design.n_threads if design.n_entries >= _LEAST_THREADED else 1
        batch, solutions = _CLASSES_PER_THREAD * n_threads, []
        with progress(self, -(-len(owners) // batch)) as steps:
            # Every class needs its model, so a callback cannot end this early.
            for first in range(0, len(owners), batch):
                next(steps, None)
                solutions += run_tasks(functools.partial(task, first), min(batch, len(owners) - first), n_threads)
        coefs, n_iter, has_converged = zip(*solutions, strict=True)
        return Solution(undo(np.hstack(coefs)), max(n_iter), all(has_converged))

    def _fit_jointly(self, design: Design, labels: Array, weights: Array | None, machine: Machine) -> Solution:
        costs, n_classes = self.C * self._row_weights(labels, weights), len(self.classes_)
        solver = CrammerSinger(design, labels, n_classes, costs, machine.intercept_scale, machine.tol, machine.key)
        with progress(self, 1) as steps:
            next(steps)
            solver.run(machine.max_iter)
        return Solution(np.diff(solver.coef) if n_classes == 2 else solver.coef, solver.n_iter, solver.has_converged)
