import numpy as np
from scipy import sparse

from skmlx.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler


def exercise() -> None:
    for dtype in (np.float64, np.float32):
        rows = np.eye(3, dtype=dtype)
        narrow, wide = sparse.csr_array(rows), sparse.csr_array(rows)
        wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
        for X in (rows, rows.T, narrow, wide):
            StandardScaler(with_mean=False).fit_transform(X)
            PolynomialFeatures().fit_transform(X)
            if not sparse.issparse(X):
                MinMaxScaler().fit_transform(X)
                MinMaxScaler(copy=False).fit_transform(X.copy())
        PolynomialFeatures().fit_transform(sparse.csr_array((1, 2**17), dtype=dtype))  # has 64-bit column numbers
