"""Two vectors of labels, in any container, reduced to the cells of their contingency table."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import type_of_target

from skmlx._base.frames import NarwhalsColumn, PandasColumn, is_frame, numeric_matrix
from skmlx._base.sklearn_private import check_sample_weight
from skmlx._base.sparse_input import canonical, check_structure
from skmlx._engines.scoring.pairs import code_range, count_pairs
from skmlx._engines.text.spans import SLACK, Spans
from skmlx._engines.text.table import TermTable
from skmlx._runtime.jit import Array, readonly
from skmlx._runtime.threads import run_tasks, thread_count

_WORTH_THREADS = 2**16


class Labels(NamedTuple):
    """Row i has the label `levels[codes[i]]`. The levels are distinct, in any order, and need not all occur."""

    levels: Array
    codes: Array  # contiguous int64


class Cells(NamedTuple):
    """Cell i pairs `classes[true[i]]` with `classes[predicted[i]]`. A pair may have several cells."""

    classes: Array
    true: Array
    predicted: Array
    weight: Array

    def margins(self) -> tuple[Array, Array, Array]:
        """Each class's weight of true positives, of true rows and of predicted rows."""
        size, hits = len(self.classes), self.weight * (self.true == self.predicted)
        true, predicted = (np.bincount(codes, self.weight, size) for codes in (self.true, self.predicted))
        return np.bincount(self.true, hits, size), true, predicted


def read_target(y: Any, name: str) -> Any:
    """`Labels`; a boolean CSR array for a multilabel indicator; or else the name of the type of target."""
    if type(y) is not np.ndarray:
        if column := _text_column(y):
            levels, codes = column.levels_and_codes()
            if len(codes) and codes.min() < 0:
                raise ValueError(f"Input {name} contains NaN or missing labels. Drop those rows.")
            target = read_target(levels, name)
            return Labels(target.levels, target.codes[codes]) if isinstance(target, Labels) else target
        y = _as_array(y, name)
    if y.ndim == 2 and y.shape[1] == 1:
        if sparse.issparse(y):
            raise TypeError("Sparse input is only supported when targets have a column for each label.")
        y = y[:, 0]
    if not y.shape[0]:
        raise ValueError(
            "Found empty input array (e.g., `y_true` or `y_pred`) while a minimum of 1 sample is required."
        )
    if y.ndim == 1 and not sparse.issparse(y) and (labels := _read_vector(y, name)):
        return labels
    if y.ndim == 2 and not sparse.issparse(y) and y.dtype.kind in "biuf" and y.size and ((y == 0) | (y == 1)).all():
        return sparse.csr_array(y != 0)
    kind = type_of_target(y, input_name=name)
    if kind == "multilabel-indicator":
        return canonical(sparse.csr_array(y)) != 0
    return kind if kind not in ("binary", "multiclass") else "unknown"


def read_groups(y: Any, name: str) -> Any:
    """`read_target` for measures that ask only which rows are alike: any category will do, such as an interval."""
    if getattr(getattr(y, "dtype", None), "name", None) == "category" and not is_frame(y) and not y.isna().any():
        y = getattr(y, "cat", y).codes
    return read_target(y, name)


def _text_column(y: Any) -> Any:
    """A series of strings or categories, which its own library numbers fastest."""
    if nw.dependencies.is_pandas_series(y):
        return PandasColumn(y.name, y.array) if y.dtype.kind in "OU" and y.dtype != object else None
    if nw.dependencies.is_into_series(y):
        column = NarwhalsColumn(nw.from_native(y, series_only=True))
        return column if column.is_category or column.is_text else None
    return None


def _as_array(y: Any, name: str) -> Any:
    if sparse.issparse(y):
        check_structure(y)
        return y
    if is_frame(y) and y.shape[1] > 1:
        return numeric_matrix(y)
    if np.ma.is_masked(y):
        raise ValueError(f"Input {name} has masked labels. Drop those rows.")
    is_list = isinstance(y, list | tuple)
    try:
        array = np.asarray(y, object if is_list and y and isinstance(y[0], str) else None)
    except ValueError:
        raise ValueError(
            f"{name} is ragged. You appear to be using a legacy multi-label data representation: "
            "turn it into an indicator matrix with MultiLabelBinarizer."
        ) from None
    if not array.ndim:
        raise ValueError(f"Expected array-like (array or non-string sequence) for {name}, got {y!r:.80}")
    return np.array(y, object) if is_list and array.dtype.kind == "U" else array  # NumPy would spell out numbers


def _read_vector(y: Array, name: str) -> Labels | None:
    if y.dtype.kind in "biu":
        return _read_integers(y, y)
    if y.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            whole = y.astype(np.int64)
        return _read_integers(whole, y) if (whole == y).all() else None
    if y.dtype.kind in "UmM":
        return _read_fixed_width(y)
    return _read_objects(y.tolist(), name) if y.dtype.kind in "OT" else None


