import numpy as np
from scipy import sparse

from skmlx.cluster import KMeans


def exercise() -> None:
    rows = np.random.default_rng(0).integers(0, 3, (200, 2)).astype(np.float64)  # with ties, to be settled
    for X in (rows, rows.astype(np.float32), sparse.csr_array(rows)):
        for init in ("k-means++", [[0, 0], [2, 2]]):
            model = KMeans(2, init=init).fit(X)
            model.predict(X)
            model.predict(X[:1])
            model.transform(X)
    many = np.random.default_rng(0).random((5000, 64))
    for dtype in (np.float64, np.float32):  # enough rows and centres for the codes
        KMeans(64, max_iter=1).fit(many.astype(dtype))
