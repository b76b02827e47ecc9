"""Tasks on items that arrive one by one, from an iterator of unknown length."""

import contextlib
import itertools
import queue
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from skmlx._runtime.threads import run_team

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_stream(task: Callable[[Item, int], Result], items: Iterator[Item], n_threads: int) -> list[Result]:
    """Return `[task(item, worker) for item in items]`, holding only a few items at a time.

    Only the calling thread advances the iterator, which may run users' code. It takes a task itself whenever
    the other threads are behind.
    """
    first = list(itertools.islice(items, 2))
    if len(first) < 2:
        return [task(item, 0) for item in first]
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
    results: dict[int, Result] = {}

    def run(job: tuple[int, Item], worker: int) -> None:
        results[job[0]] = task(job[1], worker)

    def feed() -> None:
        for job in enumerate(itertools.chain(first, items)):
            if waiting.qsize() < 3 * (n_threads - 1):
                waiting.put(job)
            else:
                run(job, 0)
        with contextlib.suppress(queue.Empty):
            while True:
                run(waiting.get_nowait(), 0)

    def work(worker: int) -> None:
        if worker:
            for job in iter(waiting.get, None):
                run(job, worker)
            return
        try:
            feed()
        finally:
            for _ in range(n_threads):
                waiting.put(None)

    run_team(work, n_threads)
    return [results[index] for index in range(len(results))]
