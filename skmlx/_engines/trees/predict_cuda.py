"""The tree predictor on a CUDA card: a thread for each row, which it keeps in shared memory."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmlx._engines.trees.layout import arrange
from skmlx._engines.trees.predict import checked_trees
from skmlx._engines.trees.store import CATEGORICAL, LEAF, MISSING_RIGHT, TreeStore, category_goes_right
from skmlx._runtime.cuda import DeviceArray, arrays, blocks, cuda, device_function, kernel, threads, to_device
from skmlx._runtime.devices import is_device_array, to_host

_THREADS = 128
_TILE_BYTES = 48 * 1024
_BATCH_BYTES = 2**28


class _Forest(NamedTuple):
    tree_start: DeviceArray
    links: DeviceArray  # int64: child << 32 | place among `features` << 2 | flags; at a leaf, ~(row of `values`)
    thresholds: DeviceArray
    category_bits: DeviceArray
    values: DeviceArray
    features: DeviceArray  # the columns that some split reads


@device_function
def _find_leaf(forest: _Forest, root: int, X: DeviceArray, row: int, tile: DeviceArray, is_tiled: bool) -> int:
    node = np.uint32(root)
    link = forest.links[node]
    while link >= 0:
        place, threshold = np.uint32(link) >> 2, forest.thresholds[node]
        x = tile[np.uint32(place * cuda.blockDim.x + cuda.threadIdx.x)] if is_tiled else X[row, forest.features[place]]
        if x != x:
            right = link & MISSING_RIGHT != 0
        elif link & CATEGORICAL:
            right = category_goes_right(forest.category_bits, threshold, x)
        else:
            right = np.float64(x) > threshold
        node = np.uint32((link >> 32) + right)
        link = forest.links[node]
    return np.int64(node)  # type: ignore[return-value]


@kernel
def _predict(
    forest: _Forest, X: DeviceArray, first: int, last: int, is_tiled: bool, sums: DeviceArray, leaves: DeviceArray
) -> None:
    """Add to `sums` or fill `leaves`, whichever has rows."""
    tile, n_values = cuda.shared.array(0, X.dtype), forest.values.shape[1]
    n_groups = sums.shape[1] // n_values
    for row in range(cuda.grid(1), X.shape[0], cuda.gridsize(1)):
        for place in range(len(forest.features) if is_tiled else 0):  # each thread reads only what it wrote
            tile[place * cuda.blockDim.x + cuda.threadIdx.x] = X[row, forest.features[place]]
        for tree in range(first, last if len(leaves) else first):
            root = forest.tree_start[tree]
            leaves[row, tree - first] = _find_leaf(forest, root, X, row, tile, is_tiled) - root
        for start in range(first, min(first + n_groups, last) if len(sums) else first):
            column = start % n_groups * n_values
            total = sums[row, column]
            for tree in range(start, last, n_groups):
                leaf = ~forest.links[_find_leaf(forest, forest.tree_start[tree], X, row, tile, is_tiled)]
                total += forest.values[leaf, 0]
                for k in range(1, n_values):
                    sums[row, column + k] += forest.values[leaf, k]
            sums[row, column] = total


class GpuPredictor:
    """As `Predictor`, with the same results. Host rows stream through in batches; device rows are used in place."""

    def __init__(self, store: TreeStore, n_features: int, n_groups: int = 1) -> None:
        features = np.sort(arrange(store, n_features).features).astype(np.int64)  # which also checks the store
        self._n_features, self._n_trees, self._n_outputs = n_features, store.n_trees, n_groups * store.values.shape[1]
        child, roots = store.child.astype(np.int64), np.repeat(store.tree_start[:-1], np.diff(store.tree_start))
        splits = (roots + child) << 32 | np.searchsorted(features, store.feature) << 2 | store.flags & 3
        links = np.where(store.feature == LEAF, ~child, splits)
        fields = store.tree_start, links, store.threshold, store.category_bits, store.values, features
        self._forest = _Forest(*(to_device(np.ascontiguousarray(field)) for field in fields))

    def add(self, X: Any, out: Any, trees: range | None = None, n_threads: int = 1) -> None:
        """`out` lives where X does."""
        if out.shape != (X.shape[0], self._n_outputs):
            raise ValueError(f"The model's trees are damaged: they give {self._n_outputs} values a row.")
        self._run(X, checked_trees(trees, self._n_trees), out, n_threads)

    def apply(self, X: Any, trees: range | None = None, n_threads: int = 1) -> Any:
        trees = checked_trees(trees, self._n_trees)
        leaves = (arrays() if is_device_array(X) else np).empty((X.shape[0], len(trees)), np.int32)
        self._run(X, trees, leaves, n_threads)
        return leaves

    def _run(self, X: Any, trees: range, out: Any, n_threads: int) -> None:
        if sparse.issparse(X):
            raise TypeError("The GPU predicts from dense input only. Use X.toarray(), or device='cpu'.")
        if X.shape[1] != self._n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the trees expect {self._n_features}.")
        if is_device_array(X):
            self._launch(X, trees, out)
            return
        n_rows = max(1, _BATCH_BYTES // (X[0].nbytes + out[0].nbytes))
        for start in range(0, len(X), n_rows):
            batch = slice(start, start + n_rows)
            results = to_device(out[batch], n_threads)
            self._launch(to_device(X[batch], n_threads), trees, results)
            out[batch] = to_host(results)

    def _launch(self, X: DeviceArray, trees: range, out: DeviceArray) -> None:
        n_threads, xp = threads(_THREADS), arrays()
        tile_bytes = len(self._forest.features) * n_threads * X.itemsize
        is_tiled = tile_bytes <= _TILE_BYTES
        outputs = (xp.empty((0, 1)), out) if out.dtype == np.int32 else (out, xp.empty((0, 1), np.int32))
        launch = _predict[blocks(len(X), n_threads, 64), n_threads, max(8, tile_bytes * is_tiled)]
        launch(self._forest, X, trees.start, trees.stop, is_tiled, *outputs)
