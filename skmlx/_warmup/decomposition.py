import numpy as np
from scipy import sparse

from skmlx.decomposition import PCA, TruncatedSVD


def exercise() -> None:
    rows = np.random.default_rng(0).normal(size=(64, 4))
    for X in (rows, rows.astype(np.float32)):
        for held in (X, np.asfortranarray(X), sparse.csr_array(X), sparse.csc_array(X)):
            TruncatedSVD(algorithm="arpack").fit(held)
            PCA(2, svd_solver="covariance_eigh").fit(held).score(held)
