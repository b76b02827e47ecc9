"""Searches over parameters. They are scikit-learn's, with another way through the candidates and folds."""

import collections
import inspect
import time
from collections.abc import Iterable
from typing import Any, Self

from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from skmlx._base.estimator import Estimator
from skmlx._base.sklearn_private import fit_context
from skmlx._base.sklearn_search import (
    MultimetricScorer,
    check_method_params,
    insert_error_scores,
    report_fit_failures,
    stock,
)
from skmlx._base.sparse_input import refuse_malformed
from skmlx.model_selection._dispatch import evaluate_all
from skmlx.model_selection._job import Job, Result, Split
from skmlx.model_selection._steps import configured

_PARAMETERS = """scoring : str, callable, list, tuple, dict or None, default=None
        What to maximise, or several such metrics. None means the estimator's `score`.
    n_jobs : int or None, default=None
        Workers, as joblib counts them: None means one, unless `joblib.parallel_config` says otherwise. They are
        threads if every step is from skmlx, and otherwise processes.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all the rows. With several metrics, the name of the one that decides.
        A function is given `cv_results_` and returns the number of the candidate.
    cv : int, splitter, iterable or None, default=None
        The folds. None means five, stratified for a classifier.
    verbose : int, default=0
        1 shows a progress bar, 2 a line for each fit, and 3 its scores too.
    pre_dispatch : int or str, default="2*n_jobs"
        How many tasks joblib queues at once.
    error_score : float or "raise", default=nan
        The score of a candidate on a fold where it fails.
    return_train_score : bool, default=False
        Whether to score the training rows too.

    Attributes
    ----------
    cv_results_ : dict of arrays
        Parameters, scores, ranks and times, with an entry for each candidate.
    best_index_, best_params_, best_score_
        The chosen candidate's place in `cv_results_`, its parameters, and its mean test score.
    best_estimator_, refit_time_
        That candidate fitted on all the rows, and the seconds that took. Only with `refit`.
    scorer_ : callable or dict
    multimetric_ : bool
    n_splits_ : int
    classes_, n_features_in_, feature_names_in_
        Those of `best_estimator_`."""


class _Trials:
    """The candidates that one `fit` has tried. `_run_search` calls it with more, once or several times."""

    def __init__(self, search: Any, scorer: Any, X: Any, y: Any, routed: Any) -> None:
        self._search, self._scorer, self._X, self._y, self._routed = search, scorer, X, y, routed
        self.base = clone(search.estimator)
        self.outcomes: list[Result] = []
        self.table: dict[str, Any] = {}
        self._settings: list[dict[str, Any]] = []
        self._columns: dict[str, list[Any]] = collections.defaultdict(list)

    def __call__(
        self, candidate_params: Iterable[Any], cv: Any = None, more_results: Any = None, callback_ctx: Any = None
    ) -> dict[str, Any]:
        search, routed, settings = self._search, self._routed, list(candidate_params)
        pairs = (cv or search._checked_cv_orig).split(self._X, self._y, **routed.splitter.split)
        splits, n_splits = [Split(number, *pair) for number, pair in enumerate(pairs)], search.n_splits_
        if len(splits) != n_splits:
            raise ValueError(
                f"cv.split and cv.get_n_splits return inconsistent results. Expected {n_splits} splits, got "
                f"{len(splits)}"
            )
        if not (n_fits := len(settings) * n_splits):
            raise ValueError("No fits were performed. Was the CV iterator empty? Were there no candidates?")
        if search.verbose:
            print(f"Fitting {n_splits} folds for each of {len(settings)} candidates, totalling {n_fits} fits")
        options = search.return_train_score, search.error_score, search.verbose, len(settings), n_splits
        name = search.scoring if isinstance(search.scoring, str) else None
        job = Job(self.base, self._scorer, name, dict(routed.estimator.fit), dict(routed.scorer.score), *options)
        outcomes = evaluate_all(search, job, settings, self._X, self._y, splits, callback_ctx)
        report_fit_failures(outcomes, search.error_score)
        if callable(search.scoring):  # only now is it known whether it gives one score or several
            insert_error_scores(outcomes, search.error_score)

        self._settings += settings
        self.outcomes += outcomes
        for key, column in (more_results or {}).items():
            self._columns[key].extend(column)
        self.table = search._format_results(self._settings, n_splits, self.outcomes, self._columns)
        return self.table


