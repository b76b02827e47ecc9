"""Hand a search's batches to joblib, and put the results back in the candidates' order."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import joblib
from sklearn.callback import ProgressBar
from sklearn.utils.parallel import Parallel, delayed

from skmlx._base.progress import progress
from skmlx._base.sklearn_search import callback_management_context
from skmlx._runtime.threads import run_team, single_threaded_blas, thread_count
from skmlx.model_selection._fold import evaluate
from skmlx.model_selection._job import Job, Result, Split
from skmlx.model_selection._plan import alone, batches, plan
from skmlx.model_selection._scoring import runs_on_any_thread


def evaluate_all(
    search: Any, job: Job, settings: list[dict[str, Any]], X: Any, y: Any, splits: list[Split], context: Any
) -> list[Result]:
    """The first candidate's result on each split, then the second's, and so on."""
    n_workers, callbacks = joblib.effective_n_jobs(search.n_jobs), getattr(search, "_skl_callbacks", [])
    if callbacks:
        groups = [[alone(number, parameters)] for number, parameters in enumerate(settings)]
    else:
        groups = plan(job.base, settings, job.fit_params)
    n_tasks = len(groups) * len(splits)
    tasks = [(batch, split) for group in groups for batch in batches(group, n_tasks, n_workers) for split in splits]
    # Made beforehand, since a context must not change while joblib pickles it.
    watches = [
        {"caller": search, "callback_ctx": context.subcontext("candidate-split-evaluation", task_id=number)}
        if context is not None and (callbacks or len(batch) == 1)
        else {}
        for number, (batch, _) in enumerate(tasks)
    ]

    has_bar = search.verbose == 1 and not any(isinstance(callback, ProgressBar) for callback in callbacks)
    # Starting processes takes seconds, which is often more than the whole search. A backend that the user sets wins.
    is_all_ours = all(candidate.is_all_ours for group in groups for candidate in group)
    hint = {"prefer": "threads"} if is_all_ours and runs_on_any_thread(job.scorer) else {}
    backend = joblib.parallel.get_active_backend(**hint)[0]
    is_threading = isinstance(backend, joblib.parallel.ThreadingBackend)
    n_jobs = n_workers if is_threading else search.n_jobs  # the hint would drop the count in `parallel_config`
    return_as = "generator" if has_bar and backend.supports_return_generator else "list"
    parallel = Parallel(n_jobs, pre_dispatch=search.pre_dispatch, return_as=return_as, **hint)
    fills_the_cores = is_threading and min(n_workers, len(tasks)) >= max(2, thread_count(None))
    task = delayed(_evaluate_on_one_thread if fills_the_cores else evaluate)
    results: list[Any] = [None] * (len(settings) * len(splits))
    # Threads that change the warning filters and put them back do so out of turn, and would leave them changed.
    with warnings.catch_warnings(), _bar(search, len(results)) if has_bar else contextlib.nullcontext() as tick:
        tick_inside, tick_outside = (tick, None) if n_workers == 1 else (None, tick)
        outputs = parallel(
            task(job, batch, X, y, split, tick_inside, **watch)
            for (batch, split), watch in zip(tasks, watches, strict=True)
        )
        for output, (batch, split) in zip(outputs, tasks, strict=True):
            for result, candidate in zip(output, batch, strict=True):
                results[candidate.number * len(splits) + split.number] = result
                if tick_outside:
                    tick_outside()
    return results


def _evaluate_on_one_thread(*arguments: Any, **watch: Any) -> list[Result]:
    results: list[Result] = []

    def work(worker: int) -> None:
        if not worker:
            results.extend(evaluate(*arguments, **watch))

    with single_threaded_blas():
        run_team(work, 2)  # within a team, the estimators' own jobs run inline
    return results


@contextlib.contextmanager
def _bar(search: Any, n_fits: int) -> Iterator[Callable[[], Any]]:
    """Give a function to call after each fit. The bar belongs to a stand-in, so that it reaches no estimator."""
    stand_in = copy.copy(search).set_callbacks()
    with callback_management_context(stand_in), progress(stand_in, n_fits, bar=True) as steps:
        next(steps, None)
        yield lambda: next(steps, None)
