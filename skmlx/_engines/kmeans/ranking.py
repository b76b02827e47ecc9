"""A row's two nearest centres by approximate int32 scores, and the exact verdict when those are too close.

A *pair* is two vectors: the least score so far in each lane, and the next least.
"""

from typing import Any

from skmlx._math import heaps
from skmlx._math.distances import Euclidean, fold, quick_squared_distance
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, helper, inline


@inline
def _merge(a: Any, b: Any) -> Any:
    """The least two, lane by lane, of two such pairs."""
    return simd.minimum(a[0], b[0]), simd.minimum(simd.maximum(a[0], b[0]), simd.minimum(a[1], b[1]))


@inline
def admit(pair: Any, scores: Any, keep: Any, slots: Any) -> Any:
    """The pair after more scores, whose low bits give way to the number of their slot."""
    scores = scores & keep | slots
    return simd.minimum(pair[0], scores), simd.minimum(pair[1], simd.maximum(pair[0], scores))


def _halving(low: tuple[int, ...], high: tuple[int, ...]) -> Any:
    """A step of a transposing reduction: merge the lanes `low` of two pairs with their lanes `high`."""

    def halve(a: Any, b: Any) -> Any:
        return _merge(
            (simd.shuffle(a[0], b[0], low), simd.shuffle(a[1], b[1], low)),
            (simd.shuffle(a[0], b[0], high), simd.shuffle(a[1], b[1], high)),
        )

    halve.__qualname__ = f"halve_{'_'.join(map(str, low))}"
    return inline(halve)


to_eights = _halving((0, 1, 2, 3, 4, 5, 6, 7), (8, 9, 10, 11, 12, 13, 14, 15))
_to_fours = _halving((0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15))
_to_twos = _halving((0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15))
_to_ones = _halving((0, 2, 4, 6), (1, 3, 5, 7))


@inline
def least_two(a: Any, b: Any, c: Any, d: Any) -> Any:
    """The least two over the eight lanes of each of four pairs, as a pair with a lane for each."""
    twos = _to_twos(_to_fours(a, c), _to_fours(b, d))
    return _to_ones(twos, twos)


@helper
def nearer(row: Array, centres: Array, centre: int, nearest: int, least: float) -> tuple[int, float]:
    """The nearer of a centre and the nearest so far, with its squared distance. Only `fold` may judge a close call."""
    value, rounding = quick_squared_distance(row, centres[centre]), 2.0**-50 * (len(row) + 2)
    wins = value < least * (1 - rounding)
    if not wins and value <= least * (1 + rounding):
        exact, rival = fold(Euclidean(), row, centres[centre]), fold(Euclidean(), row, centres[nearest])
        wins = heaps.precedes(exact, centre, rival, nearest)
    return (centre, value) if wins else (nearest, least)
