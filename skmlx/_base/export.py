"""The refusals that every export of trees shares."""

from typing import Any

import numpy as np

from skmlx._engines.trees.narrowing import SURVEYED
from skmlx._engines.trees.store import TreeStore
from skmlx._runtime.jit import Array

_OR_ACCEPT = "or pass strict=False to accept that some rows may reach other leaves."


def feature_label(model: Any, feature: int) -> str:
    names = getattr(model, "feature_names_in_", None)
    return f"feature {feature}" if names is None else f"feature {feature} ({names[feature]!r})"


def require_survey(model: Any, notes: Array) -> None:
    if not (notes & SURVEYED).all():
        raise ValueError(
            f"This {type(model).__name__} has no record of how its training rows round to float32, so its export "
            f"cannot be checked. Fit it again in memory with this version of skmlx, {_OR_ACCEPT}"
        )


def refuse_split(model: Any, store: TreeStore, node: int, problem: str, way_out: str) -> None:
    tree = np.searchsorted(store.tree_start, node, "right") - 1
    raise ValueError(
        f"This {type(model).__name__} cannot be exported: in tree {tree}, the split of "
        f"{feature_label(model, store.feature[node])} at {float(store.threshold[node])!r} {problem}. "
        f"{way_out}, {_OR_ACCEPT}"
    )


def refuse_torn(model: Any, store: TreeStore, is_torn: Array, target: str) -> None:
    if is_torn.any():
        problem = f"parts training rows that {target}, which compares finite float32 numbers, cannot tell apart"
        way_out = "Fit on X as float32, after shifting, scaling or clipping any column that needs more digits or range"
        refuse_split(model, store, int(is_torn.argmax()), problem, way_out)
