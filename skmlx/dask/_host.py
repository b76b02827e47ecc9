"""The actor that holds a fit's state on one worker, and runs the driver's functions on it."""

import functools
import pickle
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from skmlx._runtime.remote import Function
from skmlx._runtime.threads import run_tasks, single_threaded_blas
from skmlx.dask._tables import rows_between


class StateLostError(RuntimeError):
    """Dask has built this actor anew."""


class Cut(NamedTuple):
    """The rows of a partition that make one piece of a table."""

    table: str
    piece: int
    partition: int  # among the worker's
    start: int
    stop: int


class Held(NamedTuple):
    """In a request, stands for the value that each piece holds under a key."""

    key: Hashable


class Own(NamedTuple):
    """In a request, stands for a value that was sent for each piece."""

    position: int  # among the arguments


class Call(NamedTuple):
    """The part of a request that is the same for every worker."""

    function: Function
    args: Sequence[Any]
    keep_as: int | None = None
    merge: Function | None = None  # if given, the function is the step of a fold


class Request(NamedTuple):
    """Its values are pickled as it is made, since the driver may change them before it is sent."""

    call: bytes
    pieces: list[int]
    own_values: bytes  # by position, then by piece
    forget: list[Hashable]


class Host:
    def __init__(self, partitions: list[Any], cuts: list[Cut], n_threads: int) -> None:
        self._n_threads, self._n_batches = n_threads, 0
        self._values: dict[Hashable, dict[int, Any]] = {}
        for table, piece, partition, start, stop in cuts:
            self._values.setdefault(table, {})[piece] = rows_between(partitions[partition], start, stop)

    def serve(self, number: int, batch: bytes) -> Any:
        """Run requests in order, and answer the last. They come as bytes, or Dask would search them for futures."""
        if number != self._n_batches:
            raise StateLostError
        self._n_batches += 1
        with single_threaded_blas():
            return [self._run(request) for request in pickle.loads(batch)][-1]

    def _run(self, request: Request) -> Any:
        for key in request.forget:
            self._values.pop(key, None)
        (function, args, keep_as, merge), pieces = pickle.loads(request.call), request.pieces
        own = pickle.loads(request.own_values)

        def call(piece: int, *first: Any) -> Any:
            values = (
                self._values[arg.key][piece]
                if type(arg) is Held
                else own[arg.position][piece]
                if type(arg) is Own
                else arg
                for arg in args
            )
            return function(*first, *values)

        if merge:
            n_lanes = min(self._n_threads, len(pieces))

            def run_lane(lane: int, _: int) -> Any:
                return functools.reduce(lambda so_far, piece: call(piece, so_far), pieces[lane::n_lanes], None)

            return functools.reduce(merge, run_tasks(run_lane, n_lanes, n_lanes))
        results = run_tasks(lambda index, _: call(pieces[index]), len(pieces), self._n_threads)
        if keep_as is None:
            return results
        self._values[keep_as] = dict(zip(pieces, results, strict=True))
        return None
