"""The public forests. They derive from their namesakes because scikit-learn's tools and SHAP check for those types."""

from typing import Any

from skmlx._base.estimator import DEVICE
from skmlx._base.sklearn_private import StrOptions
from skmlx._base.sklearn_trees import sklearn_forests
from skmlx.ensemble._forest_base import BaseForestClassifier, BaseForestRegressor
from skmlx.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor, _docs
from skmlx.tree._base import CLASSIFIER_CONSTRAINTS, REGRESSOR_CONSTRAINTS, current_criterion

_FOREST = f"""\
    n_estimators : int, default=100
        The number of trees.
{_docs.LIMITS}
{_docs.FEATURES}
    bootstrap : bool
        Whether each tree gets its own sample of rows, drawn with replacement in proportion to their weights.
    max_samples : int, float or None, default=None
        The draws in a bootstrap sample. A float is a fraction of the total weight, and None is the number of rows.
    oob_score : bool or callable, default=False
        Whether to score each row with the trees that did not draw it. A callable takes `(y_true, y_pred)`.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that there are, and grows only those that `n_estimators` adds.
    verbose : int, default=0
        Whether to show a progress bar.
    device : {{"cpu", "cuda"}}, default="cpu"
        Where `predict` and `predict_proba` run. Trees always grow on the CPU.

    Attributes
    ----------
    estimators_ : list
        The trees. Changes to this list take effect in predictions.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    estimator_ : estimator
        An unfitted tree of the members' type.
    oob_score_ : float
        With `oob_score`: accuracy or R², unless a callable was given.
{_docs.INPUT_ATTRIBUTES}
{_docs.TABLE_ATTRIBUTES}"""

_CLASSIFIER = f"""\
    Parameters
    ----------
{_docs.CLASSIFIER_CRITERION}
{_docs.CLASS_WEIGHT}
        "balanced_subsample" evens them out within each bootstrap sample.
    voting : {{"soft", "hard"}}, default="soft"
        Whether to average the trees' probabilities, or give each tree one vote. Probabilities are then vote shares.
{_FOREST}
{_docs.CLASSES}
    oob_decision_function_ : ndarray of shape (n_rows, n_classes) or (n_rows, n_classes, n_outputs)
        With `oob_score`: each training row's probabilities from the trees that did not draw it.
"""

_REGRESSOR = f"""\
    Parameters
    ----------
{_docs.REGRESSOR_CRITERION}
    keep_targets : bool, default=False
        Whether to keep the training targets and their leaves, which `predict_quantiles` needs.
{_FOREST}
    oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        With `oob_score`: each training row's prediction from the trees that did not draw it.
"""

_CLASSIFIER_CONSTRAINTS = (
    sklearn_forests.RandomForestClassifier._parameter_constraints
    | CLASSIFIER_CONSTRAINTS
    | {"voting": [StrOptions({"soft", "hard"})], "device": DEVICE}
)
_REGRESSOR_CONSTRAINTS = (
    sklearn_forests.RandomForestRegressor._parameter_constraints
    | REGRESSOR_CONSTRAINTS
    | {"keep_targets": ["boolean"], "device": DEVICE}
)


class RandomForestClassifier(BaseForestClassifier, sklearn_forests.RandomForestClassifier):
    __doc__ = f"An average of classification trees, each grown on a bootstrap sample.\n\n{_CLASSIFIER}"

    _parameter_constraints = _CLASSIFIER_CONSTRAINTS
    _member_type = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        voting: str = "soft",
        device: str = "cpu",
    ) -> None:
        self._set_parameters(locals())


class RandomForestRegressor(BaseForestRegressor, sklearn_forests.RandomForestRegressor):
    __doc__ = f"An average of regression trees, each grown on a bootstrap sample.\n\n{_REGRESSOR}"

    _parameter_constraints = _REGRESSOR_CONSTRAINTS
    _member_type = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        keep_targets: bool = False,
        device: str = "cpu",
    ) -> None:
        criterion = current_criterion(criterion)
        self._set_parameters(locals())


class ExtraTreesClassifier(BaseForestClassifier, sklearn_forests.ExtraTreesClassifier):
    __doc__ = f"An average of classification trees with random thresholds.\n\n{_CLASSIFIER}"

    _parameter_constraints = _CLASSIFIER_CONSTRAINTS
    _member_type = ExtraTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        voting: str = "soft",
        device: str = "cpu",
    ) -> None:
        self._set_parameters(locals())


class ExtraTreesRegressor(BaseForestRegressor, sklearn_forests.ExtraTreesRegressor):
    __doc__ = f"An average of regression trees with random thresholds.\n\n{_REGRESSOR}"

    _parameter_constraints = _REGRESSOR_CONSTRAINTS
    _member_type = ExtraTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        keep_targets: bool = False,
        device: str = "cpu",
    ) -> None:
        criterion = current_criterion(criterion)
        self._set_parameters(locals())
