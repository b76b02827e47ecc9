"""The private names that tree models take from scikit-learn. They are apart from the rest for their import time.

The namesakes come from the modules that define them, which `patch_sklearn` leaves alone.
"""

from sklearn.ensemble import _forest as sklearn_forests
from sklearn.ensemble import _gb as sklearn_boosting
from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting
from sklearn.tree import _classes as sklearn_trees
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree
from sklearn.utils import _align_api_if_sparse as as_configured_sparse

__all__ = [
    "NODE_DTYPE",
    "TREE_LEAF",
    "TREE_UNDEFINED",
    "BaseHistGradientBoosting",
    "Tree",
    "as_configured_sparse",
    "sklearn_boosting",
    "sklearn_forests",
    "sklearn_trees",
]
