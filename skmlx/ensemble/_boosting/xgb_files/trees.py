"""The trees of a file. Each is a record of arrays; here all trees' arrays are joined, and worked on at once."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from skmlx._base.memory import require_memory
from skmlx._engines.boosting.export import NodeStatistics
from skmlx._engines.trees.narrowing import cells_of, widened
from skmlx._engines.trees.store import CATEGORICAL, LEAF, MISSING_RIGHT, TreeStore, nodes_by_depth
from skmlx._math.indices import joined_ranges
from skmlx._runtime.jit import Array
from skmlx.ensemble._boosting.xgb_files.categories import CODE_LIMIT

_NO_PARENT = 2**31 - 1


class Sets(NamedTuple):
    """The categories that go right, as pairs."""

    nodes: Array
    members: Array


def _joined(trees: list[Any], name: str, dtype: type, sizes: Array | None = None) -> tuple[Array, Array]:
    """A field of all trees, and its size in each."""
    parts = [tree[name] for tree in trees]
    found = np.fromiter(map(len, parts), np.int64, len(parts))
    if sizes is not None and not np.array_equal(found, sizes):
        raise ValueError(f"tree {np.argmax(found != sizes)} has the wrong number of {name}")
    if parts and isinstance(parts[0], np.ndarray):
        joined = np.concatenate(parts)
    else:
        joined = np.fromiter(itertools.chain.from_iterable(parts), np.float64, found.sum())
    with np.errstate(over="ignore", invalid="ignore"):
        converted: Array = joined.astype(dtype)
    if joined.ndim != 1 or (dtype is np.int64 and (converted != joined).any()):
        raise ValueError(f"{name} must be whole numbers")
    return converted, found


def _read_sets(trees: list[Any], sizes: Array) -> Sets:
    """As codes, with nodes counted through all trees."""
    nodes, n_sets = _joined(trees, "categories_nodes", np.int64)
    starts, counts = (_joined(trees, f"categories_{name}", np.int64, n_sets)[0] for name in ("segments", "sizes"))
    codes, n_codes = _joined(trees, "categories", np.int64)
    tree, room = np.repeat(np.arange(len(trees)), n_sets), np.repeat(n_codes, n_sets)
    is_sound = (nodes >= 0) & (nodes < sizes[tree]) & (starts >= 0) & (counts > 0) & (counts <= room)
    is_sound &= starts <= room - counts
    if not is_sound.all() or counts.sum() > len(codes) or ((codes < 0) | (codes >= CODE_LIMIT)).any():
        raise ValueError("a split's categories are damaged")
    places = joined_ranges(starts + (n_codes.cumsum() - n_codes)[tree], counts)
    return Sets(np.repeat(nodes + (sizes.cumsum() - sizes)[tree], counts), codes[places])


def read_trees(trees: list[Any], scales: Array, n_features: int) -> tuple[TreeStore, NodeStatistics, Sets]:
    """The nodes that can be reached, breadth first. Category splits are left for `with_sets` to fill in."""
    left, sizes = _joined(trees, "left_children", np.int64)

    def field(name: str, dtype: type) -> Array:
        return _joined(trees, name, dtype, sizes)[0]

    right, tree = field("right_children", np.int64), np.repeat(np.arange(len(trees)), sizes)
    roots, is_split = sizes.cumsum() - sizes, left != LEAF
    children = np.array([left[is_split], right[is_split]])
    left, right = np.where(is_split, left + roots[tree], LEAF), right + roots[tree]
    is_inside = sizes.all() and ((children > 0) & (children < sizes[tree[is_split]])).all()
    if not is_inside or np.bincount(np.append(left[is_split], right[is_split])).max(initial=0) > 1:
        raise ValueError("its nodes do not form trees")
    order = np.concatenate(nodes_by_depth(roots, left, right))
    order = order[np.argsort(tree[order], kind="stable")]
    place = np.full(len(left), -1)
    place[order] = np.arange(len(order))
    tree, is_split, tree_start = tree[order], is_split[order], np.append(place[roots], len(order))

    feature, goes_left = field("split_indices", np.int64)[order], field("default_left", np.int64)[order]
    numbers = field("split_conditions", np.float32)[order]
    has_types = bool(trees) and "split_type" in trees[0]  # since XGBoost 1.3
    types = field("split_type", np.int64)[order] * is_split if has_types else np.zeros(len(order), np.int64)
    if (is_split & ((feature < 0) | (feature >= n_features))).any():
        raise ValueError(f"a split reads a feature beyond the model's {n_features}")
    if ((types | goes_left) >> 1).any():
        raise ValueError("split_type and default_left must be 0 or 1")
    values = numbers[~is_split] * scales[tree[~is_split]]
    gain = np.where(is_split, field("loss_changes", np.float32)[order], 0)
    hessian = field("sum_hessian", np.float32)[order]
    if not all(np.isfinite(part).all() for part in (values, gain, hessian)) or np.isnan(numbers[types == 0]).any():
        raise ValueError("a tree has a number that is not finite")
    threshold, is_numeric = np.zeros(len(order)), is_split & (types == 0)
    threshold[is_numeric] = widened(numbers[is_numeric])
    store = TreeStore(
        tree_start,
        np.where(is_split, feature, LEAF).astype(np.int32),
        threshold,
        np.where(is_split, place[left[order]] - tree_start[tree], np.cumsum(~is_split) - 1).astype(np.int32),
        (MISSING_RIGHT * (is_split & (goes_left == 0)) + CATEGORICAL * types).astype(np.uint8),
        np.empty(0, np.uint32),
        values.astype(np.float64)[:, None],
    )
    nodes, codes = _read_sets(trees, sizes) if types.any() else np.empty((2, 0), np.int64)
    is_live = np.append(types, 0)[place[nodes]] > 0  # pruning leaves the sets of former splits behind
    sets = Sets(place[nodes[is_live]], codes[is_live])
    if not np.array_equal(np.unique(sets.nodes), np.flatnonzero(types)):
        raise ValueError("a split on categories lists none")
    return store, NodeStatistics(gain.astype(np.float64), hessian.astype(np.float64), np.zeros(len(order), "u4")), sets


def with_sets(store: TreeStore, sets: Sets, n_categories: Array) -> TreeStore:
    """The store with its category splits, from sets of our own numbers."""
    splits = np.flatnonzero(store.flags & CATEGORICAL)
    n_words, threshold = n_categories[store.feature[splits]] // 32 + 1, store.threshold.copy()
    require_memory(8 * n_words.sum(), "Storing this model's category splits", "Load it with XGBoost.")
    threshold[splits], bits = n_words.cumsum() - n_words, np.zeros(n_words.sum(), np.uint32)
    words = threshold[sets.nodes].astype(np.int64) + (sets.members >> 5)
    np.bitwise_or.at(bits, words, (1 << (sets.members & 31)).astype(np.uint32))
    return store._replace(threshold=threshold, category_bits=bits)


def _right_codes(store: TreeStore, node: int, codes: Array, is_swapped: bool) -> Array:
    first = int(store.threshold[node])
    words = store.category_bits[first : first + len(codes) // 32 + 1].astype("<u4")
    return np.sort(codes[np.unpackbits(words.view(np.uint8), count=len(codes), bitorder="little") != is_swapped])


def write_trees(
    store: TreeStore,
    statistics: NodeStatistics,
    bounds: Array,
    codes: dict[int, Array],
    is_swapped: Array,
    n_features: int,
) -> list[dict[str, Any]]:
    """`bounds` are the numeric splits' float32 conditions. The category splits in `is_swapped` trade their children."""
    starts, is_split = store.tree_start, store.feature != LEAF
    roots = np.repeat(starts[:-1], np.diff(starts))
    left = np.where(is_split, store.child + roots, LEAF)
    hessian, weights = statistics.hessian.clip(min=np.finfo(np.float32).tiny), np.zeros(len(left))  # SHAP divides by it
    weights[~is_split] = store.values[store.child[~is_split], 0]
    for level in reversed(nodes_by_depth(starts[:-1], left, left + 1)):
        first = left[parents := level[is_split[level]]]
        share = hessian[first] / (hessian[first] + hessian[first + 1])
        weights[parents] = share * weights[first] + (1 - share) * weights[first + 1]

    order = np.arange(len(left))  # its own inverse
    order[left[is_swapped]] += 1
    order[left[is_swapped] + 1] -= 1
    parent = np.full(len(left), _NO_PARENT, np.int32)
    parent[left[is_split]] = parent[left[is_split] + 1] = (order - roots)[is_split]
    is_category = store.flags & CATEGORICAL > 0
    columns = {
        "base_weights": cells_of(weights),
        "default_left": (is_split & ((store.flags & MISSING_RIGHT == 0) ^ is_swapped)).astype(np.uint8),
        "left_children": np.where(is_split, store.child, LEAF).astype(np.int32),
        "loss_changes": cells_of(statistics.gain),
        "parents": parent,
        "right_children": np.where(is_split, store.child + 1, LEAF).astype(np.int32),
        "split_conditions": np.where(is_split, bounds * ~is_category, cells_of(weights)),
        "split_indices": store.feature.clip(min=0).astype(np.int32),
        "split_type": is_category.astype(np.uint8),
        "sum_hessian": cells_of(hessian),
    }
    columns = {name: column[order] for name, column in columns.items()}

    splits = np.flatnonzero(columns["split_type"])
    sets = [_right_codes(store, node, codes[store.feature[node]], is_swapped[node]) for node in order[splits].tolist()]
    members = np.concatenate([np.empty(0, np.int32), *sets]).astype(np.int32)
    set_sizes, set_nodes = np.array([len(part) for part in sets], np.int64), (splits - roots[splits]).astype(np.int32)
    set_start, first_sets = np.append(0, set_sizes.cumsum()), np.searchsorted(splits, starts).tolist()

    def sets_of(first: int, last: int) -> dict[str, Array]:
        return {
            "categories": members[set_start[first] : set_start[last]],
            "categories_nodes": set_nodes[first:last],
            "categories_segments": set_start[first:last] - set_start[first],
            "categories_sizes": set_sizes[first:last],
        }

    records, no_sets = [], sets_of(0, 0)
    shape = {"num_deleted": "0", "num_feature": str(n_features), "size_leaf_vector": "1"}
    for tree, (start, stop) in enumerate(itertools.pairwise(starts.tolist())):
        first, last = first_sets[tree : tree + 2]
        records.append(record := {name: column[start:stop] for name, column in columns.items()})
        record.update(
            sets_of(first, last) if first < last else no_sets, tree_param=shape | {"num_nodes": str(stop - start)}
        )
    return records
