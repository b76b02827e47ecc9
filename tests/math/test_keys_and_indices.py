import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skmlx._math.indices import joined_ranges
from skmlx._math.keys import HIGHEST, LOWEST, floats_of, key_of
from skmlx._runtime.jit import kernel


@kernel
def two_keys(a, b):
    return key_of(a), key_of(b)


@given(st.floats(allow_nan=False), st.floats(allow_nan=False))
def test_keys_are_ordered_as_their_floats_and_give_them_back(a, b):
    first, second = two_keys(a, b)
    assert LOWEST < first < HIGHEST
    assert (first < second, first == second) == (a < b, a == b)
    assert floats_of(np.array([first, second])).tolist() == [a, b]


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 5))))
def test_ranges_are_joined(ranges):
    starts, sizes = np.array(ranges, np.int64).reshape(-1, 2).T
    assert joined_ranges(starts, sizes).tolist() == [start + i for start, size in ranges for i in range(size)]
