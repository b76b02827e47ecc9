"""Which search suits the data and the queries. They all give the same answers, so this is only about time."""

import math
from typing import Any

from scipy import sparse

from skmlx._engines.distances.codes import scattered
from skmlx._engines.distances.index import BruteIndex, Index
from skmlx._engines.distances.metrics import Metric
from skmlx._engines.distances.screened import ScreenedIndex, can_screen
from skmlx._engines.distances.sparse import SparseIndex
from skmlx._engines.distances.tree_search import TreeIndex

_FEWEST_ROWS = 128  # below this, nothing repays its set-up or its compilation
_ALWAYS_TREE, _NEVER_TREE = 4, 32  # features
_TRIAL_QUERIES = 16
_QUERIES_A_CALL = 10  # what the plain search spends on transposing the rows, however few the queries
_SCREENING_A_CALL = 50_000  # nanoseconds
_PATIENCE = 1  # at zero, every index is built and used at once


def wants_tree(metric: Metric, X: Any, algorithm: str) -> bool:
    """Whether the rows get a tree whatever the queries."""
    if algorithm == "brute" or not metric.fits_boxes or sparse.issparse(X):
        return False
    return algorithm != "auto" or (X.shape[1] <= _ALWAYS_TREE and len(X) >= _FEWEST_ROWS)


class Chooser:
    """The searches among some embedded rows. Each is built when the queries so far, and those at hand, would repay it.

    So a few queries never wait for an index, and many spend about as long without it as it takes to build.
    """

    def __init__(self, metric: Metric, X: Any, algorithm: str, leaf_size: int, n_threads: int) -> None:
        self._formula, self._X, self._leaf_size = metric.formula, X, leaf_size
        self.settled: Index | None = None
        if sparse.issparse(X):
            self.settled = SparseIndex(metric.formula, X)
        elif wants_tree(metric, X, algorithm):
            self.settled = TreeIndex(metric.formula, X, leaf_size, n_threads)
        else:
            self._plain, is_large = BruteIndex(metric.formula, X), len(X) >= _FEWEST_ROWS
            self._screened: Index | None = None
            self._tree: Index | None = None
            self._may_screen = is_large and can_screen(metric.formula)
            self._may_try_tree = is_large and algorithm == "auto" and metric.fits_boxes and X.shape[1] <= _NEVER_TREE
            self._spent = self._lost_without_codes = 0.0  # nanoseconds, like all costs here

    def index_for(self, n_queries: int, k: int, n_threads: int) -> Index:
        if self.settled:
            return self.settled
        (n_rows, n_features), (plain, screened) = self._X.shape, self._costs(n_queries)
        self._spent += min(plain, screened)
        tree_building = 150_000 + n_rows * (4 * n_features + 8 * math.log2(n_rows))
        if self._may_try_tree and n_rows >= 8 * k and self._spent >= 2 * _PATIENCE * tree_building:  # it may be in vain
            self._try_tree(k, n_threads)
        if self._tree and (self.settled or n_queries * self._tree.query_nanoseconds < min(plain, screened)):
            return self._tree
        if screened * _PATIENCE >= plain or not self._may_screen:
            return self._plain
        self._lost_without_codes += max(0.0, plain - screened)
        coding = 250_000 + 2000 * n_features + n_rows * (25 + 1.5 * n_features)
        if not self._screened and self._lost_without_codes >= _PATIENCE * coding:
            self._screened = ScreenedIndex(self._formula, self._X, n_threads)
        return self._screened or self._plain

    def _costs(self, n_queries: int) -> tuple[float, float]:
        """Of one call of the plain search, and of the screened."""
        shape = self._X.shape
        screened = n_queries * ScreenedIndex.cost(*shape) + _SCREENING_A_CALL if self._may_screen else math.inf
        return (n_queries + _QUERIES_A_CALL) * BruteIndex.cost(*shape), screened

    def _try_tree(self, k: int, n_threads: int) -> None:
        """How well a tree prunes depends on the data's intrinsic dimension, so it is built and tried.

        Even one that prunes nothing may be worth keeping for a few queries at a time, since a call costs it so little.
        """
        X, brute, self._may_try_tree = self._X, ScreenedIndex if self._may_screen else BruteIndex, False
        tree = TreeIndex(self._formula, X, self._leaf_size, n_threads)
        cost = tree.measure(X[scattered(len(X), _TRIAL_QUERIES)], k + 1)
        self._tree = tree if cost < min(self._costs(1)) else None
        if cost < brute.cost(*X.shape):
            self.settled, self._screened = tree, None
