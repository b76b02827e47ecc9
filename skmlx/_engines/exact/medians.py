"""The absolute error criterion. Items are deleted one by one from a list in the order of their targets, while a
pointer follows the weighted median. That gives the loss of every suffix in linear time, and backwards of every prefix.
"""

from typing import NamedTuple

import numpy as np

from skmlx._engines.exact.cuts import is_allowed, offer
from skmlx._engines.exact.sorting import ITEM, sort_pairs
from skmlx._engines.exact.state import WEIGHT, Record
from skmlx._engines.exact.summary import amount_offset
from skmlx._runtime.jit import Array, helper

_BALANCED = 2.0**-44  # two halves this close in weight are equal, and the median lies between them


class Medians(NamedTuple):
    ranks: Array  # (n_outputs, n_rows): of the targets
    places: Array  # (n_outputs, n_rows): each item's place, from 1, in the order of the node's targets
    ordered: Array  # (n_outputs, n_rows + 2, 3): the target in the sums' units, the weight and the amount at a place
    links: Array  # (2, n_rows + 2): the places before and after
    sequence: Array  # items in the order of the column
    sweeps: Array  # (2, 2, n_rows + 1): the loss and the median that remain after each deletion, in each direction


def new_medians(ranks: Array) -> Medians:
    n_outputs, n = ranks.shape
    return Medians(
        ranks,
        np.empty((n_outputs, n), np.int64),
        np.zeros((n_outputs, n + 2, 3)),
        np.empty((2, n + 2), np.int64),
        np.empty(n, np.int64),
        np.empty((2, 2, n + 1)),
    )


@helper
def summarise_medians(
    search: Record,
    node: Record,
    value: Array,
    rows: Array,
    targets: Array,
    weights: Array,
    items: Array,
    pairs: Array,
    medians: Medians,
) -> None:
    """Amend what `summarise_numbers` found."""
    n, n_outputs, loss = len(rows), len(targets), 0.0
    for output in range(n_outputs):
        for i in range(n):
            pairs[i] = medians.ranks[output, rows[i]] << 32 | i
        first = sort_pairs(pairs, n, np.int64(0), targets.shape[1])
        balance, lower, upper = -search.weight, np.nan, np.nan
        for place in range(n):
            item = pairs[first + place] & ITEM
            y, weight = targets[output, rows[item]], items[item * search.stride + WEIGHT]
            medians.places[output, item] = place + 1
            medians.ordered[output, place + 1, 0] = (y - value[output]) / search.value_unit
            medians.ordered[output, place + 1, 1] = weight
            medians.ordered[output, place + 1, 2] = items[item * search.stride + amount_offset(n_outputs, output)]
            balance += 2 * weight
            lower = y if lower != lower and balance >= -_BALANCED * search.weight else lower
            upper = y if upper != upper and balance > _BALANCED * search.weight else upper
        value[output] = lower / 2 + upper / 2
        for i in range(n):
            loss += weights[rows[i]] * abs(targets[output, rows[i]] - value[output])
    node.impurity = loss / node.weight / n_outputs
    search.gain_unit = search.value_unit / search.weight_scale
    search.ceiling = loss / search.gain_unit


@helper
def _sweep(ordered: Array, places: Array, links: Array, sequence: Array, n: int, backwards: int, out: Array) -> None:
    weight = amount = weight_below = amount_below = 0.0
    for place in range(1, n + 1):
        links[0, place], links[1, place] = place - 1, place + 1
        weight, amount = weight + ordered[place, 1], amount + ordered[place, 2]
    at = 1
    for step in range(n):
        half = weight * (1 - _BALANCED) / 2
        while weight_below >= half:
            at = links[0, at]
            weight_below, amount_below = weight_below - ordered[at, 1], amount_below - ordered[at, 2]
        while weight_below + ordered[at, 1] < half:
            weight_below, amount_below = weight_below + ordered[at, 1], amount_below + ordered[at, 2]
            at = links[1, at]
        median = ordered[at, 0]
        out[0, step] += (amount - 2 * amount_below) - median * (weight - 2 * weight_below)
        out[1, step] = (
            (median + ordered[links[1, at], 0]) / 2 if weight_below + ordered[at, 1] <= weight - half else median
        )

        gone = places[sequence[n - 1 - step if backwards else step]]
        before, after = links[0, gone], links[1, gone]
        links[1, before], links[0, after] = after, before
        weight, amount = weight - ordered[gone, 1], amount - ordered[gone, 2]
        if gone == at:
            at = after
        elif gone < at:
            weight_below, amount_below = weight_below - ordered[gone, 1], amount_below - ordered[gone, 2]


@helper
def scan_medians(search: Record, items: Array, pairs: Array, start: int, m: int, only: int, medians: Medians) -> None:
    """Offer a cut after each key of `m` sorted pairs; or, if `only` is not negative, that cut after them all."""
    n, sequence, sweeps = search.n_rows, medians.sequence, medians.sweeps
    is_listed = medians.links[0]
    for i in range(n):
        is_listed[i] = sweeps[0, 0, i] = sweeps[1, 0, i] = 0
    for i in range(m):
        sequence[i] = item = pairs[start + i] & ITEM
        is_listed[item] = 1
    filled = m
    for item in range(n):
        if not is_listed[item]:
            sequence[filled], filled = item, filled + 1
    for output in range(len(medians.places)):
        for backwards in range(2):
            ordered, places = medians.ordered[output], medians.places[output]
            _sweep(ordered, places, medians.links, sequence, n, backwards, sweeps[backwards])
    weight = 0.0
    for count in range(1, m + 1):
        key = pairs[start + count - 1] >> 32
        weight += items[sequence[count - 1] * search.stride + WEIGHT]
        if (count == m or (only < 0 and key != pairs[start + count] >> 32)) and is_allowed(search, count, weight):
            gain = max(sweeps[0, 0, 0] - (sweeps[0, 0, count] + sweeps[1, 0, n - count]), 0.0)
            offer(search, gain, count, key if only < 0 else only, sweeps[1, 1, n - count], sweeps[0, 1, count])
