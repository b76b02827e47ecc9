"""The rows that early stopping holds out. The choice depends on their positions, not on where they are kept."""

import math
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from skmlx._engines.boosting.edges import SAMPLE_ROWS, sample_rows
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import collect, each, gather, split_positions, starts, unpacked


def _shuffled(strata: Array, n_strata: int, size: float, seed: int) -> Array:
    """The rows that scikit-learn takes. A class of one row cannot be shared, and stays in training."""
    pool = np.flatnonzero(np.bincount(strata)[strata] > 1)
    classes = strata[pool] if n_strata else None
    return np.sort(train_test_split(pool, test_size=size, stratify=classes, random_state=seed)[1])


def _quotas(counts: Array, size: float) -> Array:
    """How many rows each class gives: its share, with the largest remainders rounded up. None gives all of its own."""
    n_rows = int(counts.sum())
    if (wanted := math.ceil(size * n_rows) if size < 1 else int(size)) >= n_rows:
        raise ValueError(f"validation_fraction={size} leaves none of the {n_rows} rows for training.")
    quotas, remainders = np.divmod(counts * wanted, n_rows)
    quotas[np.argsort(-remainders, kind="stable")[: wanted - quotas.sum()]] += 1
    return np.minimum(quotas, np.maximum(counts - 1, 0))


def _spaced(strata: Array, firsts: Array, counts: Array, quotas: Array, seed: int) -> Array:
    """Rows from equal stretches of each class, of which `firsts` came before these."""
    by_stratum = np.split(np.argsort(strata, kind="stable"), np.bincount(strata, minlength=len(counts)).cumsum()[:-1])
    return np.concatenate(
        [
            rows[sample_rows(count, quota, (seed, k), first, first + len(rows)) - first]
            for k, (rows, first, count, quota) in enumerate(zip(by_stratum, firsts, counts, quotas, strict=True))
        ]
    )


def _strata(targets: Array, rows: Array | None, n_classes: int) -> Array:
    targets = targets if rows is None else targets[rows]
    return targets if n_classes else np.zeros(len(targets), np.uint8)


def _both_sides(strata: Array, rows: Array | None, held_out: Array) -> tuple[Array, Array]:
    is_held_out = np.zeros(len(strata), bool)
    is_held_out[held_out] = True
    sides = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    return sides if rows is None else (rows[sides[0]], rows[sides[1]])


def validation_split(targets: Any, rows: Any, n_classes: int, size: float, seed: int) -> Any:
    """Divide `rows`, or all if None, into those for training and for validation. A regressor has no classes.

    A shuffle needs all the rows in one place, so it is kept for tables small enough to get scikit-learn's bins too.
    """
    strata = each(_strata, targets, rows, n_classes)
    counts = collect(lambda own: np.bincount(own, minlength=max(n_classes, 1)), strata)
    if (totals := np.sum(counts, axis=0)).sum() <= SAMPLE_ROWS:
        chosen = _shuffled(gather(np.asarray, strata), n_classes, size, seed)
        held_out = split_positions(chosen, [own.sum() for own in counts])
    else:
        held_out = each(_spaced, strata, starts(counts), totals, _quotas(totals, size), seed)
    return unpacked(each(_both_sides, strata, rows, held_out), 2)
