"""Search a column by counting. Where keys are too many for a bin each, only the bins that could hide a better cut
than the best so far are sorted and scanned, which is seldom more than a few in a hundred.
"""

import math

import numpy as np
from numba import uint64

from skmlx._engines.exact.cuts import add_amounts, consider, excess_of, squared_distance
from skmlx._engines.exact.state import COUNT, HEAD, METRIC, REACH, SHARE, SUM, TOTAL, WEIGHT, Record
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import leading_zeros, trailing_zeros
from skmlx._runtime.jit import Array, helper, inline

_MOST_BINS = 2048
_FEWEST_BINS, _COARSE_BINS = 16, 1024
_HISTOGRAM_LANES = 2**14
_COPIES = 8

# Where each series starts in `Work.profile`.
_COUNTS, _WEIGHTS, _DISTANCES, _REACHES, _BOUNDS, PROFILE_SIZE = (i * (_MOST_BINS + 72) for i in range(6))
MARKS_SIZE = _MOST_BINS + 4


def cell_lanes(width: int) -> int:
    """The size of `Work.cells` for cells of up to `width` lanes."""
    return _HISTOGRAM_LANES + (2 + _FEWEST_BINS) * width


@inline
def bin_shift(m: int, span: int, width: int) -> int:
    """The low bits that keys in the same bin may differ in."""
    affordable = int(min(_HISTOGRAM_LANES / width, 24 * m / (width + 12)))  # floats divide faster
    if span < min(affordable, _MOST_BINS):
        return 0
    wanted = max(min(affordable >> 2, _COARSE_BINS), _FEWEST_BINS)
    return 64 - leading_zeros(uint64(span / wanted))


@inline
def _add_items(
    items: Array,
    stride: int,
    cells: Array,
    width: int,
    n_copies: int,
    keys: Array,
    which: Array,
    m: int,
    low: int,
    shift: int,
) -> None:
    for i in range(m):
        at, item = (2 + (keys[i] - low >> shift) * n_copies + (i & n_copies - 1)) * width, stride * which[i]
        simd.add_to(cells, at, simd.load(items, item, 4))
        if stride > HEAD:
            add_amounts(items, item, stride, cells, at)


@helper
def fill_bins(
    search: Record, items: Array, cells: Array, keys: Array, which: Array, m: int, low: int, shift: int, n_bins: int
) -> None:
    stride, width = search.stride, search.width
    # With few bins, neighbouring items would wait for each other's additions. So they take turns among copies.
    n_copies = _COPIES if n_bins * width <= min(m >> 1, 1024) else 1
    for block in range((1 + n_copies * n_bins) * width >> 2):
        simd.store(cells, width + 4 * block, simd.splat(0.0, 4))
    if stride > HEAD:
        _add_items(items, stride, cells, width, n_copies, keys, which, m, low, shift)
    elif n_copies == 1:  # constants make these two loops much shorter
        _add_items(items, HEAD, cells, HEAD, 1, keys, which, m, low, shift)
    else:
        _add_items(items, HEAD, cells, HEAD, _COPIES, keys, which, m, low, shift)
    for b in range(n_bins if n_copies > 1 else 0):
        for block in range(width >> 2):
            at, total = 2 * width + 4 * block, simd.splat(0.0, 4)
            for copy in range(_COPIES):
                total += simd.load(cells, at + (b * _COPIES + copy) * width, 4)
            simd.store(cells, at + b * width, total)


@inline
def _profile_bins(search: Record, whole: Array, cells: Array, profile: Array, n_bins: int) -> None:
    """Turn the bins into running sums, and describe each cut between them. Cut `b` comes before bin `b`."""
    width, head, root_metric = search.width, simd.splat(0.0, 4), math.sqrt(whole[METRIC, SUM])
    node_weight, node_sum, share = search.weight, whole[TOTAL, SUM], whole[SHARE, SUM]
    for b in range(n_bins):
        at = (b + 2) * width
        own = simd.load(cells, at, 4)
        head += own
        simd.store(cells, at, head)
        if width == HEAD:
            distance = root_metric * abs(excess_of(head, node_weight, node_sum, share))
        else:
            for block in range(1, width >> 2):
                lanes = at + 4 * block
                simd.add_to(cells, lanes, simd.load(cells, lanes - width, 4))
            distance = math.sqrt(squared_distance(search, whole, head, cells, at))
        profile[_COUNTS + 1 + b], profile[_WEIGHTS + 1 + b] = simd.lane(head, COUNT), simd.lane(head, WEIGHT)
        profile[_DISTANCES + 1 + b], profile[_REACHES + b] = distance, simd.lane(own, REACH)


