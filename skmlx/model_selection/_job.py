"""What a worker is told of a search, and the ordinary route through a candidate."""

from typing import Any, NamedTuple

from sklearn.base import clone

from skmlx._base.sklearn_search import fit_and_score
from skmlx.model_selection._plan import Candidate

Result = dict[str, Any]  # as `fit_and_score` gives it


class Split(NamedTuple):
    number: int
    train: Any
    test: Any


class Job(NamedTuple):
    """What is the same for every candidate and fold."""

    base: Any
    scorer: Any
    scorer_name: str | None
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    return_train_score: bool
    error_score: Any
    verbose: int
    n_candidates: int
    n_splits: int

    def evaluate_alone(self, candidate: Candidate, X: Any, y: Any, split: Split, **watch: Any) -> Result:
        return fit_and_score(
            clone(self.base),
            X,
            y,
            scorer=self.scorer,
            train=split.train,
            test=split.test,
            verbose=self.verbose,
            parameters=candidate.parameters,
            fit_params=self.fit_params,
            score_params=self.score_params,
            return_train_score=self.return_train_score,
            return_times=True,
            split_progress=(split.number, self.n_splits),
            candidate_progress=(candidate.number, self.n_candidates),
            error_score=self.error_score,
            **watch,
        )

    def line(self, candidate: Candidate, split: Split, result: Result) -> str:
        """What `verbose=2` prints for a fit that was not made alone, with the scores from 3."""
        settings = ", ".join(f"{name}={value}" for name, value in sorted(candidate.parameters.items()))
        total = f"total time={result['fit_time'] + result['score_time']:6.1f}s"
        if self.verbose == 2:
            return f"[CV] END {settings}; {total}"

        def scores(name: str | None) -> str:
            sides = [side for side in ("train", "test") if f"{side}_scores" in result]
            values = [result[f"{side}_scores"] if name is None else result[f"{side}_scores"][name] for side in sides]
            listed = ", ".join(f"{side}={value:.3f}" for side, value in zip(sides, values, strict=True))
            if name is not None:
                return f"{name}: ({listed})"
            return f"score=({listed})" if len(sides) > 1 else f"score={values[0]:.3f}"

        names = sorted(result["test_scores"]) if isinstance(result["test_scores"], dict) else [None]
        return f"[CV {split.number + 1}/{self.n_splits}] END {settings}; {' '.join(map(scores, names))} {total}"
