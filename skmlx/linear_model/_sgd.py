"""What the estimators that learn by stochastic gradient descent share."""

import abc
import functools
import itertools
import warnings
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from skmlx._base.estimator import COUNT, FRACTION, NON_NEGATIVE, POSITIVE
from skmlx._base.inputs import draw_seed
from skmlx._base.progress import progress
from skmlx._base.sharing import Sharing, SharingMixin
from skmlx._base.sklearn_private import Interval, StrOptions
from skmlx._engines.linear import sgd_state
from skmlx._engines.linear.design import Design
from skmlx._engines.linear.sgd import Descent, Examples, Iterate, Score, for_lazy_l1
from skmlx._engines.linear.sgd_state import Rule
from skmlx._engines.linear.sgd_watchdog import Watchdog, stable_rate
from skmlx._math import losses
from skmlx._math.penalties import Penalty, elastic_net
from skmlx._runtime.jit import Array
from skmlx.linear_model._base import RANDOM_STATE, BaseLinear, SparseCoefMixin

REGRESSION_LOSSES = {
    "squared_error": losses.SQUARED,
    "huber": losses.HUBER,
    "epsilon_insensitive": losses.EPSILON_INSENSITIVE,
    "squared_epsilon_insensitive": losses.SQUARED_EPSILON_INSENSITIVE,
}
_SCHEDULES = {
    "constant": sgd_state.CONSTANT,
    "adaptive": sgd_state.CONSTANT,
    "optimal": sgd_state.OPTIMAL,
    "invscaling": sgd_state.INVERSE_SCALING,
    "pa1": sgd_state.PASSIVE_AGGRESSIVE_1,
    "pa2": sgd_state.PASSIVE_AGGRESSIVE_2,
}
# Those that `Perceptron` fixes.
STEP_CONSTRAINTS = {
    "epsilon": [NON_NEGATIVE],
    "learning_rate": [StrOptions(set(_SCHEDULES))],
    "power_t": [Interval(Real, None, None, closed="neither")],
    "average": [COUNT, "boolean"],
}


