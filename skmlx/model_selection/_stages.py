"""The rows of one fold, as each leading step of a pipeline leaves them."""

import copy
import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from skmlx._base.sklearn_search import fit_transform_one, safe_split
from skmlx.model_selection._job import Split
from skmlx.model_selection._plan import Candidate
from skmlx.model_selection._steps import Step


class Rows(NamedTuple):
    X: Any
    y: Any
    scored: list[tuple[Any, Any]]  # the X and y of the test rows, and then of the training rows if those are scored
    fit_time: float = 0.0  # of all the steps that they have been through
    score_time: float = 0.0


class _Stage(NamedTuple):
    number: int
    transformer: Any
    rows: Rows | None  # after the transformer; None once no candidate will start from here


class Stages:
    """Holds one chain of fitted steps, and their output only where the batch's candidates part ways."""

    def __init__(self, batch: list[Candidate], X: Any, y: Any, split: Split, scores_training_rows: bool) -> None:
        self._X, self._y, self.train = X, y, np.asarray(split.train)
        self.scored = [np.asarray(split.test), self.train][: 1 + scores_training_rows]
        self._chain: list[_Stage] = []
        self._forks = {_last_in_common(this.stages, that.stages) for this, that in itertools.pairwise(batch)}

    def _split(self, model: Any, rows: Any, train: Any = None) -> tuple[Any, Any]:
        X, y = self._X, self._y
        if type(X) is type(y) is np.ndarray and rows.dtype.kind == "i" and not get_tags(model).input_tags.pairwise:
            return X[rows], y[rows]  # without asking every library of frames whether these are theirs
        return safe_split(model, X, y, rows, train)

    def split_scored(self, model: Any) -> list[tuple[Any, Any]]:
        return [self._split(model, indices, self.train) for indices in self.scored]

    def are_ready_for(self, candidate: Candidate) -> bool:
        return bool(self._chain) and self._chain[-1].number == candidate.stages[-1] and self._chain[-1].rows is not None

    def advance(self, candidate: Candidate, model: Any, leading: list[Step], with_scored: bool) -> None:
        """Fit those of a candidate's leading steps that the one before did not have."""
        chain = self._chain
        while chain and (chain[-1].rows is None or chain[-1].number not in candidate.stages):
            chain.pop()
        if not chain:
            X, y = self._split(model, self.train)
            chain.append(_Stage(candidate.stages[0], None, Rows(X, y, self.split_scored(model) if with_scored else [])))
        for step, number in list(zip(leading, candidate.stages[1:], strict=True))[len(chain) - 1 :]:
            chain.append(_Stage(number, step.model, _transform(step, self.take_rows(only_reads=False))))

    def take_rows(self, only_reads: bool) -> Rows:
        """The latest rows, which are a copy if the taker may write to them and others still need them."""
        number, transformer, rows = self._chain[-1]
        assert rows is not None
        if number not in self._forks:
            self._chain[-1] = _Stage(number, transformer, None)
        elif not only_reads:
            scored = [(copy.deepcopy(X), y) for X, y in rows.scored]
            return rows._replace(X=copy.deepcopy(rows.X), y=copied_targets(rows.y), scored=scored)
        return rows

    def install(self, leading: list[Step]) -> None:
        """Complete a candidate's own pipeline, for a scorer that may look into it or change it."""
        for step, stage in zip(leading, self._chain[1:], strict=True):
            step.owner.steps = [
                (name, copy.deepcopy(stage.transformer) if name == step.address[-1] else model)
                for name, model in step.owner.steps
            ]


def _transform(step: Step, rows: Rows) -> Rows:
    start = time.perf_counter()
    X = fit_transform_one(step.model, rows.X, rows.y, None, params=step.routed)[0]
    if isinstance(X, Iterator):
        raise TypeError("An iterator can be read only once, so it cannot be shared.")
    fitted = time.perf_counter()
    # Training rows are transformed again to be scored: `fit_transform` may differ, as it does in `TargetEncoder`.
    scored = [(step.model.transform(X_scored), y) for X_scored, y in rows.scored]
    return Rows(X, rows.y, scored, rows.fit_time + fitted - start, rows.score_time + time.perf_counter() - fitted)


def _last_in_common(these: tuple[int, ...], those: tuple[int, ...]) -> int:
    return next(number for number in reversed(these) if number in those)


def copied_targets(y: Any) -> Any:
    return y.copy() if sparse.issparse(y) else copy.copy(y)
