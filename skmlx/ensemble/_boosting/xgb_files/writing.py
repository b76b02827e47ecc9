"""A fitted estimator as XGBoost's document."""

import json
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skmlx._base.export import feature_label, refuse_split, refuse_torn, require_survey
from skmlx._engines.trees.narrowing import (
    LARGEST,
    MET_ABSENT,
    MET_MISSING,
    cells_of,
    is_numeric_split,
    lowest_right,
    parts_zero_from_missing,
)
from skmlx._engines.trees.store import CATEGORICAL, MISSING_RIGHT, TreeStore
from skmlx._math import losses
from skmlx._math.links import link
from skmlx._runtime.jit import Array
from skmlx.ensemble._boosting.xgb_files.categories import assign_codes, write_names
from skmlx.ensemble._boosting.xgb_files.trees import write_trees
from skmlx.ensemble._boosting.xgb_objectives import OBJECTIVES

_VERSION = [3, 2, 0]
_TINY = float(np.finfo(np.float32).tiny)
_SUREST = 1e-5  # XGBoost clips a starting probability that is much nearer to 0 or 1


def _numbers_text(numbers: Any) -> str:
    """One number stands alone, as every version of XGBoost can read."""
    texts = [str(number) for number in np.array(numbers, np.float32, ndmin=1)]
    return texts[0] if len(texts) == 1 else f"[{','.join(texts)}]"


def _objective(model: Any) -> dict[str, Any]:
    """The loss that was fitted, whatever has been done to the parameters since."""
    (kind, parameter), n_outputs = model._loss, len(model._baseline)
    names = [name for name, (loss, _) in OBJECTIVES.items() if loss == kind]
    if kind == losses.LOGISTIC and is_classifier(model):
        names = ["binary:logistic"]
    described: dict[str, Any] = {"name": model.objective if model.objective in names else names[0]}
    if kind == losses.SOFTMAX:
        described["softmax_multiclass_param"] = {"num_class": str(n_outputs)}
    elif kind == losses.PSEUDO_HUBER:
        described["pseudo_huber_param"] = {"huber_slope": _numbers_text(parameter)}
    elif kind == losses.TWEEDIE:
        described["tweedie_regression_param"] = {"tweedie_variance_power": _numbers_text(parameter)}
    elif kind == losses.POISSON:
        step = 0.7 if model.max_delta_step is None else model.max_delta_step
        described["poisson_regression_param"] = {"max_delta_step": _numbers_text(step)}
    elif kind == losses.PINBALL:
        levels = model.quantile_alpha if np.size(model.quantile_alpha) == n_outputs > 1 else [parameter] * n_outputs
        described["quantile_loss_param"] = {"quantile_alpha": _numbers_text(np.ravel(levels))}
    elif kind != losses.ABSOLUTE:
        described["reg_loss_param"] = {"scale_pos_weight": _numbers_text(model.scale_pos_weight or 1)}
    return described


def _start_and_trees(model: Any) -> tuple[Array, TreeStore]:
    """`base_score`, and the trees. The first round takes up what a float32 probability cannot say."""
    store, scores, n_outputs = model._trees, model.intercept_, len(model._baseline)
    largest = max(np.abs(store.values).max(initial=0), np.abs(scores).max())
    if largest > LARGEST or 0 < largest < _TINY:
        raise ValueError(f"XGBoost's predictions are float32, which cannot hold values of {largest:.3g}. Rescale y.")
    if model._loss.kind == losses.SOFTMAX:
        return scores, store
    if model._loss.kind == losses.LOGISTIC:
        scores = scores.clip(_SUREST, 1 - _SUREST)
    elif model._loss.kind in (losses.POISSON, losses.GAMMA, losses.TWEEDIE):
        scores = scores.clip(min=_TINY)
    else:
        return scores, store
    rest, values = model._baseline - link(model._loss, cells_of(scores).astype(np.float64)), store.values.copy()
    for tree in np.flatnonzero(np.abs(rest[: min(n_outputs, store.n_trees)]) > _SUREST):
        nodes = slice(*store.tree_start[tree : tree + 2])
        values[store.child[nodes][store.feature[nodes] < 0]] += rest[tree]
    return scores, store._replace(values=values)


