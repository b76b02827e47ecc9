"""The folds and routed metadata of the estimators that choose their own penalty."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import process_routing

from skmlx._engines.linear.lasso_path import Folds
from skmlx._runtime.jit import Array


def routed_metadata(estimator: Any, sample_weight: Any, params: dict[str, Any]) -> Bunch | None:
    """None unless metadata routing is on, without which `fit` takes no further keywords."""
    if get_config()["enable_metadata_routing"]:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return process_routing(estimator, "fit", **weights, **params)
    if params:
        raise ValueError(
            f"Passing {sorted(params)} to {type(estimator).__name__}.fit is only supported if "
            "enable_metadata_routing=True. Set it with sklearn.set_config."
        )
    return None


def make_folds(cv: Any, X: Any, y: Array, routed: Bunch | None) -> Folds:
    """Pairs of row numbers, in range and not negative, whether `cv` gives numbers or masks."""
    rows = np.arange(len(y))
    splits = check_cv(cv).split(X, y, **(routed.splitter.split if routed else {}))
    if not (folds := [(rows[train], rows[test]) for train, test in splits]):
        raise ValueError("cv gave no folds. A generator of splits serves only one fit: make it a list.")
    return folds


def checked_alphas(alphas: Any, allow_zero: bool) -> Array:
    values = np.atleast_1d(np.asarray(alphas))
    if values.dtype.kind not in "iuf":
        raise TypeError(f"alphas must be real numbers; got {alphas!r}.")
    if values.ndim != 1 or not len(values):
        raise ValueError(f"alphas must be a flat list that is not empty; got shape {values.shape}.")
    for index, alpha in enumerate(values.tolist()):
        if not (0 < alpha < np.inf or (allow_zero and alpha == 0)):
            raise ValueError(f"alphas[{index}] == {alpha}, must be {'>=' if allow_zero else '>'} 0.0 and finite.")
    return values.astype(np.float64)
