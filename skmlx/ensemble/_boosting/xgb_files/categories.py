"""Between our numbers for categories, which follow their sorted names, and XGBoost's codes.

A code is a category's place in a data frame's type, or the number in an array. Since XGBoost 3.1, a file also holds
the names that the codes stood for. Where it does not, a feature is *coded*: its categories are the codes that the
splits list, after `OTHER`, which stands for all the rest and goes left.
"""

import itertools
from typing import Any

import numpy as np

from skmlx._base.categories import category_numbers, check_table
from skmlx._base.frames import column_names
from skmlx._runtime.jit import Array

CODE_LIMIT = 2**24  # float32 holds every whole number below it
OTHER = -1
_SIGNED_ORDER = bytes(byte ^ 128 for byte in range(256))  # XGBoost sorts names as signed bytes
_TYPES = {9: "i1", 10: "u1", 11: "i2", 12: "u2", 13: "i4", 14: "u4", 15: "i8", 16: "u8"}
_TYPE_NUMBERS = {np.dtype(name): number for number, name in _TYPES.items()}


def declared_levels(X: Any) -> dict[int, Array]:
    """For each column of a pandas category or Polars enum type, the names in the order of their codes."""
    levels = {}
    for j, dtype in enumerate(X.dtypes if column_names(X) else ()):
        if hasattr(getattr(dtype, "categories", None), "to_numpy"):
            names = dtype.categories.to_numpy()
            levels[j] = names.copy() if names.dtype.kind in "biuf" else np.array([str(n) for n in names], object)
    return levels


def _whole(names: Array, feature: str) -> Array:
    if names.dtype.kind == "f" and not ((names == np.rint(names)) & (np.abs(names) < 2**53)).all():
        raise ValueError(f"XGBoost's categories are text or whole numbers, and {feature} has fractions.")
    return names.astype(np.int64) if names.dtype.kind in "bf" else names


def assign_codes(known: Array, levels: Array | None, by_name: bool, feature: str) -> tuple[Array, Array | None]:
    """The code of each known category, and the name of each code if the file is to hold them."""
    if levels is not None:
        numbers = category_numbers(levels, known)
        if len(np.unique(numbers[numbers == numbers])) == len(known):  # dates, for one, are spelt otherwise
            return np.argsort(numbers)[: len(known)], _whole(levels, feature)
    if by_name or known.dtype == object:
        return np.arange(len(known)), _whole(known, feature)
    codes = _whole(known, feature)
    if len(codes) and not (codes[0] >= 0 and codes[-1] < CODE_LIMIT - 1):
        raise ValueError(f"XGBoost takes a column of numbers as codes from 0 to 2**24, and {feature} has others.")
    return codes, None


def write_names(names: dict[int, Array], n_features: int) -> dict[str, Any]:
    """The file's table of names, which has an entry for every feature or for none."""
    entries: list[dict[str, Any]] = []
    orders, nothing = [np.empty(0, np.int32)], np.empty(0, object)
    for j in range(n_features if names else 0):
        if (levels := names.get(j, nothing)).dtype == object:
            spelt = [name.encode(errors="surrogateescape") for name in levels]
            offsets = np.cumsum([0, *map(len, spelt)] if spelt else [], dtype=np.int32)
            entries.append({"offsets": offsets, "values": np.frombuffer(b"".join(spelt), np.int8)})
            keys = [name.translate(_SIGNED_ORDER) for name in spelt]
            orders.append(np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int32))
        else:
            entries.append({"type": _TYPE_NUMBERS[levels.dtype], "values": levels.tolist()})
            orders.append(np.argsort(levels).astype(np.int32))
    segments = np.cumsum([len(order) for order in orders] if names else [], dtype=np.int32)
    return {"enc": entries, "feature_segments": segments, "sorted_idx": np.concatenate(orders)}


def read_names(entry: dict[str, Any]) -> Array:
    """One feature's names, in the order of their codes."""
    values = np.asarray(entry["values"])
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        raise ValueError("the names of categories are damaged")
    if "offsets" not in entry:
        return values.astype(_TYPES[entry["type"]])
    spelt, offsets = values.astype(np.int8).tobytes(), list(entry["offsets"])
    if offsets != sorted(offsets) or (offsets and (offsets[0], offsets[-1]) != (0, len(spelt))):
        raise ValueError("the names of categories are damaged")
    return np.array([spelt[a:b].decode(errors="surrogateescape") for a, b in itertools.pairwise(offsets)], object)


def may_be_cut(names: Array) -> bool:
    """XGBoost 3.1 and 3.2 measure pandas' names in characters and cut them in bytes, so only ASCII is sure."""
    return names.dtype == object and not "".join(names).isascii()


def _spelling(names: Array) -> bytes:
    return "".join(map(str, names)).encode(errors="surrogateescape")


def read_coded_table(model: Any, X: Any) -> Array:
    """`check_table` for a model with coded features."""
    declared, categories = declared_levels(X), list(model._categories)
    for j in model._coded:
        levels, saved = declared.get(j), model._levels.get(j)
        if saved is not None and column_names(X) and not _matches(levels, saved):
            raise ValueError(
                f"XGBoost may have garbled the names of column {j}'s categories, as they are not ASCII. Give it the "
                "category type that it had in fit, with the same categories in the same order."
            )
        categories[j] = None if levels is None else np.unique(levels)
    is_numeric = all(known is None for known in categories)
    matrix = np.array(check_table(model, X, None if is_numeric else categories, finite=False), np.float64, order="F")
    for j in model._coded:
        codes, known = matrix[:, j], model._categories[j]
        is_present = codes == codes
        found = codes[is_present]
        found = np.argsort(declared[j])[found.astype(np.intp)] if j in declared else found
        places = np.searchsorted(known, whole := np.floor(found)).clip(max=len(known) - 1)
        codes[is_present] = np.select([found == model._missing, known[places] == whole], [np.nan, places], 0)
    return matrix


def blank_missing_codes(model: Any, matrix: Array) -> None:
    """XGBoost compares `missing` with a named category's code too. Writes NaN over those in our own `matrix`."""
    if not model._missing.is_integer():
        return
    for j, names in model._levels.items():
        if j not in model._coded and 0 <= model._missing < len(names):
            column = matrix[:, j]
            column[column == category_numbers(names[[int(model._missing)]], model._categories[j])[0]] = np.nan


def _matches(levels: Array | None, saved: Array) -> bool:
    return levels is not None and len(levels) == len(saved) and _spelling(levels).startswith(_spelling(saved))
