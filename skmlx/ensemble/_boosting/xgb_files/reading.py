"""XGBoost's document as the attributes of a fitted estimator. Nothing in it is trusted."""

import json
from typing import Any

import numpy as np

from skmlx._engines.boosting.formulas import INDEX_MASK
from skmlx._engines.trees.narrowing import MET_FLOAT32, SURVEYED
from skmlx._engines.trees.store import CATEGORICAL, LEAF, TreeStore
from skmlx._math import losses
from skmlx._math.links import inverse_link, link
from skmlx._math.losses import Loss
from skmlx._runtime.jit import Array
from skmlx.ensemble._boosting.xgb_files.categories import OTHER, may_be_cut, read_names
from skmlx.ensemble._boosting.xgb_files.storage import parse_document
from skmlx.ensemble._boosting.xgb_files.trees import Sets, read_trees, with_sets
from skmlx.ensemble._boosting.xgb_objectives import OBJECTIVES

_MOST_OUTPUTS_WITHOUT_TREES = 2**16
_PARTS_OF_A_FOREST = {"cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees", "weight_drop"}
_SUREST = 1e-6  # XGBoost keeps a starting probability this far from 0 and 1
# kind: where the file has its parameter, and the parameter's name there and here
_LOSS_PARAMETERS = {
    losses.PSEUDO_HUBER: ("pseudo_huber_param", "huber_slope"),
    losses.TWEEDIE: ("tweedie_regression_param", "tweedie_variance_power"),
    losses.PINBALL: ("quantile_loss_param", "quantile_alpha"),
}


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _numbers(text: str) -> list[float]:
    """One number, or a list of them in brackets."""
    return [float(part) for part in text.strip("[]() ").split(",")]


def _objective(described: dict[str, Any]) -> tuple[Loss, dict[str, Any]]:
    """The loss, and the estimator's parameters that stand for it."""
    if (name := described["name"]) not in OBJECTIVES:
        raise NotImplementedError(f"its objective is {name!r}")
    kind = OBJECTIVES[name][0]
    group, parameter = _LOSS_PARAMETERS.get(kind, (None, ""))
    if group not in described:
        return Loss(kind, float(kind == losses.PSEUDO_HUBER)), {"objective": name}
    values = _numbers(described[group][parameter])
    return Loss(kind, values[0]), {"objective": name, parameter: values if len(set(values)) > 1 else values[0]}


def _baseline(loss: Loss, scores: Array, n_outputs: int) -> Array:
    """`base_score` is on the scale of the predictions, except under softmax."""
    _require(len(scores) in (1, n_outputs) and np.isfinite(scores).all(), "base_score is damaged")
    scores = scores + np.zeros(n_outputs)
    if loss.kind == losses.SOFTMAX:
        return scores
    low, high = inverse_link(loss, np.array([-np.inf, np.inf]))
    _require(((low <= scores) & (scores <= high)).all(), "base_score is not a value that the objective can predict")
    return link(loss, scores.clip(_SUREST, 1 - _SUREST) if loss.kind == losses.LOGISTIC else scores)


