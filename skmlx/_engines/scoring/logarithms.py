"""The sum behind entropy and its relatives."""

import math

import numpy as np

from skmlx._math.elementary import log
from skmlx._runtime.jit import Array, kernel, readonly

_LIFT = 2.0**60  # takes a subnormal number into the range of `log`
_LOG_LIFT = math.log(_LIFT)


def expected_log(p: Array, values: Array) -> Array:
    """`sum(p * log(values))` along the last axis, over the entries at which p is not zero."""
    p, values = (p, values) if p.shape == values.shape else np.broadcast_arrays(p, values)
    out = np.empty(p.shape[:-1])
    _sum_rows(*(readonly(np.ascontiguousarray(a).reshape(out.size, -1)) for a in (p, values)), out.reshape(-1))
    return out[()]


@kernel(reorder=True)
def _sum_rows(p: Array, values: Array, out: Array) -> None:
    for row in range(len(out)):
        total = 0.0
        for j in range(p.shape[1]):
            value = values[row, j]
            is_tiny = value < 1e-300
            logarithm = log(value * _LIFT if is_tiny else value) - (_LOG_LIFT if is_tiny else 0.0)
            total += p[row, j] * (logarithm if value > 0 else -np.inf) if p[row, j] > 0 else 0.0
        out[row] = total
