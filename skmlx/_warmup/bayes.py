import numpy as np
from scipy import sparse

from skmlx.mixture import GaussianMixture
from skmlx.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB


def exercise() -> None:
    counts, y = np.random.default_rng(0).integers(0, 9, (40, 2)), np.arange(40) % 2
    for X in (counts, counts.astype(np.float64), counts.astype(np.float32)):
        GaussianNB().fit(X, y).predict_proba(X)
        GaussianMixture(2, max_iter=1).fit_predict(X)
        for model in (MultinomialNB(), BernoulliNB()):
            for held in (X, sparse.csr_array(X)):
                model.fit(held, y).predict(held)
