import numpy as np
from scipy import sparse

from skmlx.cluster import KMeans


def exercise() -> None:
    rows = np.random.default_rng(0).integers(0, 3, (200, 2)).astype(np.float64)  # with ties, to be settled
    for X in (rows, rows.astype(np.float32), sparse.csr_array(rows)):
        for init in ("k-means++", [[0, 0], [2, 2]]):
            model = KMeans(2, init=init).fit(X)
            model.predict(X)
            model.transform(X)
    for dtype in (np.float64, np.float32):  # enough rows to be seeded through their codes
        KMeans(2).fit(np.tile(rows, (50, 1)).astype(dtype))
