"""Refuse a job that cannot fit before it allocates."""

import psutil


def require_memory(n_bytes: float, purpose: str, way_out: str) -> None:
    if n_bytes > 2**28 and n_bytes > (available := psutil.virtual_memory().available):
        raise ValueError(
            f"{purpose} needs {n_bytes / 2**30:,.1f} GiB of memory, and {available / 2**30:,.1f} GiB is available. "
            f"{way_out}"
        )
