"""Let features with few bins share a byte, so that one addition to a histogram serves them all.

A row adds to one slot for each of its bytes, or lanes. In a shared lane, the byte is a code for one of the combinations
of bins that occur. Few do among one-hot columns, or a month and its season. Each code's sums then go to its features.
"""

from typing import NamedTuple

import numpy as np

from skmlx._engines.boosting.records import record_type
from skmlx._math.indices import padded
from skmlx._runtime.jit import Array, kernel

BYTE_STRIDE = 260  # slots between lanes; at 256, their busiest bins would share a cache set
MAX_SHARING_BINS = 128
_FEWEST_ROWS = 1024
_ROWS_PER_ENTRY = 16  # sharing out a lane costs an addition for each code and feature, at every node

# A lane has the features from `first_feature` to the next lane's. If they are several, their slots run from
# `first_slot` to the next lane's, and `code_slots[first_entry:]` has a slot of each for one code after another.
LANE = record_type("first_feature n_codes first_slot first_entry")


class Lanes(NamedTuple):
    first_features: Array  # int64 (n_lanes + 1,)
    codes: dict[int, Array]  # for each shared lane: uint8 (n_rows,)
    bins: dict[int, Array]  # for each shared lane: uint8 (n_codes, its features)


@kernel
def _number_pairs(codes: Array, column: Array, seen: Array, numbers: Array, examples: Array) -> int:
    """Write a number for each row's code and bin, and a row for each number. Returns how many, or 0 if too many.

    `seen` (2**16,) is scratch that must be zero, and is left so.
    """
    n_seen, fits = 0, True
    for i in range(len(codes)):
        pair = np.uint64(codes[i]) << np.uint64(8) | np.uint64(column[i])
        if not seen[pair]:
            if n_seen == len(examples):
                fits = False
                break
            seen[pair], examples[n_seen] = n_seen + 1, i
            n_seen += 1
        numbers[i] = seen[pair] - 1
    for i in range(n_seen):
        seen[np.int64(codes[examples[i]]) << 8 | column[examples[i]]] = 0
    return n_seen * fits


def own_lanes(n_features: int) -> Lanes:
    return Lanes(np.arange(n_features + 1), {}, {})


def share_lanes(columns: Array, n_bins: Array) -> Lanes:
    """Each byte column joins the lane of the one before it, if their combinations are few enough."""
    n_features, n_rows = columns.shape
    may_share = n_bins[:n_features] <= MAX_SHARING_BINS
    if n_features <= 8 or n_rows < _FEWEST_ROWS or may_share.sum() < 2:  # the first eight lanes cost the same as one
        return own_lanes(n_features)
    first_features, examples = [0], {}
    codes: dict[int, Array] = {}
    seen, numbers = np.zeros(2**16, np.uint16), np.empty(n_rows, np.uint8)
    for j in range(1, n_features):
        lane, first = len(first_features) - 1, first_features[-1]
        rows = np.empty(min(256, n_rows // (_ROWS_PER_ENTRY * (j - first + 1))), np.int64)
        so_far = codes.get(lane, columns[first])
        if may_share[first] and may_share[j] and (n_codes := _number_pairs(so_far, columns[j], seen, numbers, rows)):
            codes[lane], examples[lane] = numbers.copy(), rows[:n_codes]
        else:
            first_features.append(j)
    first_features.append(n_features)
    bins = {lane: columns[slice(*first_features[lane : lane + 2]), rows].T for lane, rows in examples.items()}
    return Lanes(np.array(first_features), codes, bins)


def place_slots(features: Array, lanes: Lanes) -> tuple[Array, Array]:
    """Write the features' `first_slot`, and return the LANE records, with one more at the end, and `code_slots`.

    A histogram has the lanes, in whole words, and then each feature that has no lane to itself.
    """
    firsts, n_lanes = lanes.first_features, len(lanes.first_features) - 1
    alone = np.flatnonzero(np.diff(firsts) == 1)
    widths = features["n_bins"] + 1
    records = np.zeros(n_lanes + 1, LANE)
    records["first_feature"], records["n_codes"][alone] = firsts, widths[firsts[alone]]
    widths[firsts[alone]] = 0
    starts = padded(n_lanes, 8) * BYTE_STRIDE + np.append(0, widths.cumsum())
    records["first_slot"], features["first_slot"] = starts[firsts], starts[:-1]
    features["first_slot"][firsts[alone]] = alone * BYTE_STRIDE

    code_slots, n_entries = [np.empty(0, np.int64)], 0
    for lane, bins in lanes.bins.items():
        records["n_codes"][lane], records["first_entry"][lane] = len(bins), n_entries
        code_slots.append((bins + starts[firsts[lane] : firsts[lane + 1]]).ravel())
        n_entries += bins.size
    return records, np.concatenate(code_slots).astype(np.uint32)
