"""Many strings in one buffer. UTF-8 sorts as Python's strings do, and keeps most words within 8 bytes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skmlx._runtime.jit import Array, inline, kernel, readonly
from skmlx._runtime.simd import lane, load, reinterpret, store

Item = TypeVar("Item", bound=Sized)

SLACK = 8  # every buffer has this many bytes to spare, so that kernels can move 8 at a time


class Spans(NamedTuple):
    """String i is `text[starts[i]:stops[i]]`."""

    text: Array  # uint8, read-only
    starts: Array
    stops: Array

    def take(self, picks: Array) -> "Spans":
        return Spans(self.text, self.starts[picks], self.stops[picks])


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Consecutive items in lists whose lengths add up to about `size`."""
    batch, total = [], 0
    for item in items:
        batch.append(item)
        total += len(item) + 1
        if total >= size:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def bounds_of(items: Sequence[Sized]) -> Array:
    """Where each item would start, and the last one end, if they were laid end to end."""
    return np.fromiter(itertools.chain((0,), map(len, items)), np.int64, len(items) + 1).cumsum()


def character_starts(text: Array) -> Array:
    return (text.view(np.int8) >= -64).nonzero()[0]  # all but the continuation bytes, 0b10xxxxxx


def pack(strings: Sequence[str]) -> Spans:
    joined = "".join([*strings, " " * SLACK])
    text, bounds = np.frombuffer(joined.encode("utf-8", "surrogatepass"), np.uint8), bounds_of(strings)
    if not joined.isascii():
        bounds = character_starts(text)[bounds]
    return Spans(text, bounds[:-1], bounds[1:])


def unpack(spans: Spans) -> list[str]:
    text, starts, stops = join(spans, 0)
    encoded = text[:-SLACK].tobytes()
    strings = encoded.decode("utf-8", "surrogatepass").split("\0")[1:-1]
    if len(strings) > len(starts):  # some hold the separator
        return [encoded[start:stop].decode("utf-8", "surrogatepass") for start, stop in zip(starts, stops, strict=True)]
    return strings


def join(spans: Spans, separator: int, width: int = 1) -> Spans:
    """A copy with `width` separating bytes before each string and after the last."""
    lengths = spans.stops - spans.starts
    stops = (lengths + width).cumsum()
    text = np.zeros((stops[-1] if len(stops) else 0) + width + SLACK, np.uint8)
    _join(*spans, separator, width, text)
    return Spans(readonly(text), stops - lengths, stops)


@inline
def eight_bytes(text: Array, start: int) -> Any:
    return lane(reinterpret(load(text, start, 8), np.uint64), 0)


@inline
def copy_bytes(source: Array, start: int, length: int, target: Array, position: int) -> None:
    """Also overwrites up to 7 bytes that follow."""
    for k in range(0, length, 8):
        store(target, position + k, load(source, start + k, 8))


@kernel
def _join(text: Array, starts: Array, stops: Array, separator: int, width: int, out: Array) -> None:
    position = 0
    for i in range(len(starts) + 1):
        for _ in range(width):
            out[position] = separator
            position += 1
        if i < len(starts):
            copy_bytes(text, starts[i], stops[i] - starts[i], out, position)
            position += stops[i] - starts[i]
