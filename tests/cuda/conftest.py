"""Every test in this folder needs a card, or Numba's simulator, in which `tests/test_no_card.py` runs them.

Keep the data tiny, or mark the test `card_only`. That test also compiles every launch seen here to PTX.
"""

import os
import pickle
import sys
from pathlib import Path

import pytest

from skmlx._runtime.devices import gpu_problem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(autouse=True)
def card_or_simulator(request, monkeypatch):
    if problem := gpu_problem():
        pytest.skip(problem)
    from skmlx._runtime import cuda

    if cuda.SIMULATED:
        sys.setswitchinterval(1e-5)  # its scheduler spins for a whole interval at every barrier
    if cuda.SIMULATED and request.node.get_closest_marker("card_only"):
        pytest.skip("needs a real card")
    if folder := os.environ.get("SKMLX_TEST_LAUNCHES"):
        launch = cuda.Kernel.launch

        def record_first(kernel, args, *shape):
            path = Path(folder, f"{kernel.function.__module__} {kernel.function.__qualname__}")
            if not path.exists():
                path.write_bytes(pickle.dumps(args))
            launch(kernel, args, *shape)

        monkeypatch.setattr(cuda.Kernel, "launch", record_first)
