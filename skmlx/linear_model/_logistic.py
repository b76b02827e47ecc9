"""Logistic regression."""

import dataclasses
import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from skmlx._base.estimator import FRACTION, NON_NEGATIVE, POSITIVE, all_or_nothing
from skmlx._base.inputs import check_weights
from skmlx._base.progress import progress
from skmlx._base.sharing import PathLostError, Sharing, SharingMixin
from skmlx._base.sklearn_private import Hidden, Interval, StrOptions, fit_context
from skmlx._engines.linear.objective import Objective
from skmlx._engines.linear.prediction import log_softmax_probabilities, softmax_probabilities
from skmlx._engines.linear.proximal_newton import ProximalNewton
from skmlx._engines.linear.quasi_newton import QuasiNewton
from skmlx._engines.linear.rotation import Rotation, columns_to_rotate, is_stiff
from skmlx._math.losses import LOGISTIC, SOFTMAX
from skmlx._math.penalties import Penalty, elastic_net
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each
from skmlx.linear_model._base import (
    CLASS_WEIGHT,
    RANDOM_STATE,
    BaseLinear,
    BaseLinearClassifier,
    SparseCoefMixin,
    split_coef,
)


def _rotation(objective: Objective) -> Rotation | None:
    """Where no free intercept can centre columns that are far from zero."""
    design, weights, (l1, l2) = objective.design, objective.weights, objective.penalty
    if l1 or objective.intercept_scale == np.inf or not is_stiff(design, objective.heaviest / min(l2 or 1.0, 1.0)):
        return None
    columns = columns_to_rotate(design, weights)
    return Rotation(design, columns, weights, objective.intercept_scale) if len(columns) else None


class LogisticRegression(SharingMixin, SparseCoefMixin, BaseLinearClassifier):
    """Minimises `C` times the summed log loss, plus `l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|_2^2`.

    More than two classes share one softmax. The solver adapts to the offsets, units and correlations of the
    columns, so they need no scaling in order to converge.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet"} or None, optional
        The older way to choose the penalty. If set, it takes precedence over `l1_ratio` and `C`.
    C : float, default=1.0
        The weight of the loss. Infinity means no penalty.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1.
    dual : bool, default=False
        Allowed with "liblinear" and an L2 penalty. The optimum, and here the solver, are the same either way.
    tol : float, default=1e-4
        The fit ends when a Newton step would gain less than about `tol ** 2` of the objective.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    intercept_scaling : float, default=1
        With "liblinear", the intercept is penalised as the coefficient of a column of this value.
    class_weight : dict, "balanced" or None, default=None
        A weight for the rows of each class. "balanced" gives all classes the same total.
    random_state : int, RandomState or None, default=None
        The solver is deterministic, so any value gives the same model.
    solver : {"lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}, default="lbfgs"
        One solver serves all names and penalties. "liblinear" penalises the intercept, and takes two classes only.
    max_iter : int, default=100
        The most iterations. Each measures the curvature once, and takes one or more steps with it.
    verbose : int, default=0
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether to start from the previous fit.
    n_jobs : int or None, default=None
        Threads. None means every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : ndarray of shape (1,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had string column names.
    """

    _fits_remote_rows = True
    _parameter_constraints: dict = BaseLinear._parameter_constraints | {
        "penalty": [StrOptions({"l1", "l2", "elasticnet"}), None, Hidden(StrOptions({"deprecated"}))],
        "C": [Interval(Real, 0, None, closed="right")],
        "l1_ratio": [FRACTION, None],
        "dual": ["boolean"],
        "tol": [NON_NEGATIVE],
        "intercept_scaling": [POSITIVE],
        "class_weight": CLASS_WEIGHT,
        "random_state": RANDOM_STATE,
        "solver": [StrOptions({"lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"})],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "verbose": ["verbose"],
        "warm_start": ["boolean"],
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _penalty(self) -> Penalty:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'.")
        ratio = {"l1": 1.0, "l2": 0.0, None: 0.0}.get(self.penalty, self.l1_ratio or 0.0)
        if self.l1_ratio and self.l1_ratio != ratio:
            warnings.warn(f"penalty={self.penalty!r} overrides l1_ratio={self.l1_ratio}.", stacklevel=5)
        if self.penalty is None and self.C not in (1.0, np.inf):
            warnings.warn(f"Setting penalty=None will ignore the C of {self.C}.", stacklevel=5)
        if self.dual and (self.solver != "liblinear" or ratio):
            raise ValueError(f"Solver {self.solver} supports only dual=False with this penalty, got dual=True.")
        return elastic_net(0.0 if self.penalty is None else 1 / self.C, ratio)

    def _sharing(self) -> Sharing:
        # Where a fit starts matters if it is stopped short, or if no penalty makes the optimum unique.
        reaches_optimum = self.max_iter >= 100 and self.tol <= 1e-4 and self.penalty is not None
        return Sharing(path="C" if reaches_optimum else None, rising=True)

    def _start(self, shape: tuple[int, int]) -> Array | None:
        if self._shelf.previous is not None:
            return self._shelf.previous._stacked_coef()
        if not (self.warm_start and hasattr(self, "coef_")):
            return None if self.max_iter else np.zeros(shape)
        if (start := self._stacked_coef()).shape != shape:
            raise ValueError(
                f"Cannot warm start from coef_ of shape {self.coef_.shape}: the features or classes differ."
            )
        start[-1] *= self.fit_intercept
        return start

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the classes in y."""
        penalty, design = self._penalty(), self._design(X)
        labels = self._labels(y, design.n_rows)
        weights = self._row_weights(labels, check_weights(sample_weight, design.X))
        loss, n_outputs = (LOGISTIC, 1) if len(self.classes_) == 2 else (SOFTMAX, len(self.classes_))
        if self.solver == "liblinear" and loss == SOFTMAX:
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification. Only binary classification is "
                "supported: use another solver for a softmax, or OneVsRestClassifier."
            )
        scale = 0.0 if not self.fit_intercept else self.intercept_scaling if self.solver == "liblinear" else np.inf
        objective = Objective(
            design, each(np.asarray, labels, np.float64), weights, loss, n_outputs, penalty, float(scale)
        )

        def fitted() -> dict[str, Any]:
            coef = rotation.undo(solver.coef) if rotation else solver.coef
            return dict(zip(("coef_", "intercept_"), split_coef(coef, design), strict=True))

        with self._solving(design):
            start = self._start((design.n_columns + 1, n_outputs))
            if rotation := _rotation(objective):
                objective = dataclasses.replace(objective, design=rotation.design(), intercept_scale=0.0)
                start = None if start is None else rotation.apply(start)
            solver = (ProximalNewton if penalty.l1 else QuasiNewton)(objective, start, self.tol)
            with progress(self, self.max_iter, fitted=fitted, X=X, y=y) as steps:
                for _ in steps:
                    solver.iterate()
                    if solver.has_stopped:
                        break
        self.__dict__.update(fitted(), n_iter_=np.array([solver.n_iter], np.int32))
        if not solver.has_converged and self._shelf.previous is not None:
            raise PathLostError
        if not solver.has_converged and (solver.has_stopped or solver.n_iter == self.max_iter):
            remedy = "Rounding hides further gains: rescale X." if solver.has_stopped else "Raise max_iter or lower C."
            message = f"LogisticRegression failed to converge after {solver.n_iter} iteration(s). {remedy}"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probabilities (n_samples, n_classes), in the order of `classes_`."""
        return softmax_probabilities(self.decision_function(X), self.n_jobs)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of the probabilities, which stay finite where those underflow."""
        return log_softmax_probabilities(self.decision_function(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags
