"""What a partition may be: an array, a sparse matrix, or a pandas frame or series."""

from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skmlx._base.frames import is_frame


class Outline(NamedTuple):
    n_rows: int
    form: str  # what all the partitions of a table must share


def as_partition(table: Any) -> Any:
    """A table that the client holds, such as a list of targets."""
    if sparse.issparse(table) or isinstance(table, pd.Series | pd.DataFrame):
        return table
    return nw.from_native(table, eager_only=True).to_pandas() if is_frame(table) else np.asanyarray(table)


def is_spread(table: Any) -> bool:
    if dask.is_dask_collection(table) and not isinstance(table, da.Array | dd.DataFrame | dd.Series):
        raise TypeError(f"Tables on a cluster must be Dask arrays, data frames or series, not {type(table).__name__}.")
    return dask.is_dask_collection(table)


def outline(part: Any) -> Outline:
    if isinstance(part, pd.DataFrame):
        return Outline(len(part), f"a frame with columns {part.columns.tolist()}")
    if not (sparse.issparse(part) or isinstance(part, np.ndarray | pd.Series)) or not part.ndim:
        raise TypeError(f"Tables must be in NumPy arrays, SciPy sparse matrices or pandas, not {type(part).__name__}.")
    return Outline(
        part.shape[0], f"{'sparse' if sparse.issparse(part) else 'dense'} with rows of shape {part.shape[1:]}"
    )


def rows_between(part: Any, start: int, stop: int) -> Any:
    """A view, where the container allows one."""
    if stop - start == part.shape[0]:
        return part
    return (part.tocsr() if sparse.issparse(part) else getattr(part, "iloc", part))[start:stop]


def joined(parts: list[Any]) -> Any:
    parts = [part for part in parts if part.shape[0]] or parts[:1]  # an empty part may have other types
    if len(parts) == 1:
        return parts[0]
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    if isinstance(parts[0], pd.DataFrame | pd.Series):
        return pd.concat(parts)
    return (np.ma if any(isinstance(part, np.ma.MaskedArray) for part in parts) else np).concatenate(parts)


def by_rows(table: Any) -> Any:
    """A Dask collection whose every partition has all the columns."""
    return table.rechunk(dict.fromkeys(range(1, table.ndim), -1)) if isinstance(table, da.Array) else table


def blocks_of(table: Any) -> list[Any]:
    """The partitions, delayed. Not optimised, columns of one frame share its tasks, and so its order of rows."""
    blocks = by_rows(table).to_delayed(optimize_graph=False)
    return blocks.ravel().tolist() if isinstance(blocks, np.ndarray) else blocks
