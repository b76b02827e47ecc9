"""Fast drop-in scikit-learn estimators, compiled with Numba."""

from typing import Any

from skmlx._patch import load_ipython_extension, patch_sklearn, unload_ipython_extension, unpatch_sklearn

__version__ = "0.2.0"
__all__ = ["load_ipython_extension", "patch_sklearn", "to_sklearn", "unload_ipython_extension", "unpatch_sklearn"]


def to_sklearn(model: Any, *, strict: bool = True) -> Any:
    """A copy of a fitted model as its scikit-learn namesake, for tools that know only the real classes.

    It takes linear models, exact trees and their ensembles, scalers, `PCA`, `TruncatedSVD` and `KMeans`, and
    scikit-learn's pipelines and other containers of them. scikit-learn's trees compare in float32. If a split cannot
    then send every training row the same way, the error names it. `strict=False` converts the model even so.
    """
    from skmlx._namesakes import convert

    return convert(model, strict)
