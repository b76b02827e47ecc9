"""In a search, a booster with fewer rounds is cut from one with more: a tree depends only on those before it."""

from typing import Any

import numpy as np

from skmlx._base.sharing import Sharing, SharingMixin, Shelf
from skmlx._engines.boosting.export import NodeStatistics
from skmlx._engines.trees.store import first_trees


def _take_first_rounds(model: Any, larger: Any, most_rounds: int) -> int:
    """Return how many there are. The larger model stops early only where this one would."""
    model._take_over(larger)
    n_rounds = min(int(most_rounds), larger._n_rounds)
    model._trees, model._cached_predictors = first_trees(larger._trees, n_rounds * len(larger._baseline)), {}
    model._statistics = NodeStatistics(*(field[: len(model._trees.feature)] for field in larger._statistics))
    return n_rounds


class HistPrefixMixin(SharingMixin):
    def _sharing(self) -> Sharing:
        return Sharing(groundwork=("max_bins", "categorical_features", "class_weight"), path="max_iter")

    def _fit_shared(self: Any, shelf: Shelf, X: Any, y: Any, **params: Any) -> None:
        if shelf.previous is None:
            return super()._fit_shared(shelf, X, y, **params)
        n_scores = 1 + _take_first_rounds(self, shelf.previous, self.max_iter)
        self.train_score_, self.validation_score_ = self.train_score_[:n_scores], self.validation_score_[:n_scores]


class XGBPrefixMixin(SharingMixin):
    def _sharing(self) -> Sharing:
        return Sharing(groundwork=("max_bin", "missing", "feature_types"), path="n_estimators")

    def _fit_shared(self: Any, shelf: Shelf, X: Any, y: Any, **params: Any) -> None:
        if shelf.previous is None or params.get("xgb_model") is not None or self.n_estimators < 1:
            return super()._fit_shared(shelf, X, y, **params)
        n_rounds = _take_first_rounds(self, shelf.previous, self.n_estimators)
        if "evals_result_" not in vars(self):
            return
        self.evals_result_ = {
            name: {metric: scores[:n_rounds] for metric, scores in history.items()}
            for name, history in self.evals_result_.items()
        }
        if vars(self).get("best_iteration", -1) >= n_rounds:
            *_, last_set = self.evals_result_.values()
            *_, scores = last_set.values()
            find_best = np.nanargmax if self.best_score > scores[0] else np.nanargmin  # the later best beat them all
            self.best_iteration = int(find_best(scores))
            self.best_score = scores[self.best_iteration]
