"""The one predictor of every tree model."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from skmlx._engines.trees.detours import Detours, find_detours, take_detours
from skmlx._engines.trees.layout import LANES, arrange
from skmlx._engines.trees.store import TreeStore
from skmlx._engines.trees.tiles import load_dense, load_sparse
from skmlx._engines.trees.untiled import SCRATCH_SIZE, walk_dense, walk_sparse
from skmlx._engines.trees.walk import walk_few_rows, walk_trees
from skmlx._math.keys import HIGHEST, LOWEST
from skmlx._math.rows import Csr, as_rows
from skmlx._runtime.jit import Array, readonly
from skmlx._runtime.threads import run_tasks

_L1_BYTES, _L2_BYTES, _L3_BYTES = 2**14, 2**19, 2**23
_CHUNK_ROWS, _MOST_PREFETCHED = 4096, 64
_SMALL_TREE_NODES = 512
_DEEP, _ARM_LENGTHENING = 20, 3  # sparse rows go down the long arms of a tree planned for this many steps
_STEPS_WORTH_A_THREAD = 120_000
_LINES_FOR_A_STEP = 3  # copying this many values to a tile costs as much more as a step that reads X itself
_NO_SUMS, _NO_LEAVES = np.empty((0, 1)), np.empty((0, 1), np.int32)

Scratch = tuple[Array, Array]


def checked_trees(trees: range | None, n_trees: int) -> range:
    """The trees to use, which are all of them by default."""
    if trees and not (trees.step == 1 and trees.start >= 0 and trees.stop <= n_trees):
        raise ValueError(f"The model has {n_trees} trees, so it cannot use {trees}.")
    return range(n_trees) if trees is None else trees


class Predictor:
    """Evaluates a store on rows that the input checks have passed: float arrays of any order, or canonical CSR.

    NaN is missing, as is an absent entry if asked, and a category is its number.
    Tree `t` belongs to group `t % n_groups`.
    """

    def __init__(self, store: TreeStore, n_features: int, n_groups: int = 1, absent_is_missing: bool = False) -> None:
        self._blank = LOWEST if absent_is_missing else 0
        self._layout = layout = arrange(store, n_features)
        self._n_trees, self._n_outputs = store.n_trees, n_groups * layout.values.shape[1]
        n_lines = len(layout.features) + 1
        self._typical_steps = float(layout.plans[:, 1].mean()) if store.n_trees else 0.0
        tile_bytes = 8 * LANES * n_lines
        if len(store.feature) <= _SMALL_TREE_NODES * store.n_trees or store.n_trees == 1:
            # Small trees stream past rows that stay in the first cache.
            self._chunk = min(LANES * max(_L2_BYTES // tile_bytes, 1), _CHUNK_ROWS)
            self._block, self._n_prefetched = LANES * max(_L1_BYTES // tile_bytes, 8), 0
        else:
            # Rows stream past a large tree, enough of them to repay fetching it.
            n_tiles = min(max(len(store.feature) // store.n_trees, _CHUNK_ROWS) // LANES, _L3_BYTES // tile_bytes)
            self._block = self._chunk = LANES * max(n_tiles, 1)
            self._n_prefetched = n_lines if n_lines <= _MOST_PREFETCHED else 0

    def add(self, X: Any, out: Array, trees: range | None = None, n_threads: int = 1) -> None:
        """Add the leaves' values to `out`, C float64 (n_rows, n_groups * n_values), in the order of the trees."""
        if out.shape != (X.shape[0], self._n_outputs) or not out.flags.c_contiguous:
            raise ValueError(f"The trees give {self._n_outputs} values a row, which must go to a C-ordered array.")
        self._run(X, checked_trees(trees, self._n_trees), out, _NO_LEAVES, n_threads)

    def apply(self, X: Any, trees: range | None = None, n_threads: int = 1) -> Array:
        """The leaves that rows reach, int32 (n_rows, n_trees), counted from each tree's root."""
        trees = checked_trees(trees, self._n_trees)
        leaves = np.empty((X.shape[0], len(trees)), np.int32)
        self._run(X, trees, _NO_SUMS, leaves, n_threads)
        return leaves

    def _run(self, X: Any, trees: range, sums: Array, leaves: Array, n_threads: int) -> None:
        n_rows, n_features = X.shape
        if n_features != len(self._layout.offsets):
            raise ValueError(f"X has {n_features} features, but the trees expect {len(self._layout.offsets)}.")
        if not trees or not n_rows:
            return
        rows = readonly(X) if isinstance(X, np.ndarray) else as_rows(X)
        walk, new_scratch, n_steps = self._choose_walk(rows, len(trees))
        n_threads = max(1, min(n_threads, int(n_rows * n_steps) // _STEPS_WORTH_A_THREAD))
        most_rows = self._chunk if walk == self._walk_tiled else _CHUNK_ROWS
        chunk = -(-n_rows // (n_threads * -(-n_rows // (n_threads * most_rows))))  # the same number for each thread
        scratch = [new_scratch(rows, chunk) for _ in range(n_threads)]
        if chunk == n_rows:
            walk(rows, 0, n_rows, trees, sums, leaves, scratch[0])
            return

        def task(index: int, worker: int) -> None:
            start, stop = index * chunk, min((index + 1) * chunk, n_rows)
            walk(rows, start, stop, trees, sums[start:stop], leaves[start:stop], scratch[worker])

        run_tasks(task, -(-n_rows // chunk), n_threads)

    @functools.cached_property
    def _detours(self) -> Detours | None:
        return find_detours(self._layout, self._blank)

    def _choose_walk(self, rows: Any, n_trees: int) -> tuple[Callable[..., None], Callable[[Any, int], Scratch], float]:
        """The quickest walk, what makes its scratch space, and the steps that it takes for each row."""
        n_rows, n_steps = rows.shape[0], n_trees * self._typical_steps
        if not isinstance(rows, Csr):
            is_tiled = _LINES_FOR_A_STEP * n_steps >= len(self._layout.features)
        elif (detours := self._detours) and (cost := detours.steps_a_row(rows, self._layout.offsets)) < n_steps:
            return self._take_detours, detours.scratch, cost
        elif self._blank or self._typical_steps < _DEEP:
            is_tiled = True
        else:  # without tiles, a row is read again for each tree
            n_steps *= _ARM_LENGTHENING
            is_tiled = (n_trees - 1) * len(rows.data) > n_rows * n_steps
        return (self._walk_tiled, self._tiles, n_steps) if is_tiled else (self._walk_untiled, self._keys, n_steps)

    def _tiles(self, rows: Any, n_rows: int) -> Scratch:
        n_tiles = -(-n_rows // LANES)
        tiles = (np.zeros if isinstance(rows, Csr) else np.empty)((n_tiles, self._layout.tile_size), np.int64)
        if self._blank and isinstance(rows, Csr):
            tiles[:, : self._layout.second_copy], tiles[:, self._layout.second_copy :] = LOWEST, HIGHEST
        return tiles, np.empty(LANES * n_tiles, np.int64)

    def _keys(self, *_: Any) -> Scratch:
        return np.zeros(len(self._layout.features) + 1, np.int64), np.empty(SCRATCH_SIZE, np.int64)

    def _walk_tiled(
        self, rows: Any, start: int, stop: int, trees: range, sums: Array, leaves: Array, scratch: Scratch
    ) -> None:
        *model, features, n_numeric, offsets, second_copy, _ = self._layout
        tiles, reached = scratch
        if is_sparse := isinstance(rows, Csr):
            has_missing = load_sparse(rows, start, stop, offsets, n_numeric, second_copy, tiles, self._blank, False)
        else:
            has_missing = load_dense(rows[start:stop], features, n_numeric, second_copy, tiles)
        mask = (second_copy << has_missing) - 1
        results = trees.start, trees.stop, reached, sums, leaves
        if stop - start < LANES // 2:
            walk_few_rows(*model, tiles, mask, *results)
        else:
            walk_trees(*model, tiles, mask, self._block, self._n_prefetched, *results)
        if is_sparse:
            load_sparse(rows, start, stop, offsets, n_numeric, second_copy, tiles, self._blank, True)

    def _take_detours(
        self, rows: Csr, start: int, stop: int, trees: range, sums: Array, leaves: Array, scratch: Scratch
    ) -> None:
        assert self._detours
        model, offsets = self._layout[:3], self._layout.offsets
        take_detours(*model, *self._detours, rows, offsets, start, trees.start, trees.stop, *scratch, sums, leaves)

    def _walk_untiled(
        self, rows: Any, start: int, stop: int, trees: range, sums: Array, leaves: Array, scratch: Scratch
    ) -> None:
        *model, features, n_numeric, offsets, second_copy, _ = self._layout
        keys, results = scratch[0], (trees.start, trees.stop, scratch[1], sums, leaves)
        if isinstance(rows, Csr):
            walk_sparse(*model, rows, offsets, n_numeric, second_copy, start, keys, *results)
        else:
            walk_dense(*model, rows[start:stop], features, n_numeric, second_copy, *results)
