"""Sorted `heaps` short enough for SIMD registers, where an offer takes no branch and so no misprediction.

They are always `HEAP_LANES` long. Lanes past the k-th hold minus infinity, which nothing displaces.
"""

from typing import Any

import numpy as np

from skmlx._runtime import simd
from skmlx._runtime.jit import inline

HEAP_LANES = 16
_NEXT = tuple(range(1, HEAP_LANES + 1))


@inline
def offer_value(values: Any, value: float) -> Any:
    """The values with this one in place of the worst, if it is better."""
    following = simd.shuffle(values, simd.splat(-np.inf, HEAP_LANES), _NEXT)
    return simd.maximum(following, simd.minimum(values, simd.splat(np.float64(value), HEAP_LANES)))


@inline
def offer(values: Any, rows: Any, value: float, row: int) -> tuple[Any, Any]:
    new_values, new_rows = simd.splat(value, HEAP_LANES), simd.splat(row, HEAP_LANES)
    worse = (values > new_values) | ((values == new_values) & (rows > new_rows))
    # Each worse lane takes what follows it, among the worse lanes and then the newcomer.
    following = simd.shuffle(simd.where(worse, rows, new_rows), new_rows, _NEXT)
    return offer_value(values, value), simd.where(worse, following, rows)
