"""Each row's derivatives: first as floats, whose totals set the units, and then in place as integers."""

from typing import NamedTuple

import numpy as np

from skmlx._engines.boosting.formulas import is_sampled, quantise, row_derivatives, weighted
from skmlx._engines.boosting.records import GIVEN, Record
from skmlx._math.elementary import bits_of, exp, float_from, log
from skmlx._math.losses import LOGISTIC, SOFTMAX, SQUARED, loss_value
from skmlx._runtime.jit import Array, helper, inline, kernel
from skmlx._runtime.on_demand import on_demand

CHUNK = 4096


class Targets(NamedTuple):
    y: Array  # float64 (n_outputs, n_rows); for softmax, (1, n_rows) class numbers
    weights: Array  # float64 (n_rows,); or, for none, CHUNK ones
    raw: Array  # float64 (n_outputs, n_rows): the predictions so far
    log_sums: Array  # float64 (n_rows,) for softmax, as of the start of the round; otherwise empty


def make_targets(y: Array, weights: Array | None, raw: Array, loss_kind: int) -> Targets:
    def plain(array: Array) -> Array:
        return np.require(array, np.float64, ["C", "WRITEABLE"])

    log_sums = np.empty(raw.shape[1] if loss_kind == SOFTMAX else 0)
    return Targets(plain(y), plain(np.ones(CHUNK) if weights is None else weights), raw, log_sums)


@inline
def _first_weight(targets: Targets, start: int) -> int:
    """Where the weights of the chunk that begins at row `start` do."""
    return start if len(targets.weights) == targets.raw.shape[1] else 0


@inline(reorder=True)
def _fill(
    kind: int, rules: Record, y: Array, raw: Array, log_sums: Array, weights: Array, pairs: Array, chunk: Record
) -> None:
    parameter, output, positive_weight, hessian_factor = (
        rules.loss_parameter,
        rules.output,
        rules.positive_weight,
        rules.hessian_factor,
    )
    total_gradient = total_hessian = 0.0
    for i in range(len(raw)):
        if kind == GIVEN:
            gradient, hessian = float_from(pairs[2 * i]), float_from(pairs[2 * i + 1])
        else:
            gradient, hessian = row_derivatives(kind, parameter, y[i], raw[i], output, log_sums[i])
        gradient, hessian = weighted(
            gradient, hessian, weights[i] * (positive_weight if y[i] == 1 else 1.0), hessian_factor
        )
        pairs[2 * i], pairs[2 * i + 1] = bits_of(gradient), bits_of(hessian)
        total_gradient += abs(gradient)
        total_hessian += hessian
    chunk.abs_gradient, chunk.hessian, chunk.n_sampled = total_gradient, total_hessian, len(raw)


@on_demand
def _fill_other(
    rules: Record, y: Array, raw: Array, log_sums: Array, weights: Array, pairs: Array, chunk: Record
) -> None:
    if rules.loss_kind == SOFTMAX:
        _fill(SOFTMAX, rules, y, raw, log_sums, weights, pairs, chunk)
    else:
        _fill(rules.loss_kind, rules, y, raw, raw, weights, pairs, chunk)


@helper
def compute_derivatives(
    rules: Record, targets: Targets, all_pairs: Array, start: int, stop: int, chunk: Record
) -> None:
    """Write the weighted derivatives of some rows as float bits into `all_pairs` (2 * n_rows,), and their totals."""
    kind, pairs, raw = rules.loss_kind, all_pairs[2 * start : 2 * stop], targets.raw[rules.output, start:stop]
    y, weights = (
        targets.y[0 if kind == SOFTMAX else rules.output, start:stop],
        targets.weights[_first_weight(targets, start) :],
    )
    if kind == LOGISTIC:  # with a constant loss, the loop vectorises
        _fill(LOGISTIC, rules, y, raw, raw, weights, pairs, chunk)
    elif kind == SQUARED:
        _fill(SQUARED, rules, y, raw, raw, weights, pairs, chunk)
    else:
        _fill_other(rules, y, raw, targets.log_sums[start:stop], weights, pairs, chunk)
    if rules.row_share < 1:
        key, share, n_sampled = rules.key, rules.row_share, 0
        for position in range(rules.first_row + start, rules.first_row + stop):
            n_sampled += is_sampled(key, share, position)
        chunk.n_sampled = n_sampled


