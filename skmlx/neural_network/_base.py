"""What both perceptrons share: the start, the solvers' outer loops and the rules for stopping."""

import abc
import itertools
import warnings
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from skmlx._base.estimator import COUNT, FRACTION, N_JOBS, NON_NEGATIVE, POSITIVE, Estimator, all_or_nothing
from skmlx._base.inputs import check_features, check_weights, require_finite
from skmlx._base.memory import require_memory
from skmlx._base.progress import progress
from skmlx._base.ranges import finite_result
from skmlx._base.sklearn_private import Interval, Options, StrOptions, fit_context
from skmlx._engines.perceptron.activations import ACTIVATIONS, raw_outputs
from skmlx._engines.perceptron.state import ADAM, MOMENTUM, NESTEROV, Network, Optimiser, new_network, unpack
from skmlx._engines.perceptron.trainer import Trainer
from skmlx._math.losses import LOGISTIC, POISSON, SOFTMAX, SQUARED
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import single_threaded_blas, thread_count

LOSSES = {"identity": SQUARED, "exp": POISSON, "logistic": LOGISTIC, "softmax": SOFTMAX}  # by output activation
_BELOW_ONE = Interval(Real, 0, 1, closed="left")
_GRADIENT_BATCH = 256
_LEAST_ADAPTIVE_RATE = 1e-6


class Momentum(NamedTuple):
    """What an optimiser carries from one `partial_fit` to the next."""

    solver: str
    n_steps: int
    rate: float
    velocity: Array
    squares: Array


def _snapshot(network: Network) -> dict[str, Any]:
    return dict(zip(("coefs_", "intercepts_"), unpack(network, network.parameters.copy()), strict=True))


