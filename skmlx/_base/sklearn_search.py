"""The private names that the searches take from scikit-learn. Apart, so that other estimators need not import them."""

from sklearn.callback._callback_support import callback_management_context
from sklearn.metrics._scorer import _MultimetricScorer as MultimetricScorer
from sklearn.metrics._scorer import _PassthroughScorer as PassthroughScorer
from sklearn.metrics._scorer import _Scorer as Scorer
from sklearn.model_selection import _search as stock
from sklearn.model_selection._validation import _fit_and_score as fit_and_score
from sklearn.model_selection._validation import _insert_error_scores as insert_error_scores
from sklearn.model_selection._validation import _score as score
from sklearn.model_selection._validation import _warn_or_raise_about_fit_failures as report_fit_failures
from sklearn.pipeline import _fit_transform_one as fit_transform_one
from sklearn.utils.metaestimators import _safe_split as safe_split
from sklearn.utils.validation import _check_method_params as check_method_params

__all__ = [
    "MultimetricScorer",
    "PassthroughScorer",
    "Scorer",
    "callback_management_context",
    "check_method_params",
    "fit_and_score",
    "fit_transform_one",
    "insert_error_scores",
    "report_fit_failures",
    "safe_split",
    "score",
    "stock",
]
