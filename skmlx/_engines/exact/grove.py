"""Fitted exact trees: a store for prediction, and the statistics that explain it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.trees.store import CATEGORICAL, LEAF, TreeStore, concatenate, first_trees
from skmlx._runtime.jit import Array

_STORE_FIELDS = len(TreeStore._fields)
_SAMPLE = 4096


class Grove(NamedTuple):
    """A `TreeStore`'s fields, and then more. Leaves and splits are each counted in the order of their nodes.

    A split's value and impurity mostly follow from its children's, and are then left out to save room.
    """

    tree_start: Array
    feature: Array
    threshold: Array
    child: Array
    flags: Array
    category_bits: Array
    values: Array
    criterion: Array  # int8 (n_trees,)
    depth_first: Array  # bool (n_trees,): whether users see its nodes numbered in preorder, or as they are stored
    keeps_splits: Array  # bool (n_trees,)
    leaf_rows: Array  # int32 (n_leaves,)
    leaf_weight: Array
    leaf_impurity: Array
    split_values: Array  # for the trees that keep them
    split_impurity: Array

    @property
    def n_trees(self) -> int:
        return len(self.tree_start) - 1

    @property
    def store(self) -> TreeStore:
        return TreeStore(*self[:_STORE_FIELDS])


_DTYPES = dict(
    zip(Grove._fields, ["i8", "i4", "f8", "i4", "u1", "u4", "f8", "i1", "?", "?", "i4", *["f8"] * 4], strict=True)
)


def join(groves: Sequence[Grove]) -> Grove:
    if len(groves) == 1:
        return groves[0]
    statistics = list(zip(*groves, strict=True))[_STORE_FIELDS:]
    return Grove(*concatenate([grove.store for grove in groves]), *map(np.concatenate, statistics))


def head(grove: Grove, n_trees: int) -> Grove:
    """The first trees, as views."""
    n_splits = np.diff(grove.tree_start[: n_trees + 1]) // 2
    counts = [n_trees] * 3 + [n_splits.sum() + n_trees] * 3 + [n_splits @ grove.keeps_splits[:n_trees]] * 2
    statistics = (field[:count] for field, count in zip(grove[_STORE_FIELDS:], counts, strict=True))
    return Grove(*first_trees(grove.store, n_trees), *statistics)


def separate(grove: Grove) -> list[Grove]:
    """Each tree on its own."""
    n_splits = np.diff(grove.tree_start) // 2
    leaf_start, split_start = (
        np.append(0, np.cumsum(counts)) for counts in (n_splits + 1, n_splits * grove.keeps_splits)
    )
    category_starts = grove.threshold[grove.flags & CATEGORICAL > 0]
    word_edges = np.append(np.unique(category_starts).astype(np.int64), len(grove.category_bits))
    trees = []
    for tree in range(grove.n_trees):
        nodes, leaves, splits = (
            slice(*starts[tree : tree + 2]) for starts in (grove.tree_start, leaf_start, split_start)
        )
        feature, threshold, child, flags = (
            grove.feature[nodes],
            grove.threshold[nodes],
            grove.child[nodes].copy(),
            grove.flags[nodes],
        )
        used, child[feature == LEAF] = np.unique(child[feature == LEAF], return_inverse=True)
        bits = grove.category_bits[:0]
        if (is_category := flags & CATEGORICAL > 0).any():
            first, last = int(threshold[is_category].min()), threshold[is_category].max()
            bits = grove.category_bits[first : word_edges[np.searchsorted(word_edges, last, "right")]]
            threshold = threshold - first * is_category
        store = TreeStore(np.array([0, len(feature)]), feature, threshold, child, flags, bits, grove.values[used])
        runs = [slice(tree, tree + 1)] * 3 + [leaves] * 3 + [splits] * 2
        trees.append(Grove(*store, *(field[run] for field, run in zip(grove[_STORE_FIELDS:], runs, strict=True))))
    return trees


def _shrink(array: Array) -> Array | dict[str, Array]:
    """The same numbers in less room: as small integers, or as codes into their few distinct values."""
    if not array.size or array.dtype == bool:
        return array
    low, high = array.min(), array.max()
    if low > -(2**31) and high < 2**31:
        whole = array.astype(np.min_scalar_type(int(high) if low >= 0 else min(int(low), -int(high) - 1)))
        if (whole == array).all():
            return whole
    sample = array.ravel()[:: 1 + array.size // _SAMPLE]
    if array.size >= _SAMPLE // 8 and len(np.unique(sample)) < len(sample) // 2:
        levels = np.unique(array)
        if len(levels) < array.size // 4:
            return {"levels": levels, "codes": np.searchsorted(levels, array).astype(np.min_scalar_type(len(levels)))}
    return array


def pack(grove: Grove) -> dict[str, Any]:
    """The form in which it is pickled: plain arrays, with nothing lost."""
    fields = grove._replace(threshold=grove.threshold[grove.feature != LEAF])._asdict()
    return {name: _shrink(array) for name, array in fields.items()}


def unpack(packed: dict[str, Any]) -> Grove:
    def restore(name: str) -> Array:
        field = packed[name]
        return np.array(field["levels"][field["codes"]] if isinstance(field, dict) else field, _DTYPES[name], order="C")

    grove = Grove(*map(restore, Grove._fields))
    threshold = np.zeros(len(grove.feature))
    threshold[grove.feature != LEAF] = grove.threshold
    return grove._replace(threshold=threshold)
