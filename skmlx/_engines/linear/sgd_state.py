"""What stochastic gradient descent follows, and what it keeps for each model.

A model's coefficients are `scale * vector`, so L2 decay is one multiplication, and their running sum is
`total + lag * vector`, so averaging touches only a row's entries (Bottou, "Stochastic gradient descent tricks").
"""

from typing import Any, NamedTuple

import numpy as np

from skmlx._runtime.jit import Array, inline

CONSTANT, OPTIMAL, INVERSE_SCALING, PASSIVE_AGGRESSIVE_1, PASSIVE_AGGRESSIVE_2 = range(5)
PADDING = 32  # zeros after each line of numbers: room for whole vectors, and a gap between threads' cache lines
LANES = 8  # models side by side, in an interleaved `vector`
_LEAST_ADAPTIVE_RATE = 1e-6

Index = Any  # unsigned, which spares the check for negative indices

EXAMPLE = np.dtype([("y", "f8"), ("weight", "f8"), ("square", "f8"), ("padding", "f8")])  # one fetch for each row
_FIELDS = (
    *("label", "weight"),  # its own class, and the further weight of that class's rows
    *("rate", "steps", "scale", "intercept", "lag", "intercept_total", "owed", "owed_unscaled"),
    *("square", "length", "product"),  # the vector's squared L2 norm, L1 norm, and product with the latest row
    *("loss", "penalty"),  # summed over the epoch
    *("best", "waited", "has_stopped"),  # the lowest cost so far, and the epochs since one gained enough
)
# The padding keeps threads off each other's cache lines.
MODEL = np.dtype({"names": _FIELDS, "formats": ["f8"] * len(_FIELDS), "itemsize": 320}, align=True)


class Rule(NamedTuple):
    loss: int
    loss_parameter: float
    l1: float
    l2: float
    schedule: int
    alpha: float
    power: float
    max_rate: float
    intercept_rate: float  # relative to the coefficients' rate
    batch_size: int
    average_from: float  # the first step that is averaged
    is_classifier: bool
    lazy_l1: bool  # settle a coefficient's L1 penalty only when a row needs it
    tol: float  # the least gain in cost that counts; NaN if descent never stops by itself
    patience: int
    is_adaptive: bool  # slow down, instead of stopping


class Models(NamedTuple):
    """Those of one thread. Arrays that a rule does not need have no columns, and the others end in `PADDING`."""

    state: Any  # (n_models,) of MODEL
    vector: Array  # (n_models, n_columns); or interleaved: in Fortran order, with a multiple of `LANES` rows
    total: Array  # (n_models, n_columns)
    paid: Array  # (n_models, n_columns)
    settled: Array  # (n_models, n_columns): the step of the epoch up to which the L1 penalty is paid
    debts: Array  # (n_models, n_steps + 1, 2): `owed` and `owed_unscaled` before each step of the epoch


@inline
def review(model: Any, rule: Rule, cost: float) -> None:
    """After an epoch, stop or slow down a model that has gone too long without a gain."""
    model["waited"] = model["waited"] + 1 if cost > model["best"] - rule.tol else 0
    model["best"] = min(model["best"], cost)
    if model["waited"] >= rule.patience:
        rate = min(model["rate"], rule.max_rate)
        if rule.is_adaptive and rate > _LEAST_ADAPTIVE_RATE:
            model["rate"], model["waited"] = rate / 5, 0
        else:
            model["has_stopped"] = 1
