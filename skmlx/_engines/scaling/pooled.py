"""Moments of rows that may be on a cluster."""

from collections.abc import Callable
from typing import Any

from skmlx._engines.scaling.moments import Moments, merge
from skmlx._runtime.remote import merged


def pooled(moments_of: Callable[..., Moments], *args: Any) -> Moments:
    """`moments_of(*args)`, over all the pieces."""
    return merged(_merge_two, moments_of, *args)


def _merge_two(one: Moments, other: Moments) -> Moments:
    return merge([one, other])
