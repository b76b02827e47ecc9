"""Phases of tasks inside one compiled call, for work too fine to dispatch from Python.

Every worker of a team runs the same loop, and whoever finishes a phase plans the next:

    task = claim(board)
    while task >= 0:
        do(task)
        if finish(board):
            publish(board, plan_next_phase())
        task = claim(board)

Nobody waits for a particular thread, only for tasks that were claimed.
"""

from collections.abc import Callable

import numpy as np

from skmlx._runtime.intrinsics import atomic_add, atomic_load, atomic_store, compare_and_swap, yield_core
from skmlx._runtime.jit import Array, helper, inline
from skmlx._runtime.threads import run_team

# Counters run on from phase to phase, and those that different threads write are a cache line apart.
_CLAIMED, _FINISHED, _PUBLISHED, _PHASE_START, _CLOSED = 0, 16, 32, 33, 34
_SPINS_BEFORE_YIELD = 2000


def run(work: Callable[[Array, int], object], n_tasks: int, n_threads: int) -> None:
    """Call `work(board, worker)` on a team, whose first phase has `n_tasks` tasks, at least one."""
    board = np.zeros(48, np.int64)
    board[_PUBLISHED] = n_tasks

    def work_or_close(worker: int) -> None:
        try:
            work(board, worker)
        except BaseException:  # the others would wait for its task for ever
            board[_CLOSED] = True
            board[_PUBLISHED] = 2**62
            raise

    run_team(work_or_close, n_threads)


@helper
def wait_for(counters: Array, index: int, value: int) -> None:
    """Wait until a counter that an earlier task will advance has reached `value`."""
    spins = 0
    while atomic_load(counters, index) < value:
        spins += 1
        if spins > _SPINS_BEFORE_YIELD:
            yield_core()


@helper
def claim(board: Array) -> int:
    """Wait for a task and return its number within the phase, or -1 once the board is closed."""
    while True:
        ticket = atomic_load(board, _CLAIMED)
        wait_for(board, _PUBLISHED, ticket + 1)
        if atomic_load(board, _CLOSED):
            return -1
        if compare_and_swap(board, _CLAIMED, ticket, ticket + 1):
            return ticket - board[_PHASE_START]


@inline
def finish(board: Array) -> bool:
    """Report a task as done, and return whether it was the last of its phase."""
    published = board[_PUBLISHED]  # read first: once our task counts as done, the next phase may open
    return atomic_add(board, _FINISHED, 1) + 1 == published


@inline
def publish(board: Array, n_tasks: int) -> None:
    """Open the next phase, or close the board if it has no tasks."""
    board[_PHASE_START] = board[_PUBLISHED]
    if not n_tasks:
        atomic_store(board, _CLOSED, 1)
    atomic_store(board, _PUBLISHED, board[_PUBLISHED] + max(n_tasks, 1))
