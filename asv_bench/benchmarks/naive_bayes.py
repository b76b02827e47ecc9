"""Naive Bayes."""

import numpy as np
import pandas as pd
import sklearn.naive_bayes
from scipy import sparse

import skmlx.naive_bayes

from .common import Fit, Predict, Split

LIBRARIES = {"skmlx": skmlx.naive_bayes, "sklearn": sklearn.naive_bayes}


def words(rng):
    X = sparse.random_array((100_000, 30_000), density=0.002, format="csr", rng=rng)
    return (3 * X).ceil().astype(np.int64)


CASES = {  # the model, its rows, and the number of classes
    "gaussian_200k_x_32": ("GaussianNB", lambda rng: rng.normal(size=(200_000, 32)), 8),
    "gaussian_frame_500k_x_6": ("GaussianNB", lambda rng: pd.DataFrame(rng.normal(size=(500_000, 6))), 2),
    "gaussian_float32_10k_x_784": ("GaussianNB", lambda rng: rng.random((10_000, 784), np.float32), 10),
    "gaussian_1k_x_10": ("GaussianNB", lambda rng: rng.normal(size=(1000, 10)), 3),
    "multinomial_sparse_100k": ("MultinomialNB", words, 20),
    "multinomial_sparse_binary": ("MultinomialNB", words, 2),
    "multinomial_50k_x_200": ("MultinomialNB", lambda rng: rng.poisson(1, (50_000, 200)).astype(float), 5),
    "bernoulli_sparse_100k": ("BernoulliNB", words, 20),
    "bernoulli_50k_x_200": ("BernoulliNB", lambda rng: rng.normal(size=(50_000, 200)), 5),
}


class NaiveBayes(Fit, Predict):
    params = [list(CASES), list(LIBRARIES)]

    @staticmethod
    def load(case):
        rng, (_, rows, n_classes) = np.random.default_rng(0), CASES[case]
        X, X_test = rows(rng), rows(rng)
        weights = rng.normal(size=(X.shape[1], n_classes))
        scores = [np.asarray(part @ weights) for part in (X, X_test)]
        return Split(X, X_test, *((part - scores[0].mean(axis=0)).argmax(axis=1) for part in scores))

    def make(self, case, library):
        return getattr(LIBRARIES[library], CASES[case][0])()
