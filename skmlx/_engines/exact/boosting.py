"""Stages of classical gradient boosting (Friedman, 2001): a tree on the gradients, then a step in each leaf."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import uint64

from skmlx._engines.exact.grove import Grove, join
from skmlx._engines.exact.grower import Grower
from skmlx._engines.exact.thresholds import Values
from skmlx._engines.trees.store import LEAF
from skmlx._math.losses import (
    ABSOLUTE,
    HUBER,
    LOGISTIC,
    PINBALL,
    SOFTMAX,
    SQUARED,
    derivatives,
    loss_value,
    softmax,
)
from skmlx._math.streams import below, uniform
from skmlx._runtime.jit import Array, inline, kernel
from skmlx._runtime.threads import run_tasks

_ROWS_WORTH_A_THREAD = 1000
_RESIDUAL, _CURVATURE = 0, 1


@inline
def _assess_pointwise(kind: int, parameter: float, y: Array, raw: Array, slopes: Array, losses: Array) -> None:
    for i in range(len(y)):
        gradient, hessian = derivatives(kind, parameter, y[i], raw[i, 0])
        slopes[_RESIDUAL, 0, i], slopes[_CURVATURE, 0, i] = -gradient, hessian
        losses[i] = loss_value(kind, parameter, y[i], raw[i, 0])


@kernel
def _assess(kind: int, parameter: float, y: Array, raw: Array, slopes: Array, losses: Array, scores: Array) -> None:
    """Write each row's loss, and in `slopes` (2, n_groups, n_rows) its negative gradient and its hessian."""
    n_groups = raw.shape[1]
    if kind == SOFTMAX:
        for i in range(len(y)):
            for k in range(n_groups):
                scores[k] = raw[i, k]
            losses[i] = softmax(scores) - raw[i, int(y[i])]
            for k in range(n_groups):
                slopes[_RESIDUAL, k, i] = (y[i] == k) - scores[k]
                slopes[_CURVATURE, k, i] = scores[k] * (1 - scores[k]) * n_groups / (n_groups - 1)
    elif kind == LOGISTIC:  # a constant kind lets the loop vectorise
        _assess_pointwise(LOGISTIC, parameter, y, raw, slopes, losses)
    else:
        _assess_pointwise(kind, parameter, y, raw, slopes, losses)


@kernel(reorder=True)
def _average(values: Array, weights: Array) -> float:
    total = weight = 0.0
    for i in range(len(values)):
        total, weight = total + (values[i] * weights[i] if weights[i] else 0.0), weight + weights[i]
    return total / weight


@kernel
def _newton_steps(nodes: Array, values: Array, rows: Array, slopes: Array, group: int, weights: Array) -> None:
    for index in range(len(nodes)):
        if nodes[index].child == LEAF:
            residual = curvature = 0.0
            for i in range(nodes[index].start, nodes[index].stop):
                row = rows[uint64(i)]
                residual += weights[row] * slopes[_RESIDUAL, group, row]
                curvature += weights[row] * slopes[_CURVATURE, group, row]
            values[index, 0] = residual / curvature if curvature > 1e-150 * nodes[index].weight else 0.0


@kernel
def _add_steps(nodes: Array, steps: Array, rows: Array, raw: Array, group: int) -> None:
    for index in range(len(nodes)):
        if nodes[index].child == LEAF:
            for i in range(nodes[index].start, nodes[index].stop):
                raw[rows[uint64(i)], group] += steps[index]


@kernel
def _subsample(seed: int, fraction: float, weights: Array, inside: Array, outside: Array) -> None:
    """Share out `weights`, so that an exact fraction of the rows that have any are inside."""
    left = 0
    for weight in weights:
        left += weight > 0
    wanted = max(1, int(fraction * left))
    for i in range(len(weights)):
        is_in = (weights[i] > 0) & (int(uniform(seed, left) * left) < wanted)
        inside[i], outside[i] = weights[i] * is_in, weights[i] * (not is_in)
        left, wanted = left - (weights[i] > 0), wanted - is_in


@kernel
def _child_seed(seed: int, index: int) -> int:
    return below(seed, index, 2**31 - 1)


def _lower_quantile(values: Array, weights: Array, level: float) -> float:
    """The least value at or below which `level` of the weight lies."""
    if weights.min() == weights.max():
        place = max(int(np.ceil(level * len(values) * (1 - 2.0**-50))) - 1, 0)
        return np.partition(values, place)[place]
    order = np.argsort(values)
    mass = np.cumsum(weights[order])
    return values[order[np.searchsorted(mass, level * mass[-1] * (1 - 2.0**-50))]]


