"""Minimal cost-complexity pruning: collapse the weakest link, again and again."""

import numpy as np

from skmlx._engines.trees.store import LEAF
from skmlx._runtime.jit import Array, helper, kernel

# For each node: its own risk, that of the leaves below it, their number, its alpha, and the least alpha at or below it.
_OWN, _BRANCH, _LEAVES, _ALPHA, _WEAKEST = range(5)


@helper
def _refresh(costs: Array, node: int, left: int) -> None:
    own = costs[node, _OWN]
    branch, n_leaves, alpha, weakest = own, 1.0, np.inf, np.inf
    if left != LEAF:
        branch = costs[left, _BRANCH] + costs[left + 1, _BRANCH]
        n_leaves = costs[left, _LEAVES] + costs[left + 1, _LEAVES]
        alpha = (own - branch) / (n_leaves - 1)
        weakest = min(alpha, min(costs[left, _WEAKEST], costs[left + 1, _WEAKEST]))
    costs[node, _BRANCH], costs[node, _LEAVES], costs[node, _ALPHA], costs[node, _WEAKEST] = (
        branch,
        n_leaves,
        alpha,
        weakest,
    )


@kernel
def _collapse(children: Array, costs: Array, limit: float, trail: Array, path: Array) -> int:
    for node in range(len(children) - 1, -1, -1):
        _refresh(costs, node, children[node])
    path[0, 0], path[1, 0], n_steps = 0.0, costs[0, _BRANCH], 1
    while costs[0, _WEAKEST] <= limit and costs[0, _WEAKEST] < np.inf:
        alpha, node, depth = costs[0, _WEAKEST], 0, 0
        while costs[node, _ALPHA] != alpha:
            trail[depth], depth = node, depth + 1
            node = children[node] + (costs[children[node], _WEAKEST] != alpha)
        trail[depth], children[node] = node, LEAF
        for step in range(depth, -1, -1):
            _refresh(costs, trail[step], children[trail[step]])
        path[0, n_steps], path[1, n_steps] = max(alpha, path[0, n_steps - 1]), costs[0, _BRANCH]
        n_steps += 1
    return n_steps


def weakest_links(children: Array, risks: Array, limit: float) -> Array:
    """Prune one tree's left `children`, int64, in place, while alpha is at most `limit`. A node's risk is its
    impurity times its share of the weight. Returns the alphas and the total risks along the way, (2, n_steps).
    """
    costs, path = np.empty((len(children), 5)), np.empty((2, len(children)))
    costs[:, _OWN] = np.nan_to_num(risks, posinf=1e290)
    return path[:, : _collapse(children, costs, float(limit), np.empty_like(children), path)].copy()


@kernel
def mark_reachable(children: Array, reached: Array) -> None:
    for node in range(len(children)):
        if (reached[node] or not node) and children[node] != LEAF:
            reached[children[node]] = reached[children[node] + 1] = True
    reached[0] = True
