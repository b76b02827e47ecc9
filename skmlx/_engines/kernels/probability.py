"""From decision values to probabilities."""

import numpy as np
from scipy import optimize, special

from skmlx._runtime.jit import Array

_LEAST_PROBABILITY = 1e-7


def fit_sigmoid(decisions: Array, is_positive: Array, weights: Array) -> tuple[float, float]:
    """Platt's A and B, for which `1 / (1 + exp(A * decision + B))` is the probability of the positive class."""
    weights = weights / weights.mean()
    positive, negative = weights[is_positive].sum(), weights[~is_positive].sum()
    targets = np.where(is_positive, (positive + 1) / (positive + 2), 1 / (negative + 2))
    scale = max(1.0, np.abs(decisions).mean())
    design = np.stack([decisions / scale, np.ones(len(decisions))])

    def loss(parameters: Array) -> tuple[float, Array]:
        logits = -parameters @ design
        losses, slopes = np.logaddexp(0, logits) - targets * logits, targets - special.expit(logits)
        return weights @ losses / len(weights), design @ (weights * slopes) / len(weights)

    slope, offset = optimize.minimize(loss, [0.0, np.log((negative + 1) / (positive + 1))], jac=True, tol=1e-8).x
    return slope / scale, offset


def couple(wins: Array, n_classes: int) -> Array:
    """The class probabilities that best agree with the pairwise ones, by the second method of Wu, Lin and Weng.

    `wins` has a column for each pair of classes in order, with the probability of the first.
    """
    wins = wins.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if n_classes == 2:
        return np.hstack([wins, 1 - wins])
    (first, second), classes = np.triu_indices(n_classes, 1), np.arange(n_classes)
    beats = np.zeros((len(wins), n_classes, n_classes))
    beats[:, first, second], beats[:, second, first] = wins, 1 - wins
    # Adding one to every entry makes the form definite, and is a constant where the probabilities sum to one.
    form = 1 - beats * beats.transpose(0, 2, 1)
    form[:, classes, classes] += np.square(beats).sum(axis=1)
    odds = np.linalg.solve(form, np.ones((len(wins), n_classes, 1)))[..., 0].clip(_LEAST_PROBABILITY**2)
    return odds / odds.sum(axis=1, keepdims=True)
