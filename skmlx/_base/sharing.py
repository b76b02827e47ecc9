"""The protocol by which the candidates of a search share work. It is described in docs/searches.md."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import joblib
import numpy as np
import psutil

T = TypeVar("T")


class Sharing(NamedTuple):
    """An estimator's declaration, from which the search orders its candidates."""

    groundwork: tuple[str, ...] = ()  # the parameters that the items on the shelf depend on
    path: str | None = None  # candidates that differ only in this number are fitted in a row, largest first
    rising: bool = False  # or smallest first
    beside: tuple[str, ...] = ()  # other parameters in which those on a path may differ
    abreast: bool = False  # whether fits without a path may run side by side, on the threads that `n_jobs` allows


class Shelf:
    """What fits of one class, on the same rows, targets and fit parameters, leave for each other."""

    def __init__(self, n_users: int = 1) -> None:
        self.n_users = n_users
        self.previous: Any = None  # the latest model that was fitted on this path
        self._items: dict[str, tuple[tuple[Any, ...], Any]] = {}

    def keep(self, name: str, build: Callable[[], T], *conditions: Any) -> T:
        """`build()`, or its last result if the conditions are the same. A name holds one item, which bounds memory."""
        item = self._items.get(name)  # read once, since fits that run abreast may replace it
        if item is None or not all(map(_same, item[0], conditions)):
            del item
            self.discard(name)
            item = self._items[name] = conditions, build()
        return item[1]

    def discard(self, name: str) -> None:
        self._items.pop(name, None)


def _same(this: Any, that: Any) -> bool:
    if this is that:
        return True
    if isinstance(this, np.ndarray) or isinstance(that, np.ndarray):
        return np.array_equal(this, that)
    return bool(this == that or (this != this and that != that))


def has_room_for(n_bytes: float) -> bool:
    """Whether to hold something that a fit on its own would not. Every core may be running a fold."""
    return n_bytes <= 2**26 or n_bytes <= psutil.virtual_memory().available / (4 * joblib.cpu_count())


class PathLostError(Exception):
    """A warm start has not led where a fit on its own would. The search then makes that fit."""


class SharingMixin:
    _lent_shelf: Shelf | None = None

    def _sharing(self) -> Sharing:
        raise NotImplementedError

    def _fit_shared(self, shelf: Shelf, X: Any, y: Any, **params: Any) -> None:
        """Leave this new estimator as `fit` would. If it raises, the search fits a fresh one on its own."""
        self._lent_shelf = shelf
        try:
            self.fit(X, y, **params)  # type: ignore[attr-defined]
        finally:
            del self._lent_shelf

    @property
    def _shelf(self) -> Shelf:
        """For use in `fit`. Outside a search it is empty, and keeps nothing."""
        return self._lent_shelf or Shelf()

    def _take_over(self, previous: Any) -> None:
        """Check our own parameters, and take all that `previous` learnt."""
        self._validate_params()  # type: ignore[attr-defined]
        self.__dict__ = vars(previous) | vars(self)


def declared_sharing(model: Any) -> Sharing | None:
    """None if it declares nothing, or if a subclass has changed the methods that the declaration speaks for."""
    if not isinstance(model, SharingMixin):
        return None
    for cls in type(model).__mro__:
        if "_sharing" in vars(cls):
            break
        if not cls.__module__.startswith(("skmlx.", "sklearn.")) and any(
            hasattr(member, "__get__") and not (name.startswith("__") or name.endswith("_request"))
            for name, member in vars(cls).items()
        ):
            return None
    return model._sharing()
