"""The client's side of a fit: a Dask actor on each worker that has rows, all asked in step."""

import asyncio
import collections
import functools
import itertools
import pickle
from collections.abc import Hashable, Sequence
from typing import Any

import cloudpickle
from distributed import Client, LocalCluster

from skmlx._runtime.remote import ByPiece, Function, Remote
from skmlx.dask._host import Call, Held, Host, Own, Request, StateLostError
from skmlx.dask._placement import SECONDS_BETWEEN_CHECKS, Share, WorkerLostError, results_of
from skmlx.dask._tables import joined


class ActorCluster:
    """A `remote.Cluster`. A call to an actor skips the scheduler's queue of tasks, and finds its state in place.

    What needs no answer waits for the next question, which then raises its errors. End a fit with `flush`.
    """

    def __init__(self, client: Client, shares: dict[str, Share]) -> None:
        self._client, self._keys = client, itertools.count()
        self._homes = {cut.piece: worker for worker, share in shares.items() for cut in share.cuts}
        self._cuts = [cut for share in shares.values() for cut in share.cuts]
        self._n_batches = dict.fromkeys(shares, 0)
        self._unsent: dict[str, list[Request]] = {}
        self._forgotten: dict[str, list[Hashable]] = {worker: [] for worker in shares}
        self._futures = {
            worker: client.submit(Host, *share, actor=True, workers=[worker], pure=False)
            for worker, share in shares.items()
        }
        self._hosts = results_of(client, self._futures)
        # Dask relays calls through the scheduler in case the workers are out of reach, which local ones never are.
        self._was_direct = client.direct_to_workers
        client.direct_to_workers = self._was_direct or isinstance(client.cluster, LocalCluster)

    def table(self, name: str) -> Remote:
        return Remote(self, name, sorted(cut.piece for cut in self._cuts if cut.table == name))

    def close(self) -> None:
        """Free the workers' memory, even if a traceback still refers to the actors."""
        self._client.direct_to_workers = self._was_direct
        self._client.cancel(list(self._futures.values()))

    def keep(self, function: Function, args: Sequence[Any], pieces: list[int]) -> int:
        self._queue(Call(function, args, keep_as=(key := next(self._keys))), pieces)
        return key

    def collect(self, function: Function, args: Sequence[Any], pieces: list[int]) -> list[Any]:
        replies = {worker: iter(reply) for worker, reply in self._ask(Call(function, args), pieces).items()}
        return [next(replies[self._homes[piece]]) for piece in pieces]

    def fold(self, step: Function, merge: Function, args: Sequence[Any], pieces: list[int]) -> Any:
        return functools.reduce(merge, self._ask(Call(step, args, merge=merge), pieces).values())

    def forget(self, key: Hashable) -> None:
        for keys in self._forgotten.values():
            keys.append(key)

    def joined(self, parts: list[Any]) -> Any:
        return joined(parts)

    def flush(self) -> dict[str, Any]:
        """Send all that waits, in one round trip. Returns each worker's answer to its last request."""
        unsent, self._unsent = self._unsent, {}
        return self._client.sync(self._exchange, unsent) if unsent else {}

    def _ask(self, call: Call, pieces: list[int]) -> dict[str, Any]:
        workers, replies = self._queue(call, pieces), self.flush()
        return {worker: replies[worker] for worker in workers}

    def _queue(self, call: Call, pieces: list[int]) -> list[str]:
        """Returns the workers that have these pieces."""
        by_piece = {position: arg for position, arg in enumerate(call.args) if type(arg) is ByPiece}
        args = [
            Own(position) if position in by_piece else Held(arg.key) if type(arg) is Remote else arg
            for position, arg in enumerate(call.args)
        ]
        shared = cloudpickle.dumps(call._replace(args=args))
        places: dict[str, dict[int, int]] = collections.defaultdict(dict)
        for place, piece in enumerate(pieces):
            places[self._homes[piece]][piece] = place
        for worker, own in places.items():
            values = {
                position: {piece: arg[place] for piece, place in own.items()} for position, arg in by_piece.items()
            }
            forget, self._forgotten[worker] = self._forgotten[worker], []
            self._unsent.setdefault(worker, []).append(Request(shared, list(own), pickle.dumps(values), forget))
        return list(places)

    async def _exchange(self, batches: dict[str, list[Request]]) -> dict[str, Any]:
        """Every reply, or an error. A call to a worker that has died may never return, so the scheduler is watched."""
        self._require_hosts()
        calls = {}
        for worker, batch in batches.items():
            calls[worker] = asyncio.ensure_future(
                self._hosts[worker].serve(self._n_batches[worker], pickle.dumps(batch))
            )
            self._n_batches[worker] += 1
        try:
            while (await asyncio.wait(calls.values(), timeout=SECONDS_BETWEEN_CHECKS))[1]:
                self._require_hosts()
        finally:
            errors = {worker: call.exception() for worker, call in calls.items() if not call.cancel()}
        for worker, error in errors.items():
            if isinstance(error, OSError | StateLostError):
                raise WorkerLostError(worker) from error
        return {worker: call.result() for worker, call in calls.items()}

    def _require_hosts(self) -> None:
        for worker, future in self._futures.items():
            if future.status != "finished":
                raise WorkerLostError(worker)
