"""Data that is either here or in pieces on a cluster, and the few ways in which a driver asks it for something.

Each function calls `function(*args)` at once if no argument is `Remote`. Otherwise it calls it for every piece, where
that piece lives, with each `Remote` standing for its own part. So a driver is written once:

    design = each(Design, X, weights)                  # state that stays beside the rows
    gradient = total(Design.gradient, design, point)   # a statistic that adds up

Only direct arguments are replaced. The function and the others are pickled, so they must be small, and no closure may
hold a `Remote`. Pass a plain function, never a kernel, which would travel by value and compile again.
"""

import functools
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np
from scipy import sparse

from skmlx._runtime.jit import Array

Function = Callable[..., Any]


class Cluster(Protocol):
    """Each method calls a function for these pieces. Results come in the order of the rows."""

    def keep(self, function: Function, args: Sequence[Any], pieces: list[int]) -> Hashable:
        """Leave the results where they are, and return their key."""

    def collect(self, function: Function, args: Sequence[Any], pieces: list[int]) -> list[Any]: ...

    def fold(self, step: Function, merge: Function, args: Sequence[Any], pieces: list[int]) -> Any: ...

    def forget(self, key: Hashable) -> None: ...

    def joined(self, parts: list[Any]) -> Any:
        """Some rows of each piece as one array, sparse matrix or frame."""


class Remote:
    """A value for each piece. Pieces are numbered in the order of their rows, and none is empty at the start."""

    def __init__(self, cluster: Cluster, key: Hashable, pieces: list[int], owner: "Remote | None" = None) -> None:
        self.cluster, self.key, self.pieces, self._owner = cluster, key, pieces, owner
        if owner is None:
            weakref.finalize(self, cluster.forget, key)

    def __reduce__(self) -> NoReturn:
        raise TypeError("A remote value can only be a direct argument of each, collect, total or fold.")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("This needs all the rows in one place, so it cannot be done on a cluster.")

    # The rest is for values that are arrays, and describes the whole that they would make.

    @functools.cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        return collect(np.shape, self)

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(shape[0] for shape in self._shapes), *self._shapes[0][1:])

    @functools.cached_property
    def dtype(self) -> np.dtype:
        return merged(np.promote_types, operator.attrgetter("dtype"), self)

    def __len__(self) -> int:
        return self.shape[0]

    def sum(self) -> Any:
        return total(np.sum, self)

    def min(self) -> Any:
        return merged(np.minimum, np.min, only(self, (shape[0] for shape in self._shapes)))

    def max(self) -> Any:
        return merged(np.maximum, np.max, only(self, (shape[0] for shape in self._shapes)))


class ByPiece(list[Any]):
    """An argument with its own value for each piece of the call, in order."""


_SPREAD = frozenset({Remote, ByPiece})


def _placement(args: Sequence[Any]) -> tuple[Cluster, list[int]] | None:
    if Remote not in map(type, args):
        return None
    narrowest = min((arg for arg in args if type(arg) is Remote), key=lambda arg: len(arg.pieces))
    return narrowest.cluster, narrowest.pieces


def _own(args: Sequence[Any]) -> Sequence[Any]:
    return [arg[0] if type(arg) is ByPiece else arg for arg in args] if ByPiece in map(type, args) else args


def each(function: Function, *args: Any) -> Any:
    """The result, left beside the rows."""
    if _SPREAD.isdisjoint(map(type, args)):  # a small local fit comes here dozens of times
        return function(*args)
    if not (placement := _placement(args)):
        return function(*_own(args))
    cluster, pieces = placement
    return Remote(cluster, cluster.keep(function, args, pieces), pieces)


def collect(function: Function, *args: Any) -> list[Any]:
    """The result for each piece, in order. Local data is one piece."""
    if not (placement := _placement(args)):
        return [function(*_own(args))]
    return placement[0].collect(function, args, placement[1])


def fold(step: Function, merge: Function, *args: Any) -> Any:
    """A thread calls `step(so_far, *args)` for its pieces, first with None; `merge(a, b)` joins the threads' ends."""
    if not (placement := _placement(args)):
        return step(None, *_own(args))
    return placement[0].fold(step, merge, args, placement[1])


def _step(function: Function, merge: Function, so_far: Any, *args: Any) -> Any:
    return function(*args) if so_far is None else merge(so_far, function(*args))


def merged(merge: Function, function: Function, *args: Any) -> Any:
    """The results, joined two at a time in any order. Each worker sends one."""
    if _SPREAD.isdisjoint(map(type, args)):
        return function(*args)
    return fold(functools.partial(_step, function, merge), merge, *args)


def _add(a: Any, b: Any) -> Any:
    if not isinstance(a, tuple):
        return None if a is None else a + b
    return getattr(a, "_make", tuple)(map(_add, a, b))


def total(function: Function, *args: Any) -> Any:
    """The sum of the results. Tuples add up item by item."""
    return merged(_add, function, *args)


def unpacked(value: Any, count: int) -> Sequence[Any]:
    """The items of what `each` gave for a function that returns a tuple."""
    return [each(operator.itemgetter(index), value) for index in range(count)] if type(value) is Remote else value


def only(value: Any, is_kept: Iterable[Any]) -> Any:
    """The value on some of its pieces. A call runs on the pieces of its narrowest argument."""
    if type(value) is not Remote:
        return value
    pieces = [piece for piece, kept in zip(value.pieces, is_kept, strict=True) if kept]
    return Remote(value.cluster, value.key, pieces, owner=value)


def is_sparse(table: Any) -> bool:
    return collect(sparse.issparse, table)[0] if type(table) is Remote else sparse.issparse(table)


def starts(counts: Sequence[Any]) -> ByPiece:
    """For each piece, the sum of the counts before its own: the global position of its first row."""
    return ByPiece(np.cumsum([np.zeros_like(counts[0]), *counts[:-1]], axis=0))


def split_positions(positions: Array, counts: Sequence[int]) -> ByPiece:
    """Ascending global positions as each piece's own, given the pieces' numbers of rows."""
    firsts = starts(counts)
    parts = np.split(positions, np.searchsorted(positions, firsts[1:]))
    return ByPiece(part - first for part, first in zip(parts, firsts, strict=True))


def gather(function: Function, *args: Any) -> Any:
    """The rows that the function gives for each piece, in one table here. They must be bounded in number."""
    parts, placement = collect(function, *args), _placement(args)
    return placement[0].joined(parts) if placement and parts[0] is not None else parts[0]


def _rows_of(part: Any, positions: Array) -> Any:
    return getattr(part, "iloc", part)[positions]


def rows_at(table: Any, positions: Array) -> Any:
    """Some rows of an array, a CSR matrix or a pandas frame, by ascending global position."""
    counts = [shape[0] for shape in table._shapes] if type(table) is Remote else [table.shape[0]]
    return gather(_rows_of, table, split_positions(positions, counts))


def heading(table: Any) -> Any:
    """Something in this process that has the table's container, columns and types."""
    return rows_at(table, np.arange(0)) if type(table) is Remote else table
