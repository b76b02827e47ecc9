"""The actor that holds a fit's state on one worker, and runs the driver's functions on it."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import cloudpickle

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

    values: dict[int, Any]


class Request(NamedTuple):
    number: int  # requests to one host count up from 0
    pieces: list[int]
    function: Function
    args: Sequence[Any]
    keep_as: int | None = None
    merge: Function | None = None  # if given, the function is the step of a fold
    forget: Sequence[Hashable] = ()


class Host:
    def __init__(self, partitions: list[Any], cuts: list[Cut], n_threads: int) -> None:
        self._n_threads, self._n_requests = n_threads, 0
        self._values: dict[Hashable, dict[int, Any]] = {}
        for table, piece, partition, start, stop in cuts:
            self._values.setdefault(table, {})[piece] = rows_between(partitions[partition], start, stop)

    def serve(self, pickled: bytes) -> Any:
        """The request is pickled whole, or Dask would walk through it looking for tasks and futures."""
        request: Request = cloudpickle.loads(pickled)
        if request.number != self._n_requests:
            raise StateLostError
        self._n_requests += 1
        for key in request.forget:
            self._values.pop(key, None)
        with single_threaded_blas():
            if request.merge:
                return self._fold(request, request.merge)
            results = run_tasks(
                lambda index, _: request.function(*self._arguments(request, request.pieces[index])),
                len(request.pieces),
                self._n_threads,
            )
        if request.keep_as is None:
            return results
        self._values[request.keep_as] = dict(zip(request.pieces, results, strict=True))
        return None

    def _arguments(self, request: Request, piece: int) -> list[Any]:
        return [
            self._values[arg.key][piece] if type(arg) is Held else arg.values[piece] if type(arg) is Own else arg
            for arg in request.args
        ]

    def _fold(self, request: Request, merge: Callable[[Any, Any], Any]) -> Any:
        n_lanes = min(self._n_threads, len(request.pieces))

        def run_lane(lane: int, _: int) -> Any:
            so_far = None
            for piece in request.pieces[lane::n_lanes]:
                so_far = request.function(so_far, *self._arguments(request, piece))
            return so_far

        return functools.reduce(merge, run_tasks(run_lane, n_lanes, n_lanes))
