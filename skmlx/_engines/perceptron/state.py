"""What the training kernel works on.

A layer's parameters are one matrix whose last row is the intercepts, and its inputs end in a column of ones. So
one product gives its outputs, and one its whole gradient.
"""

import itertools
from typing import NamedTuple

import numpy as np

from skmlx._math.rows import Csr
from skmlx._runtime.jit import Array

ADAM, MOMENTUM, NESTEROV, GRADIENT_ONLY = range(4)
PHASE, FIRST_ROW, N_STEPS = range(3)  # entries of `Workspace.position`
BATCH_MASS, BATCH_LOSS, TOTAL_LOSS = range(3)  # entries of `Workspace.totals`

_LEAST_SHARED_WORK = 2**20  # multiplications; a smaller product is not worth splitting
_BLOCK_WIDTH = 128  # each block repacks the other factor, which this many columns pay for
_MOST_BLOCKS = 64


class Examples(NamedTuple):
    dense: Array  # (n, d); it has no rows if `sparse` has
    sparse: Csr
    targets: Array  # (n, outputs); for softmax, (n, 1) class numbers
    weights: Array  # (n,), positive


class Network(NamedTuple):
    sizes: Array  # (layers + 1,), from the inputs to the outputs
    starts: Array  # (layers + 1,): where each layer's matrix is in `parameters`
    parameters: Array
    activation: int
    loss: int


class Optimiser(NamedTuple):
    kind: int
    alpha: float
    rate: float
    decay: float  # the momentum, or Adam's first beta
    square_decay: float
    epsilon: float
    velocity: Array  # like the parameters
    squares: Array  # likewise; only for Adam


class Workspace(NamedTuple):
    batch_size: int
    starts: Array  # (layers + 2,): where each (batch_size, size + 1) matrix is in `values` and in `deltas`
    values: Array
    deltas: Array
    gradient: Array  # like the parameters
    n_tasks: Array  # for each phase of a batch: gather, each layer forward, the loss, each layer backward
    norms: Array  # (layers, _MOST_BLOCKS): the squared weights of each block, before its step
    factors: Array  # the numbers in a step, in the parameters' type
    position: Array
    totals: Array


def _starts(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)])


def new_network(coefs: list[Array], intercepts: list[Array], dtype: np.dtype, activation: int, loss: int) -> Network:
    sizes = np.array([len(coefs[0]), *map(len, intercepts)], np.int64)
    if [W.shape for W in coefs] != list(itertools.pairwise(sizes)):
        raise ValueError("The shapes in coefs_ and intercepts_ do not make a network.")
    pieces = [np.ravel(piece) for layer in zip(coefs, intercepts, strict=True) for piece in layer]
    return Network(sizes, _starts((sizes[:-1] + 1) * sizes[1:]), np.concatenate(pieces, dtype=dtype), activation, loss)


def unpack(network: Network, flat: Array) -> tuple[list[Array], list[Array]]:
    """Views of the weight matrices and of the intercepts in an array laid out like the parameters."""
    spans = zip(network.starts[:-1], network.starts[1:], network.sizes[1:], strict=True)
    layers = [flat[start:stop].reshape(-1, size) for start, stop, size in spans]
    return [layer[:-1] for layer in layers], [layer[-1] for layer in layers]


def _n_blocks(width: int, work: int) -> int:
    """A power of two, so that threads share them evenly. It must not depend on the threads, or rounding would."""
    if work < _LEAST_SHARED_WORK or width < 16:
        return 1
    return min(_MOST_BLOCKS, 2 ** max(1, (width // _BLOCK_WIDTH).bit_length() - 1))


def new_workspace(network: Network, batch_size: int, is_sparse: bool) -> Workspace:
    sizes, dtype = network.sizes.tolist(), network.parameters.dtype
    layers = list(itertools.pairwise(sizes))
    forward = [_n_blocks(fan_out, batch_size * fan_in * fan_out) for fan_in, fan_out in layers]
    backward = [_n_blocks(fan_in, (batch_size + 16) * fan_in * fan_out) for fan_in, fan_out in layers]
    lengths = batch_size * (network.sizes + 1)
    if is_sparse:
        lengths[0], forward[0] = 0, 1
    starts = _starts(lengths)
    return Workspace(
        batch_size,
        starts,
        np.ones(starts[-1], dtype),
        np.zeros(starts[-1], dtype),
        np.zeros_like(network.parameters),
        np.array([1, *forward, 1, *backward[::-1]], np.int64),
        np.zeros((len(layers), _MOST_BLOCKS)),
        np.zeros(8, dtype),
        np.zeros(3, np.int64),
        np.zeros(3),
    )
