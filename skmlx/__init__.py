"""Fast drop-in scikit-learn estimators, compiled with Numba."""

from skmlx._patch import load_ipython_extension, patch_sklearn, unload_ipython_extension, unpatch_sklearn

__version__ = "0.1.0"
__all__ = ["load_ipython_extension", "patch_sklearn", "unload_ipython_extension", "unpatch_sklearn"]
