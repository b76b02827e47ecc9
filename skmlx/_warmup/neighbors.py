from typing import Any

import numpy as np
from scipy import sparse

from skmlx.neighbors import KNeighborsClassifier, NearestNeighbors


def exercise() -> None:
    rows = np.random.default_rng(0).random((2**15, 3))
    searches: list[dict[str, Any]] = [{"p": p} for p in (1, 2, 3, 1.5, np.inf)]
    searches += [{"metric": metric} for metric in ("cosine", "hamming", "nan_euclidean")]
    searches += [{"metric": "seuclidean", "metric_params": {"V": np.ones(3)}}]
    for parameters in searches:
        for X in (rows, rows.astype(np.float32), sparse.csr_array(rows)):
            if sparse.issparse(X) and (parameters.get("p") == np.inf or parameters.get("metric") == "nan_euclidean"):
                continue
            for algorithm in ("auto", "brute"):
                model = NearestNeighbors(algorithm=algorithm).set_params(**parameters).fit(X)
                model.kneighbors(X[:100])  # enough to repay the codes
                model.radius_neighbors(X[:2], np.inf)
    KNeighborsClassifier().fit(rows, rows[:, 0] > 0.5).predict(rows[:2])
    NearestNeighbors(n_neighbors=100, algorithm="brute").fit(rows).kneighbors(rows[:2])
    NearestNeighbors().fit(rows).kneighbors()  # enough queries to be sorted
    NearestNeighbors().fit(np.tile(rows.reshape(-1, 384), (4, 1))).kneighbors()  # wide enough for stages
