"""Linear regression by stochastic gradient descent."""

from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score

from skmlx._base.estimator import all_or_nothing
from skmlx._base.inputs import check_target, check_weights
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.sgd import Examples
from skmlx._math.losses import Loss
from skmlx._runtime.jit import Array
from skmlx.linear_model._base import BaseLinearRegressor, split_coef
from skmlx.linear_model._sgd import REGRESSION_LOSSES, STEP_CONSTRAINTS, BaseSGD, weighted_rows


class SGDRegressor(BaseLinearRegressor, BaseSGD):
    """A linear regressor that learns from one row, or one batch, at a time.

    A fit that diverges warns, and restarts with the learning rate capped.

    Parameters
    ----------
    loss : {"squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"}, default="squared_error"
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
    alpha : float, default=1e-4
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The share of an elastic net that is L1.
    fit_intercept : bool, default=True
        Whether the model has a constant term, which is not penalised.
    max_iter : int, default=1000
        The most epochs of `fit`.
    tol : float or None, default=1e-3
        The least gain for which an epoch counts as progress. None runs all `max_iter` epochs.
    shuffle : bool, default=True
        Whether each epoch visits the rows in a new random order.
    verbose : int, default=0
        Whether to show a progress bar.
    epsilon : float, default=0.1
        The error at which the Huber loss turns linear, or up to which the insensitive ones are zero.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the shuffles and the rows held out.
    learning_rate : {"constant", "optimal", "invscaling", "adaptive", "pa1", "pa2"}, default="invscaling"
        At step t: `eta0`; `1 / (alpha * (t + t0))`; `eta0 / t ** power_t`; or `eta0`, divided by 5 whenever progress
        stalls. The last two are the passive-aggressive steps, with `eta0` as their C.
    eta0 : float, default=0.01
    power_t : float, default=0.25
    early_stopping : bool, default=False
        Whether progress is the score on held-out rows, instead of the training objective.
    validation_fraction : float, default=0.1
        The share of rows held out for that.
    n_iter_no_change : int, default=5
        The epochs without progress after which to stop.
    warm_start : bool, default=False
        Whether `fit` starts from the previous fit.
    average : bool or int, default=False
        Whether the model is the mean of the iterates; a number is the first step that counts.
    batch_size : int or None, default=1
        The rows whose mean gradient makes one step. None is full gradient descent.
    n_jobs : int or None, default=None
        Threads, which fetch sparse rows for the one that takes the steps. None means every core.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
        The epochs of the latest call.
    t_ : float
        The number of the next step.
    loss_curve_ : list of float
        For each epoch, the mean loss of the rows as they were met, without weights or penalty.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had string column names.
    """

    _parameter_constraints: dict = {
        **BaseSGD._parameter_constraints,
        **STEP_CONSTRAINTS,
        "loss": [StrOptions(set(REGRESSION_LOSSES))],
    }

    def __init__(
        self,
        loss: str = "squared_error",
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
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | None = 1,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None) -> Self:
        """Fit to one target, from zero or from the given coefficients."""
        self._check_combination(is_partial=False)
        examples = self._examples(X, y, sample_weight, reset=True)
        self._learn(examples, self._first_iterate(examples, coef_init, intercept_init), is_partial=False)
        return self

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on for one epoch over these rows."""
        self._check_combination(is_partial=True)
        examples = self._examples(X, y, sample_weight, reset=not hasattr(self, "coef_"))
        self._learn(examples, self._next_iterate(examples), is_partial=True)
        return self

    def _examples(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Examples:
        design = self._design(X, reset=reset)
        y, weights = check_target(self, y, design.n_rows, numeric=True), check_weights(sample_weight, design.X)
        rows = weighted_rows(design.n_rows, weights)
        return Examples(design, np.ascontiguousarray(y), weights, rows, np.full(1, np.nan), np.ones(1))

    def _loss(self) -> Loss:
        return Loss(REGRESSION_LOSSES[self.loss], float(self.epsilon))

    def _held_out_scores(self, held_out: Examples, coef: Array) -> Array:
        predictions = held_out.design.scores(coef)[:, 0]
        if not np.isfinite(predictions).all():
            return np.full(1, -np.inf)
        return np.full(1, r2_score(held_out.y, predictions, sample_weight=held_out.weights))

    def _attributes(self, coef: Array, design: Design) -> dict[str, Any]:
        slopes, intercept = split_coef(coef, design)
        return {"coef_": slopes[0], "intercept_": intercept}

    def predict(self, X: Any) -> Array:
        """The predicted targets (n_samples,)."""
        return self._scores(X).ravel()  # `sparsify` gives `coef_` a second axis
