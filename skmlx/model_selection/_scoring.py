"""What the search may assume of a scorer, and the commonest scorers without their fixed costs."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import mean_squared_error

from skmlx._base import scores
from skmlx._base.frames import plain_vector
from skmlx._base.sklearn_search import MultimetricScorer, PassthroughScorer, Scorer


def sees_only_predictions(scorer: Any, params: dict[str, Any]) -> bool:
    """Whether it cannot tell a pipeline from its last step on transformed rows."""
    if type(scorer) is PassthroughScorer:  # with routing, a pipeline hands metadata to its transformers too
        return not (params and get_config()["enable_metadata_routing"])
    return all(type(each) is Scorer for each in _members(scorer))


def runs_on_any_thread(scorer: Any) -> bool:
    """Whether it calls no function of the user's, which may need the caller's thread or write to shared state."""
    return type(scorer) is PassthroughScorer or all(
        type(each) is Scorer and str(getattr(each._score_func, "__module__", "")).startswith(("sklearn.", "skmlx."))
        for each in _members(scorer)
    )


def _members(scorer: Any) -> list[Any]:
    return list(scorer._scorers.values()) if type(scorer) is MultimetricScorer else [scorer]


def for_last_step(scorer: Any, name: str | None, model: Any, is_in_pipeline: bool) -> Any:
    """What gives the same score from a pipeline's last step, or from a model on its own."""
    if type(scorer) is PassthroughScorer:
        return _own_score if is_in_pipeline else scorer
    kind, quicker = _QUICKER.get(name, ((), None))
    return quicker if isinstance(model, kind) else scorer


def _own_score(model: Any, X: Any, y: Any = None, **params: Any) -> Any:
    """A pipeline passes y on even if it is None."""
    return model.score(X, y, **params)


def _negated_squared_error(model: Any, X: Any, y: Any) -> float:
    predicted, truth = model.predict(X), plain_vector(y)
    if (
        truth is not None
        and type(predicted) is np.ndarray
        and truth.shape == predicted.shape
        and truth.dtype == predicted.dtype == float
    ):
        with np.errstate(all="ignore"):
            if np.isfinite(error := np.square(truth - predicted).mean()):
                return -float(error)
    return -mean_squared_error(y, predicted)


_QUICKER: dict[str | None, tuple[Any, Any]] = {
    "accuracy": (ClassifierMixin, scores.score),
    "r2": (RegressorMixin, scores.score),
    "neg_mean_squared_error": (RegressorMixin, _negated_squared_error),
}
