"""Columns of data frames as NumPy arrays: through narwhals, but for pandas and for Polars' plain numbers, for speed.

Two private names of pandas are used, both here. The public ways build a `Series` for each column, and one for the
types, which takes longer than all the rest of a prediction for one row.
"""

import sys
from collections.abc import Iterable
from typing import Any

import narwhals as nw
import numpy as np

from skmlx._runtime.jit import Array

_POLARS_NUMBERS = {"Float32", "Float64", *(f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64))}
_FEW_ROWS = 1000  # Python numbers these sooner than a query is planned


def numbered(values: Iterable[Any]) -> tuple[Array, Array]:
    """The distinct values, as objects, and each one's index into them; -1 for None."""
    seen: dict[Any, int] = {}
    codes = np.array([-1 if value is None else seen.setdefault(value, len(seen)) for value in values], np.intp)
    return np.fromiter(seen, object, len(seen)), codes


class PandasColumn:
    """`values` is a NumPy array or one of pandas' extension arrays."""

    def __init__(self, name: Any, values: Any) -> None:
        self.name, self._values = name, values
        dtype = values.dtype
        self.is_float32 = dtype.kind == "f" and getattr(dtype, "subtype", dtype).itemsize == 4
        self.is_category = dtype.kind == "O" and dtype.name == "category"
        self.is_text = dtype.kind in "OUS" and not self.is_category and self._holds_text()
        self._factorized: tuple[Array, Array] | None = None

    def _holds_text(self) -> bool:
        """Object columns also hold booleans with gaps, decimals and numbers."""
        kind = sys.modules["pandas"].api.types.infer_dtype(self._values, skipna=True)
        return kind in ("string", "bytes", "mixed", "mixed-integer", "unknown-array")

    def _extension_array(self) -> Any:
        is_plain = isinstance(self._values, np.ndarray)
        return sys.modules["pandas"].arrays.NumpyExtensionArray(self._values) if is_plain else self._values

    def numbers(self) -> Array:
        values = self._values
        if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
            return values
        if values.dtype.kind in "mMc":
            raise TypeError(f"its type is {values.dtype}")
        if self.is_category:
            levels, codes = self.levels_and_codes()
            return np.append(levels.astype(np.float64), np.nan)[codes]
        return self._extension_array().to_numpy(np.float64, na_value=np.nan)

    def levels_and_codes(self) -> tuple[Array, Array]:
        """Distinct values in any order, and each row's index into them; -1 where it is missing."""
        if self.is_category:
            levels, codes = self._values.categories, self._values.codes
            if (
                len(levels) > 16 * len(codes) and levels.inferred_type == "string"
            ):  # a few rows need not convert them all
                return numbered(None if code < 0 else levels[code] for code in codes.tolist())
            return levels.to_numpy(), codes
        if self._factorized is None:
            codes, levels = self._extension_array().factorize()
            self._factorized = levels.to_numpy(), codes
        return self._factorized


class NarwhalsColumn:
    def __init__(self, series: nw.Series[Any]) -> None:
        self.name, self._series, self._kind = series.name, series, type(series.dtype)
        self.is_float32, self.is_text = self._kind is nw.Float32, self._kind is nw.String
        self.is_category = self._kind in (nw.Categorical, nw.Enum)

    def numbers(self) -> Array:
        series = self._series
        if self._kind.__name__ in _POLARS_NUMBERS:
            return series.to_numpy()
        if series.dtype.is_temporal() or series.dtype.is_nested():
            raise TypeError(f"its type is {series.dtype}")
        if self.is_category or self.is_text:
            levels, codes = self.levels_and_codes()
            return np.append(levels.astype(np.float64), np.nan)[codes]
        return series.cast(nw.Float64).to_numpy()

    def levels_and_codes(self) -> tuple[Array, Array]:
        if (self.is_category or self.is_text) and len(self._series) <= _FEW_ROWS:
            values = self._series.to_list()
            if set(map(type, values)) - {type(None)} == {str}:
                return numbered(values)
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


def _pandas_types(X: Any) -> list[Any]:
    return X._mgr.get_dtypes().tolist()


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
        return list(map(PandasColumn, X.columns.tolist(), X._iter_column_arrays()))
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
    return all(isinstance(dtype, sparse_type) and dtype.fill_value == 0 for dtype in _pandas_types(X))


def numeric_matrix(X: Any) -> Array:
    """A frame of numbers, with NaN for missing entries: float32 if every column is, and otherwise float64."""
    if _is_pandas(X):
        dtypes = set(_pandas_types(X))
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
