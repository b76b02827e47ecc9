"""The statistics from which a run starts. A seed gives the same ones wherever the rows are."""

import copy

import numpy as np

from skmlx._engines.bayes.components import Statistics
from skmlx._engines.bayes.sample import Sample, Shares
from skmlx._engines.kmeans.draws import distinct_rows
from skmlx._engines.kmeans.remote_points import cpu_points, rows_in_order
from skmlx._engines.kmeans.seeding import plus_plus
from skmlx._runtime.jit import Array, readonly
from skmlx._runtime.remote import ByPiece, Remote, collect, each
from skmlx.cluster import KMeans

_MOST_SHUFFLED = 2**18  # rows. NumPy draws evenly by shuffling them all, which a cluster's client cannot afford
_DRAWS_AT_ONCE = 2**16


def first_statistics(sample: Sample, method: str, k: int, ridge: float, random: np.random.RandomState) -> Statistics:
    X, weights = sample.X, sample.weights
    is_even = weights.min() == weights.max()
    if method == "kmeans":
        clusters = KMeans(k, n_init=1, random_state=random, n_jobs=sample.n_threads)
        clusters.fit(X, sample_weight=None if is_even else weights)
        return sample.summarise(each(_whole_shares, clusters.labels_, k), clusters.cluster_centers_, ridge)
    if method == "random":
        shares = each(_random_shares, X, k, _streams(random, X, k))
        return sample.summarise(shares, rows_in_order(X, np.zeros(k, int)), ridge)
    if method == "k-means++":
        seeds = plus_plus(cpu_points(X, weights, sample.n_threads).seeding(), k, random)
    elif is_even and len(X) <= _MOST_SHUFFLED:
        seeds = random.choice(len(X), k, replace=False)
    else:
        seeds = distinct_rows(weights, k, random)
    sample = Sample(rows_in_order(X, seeds), readonly(np.ones(k)), sample.is_diagonal, 1)
    return sample.summarise(_whole_shares(np.arange(k), k), sample.X, ridge)


def _whole_shares(labels: Array, k: int) -> Shares:
    components = np.arange(k)[:, None]
    return lambda rows: labels[rows] == components


def _random_shares(X: Array, k: int, random: np.random.RandomState) -> Shares:
    drawn = random.uniform(size=(len(X), k))
    return lambda rows: drawn[rows].T / drawn[rows].sum(axis=1)


def _streams(random: np.random.RandomState, X: Array | Remote, k: int) -> ByPiece:
    """The generator as each piece would find it after the earlier ones. It cannot skip, so it is run through."""
    if type(X) is not Remote:
        return ByPiece([random])
    streams = ByPiece()
    for n_rows in collect(len, X):
        streams.append(copy.deepcopy(random))
        for n_left in range(n_rows * k, 0, -_DRAWS_AT_ONCE):
            random.random_sample(min(n_left, _DRAWS_AT_ONCE))
    return streams
