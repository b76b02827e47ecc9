"""`exp` and `log` in plain arithmetic, so that loops over them vectorise. Both are within 2 ulp of libm."""

import numpy as np

from skmlx._runtime.jit import inline

ROUNDER = 1.5 * 2.0**52  # adding it rounds a float below 2**51 to an integer, which its low bits then hold
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E = 1.4426950408889634
_SQRT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))


@inline
def bits_of(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@inline
def float_from(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@inline
def exp(x: float) -> float:
    """Zero below -708 and infinite above 709."""
    shifted = x * _LOG2_E + ROUNDER
    n = shifted - ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    # The Taylor series to r**13, in Estrin's scheme for a short chain of dependencies.
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    result = series * float_from((bits_of(shifted) + 1023 & 0x7FF) << 52)
    result = 0.0 if x < -708.0 else result
    return np.inf if x > 709.0 else result


@inline
def log(x: float) -> float:
    """For positive, finite, normal numbers only."""
    offset = bits_of(x) - _SQRT_HALF_BITS
    n = float_from((offset >> 52) + ROUNDER_BITS) - ROUNDER
    f = float_from((offset & (2**52 - 1)) + _SQRT_HALF_BITS) - 1.0
    # log(1 + f) = 2 atanh(s), and |s| < 0.172.
    s = f / (2.0 + f)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = (2 / 3 + z * (2 / 5)) + z2 * (2 / 7 + z * (2 / 9))
    middle = (2 / 11 + z * (2 / 13)) + z2 * (2 / 15 + z * (2 / 17))
    tail = z * (low + z4 * (middle + z4 * (2 / 19 + z * (2 / 21))))
    return n * _LN2_HIGH + (f - (s * (f - tail) - n * _LN2_LOW))


@inline
def log1p(x: float) -> float:
    """For finite x above -1."""
    total = 1.0 + x
    return log(total) + (x - (total - 1.0)) / total


@inline
def sigmoid(x: float) -> float:
    small = exp(-abs(x))
    return (1.0 if x >= 0 else small) / (1.0 + small)


@inline
def softplus(x: float) -> float:
    """log(1 + exp(x))"""
    return (x if x > 0 else 0.0) + log1p(exp(-abs(x)))
