"""Copy rows into the tiles that `layout` describes. Both kernels return whether they met a missing value."""

import numpy as np
from numba import uint64

from skmlx._engines.trees.layout import LANES
from skmlx._math.elementary import bits_of, float_from
from skmlx._math.keys import HIGHEST, LOWEST, key_of
from skmlx._math.rows import Csr, row_entry, row_span
from skmlx._runtime.jit import Array, inline, kernel


@inline
def key_in_tile(value: float, is_category: bool) -> int:
    """A category's key is minus its number: never above a bound, and the bound less the key is its bit."""
    key = -int(value) if is_category else key_of(value)
    return key if value == value else LOWEST


@inline
def _clear_leaf_lines(tiles: Array) -> None:
    for tile in range(len(tiles)):
        for lane in range(LANES):
            tiles[tile, lane] = LOWEST


@kernel
def load_dense(X: Array, features: Array, n_numeric: int, second_copy: int, tiles: Array) -> bool:
    _clear_leaf_lines(tiles)
    n_missing = 0
    for tile in range(-(-len(X) // LANES)):
        keys, rows = tiles[tile, LANES : LANES * (len(features) + 1)], X[LANES * tile : LANES * (tile + 1)]
        for line in range(len(features)):  # the numbers first and their keys after, which then vectorise
            feature = features[line]
            for lane in range(LANES):
                keys[uint64(LANES * line + lane)] = bits_of(np.float64(rows[uint64(min(lane, len(rows) - 1)), feature]))
        numbers, categories = keys[: LANES * n_numeric], keys[LANES * n_numeric :]
        for at in range(len(numbers)):
            numbers[at] = key_in_tile(float_from(numbers[at]), False)
            n_missing += numbers[at] == LOWEST
        for at in range(len(categories)):
            categories[at] = key_in_tile(float_from(categories[at]), True)
            n_missing += categories[at] == LOWEST
    has_missing = n_missing > 0
    if has_missing:
        for tile in range(len(tiles)):
            for at in range(LANES, LANES * (len(features) + 1)):
                key = tiles[uint64(tile), uint64(at)]
                tiles[uint64(tile), uint64(second_copy + at)] = HIGHEST if key == LOWEST else key
    return has_missing


@kernel
def load_sparse(
    X: Csr,
    start: int,
    stop: int,
    offsets: Array,
    n_numeric: int,
    second_copy: int,
    tiles: Array,
    blank: int,
    erase: bool,
) -> bool:
    """The tiles must hold the key of an absent entry, `blank`. With `erase`, put it back."""
    has_missing = blank == LOWEST
    for row in range(stop - start):
        tile = tiles[row // LANES, row % LANES :]
        for position in row_span(X, start + row):  # a feature that no split reads lands in line 0
            feature, value = row_entry(X, start + row, position)
            offset = uint64(offsets[feature])
            key = blank if erase else key_in_tile(np.float64(value), np.int64(offset) > LANES * n_numeric)
            tile[offset], tile[uint64(second_copy) + offset] = key, HIGHEST if key == LOWEST else key
            has_missing |= key == LOWEST
    _clear_leaf_lines(tiles)
    return has_missing
