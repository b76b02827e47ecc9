"""`Centred`, for rows on a cluster."""

from typing import Any

import numpy as np

from skmlx._engines.spectra.operator import Centred
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import ByPiece, Remote, collect, each, gather, is_sparse, total


class RemoteCentred(Centred):
    """A product with a row for each row of X stays beside it, unless X is wide: the solvers need the short side."""

    def __init__(self, X: Remote, mean: Array, total_variance: float, n_threads: int) -> None:
        self.shape, self.n_threads, self._is_wide = X.shape, n_threads, X.shape[0] < X.shape[1]
        self.dtype = np.dtype(np.float64) if is_sparse(X) else X.dtype
        self._pieces = each(Centred, X, mean, total_variance, n_threads)
        self._ends = np.cumsum(collect(lambda piece: piece.shape[0], X))

    def times(self, B: Array) -> Any:
        return (gather if self._is_wide else each)(Centred.times, self._pieces, B)

    def transpose_times(self, B: Any) -> Array:
        parts = ByPiece(np.split(B, self._ends[:-1])) if self._is_wide else B
        return total(Centred.transpose_times, self._pieces, parts)
