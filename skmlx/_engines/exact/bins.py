"""Search a column by counting. Where keys are too many for a bin each, only the bins that could hide a better cut
than the best so far are sorted and scanned, which is seldom more than a few in a hundred.
"""

import math

import numpy as np
from numba import uint64

from skmlx._engines.exact.cuts import add_amounts, consider, is_allowed, squared_distance
from skmlx._engines.exact.state import COUNT, HEAD, REACH, WEIGHT, Record
from skmlx._runtime import simd
from skmlx._runtime.intrinsics import leading_zeros, select
from skmlx._runtime.jit import Array, helper, inline

MOST_BINS = 2048
_FEWEST_BINS, _COARSE_BINS = 16, 1024
_HISTOGRAM_LANES = 2**14
_COPIES = 4


def cell_lanes(width: int) -> int:
    """The size of `Work.cells` for cells of up to `width` lanes."""
    return _HISTOGRAM_LANES + (2 + _FEWEST_BINS) * width


@inline
def bin_shift(m: int, span: int, width: int) -> int:
    """The low bits that keys in the same bin may differ in."""
    affordable = min(_HISTOGRAM_LANES, 24 * m * width // (width + 12)) // width
    if span < min(affordable, MOST_BINS):
        return 0
    wanted = max(min(affordable >> 2, _COARSE_BINS), _FEWEST_BINS)
    return 64 - leading_zeros(uint64(span // wanted))


@helper
def fill_bins(
    search: Record, items: Array, cells: Array, keys: Array, which: Array, m: int, low: int, shift: int, n_bins: int
) -> None:
    stride, width = search.stride, search.width
    size, first = n_bins * width, 2 * width
    # With few bins, neighbouring items would wait for each other's additions. So they take turns among copies.
    n_copies = _COPIES if size <= 512 and 8 * size <= m else 1
    for lane in range(width, first + n_copies * size):
        cells[uint64(lane)] = 0.0
    if stride == HEAD and n_copies == 1:
        for i in range(m):
            at = 2 * HEAD + HEAD * (keys[i] - low >> shift)
            simd.store(cells, at, simd.load(cells, at, 4) + simd.load(items, HEAD * which[i], 4))
        return
    for i in range(m):
        at, item = first + (i & n_copies - 1) * size + (keys[i] - low >> shift) * width, stride * which[i]
        simd.store(cells, at, simd.load(cells, at, 4) + simd.load(items, item, 4))
        add_amounts(items, item, stride, cells, at)
    for copy in range(1, n_copies):
        for block in range(size >> 2):
            at = first + 4 * block
            simd.store(cells, at, simd.load(cells, at, 4) + simd.load(cells, at + copy * size, 4))


@helper
def scan_bins(
    search: Record, whole: Array, cells: Array, bounds: Array, low: int, high: int, shift: int, n_bins: int
) -> bool:
    """Turn the bins into running sums, and consider the cuts between them. Return whether some bins need a closer
    look; `bounds` is then at least the bar for those alone.
    """
    width, total, gentlest = search.width, search.weight, search.gentlest
    head = simd.splat(0.0, 4)
    best, best_bin, highest = -1.0, 0, -1.0
    last_weight = last_distance = last_product = 0.0
    for b in range(n_bins):
        at = (b + 2) * width
        own = simd.load(cells, at, 4)
        head += own
        simd.store(cells, at, head)
        for block in range(1, width >> 2):
            lanes = at + 4 * block
            simd.store(cells, lanes, simd.load(cells, lanes, 4) + simd.load(cells, lanes - width, 4))
        weight, squared = simd.lane(head, WEIGHT), squared_distance(whole, width, head, cells, at)
        product = weight * (total - weight)
        bound = gain = select(is_allowed(search, simd.lane(head, COUNT), weight), squared * total / product, -2.0)
        best_bin, best = select(gain > best, b, best_bin), select(gain > best, gain, best)
        if shift:
            # The sums travel no further than the bin's reach between its two ends. And near an end of the node,
            # where the product vanishes, they are no further out than the steepest items could have taken them.
            distance = math.sqrt(squared)
            farthest = 0.5 * (last_distance + distance + simd.lane(own, REACH))
            least = max(min(last_product, product), farthest * gentlest * max(last_weight, total - weight))
            bound = farthest * farthest * total / (least + 2.0**-100) * (1 + 2.0**-30)
            last_weight, last_distance, last_product = weight, distance, product
        bounds[b], highest = bound, select(bound > highest, bound, highest)
    if highest < search.bar:
        return False

    # The likeliest cut first, which raises the bar for the others.
    consider(search, whole, cells, (best_bin + 2) * width, min(low + (best_bin + 1 << shift) - 1, high))
    any_left = False
    for b in range(n_bins):
        if bounds[b] >= search.bar:
            at = (b + 2) * width
            count = cells[uint64(at + COUNT)] - cells[uint64(at - width + COUNT)]
            if count and b != best_bin:
                consider(search, whole, cells, at, min(low + (b + 1 << shift) - 1, high))
            if count > 1 and shift:
                any_left = True
            else:
                bounds[b] = -np.inf
    return any_left
