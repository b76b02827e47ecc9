"""One lazy, persistent thread pool for kernels that release the GIL.

The calling thread always takes part, and never waits for a thread that has not started: on a busy machine, or
when several callers share the pool, a job gets less help but does not stall.
"""

import contextlib
import functools
import itertools
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

T = TypeVar("T")


@functools.cache
def _usable_cores() -> int:
    return joblib.cpu_count()


@functools.cache
def _least_limit(*settings: str | None) -> int:
    limits = (setting.partition(",")[0] for setting in settings if setting)
    return min((int(limit) for limit in limits if limit.isdigit()), default=sys.maxsize)


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for. None and -1 mean all that this process may use, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning. Pass None for every core, or a positive number.")
    # joblib sets these in its worker processes, so that a parallel search does not oversubscribe the machine.
    limit = _least_limit(os.environ.get("OMP_NUM_THREADS"), os.environ.get("NUMBA_NUM_THREADS"))
    return max(1, min(_usable_cores(), limit) + 1 + (n_jobs or -1))


class _Job:
    """One call of `run_team`, which pool threads may join until the caller closes it."""

    def __init__(self, work: Callable[[int], object]) -> None:
        self._work: Callable[[int], object] | None = work
        self._joined: list[threading.Lock] = []
        self._guard = threading.Lock()
        self.errors: list[BaseException] = []

    def join(self) -> None:
        running = threading.Lock()
        with running:
            with self._guard:
                if (work := self._work) is None:
                    return
                self._joined.append(running)
                worker = len(self._joined)
            try:
                work(worker)
            except BaseException as error:
                self.errors.append(error)

    def close(self) -> None:
        with self._guard:
            self._work = None
        for running in self._joined:
            with running:
                pass


class _Pool:
    def __init__(self) -> None:
        self._invitations: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._size = 0
        self._guard = threading.Lock()

    def invite(self, job: _Job, n_threads: int) -> None:
        with self._guard:
            while self._size < n_threads:
                threading.Thread(target=self._serve, name=f"skmlx-{self._size + 1}", daemon=True).start()
                self._size += 1
        for _ in range(n_threads):
            self._invitations.put(job)

    def _serve(self) -> None:
        _this_thread.in_job = True
        while True:
            self._invitations.get().join()


class _ThreadState(threading.local):
    in_job = False


_this_thread = _ThreadState()


def run_team(work: Callable[[int], object], n_threads: int) -> None:
    """Call `work(worker)` on up to `n_threads` threads at once, each with its own number; the caller is 0.

    Workers must share out the work among themselves, and any one of them must be able to do it all: the
    others may never come. A job started from within a job runs on its own thread alone.
    """
    if n_threads <= 1 or _this_thread.in_job:
        work(0)
        return
    job = _Job(work)
    try:
        _this_thread.in_job = True
        _pool.invite(job, n_threads - 1)
        work(0)
    finally:
        _this_thread.in_job = False
        job.close()
    if job.errors:
        raise job.errors[0]


def run_tasks(task: Callable[[int, int], T], n_tasks: int, n_threads: int) -> list[T]:
    """Return `[task(index, worker) for index in range(n_tasks)]`, computed on up to `n_threads` threads.

    `worker` picks a thread's scratch space. Ctrl-C and errors take effect between tasks, so keep each short.
    """
    if n_tasks == 1:
        return [task(0, 0)]
    results: list[Any] = [None] * n_tasks
    tickets, failed = itertools.count(), False

    def work(worker: int) -> None:
        nonlocal failed
        try:
            while not failed and (index := next(tickets)) < n_tasks:
                results[index] = task(index, worker)
        except BaseException:
            failed = True
            raise

    run_team(work, min(n_threads, n_tasks))
    return results


def run_chunks(kernel: Callable[..., T], n_items: int, chunk: int, n_threads: int, *args: Any) -> list[T]:
    """Return `kernel(*args, start, stop)` for each run of `chunk` items, in order.

    If the results are summed, `chunk` must not depend on the thread count, or the rounding would.
    """
    if 0 < n_items <= chunk:
        return [kernel(*args, 0, n_items)]
    return run_tasks(
        lambda index, _: kernel(*args, index * chunk, min(n_items, (index + 1) * chunk)),
        -(-n_items // chunk),
        n_threads,
    )


class _BlasLimit:
    """The limit is process-wide, so overlapping users are counted and only the last one restores it."""

    def __init__(self) -> None:
        self._users = 0
        self._guard = threading.Lock()
        self._restore = contextlib.ExitStack()

    @contextlib.contextmanager
    def hold(self) -> Iterator[None]:
        with self._guard:
            if not self._users:
                self._restore.enter_context(_blas().limit(limits=1))
            self._users += 1
        try:
            yield
        finally:
            with self._guard:
                self._users -= 1
                if not self._users:
                    self._restore.close()


@functools.cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the controller only sees libraries that are already loaded)

    return ThreadpoolController().select(user_api="blas")


def single_threaded_blas() -> contextlib.AbstractContextManager[None]:
    """Keep BLAS on one thread, for tasks that call it from the pool."""
    return _blas_limit.hold()


def _reset_after_fork() -> None:
    global _pool, _blas_limit
    _blas_limit._restore.close()
    _pool, _blas_limit = _Pool(), _BlasLimit()
    _usable_cores.cache_clear()


_pool, _blas_limit = _Pool(), _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
