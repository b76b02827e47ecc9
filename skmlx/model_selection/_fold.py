"""Fit and score a batch of candidates on one fold, doing once what they have in common."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import is_classifier

from skmlx._base.inputs import draw_seed
from skmlx._base.sharing import Shelf, has_room_for
from skmlx._base.sklearn_search import check_method_params, score
from skmlx._runtime.threads import run_tasks, single_threaded_blas, thread_count
from skmlx.model_selection._job import Job, Result, Split
from skmlx.model_selection._plan import Candidate
from skmlx.model_selection._scoring import for_last_step, runs_on_any_thread, sees_only_predictions
from skmlx.model_selection._stages import Rows, Stages, copied_targets
from skmlx.model_selection._steps import Step, configured, steps_of, twin

_LEAST_ABREAST = 2**14  # entries of X: smaller fits would only queue for the GIL
_FITS_PER_THREAD = 16  # in a wave, whose metadata is all held at once
_COEF_BYTES = 32  # a coefficient, with a fit's working copies of it


def evaluate(
    job: Job, batch: list[Candidate], X: Any, y: Any, split: Split, tick: Callable[[], Any] | None, **watch: Any
) -> list[Result]:
    """A result for each candidate. `watch` is the `caller` and `callback_ctx` of one that is alone."""
    results = []
    shared = _Fold(job, batch, X, y, split).results() if len(batch) > 1 else [None]
    for candidate, result in zip(batch, shared, strict=True):
        # A fit that fails is made again on its own, so that sharing is never what fails a candidate.
        results.append(result or job.evaluate_alone(candidate, X, y, split, **watch))
        if result and job.verbose > 1:
            print(job.line(candidate, split, result))
        if tick:
            tick()
    return results


class _Entry(NamedTuple):
    """A candidate with only its last step left to fit."""

    candidate: Candidate
    whole: Any  # its pipeline, if the scorer needs that
    model: Any
    params: dict[str, Any]
    rows: Rows


class _Fold:
    def __init__(self, job: Job, batch: list[Candidate], X: Any, y: Any, split: Split) -> None:
        self._job, self._batch, self._X = job, batch, X
        self._stages = Stages(batch, X, y, split, job.return_train_score)
        self._scores_last_step = sees_only_predictions(job.scorer, job.score_params)
        self._scores_on_any_thread = self._scores_last_step and runs_on_any_thread(job.scorer)
        self._scoring = threading.Lock()  # some metrics change the process's warning filters as they run

    def results(self) -> Iterator[Result | None]:
        """None for a candidate that fails."""
        for _, group in itertools.groupby(self._batch, lambda candidate: candidate.groundwork):
            members = list(group)
            shelf, path = Shelf(members[0].n_users), None
            is_abreast = all(each.sharing and each.sharing.abreast and each.only_reads for each in members)
            size = _FITS_PER_THREAD * thread_count(None) if is_abreast and self._scores_on_any_thread else 1
            for wave in (members[start : start + size] for start in range(0, len(members), size)):
                if wave[0].path != path:
                    shelf.previous, path = None, wave[0].path
                yield from self._run([self._prepare(candidate) for candidate in wave], shelf)

    def _run(self, entries: list[_Entry | None], shelf: Shelf) -> list[Result | None]:
        """Empties `entries`, so that no model outlives its scoring."""

        def run(index: int) -> Result | None:
            entry, entries[index] = entries[index], None
            if entry is None or (seconds := _fit(entry, shelf)) is None:
                return None
            with self._scoring:
                return self._score(entry, seconds)

        if (n_threads := _threads_for([entry for entry in entries if entry])) == 1:
            return [run(index) for index in range(len(entries))]
        config = get_config()  # each thread has its own

        def run_configured(index: int, _: int) -> Result | None:
            with config_context(**config):
                return run(index)

        with single_threaded_blas():
            return run_tasks(run_configured, len(entries), n_threads)

    def _prepare(self, candidate: Candidate) -> _Entry | None:
        job, stages, whole = self._job, self._stages, None
        needs_pipeline = job.fit_params or not self._scores_last_step or not stages.are_ready_for(candidate)
        try:
            if needs_pipeline or candidate.blank is None:
                whole = configured(job.base, candidate.parameters)
                *leading, last = steps_of(whole, check_method_params(self._X, job.fit_params, stages.train))
                stages.advance(candidate, whole, leading, with_scored=self._scores_last_step)
                if not self._scores_last_step:
                    stages.install(leading)
            else:  # cloning a pipeline can cost more than the fit
                last = Step(twin(candidate.blank), (), {"fit": {}})
            rows = stages.take_rows(candidate.only_reads)
            if candidate.sharing and candidate.sharing.abreast:
                _make_ready_for_threads(last.model)
        except Exception:
            return None
        return _Entry(candidate, None if self._scores_last_step else whole, last.model, last.routed["fit"], rows)

    def _score(self, entry: _Entry, fit_time: float) -> Result:
        job, start = self._job, time.perf_counter()
        if entry.whole is None:
            name = job.scorer_name if entry.candidate.only_reads and not job.score_params else None
            scorer = for_last_step(job.scorer, name, entry.model, entry.candidate.is_in_pipeline)
            model, scored = entry.model, entry.rows.scored
        else:
            model, scored, scorer = entry.whole, self._stages.split_scored(entry.whole), job.scorer
        result: Result = {"fit_error": None, "fit_time": entry.rows.fit_time + fit_time}
        for side, (X, y), indices in zip(("test_scores", "train_scores"), scored, self._stages.scored, strict=False):
            params = check_method_params(self._X, job.score_params, indices)
            result[side] = score(model, X, copied_targets(y), scorer, params, job.error_score)
            result.setdefault("score_time", entry.rows.score_time + time.perf_counter() - start)
        return result


def _make_ready_for_threads(model: Any) -> None:
    model._validate_params()  # `n_jobs` is read before the fit
    if getattr(model, "random_state", 0) is None:  # threads would take NumPy's global numbers in any order
        model.random_state = draw_seed(None) % 2**32


def _threads_for(entries: list[_Entry]) -> int:
    """How many of these fits to run side by side."""
    if len(entries) < 2 or len(getattr(entries[0].rows.X, "shape", ())) != 2:
        return 1
    model, (X, y, *_) = entries[0].model, entries[0].rows
    if (X.nnz if sparse.issparse(X) else math.prod(X.shape)) < _LEAST_ABREAST:
        return 1
    if not has_room_for(_COEF_BYTES * X.shape[1] * (_count_labels(y) if is_classifier(model) else 1)):
        return 1
    return min(thread_count(entry.model.n_jobs) for entry in entries)


def _count_labels(y: Any) -> int:
    try:
        return len(set(np.ravel(y).tolist()))
    except (TypeError, ValueError):  # the fit says what is wrong with them
        return 1


def _fit(entry: _Entry, shelf: Shelf) -> float | None:
    """The seconds that it took, or None if it failed."""
    start, sharing = time.perf_counter(), entry.candidate.sharing
    try:
        if sharing:
            entry.model._fit_shared(shelf, entry.rows.X, entry.rows.y, **entry.params)
        else:
            entry.model.fit(entry.rows.X, entry.rows.y, **entry.params)
    except Exception:
        return None
    if sharing and sharing.path:
        shelf.previous = twin(entry.model)  # a scorer may change or refit the model itself
    return time.perf_counter() - start
