"""Stochastic gradient descent: the epochs, when each model stops, and what counts as divergence."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmlx._engines.linear import sgd_epoch
from skmlx._engines.linear.design import Design, NonFiniteError
from skmlx._engines.linear.sgd_epoch import EXAMPLE, MODEL, Models, Rule
from skmlx._engines.linear.staging import Staging
from skmlx._math import losses
from skmlx._math.rows import Rows
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_tasks

# Only a loss whose slope is unbounded can feed on its own errors. These are their curvatures.
_CURVATURE = {losses.SQUARED: 1.0, losses.SQUARED_HINGE: 2.0, losses.SQUARED_EPSILON_INSENSITIVE: 2.0}
_DIVERGED = 100.0  # times the loss of predicting zero
_HOPELESS = 1e12  # likewise: no use in going on
_WATCHED_ROWS = 256
_NARROWEST_LAZY = 256  # columns
_LEAST_ADAPTIVE_RATE = 1e-6
_PADDING = 32  # zeros that keep what one thread writes off the cache lines of another, and off their neighbours
_LEAST_TASK = 2**16  # entries visited


class Examples(NamedTuple):
    design: Design
    y: Array  # float64 targets or class numbers
    weights: Array | None
    rows: Array  # those to learn from
    labels: Array  # (n_models,): the class that each model is for; NaN in regression
    label_weights: Array  # (n_models,): a further weight for a model's own class


class Iterate(NamedTuple):
    """All that descent needs to go on from where it stood."""

    coef: Array
    average: Array | None
    steps: float  # the number of the next one


class Stopping(NamedTuple):
    tol: float | None
    patience: int
    adaptive: bool  # slow down, instead of stopping
    score: Callable[[Array], Array] | None  # of each model on held-out rows; otherwise the objective is watched


def for_lazy_l1(examples: Examples) -> Examples | None:
    """The examples with no stored zeros, if they are so wide and empty that an L1 penalty is best paid late.

    The objective then counts the penalty late too, which can move the last epoch. So the container has no say.
    """
    design, X = examples.design, examples.design.X
    if design.n_columns <= _NARROWEST_LAZY:
        return None
    if not design.is_sparse:
        counts = np.concatenate(design.over_blocks(lambda rows: np.count_nonzero(X[rows], axis=1)))
    else:
        if not X.data.all():
            X = X.copy()
            X.eliminate_zeros()
        counts = np.diff(X.indptr)
    if design.n_columns <= _NARROWEST_LAZY + 16 * counts[examples.rows].mean():
        return None
    return (
        examples
        if design.is_sparse and X is design.X
        else examples._replace(design=Design(sparse.csr_array(X), design.n_threads))
    )


def stable_rate(examples: Examples, rule: Rule) -> float:
    """A learning rate at which no row's step overshoots."""
    squares = examples.design.row_squares + 1.0
    squares = squares if examples.weights is None else squares * examples.weights
    heaviest = squares[examples.rows].max() * max(1.0, examples.label_weights.max())
    return 1.0 / (_CURVATURE[rule.loss] * heaviest)


def mean_loss(examples: Examples, rule: Rule, coef: Array | None, rows: Array) -> float:
    """Over some rows, of the given coefficients or of predicting zero."""
    if coef is None:
        scores = np.zeros((len(rows), len(examples.labels)))
    elif len(rows) <= _WATCHED_ROWS:
        scores = examples.design.take_rows(rows).scores(coef)
    else:
        scores = examples.design.scores(coef)[rows]
    weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
    return sgd_epoch.total_loss(rule, scores, examples.y[rows], weights, examples.labels) / weights.sum()


def _padded(height: int, width: int) -> Array:
    return np.zeros(height * width + 2 * _PADDING)[_PADDING:-_PADDING].reshape(height, width)