class BaseSearch(stock.BaseSearchCV, Estimator):
    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every fold, choose the best, and refit it.

        `params` go to the estimator's `fit`, cut to each fold if they have an entry for each row. `groups` goes to
        the splitter, and `sample_weight` also to the scorer. With metadata routing, each goes where it is requested.
        """
        scorer, metric = self._get_scorers()
        refuse_malformed(X, y)
        X, y = indexable(X, y)
        params = check_method_params(X, params)
        routed, weights = self._get_routed_params_for_fit(params), params.get("sample_weight")
        event = {"estimator": self, "X": X, "y": y, "metadata": None if weights is None else {"sample_weight": weights}}
        context = self._init_callback_context(max_subtasks=1 + (self.refit is not False))
        context.call_on_fit_task_begin(**event)

        self._checked_cv_orig = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        self._check_input_parameters(X=X, y=y, split_params=routed.splitter.split)
        self.n_splits_ = self._checked_cv_orig.get_n_splits(X, y, **routed.splitter.split)
        trials = _Trials(self, scorer, X, y, routed)
        takes_context = "callback_ctx" in inspect.signature(self._run_search).parameters  # a subclass's may not
        self._run_search(trials, **({"callback_ctx": context} if takes_context else {}))

        self._choose(trials, metric)
        if self.refit:
            self._refit(configured(trials.base, self.best_params_), routed.estimator.fit, context, event)
        self.scorer_ = scorer._scorers if isinstance(scorer, MultimetricScorer) else scorer
        self.cv_results_ = trials.table
        context.call_on_fit_task_end(**event)
        return self

    def _choose(self, trials: _Trials, metric: Any) -> None:
        scores = trials.outcomes[0]["test_scores"]
        self.multimetric_ = isinstance(scores, dict)
        if self.multimetric_ and callable(self.scoring):
            self._check_refit_for_multimetric(scores)
            metric = self.refit
        if self.multimetric_ and not self.refit:
            return
        self.best_index_ = self._select_best_index(self.refit, metric, trials.table)
        self.best_params_ = trials.table["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = trials.table[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, model: Any, params: dict[str, Any], context: Any, event: dict[str, Any]) -> None:
        self.best_estimator_, task = model, context.subcontext(task_name="refit-with-best-params")
        with task.propagate_callback_context(model):
            task.call_on_fit_task_begin(**event)
            start = time.perf_counter()
            model.fit(event["X"], *([] if event["y"] is None else [event["y"]]), **params)
            self.refit_time_ = time.perf_counter() - start
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_
        task.call_on_fit_task_end(**event)


class GridSearchCV(BaseSearch, stock.GridSearchCV):
    __doc__ = f"""Cross-validates every combination of parameters. Within a fold, candidates share what work they can.

    Parameters
    ----------
    estimator : estimator
        The model or pipeline to tune.
    param_grid : dict or list of dicts
        The values to try for each parameter, or several such grids.
    {_PARAMETERS}
    """


class RandomizedSearchCV(BaseSearch, stock.RandomizedSearchCV):
    __doc__ = f"""Cross-validates parameters drawn at random. Within a fold, candidates share what work they can.

    Parameters
    ----------
    estimator : estimator
        The model or pipeline to tune.
    param_distributions : dict or list of dicts
        For each parameter, a list of values or a distribution with `rvs`. Of several dicts, each draw picks one.
    n_iter : int, default=10
        The number of candidates.
    random_state : int, RandomState or None, default=None
        Seeds the draws.
    {_PARAMETERS}
    """
