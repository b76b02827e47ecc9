import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# No deadlines: the first example pays for compilation.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
