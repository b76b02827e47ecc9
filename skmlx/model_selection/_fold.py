"""Fit and score a batch of candidates on one fold, doing once what they have in common."""

import copy
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone

from skmlx._base.sharing import Shelf
from skmlx._base.sklearn_search import (
    MultimetricScorer,
    PassthroughScorer,
    Scorer,
    check_method_params,
    fit_and_score,
    fit_transform_one,
    safe_split,
    score,
)
from skmlx.model_selection._plan import Candidate
from skmlx.model_selection._steps import Step, configured, steps_of

Result = dict[str, Any]  # as `fit_and_score` gives it


class Job(NamedTuple):
    """What is the same for every candidate and fold."""

    base: Any
    scorer: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    return_train_score: bool
    error_score: Any
    verbose: int
    n_candidates: int
    n_splits: int


class Split(NamedTuple):
    number: int
    train: Any
    test: Any


def evaluate(
    job: Job, batch: list[Candidate], X: Any, y: Any, split: Split, tick: Callable[[], Any] | None, **watch: Any
) -> list[Result]:
    """A result for each candidate. `watch` is the `caller` and `callback_ctx` of one that is alone."""
    fold, results = _Fold(job, batch, X, y, split), []
    for candidate in batch:
        result = fold.evaluate(candidate) if len(batch) > 1 else None
        results.append(result or _evaluate_alone(job, candidate, X, y, split, watch))
        if tick:
            tick()
    return results


def _evaluate_alone(job: Job, candidate: Candidate, X: Any, y: Any, split: Split, watch: dict[str, Any]) -> Result:
    return fit_and_score(
        clone(job.base),
        X,
        y,
        scorer=job.scorer,
        train=split.train,
        test=split.test,
        verbose=job.verbose,
        parameters=candidate.parameters,
        fit_params=job.fit_params,
        score_params=job.score_params,
        return_train_score=job.return_train_score,
        return_times=True,
        split_progress=(split.number, job.n_splits),
        candidate_progress=(candidate.number, job.n_candidates),
        error_score=job.error_score,
        **watch,
    )


class _Rows(NamedTuple):
    X: Any
    y: Any
    scored: list[tuple[Any, Any]]  # the X and y of the test rows, and then of the training rows if those are scored


class _Stage(NamedTuple):
    number: int
    transformer: Any
    rows: _Rows | None  # after the transformer; None once no candidate will start from here
    fit_time: float  # of all the stages so far
    score_time: float


class _Fold:
    def __init__(self, job: Job, batch: list[Candidate], X: Any, y: Any, split: Split) -> None:
        self._job, self._X, self._y, self._split = job, X, y, split
        self._train, self._test = np.asarray(split.train), np.asarray(split.test)
        self._scored = [self._test, self._train] if job.return_train_score else [self._test]
        self._stages: list[_Stage] = []
        self._forks = {_last_in_common(this.stages, that.stages) for this, that in itertools.pairwise(batch)}
        self._shelf, self._latest = Shelf(), batch[0]._replace(groundwork=-1)
        self._scores_last_step = _sees_only_predictions(job)

    def evaluate(self, candidate: Candidate) -> Result | None:
        """None if the fit fails. It is then made on its own, so that sharing is never what fails a candidate."""
        job = self._job
        model = configured(job.base, candidate.parameters)
        try:
            *leading, last = steps_of(model, check_method_params(self._X, job.fit_params, self._train))
            shelf = self._shelf_for(candidate)
            stage, rows = self._advance(model, leading, candidate)
            start = time.perf_counter()
            self._fit(last, rows, shelf if candidate.uses_shelf else None)
            fit_time = stage.fit_time + time.perf_counter() - start
            if not self._scores_last_step:
                self._install(leading)
        except Exception:
            return None

        start, scorer = time.perf_counter(), job.scorer
        if self._scores_last_step and last.owner is not None:
            model, scorer = last.model, _own_score if type(scorer) is PassthroughScorer else scorer
        scored = rows.scored if self._scores_last_step else self._split_scored(model)
        result: Result = {"fit_error": None, "fit_time": fit_time}
        for name, (X, y), indices in zip(("test_scores", "train_scores"), scored, self._scored, strict=False):
            params = check_method_params(self._X, job.score_params, indices)
            result[name] = score(model, X, _copied_targets(y), scorer, params, job.error_score)
            result.setdefault("score_time", stage.score_time + time.perf_counter() - start)
        if job.verbose > 1:
            print(_report(job, candidate, self._split, result))
        return result

    def _shelf_for(self, candidate: Candidate) -> Shelf:
        if candidate.groundwork != self._latest.groundwork:
            self._shelf = Shelf(candidate.n_users)
        elif candidate.path != self._latest.path:
            self._shelf.previous = None
        self._latest = candidate
        return self._shelf

    def _split_scored(self, model: Any) -> list[tuple[Any, Any]]:
        return [safe_split(model, self._X, self._y, indices, self._train) for indices in self._scored]

    def _advance(self, model: Any, leading: list[Step], candidate: Candidate) -> tuple[_Stage, _Rows]:
        """Fit the leading steps that the last candidate did not have. The last step may do as it likes to the rows."""
        stages = self._stages
        while stages and (stages[-1].rows is None or stages[-1].number not in candidate.stages):
            stages.pop()
        if not stages:
            scored = self._split_scored(model) if self._scores_last_step else []
            rows = _Rows(*safe_split(model, self._X, self._y, self._train), scored)
            stages.append(_Stage(candidate.stages[0], None, rows, 0.0, 0.0))
        for step, number in list(zip(leading, candidate.stages[1:], strict=True))[len(stages) - 1 :]:
            stages.append(_transform(stages[-1], self._take_rows(only_reads=False), step, number))
        return stages[-1], self._take_rows(candidate.only_reads)

    def _take_rows(self, only_reads: bool) -> _Rows:
        stage = self._stages[-1]
        assert stage.rows is not None
        if stage.number not in self._forks:
            self._stages[-1] = stage._replace(rows=None)
            return stage.rows
        if only_reads:
            return stage.rows
        scored = [(copy.deepcopy(X), y) for X, y in stage.rows.scored]
        return _Rows(copy.deepcopy(stage.rows.X), _copied_targets(stage.rows.y), scored)

    def _fit(self, last: Step, rows: _Rows, shelf: Shelf | None) -> None:
        if shelf is None:
            last.model.fit(rows.X, rows.y, **last.routed["fit"])
            return
        last.model._fit_shared(shelf, rows.X, rows.y, **last.routed["fit"])
        shelf.previous = object.__new__(type(last.model))  # a twin, since a scorer may change or refit the model
        vars(shelf.previous).update(vars(last.model))

    def _install(self, leading: list[Step]) -> None:
        """Complete the candidate's own pipeline, for a scorer that may look into it or change it."""
        for step, stage in zip(leading, self._stages[1:], strict=True):
            step.owner.steps = [
                (name, copy.deepcopy(stage.transformer) if name == step.address[-1] else model)
                for name, model in step.owner.steps
            ]


