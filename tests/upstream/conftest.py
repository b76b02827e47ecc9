from pathlib import Path

import matplotlib
import numpy as np
import pytest
from sklearn.conftest import pyplot  # noqa: F401

from tests.upstream.harness import matches, patched

matplotlib.use("agg")


@pytest.fixture(autouse=True, scope="module")
def under_the_patch():
    with patched():
        yield


@pytest.fixture(params=[42])
def global_random_seed(request):
    return request.param


@pytest.fixture(params=[np.float64])
def global_dtype(request):
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    by_module, unrelated = {}, set()
    for item in items:
        if item.path.parent == Path(__file__).parent:
            by_module.setdefault(item.module, []).append(item)
    whole_modules = not any("::" in argument for argument in config.args)

    def matching(module, pattern):
        found = [item for item in by_module[module] if matches(pattern, item)]
        if whole_modules and not found:
            raise pytest.UsageError(f"{module.__name__}: no test matches {pattern!r}")
        return found

    for module in by_module:
        for pattern, reason in getattr(module, "EXPECTED_FAILURES", {}).items():
            for item in matching(module, pattern):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
                item.user_properties.append(("excused", True))
        for pattern in getattr(module, "SLOW", ()):
            for item in matching(module, pattern):
                item.add_marker(pytest.mark.slow)
        for pattern in getattr(module, "UNRELATED", ()):
            unrelated.update(matching(module, pattern))
    items[:] = [item for item in items if item not in unrelated]
