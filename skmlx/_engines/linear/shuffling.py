"""The random order in which an epoch visits rows."""

from skmlx._math.streams import below
from skmlx._runtime.jit import Array, kernel


@kernel
def shuffle(order: Array, key: int) -> None:
    for i in range(len(order) - 1, 0, -1):
        j = below(key, i, i + 1)
        order[i], order[j] = order[j], order[i]