class BaseSGD(SharingMixin, SparseCoefMixin, BaseLinear, metaclass=abc.ABCMeta):
    _parameter_constraints: dict = BaseLinear._parameter_constraints | {
        "penalty": [StrOptions({"l2", "l1", "elasticnet"}), None],
        "alpha": [NON_NEGATIVE],
        "l1_ratio": [FRACTION, None],
        "max_iter": [COUNT],
        "tol": [NON_NEGATIVE, None],
        "shuffle": ["boolean"],
        "verbose": ["verbose"],
        "random_state": RANDOM_STATE,
        "eta0": [POSITIVE],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [COUNT],
        "warm_start": ["boolean"],
        "batch_size": [COUNT, None],
    }
    loss: str
    penalty: str | None
    alpha: float
    l1_ratio: float | None
    max_iter: int
    tol: float | None
    shuffle: bool
    verbose: int
    epsilon: float
    random_state: Any
    learning_rate: str
    eta0: float
    power_t: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    average: bool | int
    batch_size: int | None
    loss_curve_: list[float]
    _max_rate: float  # the cap that a divergence has put on the learning rate
    _baseline_loss: float  # the watchdog's

    @abc.abstractmethod
    def _loss(self) -> losses.Loss: ...

    @abc.abstractmethod
    def _held_out_scores(self, held_out: Examples, coef: Array) -> Array:
        """Each model's score, which early stopping watches."""

    @abc.abstractmethod
    def _attributes(self, coef: Array, design: Design) -> dict[str, Any]:
        """`coef_` and `intercept_`."""

    def _sharing(self) -> Sharing:
        return Sharing(abreast=not self.verbose)  # one model's epochs keep to one thread

    def _intercept_rate(self, examples: Examples) -> float:
        return float(self.fit_intercept)

    def _check_combination(self, is_partial: bool) -> None:
        if self.early_stopping and is_partial:
            raise ValueError("early_stopping should be False with partial_fit, which runs a single epoch.")
        if self.learning_rate == "optimal" and self.alpha == 0:
            raise ValueError("alpha must be > 0 since learning_rate is 'optimal', whose steps shrink as 1 / alpha.")
        needed = "hinge" if is_classifier(self) else "epsilon_insensitive"
        if self.learning_rate in ("pa1", "pa2") and self.loss != needed:
            raise ValueError(f"Learning rate {self.learning_rate!r} only works with loss {needed!r}.")
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")

    def _penalty(self) -> Penalty:
        ratio = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "") or 0.0
        return elastic_net(self.alpha if self.penalty else 0.0, ratio)

    def _rule(self, examples: Examples, max_rate: float, lazy_l1: bool, tol: float | None) -> Rule:
        n_rows = len(examples.rows)
        return Rule(
            *self._loss(),
            *self._penalty(),
            schedule=_SCHEDULES[self.learning_rate],
            alpha=float(self.alpha),
            power=float(self.power_t),
            max_rate=max_rate,
            intercept_rate=self._intercept_rate(examples),
            batch_size=max(1, int(min(self.batch_size or n_rows, n_rows))),
            average_from=float(self.average or np.inf),
            is_classifier=is_classifier(self),
            lazy_l1=lazy_l1,
            tol=np.nan if tol is None else float(tol),
            patience=int(self.n_iter_no_change),
            is_adaptive=self.learning_rate == "adaptive",
        )

    def _first_iterate(self, examples: Examples, coef_init: Any, intercept_init: Any) -> Iterate:
        n_models, n_columns = len(examples.labels), examples.design.n_columns
        coef = np.zeros((n_columns + 1, n_models))
        if self.warm_start and hasattr(self, "coef_"):
            previous = self._stacked_coef()
            coef_init = previous[:-1].T if coef_init is None else coef_init
            intercept_init = previous[-1] if intercept_init is None else intercept_init
        for name, given, place in (("coef_init", coef_init, coef[:-1].T), ("intercept_init", intercept_init, coef[-1])):
            if given is not None:
                given = np.asarray(given, np.float64)
                if given.shape != place.shape and not (n_models == 1 and given.size == place.size):
                    raise ValueError(f"Provided {name} does not match dataset: shape {given.shape}, not {place.shape}.")
                if not np.isfinite(given).all():
                    raise ValueError(f"{name} contains NaN or infinity.")
                place[...] = given.reshape(place.shape)
        return Iterate(coef, None, 1.0)

    def _next_iterate(self, examples: Examples) -> Iterate:
        """Where `partial_fit` goes on from."""
        if not hasattr(self, "coef_"):
            return self._first_iterate(examples, None, None)
        coef, latest = self._stacked_coef(), getattr(self, "_latest_coef", None)
        if coef.shape != (examples.design.n_columns + 1, len(examples.labels)):
            raise ValueError(f"coef_ has shape {self.coef_.shape}, which does not match the data.")
        steps = getattr(self, "t_", 1.0)
        return Iterate(coef, coef, steps) if latest is None else Iterate(latest, coef, steps)

    def _hold_out(self, examples: Examples) -> tuple[Examples, Score]:
        """The examples to learn from, and what scores the models on the others."""
        seed = (
            draw_seed(self.random_state) % 2**32
            if isinstance(self.random_state, np.random.Generator)
            else self.random_state
        )
        splitter = StratifiedShuffleSplit if is_classifier(self) else ShuffleSplit
        y = examples.y[examples.rows]
        split = next(splitter(1, test_size=self.validation_fraction, random_state=seed).split(y, y))
        train, test = (examples.rows[np.sort(part)] for part in split)
        weights = None if examples.weights is None else examples.weights[test]
        held_out = examples._replace(design=examples.design.take_rows(test), y=examples.y[test], weights=weights)
        return examples._replace(rows=train), functools.partial(self._held_out_scores, held_out)

    def _learn(self, examples: Examples, start: Iterate, is_partial: bool) -> None:
        design, n_rows = examples.design, len(examples.rows)
        if not n_rows:
            raise ValueError("sample_weight and class_weight leave every row with a weight of zero.")
        is_resumed = is_partial and hasattr(self, "_max_rate")
        n_epochs, tol, score = (1, None, None) if is_partial else (self.max_iter, self.tol, None)
        with self._solving(design, threaded_blas=True):  # the epochs never call it
            design.require_finite()
            if self.early_stopping:
                examples, score = self._hold_out(examples)
            if self.learning_rate == "pa1" and (is_filled := design.row_squares[examples.rows] > 0).any():
                examples = examples._replace(rows=examples.rows[is_filled])  # a row of zeros has no such step
            compressed = for_lazy_l1(examples) if self._penalty().l1 else None
            examples = compressed or examples
            rule = self._rule(examples, self._max_rate if is_resumed else np.inf, compressed is not None, tol)
            watchdog = Watchdog(examples, rule, start, self._baseline_loss if is_resumed else 0.0)
            descent, rule = self._descend(examples, rule, start, score, watchdog, n_epochs)
        end, n_iter = descent.iterate(), len(descent.loss_curve)
        fitted = self._fitted(end, design)
        if not all(np.isfinite(part).all() for part in fitted.values()):
            raise ValueError(
                f"The weights overflowed in epoch {n_iter}. Lower the learning rate, or scale X and y, "
                "for instance with StandardScaler."
            )
        self.__dict__.update(fitted)
        self.n_iter_, self.t_ = n_iter, start.steps + n_iter * -(-n_rows // min(self.batch_size or n_rows, n_rows))
        self.loss_curve_ = self.loss_curve_ if is_resumed else []
        self.loss_curve_ += descent.loss_curve  # in place: a stream may call this a million times
        self._latest_coef = None if end.average is None else end.coef
        self._max_rate, self._baseline_loss = rule.max_rate, float(watchdog.baseline)
        if tol is not None and n_iter == n_epochs and not descent.has_stopped:
            message = f"Maximum number of iteration reached before convergence. Raise max_iter above {n_epochs}."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def _descend(
        self, examples: Examples, rule: Rule, start: Iterate, score: Score | None, watchdog: Watchdog, n_epochs: int
    ) -> tuple[Descent, Rule]:
        """Run the epochs, and if they diverge run them once more under a slower rule."""
        rate = self.alpha**-0.25 if self.learning_rate == "optimal" else self.eta0
        key = draw_seed(self.random_state) + int(start.steps) if self.shuffle else None
        descent = Descent(examples, rule, rate, start, score, key)
        lost_epochs: list[float] = []
        is_watched = self.verbose or getattr(self, "_skl_callbacks", None)  # and then each epoch is a step
        with progress(self, n_epochs, fitted=lambda: self._fitted(descent.iterate(), examples.design)) as steps:
            for _ in itertools.chain(steps, lost_epochs):
                descent.run(1 if is_watched else n_epochs - len(descent.loss_curve), watchdog.alarm)
                is_over = descent.has_stopped or len(descent.loss_curve) == n_epochs
                if not lost_epochs and (watchdog.has_diverged if is_over else watchdog.is_hopeless)(descent):
                    lost_epochs += descent.loss_curve
                    rule = self._slowed(examples, rule, rate)
                    descent = Descent(examples, rule, rate, start, score, key)
                elif is_over or not np.isfinite(descent.loss_curve[-1]):
                    break
        return descent, rule

    def _fitted(self, iterate: Iterate, design: Design) -> dict[str, Any]:
        with np.errstate(over="ignore"):
            return self._attributes(iterate.coef if iterate.average is None else iterate.average, design)

    def _slowed(self, examples: Examples, rule: Rule, rate: float) -> Rule:
        max_rate = float(min(stable_rate(examples, rule), min(rate, rule.max_rate) / 2))
        message = (
            f"{type(self).__name__} diverged with learning_rate={self.learning_rate!r} starting at {rate:.3g}, so it "
            f"restarted with the learning rate capped at {max_rate:.3g}. Scaling the features, for instance with "
            "StandardScaler, will give a better model."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=7)
        return rule._replace(max_rate=max_rate)


def weighted_rows(n_rows: int, weights: Array | None) -> Array:
    return np.arange(n_rows) if weights is None else np.flatnonzero(weights)
