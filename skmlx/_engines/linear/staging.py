"""Shuffled sparse rows, copied into consecutive order by spare threads while an epoch works through the previous ones.

A core can have only so many loads in flight, and half of a shuffled sparse epoch is spent waiting for them. The steps
are sequential, but fetching for them is not. Dense rows are fetched as fast as their copies could be handed over.
"""

import functools
from collections.abc import Callable

import numpy as np

from skmlx._engines.linear.design import Design
from skmlx._math.rows import Csr, row_entry, row_span
from skmlx._math.single_rows import look_ahead
from skmlx._runtime.jit import Array, kernel, readonly
from skmlx._runtime.threads import run_tasks

_STAGE_ENTRIES = 2**19
_PARTS = 8  # of a stage, so that the thread which took the steps can help to finish it


@kernel
def _copy_rows(X: Csr, table: Array, order: Array, starts: Array, values: Array, columns: Array, out: Array) -> None:
    """Copy the rows in `order`: their entries to the places from `starts` on, and their records of `table` to `out`."""
    for turn in range(len(order)):
        look_ahead(X, table, order, turn, len(order))
        row = order[turn]
        out[turn] = table[row]
        shift = starts[turn] - X.indptr[row]
        for position in row_span(X, row):
            place = np.uint64(position + shift)
            columns[place], values[place] = row_entry(X, row, position)


class Staging:
    """Stages hold a multiple of `batch_size` rows. `table` has a record for each row of X."""

    def __init__(self, design: Design, table: Array, batch_size: int) -> None:
        self._design, self._table, self._lengths = design, table, np.diff(design.X.indptr)
        self._height = batch_size * -(-_STAGE_ENTRIES * design.n_rows // (design.n_entries * batch_size))
        self._buffers = [(np.empty(0, design.X.dtype), np.empty(0, np.uint32))] * 2

    @staticmethod
    def pays(design: Design, batch_size: int) -> bool:
        is_past_cache = design.is_sparse and design.n_entries > 8 * _STAGE_ENTRIES
        return is_past_cache and batch_size * design.n_entries < _STAGE_ENTRIES * design.n_rows

    def _plan(self, order: Array) -> tuple[Csr, Array, list[Callable[[], object]]]:
        """The next stage's rows and records, and the jobs that fill them."""
        starts, records = np.append(0, np.cumsum(self._lengths[order])), np.empty(len(order), self._table.dtype)
        values, columns = self._buffers.pop(0)
        if starts[-1] >= len(values):
            values, columns = (np.empty(starts[-1] * 9 // 8, kind) for kind in (values.dtype, columns.dtype))
        self._buffers.append((values, columns))
        copy = functools.partial(_copy_rows, self._design.rows, self._table)
        parts = [slice(len(order) * part // _PARTS, len(order) * (part + 1) // _PARTS) for part in range(_PARTS)]
        jobs = [functools.partial(copy, order[part], starts[part], values, columns, records[part]) for part in parts]
        shape = len(order), self._design.n_columns
        return Csr(readonly(values[: starts[-1]]), readonly(columns), readonly(starts), shape), records, list(jobs)

    def _run_all(self, jobs: list[Callable[[], object]]) -> None:
        run_tasks(lambda index, _: jobs[index](), len(jobs), self._design.n_threads)

    def run(self, order: Array, n_tasks: int, task: Callable[[int, Csr, Array, int], object]) -> None:
        """Call `task(index, rows, records, first_turn)` for each of `n_tasks`, for one stage after another."""
        steps: list[Callable[[], object]] = []
        for first in range(0, len(order), self._height):
            rows, records, copies = self._plan(order[first : first + self._height])
            self._run_all(steps + copies)
            steps = [functools.partial(task, index, rows, records, first) for index in range(n_tasks)]
        self._run_all(steps)
