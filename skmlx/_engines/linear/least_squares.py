"""Direct least squares and ridge. A problem keeps its statistics, so further penalties cost no pass over the data.

The normal equations serve wherever their condition shows them accurate. Otherwise the problem is reduced to a
root of full rank by stable steps, and the solution is refined against the data in twice the precision.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, optimize

from skmlx._engines.linear.design import Design, NonFiniteError
from skmlx._engines.linear.exact_gradient import add_pairs, residual_correlations
from skmlx._engines.linear.factors import Cholesky, RidgeOfRoot, Root, definite_cholesky, triangle_of, truncated_root
from skmlx._engines.linear.reductions import Shifted, Spectrum, Tridiagonal, reduced, repays_reducing
from skmlx._engines.linear.rotation import Rotation, swamping_columns
from skmlx._engines.linear.scatter import Scatter
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import merged, total

_EPSILON = float(np.finfo(float).eps)
# Bounds on the relative error that needs no refinement. Unpenalised coefficients are read as measurements.
_ACCEPTED_ERROR, _ACCEPTED_RIDGE_ERROR = 1e-11, 1e-8
_REDUCED_ERROR = 1e-9  # of a solve by the reduction that many ridges share
_REFINABLE_ERROR = 1e-6  # up to here, the Gram matrix is accurate enough to refine with
_FLOAT32_CONDITION = 1e3
_MOST_REFINEMENTS = 6
_SMALL, _LARGEST_DENSIFIED = 2**20, 2**24  # entries
_WIDEST_POSITIVE = 1000


def suits_direct_solve(design: Design, alphas: Array, positive: bool = False) -> bool:
    """Unconstrained dense problems always do, and sparse ones if factorising costs about what iterating would."""
    order, length = design.gram_order, max(design.n_rows, design.n_columns)
    if positive and not design.is_local:
        return True  # the alternative, coordinate descent, visits whole columns
    if positive and design.n_columns > _WIDEST_POSITIVE:
        return False
    if not design.is_sparse or order * length <= _SMALL:
        return True
    if design.n_columns > design.n_rows and not alphas.all():
        return False  # repeated rows would need the whole matrix dense
    cost = 15 * design.n_entries**2 / length + order**3 + 300 * order**2
    return order <= 200 or cost <= 2e9 + 1000 * design.n_entries * len(alphas)


def _accurate_scatter(design: Design, targets: Array, weights: Array | None, centre: bool) -> Scatter:
    """Float32 products take half the time, and serve a large float32 problem that is well conditioned."""

    def is_well_conditioned(scatter: Scatter) -> bool:
        matrix = (scatter if centre else scatter.about_zero()).matrix
        gram, squares = matrix[: design.n_columns, : design.n_columns], matrix.diagonal() / scatter.mass
        return squares.min() > 1e-20 and Cholesky(gram).condition() < _FLOAT32_CONDITION

    stride = design.n_rows // (20 * design.n_columns)
    if design.is_local and design.epsilon > _EPSILON and not design.is_sparse and design.n_entries > _SMALL:
        with contextlib.suppress(NonFiniteError):  # float64 may not overflow
            is_promising = stride < 10 or is_well_conditioned(
                design.take_rows(slice(0, None, stride)).scatter(rough=True)
            )
            if is_promising and is_well_conditioned(rough := design.scatter(weights, targets, rough=True)):
                return rough
    return design.scatter(weights, targets)


class LeastSquares:
    """Minimises `sum(weights * (targets - X @ w - b) ** 2) + alpha * |w|^2`; b is zero unless `centre`.

    `n_ridges` is how many alphas it can expect.
    """

    def __init__(self, design: Design, targets: Array, weights: Array | None, centre: bool, n_ridges: int = 1) -> None:
        self._n_ridges = n_ridges
        self.design, self.targets, self.weights, self.centre = design, targets, weights, centre
        self.is_wide = design.gram_order < design.n_columns
        self.may_be_dense = not design.is_sparse or design.n_rows * design.n_columns <= _LARGEST_DENSIFIED
        n_columns = design.n_columns
        if self.is_wide:
            with np.errstate(all="ignore"):
                moments = design.column_moments(np.ones((design.n_rows, 1)) if weights is None else weights[:, None])
            if not np.isfinite(moments[1]).all():
                raise NonFiniteError
            self.mass = design.n_rows if weights is None else weights.sum()
            mean, squares = np.append(moments[0], np.average(targets, axis=0, weights=weights)), moments[1][:, 0]
        else:
            scatter = _accurate_scatter(design, targets, weights, centre)
            self.mass, mean, squares = scatter.mass, scatter.mean, scatter.matrix.diagonal()[:n_columns]
        if ((squares < 1e-290) & (mean[:n_columns] != 0) & (np.abs(mean[:n_columns]) < 1e-150)).any():
            raise ValueError("X has a column of values too small to square. Rescale it.")
        self.mean, self.target_mean = np.split(mean if centre else 0 * mean, [n_columns])

        # The entries of X are rounded relative to their size, offset included: spread under that is not signal.
        sizes = np.sqrt(squares.clip(0) + self.mass * mean[:n_columns] ** 2)
        norms = np.sqrt(squares.clip(0)) if centre else sizes
        self.live = np.flatnonzero(norms > design.epsilon * sizes)
        self._sizes, self._norms = sizes[self.live], norms[self.live]
        self._noise = max(2 * design.epsilon, 16 * _EPSILON * np.sqrt(len(self.live)))
        self._gram_noise = self._noise * np.max(self._sizes / self._norms, initial=0)
        if self.is_wide:
            self._set_row_products(squares if centre else sizes**2)
        else:
            matrix = (scatter if centre else scatter.about_zero()).matrix[self.live]
            self._gram, self.cross = matrix[:, self.live], matrix[:, n_columns:]
        # What the latest solve found, if it had no penalty: the rank, and a small matrix with X's singular values.
        self.rank, self.reduced = 0, np.zeros((1, 1))

    def _set_row_products(self, squares: Array) -> None:
        """A huge column would round the others away. Unless X can be made dense instead, such columns stay out."""
        design, self.long_axes, self._rotation = self.design, np.empty((self.design.n_rows, 0)), None
        if not self.may_be_dense and len(columns := swamping_columns(squares, design.n_rows)):
            self._rotation = rotation = Rotation(design, columns, self.root_weights, np.inf if self.centre else 0.0)
            assert rotation.rest
            mean = self.centre * np.average(rotation.turned, axis=0, weights=self.weights)
            design, self.long_axes = rotation.rest, (rotation.turned - mean) * self.root_weights[:, None]
        self.row_products = design.row_products(self.weights, self.centre)

    def solve(self, alphas: Array, positive: bool = False) -> Array:
        """The coefficients, for one alpha per target."""
        solve = self._solve_positive if positive else self._solve_wide if self.is_wide else self._solve_tall
        if not len(self.live):
            return self.with_intercept(np.empty((0, len(alphas))), self.target_mean)
        if len(distinct := set(alphas.tolist())) == 1:
            return solve(distinct.pop(), np.arange(len(alphas)))
        coef = np.empty((self.design.n_columns + 1, len(alphas)))
        for alpha in sorted(distinct):
            chosen = np.flatnonzero(alphas == alpha)
            coef[:, chosen] = solve(alpha, chosen)
        return coef

    def gram(self) -> Array:
        """The smaller of the two Gram matrices of the centred, weighted data."""
        return self.row_products if self.is_wide else self._gram

    def with_intercept(self, slopes: Array, level: Array | float) -> Array:
        """Full coefficients from those of the live columns, for a model that gives `level` at the mean of X."""
        coef = np.zeros((self.design.n_columns + 1, slopes.shape[1]))
        coef[self.live] = slopes
        coef[-1] = level - self.mean @ coef[:-1]
        return coef

    def _may_be_rounding(self, condition: float) -> bool:
        """Whether the weakest direction of a Gram matrix is within reach of the rounding of X."""
        return 10 * condition * self._gram_noise**2 > 1

    @functools.cached_property
    def _system(self) -> Array:
        """The matrix that a ridge is added to."""
        if not (self.is_wide and self.centre):
            return self.gram()
        gram, roots = self.row_products, self.root_weights
        # Centring leaves one null direction, in which the targets have nothing either.
        return gram + np.outer(roots, roots) * (gram.trace() / self.mass / len(gram))

    @functools.cached_property
    def _reduction(self) -> Spectrum | Tridiagonal:
        return reduced(self._system)

    def _factorise(self, alpha: float) -> Any:
        if alpha and repays_reducing(len(self._system), self._n_ridges):
            shifted = Shifted(self._reduction, alpha)
            if _EPSILON * shifted.condition() <= _REDUCED_ERROR:
                return shifted
        return Cholesky(self._system, alpha)

    def _solve_tall(self, alpha: float, chosen: Array) -> Array:
        factors = self._factorise(alpha)
        condition = factors.condition()
        error = _EPSILON * condition
        if error > _REFINABLE_ERROR or (not alpha and self._may_be_rounding(condition)):
            return self._solve_root(alpha, chosen)
        if not alpha:
            self.rank, self.reduced = len(self.live), factors.root()
        coef = self.with_intercept(factors.solve(self.cross[:, chosen]), self.target_mean[chosen])
        return self._refine(coef, alpha, chosen, factors.solve, error)

    def _solve_wide(self, alpha: float, chosen: Array) -> Array:
        gram, roots = self._system, self.root_weights
        if not (alpha or gram.diagonal().all()):
            return self._solve_root(alpha, chosen)
        condition = (factors := self._factorise(alpha)).condition()
        if _EPSILON * condition > _ACCEPTED_RIDGE_ERROR or (not alpha and self._may_be_rounding(condition)):
            if self.may_be_dense:
                return self._solve_root(alpha, chosen)
            factors = factors if factors.succeeded else definite_cholesky(gram, alpha)
        if not alpha:
            self.rank, self.reduced = len(gram) - self.centre, factors.root()
            self.reduced -= np.outer(self.reduced @ roots, roots) * (self.centre / self.mass)
        duals, axes = factors.solve(self.centred_targets()[:, chosen]), self.long_axes
        if self._rotation:  # Woodbury's identity brings them back in
            solved = factors.solve(axes)
            along = Cholesky(axes.T @ solved, 1.0).solve(axes.T @ duals)
            duals -= solved @ along
        sums = self.design.correlate(roots[:, None] * duals)
        slopes = sums[:-1] - np.outer(self.mean, sums[-1])
        if self._rotation:
            slopes[self._rotation.columns] = self._rotation.axes[:-1] @ along
        return self.with_intercept(slopes[self.live], self.target_mean[chosen])

    def _solve_root(self, alpha: float, chosen: Array) -> Array:
        self.rank, self.reduced = len(self.root.matrix), self.root.matrix
        if not self.rank:
            return self.with_intercept(np.zeros((len(self.live), len(chosen))), self.target_mean[chosen])
        solver = RidgeOfRoot(self.root, alpha)
        coef = self.with_intercept(solver.fit(self.root.targets[:, chosen]), self.target_mean[chosen])
        return self._refine(coef, alpha, chosen, solver.solve, self.root.error)

    def _solve_positive(self, alpha: float, chosen: Array) -> Array:
        n_live = len(self.live)
        matrix = np.vstack([self.root.matrix, np.sqrt(alpha) * np.eye(n_live if alpha else 1, n_live)]) / self._norms
        targets = np.pad(self.root.targets[:, chosen], [(0, len(matrix) - len(self.root.matrix)), (0, 0)])
        slopes = np.transpose([optimize.nnls(matrix, y, maxiter=30 * n_live)[0] / self._norms for y in targets.T])
        return self.with_intercept(slopes, self.target_mean[chosen])

    def _refine(self, coef: Array, alpha: float, chosen: Array, solve: Callable[[Array], Array], error: float) -> Array:
        if error <= (_ACCEPTED_RIDGE_ERROR if alpha or self.design.epsilon > _EPSILON else _ACCEPTED_ERROR):
            return coef
        for column, target in zip(coef.T, chosen, strict=True):
            previous = np.inf
            for _ in range(_MOST_REFINEMENTS):
                arguments = self.design.pieces, self.targets, target, self.weights, column
                sums = np.add(*merged(add_pairs, residual_correlations, *arguments))
                descent = (sums[:-1] - self.mean * sums[-1] - alpha * column[:-1])[self.live, None]
                step = self.with_intercept(solve(descent), self.centre * sums[-1] / self.mass)[:, 0]
                length = float(np.linalg.norm(self._norms * step[self.live]))
                if not length < previous:
                    break
                column += step
                if min(error, 1.0) * length <= _EPSILON * np.linalg.norm(self._norms * column[self.live]):
                    break
                previous = length
        return coef

    @functools.cached_property
    def root_weights(self) -> Array:
        return np.ones(self.design.n_rows) if self.weights is None else np.sqrt(self.weights)

    def centred_rows(self, rows: slice = slice(None)) -> Array:
        return (self.design.dense_block(rows) - self.mean)[:, self.live] * self.root_weights[rows, None]

    def centred_targets(self, rows: slice = slice(None)) -> Array:
        return (self.targets[rows] - self.target_mean) * self.root_weights[rows, None]

    @functools.cached_property
    def root(self) -> Root:
        """The problem in the live columns, at its numerical rank."""
        if self.is_wide:
            return truncated_root(self.centred_rows(), self.centred_targets(), self._sizes, self._noise)
        return self._root_from_gram() or self._root_from_rows()

    def _root_from_gram(self) -> Root | None:
        """None unless every direction is either well resolved by the Gram matrix, or proved null by the data."""
        norms = self._norms[:, None]
        squares, vectors = linalg.eigh(self._gram / norms / norms.T, driver="evd", check_finite=False)
        resolved = squares * _REFINABLE_ERROR > _EPSILON * squares[-1]
        lengths = np.sqrt(squares[resolved, None])
        whitening = vectors[:, resolved].T / lengths / norms.T
        if not resolved.all():
            doubtful = vectors[:, ~resolved] / norms
            image_squares, sums = total(_probe, self.design.pieces, self.weights, self.with_intercept(doubtful, 0.0))
            explained = whitening @ (sums[:-1] - np.outer(self.mean, sums[-1]))[self.live]
            left_over = image_squares - np.square(explained).sum(axis=0)
            if (left_over > np.square(self._noise * self._sizes[:, None] * doubtful).sum(axis=0)).any():
                return None
        error = _EPSILON * squares[-1] / squares[resolved][0]
        root = Root(lengths * vectors[:, resolved].T * norms.T, whitening @ self.cross, error)
        if lengths[0] > self._gram_noise:
            return root
        return truncated_root(root.matrix, root.targets, self._sizes, self._noise)._replace(error=error)

    def _root_from_rows(self) -> Root:
        n_live, rows = len(self.live), (self.design.pieces, self.targets, self.weights)
        stacked = merged(_stacked_triangle, _triangles, *rows, self.live, self.mean, self.target_mean)
        triangle = triangle_of(stacked)[1:, 1:] if self.centre else triangle_of(stacked[:, 1:])
        return truncated_root(triangle[:n_live, :n_live], triangle[:n_live, n_live:], self._sizes, self._noise)


def _probe(design: Design, weights: Array | None, coef: Array) -> tuple[Array, Array]:
    """The weighted squares of these coefficients' scores, and the scores' weighted correlations with X."""
    scores = design.scores(coef)
    weighted = scores if weights is None else scores * weights[:, None]
    return (scores * weighted).sum(axis=0), design.correlate(weighted)


def _stacked_triangle(upper: Array, lower: Array) -> Array:
    return triangle_of(np.vstack([upper, lower]))


def _triangles(design: Design, targets: Array, weights: Array | None, live: Array, mean: Array, level: Array) -> Array:
    """A few stacked triangles with the Gram matrix of the weighted `[1, X - mean, targets - level]`."""
    height = max(2048, 4 * (len(live) + targets.shape[1]))

    def task(start: int, stop: int) -> Array:
        triangle = np.empty((0, 1 + len(live) + targets.shape[1]))
        for first in range(start, stop, height):
            rows = slice(first, min(first + height, stop))
            centred = (design.dense_block(rows) - mean)[:, live]
            # The intercept's column absorbs the rounding of the means.
            block = np.column_stack([np.ones(len(centred)), centred, targets[rows] - level])
            if weights is not None:
                block *= np.sqrt(weights[rows, None])
            triangle = _stacked_triangle(triangle, block)
        return triangle

    return np.vstack(design.over_rows(task, design.n_rows * len(live) ** 2 / 8, 16 * len(live) ** 2))
