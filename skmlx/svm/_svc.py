"""Support vector classification, with a machine for every two classes."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import all_or_nothing
from skmlx._base.inputs import check_target, check_weights, draw_seed, encode_labels
from skmlx._base.sklearn_private import Hidden, StrOptions, fit_context
from skmlx._engines.kernels.decomposition import Settings, Solution
from skmlx._engines.kernels.gram import Expansion
from skmlx._engines.kernels.probability import couple, fit_sigmoid
from skmlx._runtime.jit import Array
from skmlx.svm._kernel_base import KERNEL_ATTRIBUTES, KERNEL_PARAMETERS, BaseKernelSVM, Training

_FOLDS = 5


class _Duel(NamedTuple):
    """The rows of two classes. Those of the first have positive costs, and those of the second negative."""

    rows: Array
    costs: Array

    def solve(self, training: Training, settings: Settings, n_threads: int) -> Solution:
        bounds = np.minimum(self.costs, 0), np.maximum(self.costs, 0)
        return training.solve(self.rows, np.sign(self.costs), bounds, settings, n_threads)

    def held_out_decisions(self, training: Training, settings: Settings, seed: list[int], n_threads: int) -> Array:
        decisions, folds = np.empty(len(self.rows)), np.empty(len(self.rows), np.intp)
        order = np.lexsort((np.random.default_rng(seed).random(len(folds)), self.costs > 0))
        folds[order] = np.arange(len(folds)) % _FOLDS  # each fold gets its share of both classes
        for fold in np.unique(folds):
            held = folds == fold
            rest = _Duel(self.rows[~held], self.costs[~held])
            if len(signs := np.unique(np.sign(rest.costs))) == 1:
                decisions[held] = signs[0]
                continue
            coefficients, intercept, *_, slopes = rest.solve(training, settings, n_threads)
            if slopes is not None:
                decisions[held] = training.points[self.rows[held]] @ slopes + intercept
                continue
            used = np.flatnonzero(coefficients)
            machine = Expansion(training.function, training.points[rest.rows[used]], coefficients[used])
            decisions[held] = machine.at_points(training.points, self.rows[held], n_threads) + intercept
        return decisions


@functools.lru_cache(4)
def _pairs(n_classes: int) -> tuple[Array, ...]:
    """Each machine's first class, and its second."""
    return np.triu_indices(n_classes, 1)


@functools.lru_cache(4)
def _sides(n_classes: int) -> tuple[Any, Any]:
    """Matrices from machines to their first classes and to their second."""
    first, second = _pairs(n_classes)
    identity = sparse.eye_array(n_classes, format="csr") if n_classes > 16 else np.eye(n_classes)
    return identity[first], identity[second]