def _transform(before: _Stage, rows: _Rows, step: Step, number: int) -> _Stage:
    start = time.perf_counter()
    X, transformer = fit_transform_one(step.model, rows.X, rows.y, None, params=step.routed)
    if isinstance(X, Iterator):
        raise TypeError("An iterator can be read only once, so it cannot be shared.")
    fitted = time.perf_counter()
    # Training rows are transformed again to be scored: `fit_transform` may differ, as it does in `TargetEncoder`.
    scored = [(transformer.transform(X_scored), y) for X_scored, y in rows.scored]
    times = before.fit_time + fitted - start, before.score_time + time.perf_counter() - fitted
    return _Stage(number, transformer, _Rows(X, rows.y, scored), *times)


def _last_in_common(these: tuple[int, ...], those: tuple[int, ...]) -> int:
    return next(number for number in reversed(these) if number in those)


def _sees_only_predictions(job: Job) -> bool:
    """Whether the scorer cannot tell a pipeline from its last step on transformed rows."""
    if type(job.scorer) is PassthroughScorer:  # with routing, a pipeline hands metadata to its transformers too
        return not (job.score_params and get_config()["enable_metadata_routing"])
    scorers = job.scorer._scorers.values() if type(job.scorer) is MultimetricScorer else [job.scorer]
    return all(type(scorer) is Scorer for scorer in scorers)


def _own_score(model: Any, X: Any, y: Any = None, **params: Any) -> Any:
    """A pipeline passes y on even if it is None."""
    return model.score(X, y, **params)


def _copied_targets(y: Any) -> Any:
    return y.copy() if sparse.issparse(y) else copy.copy(y)


def _report(job: Job, candidate: Candidate, split: Split, result: Result) -> str:
    """The line for `verbose=2`, with the scores from 3."""
    settings = ", ".join(f"{name}={value}" for name, value in sorted(candidate.parameters.items()))
    total = f"total time={result['fit_time'] + result['score_time']:6.1f}s"
    if job.verbose == 2:
        return f"[CV] END {settings}; {total}"

    def scores(name: str | None) -> str:
        sides = [side for side in ("train", "test") if f"{side}_scores" in result]
        values = [result[f"{side}_scores"] if name is None else result[f"{side}_scores"][name] for side in sides]
        listed = ", ".join(f"{side}={value:.3f}" for side, value in zip(sides, values, strict=True))
        if name is not None:
            return f"{name}: ({listed})"
        return f"score=({listed})" if len(sides) > 1 else f"score={values[0]:.3f}"

    names = sorted(result["test_scores"]) if isinstance(result["test_scores"], dict) else [None]
    return f"[CV {split.number + 1}/{job.n_splits}] END {settings}; {' '.join(map(scores, names))} {total}"
