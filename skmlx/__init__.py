"""Fast drop-in scikit-learn estimators, compiled with Numba."""

from skmlx._patch import patch_sklearn, unpatch_sklearn

__version__ = "0.1.0"
__all__ = ["patch_sklearn", "unpatch_sklearn"]