def _gives_probabilities(model: "SVC") -> bool:
    if model.probability == "deprecated" or not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, BaseKernelSVM):
    __doc__ = f"""A kernel machine that separates every two classes by the widest margin, and lets those machines vote.

    Parameters
    ----------
    {KERNEL_PARAMETERS}
    probability : bool, default="deprecated"
        True enables `predict_proba`, by five more fits of each machine. The default, scikit-learn's, means False.
    class_weight : dict or "balanced", default=None
        Factors on each class's `C`. "balanced" makes them inverse to the classes' sizes.
    decision_function_shape : {{"ovr", "ovo"}}, default="ovr"
        Whether `decision_function` has a column for each class or for each machine.
    break_ties : bool, default=False
        Whether the machines' confidence settles a tied vote. Otherwise the first class wins.
    random_state : int, RandomState or None, default=None
        Draws the folds for `probability`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of the rows that have weight.
    class_weight_ : ndarray of shape (n_classes,)
        The factors on `C`.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        Each support vector's weight against each other class, in order. Support vectors are grouped by class.
    intercept_ : ndarray of shape (n_machines,)
        The constant terms.
    coef_ : ndarray or sparse matrix of shape (n_machines, n_features)
        The slopes, for a linear kernel only.
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors in each class.
    probA_, probB_ : ndarray of shape (n_machines,)
        The slopes and offsets of Platt's sigmoids. Empty without `probability`.
    n_iter_ : ndarray of shape (n_machines,)
        The solver's steps.
    {KERNEL_ATTRIBUTES}
    """

    _parameter_constraints = BaseKernelSVM._parameter_constraints | {
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: Any = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: Any = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "SVC":
        """Find the support vectors. A row's weight multiplies its `C`."""
        X = self._check_rows(X, reset=True)
        y, weights = check_target(self, y, X.shape[0]), check_weights(sample_weight, X)
        weights = np.ones(len(y)) if weights is None else weights
        members, costs = self._classes(y, weights)
        training, settings = self._training(X, weights), self._settings(0)
        pairs = list(itertools.combinations(range(len(members)), 2))
        seed = draw_seed(self.random_state) if hasattr(self, "predict_proba") else None

        def solve(machine: int, n_threads: int) -> tuple[Solution, tuple[float, ...]]:
            a, b = pairs[machine]
            duel = _Duel(np.concatenate([members[a], members[b]]), np.concatenate([costs[a], -costs[b]]))
            solution = duel.solve(training, settings, n_threads)
            if seed is None:
                return solution, ()
            decisions = duel.held_out_decisions(training, settings, [seed, machine], n_threads)
            return solution, fit_sigmoid(decisions, duel.costs > 0, weights[duel.rows])

        solutions, sigmoids = zip(*self._solve_all(solve, len(pairs), 2 * max(map(len, members))), strict=True)
        self.probA_, self.probB_ = np.array(sigmoids).reshape(-1, 2).T.copy()
        self.n_iter_ = np.array([solution.n_steps for solution in solutions]).clip(max=2**31 - 1).astype(np.int32)
        duals = [np.empty((len(members) - 1, len(rows))) for rows in members]
        for (a, b), solution in zip(pairs, solutions, strict=True):
            duals[a][b - 1], duals[b][a] = np.split(solution.coefficients, [len(members[a])])
        used = [dual.any(axis=0) for dual in duals]
        self.n_support_, is_used = np.array([mask.sum() for mask in used], np.int32), np.concatenate(used)
        self._keep(X, training, np.concatenate(members)[is_used], np.hstack(duals)[:, is_used], solutions, self._sign())
        return self

    def _classes(self, y: Array, weights: Array) -> tuple[list[Array], list[Array]]:
        """Each class's rows and their costs. A weight of zero removes a row, or a whole class."""
        rows = np.flatnonzero(weights)
        classes, numbers = encode_labels(y[rows])
        factors = np.ones(len(classes))
        if self.class_weight is not None:
            factors = compute_class_weight(self.class_weight, classes=classes, y=y[rows])
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise ValueError("class_weight must hold finite numbers, none negative.")
        present = np.flatnonzero(factors)
        if len(present) < 2:
            raise ValueError(f"The number of classes has to be greater than one; got {len(present)} class with weight.")
        self.classes_, self.class_weight_ = classes[present], factors[present]
        members = [rows[numbers == number] for number in present]
        return members, [self.C * factor * weights[own] for factor, own in zip(factors[present], members, strict=True)]

    def _sign(self) -> int:
        """A machine's value favours its first class, except that a lone machine's favours its second."""
        return -1 if len(self.classes_) == 2 else 1

    def _combine(self, sums: Array) -> Array:
        first, second = _pairs(sums.shape[1])
        return sums[:, first, second - 1] + sums[:, second, first]

    def _votes(self, values: Array) -> Array:
        (first, second), wins = _sides(len(self.classes_)), 1.0 * (self._sign() * values > 0)
        return wins @ first + (1 - wins) @ second

    def _class_scores(self, values: Array) -> Array:
        """The votes, plus less than a third of a vote for confidence."""
        first, second = _sides(len(self.classes_))
        confidence = values @ first - values @ second
        return self._votes(values) + confidence / (3 * (np.abs(confidence) + 1))

    def decision_function(self, X: Any) -> Array:
        """For two classes, one value a row, positive for the second. Otherwise see `decision_function_shape`."""
        check_is_fitted(self)
        if len(self.classes_) == 2:
            return self._decide(X, np.ravel)
        return self._decide(X, self._class_scores if self.decision_function_shape == "ovr" else np.asarray)

    def predict(self, X: Any) -> Array:
        """The class with the most votes."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

        def winners(values: Array) -> Array:
            scores = self._class_scores if self.break_ties and len(self.classes_) > 2 else self._votes
            return self.classes_[scores(values).argmax(axis=1)]

        return self._decide(X, winners)

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability. The likeliest class can differ from the one that `predict` votes for."""
        check_is_fitted(self)
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        slopes, n_classes = self._sign() * self.probA_, len(self.classes_)
        return self._decide(X, lambda values: couple(special.expit(-(slopes * values + self.probB_)), n_classes))

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))
