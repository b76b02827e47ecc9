"""Thresholds for libraries that round each value to float32 before they compare it.

The numbers that round to one float32 are its cell. Rounding keeps their order, so only the cell that holds a threshold
is in doubt, and there all of it goes one way. `survey` notes, in a byte for each node, which way its rows need.
"""

import numpy as np

from skmlx._engines.trees.store import CATEGORICAL, LEAF, MISSING_RIGHT, TreeStore
from skmlx._runtime.jit import Array

# These leave room for a store's own flags, so they can share its byte.
CELL_LEFT, CELL_RIGHT = 4, 8  # a row in the threshold's cell goes that way
MET_ABSENT, MET_MISSING = 16, 32  # the split may have met an absent sparse entry, or a missing value
SURVEYED = 64
MET_FLOAT32 = 128  # rows that need no rounding, of which one may be the cell's own float32
LARGEST = float(np.finfo(np.float32).max)


def cells_of(numbers: Array) -> Array:
    """The nearest finite float32 to each."""
    return numbers.clip(-LARGEST, LARGEST).astype(np.float32)


def is_numeric_split(store: TreeStore) -> Array:
    return (store.feature != LEAF) & (store.flags & CATEGORICAL == 0)


def parts_zero_from_missing(store: TreeStore) -> Array:
    return is_numeric_split(store) & ((store.threshold < 0) != (store.flags & MISSING_RIGHT > 0))


def _likeliest_values(thresholds: Array, cells: Array) -> Array:
    """What a new row in each cell would most likely hold: 0.2 at the midpoint of 0.1 and 0.3, and else the float32."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (9 - np.floor(np.log10(np.abs(thresholds)))).clip(0, 22)
        decimals = np.rint(thresholds * scale) / scale
        return np.where(np.abs(decimals - thresholds) < 1e-14 * np.abs(thresholds), decimals, cells)


def _sides(thresholds: Array, notes: Array) -> tuple[Array, Array, Array]:
    """Each threshold's cell, whether that is to go left, and whether it would have to go both ways."""
    cells = cells_of(thresholds)
    own_side = np.where(cells <= thresholds, np.uint8(CELL_LEFT), np.uint8(CELL_RIGHT))
    needed = notes & (CELL_LEFT | CELL_RIGHT) | own_side * (notes & MET_FLOAT32 > 0)
    is_torn = needed == CELL_LEFT | CELL_RIGHT
    is_likely_left = _likeliest_values(thresholds, cells) <= thresholds
    return cells, np.where((needed == 0) | is_torn, is_likely_left, needed == CELL_LEFT), is_torn


def highest_left(thresholds: Array, notes: Array) -> tuple[Array, Array]:
    """Bounds for the rule `float32(x) <= bound`, unchanged where they can be; and the splits that have none."""
    cells, goes_left, is_torn = _sides(thresholds, notes)
    with np.errstate(over="ignore"):
        moved = np.where(goes_left, cells, np.nextafter(cells, np.float32(-np.inf)))
    return np.where(goes_left == (cells <= thresholds), thresholds, moved), is_torn


def lowest_right(thresholds: Array, notes: Array) -> tuple[Array, Array]:
    """Finite float32 bounds for the rule `float32(x) < bound`; and the splits that have none."""
    cells, goes_left, is_torn = _sides(thresholds, notes)
    is_torn |= ((cells == LARGEST) & (notes & CELL_LEFT > 0)) | ((cells == -LARGEST) & (notes & CELL_RIGHT > 0))
    return np.where(goes_left, np.nextafter(cells, np.float32(LARGEST)), cells), is_torn


def widened(bounds: Array) -> Array:
    """Thresholds at which `x > threshold` is exactly `float32(x) >= bound`, so that no row needs rounding."""
    with np.errstate(over="ignore"):
        ends = np.array([np.nextafter(bounds, np.float32(-np.inf)), bounds], np.float64)
        middle = ends.clip(-(2.0**128), 2.0**128).mean(axis=0)  # where the next float32 would be, but for overflow
        return np.where(middle.astype(np.float32) < bounds, middle, np.nextafter(middle, -np.inf))
