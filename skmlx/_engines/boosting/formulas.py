"""The scalar mathematics of second-order boosting, shared by the CPU and the GPU."""

import math

import numpy as np

from skmlx._engines.boosting.records import UNLIMITED, Record
from skmlx._math.elementary import ROUNDER, ROUNDER_BITS, bits_of, exp, float_from, log
from skmlx._math.keys import LOWEST, key_of
from skmlx._math.losses import SOFTMAX, derivatives
from skmlx._math.streams import draw, uniform
from skmlx._runtime.jit import Array, helper, inline

INDEX_BITS = 24  # a sort key ends in the index of its category or feature
INDEX_MASK = 2**INDEX_BITS - 1
ABSENT = LOWEST  # the sort key of a category that takes no part

_ROW_STREAM, _NODE_STREAM, _FIRST_LEVEL_STREAM = 0, 1, 2
_LEFT_STREAM, _RIGHT_STREAM = 2**INDEX_BITS, 2**INDEX_BITS + 1  # past the draws that a node makes for its features


@inline
def row_derivatives(
    kind: int, parameter: float, y: float, raw: float, output: int, log_sum: float
) -> tuple[float, float]:
    """For softmax, `y` is the class and `log_sum` is the row's log-sum-exp."""
    if kind == SOFTMAX:
        probability = exp(raw - log_sum)
        return probability - (1.0 if y == output else 0.0), probability * (1.0 - probability)
    return derivatives(kind, parameter, y, raw)


@inline
def weighted(gradient: float, hessian: float, weight: float, hessian_factor: float) -> tuple[float, float]:
    return gradient * weight, (1e-16 if hessian < 1e-16 else hessian) * (weight * hessian_factor)


@inline
def _unit(total: float, n_bits: int) -> float:
    """A power of two in which `total` takes at most `n_bits` bits."""
    # The odd factor keeps round totals clear of the boundary, where the order of summation would decide.
    return float_from((bits_of(max(total, 1e-250) * 1.0371) >> 52) + 1 - n_bits << 52)


@inline
def choose_units(rules: Record, total_abs_gradient: float, total_hessian: float) -> bool:
    """Scale from the totals, not the extremes: every sum then fits, and an outlier costs the others few bits.

    Returns whether the products in a score will stay finite.
    """
    rules.gradient_unit = _unit(total_abs_gradient, 50)
    rules.hessian_unit = _unit(total_hessian, 62 - rules.count_bits)
    return (total_abs_gradient * total_abs_gradient + total_hessian) * total_hessian < math.inf


@inline
def quantise(gradient_in_units: float, hessian_in_units: float, count_bits: int) -> tuple[int, int]:
    hessian = max(bits_of(hessian_in_units + ROUNDER) - ROUNDER_BITS, 1)
    return bits_of(gradient_in_units + ROUNDER) - ROUNDER_BITS, (hessian << count_bits) + 1


@inline
def hessian_of(rules: Record, mass: int) -> float:
    return (mass >> rules.count_bits) * rules.hessian_unit


@inline
def count_of(rules: Record, mass: int) -> int:
    return mass & (1 << rules.count_bits) - 1


@inline
def is_enough(rules: Record, mass: int, n_leaves: int) -> bool:
    """Whether rows of this mass could fill `n_leaves` leaves."""
    enough_rows = count_of(rules, mass) >= n_leaves * rules.min_rows
    return enough_rows & (hessian_of(rules, mass) >= n_leaves * rules.min_hessian)


@helper
def best_weight(rules: Record, node: Record, gradient: int, mass: int) -> tuple[float, float]:
    """The weight for some rows within the node's bounds, and its score: twice the loss that it saves."""
    slope, curvature = gradient * rules.gradient_unit, hessian_of(rules, mass) + rules.l2
    weight = -math.copysign(max(abs(slope) - rules.l1, 0.0), slope) / curvature
    weight = min(max(weight, node.lower), node.upper)
    return weight, -(2.0 * (slope * weight + rules.l1 * abs(weight)) + curvature * weight * weight)


@helper
def split_score(rules: Record, node: Record, monotone: int, left_gradient: int, left_mass: int) -> float:
    """The sum of the children's scores, or minus infinity if the rules forbid them."""
    if not (is_enough(rules, left_mass, 1) & is_enough(rules, node.mass - left_mass, 1)):
        return -np.inf
    left_weight, left_score = best_weight(rules, node, left_gradient, left_mass)
    right_weight, right_score = best_weight(rules, node, node.gradient - left_gradient, node.mass - left_mass)
    if monotone * (right_weight - left_weight) < 0:
        return -np.inf
    # Keep 32 bits, so that splits that are equal but for rounding go by their rank.
    return float_from(bits_of(left_score + right_score) & -(2**20))


@helper
def score_to_beat(rules: Record, node: Record) -> float:
    own = best_weight(rules, node, node.gradient, node.mass)[1]
    return own + abs(own) * 2.0**-31 + rules.min_gain


@inline
def split_rank(feature: Record, second_scan: int, step: int) -> int:
    return (feature.index * 2 + second_scan << 30) + step


@inline
def beats(score: float, rank: int, best_score: float, best_rank: int) -> bool:
    return (score > best_score) | ((score == best_score) & (rank < best_rank))


@inline
def can_split(rules: Record, node: Record) -> bool:
    return (node.depth < rules.max_depth) & is_enough(rules, node.mass, 2)


@inline
def _sort_key(value: float, index: int) -> int:
    """An integer that sorts by value, then by index."""
    return key_of(value) & ~INDEX_MASK | index


