"""A few rows that stand for all those on a cluster, in a check of their range."""

from typing import Any

import numpy as np
from scipy import sparse

from skmlx._runtime.remote import Remote, gather


def _corners(X: Any) -> Any:
    stack = sparse.vstack if sparse.issparse(X) else np.vstack
    return stack([X.min(axis=0).reshape(1, -1), X.max(axis=0).reshape(1, -1)])


def corners(X: Remote) -> Any:
    """Rows with the same least and greatest value in each column."""
    return gather(_corners, X)
