import numpy as np
import pytest

from skmlx._runtime import simd, team
from skmlx._runtime.compress import compress
from skmlx._runtime.intrinsics import (
    copy_items,
    count_ones,
    leading_zeros,
    prefetch,
    prefetch_once,
    select,
    trailing_zeros,
)
from skmlx._runtime.jit import kernel


@kernel
def vector_tour(a, b, out):
    prefetch(a, 10**9)
    x, y = simd.load(a, 0, 8), simd.load(b, 1, 8)
    simd.store(out, 0, x * y + x - y)
    simd.store(out, 8, simd.where((x < y) | (x == y), simd.absolute(x), simd.splat(a[0], 8)))
    simd.store(out, 16, simd.maximum(x, y) - simd.minimum(x, y))
    simd.store(out, 24, simd.shuffle(x, y, (7, 8, 0, 15)))
    return simd.sum_lanes(x), simd.min_lanes(x), simd.max_lanes(x), simd.lane(y, 2), simd.mask_bits(x > y)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_vectors_agree_with_numpy(rng, dtype):
    a, b, out = rng.integers(-9, 9, 8).astype(dtype), rng.integers(-9, 9, 9).astype(dtype), np.empty(28, dtype)
    y = b[1:]
    assert vector_tour(a, b, out) == (a.sum(), a.min(), a.max(), y[2], (a > y) @ 2 ** np.arange(8))
    assert out.tolist() == [*a * y + a - y, *np.where(a <= y, abs(a), a[0]), *abs(a - y), a[7], y[0], a[0], y[7]]


@kernel
def add_lane_numbers(floats, integers):
    prefetch_once(floats, 10**9)
    simd.add_to(floats, 1, simd.lane_numbers(np.float32, 4))
    simd.add_to(integers, 1, simd.lane_numbers(np.int64, 2))


def test_a_vector_is_added_in_place():
    floats, integers = np.full(6, 0.5, np.float32), np.full(4, 7)
    add_lane_numbers(floats, integers)
    assert floats.tolist() == [0.5, 0.5, 1.5, 2.5, 3.5, 0.5]
    assert integers.tolist() == [7, 7, 8, 7]


@kernel
def conversions(small, wide, bits):
    x = simd.convert(simd.load(small, 0, 4), np.float64)
    simd.store(wide, 0, simd.multiply_add(x, x, x / simd.splat(2.0, 4)))
    simd.store(bits, 0, simd.reinterpret(x, np.uint32))
    return trailing_zeros(40), leading_zeros(40), select(small[0] < 0, 1, small[1])


def test_conversions_and_bits():
    small, wide, bits = np.array([-3, 0, 5, 127], np.int8), np.empty(4), np.empty(8, np.uint32)
    assert conversions(small, wide, bits) == (3, 58, 1)
    assert wide.tolist() == [7.5, 0, 27.5, 16192.5]
    assert bits.view(float).tolist() == small.tolist()


@kernel
def keep_chosen(values, mask, spare, out):
    simd.store(spare, 0, compress(simd.load(values, 0, 8), mask))
    copy_items(out, 1, spare, 0, count_ones(mask))


def test_every_choice_of_lanes_is_kept_in_order():
    values = np.arange(10, 18, dtype=np.uint32)
    for mask in range(256):
        keep_chosen(values, mask, np.empty_like(values), out := np.zeros(10, np.uint32))
        chosen = [value for lane, value in enumerate(values) if mask >> lane & 1]
        assert out.tolist() == [0, *chosen, *[0] * (9 - len(chosen))]


@kernel
def pascal_triangle(board, table, row):
    column = team.claim(board)
    while column >= 0:
        table[row[0], column + 1] = table[row[0] - 1, column] + table[row[0] - 1, column + 1]
        if team.finish(board):
            row[0] += 1
            team.publish(board, row[0] + 1 if row[0] < len(table) else 0)
        column = team.claim(board)


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_a_phase_sees_all_of_the_one_before(n_threads):
    table, row = np.zeros((60, 61), np.int64), np.array([1])
    table[0, 1] = 1
    team.run(lambda board, worker: pascal_triangle(board, table, row), 2, n_threads)
    assert table.sum(axis=1).tolist() == [2**n for n in range(60)]
