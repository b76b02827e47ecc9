"""A tile of a matrix product that stays in registers."""

from typing import Any

from skmlx._runtime import simd
from skmlx._runtime.jit import Array, inline

HEIGHT, WIDTH = 4, 8


@inline
def spread(array: Array, index: int) -> Any:
    return simd.splat(simd.lane(simd.load(array, index, 1), 0), WIDTH)


@inline
def store_first(array: Array, index: int, vector: Any, room: int) -> None:
    """Store a vector of WIDTH lanes, or as many as there is room for."""
    if room >= WIDTH:
        simd.store(array, index, vector)
    else:
        for lane in range(room):
            simd.store(array, index + lane, simd.splat(simd.lane(vector, lane), 1))


@inline
def product(A: Array, a: int, a_down: int, a_along: int, B: Array, b: int, b_down: int, depth: int) -> Any:
    """The rows of a (HEIGHT, depth) matrix times a (depth, WIDTH) one, each given by a flat start and strides."""
    return product_onto(simd.splat(0.0, WIDTH), A, a, a_down, a_along, B, b, b_down, depth)


@inline
def product_onto(
    start: Any, A: Array, a: int, a_down: int, a_along: int, B: Array, b: int, b_down: int, depth: int
) -> Any:
    """`product`, with `start` added to each row."""
    first = second = third = fourth = start
    for step in range(depth):
        at, row = a + step * a_along, simd.load(B, b + step * b_down, WIDTH)
        first = simd.multiply_add(spread(A, at), row, first)
        second = simd.multiply_add(spread(A, at + a_down), row, second)
        third = simd.multiply_add(spread(A, at + 2 * a_down), row, third)
        fourth = simd.multiply_add(spread(A, at + 3 * a_down), row, fourth)
    return first, second, third, fourth
