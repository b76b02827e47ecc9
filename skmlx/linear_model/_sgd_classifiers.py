"""Linear classifiers that learn by stochastic gradient descent."""

from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.utils.metaestimators import available_if

from skmlx._base.estimator import all_or_nothing
from skmlx._base.increments import class_numbers, declared_classes
from skmlx._base.inputs import check_target, check_weights
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.origin import positions_of
from skmlx._engines.linear.prediction import log_softmax_probabilities, softmax_probabilities
from skmlx._engines.linear.sgd import Examples
from skmlx._math import losses
from skmlx._math.losses import Loss
from skmlx._runtime.jit import Array
from skmlx.linear_model._base import (
    CLASS_WEIGHT,
    BaseLinearClassifier,
    require_two_classes,
    split_coef,
)
from skmlx.linear_model._sgd import REGRESSION_LOSSES, STEP_CONSTRAINTS, BaseSGD, weighted_rows

_LOSSES = {
    "hinge": Loss(losses.HINGE, 1.0),
    "squared_hinge": Loss(losses.SQUARED_HINGE, 1.0),
    "perceptron": Loss(losses.HINGE, 0.0),
    "log_loss": Loss(losses.LOGISTIC),
    "modified_huber": Loss(losses.MODIFIED_HUBER),
    "multinomial": Loss(losses.SOFTMAX),
}
_MOSTLY_ZERO, _DAMPED_INTERCEPT = 0.02, 0.01


