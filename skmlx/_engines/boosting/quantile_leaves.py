"""Under the absolute and pinball losses a Newton step says little: a leaf takes the quantile of its residuals."""

import math

import numpy as np

from skmlx._engines.boosting.gradients import Targets
from skmlx._engines.boosting.partition import row_buffer
from skmlx._engines.boosting.workspace import Workspace
from skmlx._math.losses import PINBALL
from skmlx._runtime.jit import Array, helper, kernel
from skmlx._runtime.threads import run_chunks

_ROWS_WORTH_A_THREAD = 10_000


@helper
def _move_below_first(values: Array, weights: Array, limit: float) -> tuple[int, float]:
    """Reorder both arrays so that values below `limit` come first. Returns their number and weight."""
    n_below, weight_below = 0, 0.0
    for i in range(len(values)):
        value, weight = values[i], weights[i]
        values[i], weights[i] = values[n_below], weights[n_below]
        values[n_below], weights[n_below] = value, weight
        n_below += value < limit
        weight_below += weight * (value < limit)
    return n_below, weight_below


@helper
def _select_quantile(values: Array, weights: Array, wanted: float, slack: float) -> float:
    """The value with `wanted` weight below it, by quickselect; between two values, their midpoint."""
    low, high, above = 0, len(values), np.inf
    while True:
        pivot = values[(low + high) >> 1]
        if not math.isfinite(pivot):  # the fit has diverged, which the driver reports
            return pivot
        n_below, weight_below = _move_below_first(values[low:high], weights[low:high], pivot)
        if n_below and weight_below >= wanted - slack:
            high, above = low + n_below, pivot
            continue
        low += n_below
        n_equal, weight_equal = _move_below_first(values[low:high], weights[low:high], np.nextafter(pivot, np.inf))
        low += n_equal
        wanted -= weight_below + weight_equal
        if wanted <= slack or low == high:
            for i in range(low, high):
                above = min(above, values[i])
            return pivot / 2 + above / 2 if wanted >= -slack and above < np.inf else pivot


@kernel(allocates=True)
def _set_leaves(nodes: Array, rows: Array, targets: Targets, output: int, level: float, first: int, last: int) -> None:
    y, raw, is_weighted = targets.y[output], targets.raw[output], len(targets.weights) == targets.raw.shape[1]
    for index in range(first, last):
        node = nodes[index]
        own = rows[row_buffer(node.depth), node.start : node.stop]
        if node.left or not len(own):
            continue
        residuals, weights, total = np.empty(len(own)), np.empty(len(own)), 0.0
        for i in range(len(own)):
            residuals[i], weights[i] = y[own[i]] - raw[own[i]], targets.weights[own[i]] if is_weighted else 1.0
            total += weights[i]
        node.weight = _select_quantile(residuals, weights, level * total, 1e-12 * total)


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


def refit_leaves(work: Workspace, features: Array, targets: Targets, n_threads: int) -> None:
    rules, nodes = work.rules[0], work.nodes[: work.state[0]["n_nodes"]]
    level = rules["loss_parameter"] if rules["loss_kind"] == PINBALL else 0.5
    n_tasks = min(4 * n_threads, 1 + work.rows.shape[1] // _ROWS_WORTH_A_THREAD)
    run_chunks(
        _set_leaves, len(nodes), -(-len(nodes) // n_tasks), n_threads, nodes, work.rows, targets, rules["output"], level
    )
    np.clip(nodes["weight"], -rules["max_step"], rules["max_step"], out=nodes["weight"])
    if features["monotone"].any():
        _restore_monotony(nodes, features["monotone"][work.splits["feature"][: len(nodes)]].tolist())