def _rounds(booster: dict[str, Any], n_outputs: int) -> tuple[dict[str, Any], list[Any], Array, int]:
    """The forest; its trees, with the outputs taking turns; their weights; and the trees an output gets a round."""
    if booster["name"] not in ("gbtree", "dart"):
        raise NotImplementedError(f"its booster is {booster['name']!r}, and only trees can be loaded")
    forest = (booster["gbtree"] if booster["name"] == "dart" else booster)["model"]
    if unknown := forest.keys() - _PARTS_OF_A_FOREST:  # as XGBoost 3.4 added `weight_drop`, which changes predictions
        raise NotImplementedError(f"its trees come with {sorted(unknown)}, which this version of skmlx does not know")
    trees, sizes = forest["trees"], forest["gbtree_model_param"]
    if any(int(tree["tree_param"].get("size_leaf_vector", 0)) > 1 for tree in trees):
        raise NotImplementedError("its leaves are vectors. Fit it with multi_strategy='one_output_per_tree'")
    ids, outputs = np.array([tree["id"] for tree in trees]), np.asarray(forest["tree_info"])
    weights = np.asarray((booster | forest).get("weight_drop", np.ones(len(trees))), np.float64)
    _require(ids.shape == outputs.shape == weights.shape == (int(sizes["num_trees"]),), "num_trees is wrong")
    _require(np.array_equal(np.sort(ids), np.arange(len(trees))), "the trees' ids are damaged")
    n_parallel = int(sizes.get("num_parallel_tree", 1))
    if "num_parallel_tree" not in sizes and n_outputs > 1:  # before XGBoost 1.6, only the order shows it
        n_parallel = max(1, int(np.argmax(outputs != 0))) if len(trees) else 1
    _require(n_parallel > 0 and len(trees) % (n_parallel * n_outputs) == 0, "its trees do not make whole rounds")
    ends = np.asarray(forest.get("iteration_indptr", [0]))
    _require(ends.ndim == 1 and (ends.dtype.kind in "iu" or not ends.size), "iteration_indptr is damaged")
    if (np.diff(ends) != n_parallel * n_outputs).any():
        raise NotImplementedError("its rounds have different numbers of trees")
    n_parallel = n_parallel if trees else 1
    order = np.arange(len(trees)).reshape(-1, n_outputs, n_parallel).transpose(0, 2, 1).ravel()
    _require(np.array_equal(outputs[order], np.arange(len(trees)) % n_outputs), "tree_info is damaged")
    return forest, [trees[i] for i in np.argsort(ids)[order].tolist()], weights[order], n_parallel


def _categories(
    store: TreeStore, sets: Sets, types: list[str], entries: list[Any], n_features: int, has_exact_names: bool
) -> dict[str, Any]:
    """The trees with their category splits, and what the estimator needs to number the categories of new data."""
    _require(len(types) in (0, n_features), "feature_types has the wrong length")
    _require(len(entries) in (0, n_features), "the table of categories has the wrong length")
    is_category, owners = store.flags & CATEGORICAL > 0, store.feature[sets.nodes]
    features = np.union1d(owners, [j for j, kind in enumerate(types) if kind == "c"]).astype(int)
    is_numeric = (store.feature != LEAF) & ~is_category
    _require(not np.isin(store.feature[is_numeric], features).any(), "a categorical feature is split as a number")
    if not len(features):
        return {"_trees": store, "_categories": None, "_names_categories": False}
    categories: list[Any] = [None] * n_features
    levels, coded, members, counts = {}, [], np.empty_like(sets.members), np.zeros(n_features, np.int64)
    order = np.argsort(owners, kind="stable")
    for j, own in zip(features.tolist(), np.split(order, np.searchsorted(owners[order], features[1:])), strict=True):
        codes = sets.members[own]
        if entries and len(names := read_names(entries[j])):
            _require(codes.max(initial=0) < len(names), "a split lists a category that has no name")
            levels[j] = names
        if j in levels and (has_exact_names or not may_be_cut(levels[j])):
            categories[j], numbers = np.unique(levels[j], return_inverse=True)
            _require(len(categories[j]) == len(numbers), "two categories have one name")
            members[own] = numbers[codes]
        else:
            coded.append(j)
            categories[j] = np.union1d([OTHER], codes)
            members[own] = np.searchsorted(categories[j], codes)
        counts[j] = len(categories[j])
    found = {"_trees": with_sets(store, Sets(sets.nodes, members), counts), "_categories": categories}
    return found | {"_names_categories": bool(levels), "_levels": levels, "_coded": coded}


def _classes(ours: dict[str, Any], theirs: dict[str, Any], n_classes: int) -> Array:
    """The labels that skmlx or the label encoder of XGBoost 1 saved, or else the classes' numbers."""
    if "classes" in ours:
        kind = ours["class_type"]
        _require(kind in ("U", "O") or np.dtype(kind).kind in "biufMm", "the type of the labels is damaged")
        classes = np.array(ours["classes"], kind)
    else:
        classes = np.array(theirs["_le"]["classes_"]) if "_le" in theirs else np.arange(n_classes)
    is_single = n_classes == 2 and classes.shape == (1,)
    _require(classes.shape == (n_classes,) or is_single, "it has the wrong number of labels")
    return classes


