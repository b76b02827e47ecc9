"""The client's side of a fit: a Dask actor on each worker that has rows, all asked in step."""

import asyncio
import collections
import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import cloudpickle
from distributed import Client, LocalCluster

from skmlx._runtime.remote import ByPiece, Function, Remote
from skmlx.dask._host import Held, Host, Own, Request, StateLostError
from skmlx.dask._placement import SECONDS_BETWEEN_CHECKS, Share, WorkerLostError, results_of
from skmlx.dask._tables import joined


class ActorCluster:
    """A `remote.Cluster`. A call to an actor skips the scheduler's queue of tasks, and finds its state in place."""

    def __init__(self, client: Client, shares: dict[str, Share]) -> None:
        self._client, self._keys = client, itertools.count()
        self._homes = {cut.piece: worker for worker, share in shares.items() for cut in share.cuts}
        self._cuts = [cut for share in shares.values() for cut in share.cuts]
        self._n_requests = dict.fromkeys(shares, 0)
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
        self._ask(function, args, pieces, keep_as=(key := next(self._keys)))
        return key

    def collect(self, function: Function, args: Sequence[Any], pieces: list[int]) -> list[Any]:
        replies = {worker: iter(reply) for worker, reply in self._ask(function, args, pieces).items()}
        return [next(replies[self._homes[piece]]) for piece in pieces]

    def fold(self, step: Function, merge: Function, args: Sequence[Any], pieces: list[int]) -> Any:
        return functools.reduce(merge, self._ask(step, args, pieces, merge=merge).values())

    def forget(self, key: Hashable) -> None:
        for keys in self._forgotten.values():
            keys.append(key)

    def joined(self, parts: list[Any]) -> Any:
        return joined(parts)

    def _ask(self, function: Function, args: Sequence[Any], pieces: list[int], **options: Any) -> dict[str, Any]:
        places = collections.defaultdict(list)
        for place, piece in enumerate(pieces):
            places[self._homes[piece]].append(place)

        def sent(arg: Any, own: list[int]) -> Any:
            if type(arg) is ByPiece:
                return Own({pieces[place]: arg[place] for place in own})
            return Held(arg.key) if type(arg) is Remote else arg

        requests = {}
        for worker, own in places.items():
            forget, self._forgotten[worker] = self._forgotten[worker], []
            numbers, arguments = [pieces[place] for place in own], [sent(arg, own) for arg in args]
            request = Request(self._n_requests[worker], numbers, function, arguments, forget=forget, **options)
            requests[worker] = cloudpickle.dumps(request)
        for worker in places:
            self._n_requests[worker] += 1
        return self._client.sync(self._exchange, requests)

    async def _exchange(self, requests: dict[str, bytes]) -> dict[str, Any]:
        """Every reply, or an error. A call to a worker that has died may never return, so the scheduler is watched."""
        self._require_hosts()
        calls = {
            worker: asyncio.ensure_future(self._hosts[worker].serve(request)) for worker, request in requests.items()
        }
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