@helper
def place_samples(chunks: Array) -> tuple[float, float, int]:
    """Write where each chunk will list its rows: the sampled ones first. Returns the chunks' totals."""
    abs_gradient = hessian = 0.0
    n_sampled = n_before = 0
    for i in range(len(chunks)):
        abs_gradient += chunks[i].abs_gradient
        hessian += chunks[i].hessian
        n_sampled += chunks[i].n_sampled
    for i in range(len(chunks)):
        chunks[i].first_inside, chunks[i].first_outside = n_before, n_sampled + i * CHUNK - n_before
        n_before += chunks[i].n_sampled
    return abs_gradient, hessian, n_sampled


@helper
def quantise_derivatives(rules: Record, all_pairs: Array, rows: Array, start: int, stop: int, chunk: Record) -> None:
    """Turn some rows' derivatives into integers and total them. If rows are sampled, also list them in `rows`."""
    pairs, count_bits = all_pairs[2 * start : 2 * stop], rules.count_bits
    per_gradient, per_hessian = 1 / rules.gradient_unit, 1 / rules.hessian_unit
    total_gradient = total_mass = 0
    for i in range(stop - start):
        gradient, mass = quantise(
            float_from(pairs[2 * i]) * per_gradient, float_from(pairs[2 * i + 1]) * per_hessian, count_bits
        )
        pairs[2 * i], pairs[2 * i + 1] = gradient, mass
        total_gradient += gradient
        total_mass += mass
    if rules.row_share < 1:
        key, share, inside, outside = rules.key, rules.row_share, chunk.first_inside, chunk.first_outside
        position = rules.first_row + start  # among all the rows, of which a worker has only some
        for i in range(stop - start):
            left_out = 1 - is_sampled(key, share, position + i)
            rows[np.uint64(inside + left_out * (outside - inside))] = start + i
            inside += 1 - left_out
            outside += left_out
            total_gradient -= left_out * pairs[2 * i]
            total_mass -= left_out * pairs[2 * i + 1]
    chunk.gradient, chunk.mass = total_gradient, total_mass


@kernel(allocates=True)
def update_log_sums(targets: Targets, start: int, stop: int) -> None:
    tops, totals = targets.log_sums[start:stop], np.empty(stop - start)
    for i in range(len(tops)):
        tops[i], totals[i] = -np.inf, 0.0
    for k in range(len(targets.raw)):
        raw = targets.raw[k, start:stop]
        for i in range(len(tops)):
            tops[i] = raw[i] if raw[i] > tops[i] else tops[i]
    for k in range(len(targets.raw)):
        raw = targets.raw[k, start:stop]
        for i in range(len(tops)):
            totals[i] += exp(raw[i] - tops[i])
    for i in range(len(tops)):
        tops[i] += log(totals[i])


@inline(reorder=True)
def _sum_losses(kind: int, parameter: float, y: Array, raw: Array, weights: Array) -> float:
    total = 0.0
    for i in range(len(raw)):
        total += weights[i] * loss_value(kind, parameter, y[i], raw[i])
    return total


@kernel
def total_loss(kind: int, parameters: Array, targets: Targets, first: int, last: int) -> float:
    """The weighted loss of some rows, over all outputs. For softmax, `log_sums` must be up to date."""
    total = 0.0
    for start in range(first, last, CHUNK):
        stop, weights = min(start + CHUNK, last), targets.weights[_first_weight(targets, start) :]
        for output in range(len(targets.y)):
            y, raw = targets.y[output, start:stop], targets.raw[output, start:stop]
            if kind == SOFTMAX:
                for i in range(len(y)):
                    total += weights[i] * (targets.log_sums[start + i] - targets.raw[int(y[i]), start + i])
            elif kind == LOGISTIC:
                total += _sum_losses(LOGISTIC, 0.0, y, raw, weights)
            else:
                total += _sum_losses(kind, parameters[output], y, raw, weights)
    return total