@inline
def category_key(rules: Record, node: Record, gradient: int, mass: int, category: int) -> int:
    hessian = hessian_of(rules, mass)
    # Rows are counted by their share of the hessian, so weights count too.
    is_common = hessian * count_of(rules, node.mass) >= rules.min_category_rows * hessian_of(rules, node.mass)
    key = _sort_key(gradient / (hessian + rules.category_smoothing), category)
    return key if is_common & (hessian >= rules.min_category_hessian) & (mass > 0) else ABSENT


@inline
def categories_to_try(rules: Record, n_present: int, from_top: int) -> int:
    """How far to scan the sorted categories from one end. The two halves cover every cut."""
    return 0 if n_present < 2 else min((n_present + 1) // 2 - from_top, rules.max_chosen)


@inline
def goes_right(split: Record, feature: Record, bits: Array, bin_: int) -> bool:
    if bin_ == feature.n_bins:
        return split.missing_right != 0
    return bits[split.first_word + (bin_ >> 5)] >> (bin_ & 31) & 1 != 0 if feature.categorical else bin_ > split.bin


@inline
def stream(key: int, index: int) -> int:
    return np.int64(draw(key, index) >> np.uint64(1))  # type: ignore[return-value]


@inline
def is_sampled(tree_key: int, row_share: float, row: int) -> bool:
    return uniform(stream(tree_key, _ROW_STREAM), row) < row_share


@inline
def level_stream(rules: Record, depth: int) -> int:
    """Depth -1 stands for the whole tree."""
    return stream(rules.key, _FIRST_LEVEL_STREAM + 1 + depth)


@inline
def feature_key(key: int, feature: int, weights: Array) -> int:
    """The features with the lowest keys are a sample without replacement, in proportion to `weights` if any."""
    wait = 1.0 - uniform(key, feature)
    if len(weights):
        wait = -log(wait) / weights[feature]
    return _sort_key(wait, feature)


@inline
def samples_features(rules: Record) -> bool:
    return (rules.tree_share * rules.level_share * rules.node_share < 1) | (rules.free_features != UNLIMITED)


@inline
def sample_size(rules: Record, share: float, n_features: int) -> int:
    return max(1, int(share * n_features + (1 - 1e-9 if rules.round_shares_up else 1e-9)))


@inline
def _start_node(node: Record, parent: int, depth: int, key: int, start: int, stop: int) -> None:
    node.parent, node.depth, node.key, node.start, node.stop = parent, depth, key, start, stop
    node.left, node.slot = 0, -1


@helper
def make_root(rules: Record, root: Record, gradient: int, mass: int) -> None:
    _start_node(root, -1, 0, stream(rules.key, _NODE_STREAM), 0, count_of(rules, mass))
    root.gradient, root.mass, root.lower, root.upper = gradient, mass, -rules.max_step, rules.max_step
    has_hessian = (mass > 0) & (hessian_of(rules, mass) >= rules.min_hessian)
    root.weight = best_weight(rules, root, gradient, mass)[0] if has_hessian else 0.0


@helper
def make_children(rules: Record, nodes: Array, parent: int, split: Record, monotone: int, first_child: int) -> None:
    node, left, right = nodes[parent], nodes[first_child], nodes[first_child + 1]
    node.left = first_child
    middle = node.start + count_of(rules, split.left_mass)
    # A node's random stream follows from its path, so the order of growth does not matter.
    _start_node(left, parent, node.depth + 1, stream(node.key, _LEFT_STREAM), node.start, middle)
    _start_node(right, parent, node.depth + 1, stream(node.key, _RIGHT_STREAM), middle, node.stop)
    left.gradient, right.gradient = split.left_gradient, node.gradient - split.left_gradient
    left.mass, right.mass = split.left_mass, node.mass - split.left_mass
    left.weight = best_weight(rules, node, left.gradient, left.mass)[0]
    right.weight = best_weight(rules, node, right.gradient, right.mass)[0]
    divide = (left.weight + right.weight) / 2
    left.lower, right.upper = (divide, divide) if monotone < 0 else (node.lower, node.upper)
    left.upper, right.lower = (divide, divide) if monotone > 0 else (node.upper, node.lower)


@inline
def children_by_size(nodes: Array, left: int) -> tuple[int, int]:
    """The smaller child, whose histogram is built, and the larger, whose histogram is what remains."""
    right_is_smaller = nodes[left + 1].stop - nodes[left + 1].start < nodes[left].stop - nodes[left].start
    return (left + 1, left) if right_is_smaller else (left, left + 1)


@inline
def splits_every_node(rules: Record) -> bool:
    """With no limit on leaves that could bind, nodes may be split in any order."""
    return rules.max_leaves >= 1 << min(rules.max_depth, 30)


@inline
def splits_before(rules: Record, splits: Array, index: int, other: int) -> bool:
    if splits_every_node(rules):
        return index > other  # depth first, which keeps the fewest histograms
    return beats(splits[index].gain, index, splits[other].gain, other) if rules.best_first else index < other


@helper
def complete_split(rules: Record, node: Record, feature: Record, bins: Array, split: Record, bits: Array) -> None:
    """The search leaves only sums and keys. Work out the gain, and where categories and missing values go."""
    split.gain = split.score - best_weight(rules, node, node.gradient, node.mass)[1]
    missing_mass = bins[2 * feature.n_bins + 1]
    if feature.categorical:
        word = 0
        for category in range(feature.n_bins + 1):
            key = category_key(rules, node, bins[2 * category], bins[2 * category + 1], category)
            split.missing_right = (key < split.low_key) | (key > split.high_key)  # the last bin's side is what stays
            word = (word if category & 31 else 0) | split.missing_right << (category & 31)
            bits[split.first_word + (category >> 5)] = word
    if missing_mass == 0:  # then missing values follow the most rows
        split.missing_right = 2 * count_of(rules, split.left_mass) <= count_of(rules, node.mass)
