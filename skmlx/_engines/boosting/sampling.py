"""Which features a node may split on."""

from skmlx._engines.boosting.formulas import INDEX_MASK, feature_key, level_stream, sample_size
from skmlx._engines.boosting.ordering import move_smallest_first
from skmlx._engines.boosting.records import UNLIMITED, Constraints, Record
from skmlx._runtime.jit import Array, helper


@helper
def _thin_out(rules: Record, share: float, key: int, weights: Array, allowed: Array, scratch: Array) -> None:
    """Keep a random share of the features that `allowed` (n_features,) marks."""
    if share >= 1:
        return
    n_allowed = 0
    for feature in range(len(allowed)):
        if allowed[feature]:
            scratch[n_allowed] = feature_key(key, feature, weights)
            n_allowed += 1
    n_kept = sample_size(rules, share, n_allowed)
    move_smallest_first(scratch[:n_allowed], n_kept)
    for i in range(n_kept, n_allowed):
        allowed[scratch[i] & INDEX_MASK] = 0


@helper
def _mark_interacting(
    rules: Record, groups: Array, features: Array, nodes: Array, splits: Array, index: int, allowed: Array
) -> None:
    """Write which features (n_features,) the node may split on: those on its path, and any group that has them all."""
    for j in range(len(allowed)):
        allowed[j] = 0
    n_on_path, ancestor = 0, nodes[index].parent
    while ancestor >= 0:
        j = features[splits[ancestor].feature].index
        n_on_path += allowed[j] == 0
        allowed[j], ancestor = 2, nodes[ancestor].parent
    for group in range(len(groups)):
        n_shared = 0
        for j in range(len(allowed)):
            n_shared += groups[group, j] & (allowed[j] >= 2)
        for j in range(len(allowed) if n_shared == n_on_path else 0):
            allowed[j] |= groups[group, j]
    for j in range(len(allowed)):
        allowed[j] = (allowed[j] > 0) | (n_on_path < rules.free_features)


@helper
def choose_features(
    rules: Record,
    constraints: Constraints,
    features: Array,
    nodes: Array,
    splits: Array,
    index: int,
    masks: tuple[Array, Array, Array],
    scratch: Array,
) -> None:
    """Write the first of `masks`, each (n_features,). The second is the tree's sample, which the root draws.

    The third is scratch, and must start as all ones.
    """
    (allowed, of_tree, of_path), node, weights = masks, nodes[index], constraints.feature_weights
    if rules.free_features != UNLIMITED:
        _mark_interacting(rules, constraints.groups, features, nodes, splits, index, of_path)
    if index == 0:
        for j in range(len(of_tree)):
            of_tree[j] = 1
        _thin_out(rules, rules.tree_share, level_stream(rules, -1), weights, of_tree, scratch)
    for j in range(len(allowed)):
        allowed[j] = of_tree[j]
    _thin_out(rules, rules.level_share, level_stream(rules, node.depth), weights, allowed, scratch)
    for j in range(len(allowed)):
        allowed[j] &= of_path[j]
    _thin_out(rules, rules.node_share, node.key, weights, allowed, scratch)
