"""Ahead-of-time compilation. Each module here has an `exercise()` that reaches all CPU kernels of one family."""

import importlib
import pkgutil
import time
import warnings


def families() -> list[str]:
    return [found.name for found in pkgutil.iter_modules(__path__)]


def warm_up(family: str) -> float:
    """Compile one family's kernels and return the seconds that it took."""
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # toy fits need not converge
        importlib.import_module(f"{__name__}.{family}").exercise()
    return time.perf_counter() - start
