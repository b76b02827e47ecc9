"""The design matrix, as the statistics that solvers ask of it.

Solvers see X only through this class. Whatever the type, order or sparsity of X, results are float64, X is not
copied, and sums run over fixed runs of rows, so that the number of threads changes nothing.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from skmlx._engines.linear import products
from skmlx._engines.linear.origin import typical_row
from skmlx._engines.linear.scatter import Scatter, dense_products, shifted_sparse, sparse_gram
from skmlx._engines.thin.product import add_product
from skmlx._math.rows import Rows, as_rows
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import run_chunks, single_threaded_blas

T = TypeVar("T")

_MOST_TASKS = 16
_LEAST_TASK = 2**18  # multiplications: less is not worth waking a thread for
_BLOCK_ENTRIES = 2**16  # a block is read twice, the second time from the cache


class NonFiniteError(ValueError):
    """The data holds NaN or infinity, or its products overflow."""


class Design:
    is_local = True
    _typical_row = staticmethod(typical_row)

    def __init__(self, X: Any, n_threads: int) -> None:
        self.X, self.n_threads = X, n_threads
        self.n_rows, self.n_columns = X.shape
        self.is_sparse = sparse.issparse(X)
        self.n_entries = X.nnz if self.is_sparse else X.size
        self.epsilon = float(np.finfo(X.dtype).eps)
        self._sparse_squares: Design | None = None

    @property
    def pieces(self) -> Any:
        """What to pass to `each` or `total`, for a function that needs the rows themselves."""
        return self

    @property
    def gram_order(self) -> int:
        """The size of the smaller Gram matrix. That of the rows needs them all in one place."""
        return min(self.n_rows, self.n_columns) if self.is_local else self.n_columns

    @functools.cached_property
    def rows(self) -> Rows:
        """X for kernels that visit single rows. A copy, unless X is in C order or CSR."""
        if self.is_sparse or self.X.flags.c_contiguous:
            return as_rows(self.X)
        copy = np.empty(self.X.shape, self.X.dtype)
        self.over_blocks(lambda rows: np.copyto(copy[rows], self.X[rows]))
        return as_rows(copy)

    @functools.cached_property
    def transposed(self) -> "Design":
        return Design(self.X.T.tocsr() if self.is_sparse else self.X.T, self.n_threads)

    def take_rows(self, rows: Array | slice) -> "Design":
        if not isinstance(rows, slice) and len(rows) and (np.diff(rows) == 1).all() and rows[0] >= 0:
            rows = slice(rows[0], rows[-1] + 1)  # a view
        if isinstance(rows, slice):
            return self if rows == slice(None) else Design(self.X[rows], self.n_threads)
        is_by_column = not self.is_sparse and self.X.flags.f_contiguous
        return Design(self.X.T.take(rows, axis=1).T if is_by_column else self.X[rows], self.n_threads)

    def take_columns(self, columns: Array) -> "Design":
        if self.is_sparse:
            return Design(self.transposed.X[columns].T, self.n_threads)
        if self.X.strides[0] < self.X.strides[1]:
            return Design(self.X.T[columns].T, self.n_threads)
        taken = np.empty((self.n_rows, len(columns)), self.X.dtype)
        self.over_rows(lambda a, b: np.take(self.X[a:b], columns, 1, taken[a:b], "clip"), 8 * taken.size)
        return Design(taken, self.n_threads)

    def dense_block(self, rows: slice) -> Array:
        block = self.X[rows]
        return (block.toarray() if self.is_sparse else block).astype(np.float64, copy=False)

    def over_rows(self, task: Callable[[int, int], T], work: float, result_size: int = 1) -> list[T]:
        """`task(start, stop)` for runs of rows: few enough that each outweighs its dispatch and its result."""
        worthwhile = min(work / max(_LEAST_TASK, 4 * result_size), 2**26 / result_size, _MOST_TASKS)
        if worthwhile < 2:
            return [task(0, self.n_rows)]
        with single_threaded_blas():
            return run_chunks(task, self.n_rows, -(-self.n_rows // 2 ** int(np.log2(worthwhile))), self.n_threads)

    def over_blocks(self, task: Callable[[slice], T], width: int = 1) -> list[T]:
        """`task(rows)` for blocks that fit the cache, each of which is multiplied by `width` columns."""
        runs = self.over_rows(lambda a, b: [task(rows) for rows in self._blocks(a, b, width)], self.n_entries * width)
        return [result for run in runs for result in run]

    def _blocks(self, start: int, stop: int, width: int) -> list[slice]:
        fewest = 16 if width == 1 and self._uses_kernels(width) else 256
        height = max(fewest, _BLOCK_ENTRIES // (self.n_entries // self.n_rows + width))
        return [slice(first, min(first + height, stop)) for first in range(start, stop, height)]

    def _uses_kernels(self, width: int) -> bool:
        return self.is_sparse or (width == 1 and self.X.flags.c_contiguous)

    def _stretches(self, start: int, stop: int, width: int) -> list[slice]:
        """For a product that reads the rows once. Kernels need no blocks, which may have to be converted."""
        return [slice(start, stop)] if self._uses_kernels(width) else self._blocks(start, stop, width)

    def _multiplier(self, rows: slice, width: int) -> "_ByBlocks | _ByKernels":
        return _ByKernels(self.rows, rows.start) if self._uses_kernels(width) else _ByBlocks(self.dense_block(rows))

    def require_finite(self) -> None:
        if not np.isfinite(self.row_squares).all():
            raise NonFiniteError

    @functools.cached_property
    def row_squares(self) -> Array:
        out = np.empty(self.n_rows)
        self.over_rows(functools.partial(products.row_squares, self.rows, out), self.n_entries)
        return out

    def scores(self, coef: Array) -> Array:
        """`[X, 1] @ coef`"""
        coef, width = np.ascontiguousarray(coef), coef.shape[1]
        out = np.empty((self.n_rows, width))

        def task(start: int, stop: int) -> None:
            for rows in self._stretches(start, stop, width):
                self._multiplier(rows, width).forward(coef, out[rows])

        self.over_rows(task, self.n_entries * width)
        return out

    def correlate(self, values: Array) -> Array:
        """`[X, 1].T @ values`"""
        values, width = np.ascontiguousarray(values), values.shape[1]
        if self.is_sparse and self.X.format == "csc":
            return np.vstack([self.transposed.scores(np.vstack([values, np.zeros(width)])), values.sum(axis=0)])

        def task(start: int, stop: int) -> Array:
            total = np.zeros((self.n_columns + 1, width))
            for rows in self._stretches(start, stop, width):
                self._multiplier(rows, width).backward(values[rows], total)
            return total

        total = add_up(self.over_rows(task, self.n_entries * width, self.n_columns * width))
        total[-1] = values.sum(axis=0)
        return total

    def sweep(self, coef: Array, respond: Callable[[Array, int, Array], float]) -> tuple[float, Array]:
        """`scores` and then `correlate`, in one pass over X.

        `respond(scores, first_row, sums)` replaces a block's scores with the values to correlate, adds those up
        into `sums` and returns a number. The results are the total of those numbers, and the correlations.
        """
        width = coef.shape[1]

        def task(start: int, stop: int) -> tuple[float, Array]:
            value, total = 0.0, np.zeros(coef.shape)
            for rows in self._blocks(start, stop, width):
                block, scores = self._multiplier(rows, width), np.empty((rows.stop - rows.start, width))
                block.forward(coef, scores)
                value += respond(scores, rows.start, total[-1])
                block.backward(scores, total)
            return value, total

        work = self.n_entries * (width if self._uses_kernels(width) else 0.75 + width / 4) + 8 * self.n_rows * width
        values, totals = zip(*self.over_rows(task, work, coef.size), strict=True)
        return sum(values), add_up(totals)

    def column_moments(self, weights: Array) -> tuple[Array, Array]:
        """Each column's weighted mean, and its weighted sum of squares about that, for weights (n_rows, k)."""
        sums, squares = self._deviation_sums(origin := self.origin, weights)
        mass = np.maximum(sums[-1], np.finfo(float).tiny)
        mean = sums[:-1] / mass
        return mean, np.maximum(squares - mass * (mean - origin[:, None]) ** 2, 0.0)

    @functools.cached_property
    def origin(self) -> Array:
        return self._typical_row(self.X)

    def _deviation_sums(self, origin: Array, weights: Array) -> tuple[Array, Array]:
        """`correlate`, and the same for the squares of X less an origin, which must be that of any earlier call."""
        if self.is_sparse:
            squared = self._sparse_squares or Design(shifted_sparse(self.X, origin).power(2), self.n_threads)
            self._sparse_squares = squared
            return self.correlate(weights), squared.correlate(weights)[:-1]

        def task(start: int, stop: int) -> Array:
            blocks = self._blocks(start, stop, weights.shape[1])
            with np.errstate(all="ignore"):  # callers test for what is not finite
                return add_up(np.square(self.X[rows] - origin).T @ weights[rows] for rows in blocks)

        return self.correlate(weights), add_up(self.over_rows(task, self.n_entries))

    def scatter(self, weights: Array | None = None, targets: Array | None = None, rough: bool = False) -> Scatter:
        """The scatter of the columns of X, followed by those of `targets` (n_rows, k).

        If `rough`, each block's products are only float32's.
        """
        origin = self.origin if targets is None else np.concatenate([self.origin, self._typical_row(targets)])
        with np.errstate(all="ignore"):
            origin = origin.astype(np.float32 if rough else float)
            found = Scatter.about(origin, self._products_about(origin, weights, targets))
            # The rows that set the origin may be unlike those that carry the weight, and the centring then cancels.
            if (astray := found.mass * (found.mean - origin) ** 2 > 1e3 * found.matrix.diagonal()).any():
                origin = np.where(astray, found.mean, origin)
                found = Scatter.about(origin, self._products_about(origin, weights, targets))
        if not np.isfinite(found.matrix.diagonal()).all():
            raise NonFiniteError
        return found

    def _products_about(self, origin: Array, weights: Array | None, targets: Array | None) -> Array:
        extra = np.ones((self.n_rows, len(origin) - self.n_columns + 1), origin.dtype)
        if targets is not None:
            np.subtract(targets, origin[self.n_columns :], out=extra[:, :-1])
        size, work = (len(origin) + 1) ** 2, self.n_entries**2 / self.n_rows / 8
        if not self.is_sparse:
            task = np.errstate(all="ignore")(
                functools.partial(dense_products, self.X, extra, origin[: self.n_columns], weights)
            )
            return add_up(self.over_rows(task, work + self.n_entries, 16 * size))
        shifted = Design(shifted_sparse(self.X, origin[: self.n_columns]), self.n_threads)
        weights = np.ones(self.n_rows) if weights is None else np.array(weights)
        gram = add_up(self.over_rows(functools.partial(sparse_gram, shifted.X, weights), 8 * work, size))
        cross = shifted.correlate(weighted := extra * weights[:, None])[:-1]
        return np.block([[gram, cross], [cross.T, extra.T @ weighted]])

    def row_products(self, weights: Array | None, centre: bool) -> Array:
        """The Gram matrix of the rows, each centred and then multiplied by the root of its weight."""
        origin = self.origin if centre else np.zeros(self.n_columns)
        if self.is_sparse:
            columns = Design(shifted_sparse(self.X, origin).T.tocsr(), self.n_threads)
            task = functools.partial(sparse_gram, columns.X, np.ones(self.n_columns))
        else:
            columns = self.transposed
            task = np.errstate(all="ignore")(functools.partial(self._dense_row_products, origin))
        gram = add_up(columns.over_rows(task, self.n_entries**2 / self.n_columns / 8, 16 * self.n_rows**2))
        if not np.isfinite(gram.diagonal()).all():
            raise NonFiniteError
        if centre:
            gram -= np.average(gram, axis=0, weights=weights)
            gram -= np.average(gram, axis=1, weights=weights)[:, None]
        return gram if weights is None else gram * np.outer(np.sqrt(weights), np.sqrt(weights))

    def _dense_row_products(self, origin: Array, start: int, stop: int) -> Array:
        step, gram = max(256, 4 * self.n_rows), np.zeros((self.n_rows, self.n_rows))
        for first in range(start, stop, step):
            columns = slice(first, min(first + step, stop))
            block = self.X[:, columns] - origin[columns]
            gram += block @ block.T
        return gram


class _ByBlocks:
    def __init__(self, block: Array) -> None:
        self._block = block

    def forward(self, coef: Array, out: Array) -> None:
        out[:] = coef[-1]
        add_product(self._block, np.ascontiguousarray(coef[:-1]), out)

    def backward(self, values: Array, total: Array) -> None:
        add_product(self._block.T, values, total[:-1])


class _ByKernels:
    def __init__(self, X: Rows, start: int) -> None:
        self._X, self._start = X, start

    def forward(self, coef: Array, out: Array) -> None:
        if coef.shape[1] == 1:
            products.times_vector(self._X, self._start, coef.ravel(), out.ravel())
        else:
            products.times_matrix(self._X, self._start, np.ascontiguousarray(coef), out)

    def backward(self, values: Array, total: Array) -> None:
        if values.shape[1] == 1:
            products.add_weighted_rows(self._X, self._start, values.ravel(), total.ravel())
        else:
            products.add_outer_products(self._X, self._start, values, total)


def add_up(parts: Iterable[Array]) -> Array:
    """The sum, in order, written over the first part."""
    return functools.reduce(operator.iadd, parts)