class Descent:
    """`key` seeds the shuffles; with None the rows are visited in order."""

    def __init__(
        self, examples: Examples, rule: Rule, rate: float, start: Iterate, stopping: Stopping, key: int | None
    ) -> None:
        self._examples, self._rule, self._start, self._stopping, self._key = examples, rule, start, stopping, key
        self._order = examples.rows.astype(np.int64)
        self._table = np.empty(len(examples.y), EXAMPLE)
        self._table["y"], self._table["square"] = examples.y, examples.design.row_squares
        self._table["weight"] = 1.0 if examples.weights is None else examples.weights
        self._models = self._new_models(rate)
        n_models = len(examples.labels)
        # A softmax is one model in several columns.
        self._units = [list(range(n_models))] if rule.loss == losses.SOFTMAX else [[k] for k in range(n_models)]
        self._running = list(range(len(self._units)))
        self._best, self._waited = [np.inf] * len(self._units), [0] * len(self._units)
        self.loss_curve: list[float] = []

    def _new_models(self, rate: float) -> Models:
        rule, start, (n_columns, n_models) = self._rule, self._start, self._start.coef[:-1].shape
        state = np.zeros(n_models, MODEL)
        state["label"], state["weight"] = self._examples.labels, self._examples.label_weights
        state["rate"], state["steps"], state["scale"], state["intercept"] = rate, start.steps, 1.0, start.coef[-1]
        width = n_columns + _PADDING
        vector, total = np.zeros((n_models, width)), np.zeros((n_models, width * (rule.average_from < np.inf)))
        vector[:, :n_columns] = start.coef[:-1].T
        if start.average is not None and total.size:
            count = max(start.steps - rule.average_from, 0)
            total[:, :n_columns], state["intercept_total"] = count * start.average[:-1].T, count * start.average[-1]
        n_steps = -(-len(self._order) // rule.batch_size)
        return Models(
            state,
            vector,
            total,
            np.zeros((n_models, width * bool(rule.l1))),
            np.zeros((n_models, width * rule.lazy_l1), np.int64),
            np.zeros((n_models, (n_steps + 1) * rule.lazy_l1, 2)),
        )

    @functools.cached_property
    def _staging(self) -> Staging:
        return Staging(self._examples.design, self._table, self._rule.batch_size)

    @property
    def has_stopped(self) -> bool:
        return not self._running

    def iterate(self) -> Iterate:
        state, vector, total = self._models[:3]
        coef, counts = self._coef(), state["steps"] - self._rule.average_from
        if counts.max() <= 0:
            return Iterate(coef, None, float(state["steps"].max()))
        sums = np.vstack([(total.T + state["lag"] * vector.T)[:-_PADDING], state["intercept_total"]])
        return Iterate(coef, np.where(counts > 0, sums / counts.clip(1), coef), float(state["steps"].max()))

    def _coef(self) -> Array:
        state = self._models.state
        with np.errstate(invalid="ignore"):
            return np.vstack([state["scale"] * self._models.vector.T[:-_PADDING], state["intercept"]])

    def run_epoch(self) -> None:
        if self._key is not None:
            sgd_epoch.shuffle(self._order, (self._key + len(self.loss_curve)) % 2**63)
        design = self._examples.design
        n_tasks = min(len(self._running), design.n_threads, 1 + design.n_entries * len(self._running) // _LEAST_TASK)

        groups = [
            np.array([k for unit in self._running[i::n_tasks] for k in self._units[unit]]) for i in range(n_tasks)
        ]

        def task(index: int, X: Rows, table: Array, first: int, order: Array | None = None) -> None:
            order, size = np.arange(len(table)) if order is None else order, self._rule.batch_size
            n_chosen = len(groups[index])
            scratch = _padded(size, n_chosen), _padded(3, -(-n_chosen // 4) * 4)
            piece = first // size, first + len(order) == len(self._order)
            sgd_epoch.run_epoch(X, table, order, self._rule, self._models, groups[index], *scratch, *piece)

        if self._key is not None and n_tasks < design.n_threads and Staging.pays(design, self._rule.batch_size):
            self._staging.run(self._order, n_tasks, task)
        else:
            run_tasks(lambda index, _: task(index, design.rows, self._table, 0, self._order), n_tasks, n_tasks)
        self.loss_curve.append(sum(self._models.state["loss"].tolist()) / len(self._units) / len(self._order))
        if self._stopping.tol is not None and np.isfinite(self.loss_curve[-1]):
            self._review(self._stopping.tol)

    def _review(self, tol: float) -> None:
        """Stop, or slow down, the models that have gone too long without a gain."""
        state, stopping = self._models.state, self._stopping
        if stopping.score:
            costs = -stopping.score(self._coef())
        else:
            is_penalised = self._rule.schedule < sgd_epoch.PASSIVE_AGGRESSIVE_1
            costs = (state["loss"] + is_penalised * state["penalty"]) / len(self._order)
            costs = costs.reshape(len(self._units), -1).sum(axis=1)
        for unit, cost in [(unit, costs[unit]) for unit in self._running]:
            self._waited[unit] = self._waited[unit] + 1 if cost > self._best[unit] - tol else 0
            self._best[unit] = min(self._best[unit], cost)
            if self._waited[unit] < stopping.patience:
                continue
            if stopping.adaptive and (rate := min(state["rate"][unit], self._rule.max_rate)) > _LEAST_ADAPTIVE_RATE:
                state["rate"][self._units[unit]], self._waited[unit] = rate / 5, 0
            else:
                self._running.remove(unit)


class Watchdog:
    """Tells a diverged descent by a loss far above that of predicting zero, and above where it started."""

    def __init__(self, examples: Examples, rule: Rule, start: Iterate, earlier_baseline: float) -> None:
        self._examples, self._rule, self._start = examples, rule, start
        self.is_needed = rule.loss in _CURVATURE
        # The baseline never falls, since one small batch of `partial_fit` may have targets near zero.
        self.baseline = max(earlier_baseline, mean_loss(examples, rule, None, examples.rows) if self.is_needed else 0)
        if not np.isfinite(self.baseline):
            raise NonFiniteError

    def _exceeds(self, loss: float, factor: float) -> bool:
        if not self.is_needed or loss <= factor * self.baseline:
            return False
        return not loss <= mean_loss(self._examples, self._rule, self._start.coef, self._examples.rows)

    def is_hopeless(self, descent: Descent) -> bool:
        return self._exceeds(descent.loss_curve[-1], _HOPELESS)

    def has_diverged(self, descent: Descent) -> bool:
        if not self.is_needed:
            return False
        if self.is_hopeless(descent):
            return True
        end, rows = descent.iterate(), self._examples.rows
        sample = rows[:: -(-len(rows) // _WATCHED_ROWS)]
        return any(
            all(self._exceeds(mean_loss(self._examples, self._rule, coef, some), _DIVERGED) for some in (sample, rows))
            for coef in (end.coef, end.average)
            if coef is not None
        )
