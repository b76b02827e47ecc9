"""Log densities of rows under weighted Gaussians. Each mean is subtracted before anything is squared."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skmlx._engines.bayes.posterior import Posterior
from skmlx._math.elementary import log
from skmlx._math.indices import padded
from skmlx._math.tile import HEIGHT, WIDTH, product
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, inline, kernel, readonly

_LANES = 16  # rows side by side: enough independent sums to hide the latency of each
_BLOCK = 48  # rows that share one reading of a triangular factor
_MISMATCH = "The model's means, variances and weights differ in shape."
_LOG_TWO_PI = float(np.log(2 * np.pi))


def float_rows(X: Array, start: int, stop: int) -> Array:
    """A run of rows as the kernels take them. Converting run by run needs no copy of X, and no other kernel."""
    return readonly(np.ascontiguousarray(X[start:stop], np.float64))


def log_determinants(factors: Array) -> Array:
    return np.log(factors if factors.ndim == 2 else factors.diagonal(axis1=1, axis2=2)).sum(axis=1)


class Gaussians:
    """`factors` whiten rows from the right: upper triangular (k, d, d), or diagonal and given as (k, d)."""

    def __init__(self, means: Array, factors: Array, log_weights: Array) -> None:
        self.means, self.is_diagonal = np.array(means, np.float64, order="C"), factors.ndim == 2
        k, d = self.means.shape
        if factors.shape != ((k, d) if self.is_diagonal else (k, d, d)) or log_weights.shape != (k,) or not k:
            raise ValueError(_MISMATCH)
        if self.is_diagonal:
            self._factors = np.array(factors, np.float64, order="C")
        else:
            self._factors = np.zeros((k, padded(d, HEIGHT), d))
            self._factors[:, :d] = factors.transpose(0, 2, 1)
        self._offsets = log_weights + log_determinants(np.asarray(factors, np.float64)) - d / 2 * _LOG_TWO_PI

    @classmethod
    def naive(cls, means: Array, variances: Array, priors: Array, *, up_to_a_constant: bool) -> "Gaussians":
        """Diagonal ones, in one call, since users may edit the arrays between two single rows.

        `up_to_a_constant` leaves out the columns on which all agree. They cannot change the posterior, but a value
        far from a column that was constant would drown all other evidence in rounding.
        """
        self = cls.__new__(cls)
        self.means, self._factors, self._offsets = (
            np.array(a, np.float64, order="C") for a in (means, variances, priors)
        )
        if self.means.shape != self._factors.shape or self._offsets.shape != self.means.shape[:-1] or not len(priors):
            raise ValueError(_MISMATCH)
        self.is_diagonal = True
        _whiten(self.means, self._factors, self._offsets, up_to_a_constant)
        return self

    def log_joint(self, rows: Array) -> Array:
        """(k, rows), for rows from `float_rows`."""
        out, d = np.empty((len(self.means), len(rows))), rows.shape[1]
        if self.is_diagonal:
            _diagonal(rows, self.means, self._factors, self._offsets, np.empty((d, _LANES)), out)
        else:
            _triangular(rows, self.means, self._factors, self._offsets, *np.empty((2, d, _BLOCK)), out)
        return out

    def posterior(self, X: Array, n_threads: int, check_finite: Callable[[Array], None]) -> Posterior:
        """`check_finite` is shown only the runs of rows whose scores suggest a NaN or an infinity."""
        if X.shape[1] != self.means.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the model's means have {self.means.shape[1]}.")
        likeliest = self._offsets.argmax()

        def joint(start: int, stop: int) -> Array:
            scores = self.log_joint(float_rows(X, start, stop))
            if not np.isfinite(scores[likeliest]).all():
                check_finite(X[start:stop])
                if not (scores.max(axis=0) > -np.inf).all():
                    raise ValueError("X has a row so far from every mean that its distances overflow. Rescale X.")
            return scores

        k, d = self.means.shape
        return Posterior(joint, len(X), k, rows_per_run(k, d, self.is_diagonal), n_threads)


def rows_per_run(k: int, d: int, is_diagonal: bool) -> int:
    """Few enough that rows and scores stay in the cache, and that a run of wide rows is short."""
    return _BLOCK * (1 + (2**18 // (d + 4 * k + 8) if is_diagonal else 2**17 // (d + 2 * k + 8) + 256) // _BLOCK)


@kernel(reorder=True)
def _whiten(means: Array, spreads: Array, weights: Array, drops_shared: bool) -> None:
    """Turn `spreads` from variances into factors, and `weights` into the log densities at the means."""
    (n_gaussians, d), heaviest = means.shape, 0
    for k in range(n_gaussians):
        heaviest = k if weights[k] > weights[heaviest] else heaviest
    for k in range(n_gaussians):
        total = d * _LOG_TWO_PI
        for j in range(d):
            variance = 1e-300 if spreads[k, j] < 1e-300 else spreads[k, j]  # var_smoothing=0 allows zeros
            spreads[k, j] = 1 / np.sqrt(variance)
            total += log(variance)
        weights[k] = np.log(weights[k]) - total / 2
    for j in range(d if drops_shared else 0):
        for k in range(n_gaussians):
            if weights[k] > -np.inf and (means[k, j] != means[heaviest, j] or spreads[k, j] != spreads[heaviest, j]):
                break
        else:
            for k in range(n_gaussians):
                spreads[k, j] = 0


@inline
def _transpose(X: Array, first: int, columns: Array) -> None:
    """Copy rows from `first` on into the columns of `columns`, repeating the last row if they run out."""
    for i in range(0, columns.shape[1], 2):
        one, other = X[min(first + i, len(X) - 1)], X[min(first + i + 1, len(X) - 1)]
        for j in range(len(one)):
            simd.store(columns, j * columns.shape[1] + i, simd.splat(one[j], 1))
            simd.store(columns, j * columns.shape[1] + i + 1, simd.splat(other[j], 1))


@inline
def _put(out: Array, k: int, first: int, scores: Any, n_lanes: int) -> None:
    if first + n_lanes <= out.shape[1]:
        simd.store(out, k * out.shape[1] + first, scores)
    else:
        for i in range(out.shape[1] - first):
            out[k, first + i] = simd.lane(scores, i)


@kernel
def _diagonal(X: Array, means: Array, scales: Array, offsets: Array, columns: Array, out: Array) -> None:
    """Fill `out` (k, n). `columns` (d, _LANES) is scratch."""
    if len(X) == 1:  # the same steps in one lane, with nothing to transpose
        for k in range(len(means)):
            alone = simd.splat(0.0, 1)
            for j in range(X.shape[1]):
                distance = simd.splat((X[0, j] - means[k, j]) * scales[k, j], 1)
                alone = simd.multiply_add(distance, distance, alone)
            out[k, 0] = offsets[k] - 0.5 * simd.lane(alone, 0)
        return
    for first in range(0, len(X), _LANES):
        _transpose(X, first, columns)
        for k in range(len(means)):
            total = simd.splat(0.0, _LANES)
            for j in range(X.shape[1]):
                gap = simd.load(columns, j * _LANES, _LANES) - simd.splat(means[k, j], _LANES)
                z = gap * simd.splat(scales[k, j], _LANES)
                total = simd.multiply_add(z, z, total)
            _put(out, k, first, simd.splat(offsets[k], _LANES) - simd.splat(0.5, _LANES) * total, _LANES)


@kernel
def _triangular(X: Array, means: Array, lower: Array, offsets: Array, columns: Array, gaps: Array, out: Array) -> None:
    """Fill `out` (k, n). `lower` (k, padded d, d) holds the transposed factors; two (d, _BLOCK) arrays are scratch."""
    n, d = X.shape
    for first in range(0, n, _BLOCK):
        _transpose(X, first, columns)
        for k in range(len(means)):
            for j in range(d):
                mean = simd.splat(means[k, j], _LANES)
                for i in range(0, _BLOCK, _LANES):
                    simd.store(gaps, j * _BLOCK + i, simd.load(columns, j * _BLOCK + i, _LANES) - mean)
            for i in range(0, min(_BLOCK, n - first), WIDTH):
                total = simd.splat(0.0, WIDTH)
                for j in range(0, d, HEIGHT):
                    z = product(lower, (k * lower.shape[1] + j) * d, d, 1, gaps, i, _BLOCK, min(j + HEIGHT, d))
                    total += simd.multiply_add(z[0], z[0], z[1] * z[1]) + simd.multiply_add(z[2], z[2], z[3] * z[3])
                _put(out, k, first + i, simd.splat(offsets[k], WIDTH) - simd.splat(0.5, WIDTH) * total, WIDTH)
