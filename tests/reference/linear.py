"""Linear models by their textbook formulas, and data to try them on."""

import numpy as np
from scipy import special


def regression_data(rng, n_rows, n_columns, density=1.0):
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    return X, X @ (rng.normal(size=n_columns) * (np.arange(n_columns) < 8)) + 3 + rng.normal(size=n_rows)


def class_data(rng, n_rows, n_columns, n_classes, density=1.0):
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    scores = X @ rng.normal(size=(n_columns, n_classes)) / np.sqrt(n_columns * density)
    return X, (2 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def ridge(X, y, alpha, weights, fit_intercept=True):
    """The shortest minimiser, and its intercept."""
    mean, level = (np.average(a, axis=0, weights=weights) * fit_intercept for a in (X, y))
    roots = np.sqrt(weights)
    stacked = np.vstack([roots[:, None] * (X - mean), np.sqrt(alpha) * np.eye(X.shape[1])])
    coef = np.linalg.lstsq(stacked, np.append(roots * (y - level), np.zeros(X.shape[1])), rcond=1e-11)[0]
    return coef, level - mean @ coef


def elastic_net_penalty(coef, l1_ratio):
    return l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * np.square(coef).sum()


def elastic_net_objective(model, X, y, weights=None):
    errors = X @ model.coef_ + model.intercept_ - y
    return np.average(errors**2, weights=weights) / 2 + model.alpha * elastic_net_penalty(model.coef_, model.l1_ratio)


def scores_of(model, X):
    return X @ np.asarray(model.coef_, float).T + model.intercept_


def logistic_objective(model, X, y, weights=1.0):
    scores = scores_of(model, X)
    scores = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    losses = special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    penalised = np.append(model.coef_, model.intercept_ / model.intercept_scaling * (model.solver == "liblinear"))
    return (weights * losses).sum() + elastic_net_penalty(penalised, model.l1_ratio) / model.C


def svm_objective(model, X, y, weights=1.0):
    scores = scores_of(model, X)
    is_own = y[:, None] == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1)
    if model.multi_class == "crammer_singer":
        losses = (scores + ~is_own).max(axis=1) - scores[is_own]
    else:
        shortfalls = (1 - np.where(is_own, scores, -scores)).clip(0)
        losses = (shortfalls if model.loss == "hinge" else shortfalls**2).sum(axis=1)
    penalised = np.append(model.coef_, model.intercept_ / model.intercept_scaling)
    return model.C * (weights * losses).sum() + elastic_net_penalty(penalised, model.penalty == "l1")


def softmax_descent(X, y, rate, alpha, batch_size, n_epochs):
    """Mini-batch gradient descent on the softmax loss, in the order of the rows."""
    coef, intercept = np.zeros((y.max() + 1, X.shape[1])), np.zeros(y.max() + 1)
    for _ in range(n_epochs):
        for first in range(0, len(X), batch_size):
            rows, labels = X[first : first + batch_size], y[first : first + batch_size]
            errors = special.softmax(rows @ coef.T + intercept, axis=1) - np.eye(len(coef))[labels]
            coef -= rate * (errors.T @ rows / len(rows) + alpha * coef)
            intercept -= rate * errors.mean(axis=0)
    return coef, intercept
