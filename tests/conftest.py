import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

pytest.register_assert_rewrite("tests.support")

# No deadlines: the first example pays for compilation.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def peers_on_one_thread():
    """OpenMP and BLAS threads spin as they wait, which makes them crawl beside another test worker."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def seeded_global_stream():
    """Some tests leave `random_state=None` yet pin rounding or ties, so they would pass only now and then."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture
def rng():
    return np.random.default_rng(0)
