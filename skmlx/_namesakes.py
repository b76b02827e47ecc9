"""Fitted scikit-learn estimators from ours, for tools that know only the real classes."""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import Estimator
from skmlx._base.export import refuse_torn, require_survey
from skmlx._base.sklearn_private import InvalidParameterError
from skmlx._base.sklearn_trees import Tree
from skmlx._engines.exact.grove import Grove, separate
from skmlx._engines.trees.narrowing import highest_left, is_numeric_split
from skmlx._patch import namesakes
from skmlx._runtime.threads import thread_count
from skmlx.cluster import KMeans
from skmlx.decomposition import PCA, TruncatedSVD
from skmlx.ensemble._gradient_boosting import BaseGradientBoosting
from skmlx.linear_model import RidgeClassifier
from skmlx.linear_model._base import BaseLinear
from skmlx.preprocessing import MinMaxScaler, StandardScaler
from skmlx.tree._base import BaseTreeModel
from skmlx.tree._classes import BaseTree
from skmlx.tree._exchange import to_sklearn as tree_view

_FAMILIES = BaseLinear, BaseTreeModel, StandardScaler, MinMaxScaler, PCA, TruncatedSVD, KMeans
_SHARED_PRIVATE = "_sklearn_output_config", "_metadata_request", "_n_samples", "_n_samples_bootstrap", "_sample_weight"
_ONLY_OURS = "categories_", "loss_curve_"


def convert(model: Any, strict: bool) -> Any:
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"to_sklearn takes a fitted estimator or pipeline, got {type(model).__name__}.")
    converted = _Converter(strict).copy(model)
    check_is_fitted(model)
    return converted


def _is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


class _Converter:
    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._namesakes = {ours: theirs for _, _, ours, theirs in namesakes()}

    def copy(self, value: Any) -> Any:
        """A deep copy, with each of our estimators replaced. Containers also hold unfitted ones, as parameters."""
        if Estimator in type(value).__mro__:
            return self._namesake(value)
        if type(value) in (list, tuple):
            return type(value)(map(self.copy, value))
        if isinstance(value, dict):
            copied = copy.copy(value)
            copied.update({key: self.copy(member) for key, member in value.items()})
            return copied
        if isinstance(value, np.ndarray):  # no longer a memory map, nor read-only
            return np.frompyfunc(self.copy, 1, 1)(value) if value.dtype == object else np.array(value)
        if isinstance(value, BaseEstimator) or type(value).__module__.startswith("sklearn.calibration"):
            copied = object.__new__(type(value))
            vars(copied).update(self.copy(vars(value)))
            return copied
        return copy.deepcopy(value)

    def _unfitted(self, model: Any) -> Any:
        name = type(model).__name__
        if not isinstance(model, _FAMILIES) or type(model) not in self._namesakes:
            raise TypeError(
                "to_sklearn converts skmlx's linear models, exact trees and their ensembles, scalers, PCA, "
                f"TruncatedSVD and KMeans, and pipelines of them, but not {name}."
                + " Use its save_model." * hasattr(model, "save_model")
                + " Convert its best_estimator_." * hasattr(model, "best_estimator_")
            )
        if getattr(model, "voting", "soft") != "soft":
            raise ValueError(f"scikit-learn's {name} has no voting={model.voting!r}. Set it to 'soft'.")
        kind, ours = self._namesakes[type(model)], model.get_params(deep=False)
        parameters = {key: self.copy(ours[key]) for key in kind._get_param_names() if key in ours}
        if isinstance(parameters.get("random_state"), np.random.Generator):
            parameters["random_state"] = np.random.RandomState(parameters["random_state"].bit_generator)
        theirs = kind(**parameters)
        try:
            theirs._validate_params()
        except InvalidParameterError as error:
            raise ValueError(f"scikit-learn's {name} cannot express this model's settings. {error}") from None
        return theirs

    def _namesake(self, model: Any) -> Any:
        theirs, is_fitted = self._unfitted(model), _is_fitted(model)
        grove = self._narrowed(model) if is_fitted and isinstance(model, BaseTreeModel) else None
        self._copy_attributes(model, theirs)
        if grove is not None:
            self._plant(model, theirs, grove)
        elif is_fitted and isinstance(model, KMeans):
            theirs._n_threads, theirs._n_features_out = thread_count(model.n_jobs), len(model.cluster_centers_)
        elif is_fitted and isinstance(model, RidgeClassifier):
            is_multilabel = getattr(model, "_is_multilabel", False)
            labels = np.eye(len(model.classes_), dtype=int) if is_multilabel else model.classes_
            theirs._label_binarizer = LabelBinarizer(neg_label=-1).fit(labels)
        elif is_fitted and getattr(model, "average", False):  # SGD goes on from its last step, not from the average
            mean = model._stacked_coef()
            for name, coef in (
                ("average", mean),
                ("standard", mean if model._latest_coef is None else model._latest_coef),
            ):
                slopes = np.array(coef[:-1].T, model.coef_.dtype, order="C")
                vars(theirs)[f"_{name}_coef"] = slopes[0] if len(slopes) == 1 else slopes
                vars(theirs)[f"_{name}_intercept"] = coef[-1].astype(model.coef_.dtype)
        return theirs

    def _copy_attributes(self, model: Any, theirs: Any) -> None:
        for name, value in model.__getstate__().items():  # with those that are computed when first read
            if name in _SHARED_PRIVATE or (name[-1] == "_" != name[0] and name not in _ONLY_OURS):
                vars(theirs)[name] = self.copy(value)

    def _narrowed(self, model: Any) -> Grove:
        """The model's trees, with thresholds for values that are rounded to float32."""
        if model.categories_ is not None:
            raise ValueError(
                f"This {type(model).__name__} has categorical features, which scikit-learn's does not take. Encode "
                "them in a pipeline, and fit without categorical_features."
            )
        grove = model._trees()
        thresholds, is_torn = highest_left(grove.threshold, grove.flags)
        if self._strict:
            require_survey(model, grove.flags[is_numeric_split(grove.store)])
            refuse_torn(model, grove.store, is_torn, "scikit-learn")
        return grove._replace(threshold=thresholds)

    def _plant(self, model: Any, theirs: Any, grove: Grove) -> None:
        if isinstance(model, BaseTree):
            view = tree_view(grove, model.n_features_in_, model._value_counts())
            theirs.tree_ = Tree(view.n_features, view.n_classes, view.n_outputs)
            theirs.tree_.__setstate__(view.__getstate__())
            return
        members = []
        for member, tree in zip(np.ravel(model._make_members()[0]), separate(grove), strict=True):
            members.append(twin := self._unfitted(member))
            self._copy_attributes(member, twin)
            self._plant(member, twin, tree)
        theirs.estimators_ = model._arrange_members(members)
        if isinstance(model, BaseGradientBoosting):
            theirs._loss, theirs._rng = theirs._get_loss(None), check_random_state(theirs.random_state)
