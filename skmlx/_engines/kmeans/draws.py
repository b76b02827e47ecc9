"""Rows drawn by weight, alike whether they are in one place or on a cluster."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skmlx._runtime.jit import Array
from skmlx._runtime.remote import ByPiece, collect, each, starts


def share_out(fractions: Array, masses: Sequence[float]) -> tuple[ByPiece, Array]:
    """Fractions of a sum as fractions of each piece's part of it, and where each is once those are put end to end."""
    if len(masses) == 1:
        return ByPiece([fractions]), np.arange(len(fractions))
    ends = np.cumsum(masses)
    targets = fractions * ends[-1]
    owners = ends.searchsorted(targets)
    shares = ByPiece(
        np.clip((targets[owners == piece] - (end - mass)) / (mass or 1), 0, 1 - 2.0**-52)
        for piece, (mass, end) in enumerate(zip(masses, ends, strict=True))
    )
    return shares, owners.argsort(kind="stable").argsort()


def distinct_rows(weights: Any, count: int, random: np.random.RandomState) -> Array:
    """The rows that `random.choice` would draw without replacement: repeats are drawn again from the rest."""

    def running_sum(weights: Array, taken: Array, start: int) -> Array:
        left = weights.copy()
        left[taken[(start <= taken) & (taken < start + len(left))] - start] = 0
        return left.cumsum(out=left)

    def locate(running: Array, fractions: Array, start: int) -> Array:
        return start + running.searchsorted(fractions * running[-1], side="right")

    firsts, taken = starts(collect(len, weights)), np.empty(0, np.intp)
    while len(taken) < count:
        running = each(running_sum, weights, taken, firsts)
        shares, places = share_out(random.random_sample(count - len(taken)), collect(lambda own: own[-1], running))
        drawn = np.concatenate(collect(locate, running, shares, firsts))[places]
        taken = np.append(taken, list(dict.fromkeys(drawn.tolist())))
    return taken