def _under_their_rules(model: Any, store: TreeStore, strict: bool) -> tuple[TreeStore, Array]:
    """The store with missing values following the zeros of sparse training data, and its float32 conditions."""
    notes, is_numeric = model._notes_of(store), is_numeric_split(store)
    bounds, is_torn = lowest_right(store.threshold, notes)
    is_parted = parts_zero_from_missing(store) & (notes & MET_ABSENT > 0)
    if strict:
        require_survey(model, notes[is_numeric])
        refuse_torn(model, store, is_torn & is_numeric, "XGBoost")
        for node in np.flatnonzero(is_parted & (notes & MET_MISSING > 0))[:1]:
            problem = "parts missing values from absent sparse entries, which are the same to XGBoost"
            refuse_split(model, store, node, problem, "Fit with missing=0, or on a dense X")
    return store._replace(flags=store.flags ^ (MISSING_RIGHT * is_parted).astype(np.uint8)), bounds


def _categories(model: Any) -> tuple[dict[int, Array], dict[int, Array]]:
    """For each categorical feature, its categories' codes; and for those that have them, the codes' names."""
    codes, names = {}, {}
    for j, known in enumerate(model._categories or ()):
        if known is None:
            continue
        levels, label = model._levels.get(j), feature_label(model, j)
        if j in model._coded:
            codes[j] = known
        else:
            codes[j], levels = assign_codes(known, levels, model._names_categories, label)
            if model._missing in codes[j]:
                raise ValueError(f"XGBoost would take missing={model.missing} as the code of a category of {label}.")
        if levels is not None:
            names[j] = levels
    return codes, names


def _attributes(model: Any) -> dict[str, str]:
    """Text that XGBoost keeps with a model. What only we read goes under our own name."""
    ours: dict[str, Any] = {"exact_names": not model._coded, "text_labels": hasattr(model, "feature_names_in_")}
    if model._missing == model._missing:
        ours["missing"] = model._missing
    if is_classifier(model):
        classes = model.classes_
        ours["classes"] = (classes.astype(str) if classes.dtype.kind in "Mm" else classes).tolist()
        ours["class_type"] = classes.dtype.kind if classes.dtype.kind in "UO" else classes.dtype.name
    theirs = {"_estimator_type": "classifier" if is_classifier(model) else "regressor"}
    stopping = {name: str(vars(model)[name]) for name in ("best_iteration", "best_score") if name in vars(model)}
    return stopping | {"scikit_learn": json.dumps(theirs), "skmlx": json.dumps(ours)}


def to_document(model: Any, strict: bool) -> dict[str, Any]:
    n_features, n_outputs, n_parallel = model.n_features_in_, len(model._baseline), model._n_parallel
    scores, store = _start_and_trees(model)
    store, bounds = _under_their_rules(model, store, strict)
    codes, names = _categories(model)
    # XGBoost sends the categories that a split does not list left, and we send unseen ones with the missing values.
    is_swapped = store.flags & (CATEGORICAL | MISSING_RIGHT) == CATEGORICAL | MISSING_RIGHT
    is_swapped &= ~np.isin(store.feature, model._coded)
    trees = write_trees(store, model._statistics, bounds, codes, is_swapped, n_features)
    order = np.arange(len(trees)).reshape(-1, n_parallel, n_outputs).transpose(0, 2, 1).ravel()
    forest = {
        "cats": write_names(names, n_features),
        "gbtree_model_param": {"num_parallel_tree": str(n_parallel), "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, n_parallel * n_outputs)),
        "tree_info": (order % n_outputs).tolist(),
        "trees": [trees[tree] | {"id": number} for number, tree in enumerate(order.tolist())],
    }
    labels = [str(label) for label in getattr(model, "feature_names_in_", model._column_labels or ())]
    is_softmax = model._loss.kind == losses.SOFTMAX
    learner = {
        "attributes": _attributes(model),
        "feature_names": labels,
        "feature_types": ["c" if j in codes else "float" for j in range(n_features if labels or codes else 0)],
        "gradient_booster": {"model": forest, "name": "gbtree"},
        "learner_model_param": {
            "base_score": _numbers_text(scores[:1] if (scores == scores[0]).all() else scores),
            "boost_from_average": "0",
            "num_class": str(n_outputs if is_softmax else 0),
            "num_feature": str(n_features),
            "num_target": str(1 if is_softmax else n_outputs),
        },
        "objective": _objective(model),
    }
    return {"learner": learner, "version": _VERSION}