def _columns(labels: list[str], n_features: int, ours: dict[str, Any]) -> dict[str, Any]:
    is_sound = isinstance(labels, list) and all(isinstance(label, str) for label in labels)
    _require(is_sound and len(labels) in (0, n_features), "feature_names does not name each feature")
    found: dict[str, Any] = {"n_features_in_": n_features, "_column_labels": labels or None}
    if labels and ours.get("text_labels", not all(map(str.isdigit, labels))):  # XGBoost writes numbers as text
        found["feature_names_in_"] = np.array(labels, object)
    return found


def _attributes(learner: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    sizes, texts = learner["learner_model_param"], learner.get("attributes", {})
    ours, theirs = (json.loads(texts.get(name, "{}")) for name in ("skmlx", "scikit_learn"))
    loss, parameters = _objective(learner["objective"])
    n_features, n_classes = int(sizes["num_feature"]), int(sizes["num_class"])
    n_outputs = max(n_classes, n_targets := int(sizes.get("num_target", 1)))
    _require(0 < n_features < INDEX_MASK, f"num_feature must be from 1 to {INDEX_MASK:,}")
    is_softmax = loss.kind == losses.SOFTMAX
    _require(n_targets > 0 and (n_classes > 1 and n_targets == 1) >= is_softmax, "num_class or num_target is wrong")
    _require(n_outputs < 2**31 and (n_classes <= 1 or n_targets == 1), "num_class or num_target is wrong")
    forest, trees, weights, n_parallel = _rounds(learner["gradient_booster"], n_outputs)
    _require(trees or n_outputs <= _MOST_OUTPUTS_WITHOUT_TREES, "num_class or num_target is wrong")
    store, statistics, sets = read_trees(trees, weights, n_features)

    found = parameters | _columns(learner.get("feature_names", []), n_features, ours)
    types, entries = learner.get("feature_types", []), forest.get("cats", {}).get("enc", [])
    found |= _categories(store, sets, types, entries, n_features, bool(ours.get("exact_names")))
    found |= {
        "_statistics": statistics,
        "_baseline": _baseline(loss, np.array(_numbers(sizes["base_score"]), np.float32), n_outputs),
        "_loss": loss,
        "_notes": np.full(len(store.feature), SURVEYED | MET_FLOAT32, np.uint8),
        "_n_parallel": n_parallel,
        "_absent_is_missing": True,
    }
    if is_softmax or (loss.kind == losses.LOGISTIC and n_classes <= 1):
        found["classes_"] = _classes(ours, theirs, n_classes if is_softmax else 2)
    if "missing" in ours:
        found["missing"] = float(ours["missing"])
    if "best_iteration" in texts and trees:
        found["best_iteration"] = best = int(texts["best_iteration"])
        _require(0 <= best < len(trees) // (n_parallel * n_outputs), "best_iteration is not one of its rounds")
    if "best_score" in texts:
        found["best_score"] = float(texts["best_score"])
    return found, theirs.get("_estimator_type")


def from_bytes(data: bytes, task: str) -> dict[str, Any]:
    """Parameters and fitted attributes, for a "classifier" or a "regressor"."""
    advice = "A pickle, a dump_model file or XGBoost's old binary format must be saved again by its save_model."
    try:
        document = parse_document(data)
        learner = document["Model"]["learner"] if "Model" in document else document["learner"]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "it holds no learner"
        raise ValueError(f"This is not an XGBoost model in JSON or UBJSON: {cause}. {advice}") from None
    try:
        with np.errstate(all="ignore"):
            found, saved_task = _attributes(learner)
    except NotImplementedError as error:
        raise ValueError(f"skmlx cannot use this XGBoost model: {error}.") from None
    except KeyError as error:
        raise ValueError(f"This XGBoost model is damaged: it lacks {error}.") from None
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise ValueError(f"This XGBoost model is damaged: {str(error).rstrip('.')}.") from error
    fits = "classes_" in found if task == "classifier" else found["_loss"].kind != losses.SOFTMAX
    if saved_task not in (None, task) or not fits:
        other = "XGBRegressor" if task == "classifier" else "XGBClassifier"
        raise TypeError(f"This model, with the objective {found['objective']!r}, is not a {task}. Use {other}.")
    return {name: value for name, value in found.items() if name != "classes_" or task == "classifier"}
