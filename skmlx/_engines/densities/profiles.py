"""Smoothing kernels as functions of distance.

A sum of them is held as `total * exp(peak)`, with the largest term factored out, so the tails never underflow.
"""

import math
from typing import NamedTuple

import numpy as np

from skmlx._engines.distances.blocks import LANES
from skmlx._math.elementary import exp
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, helper, inline

KERNELS = ("gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine")
GAUSSIAN, EXPONENTIAL, TOPHAT, EPANECHNIKOV, LINEAR, COSINE = range(6)
PLAIN, SQUARED, SQUARED_CHORD = range(3)
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11)))


class Profile(NamedTuple):
    kind: int
    bandwidth: float
    reduction: int  # how the values that it is given relate to distances


def log_ball_volume(n_features: int) -> float:
    return n_features / 2 * math.log(math.pi) - math.lgamma(n_features / 2 + 1)


def log_volume(profile: Profile, d: int) -> float:
    """The logarithm of the kernel's integral over d Euclidean dimensions."""
    over_ball = (
        d / 2 * math.log(2) + math.lgamma(d / 2 + 1),
        math.lgamma(d + 1),
        0.0,
        math.log(2 / (d + 2)),
        -math.log(d + 1),
        # The sine's series about the ball's edge, integrated term by term.
        math.log(
            sum((-1) ** k * (math.pi / 2) ** (2 * k + 1) / math.perm(d + 2 * k + 1, 2 * k + 1) for k in range(11))
        ),
    )
    return over_ball[profile.kind] + log_ball_volume(d) + d * math.log(profile.bandwidth)


def as_masses(profile: Profile, weights: Array) -> Array:
    """Weights in the form that `add_terms` takes."""
    with np.errstate(divide="ignore"):
        return np.log(weights) if profile.kind <= EXPONENTIAL else weights


@inline
def _distance(reduction: int, value: float) -> float:
    if reduction == SQUARED_CHORD:
        return 2 * math.asin(min(math.sqrt(value) / 2, 1.0))
    return math.sqrt(value) if reduction == SQUARED else value


@inline
def log_ceiling(profile: Profile, value: float) -> float:
    """A bound on the kernel's logarithm, here and farther out."""
    u = _distance(profile.reduction, value) / profile.bandwidth
    if profile.kind <= EXPONENTIAL:
        return -0.5 * u * u if profile.kind == GAUSSIAN else -u
    return 0.0 if u < 1 else -np.inf


@inline
def _quarter_cosine(u: float) -> float:
    """cos(u pi / 2) for u from 0 to 1, as a sine so that it keeps its digits near the edge."""
    angle, series = (1 - u) * (math.pi / 2), 0.0
    for coefficient in _SINE_SERIES:
        series = series * (angle * angle) + coefficient
    return series * angle


@inline
def _sum(values: Array) -> float:
    totals = simd.splat(0.0, LANES)
    for first in range(0, len(values), LANES):
        totals += simd.load(values, first, LANES)
    return simd.sum_lanes(totals)


@helper
def add_terms(profile: Profile, values: Array, masses: Array, peak: float, total: float) -> tuple[float, float]:
    """The sum after some more rows, a multiple of `LANES`. Their reduced distances, `values`, are overwritten."""
    kind, bandwidth, reduction = profile
    n_rows, inverse = len(values), 1 / bandwidth
    if kind == GAUSSIAN and reduction == SQUARED:
        for row in range(n_rows):
            values[row] = masses[row] - values[row] * inverse * (0.5 * inverse)
    else:
        if reduction == SQUARED:
            for row in range(n_rows):
                values[row] = math.sqrt(values[row])
        elif reduction == SQUARED_CHORD:
            for row in range(n_rows):
                values[row] = _distance(reduction, values[row])
        if kind == COSINE:
            for row in range(n_rows):
                values[row] = masses[row] * _quarter_cosine(min(values[row] / bandwidth, 1.0))
        else:
            for row in range(n_rows):
                u = values[row] / bandwidth
                height = 1.0 if kind == TOPHAT else 1 - u * u if kind == EPANECHNIKOV else 1 - u
                bounded = masses[row] * height if u < 1 else 0.0
                values[row] = bounded if kind > EXPONENTIAL else masses[row] - (0.5 * u * u if kind == GAUSSIAN else u)
    if kind > EXPONENTIAL:
        return 0.0, total + _sum(values)
    peaks = simd.splat(peak, LANES)
    for first in range(0, n_rows, LANES):
        peaks = simd.maximum(simd.load(values, first, LANES), peaks)
    highest = simd.max_lanes(peaks)
    if highest == -np.inf:
        return peak, total
    if highest > peak:
        total *= exp(peak - highest)
    for row in range(n_rows):
        values[row] = exp(values[row] - highest)
    return highest, total + _sum(values)
