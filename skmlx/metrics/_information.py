"""Entropy and its relatives. All are in nats, unless `base` says otherwise: 2 gives bits."""

import math
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse, special

from skmlx._base.inputs import check_matrix
from skmlx._engines.scoring.logarithms import expected_log
from skmlx._runtime.jit import Array
from skmlx.metrics._labels import Labels, code_pairs, read_groups
from skmlx.metrics._options import refuse_option


def entropy(p: Any, *, base: float | None = None) -> Any:
    """`-sum(p * log(p))`, for probabilities or counts along the last axis, which are scaled to sum to 1.

    The result is in nats, or in bits with `base=2`.
    """
    p = _distribution(p, "p")
    return _in_base(0 - expected_log(p, p), base)


def cross_entropy(p: Any, q: Any, *, base: float | None = None) -> Any:
    """`-sum(p * log(q))`, for probabilities or counts along the last axis; infinite if only q rules one out.

    `base` is as in `entropy`.
    """
    return _in_base(0 - expected_log(*_distributions(p, q)), base)


def kl_divergence(p: Any, q: Any, *, base: float | None = None) -> Any:
    """`sum(p * log(p / q))`, for probabilities or counts along the last axis; infinite if only q rules one out.

    `base` is as in `entropy`.
    """
    p, q = _distributions(p, q)
    with np.errstate(all="ignore"):  # the ratio overflows only where p is too small to count
        ratios = np.divide(q, p, out=q if q.shape == p.shape else None)
    return _in_base(np.maximum(0 - expected_log(p, ratios), 0), base)


def conditional_entropy(x: Any, y: Any = None, *, base: float | None = None) -> float:
    """H(x | y): the uncertainty about x that is left once y is known.

    Pass two vectors of labels, or one table of joint counts or probabilities with a row for each value of x.
    `base` is as in `entropy`.
    """
    joint, _, of_y = _joint_distribution(x, y)
    return _in_base(max(0.0, -special.rel_entr(joint, of_y).sum()), base)


def mutual_information(x: Any, y: Any = None, *, base: float | None = None) -> float:
    """I(x; y) = H(x) - H(x | y): what either tells about the other.

    Pass two vectors of labels, or one table of joint counts or probabilities. `base` is as in `entropy`.
    """
    joint, of_x, of_y = _joint_distribution(x, y)
    return _in_base(max(0.0, (joint * (np.log(joint / of_x) - np.log(of_y))).sum()), base)


def _in_base(nats: Any, base: float | None) -> Any:
    if base is not None:
        if not isinstance(base, Real) or not 0 < base < math.inf or base == 1:
            refuse_option("base", base, "a positive number other than 1, or None")
        nats = nats / math.log(base)
    return nats if np.ndim(nats) else float(nats)


def _distribution(counts: Any, name: str) -> Array:
    if nw.dependencies.is_polars_dataframe(counts) and counts.columns[1:] in (["count"], ["proportion"]):
        raise ValueError(f"{name} is a table of labels and their counts. Pass its column {counts.columns[1]!r}.")
    try:
        counts = np.asarray(counts, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold probabilities or counts, not labels: {error}") from error
    if not counts.ndim or not counts.size or not 0 <= counts.min() <= (largest := counts.max()) < np.inf:
        raise ValueError(f"{name} must be an array of probabilities or counts, finite and not negative.")
    counts = counts[:, 0] if counts.shape[1:] == (1,) else counts
    counts = counts * 2.0**-40 if largest > 1e290 else counts  # so that their sum is finite
    totals = counts.sum(axis=-1, keepdims=True)
    if not totals.all():
        raise ValueError(f"{name} sums to zero, so it is not a distribution.")
    return counts / totals


def _distributions(p: Any, q: Any) -> tuple[Array, Array]:
    if nw.dependencies.is_pandas_series(p) and nw.dependencies.is_pandas_series(q) and not p.index.equals(q.index):
        if set(p.index) != set(q.index):
            raise ValueError("p and q have different labels. Use `p.align(q, fill_value=0)`, or pass their values.")
        q = q.reindex(p.index)  # `value_counts` puts each in its own order
    p, q = _distribution(p, "p"), _distribution(q, "q")
    if p.shape[-1] != q.shape[-1]:
        raise ValueError(f"p has {p.shape[-1]} outcomes, but q has {q.shape[-1]}.")
    return p, q


def _joint_distribution(x: Any, y: Any) -> tuple[Array, Array, Array]:
    """For each pair of values that occurs: its probability, that of its x, and that of its y."""
    if y is None:
        if np.ndim(x) != 2:
            raise ValueError("Pass two vectors of labels, or one two-dimensional table of joint counts.")
        table = sparse.coo_array(check_matrix(x, accept_sparse=("csr",), name="x"))
        occurs = table.data != 0
        rows, columns, counts = table.row[occurs], table.col[occurs], table.data[occurs]
        counts = _distribution(counts if len(counts) else [0], "The table")
    else:
        first, second = read_groups(x, "x"), read_groups(y, "y")
        if not isinstance(first, Labels) or not isinstance(second, Labels):
            raise ValueError("x and y must be vectors of discrete labels. Put continuous values into bins first.")
        if len(first.codes) != len(second.codes):
            raise ValueError(f"x has {len(first.codes)} labels, but y has {len(second.codes)}.")
        rows, columns, counts = code_pairs(first, second, None)
        if len(counts) == len(first.codes):  # not yet merged
            cells, counts = np.unique(rows * len(second.levels) + columns, return_counts=True)
            rows, columns = np.divmod(cells, len(second.levels))
    total = counts.sum()
    return counts / total, np.bincount(rows, counts)[rows] / total, np.bincount(columns, counts)[columns] / total
