"""Sort the candidates of a search so that those with work in common are neighbours, and cut them into batches."""

import collections
import itertools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from skmlx._base.sharing import Sharing, declared_sharing
from skmlx.model_selection._steps import Step, configured, steps_of

_TASKS_PER_WORKER = 2


class Candidate(NamedTuple):
    """Equal numbers stand for equal work. In this order, the fields sort the candidates."""

    stages: tuple[int, ...]  # the fold's rows, then what each leading step makes of them
    groundwork: int
    path: int
    position: float  # on the path
    number: int  # its place in `cv_results_`
    parameters: dict[str, Any]
    sharing: Sharing | None = None
    only_reads: bool = False  # whether the last step is known to leave its input as it is
    is_in_pipeline: bool = False
    is_all_ours: bool = False  # every step, so that the work is in kernels that release the GIL
    blank: Any = None  # the last step before any fit, if a shallow copy of it is as good as a clone
    n_users: int = 1  # of its groundwork


def plan(base: Any, settings: list[dict[str, Any]], fit_params: dict[str, Any]) -> list[list[Candidate]]:
    """Groups of candidates that start with the same work. Any other is alone in its group."""
    numbers: dict[object, int] = collections.defaultdict(itertools.count().__next__)
    groups = collections.defaultdict(list)
    for number, parameters in enumerate(settings):
        candidate = _describe(configured(base, parameters), number, parameters, fit_params, numbers)
        groups[candidate.stages[:2] or number].append(candidate)
    n_users = collections.Counter(candidate.groundwork for group in groups.values() for candidate in group)
    return [[each._replace(n_users=n_users[each.groundwork]) for each in sorted(group)] for group in groups.values()]


def alone(number: int, parameters: dict[str, Any]) -> Candidate:
    return Candidate((), -1, -1, 0, number, parameters)


def batches(group: list[Candidate], n_tasks: int, n_workers: int) -> list[list[Candidate]]:
    """Cut a group between its paths if the search's `n_tasks` would leave workers idle. Each cut repeats some work."""
    paths = [list(path) for _, path in itertools.groupby(group, lambda candidate: candidate.path)]
    count = 1 if n_workers == 1 else min(len(paths), math.ceil(_TASKS_PER_WORKER * n_workers / n_tasks))
    edges = [len(paths) * part // count for part in range(count + 1)]
    return [list(itertools.chain(*paths[start:stop])) for start, stop in itertools.pairwise(edges)]


def _describe(
    model: Any, number: int, parameters: dict[str, Any], fit_params: dict[str, Any], numbers: dict[object, int]
) -> Candidate:
    try:
        *leading, last = steps_of(model, fit_params)
        sharing = declared_sharing(last.model)
        if not (leading or sharing) or _is_watched(model):
            return alone(number, parameters)
        stages = [numbers["rows", get_tags(model).input_tags.pairwise]]
    except Exception:  # the ordinary route meets it again, and reports it as `error_score` asks
        return alone(number, parameters)
    for step in leading:
        stages.append(numbers["step", stages[-1], step.address, _changes(step, parameters)])
    needs, along, rising, beside, _ = sharing or Sharing()
    # Each clone has its own copy of a dict or a function, so the grid's values are compared, not the model's.
    groundwork = numbers[
        "shelf", stages[-1], type(last.model), _changes(last, parameters, needs.__contains__) if needs else ()
    ]
    position: Any = getattr(last.model, along) if along else None
    if along and isinstance(position, int | float) and abs(position) <= sys.float_info.max:
        path = numbers[
            "path", groundwork, last.address, _changes(last, parameters, lambda name: name not in (along, *beside))
        ]
    else:
        path, position = numbers["alone", number], 0
    order = float(position) if rising else -float(position)
    only_reads = _is_ours(last.model) and getattr(last.model, "copy", True) is True
    blank = last.model if only_reads and all(map(_is_scalar, last.model.get_params(deep=False).values())) else None
    traits = sharing, only_reads, last.owner is not None, all(_is_ours(step.model) for step in (*leading, last)), blank
    return Candidate(tuple(stages), groundwork, path, order, number, parameters, *traits)


def _changes(step: Step, parameters: dict[str, Any], counts: Callable[[str], bool] = lambda name: True) -> object:
    """How a candidate's step differs from the base's: its own parameters that count, and whatever replaced it."""
    found, depth = set(), len(step.address)
    for name, value in parameters.items():
        parts = tuple(name.split("__"))
        is_own = parts[:depth] == step.address and len(parts) > depth and counts(parts[depth])
        replaced = parts[:-1] if parts[-1] == "steps" else parts
        if is_own or replaced == step.address[: len(replaced)]:
            found.add((name, _token(value)))
    return frozenset(found)


def _token(value: Any) -> object:
    """Equal only for values that surely mean the same, which 1 and 1.0 do not."""
    if type(value) is tuple:
        return tuple(map(_token, value))
    return (type(value), repr(value)) if _is_scalar(value) else _Identity(value)


def _is_scalar(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float, str) or isinstance(value, np.number | np.str_ | np.bool_)


class _Identity:
    """Holds on to the value, so that no other can come by its address."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _is_watched(model: Any) -> bool:
    """Callbacks expect to see every fit from its start, and may stop it."""
    return any(getattr(part, "_skl_callbacks", None) for part in (model, *model.get_params().values()))


def _is_ours(model: Any) -> bool:
    """And given no function or estimator, which may do anything. Ours write to their input only under `copy=False`."""
    return type(model).__module__.startswith("skmlx.") and not any(
        hasattr(value, "fit") or (callable(value) and not isinstance(value, type))
        for value in model.get_params(deep=False).values()
    )
