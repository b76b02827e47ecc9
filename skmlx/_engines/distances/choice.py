"""Which search suits the data. They all give the same answers, so this is only about time."""

from typing import Any

from scipy import sparse

from skmlx._engines.distances.codes import scattered
from skmlx._engines.distances.index import BruteIndex, Index
from skmlx._engines.distances.metrics import Metric
from skmlx._engines.distances.screened import ScreenedIndex, can_screen
from skmlx._engines.distances.sparse import SparseIndex
from skmlx._engines.distances.tree_search import TreeIndex
from skmlx._math.distances import Formula

_FEWEST_ROWS = 128  # below this, nothing repays its set-up or its compilation
_ALWAYS_TREE, _NEVER_TREE = 4, 32  # features
_TRIAL_QUERIES = 16


def brute_index(formula: Formula, X: Any, n_threads: int) -> Index:
    if sparse.issparse(X):
        return SparseIndex(formula, X)
    if can_screen(formula) and len(X) >= _FEWEST_ROWS:
        return ScreenedIndex(formula, X, n_threads)
    return BruteIndex(formula, X)


def cheapest_index(metric: Metric, X: Any, k: int, leaf_size: int, n_threads: int) -> Index:
    """A search among embedded rows, for queries like them that want about k neighbours.

    How well a tree prunes depends on the data's intrinsic dimension, so in doubt it is built and tried.
    """
    (n_rows, n_features), formula = X.shape, metric.formula
    if (
        metric.fits_boxes
        and not sparse.issparse(X)
        and n_rows >= max(_FEWEST_ROWS, 8 * k)
        and n_features <= _NEVER_TREE
    ):
        tree = TreeIndex(formula, X, leaf_size, n_threads)
        if n_features <= _ALWAYS_TREE:
            return tree
        brute_cost = (ScreenedIndex if can_screen(formula) else BruteIndex).cost(n_rows, n_features)
        if tree.measure(X[scattered(n_rows, _TRIAL_QUERIES)], k + 1) < brute_cost:
            return tree
    return brute_index(formula, X, n_threads)
