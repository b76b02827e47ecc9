"""What the driver hands to the CPU, the GPU or a cluster, and what it asks of them."""

from typing import Any, NamedTuple, Protocol

from skmlx._engines.boosting.edges import SAMPLE_ROWS
from skmlx._engines.boosting.records import Constraints, GrownTree, Settings
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import Remote, total

Derivatives = tuple[Array, Array]  # gradients and hessians, each (n_outputs, n_rows)


class Dataset(NamedTuple):
    X: Any  # floats in any layout, or CSR or CSC; categories are their numbers
    rows: Array | None  # the ascending rows of X that count, if not all; the other fields have only those
    y: Array  # (n_outputs, n_rows); for softmax, (1, n_rows) class numbers
    weights: Array | None
    raw: Array  # the predictions to start from, which broadcast to (n_outputs, n_rows)


def count_rows(dataset: Dataset) -> int:
    return dataset.y.shape[1]


def require_few_rows(dataset: Any, what: str, way_out: str) -> None:
    """For a score that is not a sum over the rows, and so needs them all in one place."""
    if isinstance(dataset, Remote) and (n_rows := total(count_rows, dataset)) > SAMPLE_ROWS:
        raise ValueError(f"{what} needs its {n_rows:,} rows on the client, and the limit is {SAMPLE_ROWS:,}. {way_out}")


class Problem(NamedTuple):
    settings: Settings
    constraints: Constraints
    loss_parameters: list[float]  # for each output
    n_categories: Array  # for each feature; -1 if it is numeric
    max_bins: int
    missing: float  # a value that stands for NaN
    n_threads: int


class Watched(Protocol):
    """Rows whose predictions are kept up to date."""

    def raw(self) -> Array:
        """(n_rows, n_outputs), on the host or the cluster. It may change with the next round."""

    def mean_loss(self) -> float: ...


class Trainer(Protocol):
    features: Array  # FEATURE records, to which the trees' splits refer

    @property
    def training(self) -> Watched: ...

    def watch(self, dataset: Dataset) -> Watched: ...

    def grow_round(self, keys: list[int], derivatives: Derivatives | None) -> None:
        """Grow a tree for each output, with its random key."""

    def trees(self) -> list[GrownTree]: ...
