"""The first levels of a tree with no category splits. Asking all their questions of a whole tile, in vectors, is
quicker than following each row through them.
"""

from typing import Any

import numpy as np
from numba import uint32, uint64

from skmlx._engines.trees.layout import LANES
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, inline

CROWN_LEVELS = 3
_LINE, _BOUND, _LEFT, _RIGHT = range(4)

Split = tuple[Any, ...]


@inline
def _split_at(nodes: Array, mask: int, at: int) -> Split:
    """A leaf is both of its children."""
    link = uint64(nodes[uint64(at + 1)])
    left = np.int64(link >> uint64(32))
    return np.int64(link & uint64(mask)), nodes[uint64(at)], left, left + 2 * (uint32(link) != 0)


@inline
def _fork_at(nodes: Array, mask: int, at: int) -> tuple[Split, ...]:
    split = _split_at(nodes, mask, at)
    return split, _split_at(nodes, mask, split[_LEFT]), _split_at(nodes, mask, split[_RIGHT])


@inline
def crown_of(nodes: Array, mask: int, root: int) -> Any:
    split = _split_at(nodes, mask, root)
    return split, _fork_at(nodes, mask, split[_LEFT]), _fork_at(nodes, mask, split[_RIGHT])


@inline
def _choose(tile: Array, split: Split, left: Any, right: Any) -> Any:
    return simd.where(simd.load(tile, split[_LINE], LANES) > simd.splat(split[_BOUND], LANES), right, left)


@inline
def _below_split(tile: Array, split: Split) -> Any:
    return _choose(tile, split, simd.splat(split[_LEFT], LANES), simd.splat(split[_RIGHT], LANES))


@inline
def _below_fork(tile: Array, fork: tuple[Split, ...]) -> Any:
    return _choose(tile, fork[0], _below_split(tile, fork[1]), _below_split(tile, fork[2]))


@inline
def below_crown(tile: Array, crown: Any) -> Any:
    """A vector of the nodes that the tile's rows reach."""
    return _choose(tile, crown[0], _below_fork(tile, crown[1]), _below_fork(tile, crown[2]))
