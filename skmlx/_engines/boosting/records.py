"""The records that the phases of growing a tree share, on the CPU and the GPU.

Sums of derivatives are pairs of 64-bit integers. The first is the gradient, in units of `gradient_unit`. The second
is called a mass: the hessian in units of `hessian_unit`, above `count_bits` bits that count rows. Integer sums do
not depend on their order, so neither does the model.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from skmlx._runtime.jit import Array

Record = Any  # one element of a structured array, which kernels pass by reference

GIVEN = -1  # in place of a loss: the caller supplies the derivatives
UNLIMITED = 2**31 - 1
DIVERGED = (
    "Boosting met gradients that are not finite, or too large to square. Lower learning_rate, "
    "or rescale the targets and the weights."
)


def record_type(ints: str, floats: str = "") -> np.dtype:
    fields = [(name, np.int64) for name in ints.split()] + [(name, np.float64) for name in floats.split()]
    return np.dtype(fields, align=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """How to grow each tree. Kernels see these as fields of a `RULES` record."""

    loss_kind: int
    hessian_factor: float = 1.0
    positive_weight: float = 1.0  # multiplies the weight of rows whose target is 1
    learning_rate: float
    l1: float = 0.0
    l2: float
    max_step: float = math.inf
    min_gain: float = 0.0
    min_hessian: float
    min_rows: int = 1
    max_depth: int
    max_leaves: int
    best_first: int  # with a limit on leaves: split the best leaf next, not the shallowest
    row_share: float = 1.0
    tree_share: float = 1.0  # of the features
    level_share: float = 1.0  # of the tree's features
    node_share: float = 1.0  # of the level's features
    round_shares_up: int = False
    free_features: int = UNLIMITED  # interaction groups bind once a path has split on this many features
    category_smoothing: float  # added to a category's hessian when categories are sorted
    min_category_rows: float = 0.0  # rarer categories stay with the rest
    min_category_hessian: float = 0.0  # likewise
    one_hot_below: int = 0  # features with fewer categories split off one at a time
    max_chosen: int  # the most categories that a split sends left

    def as_rules(self, n_rows: int) -> Array:
        rules = np.zeros(1, RULES)
        for name, value in dataclasses.asdict(self).items():
            rules[name] = value
        rules["count_bits"] = max(12, n_rows.bit_length())  # at least 12, so that hessians convert exactly to floats
        return rules


def _setting_names(kind: type) -> str:
    return " ".join(field.name for field in dataclasses.fields(Settings) if field.type is kind)


RULES = record_type(
    f"{_setting_names(int)} count_bits key output first_row",
    f"{_setting_names(float)} loss_parameter gradient_unit hessian_unit",
)

# A feature's histogram has `n_bins + 1` slots from `first_slot`; the last is for missing values. Rows in `default_bin`
# are not stored, and -1 means that all are. `index` is its column of X.
FEATURE = record_type("index first_slot n_bins default_bin categorical monotone")

# A node holds `rows[row_buffer(depth), start:stop]`. `left` is 0 at a leaf, and the right child follows the left.
# `slot` is its histogram, or -1. `weight` lies within `lower` and `upper`, and has not been shrunk.
NODE = record_type("start stop depth parent left slot key gradient mass", "weight lower upper")

# `feature` is a position among the FEATURE records, or -1 for no split. Numbers in bins up to `bin` go left. So do
# categories with sort keys from `low_key` to `high_key`, which are then written out as a bit set at `first_word`.
# Equal scores go to the lowest `rank`.
SPLIT = record_type("feature rank bin missing_right left_gradient left_mass low_key high_key first_word", "score gain")


class Constraints(NamedTuple):
    monotone: Array  # int8 (n_features,): -1, 0 or 1
    groups: Array  # bool (n_groups, n_features): the features that may share a path
    feature_weights: Array  # float64 (n_features,) for sampling them, or empty for equal weights


def copy_of(records: Array) -> Array:
    """By way of bytes, since NumPy copies and pickles record types field by field."""
    return np.frombuffer(bytearray(records.tobytes()), records.dtype)


class GrownTree(NamedTuple):
    nodes: Array
    splits: Array  # one for each node
    bits: Array  # uint32: for each split on categories, a bit for each bin, set if it goes right
    rules: Array  # RULES (1,), for its units

    def copy(self) -> "GrownTree":
        return GrownTree(*map(copy_of, self))

    def __reduce__(self) -> Any:
        return _tree_from, tuple([part.tobytes() for part in self])


def _tree_from(*parts: bytes) -> GrownTree:
    kinds = NODE, SPLIT, np.dtype(np.uint32), RULES
    return GrownTree(*[np.frombuffer(bytearray(part), kind) for part, kind in zip(parts, kinds, strict=True)])
