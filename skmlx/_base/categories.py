"""Tables with category columns, for trees. Categories match by name, and are numbered in sorted order.

An estimator keeps one entry for each feature: the sorted array of its categories, or None if it is numeric.
In the encoded matrix a category is its number, and a missing or unseen one is NaN.
"""

import itertools
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmlx._base.frames import column_numbers, frame_columns, is_frame, numbered
from skmlx._base.inputs import check_features, check_matrix, check_names, check_width
from skmlx._base.ranges import refuse_merged_integers
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import Remote, collect, each, heading, unpacked

Categories = list[Array | None] | None
_MOST_STRAY_WORDS, _MOST_LEVELS_BESIDE_STRAYS = 3, 20  # such as "?" or "n/a" among measurements
_WRONG_KIND = "categorical_features must be an array-like of bool, int or str, got:"


def _is_missing(value: Any) -> bool:
    return value is None or (value == value) is not True  # NaN and NaT give False, and pandas' NA gives itself


class _ArrayColumn:
    """A column of an array, with the interface of a frame's."""

    is_text = is_category = False

    def __init__(self, name: int, values: Array) -> None:
        self.name, self._values = name, values

    def numbers(self) -> Array:
        if self._values.dtype == object:
            return np.array([np.nan if _is_missing(value) else value for value in self._items()], np.float64)
        return self._values.astype(np.float64)

    def _items(self) -> list[Any]:
        return [value.item() if isinstance(value, np.generic) else value for value in self._values.tolist()]

    def levels_and_codes(self) -> tuple[Array, Array]:
        if self._values.dtype != object:
            levels, codes = np.unique(self._values, return_inverse=True)
            return levels, np.where(self._values != self._values, -1, codes)
        return numbered(None if _is_missing(value) else value for value in self._items())


def _columns(X: Any, estimator: Any) -> tuple[list[Any], int]:
    if is_frame(X):
        return frame_columns(X), len(X)
    if sparse.issparse(X):
        raise TypeError("Categorical features need an array or a data frame, not a sparse matrix.")
    if not isinstance(X, np.ndarray):
        X = np.array(X, object)
    if X.ndim != 2 or X.dtype.kind == "c" or isinstance(X, np.ma.MaskedArray):
        X = check_matrix(X, estimator, finite=False)
    return [_ArrayColumn(j, values) for j, values in enumerate(np.asarray(X).T)], len(X)


def _names(levels: Array) -> Array:
    """Levels as a plain array: of numbers if they all are numbers, and otherwise of their text, as objects."""
    if levels.dtype.kind in "biuf":
        return levels
    if levels.dtype.kind in "mM":
        levels = levels.astype(f"{levels.dtype.kind}8[ns]").astype(str)
    items = levels.tolist()
    if set(map(type, items)) == {str}:
        return levels.astype(object, copy=False)
    if all(isinstance(item, Number | np.bool_) for item in items):
        numbers = np.array(items)
        return numbers.astype(np.float64) if numbers.dtype == object else numbers
    return np.array([str(item) for item in items], object)


def _as_text(levels: Array) -> Array:
    """The names that numbers have in a column with text. Beside only 2.5, the name of 1 would be 1.0."""
    return levels.astype(str).astype(object)


def _present(levels: Array, codes: Array) -> Array:
    is_present = np.zeros(len(levels) + 1, bool)
    is_present[codes] = True
    return levels[is_present[:-1]]


def _look_up(levels: Array, names: Array, known: Array) -> Array:
    """The place of each name among the known ones, or NaN."""
    if (names.dtype == object) != (known.dtype == object):  # a column of mixed types has numbers among its text
        if names.dtype == object:
            return np.full(len(names), np.nan)
        names = _as_text(levels)
    elif names.dtype.kind == known.dtype.kind == "f":  # 0.1 is 0.1 at either precision
        narrower = min(names.dtype, known.dtype, key=lambda dtype: dtype.itemsize)
        names, known = names.astype(narrower), known.astype(narrower)
    nearest = known.searchsorted(names)
    return np.where(known.take(nearest, mode="clip") == names, nearest, np.nan)


def _encode(column: Any, known: Array | None) -> tuple[Array, Array]:
    """A column's category numbers, and the categories that they count through: those present, if not `known`."""
    levels, codes = column.levels_and_codes()
    names = _names(levels)
    if known is None:
        known = np.unique(_present(names, codes))
    if not len(known):
        return np.full(len(codes), np.nan), known
    places = _look_up(levels, names, known)
    if (names.dtype == object) != (known.dtype == object) and np.isnan(places).all() and (codes >= 0).any():
        raise ValueError(
            f"The categories of column {column.name!r} were like {known.item(0)!r} in fit, and are now like "
            f"{names.item(codes.max())!r}. Give them the same type."
        )
    return np.concatenate([places, [np.nan]])[codes], known  # code -1 takes the last


def _is_number(text: Any) -> bool:
    try:
        float(text)
    except (TypeError, ValueError):
        return False
    return True


class _Glimpse(NamedTuple):
    """Enough of a column, or of a piece of one, to tell whether it holds categories."""

    name: Any
    is_category: bool
    is_text: bool
    levels: list[Any]  # the first few of a column of text
    words: list[Any]  # and the first few that are not numbers


def _glimpses(columns: list[Any], reads_text: bool) -> list[_Glimpse]:
    def glimpse(column: Any) -> _Glimpse:
        levels = column.levels_and_codes()[0] if column.is_text and reads_text else []
        words = itertools.islice(itertools.filterfalse(_is_number, levels), _MOST_STRAY_WORDS + 1)
        some = list(levels[: _MOST_LEVELS_BESIDE_STRAYS + 1])
        return _Glimpse(column.name, column.is_category, column.is_text, some, list(words))

    return [glimpse(column) for column in columns]


