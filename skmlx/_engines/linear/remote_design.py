"""`Design`, for rows on a cluster. Whatever has an entry for each row is `Remote`, both as argument and as result."""

from typing import Any

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._engines.linear.origin import typical_row
from skmlx._math.origin import sample_stride
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import Remote, collect, each, rows_at, total


def typical_row_of(X: Any) -> Array:
    """`typical_row`, from the same rows wherever they are."""
    return typical_row(rows_at(X, np.arange(0, len(X), sample_stride(len(X)))) if type(X) is Remote else X)


def design_of(X: Any, n_threads: int) -> Design:
    return RemoteDesign(X) if type(X) is Remote else Design(X, n_threads)


def weighted_mean(values: Any, weights: Any) -> Array:
    """Of the rows of a dense matrix."""

    def sums(values: Array, weights: Array | None) -> tuple[Array, float]:
        if weights is None:
            return values.sum(axis=0), len(values)
        return (values * weights[:, None]).sum(axis=0), weights.sum()

    return np.divide(*total(sums, values, weights))


class RemoteDesign(Design):
    """Each piece has a `Design` of its own. All take their sums about one origin, so that the sums simply add."""

    is_local = False

    def __init__(self, X: Remote) -> None:
        self.X, self.n_threads, self._pieces = X, 1, each(Design, X, 1)
        facts = collect(lambda own: (own.X.shape, own.is_sparse, own.n_entries, own.epsilon), self._pieces)
        shapes, (self.is_sparse, *_), n_entries, epsilons = zip(*facts, strict=True)
        self.n_rows, self.n_columns = sum(shape[0] for shape in shapes), shapes[0][1]
        self.n_entries, self.epsilon = sum(n_entries), max(epsilons)

    @property
    def pieces(self) -> Remote:
        return self._pieces

    def take_rows(self, rows: Any) -> Design:
        """`rows` has each piece's own numbers, and leaves out the pieces that have none."""
        if isinstance(rows, slice) and rows == slice(None):
            return self
        return RemoteDesign(each(lambda own, rows: own.take_rows(rows).X, self._pieces, rows))

    def take_columns(self, columns: Array) -> Design:
        return RemoteDesign(each(lambda own: own.take_columns(columns).X, self._pieces))

    def correlate(self, values: Any) -> Array:
        return total(Design.correlate, self._pieces, values)

    _typical_row = staticmethod(typical_row_of)

    def _deviation_sums(self, origin: Array, weights: Any) -> tuple[Array, Array]:
        return total(Design._deviation_sums, self._pieces, origin, weights)

    def _products_about(self, origin: Array, weights: Any, targets: Any) -> Array:
        return total(Design._products_about, self._pieces, origin, weights, targets)
