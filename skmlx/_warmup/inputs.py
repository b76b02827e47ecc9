import numpy as np
from scipy import sparse

from skmlx._base.sparse_input import canonical, check_structure


def exercise() -> None:
    for dtype in (np.int32, np.int64):
        check_structure(sparse.csr_array((np.ones(1), np.zeros(1, dtype), np.arange(2, dtype=dtype))))
    canonical(sparse.csr_array((np.ones(2**12), np.tile([1, 0], 2**11), np.arange(0, 2**12 + 1, 2))))