def _holds_categories(pieces: tuple[_Glimpse, ...]) -> bool:
    """A column of text does, unless it is numbers written out."""
    if not any(piece.is_text for piece in pieces):
        return any(piece.is_category for piece in pieces)
    levels = {level for piece in pieces for level in piece.levels}
    words = list(dict.fromkeys(word for piece in pieces for word in piece.words))
    if 0 < len(words) <= _MOST_STRAY_WORDS and len(levels) > _MOST_LEVELS_BESIDE_STRAYS:
        raise ValueError(
            f"Column {pieces[0].name!r} holds numbers, but also {words}. Convert it to numbers with those as missing, "
            "or to a category type."
        )
    return bool(words) or not levels


def category_numbers(values: Array, known: Array) -> Array:
    """The numbers of some values among one feature's categories."""
    return _encode(_ArrayColumn(0, values), known)[0]


def _marked_columns(wanted: Any, columns: list[tuple[_Glimpse, ...]]) -> Array:
    """The mask that a `categorical_features` parameter stands for."""
    if isinstance(wanted, str):
        return np.array([_holds_categories(column) for column in columns], bool)
    wanted, n_features = np.asarray(wanted), len(columns)
    if wanted.dtype == bool:
        if wanted.shape != (n_features,):
            raise ValueError(
                f"categorical_features set as a boolean mask must have shape (n_features,), got: {wanted.shape}"
            )
        return wanted
    if wanted.size and wanted.dtype.kind in "UO":
        if (kinds := {type(name).__name__ for name in wanted.tolist()}) - {"str", "str_"}:
            raise ValueError(f"{_WRONG_KIND} {', '.join(sorted(kinds))}.")
        names = [pieces[0].name for pieces in columns]
        if not all(isinstance(name, str) for name in names):
            raise ValueError(
                "categorical_features should be passed as an array of integers or as a boolean mask when the model "
                "is fitted on data without feature names."
            )
        if unknown := [name for name in wanted.tolist() if name not in names]:
            raise ValueError(f"categorical_features names {unknown}, which are not among the columns {names}.")
        return np.isin(names, wanted)
    if wanted.size and wanted.dtype.kind not in "iu":
        raise ValueError(f"{_WRONG_KIND} {wanted.dtype.name}.")
    if wanted.size and (wanted.min() < 0 or wanted.max() >= n_features):
        raise ValueError(f"categorical_features set as integer indices must be in [0, n_features - 1], got: {wanted}")
    return np.isin(np.arange(n_features), wanted)


def _encode_table(columns: list[Any], n_rows: int, marked: Any, known: list[Any]) -> tuple[Array, Categories]:
    matrix, categories = np.empty((n_rows, len(columns)), order="F"), list(known)
    for j, column in enumerate(columns):
        matrix[:, j], categories[j] = _encode(column, known[j]) if marked[j] else (column_numbers(column), None)
    return matrix, categories


def _categories_present(columns: list[Any], marked: Array) -> list[tuple[Array, Array]]:
    """Their levels, and their names."""
    found = (column.levels_and_codes() for column in itertools.compress(columns, marked))
    return [(_present(levels, codes), _present(_names(levels), codes)) for levels, codes in found]


def _united(pieces: tuple[tuple[Array, Array], ...]) -> Array:
    filled = [(levels, names) for levels, names in pieces if len(names)] or pieces
    has_text = any(names.dtype == object for _, names in filled)
    parts = [_as_text(levels) if has_text and names.dtype != object else names for levels, names in filled]
    return np.unique(np.concatenate(parts))


def fit_table(estimator: Any, X: Any, categorical_features: Any, **checks: Any) -> tuple[Any, Categories]:
    """`check_features` for training data that may have categories. Returns the matrix and the categories.

    `categorical_features` is None, "from_dtype" (categories, and text that is not numbers), a mask, indices or names.
    """
    from_dtype, name = isinstance(categorical_features, str), type(estimator).__name__
    if categorical_features is not None and (is_frame(heading(X)) if from_dtype else np.size(categorical_features)):
        columns, n_rows = unpacked(each(_columns, X, name), 2)
        marked = _marked_columns(categorical_features, list(zip(*collect(_glimpses, columns, from_dtype), strict=True)))
        if marked.any():
            check_names(estimator, X, reset=True)
            check_width(estimator, len(marked), reset=True)
            known: list[Any] = [None] * len(marked)
            if isinstance(X, Remote):
                found = zip(*collect(_categories_present, columns, marked), strict=True)
                known = [_united(next(found)) if is_marked else None for is_marked in marked]
            matrix, categories = unpacked(each(_encode_table, columns, n_rows, marked, known), 2)
            refuse_merged_integers(X, matrix)
            return check_matrix(matrix, estimator, **checks), known if isinstance(X, Remote) else categories
    return check_features(estimator, X, reset=True, **checks), None


def check_table(estimator: Any, X: Any, categories: Categories, **checks: Any) -> Any:
    """`check_features` for data to predict, given what `fit_table` found."""
    if categories is None:
        return check_features(estimator, X, reset=False, **checks)
    check_names(estimator, X, reset=False)
    columns, n_rows = unpacked(each(_columns, X, type(estimator).__name__), 2)
    check_width(estimator, collect(len, columns)[0], reset=False)
    marked = [known is not None for known in categories]
    matrix, _ = unpacked(each(_encode_table, columns, n_rows, marked, categories), 2)
    return check_matrix(matrix, estimator, **checks)
