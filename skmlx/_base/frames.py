"""Columns of data frames as NumPy arrays: through narwhals, but for pandas and for Polars' plain numbers, for speed."""

import sys
from typing import Any

import narwhals as nw
import numpy as np

from skmlx._runtime.jit import Array

_POLARS_NUMBERS = {"Float32", "Float64", *(f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64))}


class PandasColumn:
    def __init__(self, name: Any, series: Any) -> None:
        self.name, self._series = name, series
        dtype = series.dtype
        self.is_float32 = dtype.kind == "f" and getattr(dtype, "subtype", dtype).itemsize == 4
        self.is_category = dtype.kind == "O" and dtype.name == "category"
        self.is_text = dtype.kind in "OUS" and not self.is_category and self._holds_text()
        self._factorized: tuple[Array, Array] | None = None

    def _holds_text(self) -> bool:
        """Object columns also hold booleans with gaps, decimals and numbers."""
        kind = sys.modules["pandas"].api.types.infer_dtype(self._series, skipna=True)
        return kind in ("string", "bytes", "mixed", "mixed-integer", "unknown-array")

    def numbers(self) -> Array:
        series = self._series
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
            return series.values
        if series.dtype.kind in "mMc":
            raise TypeError(f"its type is {series.dtype}")
        if self.is_category:
            levels, codes = self.levels_and_codes()
            return np.append(levels.astype(np.float64), np.nan)[codes]
        return series.to_numpy(np.float64, na_value=np.nan)

    def levels_and_codes(self) -> tuple[Array, Array]:
        """Distinct values in any order, and each row's index into them; -1 where it is missing."""
        if self.is_category:
            levels, codes = self._series.array.categories, self._series.array.codes
            if len(levels) > 16 * len(codes) and codes.min(initial=0) >= 0:  # a few rows need not convert them all
                return levels.array.take(codes).to_numpy(), np.arange(len(codes))
            return levels.to_numpy(), codes
        if self._factorized is None:
            codes, levels = self._series.factorize()
            self._factorized = levels.to_numpy(), codes
        return self._factorized


class NarwhalsColumn:
    def __init__(self, series: nw.Series[Any]) -> None:
        self.name, self._series = series.name, series
        self.is_float32 = series.dtype == nw.Float32
        self.is_category, self.is_text = series.dtype in (nw.Categorical, nw.Enum), series.dtype == nw.String

    def numbers(self) -> Array:
        series = self._series
        if series.dtype.is_temporal() or series.dtype.is_nested():
            raise TypeError(f"its type is {series.dtype}")
        if self.is_category or self.is_text:
            levels, codes = self.levels_and_codes()
            return np.append(levels.astype(np.float64), np.nan)[codes]
        return (series if series.dtype.is_float() else series.cast(nw.Float64)).to_numpy()

    def levels_and_codes(self) -> tuple[Array, Array]:
        series = self._series.cast(nw.String) if self.is_category else self._series
        if series.dtype.is_float():
            series = series.fill_nan(None)
        levels = series.drop_nulls().unique().to_list()
        if not levels:
            return np.empty(0), np.full(len(series), -1)
        codes = series.replace_strict(levels, range(len(levels)), default=-1, return_dtype=nw.Int32)
        return np.array(levels, np.float32 if self.is_float32 else object), codes.fill_null(-1).to_numpy()


def _is_pandas(X: Any) -> bool:
    return nw.dependencies.is_pandas_dataframe(X)


def is_frame(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return False
    return _is_pandas(X) or nw.dependencies.is_polars_dataframe(X) or nw.dependencies.is_into_dataframe(X)


def column_names(X: Any) -> list[Any] | None:
    """Those of a pandas or Polars frame."""
    if _is_pandas(X):
        return X.columns.tolist()
    return X.columns if nw.dependencies.is_polars_dataframe(X) else None


def plain_vector(values: Any) -> Array | None:
    """A vector or series as NumPy's real numbers, strings or objects. None if it is empty, or not plainly that."""
    if type(values) is not np.ndarray:
        if nw.dependencies.is_pandas_series(values):
            is_plain = isinstance(values.dtype, np.dtype) or (values.dtype.name == "str" and not values.hasnans)
        elif nw.dependencies.is_polars_series(values):
            is_plain = str(values.dtype) in {*_POLARS_NUMBERS, "Boolean", "String"} and not values.has_nulls()
        else:
            return None
        if not is_plain:
            return None
        values = values.to_numpy()
    return values if values.ndim == 1 and len(values) and values.dtype.kind in "biufUO" else None


def frame_columns(X: Any) -> list[Any]:
    if _is_pandas(X):
        return [PandasColumn(name, series) for name, series in X.items()]
    return [NarwhalsColumn(series) for series in nw.from_native(X, eager_only=True).iter_columns()]


def column_numbers(column: Any) -> Array:
    try:
        return column.numbers()
    except (TypeError, ValueError) as error:
        raise type(error)(f"Column {column.name!r} cannot be used as numbers: {error}. Encode it first.") from error


def is_sparse_frame(X: Any) -> bool:
    """Whether every column of a pandas frame is sparse, with zero for what it leaves out."""
    if not _is_pandas(X) or not X.shape[1]:
        return False
    sparse_type = sys.modules["pandas"].SparseDtype
    return all(isinstance(dtype, sparse_type) and dtype.fill_value == 0 for dtype in X.dtypes.tolist())


def numeric_matrix(X: Any) -> Array:
    """A frame of numbers, with NaN for missing entries: float32 if every column is, and otherwise float64."""
    if _is_pandas(X):
        dtypes = set(X.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return X.to_numpy(np.float32 if dtypes == {np.dtype(np.float32)} else np.float64)  # often a view
    elif nw.dependencies.is_polars_dataframe(X):
        names = {type(dtype).__name__ for dtype in X.dtypes}
        if names and names <= {*_POLARS_NUMBERS, "Boolean"}:
            is_decided = names == {"Float32"} or "Float64" in names  # any other common type might round
            return (X if is_decided else X.cast(sys.modules["polars"].Float64)).to_numpy()
    columns = frame_columns(X)
    dtype = np.float32 if all(column.is_float32 for column in columns) else np.float64
    matrix = np.empty((len(X), len(columns)), dtype, order="F")
    for j, column in enumerate(columns):
        matrix[:, j] = column_numbers(column)
    return matrix
