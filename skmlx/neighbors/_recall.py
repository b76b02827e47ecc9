"""Neighbours that one candidate of a search has found, for those that ask for no more of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skmlx._base.sharing import has_room_for
from skmlx._runtime.jit import Array


class Recall:
    """Ties go to the lowest row, so the k nearest are the first k of any longer list."""

    def __init__(self) -> None:
        self.batch_size: int | None = None  # the first user's, so that all ask about the same batches
        self._known: dict[Any, tuple[list[Array], Array, Array]] = {}
        self._n_bytes = 0

    def nearest(self, queries: Any, k: int, find: Callable[[], tuple[Array, Array]]) -> tuple[Array, Array]:
        """Queries are matched by their values, since a scorer may write to its rows between predictions."""
        if not (sparse.issparse(queries) or isinstance(queries, np.ndarray)):
            return find()
        parts = [queries.data, queries.indices, queries.indptr] if sparse.issparse(queries) else [queries]
        key = queries.shape, parts[0][:1].tobytes(), parts[0][-1:].tobytes(), len(parts)
        known = self._known.get(key)
        if known is None or known[1].shape[1] < k or not all(map(np.array_equal, known[0], parts)):
            distances, rows = find()
            n_bytes = self._n_bytes + sum(array.nbytes for array in (*parts, distances, rows))
            if not has_room_for(n_bytes):
                return distances, rows
            known = self._known[key] = [part.copy() for part in parts], distances, rows
            self._n_bytes = n_bytes
        return known[1][:, :k], known[2][:, :k]
