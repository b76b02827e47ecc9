"""The least-squares gradient in twice the working precision, which iterative refinement needs near a solution."""

import functools
from typing import Any

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._math.rows import Rows, row_entry, row_span
from skmlx._runtime.jit import Array, inline, kernel

_SPLITTER = 2.0**27 + 1

Pair = tuple[Any, Any]  # arrays that stand for their exact sum


@inline
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and its rounding error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline
def _split(a: float) -> tuple[float, float]:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


@inline
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """`high + low + a * b` as a new pair, by Dekker's exact product."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    error = (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low
    high, carry = _two_sum(high, product)
    return high, low + (carry + error)


@kernel
def _accumulate(X: Rows, y: Array, weights: Array, coef: Array, high: Array, low: Array, start: int, stop: int) -> None:
    """Add the rows, and a one, times their weighted residuals to the pair `high + low` (n_columns + 1,)."""
    for row in range(start, stop):
        residual, remainder = _two_sum(y[row], -coef[-1])
        for position in row_span(X, row):
            column, value = row_entry(X, row, position)
            residual, remainder = _add_product(residual, remainder, -np.float64(value), coef[column])
        residual = weights[row] * (residual + remainder)
        for position in row_span(X, row):
            column, value = row_entry(X, row, position)
            high[column], low[column] = _add_product(high[column], low[column], np.float64(value), residual)
        high[-1], low[-1] = _add_product(high[-1], low[-1], 1.0, residual)


def add_pairs(a: Pair, b: Pair) -> Pair:
    high, carry = _two_sum(a[0], b[0])
    return high, a[1] + b[1] + carry


def residual_correlations(design: Design, targets: Array, target: int, weights: Array | None, coef: Array) -> Pair:
    """`[X, 1].T @ (weights * (y - [X, 1] @ coef))` for one column of the targets, without cancellation."""
    y = np.array(targets[:, target])
    arguments = design.rows, y, np.ones(len(y)) if weights is None else np.array(weights), np.array(coef)

    def task(start: int, stop: int) -> Pair:
        pair = np.zeros(len(coef)), np.zeros(len(coef))
        _accumulate(*arguments, *pair, start, stop)
        return pair

    return functools.reduce(add_pairs, design.over_rows(task, 8 * design.n_entries, len(coef)))
