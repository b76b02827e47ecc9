"""Labels for `partial_fit`, where the classes are declared once and each batch holds only some."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import unique_labels

from skmlx._base.inputs import encode_labels
from skmlx._runtime.jit import Array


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


def class_numbers(y: Array, classes: Array) -> Array:
    """Each label's place among `classes`."""
    present, numbers = encode_labels(y)
    place_of = {label: place for place, label in enumerate(classes.tolist())}
    if unknown := [label for label in present.tolist() if label not in place_of]:
        raise ValueError(f"The target label(s) {np.array(unknown)} in y do not exist in the initial classes {classes}")
    return np.array([place_of[label] for label in present.tolist()], np.intp)[numbers]
