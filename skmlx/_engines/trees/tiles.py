"""Copy rows into the tiles that `layout` describes. Both kernels return whether they met a missing value."""

import numpy as np
from numba import uint64

from skmlx._engines.trees.layout import HIGHEST, LANES, LOWEST, key_of
from skmlx._math.rows import Csr
from skmlx._runtime.jit import Array, inline, kernel


@inline
def _key(value: float, is_category: bool) -> int:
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
    has_missing = False
    for tile in range(-(-len(X) // LANES)):
        first = LANES * tile
        for line in range(len(features)):
            feature, offset = features[line], LANES * (line + 1)
            for lane in range(min(LANES, len(X) - first)):
                value = np.float64(X[uint64(first + lane), feature])
                tiles[uint64(tile), uint64(offset + lane)] = _key(value, line >= n_numeric)
                has_missing |= value != value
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
    _clear_leaf_lines(tiles)
    has_missing = blank == LOWEST
    for row in range(stop - start):
        tile, lane = row // LANES, row % LANES
        for position in range(X.indptr[start + row], X.indptr[start + row + 1]):
            offset = offsets[X.indices[position]]
            if offset:
                key = blank if erase else _key(np.float64(X.data[position]), offset > LANES * n_numeric)
                tiles[tile, offset + lane] = key
                tiles[tile, second_copy + offset + lane] = HIGHEST if key == LOWEST else key
                has_missing |= key == LOWEST
    return has_missing
