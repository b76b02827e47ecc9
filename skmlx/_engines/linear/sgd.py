"""Stochastic gradient descent: the models' arrays, and how epochs are shared among threads."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skmlx._engines.linear.design import Design
from skmlx._engines.linear.sgd_epoch import epochs_of_many, epochs_of_one
from skmlx._engines.linear.sgd_state import EXAMPLE, LANES, MODEL, PADDING, Models, Rule, review
from skmlx._engines.linear.shuffling import shuffle
from skmlx._engines.linear.staging import Staging
from skmlx._math.indices import padded
from skmlx._math.losses import SOFTMAX
from skmlx._math.rows import Rows
from skmlx._runtime.alignment import aligned_zeros
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_tasks

_NARROWEST_LAZY = 256  # columns
_LEAST_TASK = 2**16  # entries visited
_WORK_BETWEEN_INTERRUPTS = 2**24  # likewise

Score = Callable[[Array], Array]  # from coefficients to each model's score on held-out rows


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


class _Group:
    """The models that one thread updates. Interleaved, they share the cache line that a sparse entry fetches."""

    def __init__(
        self, examples: Examples, rule: Rule, rate: float, start: Iterate, own: slice, interleave: bool
    ) -> None:
        coef, n_steps = start.coef[:, own], -(-len(examples.rows) // rule.batch_size)
        (n_columns, n_models), width = coef[:-1].shape, examples.design.n_columns + PADDING
        state, n_lanes = np.zeros(n_models, MODEL), padded(n_models, LANES)
        state["label"], state["weight"] = examples.labels[own], examples.label_weights[own]
        state["rate"], state["steps"], state["scale"], state["intercept"] = rate, start.steps, 1.0, coef[-1]
        state["best"] = np.inf
        vector = aligned_zeros((width, n_lanes)).T if interleave else np.zeros((n_models, width))
        vector[:n_models, :n_columns] = coef[:-1].T
        total = np.zeros((n_models, width * (rule.average_from < np.inf)))
        if start.average is not None and total.size:
            sums = max(start.steps - rule.average_from, 0) * start.average[:, own]
            total[:, :n_columns], state["intercept_total"] = sums[:-1].T, sums[-1]
        paid, settled = np.zeros((n_models, width * bool(rule.l1))), np.zeros((n_models, width * rule.lazy_l1), int)
        self.models = Models(state, vector, total, paid, settled, np.zeros((n_models, (n_steps + 1) * rule.lazy_l1, 2)))
        self.own, self.chosen, self._sizes = own, np.empty(0, np.uint64), (rule.batch_size, n_lanes)
        self.choose()

    def choose(self) -> None:
        """Go on with the models that have not stopped."""
        chosen, (batch_size, n_lanes) = (self.models.state["has_stopped"] == 0).nonzero()[0], self._sizes
        if len(chosen) not in (0, len(self.chosen)):  # a batch's slopes, a row's products, and whole vectors
            self.scratch = (
                aligned_zeros((batch_size, len(chosen))),
                aligned_zeros((1, n_lanes))[0],
                aligned_zeros((3, padded(len(chosen), 4))),
            )
        self.chosen = chosen.view(np.uint64)

    def write(self, coef: Array, sums: Array | None) -> None:
        """Fill in our own columns of the coefficients, and of their running sums."""
        state, vector, total = self.models[:3]
        vector = vector[: len(state), :-PADDING].T
        coef[:-1, self.own], coef[-1, self.own] = state["scale"] * vector, state["intercept"]
        if sums is not None:
            sums[:-1, self.own] = total.T[:-PADDING] + state["lag"] * vector
            sums[-1, self.own] = state["intercept_total"]


class Descent:
    """`key` seeds the shuffles; with None the rows are visited in order. A `score` is watched instead of the cost."""

    def __init__(
        self, examples: Examples, rule: Rule, rate: float, start: Iterate, score: Score | None, key: int | None
    ) -> None:
        design, n_models = examples.design, len(examples.labels)
        self._design, self._rule, self._score, self._key, self._shape = design, rule, score, key, start.coef.shape
        self._order = examples.rows.astype(np.int64)
        self._table = np.empty(len(examples.y), EXAMPLE)
        self._table["y"], self._table["square"] = examples.y, design.row_squares
        self._table["weight"] = 1.0 if examples.weights is None else examples.weights
        self._epochs = epochs_of_one if n_models == rule.batch_size == 1 else epochs_of_many
        self._n_losses = 1 if rule.loss == SOFTMAX else n_models  # a softmax is one model in several columns
        interleave = design.is_sparse and n_models > 2 and not rule.l1 and design.n_entries >= 4 * design.n_columns
        most_groups = -(-self._n_losses // (LANES // 2 if interleave else 1))
        n_groups = min(most_groups, design.n_threads, 1 + design.n_entries * n_models // _LEAST_TASK)
        spans = [slice(n_models * i // n_groups, n_models * (i + 1) // n_groups) for i in range(n_groups)]
        self._groups = [_Group(examples, rule, rate, start, own, interleave) for own in spans]
        self._running, self._losses = self._groups, np.zeros(n_models)
        self.loss_curve: list[float] = []

    @functools.cached_property
    def _staging(self) -> Staging:
        return Staging(self._design, self._table, self._rule.batch_size)

    @property
    def has_stopped(self) -> bool:
        return not self._running

    @np.errstate(invalid="ignore")
    def iterate(self) -> Iterate:
        steps = np.concatenate([group.models.state["steps"] for group in self._groups])
        coef, counts, most = np.empty(self._shape), steps - self._rule.average_from, float(steps.max())
        sums = np.empty(self._shape) if most > self._rule.average_from else None
        for group in self._groups:
            group.write(coef, sums)
        return Iterate(coef, None if sums is None else np.where(counts > 0, sums / counts.clip(1), coef), most)

    def run(self, most_epochs: int, alarm: float) -> None:
        """At least one epoch, and no further than one in which a model stops or has a mean loss above `alarm`."""
        design, groups, n_rows, key = self._design, self._running, len(self._order), -1
        if self._key is not None:
            shuffle(self._order, key := (self._key + len(self.loss_curve)) % 2**63)
        is_staged = key >= 0 and len(groups) < design.n_threads and Staging.pays(design, self._rule.batch_size)
        n_epochs = 1 if is_staged or self._score or len(groups) > 1 else min(most_epochs, self._stint())
        losses = self._losses[None].repeat(n_epochs, axis=0)
        rule = self._rule._replace(tol=np.nan) if self._score else self._rule

        def task(index: int, X: Rows, table: Array, first: int, order: Array | None = None) -> int:
            group, order = groups[index], np.arange(len(table)) if order is None else order
            own = group.models, group.chosen, group.scratch, losses[:, group.own].copy()
            n_done = self._epochs(X, table, order, first, n_rows, key, rule, *own, float(alarm))
            losses[:, group.own] = own[-1]
            return n_done

        if is_staged:
            self._staging.run(self._order, len(groups), task)
        else:
            whole = design.rows, self._table, 0, self._order
            losses = losses[: run_tasks(lambda index, _: task(index, *whole), len(groups), len(groups))[0]]
        self._losses = losses[-1]
        self.loss_curve += [sum(line) / self._n_losses / n_rows for line in losses.tolist()]
        if self._score and not np.isnan(self._rule.tol) and np.isfinite(self.loss_curve[-1]):
            costs = np.broadcast_to(-self._score(self.iterate().coef), self._losses.shape)
            for group in groups:
                for k in group.chosen:
                    review(group.models.state[k], self._rule, costs[group.own][k])
        for group in groups:
            group.choose()
        self._running = [group for group in groups if len(group.chosen)]

    def _stint(self) -> int:
        """The epochs that one compiled call may take."""
        design, is_eager_l1 = self._design, self._rule.l1 and not self._rule.lazy_l1
        work = design.n_entries + 16 * design.n_rows + design.n_columns * (design.n_rows if is_eager_l1 else 1)
        return 1 + _WORK_BETWEEN_INTERRUPTS // (work * len(self._running[0].chosen))
