"""The best split by brute force: every threshold or subset, on both sides of the missing values."""

import itertools

import numpy as np
from scipy.special import xlogy


def total_impurity(criterion, y, weights):
    """Impurity times weight, averaged over the columns of y."""
    found = 0.0
    for column in y.T:
        if criterion in ("gini", "entropy"):
            mass = np.bincount(column.astype(int), weights)
            shares = mass / mass.sum()
            found += mass @ (1 - shares) if criterion == "gini" else -xlogy(mass, shares).sum() / np.log(2)
        elif criterion == "absolute_error":
            found += (np.abs(column[:, None] - column) @ weights).min()
        elif criterion == "squared_error":
            found += weights @ (column - np.average(column, weights=weights)) ** 2
        elif column.any():
            found += weights @ xlogy(column, column / np.average(column, weights=weights))
    return found / y.shape[1]


def left_sides(x, is_categorical):
    missing, values = np.isnan(x), np.unique(x[~np.isnan(x)])
    if is_categorical:
        sides = (
            np.isin(x, subset) for size in range(len(values)) for subset in itertools.combinations(values, size + 1)
        )
    else:
        sides = (x <= value for value in values)
    for left in sides:
        yield from (left, left | missing) if missing.any() else (left,)


def least_impurity(criterion, X, y, weights, min_rows=1, min_weight=0.0, is_categorical=False):
    """The least total impurity of two children; infinite if no split is allowed."""
    least = np.inf
    for x in X.T:
        for left in left_sides(x, is_categorical):
            sides = left, ~left
            if any(side.sum() < min_rows or weights[side].sum() < min_weight for side in sides):
                continue
            if criterion == "poisson" and any((y[side].any(axis=0) != y.any(axis=0)).any() for side in sides):
                continue
            least = min(least, sum(total_impurity(criterion, y[side], weights[side]) for side in sides))
    return least
