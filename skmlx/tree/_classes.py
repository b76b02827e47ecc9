"""Single trees. They derive from their namesakes because scikit-learn's tools and SHAP check for those types."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch, compute_sample_weight

from skmlx._base.estimator import all_or_nothing
from skmlx._base.inputs import check_weights, draw_seed
from skmlx._base.progress import progress
from skmlx._base.sklearn_private import fit_context
from skmlx._base.sklearn_trees import as_configured_sparse, sklearn_trees
from skmlx._engines.exact.anatomy import statistics_of
from skmlx._engines.exact.pruning import weakest_links
from skmlx._engines.exact.state import ABSOLUTE_ERROR, Rules
from skmlx._engines.trees.store import CATEGORICAL
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.tree import _docs
from skmlx.tree._base import (
    CLASSIFIER_CONSTRAINTS,
    CRITERIA,
    REGRESSOR_CONSTRAINTS,
    BaseTreeModel,
    current_criterion,
    likeliest_classes,
    normalised,
    row_weights,
    split_outputs,
)
from skmlx.tree._exchange import from_sklearn, to_sklearn


class BaseTree(BaseTreeModel):
    class_weight: Any = None

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. NaN in a dense X is missing.

        scikit-learn's ensembles pass `check_input=False`. X is checked even so, because the grower relies on it.
        """
        given = {"X": X, "y": y}
        X = self._check_training_rows(X)
        y, targets = self._check_targets(y, X.shape[0])
        by_class = None if self.class_weight is None else compute_sample_weight(self.class_weight, y)
        weights = row_weights(check_weights(sample_weight, X), by_class)
        seed = int(self.random_state) if isinstance(self.random_state, Integral) else draw_seed(self.random_state)
        self.max_features_ = self._count_features()
        grower = self._growers(X, self.criterion, self.splitter, self._value_counts(), weights)(
            thread_count(self.n_jobs)
        )
        with progress(self, 0, fitted=dict, **given):
            grower.grow(targets, np.ones((1, len(y))) if weights is None else weights[None], [seed])
            self._set_trees(grower.harvest(keep_splits=True))
            self._survey(X, weights)
        return self

    def _repays_ranking(self, rules: Rules) -> bool:
        return not rules.is_random or rules.criterion == ABSOLUTE_ERROR

    def _leaf_values(self, X: Any, check_input: bool) -> Array:
        X = self._check_rows(X, check_input)
        values = np.zeros((X.shape[0], self._grove.values.shape[1]))
        self._predictor().add(X, values, n_threads=thread_count(self.n_jobs))
        return values

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The number of the leaf that each row reaches."""
        return self._leaf_numbers(X, check_input)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse indicator, (n_rows, n_nodes), of the nodes that each row passes through."""
        return as_configured_sparse(self._paths(X, check_input)[0])

    def get_depth(self) -> int:
        """The most splits on the way to a leaf."""
        return int(self._shapes()[0].depth.max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return len(self._trees().leaf_rows)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow a full tree, and return the `ccp_alphas` at which it loses a branch, with the `impurities` left."""
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        (shape,) = full._shapes()
        found = statistics_of(full._grove, shape, full.n_outputs_)
        alphas, impurities = weakest_links(shape.left, found.impurity * found.weight / found.weight[0], np.inf)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the impurity that splits removed."""
        self._trees()
        return normalised(next(self._impurity_decreases(self.n_outputs_)))

    @property
    def tree_(self) -> Any:
        """A read-only copy of the tree in scikit-learn's form."""
        return self._cached("tree", self._sklearn_tree)

    @tree_.setter
    def tree_(self, tree: Any) -> None:
        self._trees()
        if tree.n_features != self.n_features_in_ or not np.array_equal(tree.n_classes, self._value_counts()):
            raise ValueError("The new tree_ must have the features, outputs and classes of the old one.")
        self._set_trees(from_sklearn(tree, CRITERIA[self.criterion]))

    def _sklearn_tree(self) -> Any:
        if (self._grove.flags & CATEGORICAL).any():
            raise AttributeError(
                "This tree has category splits, which scikit-learn's tree_ cannot hold, so plot_tree, export_text, "
                "export_graphviz and shap.TreeExplainer cannot show it. For those, encode the categories as numbers "
                "and fit without categorical_features."
            )
        return to_sklearn(self._grove, self.n_features_in_, self._value_counts())


class DecisionTreeClassifier(BaseTree, sklearn_trees.DecisionTreeClassifier):
    __doc__ = f"""A classification tree with exact splits.

    Parameters
    ----------
{_docs.CLASSIFIER_CRITERION}
{_docs.CLASS_WEIGHT}
{_docs.TREE}
{_docs.CLASSES}
    """

    _parameter_constraints = sklearn_trees.DecisionTreeClassifier._parameter_constraints | CLASSIFIER_CONSTRAINTS

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The weightiest class in each row's leaf."""
        return likeliest_classes(self, self._leaf_values(X, check_input))

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The shares of the classes in each row's leaf; a list of them for several outputs."""
        return split_outputs(self, self._leaf_values(X, check_input))


class DecisionTreeRegressor(BaseTree, sklearn_trees.DecisionTreeRegressor):
    __doc__ = f"""A regression tree with exact splits.

    Parameters
    ----------
{_docs.REGRESSOR_CRITERION}
{_docs.TREE}
    """

    _parameter_constraints = sklearn_trees.DecisionTreeRegressor._parameter_constraints | REGRESSOR_CONSTRAINTS

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        criterion = current_criterion(criterion)
        self._set_parameters(locals())

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The value of each row's leaf."""
        values = self._leaf_values(X, check_input)
        return values[:, 0] if self.n_outputs_ == 1 else values

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> Array:
        return self._summed_dependence(grid, target_features)[0]


class ExtraTreeClassifier(DecisionTreeClassifier, sklearn_trees.ExtraTreeClassifier):
    __doc__ = f"""A classification tree with random thresholds: the member of `ExtraTreesClassifier`.

    Parameters
    ----------
{_docs.CLASSIFIER_CRITERION}
{_docs.CLASS_WEIGHT}
{_docs.TREE}
{_docs.CLASSES}
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())


class ExtraTreeRegressor(DecisionTreeRegressor, sklearn_trees.ExtraTreeRegressor):
    __doc__ = f"""A regression tree with random thresholds: the member of `ExtraTreesRegressor`.

    Parameters
    ----------
{_docs.REGRESSOR_CRITERION}
{_docs.TREE}
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        criterion = current_criterion(criterion)
        self._set_parameters(locals())
