"""A candidate as a flat run of steps, whatever pipelines it is nested in."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline

Routed = dict[str, dict[str, Any]]  # a method's name -> its metadata


class Step(NamedTuple):
    model: Any
    address: tuple[str, ...]  # the names that lead to it
    routed: Routed
    owner: Any = None  # the pipeline that holds it


def configured(base: Any, parameters: dict[str, Any]) -> Any:
    """The values are cloned too, since they may be estimators."""
    return clone(base).set_params(**clone(parameters, safe=False))


def twin(model: Any) -> Any:
    """A new object with the very same attributes. `copy.copy` would pack and unpack them, as for a pickle."""
    other = object.__new__(type(model))
    vars(other).update(vars(model))
    return other


def steps_of(model: Any, fit_params: dict[str, Any]) -> list[Step]:
    """The transformers in order, then the model that is scored. Raises if the pipeline's `fit` would refuse to run."""
    return list(_flatten(Step(model, (), {"fit": fit_params}), "fit"))


def _flatten(step: Step, method: str) -> Iterator[Step]:
    pipeline = step.model
    if not _only_chains(pipeline):
        yield step
        return
    pipeline._validate_params()
    pipeline._validate_steps()
    routed = pipeline._check_method_params(method=method, props=step.routed.get(method, {}))
    for place, (name, model) in enumerate(pipeline.steps, 1):
        inner = method if place == len(pipeline.steps) else "fit_transform"
        if not (model is None or isinstance(model, str)):
            yield from _flatten(Step(model, (*step.address, name), routed[name], pipeline), inner)
        elif inner == "fit":
            raise ValueError("The pipeline ends in 'passthrough', so it has no model of its own to score.")


def _only_chains(model: Any) -> bool:
    """Whether it is a pipeline that has been asked for nothing but to run its steps."""
    return type(model) is Pipeline and model.memory is None and model.transform_input is None and not model.verbose
