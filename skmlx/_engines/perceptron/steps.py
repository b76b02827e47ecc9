"""The optimisers' steps, fused with the gradient's scaling and its penalty into one pass over the parameters."""

import numpy as np

from skmlx._engines.perceptron.state import ADAM, NESTEROV, Optimiser
from skmlx._runtime.jit import Array, helper


@helper
def plan_step(optimiser: Optimiser, mass: float, n_steps: int, factors: Array) -> None:
    """Write what `step` needs for a batch of this weight."""
    rate, first, second = optimiser.rate, optimiser.decay, optimiser.square_decay
    if optimiser.kind == ADAM:
        rate *= np.sqrt(1 - second ** float(n_steps)) / (1 - first ** float(n_steps))
    for index, factor in enumerate(
        (1 / mass, optimiser.alpha / mass, rate, first, 1 - first, second, 1 - second, optimiser.epsilon)
    ):
        factors[index] = factor


@helper(reorder=True)
def step(
    optimiser: Optimiser, factors: Array, parameters: Array, sums: Array, start: int, stop: int, is_penalised: bool
) -> float:
    """Move a run of the parameters against the batch's summed gradient, and return their old squared norm."""
    zero = factors[0] - factors[0]
    scale, shrink, rate, decay = factors[0], factors[1] if is_penalised else zero, factors[2], factors[3]
    weights, sums, velocity, norm = parameters[start:stop], sums[start:stop], optimiser.velocity[start:stop], zero
    if optimiser.kind == ADAM:
        squares, uptake, square_decay = optimiser.squares[start:stop], factors[4], factors[5]
        square_uptake, epsilon = factors[6], factors[7]
        for i in range(len(weights)):
            weight = weights[i]
            gradient = scale * sums[i] + shrink * weight
            velocity[i] = mean = decay * velocity[i] + uptake * gradient
            squares[i] = square = square_decay * squares[i] + square_uptake * gradient * gradient
            weights[i] = weight - rate * mean / (np.sqrt(square) + epsilon)
            norm += weight * weight
    else:
        looks_ahead = optimiser.kind == NESTEROV
        for i in range(len(weights)):
            weight = weights[i]
            push = rate * (scale * sums[i] + shrink * weight)
            velocity[i] = moved = decay * velocity[i] - push
            weights[i] = weight + (decay * moved - push if looks_ahead else moved)
            norm += weight * weight
    return norm
