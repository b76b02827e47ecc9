import numpy as np
from numpy.testing import assert_array_equal

from skmlx._base.seeds import borrowed_generator


def test_a_borrowed_generator_draws_as_a_new_one_does():
    for _ in range(2):  # the second time, both have a normal deviate left over
        with borrowed_generator(3) as outer, borrowed_generator(4) as inner:
            assert_array_equal(inner.normal(size=3), np.random.RandomState(4).normal(size=3))
            assert_array_equal(outer.normal(size=3), np.random.RandomState(3).normal(size=3))