@helper
def scan_bins(
    search: Record,
    whole: Array,
    cells: Array,
    profile: Array,
    marks: Array,
    low: int,
    high: int,
    shift: int,
    n_bins: int,
) -> bool:
    """Consider the cuts between bins. Mark the bins that need a closer look, and return whether there are any."""
    _profile_bins(search, whole, cells, profile, n_bins)
    width, total, gentlest = search.width, simd.splat(search.weight, 4), simd.splat(search.gentlest, 4)
    fewest, most = simd.splat(float(search.min_rows), 4), simd.splat(float(search.most_rows), 4)
    lightest, stop, none = simd.splat(search.min_weight, 4), simd.splat(float(n_bins), 4), simd.splat(-np.inf, 4)
    bins, best, best_bins, highest = simd.lane_numbers(np.float64, 4), none, simd.splat(0.0, 4), none
    for block in range(n_bins + 3 >> 2):
        b = 4 * block
        count, weight = simd.load(profile, _COUNTS + 1 + b, 4), simd.load(profile, _WEIGHTS + 1 + b, 4)
        distance, rest = simd.load(profile, _DISTANCES + 1 + b, 4), total - weight
        is_allowed = (count >= fewest) & (count <= most) & (simd.minimum(weight, rest) >= lightest) & (bins < stop)
        bound = gain = simd.where(is_allowed, distance * distance * total / (weight * rest), none)
        best_bins, best = simd.where(gain > best, bins, best_bins), simd.maximum(gain, best)
        if shift:
            # Within a bin the sums travel no further than its reach. And near an end of the node, where the product
            # of the weights vanishes, they are no further out than the steepest items could have taken them.
            before, reach = simd.load(profile, _WEIGHTS + b, 4), simd.load(profile, _REACHES + b, 4)
            farthest = (simd.load(profile, _DISTANCES + b, 4) + distance + reach) * simd.splat(0.5 + 2.0**-30, 4)
            product = simd.minimum(before * (total - before), weight * rest)
            product = simd.maximum(product, farthest * gentlest * simd.maximum(before, rest))
            bound = simd.where(bins < stop, farthest * farthest * total / (product + simd.splat(2.0**-100, 4)), none)
        simd.store(profile, _BOUNDS + b, bound)
        highest, bins = simd.maximum(bound, highest), bins + simd.splat(4.0, 4)
    if simd.max_lanes(highest) < search.bar:
        return False

    # The likeliest cut first, which raises the bar for the others.
    best_bin = int(simd.max_lanes(simd.where(best == simd.splat(simd.max_lanes(best), 4), best_bins, none)))
    consider(search, whole, cells, (best_bin + 2) * width, min(low + (best_bin + 1 << shift) - 1, high))
    any_marked = False
    for block in range(n_bins + 3 >> 2):
        simd.store(marks, 4 * block, simd.splat(np.uint8(0), 4))
        promising = simd.mask_bits(simd.load(profile, _BOUNDS + 4 * block, 4) >= simd.splat(search.bar, 4))
        while promising:
            b, promising = 4 * block + trailing_zeros(promising), promising & promising - uint64(1)
            count = profile[uint64(_COUNTS + 1 + b)] - profile[uint64(_COUNTS + b)]
            if count and b != best_bin:
                consider(search, whole, cells, (b + 2) * width, min(low + (b + 1 << shift) - 1, high))
            if count > 1 and shift:
                marks[uint64(b)] = any_marked = True
    return any_marked


@inline
def take_marked(marks: Array, keys: Array, which: Array, m: int, low: int, shift: int, pairs: Array) -> int:
    """Write a pair for each item in a marked bin, and return how many there are."""
    found = 0
    for block in range(m + 63 >> 6):
        stop, marked = min(64 * block + 64, m), uint64(0)
        for i in range(64 * block, stop):
            marked = marked + marked + uint64(marks[uint64(keys[uint64(i)] - low >> shift)])
        while marked:
            i, marked = stop - 1 - trailing_zeros(marked), marked & marked - uint64(1)
            pairs[uint64(found)], found = np.int64(keys[uint64(i)]) << 32 | which[uint64(i)], found + 1
    return found
