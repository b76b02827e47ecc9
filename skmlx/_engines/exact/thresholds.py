"""From the keys that trees grow on back to the values of X."""

from typing import Any

import numpy as np
from numba import types, uint64
from numba.extending import overload
from scipy import sparse

from skmlx._engines.trees.store import CATEGORICAL, LEAF
from skmlx._math.rows import Rows, as_rows
from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, inline, kernel, readonly


class Values:
    """A checked array, or a canonical CSR or CSC matrix, read where it lies."""

    def __init__(self, X: Any) -> None:
        by_column = sparse.issparse(X) and X.format == "csc"
        self._X = as_rows(X.T if by_column else X) if sparse.issparse(X) else readonly(X), by_column

    def thresholds(self, nodes: Array) -> Array:
        """One for each node: zero at a leaf, and the first word of its bits at a category split."""
        _write_thresholds(*self._X, nodes, thresholds := np.zeros(len(nodes)))
        return thresholds

    def add_steps(
        self, tree: Array, root: int, thresholds: Array, steps: Array, rows: Array, raw: Array, group: int
    ) -> None:
        """Add to `raw[rows, group]` the step at each row's leaf. The nodes' children count from `root`.

        For one new tree and no missing values. Laying it out for the predictor would take longer than growing it.
        """
        _add_steps(*self._X, tree, root, thresholds, steps, rows, raw, group)


def _value_at(X: Rows, by_column: bool, row: int, column: Any) -> Any:
    """`X[row, column]`, in kernels only. With `by_column`, a sparse X is given as its transpose."""


@overload(_value_at, jit_options={"forceinline": True, "fastmath": False}, strict=False)
def _overload_value_at(X: Any, by_column: Any, row: Any, column: Any) -> Any:
    def listed(X: Any, by_column: bool, row: int, column: int) -> float:
        line, wanted = (column, row) if by_column else (row, column)
        at, span = X.indptr[line], X.indptr[line + 1] - X.indptr[line]
        while span > 1:
            half = span >> 1
            at, span = select(X.indices[uint64(at + half)] <= wanted, at + half, at), span - half
        return np.float64(X.data[uint64(at)]) if span and X.indices[uint64(at)] == wanted else 0.0

    def dense(X: Array, by_column: bool, row: int, column: int) -> float:
        return np.float64(X[uint64(row), uint64(column)])

    return dense if isinstance(X, types.Array) else listed


@inline
def between(low: float, high: float, fraction: float) -> float:
    """A threshold that parts `low` from `high`, however close they are."""
    threshold = low * (1 - fraction) + high * fraction
    return threshold if low <= threshold < high else low


@kernel
def _write_thresholds(X: Rows, by_column: bool, nodes: Array, thresholds: Array) -> None:
    for index in range(len(nodes)):
        node = nodes[index]
        if node.child == LEAF:
            continue
        if node.flags & CATEGORICAL:
            thresholds[index] = node.fraction
        elif node.above < 0:  # only missing values go right
            thresholds[index] = np.inf
        elif node.below < 0:
            thresholds[index] = node.fraction
        else:
            low = _value_at(X, by_column, node.below, node.feature)
            high = _value_at(X, by_column, node.above, node.feature)
            thresholds[index] = between(low, high, node.fraction)


@kernel
def _add_steps(
    X: Rows,
    by_column: bool,
    tree: Array,
    root: int,
    thresholds: Array,
    steps: Array,
    rows: Array,
    raw: Array,
    group: int,
) -> None:
    for row in rows:
        at = uint64(0)
        while tree[at].child != LEAF:
            goes_right = _value_at(X, by_column, row, np.int64(tree[at].feature)) > thresholds[at]
            at = uint64(tree[at].child - root + goes_right)
        raw[row, group] += steps[at]
