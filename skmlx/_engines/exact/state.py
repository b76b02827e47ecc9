"""What the grower's kernels share. Scalars live in records, which Numba passes as one pointer.

At each node, every row becomes an item, and a cell is a sum of items:

    item  1, weight, reach, sum, then for each output a lane (as integer bits) and an amount, if there are several sums
    cell  count, weight, reach, sum, then a lane for each of several sums

Two classes or one numeric target need one sum, so adding an item to a cell is one vector addition. Weights and
sums are scaled and rounded to whole numbers whose totals stay below 2**53. So they add exactly, in any order,
and every way of searching a column finds the same split. Reach is how far an item can move a cell's sums from
what their weight would suggest, which bounds the gain of cuts that have not been looked at.
"""

from typing import Any, NamedTuple

import numpy as np

from skmlx._runtime.jit import Array

Record = Any

GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(5)

COUNT, WEIGHT, REACH, SUM = range(4)
HEAD = 4

# Rows of `Work.whole`. In each lane: the node's sum, that sum over its weight, and the lane's part in distances.
TOTAL, SHARE, METRIC = range(3)

MISSING_KEY, TOP_KEY = 0, 2**31 - 1


def _record(**fields: str) -> np.dtype:
    return np.dtype([(name, kind) for kind, names in fields.items() for name in names.split()], align=True)


RULES = _record(
    i8="criterion is_random max_depth min_rows_split min_rows_leaf max_features max_leaves",
    f8="min_weight_fraction min_decrease",
)

# A column has a key for each row at `dense_at`, or lists the rows whose key is not `zero`, or both.
COLUMN = _record(i8="dense_at first_entry", i4="n_entries log_width zero n_categories direction")

# The node's rows are `rows[start:stop]`, and its right child's start at `middle`. The threshold lies `fraction` of
# the way from the value in row `below` to that in row `above`, or is `fraction` if there is no row `below`; at a
# category split, `fraction` is the first word of its bits. The node's value must lie between `lower` and `upper`, and
# `pivot` divides that range for its children.
NODE = _record(
    u8="seed",
    f8="weight impurity gain fraction lower upper pivot",
    i4="feature child flags depth start middle stop below above",
)

# A split whose children both have `fork_rows`, if that is not zero, leaves the right one, `forked`, for another thread.
# `n_planted` counts the trees of the present task, and `n_trees` all since the last harvest.
GROWTH = _record(
    i8="n_trees n_planted n_nodes n_pending n_frontier n_leaves n_words most_words fork_rows forked",
    f8="weight heaviest",
)

SEARCH = _record(
    i8=(
        "criterion n_rows min_rows stride width first_sum stop_sum "  # of the node
        "trial flipped direction most_rows "  # of the pass over a column that is under way
        "best_trial best_feature best_flipped best_cut best_order best_count"
    ),
    f8=(
        "weight weight_scale min_weight heaviest gentlest ceiling gain_unit centre value_unit lower upper "
        "bar gain pivot position"  # `bar` is the gain that a cut must reach to be of interest
    ),
)


class Rules(NamedTuple):
    """What shapes a tree. Zero `max_leaves` means depth-first growth with no limit. All but the last are in RULES."""

    criterion: int
    is_random: bool
    max_depth: int
    min_rows_split: int
    min_rows_leaf: int
    max_features: int
    max_leaves: int
    min_weight_fraction: float
    min_decrease: float
    ccp_alpha: float


class Table(NamedTuple):
    """Features as keys: whole numbers from 1 that are ordered as the values are."""

    columns: Array  # COLUMN (n_features,)
    dense: Array  # uint8: keys of 1, 2 or 4 bytes
    entries: Array  # uint32: a row and its key, by turns


class Work(NamedTuple):
    """One thread's scratch space."""

    rows: Array  # uint32: each node's rows are a run, in rising order
    places: Array  # uint32: where each row is in `rows`, if some column lists its rows
    features: Array  # uint32: 0, 1, 2, ...; a node shuffles as many as it draws, and puts them back
    constant: Array  # uint32 (n_features, 2): a run of `rows` on which the feature is known not to vary
    pending: Array  # a stack of nodes to examine
    frontier: Array  # a heap of splits that wait their turn in best-first growth
    lists: Array  # uint32 (5, n_rows): see below
    pairs: Array  # int64: for `sorting`
    items: Array  # ends with a blank one
    cells: Array  # a running sum, a blank cell, and then a histogram
    profile: Array  # for `bins`
    marks: Array  # uint8: whether each bin needs a closer look
    whole: Array
    tally: Array  # (n_values, HEAD)
    present: Array  # uint32 (n_values,): the classes in a node


# Rows of `Work.lists`: the keys that were read, the items that they belong to, and a selection from each.
KEYS, EVERY_ITEM, LISTED_ITEMS, TAKEN_KEYS, TAKEN_ITEMS = range(5)