class Scores:
    """Rows with their raw predictions, (n_rows, n_groups), and what the loss makes of them."""

    def __init__(self, X: Any, y: Array, weights: Array, raw: Array) -> None:
        self.X, self.y, self.weights, self.raw = X, np.array(y, np.float64), np.array(weights, np.float64), raw
        self.slopes, self._losses = np.empty((2, raw.shape[1], len(y))), np.empty(len(y))
        self.values = Values(X)

    def assess(self, kind: int, parameter: float) -> None:
        _assess(kind, parameter, self.y, self.raw, self.slopes, self._losses, np.empty(self.raw.shape[1]))

    def mean_loss(self, kind: int, weights: Array) -> float:
        """As last assessed. Squared error is in full, and log loss of two classes is a deviance."""
        return _average(self._losses, weights) * (2 if kind in (SQUARED, LOGISTIC) else 1)


class Booster:
    """Adds stages to the raw predictions of the training rows and of any held-out ones.

    `level` is the quantile to predict, or for Huber's loss that of the errors at which it turns linear.
    """

    def __init__(
        self,
        new_grower: Callable[[int], Grower],
        train: Scores,
        held_out: Scores | None,
        kind: int,
        level: float,
        rate: float,
        subsample: float,
        seed: int,
        n_threads: int,
    ) -> None:
        self._train, self._held_out, self._kind, self._level = train, held_out, kind, level
        self._rate, self._subsample, self._seed = rate, subsample, seed
        self._parameter, self._inside, self._outside = level, train.weights.copy(), np.zeros(len(train.y))
        n_growers = min(n_threads, train.raw.shape[1]) if len(train.y) >= _ROWS_WORTH_A_THREAD else 1
        self._growers = [new_grower(n_threads if n_growers == 1 else 1) for _ in range(n_growers)]
        self._groves: list[Grove] = []
        self.seeds: list[int] = []
        train.assess(kind, level)

    def add_stage(self, stage: int) -> tuple[float, float, float]:
        """Return the loss in the bag after it, and that out of the bag before and after; NaN with no subsample."""
        train, kind, n_groups = self._train, self._kind, self._train.raw.shape[1]
        has_bag, before = self._subsample < 1, np.nan
        if kind == HUBER:
            counted = train.weights > 0
            errors = np.abs(train.y - train.raw[:, 0])
            self._parameter = _lower_quantile(errors[counted], train.weights[counted], self._level)
            train.assess(kind, self._parameter)
        if has_bag:
            _subsample(_child_seed(self._seed, -1 - stage), self._subsample, train.weights, self._inside, self._outside)
            before = train.mean_loss(kind, self._outside)
        seeds = [_child_seed(self._seed, stage * n_groups + group) for group in range(n_groups)]
        self.seeds += seeds
        # The grower knows the leaves of the rows in the bag. Any others must walk down the tree.
        others = [(train, np.flatnonzero(self._inside == 0))] if has_bag else []
        if self._held_out:
            others.append((self._held_out, np.arange(len(self._held_out.y))))

        def grow(group: int, worker: int) -> Grove | None:
            grower = self._growers[worker]
            grower.grow(train.slopes[_RESIDUAL, group : group + 1], self._inside[None], seeds[group : group + 1])
            nodes, values = grower.tree
            self._set_steps(nodes, values, grower.rows, group)
            _add_steps(nodes, steps := values[:, 0] * self._rate, grower.rows, train.raw, group)
            if others:
                thresholds = train.values.thresholds(nodes)
                for scores, rows in others:
                    scores.values.add_steps(nodes, grower.root, thresholds, steps, rows, scores.raw, group)
            return grower.harvest(keep_splits=True) if len(self._growers) > 1 else None

        if groves := [grove for grove in run_tasks(grow, n_groups, len(self._growers)) if grove]:
            self._groves.append(join(groves))
        train.assess(kind, self._parameter)
        return train.mean_loss(kind, self._inside), before, train.mean_loss(kind, self._outside) if has_bag else np.nan

    def _set_steps(self, nodes: Array, values: Array, rows: Array, group: int) -> None:
        train, kind = self._train, self._kind
        if kind in (ABSOLUTE, PINBALL, HUBER):
            errors = train.y - train.raw[:, 0]
            for leaf in np.flatnonzero(nodes["child"] == LEAF):
                members = rows[nodes["start"][leaf] : nodes["stop"][leaf]]
                these, weights = errors.take(members), self._inside.take(members)
                step = _lower_quantile(these, weights, self._level if kind == PINBALL else 0.5)
                if kind == HUBER:
                    step += _average((these - step).clip(-self._parameter, self._parameter), weights)
                values[leaf] = step
        elif kind != SQUARED:  # for which the mean that the leaf holds is right
            _newton_steps(nodes, values, rows, train.slopes, group, self._inside)

    def held_out_loss(self) -> float:
        assert self._held_out
        self._held_out.assess(self._kind, self._parameter)
        return self._held_out.mean_loss(self._kind, self._held_out.weights)

    def groves(self) -> list[Grove]:
        """All the trees so far."""
        if self._growers[0].n_nodes:
            self._groves.append(self._growers[0].harvest(keep_splits=True))
        return self._groves
