"""Sums of floats with no rounding, which are therefore the same in any order and any grouping."""

from fractions import Fraction

import numpy as np

from skmlx._math.elementary import bits_of
from skmlx._runtime.jit import Array, kernel, readonly

_LOW_BITS = 26  # a significand is added in two halves, which leaves room for 2**36 terms


@kernel
def _add_by_exponent(values: Array, sums: Array) -> None:
    """Add each value's signed significand to `sums` (2048, 2), in the row of its exponent."""
    for i in range(len(values)):
        bits = bits_of(values[i])
        exponent, sign = bits >> 52 & 2047, bits >> 63
        significand = ((bits & 2**52 - 1 | np.int64(exponent > 0) << 52) ^ sign) - sign
        sums[max(exponent, 1), 0] += significand & 2**_LOW_BITS - 1
        sums[max(exponent, 1), 1] += significand >> _LOW_BITS


def exact_sum(values: Array) -> Fraction:
    if values.dtype.kind in "bu":
        return Fraction(int(values.sum()))
    sums = np.zeros((2048, 2), np.int64)
    _add_by_exponent(readonly(np.ascontiguousarray(values, np.float64)), sums)
    exponents = np.flatnonzero(sums[:, 0] | sums[:, 1])
    terms = zip(exponents.tolist(), sums[exponents].tolist(), strict=True)
    return Fraction(sum(low + (high << _LOW_BITS) << exponent for exponent, (low, high) in terms), 2**1075)