def _read_integers(whole: Array, given: Array) -> Labels:
    codes = np.require(whole, np.int64, ["C", "A"])
    least, greatest = code_range(codes)
    # Beside signed labels, NumPy would round uint64 to float64, and so merge large labels.
    dtype = np.dtype(np.int64) if given.dtype == np.uint64 and least >= 0 else given.dtype
    if greatest - least > max(len(codes) // 4, 64) or (least < 0 and dtype.kind == "u"):
        levels, codes = _read_fixed_width(codes)
        return Labels(levels.astype(dtype), codes)
    if 0 <= least <= 8:
        return Labels(np.arange(greatest + 1).astype(dtype), codes)
    return Labels((least + np.arange(greatest - least + 1)).astype(dtype), codes - least)


def _read_fixed_width(y: Array) -> Labels:
    """Hash each label's bytes as they lie."""
    text = np.empty(y.nbytes + SLACK, np.uint8)
    text[: y.nbytes].view(y.dtype)[:] = y
    bounds, table = np.arange(len(y) + 1) * y.itemsize, TermTable(64)
    codes = table.add(Spans(readonly(text), bounds[:-1], bounds[1:]))
    return Labels(table.terms().text[: table.size * y.itemsize].view(y.dtype), codes.astype(np.int64))


def _read_objects(labels: list[Any], name: str) -> Labels | None:
    try:
        code_of = {label: code for code, label in enumerate(set(labels))}
    except TypeError:
        return None
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int64, len(labels))
    if all(isinstance(label, str) for label in code_of):
        return Labels(np.array(list(code_of), object), codes)
    if not all(isinstance(label, str | int | float | np.number | np.bool_) and label == label for label in code_of):
        if any(isinstance(label, bytes | tuple) for label in code_of):
            return None
        raise ValueError(f"Input {name} contains NaN, missing or unknown labels. Drop those rows.")
    if any(isinstance(label, str) for label in code_of):
        raise ValueError(f"Mix of label input types (string and number) in {name}.")
    numbers = _read_vector(np.array(list(code_of)), name)
    return numbers and Labels(numbers.levels, numbers.codes[codes])


def read_targets(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Any, Any, Array | None]:
    """Two `Labels` or two indicator matrices that match, and the weights as float64."""
    if isinstance(y_true, np.ndarray) and y_true.size > _WORTH_THREADS:
        sides = (y_true, "y_true"), (y_pred, "y_pred")
        true, predicted = run_tasks(lambda side, _: read_target(*sides[side]), 2, thread_count(None))
    else:
        true, predicted = read_target(y_true, "y_true"), read_target(y_pred, "y_pred")
    if type(true) is not type(predicted) or isinstance(true, str):
        kinds = [_kind(true), _kind(predicted)]
        if kinds[0] == kinds[1]:
            raise ValueError(f"{kinds[0]} is not supported")
        raise ValueError(f"Classification metrics can't handle a mix of {kinds[0]} and {kinds[1]} targets")
    rows = [target.codes if isinstance(target, Labels) else target for target in (true, predicted)]
    lengths = [row.shape[0] for row in rows]
    if sample_weight is not None and not np.isscalar(sample_weight):
        lengths.append(len(sample_weight))
    if len(set(lengths)) > 1:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {lengths}")
    if rows[0].shape != rows[1].shape:
        raise ValueError(f"The indicator matrices differ in shape: {rows[0].shape} and {rows[1].shape}.")
    if sample_weight is not None:
        sample_weight = check_sample_weight(sample_weight, rows[0], dtype=np.float64)
        if not 1e-140 < max(sample_weight.max(), -sample_weight.min()) < 1e140:  # kappa multiplies their totals
            raise ValueError("The largest sample_weight must lie between 1e-140 and 1e140. Rescale the weights.")
    return true, predicted, sample_weight


def _kind(target: Any) -> str:
    if isinstance(target, Labels):
        return "binary" if len(np.unique(target.codes)) <= 2 else "multiclass"
    return target if isinstance(target, str) else "multilabel-indicator"


def code_pairs(first: Labels, second: Labels, weights: Array | None) -> tuple[Array, Array, Array]:
    """The pairs of codes that occur, even with no weight, and their weights. If there are many, pairs may repeat."""
    shape = len(first.levels), len(second.levels)
    if shape[0] * shape[1] > max(len(first.codes), 4096):
        return first.codes, second.codes, np.ones(len(first.codes)) if weights is None else weights
    n_threads = thread_count(None) if len(first.codes) > _WORTH_THREADS else 1
    table = count_pairs(first.codes, second.codes, shape, None, n_threads)
    rows, columns = table.nonzero()
    if weights is not None:
        table = count_pairs(first.codes, second.codes, shape, weights, n_threads)
    return rows, columns, table[rows, columns]


def require_same_kind(first: Array, second: Array) -> None:
    if (first.dtype.kind in "OU") != (second.dtype.kind in "OU"):
        raise ValueError(f"Mix of label input types (string and number); Got {first[:9]} and {second[:9]}.")


def cells_of(true: Labels, predicted: Labels, weights: Array | None) -> Cells:
    """The table over the sorted classes that occur on either side."""
    rows, columns, weight = code_pairs(true, predicted, weights)
    return Cells(*_shared_classes(Labels(true.levels, rows), Labels(predicted.levels, columns)), weight)


def cell_for_each_row(true: Labels, predicted: Labels) -> Cells:
    return Cells(*_shared_classes(true, predicted), np.ones(len(true.codes)))


def _shared_classes(true: Labels, predicted: Labels) -> tuple[Array, Array, Array]:
    require_same_kind(true.levels, predicted.levels)
    present = [side.levels[np.bincount(side.codes, minlength=len(side.levels)) > 0] for side in (true, predicted)]
    both = np.sort(np.concatenate(present))
    classes = both[np.concatenate([[True], both[1:] != both[:-1]])]
    return (
        classes,
        classes.searchsorted(true.levels)[true.codes],
        classes.searchsorted(predicted.levels)[predicted.codes],
    )