class BaseSGDClassifier(BaseLinearClassifier, BaseSGD):
    _parameter_constraints: dict = BaseSGD._parameter_constraints | {"class_weight": CLASS_WEIGHT}

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the classes in y, from zero or from the given coefficients."""
        self._check_combination(is_partial=False)
        design = self._design(X)
        examples = self._examples(design, self._labels(y, design.n_rows), sample_weight)
        self._learn(examples, self._first_iterate(examples, coef_init, intercept_init), is_partial=False)
        return self

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on for one epoch over these rows. The first call needs `classes`: all that will ever appear."""
        self._check_combination(is_partial=True)
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which never sees all of y. Pass a dict, "
                "for instance from sklearn.utils.compute_class_weight on a large sample."
            )
        design = self._design(X, reset=not hasattr(self, "coef_"))
        self.classes_ = declared_classes(self, classes)
        require_two_classes(self.classes_)
        labels = class_numbers(check_target(self, y, design.n_rows), self.classes_)
        examples = self._examples(design, labels, sample_weight)
        self._learn(examples, self._next_iterate(examples), is_partial=True)
        return self

    def _examples(self, design: Design, labels: Array, sample_weight: Any) -> Examples:
        weights, n_classes = check_weights(sample_weight, design.X), len(self.classes_)
        rows = weighted_rows(design.n_rows, weights)
        class_weights = self._class_weights(labels[rows], None)
        if n_classes > 2 and self.loss != "multinomial":  # each class's weight counts only in its own model
            own_weights = class_weights
        else:
            own_weights = np.ones(1 if n_classes == 2 else n_classes)
            if self.class_weight:
                weights = class_weights[labels] * (1.0 if weights is None else weights)
        owners = np.arange(n_classes, dtype=np.float64)[-len(own_weights) :]
        return Examples(design, labels.astype(np.float64), weights, rows, owners, own_weights)

    def _loss(self) -> Loss:
        if self.loss in REGRESSION_LOSSES:
            return Loss(REGRESSION_LOSSES[self.loss], float(self.epsilon))
        return _LOSSES["log_loss" if self.loss == "multinomial" and len(self.classes_) == 2 else self.loss]

    def _intercept_rate(self, examples: Examples) -> float:
        """On data that is nearly all zeros, in any container, a full-rate intercept is the main source of noise.

        Unshuffled epochs, which are for reproducing the plain rule, keep the full rate.
        """
        if not (self.fit_intercept and self.shuffle and examples.design.n_columns * _MOSTLY_ZERO > 1):
            return float(self.fit_intercept)
        X, rows = examples.design.X, examples.rows[:: -(-len(examples.rows) // 64)]
        n_filled = np.count_nonzero(X.data[positions_of(X, rows)] if examples.design.is_sparse else X[rows])
        return _DAMPED_INTERCEPT if n_filled < _MOSTLY_ZERO * len(rows) * X.shape[1] else 1.0

    def _held_out_scores(self, held_out: Examples, coef: Array) -> Array:
        scores, y = held_out.design.scores(coef), held_out.y[:, None]
        if self._loss().kind == losses.SOFTMAX:
            is_right = scores.argmax(axis=1, keepdims=True) == y
        else:
            is_right = (scores > 0) == (y == held_out.labels)
        return np.average(is_right, axis=0, weights=held_out.weights)

    def _attributes(self, coef: Array, design: Design) -> dict[str, Any]:
        return dict(zip(("coef_", "intercept_"), split_coef(coef, design), strict=True))


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "modified_huber", "multinomial"):
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


class SGDClassifier(BaseSGDClassifier):
    """A linear classifier that learns from one row, or one batch, at a time.

    More than two classes get a model each, against the rest, unless the loss is "multinomial". A fit that diverges
    warns, and restarts with the learning rate capped.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "squared_hinge", "perceptron", "log_loss", "modified_huber", "multinomial" (one softmax over all
        classes), or a loss of `SGDRegressor`, on targets of -1 and 1.
    learning_rate : str, default="optimal"
        As in `SGDRegressor`.
    power_t : float, default=0.5
        As in `SGDRegressor`.
    class_weight : dict, "balanced" or None, default=None
        A weight for the rows of each class. "balanced" is inversely proportional to their number.
    n_jobs : int or None, default=None
        Threads, which share out the models. None means every core.
    penalty, alpha, l1_ratio, fit_intercept, max_iter, tol, shuffle, verbose, epsilon, random_state, eta0
        As in `SGDRegressor`.
    early_stopping, validation_fraction, n_iter_no_change, warm_start, average, batch_size
        As in `SGDRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : int
        The epochs of the model that ran longest.
    loss_curve_ : list of float
        As in `SGDRegressor`, averaged over the models.
    t_, n_features_in_, feature_names_in_
        As in `SGDRegressor`.
    """

    _parameter_constraints: dict = {
        **BaseSGDClassifier._parameter_constraints,
        **STEP_CONSTRAINTS,
        "loss": [StrOptions({*_LOSSES, *REGRESSION_LOSSES})],
    }

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | None = 1,
    ) -> None:
        self._set_parameters(locals())

    def _logits(self, X: Any) -> Array:
        """Scores whose softmax is the probabilities."""
        scores = self.decision_function(X)
        return special.log_expit(scores) if self.loss == "log_loss" and scores.ndim == 2 else scores

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The probabilities (n_samples, n_classes). Those of separate models are scaled to sum to one."""
        if self.loss != "modified_huber":
            return softmax_probabilities(self._logits(X), self.n_jobs)
        scores = self.decision_function(X)
        shares = 1 + (np.column_stack([-scores, scores]) if scores.ndim == 1 else scores).clip(-1, 1)
        shares[~shares.any(axis=1)] = 1
        return shares / shares.sum(axis=1, keepdims=True)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of the probabilities."""
        if self.loss != "modified_huber":
            return log_softmax_probabilities(self._logits(X))
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class Perceptron(BaseSGDClassifier):
    """Rosenblatt's rule: add each misclassified row, times `eta0`, to the weights.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"} or None, default=None
    eta0 : float, default=1.0
        The constant learning rate.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the shuffles and the rows held out.
    alpha, l1_ratio, fit_intercept, max_iter, tol, shuffle, verbose, n_jobs, early_stopping, validation_fraction
        As in `SGDClassifier`.
    n_iter_no_change, class_weight, warm_start, batch_size
        As in `SGDClassifier`.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, t_, loss_curve_, n_features_in_, feature_names_in_
        As in `SGDClassifier`.
    """

    loss, learning_rate, power_t, average = "perceptron", "constant", 0.5, False

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        batch_size: int | None = 1,
    ) -> None:
        self._set_parameters(locals())