class BaseMLP(Estimator, abc.ABC):
    _parameter_constraints: dict[str, Any] = {
        "hidden_layer_sizes": ["array-like", COUNT],
        "activation": [StrOptions(set(ACTIVATIONS))],
        "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
        "batch_size": [StrOptions({"auto"}), COUNT],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],
        "momentum": [FRACTION],
        "n_iter_no_change": [COUNT, Options(Real, {np.inf})],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "n_jobs": N_JOBS,
        **{name: [COUNT] for name in ("max_iter", "max_fun")},
        **{name: [POSITIVE] for name in ("learning_rate_init", "epsilon")},
        **{name: [NON_NEGATIVE] for name in ("alpha", "power_t", "tol")},
        **{name: [_BELOW_ONE] for name in ("validation_fraction", "beta_1", "beta_2")},
        **{name: ["boolean"] for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping")},
    }
    _records = {"_momentum": Momentum}
    n_outputs_: Any
    out_activation_: Any
    coefs_: list[Array]
    intercepts_: list[Array]
    loss_curve_: list[float]
    validation_scores_: Any
    best_validation_score_: Any
    best_loss_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @abc.abstractmethod
    def _encode(self, y: Any, n_rows: int, classes: Array | None, *, reset: bool) -> tuple[Array, int, str]:
        """The targets as the engine takes them, the number of outputs, and the outputs' activation."""

    @abc.abstractmethod
    def _validation_score(self, raw: Array, targets: Array, weights: Array) -> float: ...

    def _is_stochastic(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit is only available for stochastic optimizers. lbfgs is not stochastic.")
        return True

    def _raw(self, X: Any) -> Array:
        X = check_features(self, X, reset=False, accept_sparse=("csr",), finite=False)
        network = self.coefs_, self.intercepts_, ACTIVATIONS[self.activation]
        raw = raw_outputs(X, *network, thread_count(self.n_jobs), lambda rows: require_finite(rows, self))
        return finite_result(self, raw)

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from a random start, or with `warm_start` from the present weights."""
        return self._train(X, y, sample_weight, None, is_partial=False)

    @all_or_nothing
    def _train(self, X: Any, y: Any, sample_weight: Any, classes: Array | None, *, is_partial: bool) -> Self:
        if is_partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        is_new, shown = not (hasattr(self, "coefs_") and (is_partial or self.warm_start)), {"X": X, "y": y}
        X = check_features(self, X, reset=is_new or not hasattr(self, "n_features_in_"), accept_sparse=("csr",))
        targets, *outputs = self._encode(y, X.shape[0], classes, reset=is_new)
        if not is_new and outputs != (known := [self.n_outputs_, self.out_activation_]):
            raise ValueError(f"This y needs the outputs {outputs}, but the network was trained with {known}.")
        self.n_outputs_, self.out_activation_ = outputs
        if (weights := check_weights(sample_weight, X)) is None:
            weights = np.ones(X.shape[0])
        elif not weights.all():
            X, targets, weights = (array[np.flatnonzero(weights)] for array in (X, targets, weights))
        random, dtype = check_random_state(self.random_state), X.dtype if is_new else self.coefs_[0].dtype
        if is_new:
            self._initialise(X, random)
        is_lbfgs = self.solver == "lbfgs"  # whose line search needs more digits than float32 has
        kinds = ACTIVATIONS[self.activation], LOSSES[self.out_activation_]
        network = new_network(self.coefs_, self.intercepts_, np.dtype(np.float64 if is_lbfgs else dtype), *kinds)
        if (network.sizes[0], network.sizes[-1]) != (X.shape[1], self.n_outputs_):
            raise ValueError("The shapes in coefs_ do not match X and y.")
        if (hidden := network.sizes[1:-1].tolist()) != np.ravel(self.hidden_layer_sizes).tolist():
            raise ValueError(f"Training cannot continue with other hidden_layer_sizes than the network's {hidden}.")
        n_steps, bar = 1 if is_partial else self.max_iter, is_lbfgs and bool(self.verbose)
        with (
            single_threaded_blas(),
            progress(self, n_steps, fitted=lambda: _snapshot(network), bar=bar, **shown) as steps,
        ):
            if is_lbfgs:
                self._minimise(self._trainer(network, X, targets, weights, min(_GRADIENT_BATCH, len(weights))), steps)
            else:
                self._descend(network, X, targets, weights, random, steps, is_partial)
        if not np.isfinite(network.parameters).all():
            raise ValueError(
                "Solver produced non-finite parameter weights. The input data may contain large values and need to "
                "be preprocessed."
            )
        self.coefs_, self.intercepts_ = unpack(network, network.parameters.astype(dtype, copy=False))
        return self

    def _initialise(self, X: Any, random: np.random.RandomState) -> None:
        """Glorot's uniform start."""
        hidden = np.ravel(self.hidden_layer_sizes).tolist()
        if not all(isinstance(size, int) and size > 0 for size in hidden):
            raise ValueError(f"hidden_layer_sizes must be > 0, got {hidden}. Each must be a whole number.")
        shapes = list(itertools.pairwise([X.shape[1], *hidden, self.n_outputs_]))
        require_memory(48 * sum(a * b for a, b in shapes), "Training the network", "Use narrower layers.")
        self.coefs_, self.intercepts_ = [], []
        for shape in shapes:
            limit = np.sqrt((2 if self.activation == "logistic" else 6) / sum(shape))
            self.coefs_.append(random.uniform(-limit, limit, shape).astype(X.dtype, copy=False))
            self.intercepts_.append(random.uniform(-limit, limit, shape[1]).astype(X.dtype, copy=False))
        self.n_layers_, self.t_ = len(shapes) + 1, 0
        self._forget("loss_curve_", "validation_scores_", "best_validation_score_", "best_loss_", "_momentum")

    def _trainer(self, network: Network, X: Any, targets: Array, weights: Array, batch_size: int) -> Trainer:
        return Trainer(network, X, targets, weights, batch_size, thread_count(self.n_jobs))

    def _minimise(self, trainer: Trainer, steps: Iterator[int]) -> None:
        def next_step(_: Array) -> None:
            next(steps)  # SciPy stops on StopIteration

        start = trainer.network.parameters.copy()
        options = {"maxfun": self.max_fun, "maxiter": self.max_iter, "gtol": self.tol}
        next_step(start)
        result = scipy.optimize.minimize(
            trainer.objective, start, (self.alpha,), "L-BFGS-B", jac=True, callback=next_step, options=options
        )
        trainer.network.parameters[:], self.loss_, self.n_iter_ = result.x, result.fun, result.nit
        if result.status in (1, 2) or result.nit == self.max_iter:
            message = (
                f"lbfgs failed to converge after {result.nit} iteration(s). Raise max_iter or max_fun, or scale X."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=6)

    def _batch_size(self, n_rows: int) -> int:
        if self.batch_size == "auto":
            return min(200, n_rows)
        if self.batch_size > n_rows:
            warnings.warn(f"batch_size is cut to the {n_rows} rows that there are.", stacklevel=7)
        return min(int(self.batch_size), n_rows)

    def _hold_out(
        self, network: Network, X: Any, targets: Array, weights: Array, random: np.random.RandomState
    ) -> tuple[Array, Callable[[], float]]:
        """The rows left to train on, and a function that scores the network on the others."""
        strata = targets.astype(bool) if network.loss == LOGISTIC and self.n_outputs_ == 1 else None
        kept, held = train_test_split(
            np.arange(len(weights)), test_size=self.validation_fraction, random_state=random, stratify=strata
        )
        if len(held) < 2:
            raise ValueError("The validation set is too small to score. Raise validation_fraction.")
        X, targets, weights = X[held], targets[held], weights[held]

        def score() -> float:
            raw = raw_outputs(X, *unpack(network, network.parameters), network.activation, thread_count(self.n_jobs))
            return self._validation_score(raw, targets, weights) if np.isfinite(raw).all() else np.nan

        return kept, score

    def _optimiser(self, parameters: Array, is_partial: bool) -> tuple[Optimiser, int]:
        """The optimiser, and the steps that it has taken."""
        past, is_adam = vars(self).get("_momentum"), self.solver == "adam"
        if not is_partial or past is None or (past.solver, len(past.velocity)) != (self.solver, len(parameters)):
            past = Momentum(
                self.solver, 0, self.learning_rate_init, np.zeros_like(parameters), np.zeros_like(parameters)
            )
        kind = ADAM if is_adam else NESTEROV if self.nesterovs_momentum else MOMENTUM
        numbers = self.alpha, past.rate, self.beta_1 if is_adam else self.momentum, self.beta_2, self.epsilon
        alpha, rate, decay, square_decay, epsilon = map(float, numbers)
        arrays = (np.array(array, parameters.dtype) for array in (past.velocity, past.squares if is_adam else []))
        return Optimiser(kind, alpha, rate, decay, square_decay, epsilon, *arrays), past.n_steps

    def _resume_records(self) -> None:
        """Continue the curves of earlier calls, unless those tracked another measure of progress."""
        if not hasattr(self, "loss_curve_") or (self.best_loss_ is None) != self.early_stopping:
            self.loss_curve_, self._no_improvement_count = [], 0
            records: Any = ([], -np.inf, None) if self.early_stopping else (None, None, np.inf)
            self.validation_scores_, self.best_validation_score_, self.best_loss_ = records
        self.loss_curve_, self.n_iter_ = self.loss_curve_.copy(), 0
        if self.early_stopping:
            self.validation_scores_ = self.validation_scores_.copy()

    def _record(self, loss: float, score: float | None) -> bool:
        """Note an epoch's results, and return whether they are the best so far."""
        self.n_iter_, self.loss_ = self.n_iter_ + 1, loss
        self.loss_curve_.append(loss)
        if score is None:
            gain, self.best_loss_ = self.best_loss_ - loss, min(self.best_loss_, loss)
        else:
            gain, self.best_validation_score_ = (
                score - self.best_validation_score_,
                max(self.best_validation_score_, score),
            )
            self.validation_scores_.append(score)
        self._no_improvement_count = 0 if gain >= self.tol else self._no_improvement_count + 1
        if self.verbose:
            print(f"Iteration {self.n_iter_}, loss = {loss:.8f}" + ("" if score is None else f", score = {score:.6f}"))
        return gain > 0

    def _next_rate(self, rate: float) -> float | None:
        """The learning rate of the next epoch, or None if training has stalled for good."""
        schedule = self.learning_rate if self.solver == "sgd" else "constant"
        if self._no_improvement_count <= self.n_iter_no_change:
            return float(self.learning_rate_init / (self.t_ + 1) ** self.power_t) if schedule == "invscaling" else rate
        if schedule != "adaptive" or rate <= _LEAST_ADAPTIVE_RATE:
            return None
        self._no_improvement_count = 0
        return rate / 5

    def _descend(
        self,
        network: Network,
        X: Any,
        targets: Array,
        weights: Array,
        random: np.random.RandomState,
        steps: Iterator[int],
        is_partial: bool,
    ) -> None:
        order, score = np.arange(len(weights)), None
        if self.early_stopping:
            order, score = self._hold_out(network, X, targets, weights, random)
        trainer = self._trainer(network, X, targets, weights, self._batch_size(len(order)))
        optimiser, trainer.n_steps = self._optimiser(network.parameters, is_partial)
        best = network.parameters.copy() if self.early_stopping else network.parameters
        self._resume_records()
        if score and self.validation_scores_:  # earlier scores were on other rows, and might never be beaten
            self.best_validation_score_, self._no_improvement_count = max(-np.inf, score()), 0
        try:
            for _ in steps:
                order = random.permutation(order) if self.shuffle else order
                loss, self.t_ = trainer.epoch(optimiser, order), self.t_ + len(order)
                if self._record(loss, score() if score else None) and self.early_stopping:
                    best = network.parameters.copy()
                if (rate := self._next_rate(optimiser.rate)) is None:
                    break
                optimiser = optimiser._replace(rate=rate)
                if self.n_iter_ == self.max_iter and not is_partial:
                    warnings.warn(
                        f"Stochastic Optimizer: Maximum iterations ({self.max_iter}) reached and the optimization "
                        "hasn't converged yet.",
                        ConvergenceWarning,
                        stacklevel=6,
                    )
        except KeyboardInterrupt:
            if is_partial:  # the caller's own loop must stop too
                raise
            warnings.warn("Training interrupted by user.", stacklevel=6)
        if self.early_stopping and not np.isfinite(network.parameters).all():
            message = "Training diverged, so the best earlier weights were kept. Scale X, or lower learning_rate_init."
            warnings.warn(message, ConvergenceWarning, stacklevel=6)
        network.parameters[:] = best
        self._momentum = Momentum(self.solver, trainer.n_steps, optimiser.rate, optimiser.velocity, optimiser.squares)
