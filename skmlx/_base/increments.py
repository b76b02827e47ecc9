"""Labels whose classes are already fixed: in `partial_fit`, a warm start or a validation set."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import unique_labels

from skmlx._base.inputs import encode_labels
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import each


def declared_classes(estimator: Any, classes: Any) -> Array:
    """The sorted classes of a call to `partial_fit`, which must be those of any earlier call."""
    known = getattr(estimator, "classes_", None)
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    declared = unique_labels(classes)
    if known is not None and not np.array_equal(known, declared):
        raise ValueError(f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}")
    return declared


def renumbered(found: Array, numbers: Any, classes: Array) -> Any:
    """Numbers that count through the labels `found`, as places among `classes`."""
    place_of = {label: place for place, label in enumerate(classes.tolist())}
    if unseen := [label for label in found.tolist() if label not in place_of]:
        raise ValueError(f"The target label(s) {np.array(unseen)} in y do not exist in the initial classes {classes}")
    return each(np.take, np.array([place_of[label] for label in found.tolist()], np.intp), numbers)


def class_numbers(y: Any, classes: Array) -> Any:
    """Each label's place among `classes`."""
    return renumbered(*encode_labels(y), classes)
