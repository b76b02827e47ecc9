"""Paths of elastic-net penalties, and their errors on held-out rows."""

import functools
import operator
from collections.abc import Iterable

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._engines.linear.lasso import GramLasso, LassoProblem, Outcome, Settings, WorkingSetLasso
from skmlx._engines.linear.scatter import Scatter
from skmlx._math.penalties import elastic_net
from skmlx._runtime.jit import Array

Folds = list[tuple[Array, Array]]


def follow_path(
    problem: LassoProblem, alphas: Array, l1_ratio: float, settings: Settings
) -> tuple[Array, list[Outcome]]:
    """The coefficients (n_columns + 1, n_alphas), each started from the one before."""
    coefs, outcomes = np.empty((len(alphas), len(problem.w) + 1)), []
    for coef, alpha in zip(coefs, alphas.tolist(), strict=True):
        outcomes.append(problem.solve(elastic_net(alpha, l1_ratio), settings))
        coef[:-1], coef[-1] = problem.w, problem.intercept()
    return coefs.T, outcomes


class CrossValidation:
    """The problems of some folds. With Gram matrices, folds that partition the rows take one pass over X in all."""

    def __init__(
        self, design: Design, y: Array, weights: Array | None, centre: bool, folds: Folds, use_gram: bool
    ) -> None:
        self._design, self._y, self._weights, self._centre, self._folds = design, y, weights, centre, folds
        self._held_out = [self._scatter(test) for _, test in folds] if use_gram else None
        self._is_partition = _covers(design.n_rows, *(test for _, test in folds)) and all(
            _covers(design.n_rows, *fold) for fold in folds
        )

    def _subset(self, rows: Array) -> tuple[Design, Array, Array | None]:
        weights = None if self._weights is None else self._weights[rows]
        if not len(rows) or (weights is not None and not weights.any()):
            raise ValueError("A cross-validation fold has no rows, or only rows of zero weight.")
        return self._design.take_rows(rows), self._y[rows], weights

    def _scatter(self, rows: Array) -> Scatter:
        design, y, weights = self._subset(rows)
        return design.scatter(weights, y[:, None])

    def _from_scatters(self, scatters: Iterable[Scatter]) -> GramLasso:
        n_columns = self._design.n_columns
        return GramLasso(functools.reduce(operator.add, scatters), n_columns, n_columns, self._centre)

    def whole_problem(self) -> LassoProblem:
        if self._held_out is None:
            return WorkingSetLasso(self._design, self._y, self._weights, self._centre)
        if self._is_partition:
            return self._from_scatters(self._held_out)
        return self._from_scatters([self._design.scatter(self._weights, self._y[:, None])])

    def _training_problem(self, fold: int) -> LassoProblem:
        if self._held_out is None:
            return WorkingSetLasso(*self._subset(self._folds[fold][0]), self._centre)
        if self._is_partition:
            return self._from_scatters(self._held_out[:fold] + self._held_out[fold + 1 :])
        return self._from_scatters([self._scatter(self._folds[fold][0])])

    def errors(self, fold: int, alphas: Array, l1_ratio: float, settings: Settings) -> tuple[Array, list[Outcome]]:
        """The mean squared errors along a path, on the rows that a fold holds out."""
        coefs, outcomes = follow_path(self._training_problem(fold), alphas, l1_ratio, settings)
        # An alpha that moved nothing ties exactly with the one before, so that rounding cannot choose between them.
        moved = np.maximum.accumulate([index * (outcome.epochs > 0) for index, outcome in enumerate(outcomes)])
        return self._held_out_errors(fold, coefs)[moved], outcomes

    def _held_out_errors(self, fold: int, coefs: Array) -> Array:
        if self._held_out is not None:
            held_out, signed = self._held_out[fold], np.vstack([coefs[:-1], np.full(coefs.shape[1], -1.0)])
            spread = np.einsum("ij,ij->j", signed, held_out.matrix @ signed).clip(0) / held_out.mass
            return spread + (held_out.mean @ signed + coefs[-1]) ** 2
        design, y, weights = self._subset(self._folds[fold][1])
        if not design.is_sparse:
            used = np.union1d(np.flatnonzero(coefs[:-1].any(axis=1)), [0])
            design, coefs = design.take_columns(used), coefs[np.append(used, -1)]
        return np.average((design.scores(coefs) - y[:, None]) ** 2, axis=0, weights=weights)


def _covers(n_rows: int, *parts: Array) -> bool:
    """Whether every row is in exactly one of the parts."""
    return sum(map(len, parts)) == n_rows and bool(np.bincount(np.concatenate(parts), minlength=n_rows).all())
