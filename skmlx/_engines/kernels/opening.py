"""The first steps of SMO, in one compiled call that works out a line of the kernel matrix only when a step needs it.

An easy problem has few support vectors and ends here, at a fraction of the cost of one working set's matrix.
"""

from typing import Any

import numpy as np

from skmlx._engines.kernels.functions import Kernel, Stored, exponentiate
from skmlx._engines.kernels.smo import Variables, take_steps
from skmlx._runtime.jit import Array, helper, kernel, readonly

_FEWEST_LINES, _ENTRIES, _MOST_STEPS = 96, 2**17, 1000


@helper
def _write_gaussian_line(features: Array, row: int, line: Array) -> None:
    """From expanded points in columns, whose last two features are each other's partners."""
    n_plain = len(features) - 2
    for k in range(len(line)):
        line[k] = features[n_plain, row] + features[n_plain, k]
    for feature in range(n_plain):
        values, value = features[feature], features[feature, row]
        for k in range(len(line)):
            line[k] += value * values[k]
    exponentiate(line, 1.0)


@kernel
def _open(
    table: Array, stored: Array, lines: Array, slots: Array, variables: Variables, epsilon: float, tol: float,
    max_steps: int, scratch: Array,
) -> int:  # fmt: skip
    """`table` is a kernel matrix if `stored` names its rows, and else the points. `scratch[2]` is the diagonal."""
    n_steps = n_lines = 0
    while True:
        taken, row = take_steps(lines, slots, scratch[2], variables, epsilon, tol, max_steps - n_steps, scratch)
        n_steps += taken
        if row < 0 or n_lines == len(lines):
            return n_steps
        line, slots[row] = lines[n_lines], n_lines
        n_lines += 1
        if len(stored):
            for k in range(len(line)):
                line[k] = table[stored[row], stored[k]]
        else:
            _write_gaussian_line(table, row, line)


def open_lazily(
    function: Kernel, points: Any, which: Array, variables: Variables, epsilon: float, tol: float, max_steps: int
) -> int:
    """As `descend`, for a kernel with enough `most_opened_rows`. It may stop sooner."""
    if isinstance(function, Stored):
        table, stored = function.matrix, points[which]
    else:
        table, stored = readonly(np.ascontiguousarray(points[which].T)), which[:0]
    size, most = len(which), min(max_steps, _MOST_STEPS)
    lines = np.empty((min(size, _FEWEST_LINES + _ENTRIES // size), size))
    lines[0] = 0  # the first pass reads it, for a step of zero
    return _open(table, stored, lines, np.full(size, -1), variables, epsilon, tol, most, np.ones((3, size)))
