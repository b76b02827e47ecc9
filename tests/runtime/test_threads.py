import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skmlx._runtime import threads


def test_thread_counts_follow_n_jobs_and_the_environment(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 8)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert [threads.thread_count(n_jobs) for n_jobs in (None, -1, -2, -20, 3)] == [8, 8, 7, 1, 3]
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    assert [threads.thread_count(n_jobs) for n_jobs in (None, 5)] == [2, 5]


def test_results_come_in_order_and_nested_jobs_stay_on_their_thread():
    def task(index, worker):
        time.sleep(0.001)
        inner = threads.run_chunks(lambda start, stop: (start, stop, threading.get_ident()), 5, 3, 4)
        return index, inner == [(0, 3, threading.get_ident()), (3, 5, threading.get_ident())]

    assert threads.run_tasks(task, 20, 4) == [(index, True) for index in range(20)]


def test_an_error_on_a_pool_thread_reaches_the_caller_and_stops_the_rest():
    arrived, started = threading.Event(), []

    def task(index, worker):
        started.append(index)
        if worker:
            arrived.set()
            raise KeyError(index)
        arrived.wait()
        time.sleep(0.01)

    with pytest.raises(KeyError):
        threads.run_tasks(task, 10_000, 2)
    assert len(started) < 10_000


def test_a_job_does_not_wait_for_a_busy_pool():
    release = threading.Event()
    hog = threading.Thread(target=threads.run_team, args=(lambda worker: release.wait(), threads._pool._size + 2))
    hog.start()
    try:
        assert threads.run_tasks(lambda index, worker: index, 3, 2) == [0, 1, 2]
    finally:
        release.set()
        hog.join()


def test_overlapping_blas_limits_are_restored_by_the_last():
    def counts():
        return {library["num_threads"] for library in threadpool_info() if library["internal_api"] == "openblas"}

    first, second = threads.single_threaded_blas(), threads.single_threaded_blas()
    threads._blas()
    with threadpool_limits(2, "blas"):
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert 1 in counts()
        second.__exit__(None, None, None)
        assert counts() == {2}
