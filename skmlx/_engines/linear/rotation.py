"""Columns such as timestamps, which are too long or too nearly parallel for products in float64.

Centring or scaling them would change a penalised problem. But an L2 penalty is the same in any orthogonal basis, and
along the principal axes nothing is parallel.
"""

import functools

import numpy as np
from scipy import linalg, sparse

from skmlx._engines.linear.design import Design
from skmlx._engines.linear.remote_design import design_of
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import collect, each, gather, rows_at

_STIFF = 1e6  # an entry, at a cost of one, from which the penalty starts to drown in the loss's rounding
_WIDEST, _MOST_FILLED = 2000, 2**24
_SPARSEST, _WIDEST_SPARSE = 0.1, 200
_ROWS_PER_AXIS = 4
_SWAMPING = 1e3


def _largest_entry(design: Design) -> float:
    entries = design.X.data if design.is_sparse else design.X[:: 1 + design.n_rows // 16]
    return float(max(entries.max(initial=0), -entries.min(initial=0)))


def is_stiff(design: Design, largest_cost: float) -> bool:
    return max(collect(_largest_entry, design.pieces)) * largest_cost**0.5 > _STIFF


def _dominant_columns(squares: Array, most: int, factor: float) -> Array:
    """Up to `most` columns, each of which outweighs all the rest together by a factor."""
    order = np.argsort(-squares, kind="stable")
    rests = np.append(squares[order[:0:-1]].cumsum()[::-1], 0.0)
    return np.sort(order[: np.flatnonzero((squares[order] > factor * rests)[:most]).max(initial=-1) + 1])


def swamping_columns(squares: Array, n_rows: int) -> Array:
    """Those of a wide matrix beside which the others would lose digits."""
    return _dominant_columns(squares, min(n_rows, int(np.count_nonzero(squares))) // 2, _SWAMPING)


def columns_to_rotate(design: Design, weights: Array) -> Array:
    """All of them, if that is affordable. Text must stay sparse, or a fit of milliseconds would take minutes."""
    room = max(4 * design.n_entries, _MOST_FILLED) // design.n_rows
    widest = _WIDEST if _SPARSEST * design.n_rows * design.n_columns <= design.n_entries else _WIDEST_SPARSE
    if design.gram_order <= widest and design.n_columns <= room:
        return np.arange(design.n_columns)
    mean, squares = design.column_moments(each(np.expand_dims, weights, 1))
    squares = (squares + weights.sum() * mean**2)[:, 0]
    return _dominant_columns(squares, min(room, _WIDEST, (int(np.count_nonzero(squares)) + 1) // 2), 1.0)


def _principal_axes(block: Array, constant: float) -> Array:
    """Of the rows, with a constant beside them unless that is zero. The last row of the result holds intercepts."""
    axes = linalg.svd(np.c_[block, np.full((len(block), int(constant != 0)), constant)], full_matrices=False)[2].T
    return np.ascontiguousarray(np.vstack([axes[: block.shape[1]], constant * axes[-1]]))


def _turned(design: Design, columns: Array, centre: Array, axes: Array) -> Array:
    chosen = design if len(columns) == design.n_columns else design.take_columns(columns)
    return Design(chosen.dense_block(slice(None)) - centre, design.n_threads).scores(axes)


def _beside(rest: Design, turned: Array) -> object:
    return sparse.hstack([rest.X, turned], "csr") if rest.is_sparse else np.hstack([rest.X, turned])


class Rotation:
    """Some columns, replaced by their coordinates along axes that span their rows. Those come after the others.

    A penalised intercept is one more of the columns, so the new design needs none. A free one centres them.
    """

    def __init__(self, design: Design, columns: Array, weights: Array, intercept_scale: float) -> None:
        collect(Design.require_finite, design.pieces)
        self.columns, self._others = columns, np.delete(np.arange(design.n_columns), columns)
        self._n_threads, is_centred = design.n_threads, intercept_scale == np.inf
        self.counted = np.flatnonzero(gather(np.greater, weights, 0))
        sample = rows_at(design.X, self.counted[:: max(1, len(self.counted) // (_ROWS_PER_AXIS * (len(columns) + 1)))])
        block = Design(sample[:, columns], 1).dense_block(slice(None))
        self._centre = is_centred * block.mean(axis=0)
        self._constant = 0.0 if is_centred else intercept_scale
        self.axes = _principal_axes(block - self._centre, self._constant)
        self.turned = each(_turned, design.pieces, columns, self._centre, self.axes)
        self.rest = design.take_columns(self._others) if len(self._others) else None
        self.span = slice(len(self._others), len(self._others) + self.axes.shape[1])

    @functools.cached_property
    def lengths(self) -> Array:
        """The root mean square along each axis."""
        return np.linalg.norm(self.turned[self.counted] / len(self.counted) ** 0.5, axis=0)

    def design(self, factors: Array | float = 1.0) -> Design:
        """With the axes multiplied by `factors`."""
        turned = each(np.multiply, self.turned, factors)
        return design_of(turned if self.rest is None else each(_beside, self.rest.pieces, turned), self._n_threads)

    def apply(self, coef: Array) -> Array:
        """The inverse of `undo`, if the intercept is not free."""
        own = coef[np.append(self.columns, -1)]
        own[-1] /= self._constant**2 or 1.0
        return np.vstack([coef[self._others], self.axes.T @ own, np.zeros(coef.shape[1])])

    def undo(self, coef: Array, factors: Array | float = 1.0) -> Array:
        """The slopes and intercepts that give the same scores as `coef` does on `design(factors)`."""
        original = np.empty((len(self.columns) + len(self._others) + 1, coef.shape[1]))
        original[self._others] = coef[: self.span.start]
        original[np.append(self.columns, -1)] = (self.axes * factors) @ coef[self.span]
        original[-1] += coef[-1] - self._centre @ original[self.columns]
        return original
