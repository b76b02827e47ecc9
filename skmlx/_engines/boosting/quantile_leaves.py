"""Under the absolute and pinball losses a Newton step says little: a leaf takes the quantile of its residuals."""

import math

import numpy as np

from skmlx._engines.boosting.gradients import Targets
from skmlx._engines.boosting.partition import row_buffer
from skmlx._engines.boosting.records import Record
from skmlx._engines.boosting.selection import Groups, quantiles
from skmlx._engines.boosting.workspace import Workspace
from skmlx._math.losses import PINBALL
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_chunks

_ROWS_WORTH_A_THREAD = 25_000


@kernel
def _fill_residuals(leaves: Array, rows: Array, targets: Targets, output: int, groups: Groups) -> None:
    y, raw, is_weighted = targets.y[output], targets.raw[output], len(targets.weights) == targets.raw.shape[1]
    for index in range(len(leaves)):
        own = rows[row_buffer(leaves[index].depth), leaves[index].start : leaves[index].stop]
        residuals, weights = groups.values[groups.start[index] :], groups.weights[groups.start[index] :]
        for i in range(len(own)):
            residuals[i], weights[i] = y[own[i]] - raw[own[i]], targets.weights[own[i]] if is_weighted else 1.0


def leaf_residuals(leaves: Array, rows: Array, targets: Targets, output: int) -> Groups:
    start = np.zeros(len(leaves) + 1, np.int64)
    np.cumsum(leaves["stop"] - leaves["start"], out=start[1:])
    groups = Groups(np.empty(start[-1]), np.empty(start[-1]), start)
    _fill_residuals(leaves, rows, targets, output, groups)
    return groups


def level_of(rules: Record) -> float:
    return rules["loss_parameter"] if rules["loss_kind"] == PINBALL else 0.5


def _restore_monotony(nodes: Array, directions: list[int]) -> None:
    """Clip the new leaves as growing would have: each constrained split divides the range between its children."""
    lefts, weights, sizes = nodes["left"].tolist(), nodes["weight"].tolist(), (nodes["stop"] - nodes["start"]).tolist()
    for index, left in reversed(list(enumerate(lefts))):
        if left:
            weights[index] = (weights[left] * sizes[left] + weights[left + 1] * sizes[left + 1]) / sizes[index]
    bounds = [(-math.inf, math.inf)] * len(nodes)
    for index, left in enumerate(lefts):
        lower, upper = bounds[index]
        if not left:
            nodes["weight"][index] = min(max(weights[index], lower), upper)
        elif directions[index]:
            divide = min(max((weights[left] + weights[left + 1]) / 2, lower), upper)
            bounds[left : left + 2] = [(lower, divide), (divide, upper)][:: directions[index]]
        else:
            bounds[left] = bounds[left + 1] = lower, upper


def set_leaves(work: Workspace, features: Array, leaves: Array, values: Array) -> None:
    rules, nodes = work.rules[0], work.nodes[: work.state[0]["n_nodes"]]
    if nodes[0]["stop"]:  # a small sample can have no rows at all
        nodes["weight"][leaves] = values
    np.clip(nodes["weight"], -rules["max_step"], rules["max_step"], out=nodes["weight"])
    if features["monotone"].any():
        _restore_monotony(nodes, features["monotone"][work.splits["feature"][: len(nodes)]].tolist())


def refit_leaves(work: Workspace, features: Array, targets: Targets, n_threads: int) -> None:
    rules, leaves = work.rules[0], np.flatnonzero(work.nodes["left"][: work.state[0]["n_nodes"]] == 0)

    def select(first: int, last: int) -> Array:
        groups = leaf_residuals(work.nodes.take(leaves[first:last]), work.rows, targets, rules["output"])
        return quantiles(groups, last - first, level_of(rules))

    n_tasks = min(4 * n_threads, 1 + work.rows.shape[1] // _ROWS_WORTH_A_THREAD)
    values = run_chunks(select, len(leaves), -(-len(leaves) // n_tasks), n_threads)
    set_leaves(work, features, leaves, np.concatenate(values))
