"""NumPy's legacy generator, for fits that must draw what scikit-learn draws."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

_spare: list[np.random.RandomState] = []


@contextlib.contextmanager
def borrowed_generator(random_state: Any) -> Iterator[np.random.RandomState]:
    """`check_random_state`, for a block that lets nothing keep the result.

    A new generator takes 150 microseconds, and seeding an old one a twentieth of that.
    """
    if type(random_state) is not int:
        yield check_random_state(random_state)
        return
    try:
        random = _spare.pop()
    except IndexError:
        random = np.random.RandomState()
    random.seed(random_state)
    yield random
    _spare.append(random)
