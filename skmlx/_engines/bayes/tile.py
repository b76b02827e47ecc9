"""The register tile behind both triangular products of a mixture: whitening rows, and summing their outer products."""

from typing import Any

from skmlx._runtime import simd
from skmlx._runtime.jit import Array, inline

HEIGHT, WIDTH = 4, 8


def padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


@inline
def spread(array: Array, index: int) -> Any:
    return simd.splat(simd.lane(simd.load(array, index, 1), 0), WIDTH)


@inline
def product(A: Array, a: int, a_down: int, a_along: int, B: Array, b: int, b_down: int, depth: int) -> Any:
    """The rows of a (HEIGHT, depth) matrix times a (depth, WIDTH) one, each given by a flat start and strides."""
    first = second = third = fourth = simd.splat(0.0, WIDTH)
    for step in range(depth):
        at, row = a + step * a_along, simd.load(B, b + step * b_down, WIDTH)
        first = simd.multiply_add(spread(A, at), row, first)
        second = simd.multiply_add(spread(A, at + a_down), row, second)
        third = simd.multiply_add(spread(A, at + 2 * a_down), row, third)
        fourth = simd.multiply_add(spread(A, at + 3 * a_down), row, fourth)
    return first, second, third, fourth
