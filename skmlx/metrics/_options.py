"""Checks of a function's options that take a microsecond; scikit-learn's decorator takes longer than our metrics."""

from typing import Any, NoReturn

import numpy as np

from skmlx._base.sklearn_private import InvalidParameterError


def refuse_option(name: str, value: Any, allowed: str) -> NoReturn:
    raise InvalidParameterError(f"The {name!r} parameter must be {allowed}. Got {value!r} instead.")


def check_option(name: str, value: Any, choices: tuple[str | None, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        refuse_option(name, value, f"one of {choices}")


def label_list(labels: Any) -> list[Any]:
    if (array := np.asarray(labels)).ndim != 1:
        refuse_option("labels", labels, "a list of labels or None")
    return array.tolist()
