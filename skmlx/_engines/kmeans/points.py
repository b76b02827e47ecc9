"""What the two algorithms ask of the rows that they cluster, wherever and however those are held."""

from typing import Any, Protocol

import numpy as np

from skmlx._runtime.jit import Array


class Seeding(Protocol):
    """Each row's squared distance to the nearest seed so far; one, before the first seed."""

    def draw(self, fractions: Array) -> Array:
        """The rows that lie these fractions of the way through the sum of weight times squared distance."""

    def add_best(self, candidates: Array) -> int:
        """Make a seed of the row that lowers that sum the most, and return it."""


class Assignment(Protocol):
    """Each row's cluster, with bounds that spare most distances when the centres move a little."""

    labels: Any  # int32; -1 at first

    def update(self, centres: Array, drift: Array) -> Any:
        """Give each row its nearest centre, the first in a tie. Each has moved by `drift` since the last call.

        Returns the moves, of shape (n, 2): each row whose label changed, and its old label.
        """


class Points(Protocol):
    """Centres are always float64 on the host. What has an entry for each row lives beside the rows."""

    shape: tuple[int, int]

    @property
    def weights(self) -> Any: ...

    @property
    def origin(self) -> Array:
        """A point near the rows, so that sums relative to it stay accurate."""

    def rows(self, which: Array) -> Array:
        """Some rows, as centres."""

    def variance(self) -> float:
        """The mean over the features."""

    def seeding(self) -> Seeding: ...

    def assignment(self, centres: Array) -> Assignment: ...

    def nearest(self, centres: Array) -> Any:
        """The labels that an assignment would give, for when there is no second time."""

    def tally(self, moves: Any, labels: Any, totals: Array) -> None:
        """Apply moves to totals[cluster]: the weighted sum of its rows less `origin`, then its weight and its size."""

    def squared_distances(self, centres: Array, labels: Any) -> Any:
        """From each row to its own centre."""

    def distances(self, centres: Array, dtype: np.dtype) -> Any:
        """From each row to every centre."""
