"""The sufficient statistics of a Gaussian mixture, from one pass that holds responsibilities for a run of rows only."""

import dataclasses
from collections.abc import Callable

import numpy as np

from skmlx._engines.bayes.gaussians import Gaussians, float_rows, rows_per_run
from skmlx._engines.bayes.posterior import normalise
from skmlx._math.indices import padded
from skmlx._math.tile import HEIGHT, WIDTH, product, spread
from skmlx._runtime import simd
from skmlx._runtime.jit import Array, helper, kernel
from skmlx._runtime.threads import run_tasks

_NEGLIGIBLE = 2.0**-70  # such a responsibility is lost in rounding, and most are smaller
_GATHERED_ROWS = 64
_HELD_ENTRIES = 2**22  # of partial sums that wait to be added

# From a run of rows and where it starts: its responsibilities (k, rows), and each row's log evidence and entropy.
Assign = Callable[[Array, int], tuple[Array, Array, Array]]


@dataclasses.dataclass(frozen=True)
class Sums:
    """Weighted sums over rows, about an origin for each component. Sums about the same origins add."""

    mass: Array  # (k,)
    deviations: Array  # (k, d)
    squares: Array  # (k, d, d), of which the lower triangles count; or the diagonals alone, (k, d)
    log_evidence: float
    entropy: float

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclasses.dataclass(frozen=True)
class Statistics:
    mass: Array  # (k,), positive
    means: Array  # (k, d)
    covariances: Array  # (k, d, d) or (k, d)
    mean_log_evidence: float
    entropy: float

    @classmethod
    def about(cls, origins: Array, sums: Sums, ridge: float, least_mass: float) -> "Statistics":
        mass = sums.mass + least_mass
        drift = sums.deviations / mass[:, None]
        if sums.squares.ndim == 2:
            covariances = sums.squares / mass[:, None] - drift * drift + ridge
        else:
            squares = np.where(np.tri(drift.shape[1], dtype=bool), sums.squares, sums.squares.transpose(0, 2, 1))
            covariances = squares / mass[:, None, None] - drift[:, :, None] * drift[:, None]
            np.einsum("kii->ki", covariances)[:] += ridge
        return cls(mass, origins + drift, covariances, sums.log_evidence / sums.mass.sum(), sums.entropy)

    @property
    def variances(self) -> Array:
        return self.covariances if self.covariances.ndim == 2 else self.covariances.diagonal(axis1=1, axis2=2)


def sums_about(X: Array, all_weights: Array, assign: Assign, origins: Array, is_diagonal: bool, n_threads: int) -> Sums:
    (k, d), width = origins.shape, padded(origins.shape[1], WIDTH)
    run, height = rows_per_run(k, d, is_diagonal), 1 if is_diagonal else width

    def add_up(start: int) -> Sums:
        rows, weights = float_rows(X, start, start + run), all_weights[start : start + run]
        shares, log_evidence, entropy = assign(rows, start)
        mass, deviations, squares = np.zeros(k), np.zeros((k, width)), np.zeros((k, height, width))
        scratch = np.zeros((_GATHERED_ROWS, width)), np.empty(_GATHERED_ROWS)
        _add_rows(rows, weights, shares, origins, *scratch, mass, deviations, squares)
        squares = squares[:, 0, :d] if is_diagonal else squares[:, :d, :d]
        return Sums(mass, deviations[:, :d], squares, float(weights @ log_evidence), float(weights @ entropy))

    def parts(starts: range) -> list[Sums]:
        return run_tasks(lambda index, _: add_up(starts[index]), len(starts), n_threads)

    starts, wave = range(0, len(X), run), max(n_threads, _HELD_ENTRIES // (k * height * width))
    in_order = (part for first in range(0, len(starts), wave) for part in parts(starts[first : first + wave]))
    return sum(in_order, next(in_order))


def responsibilities(model: Gaussians) -> Assign:
    def assign(rows: Array, _: int) -> tuple[Array, Array, Array]:
        scores = model.log_joint(rows)
        return scores, *normalise(scores)

    return assign


@helper
def _add_gathered(gaps: Array, roots: Array, count: int, d: int, deviations: Array, squares: Array) -> None:
    """Add the first `count` rows of `gaps`, which have been scaled by `roots`, to one component's sums."""
    width = gaps.shape[1]
    for column in range(0, width, WIDTH):
        total = total_square = simd.splat(0.0, WIDTH)
        for i in range(count):
            gap = simd.load(gaps, i * width + column, WIDTH)
            total = simd.multiply_add(spread(roots, i), gap, total)
            total_square = simd.multiply_add(gap, gap, total_square)
        simd.add_to(deviations, column, total)
        if len(squares) == 1:
            simd.add_to(squares, column, total_square)
            continue
        for j in range(column, d, HEIGHT):
            tile = product(gaps, j, 1, width, gaps, column, width, count)
            for i in range(HEIGHT):
                simd.add_to(squares, (j + i) * width + column, tile[i])


@kernel
def _add_rows(
    X: Array,
    weights: Array,
    shares: Array,
    origins: Array,
    gaps: Array,
    roots: Array,
    mass: Array,
    deviations: Array,
    squares: Array,
) -> None:
    """Add to the last three arguments, for each component, the rows that it has a share (k, n) of."""
    n, d = X.shape
    width, whole = gaps.shape[1], d & ~3
    for k in range(len(origins)):
        count, total = 0, 0.0
        for i in range(n):
            if shares[k, i] > _NEGLIGIBLE:
                total += shares[k, i] * weights[i]
                roots[count] = root = np.sqrt(shares[k, i] * weights[i])
                for j in range(0, whole, 4):
                    gap = simd.load(X, i * d + j, 4) - simd.load(origins, k * d + j, 4)
                    simd.store(gaps, count * width + j, gap * simd.splat(root, 4))
                for j in range(d & 3):
                    gaps[count, whole + j] = (X[i, whole + j] - origins[k, whole + j]) * root
                count += 1
            if count == len(roots) or i == n - 1:
                _add_gathered(gaps, roots, count, d, deviations[k], squares[k])
                count = 0
        mass[k] += total
