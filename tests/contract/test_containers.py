"""The container never changes the result, and input is never modified."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tests.contract.probes import answers, assert_same, examples
from tests.contract.registry import each_case


def named(X):
    return {f"x{j}": column for j, column in enumerate(X.T)}


def strided(values):
    return np.repeat(values[::-1], 2, axis=-1)[::-1][..., ::2] if values.ndim == 2 else values.repeat(2)[::2]


def unaligned(values):
    return np.frombuffer(b"." + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


def swapped(values):
    return values.astype(values.dtype.newbyteorder())


def with_indices(matrix, dtype):
    matrix.indices, matrix.indptr = matrix.indices.astype(dtype), matrix.indptr.astype(dtype)
    return matrix


def untidy(kind, X):
    """Every entry stored, zeros too, in two halves and with falling indices."""
    lines = X if kind is sparse.csr_array else X.T
    n_lines, length = lines.shape
    indices = np.tile(np.arange(length)[::-1], 2 * n_lines)
    return kind((np.tile(lines[:, ::-1] / 2, 2).ravel(), indices, np.arange(n_lines + 1) * 2 * length), X.shape)


def loosely_held(X):
    """Its arrays are strided views of read-only memory."""
    matrix = sparse.csr_array(X)
    for name in ("data", "indices", "indptr"):
        setattr(matrix, name, unaligned(getattr(matrix, name).repeat(2))[::2])
    return matrix


DENSE = {
    "Fortran": np.asfortranarray,
    "strided": strided,
    "unaligned": unaligned,
    "swapped": swapped,
    "long double": lambda X: X.astype(np.longdouble),
    "objects": lambda X: X.astype(object),
    "masked": np.ma.masked_array,
    "lists": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(named(X), index=np.arange(len(X))[::-1]),
    "nullable": lambda X: pd.DataFrame(named(X), dtype="Float64"),
    "Arrow": lambda X: pd.DataFrame(named(X), dtype="double[pyarrow]"),
    "Polars": lambda X: pl.DataFrame(named(X)),
}
SPARSE = {
    "CSR": sparse.csr_matrix,
    "wide CSR": lambda X: with_indices(sparse.csr_array(X), np.int64),
    "wide CSC": lambda X: with_indices(sparse.csc_array(X), np.int64),
    "untidy CSR": lambda X: untidy(sparse.csr_array, X),
    "untidy CSC": lambda X: untidy(sparse.csc_array, X),
    "loose CSR": loosely_held,
    "COO": sparse.coo_array,
    "LIL": sparse.lil_array,
}
VECTORS = {
    "strided": strided,
    "unaligned": unaligned,
    "swapped": swapped,
    "float32": lambda values: values.astype(np.float32),
    "list": np.ndarray.tolist,
    "pandas": lambda values: pd.Series(values, index=np.arange(len(values))[::-1]),
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "Polars": pl.Series,
}


def contents(held):
    if sparse.issparse(held):
        return pickle.dumps([getattr(held, name, None) for name in ("data", "indices", "indptr", "coords")])
    return held.to_list() if isinstance(held, pl.Series) else np.array(held).tolist()


def assert_containers_agree(case, X, y, containers, rtol):
    expected = answers(case.make().fit(X, y), X)
    for name, hold in containers.items():
        before = contents(held := hold(X.copy()))
        try:
            assert_same(answers(case.make().fit(held, y), held), expected, rtol)
            assert contents(held) == before
        except Exception as error:
            error.add_note(f"The container was: {name}")
            raise


@each_case()
def test_dense_containers(case, tmp_path):
    X, y = examples(case)
    np.save(tmp_path / "X.npy", X)
    mapped = {"read-only map": lambda _: np.load(tmp_path / "X.npy", mmap_mode="r")}
    assert_containers_agree(case, X, y, {"C": np.array} | DENSE | mapped, case.rtol)


@each_case("sparse", lambda case: case.tags.input_tags.sparse)
def test_sparse_containers(case):
    X, y = examples(case)
    y = y + 100 * case.is_regressor  # an intercept to learn
    assert_containers_agree(case, X, y, SPARSE, case.rtol)
    model = case.make().fit(X, y)
    assert_same(answers(model, sparse.csr_array(X)), answers(model, X), case.rtol)
    model = case.make().fit(sparse.csr_array(X), y)
    assert_same(answers(model, X), answers(model, sparse.csr_array(X)), case.rtol)


@each_case(where=lambda case: not case.tags.input_tags.sparse)
def test_sparse_input_is_otherwise_refused(case):
    X, y = examples(case)
    with pytest.raises((TypeError, ValueError), match=r"(?i)sparse"):
        case.make().fit(sparse.csr_array(X), y)


@each_case()
def test_number_types(case):
    X, y = examples(case)
    X = np.floor(X * 40)  # near the top of uint8, where sums and products would wrap around
    X[:, 3] = X[:, 3] > 30

    def mixed(X):
        return pd.DataFrame(named(X)).astype({"x0": "UInt8", "x1": "int16", "x2": "Float32", "x3": "boolean"})

    containers = {kind: lambda X, kind=kind: X.astype(kind) for kind in ("uint8", ">i2", "int64", "uint64")}
    containers |= {"pandas": mixed, "Polars": lambda X: pl.from_pandas(mixed(X))}
    containers["digits"] = lambda X: pd.DataFrame(named(X)).astype({"x0": "str"})
    if case.tags.input_tags.sparse and "sparse" not in case.excuses:
        containers["sparse"] = lambda X: sparse.csr_array(X.astype(np.uint8))
    assert_containers_agree(case, X, y, containers, case.rtol)


@each_case(where=lambda case: case.tags.target_tags.required or case.takes_weights)
def test_targets_and_weights_in_any_container(case):
    X, y = examples(case)
    vectors = {"y": y} | ({"sample_weight": 1 + np.arange(len(y)) % 3 / 2} if case.takes_weights else {})
    expected = answers(case.make().fit(X, **copy.deepcopy(vectors)), X)
    for hold in (np.array, *VECTORS.values()):
        held = {name: hold(values.copy()) for name, values in vectors.items()}
        assert_same(answers(case.make().fit(X, **held), X), expected, case.rtol)
        for name, values in vectors.items():
            assert_array_equal(np.asarray(held[name]), values)


@each_case(where=lambda case: case.tags.input_tags.allow_nan)
def test_gaps_in_any_container(case):
    X, y = examples(case)
    X[::7, 0] = X[3::5, 2] = np.nan
    containers = {name: DENSE[name] for name in ("unaligned", "nullable", "Arrow")} | {
        "masked": lambda X: np.ma.masked_array(np.nan_to_num(X), np.isnan(X)),
        "None": lambda X: np.where(np.isnan(X), None, X).tolist(),
        "nulls": lambda X: pl.DataFrame(named(X)).fill_nan(None),
    }
    expected = answers(case.make().fit(X, y), X)
    for hold in containers.values():
        found = answers(case.make().fit(hold(X), y), hold(X))
        assert_same(
            *({name: np.nan_to_num(values, nan=-1) for name, values in each.items()} for each in (found, expected)),
            case.rtol,
        )


def woods(case):
    X, y = examples(case)
    return named(X[:, 1:]) | {"wood": np.array(["oak", "ash", "yew", "elm"])[(X[:, 0] / 1.5).astype(int)].tolist()}, y


@each_case(where=lambda case: case.takes_categories)
def test_categories_match_by_name(case):
    table, y = woods(case)
    order = ["yew", "fir", "ash", "oak", "elm"]
    frames = [
        pd.DataFrame(table).astype({"wood": kind}) for kind in ("category", pd.CategoricalDtype(order), "str", "O")
    ]
    frames += [pl.DataFrame(table).cast({"wood": kind}) for kind in (pl.Categorical, pl.Enum(order), pl.String)]
    expected = answers(case.make().fit(frames[0], y), frames[0])
    for fitted_on, asked in zip(frames, frames[1:] + frames[:1], strict=True):
        assert_same(answers(case.make().fit(fitted_on, y), asked), expected)


@each_case(where=lambda case: case.takes_categories)
def test_an_unseen_category_is_missing(case):
    table, y = woods(case)
    model = case.make().fit(frame := pd.DataFrame(table), y)
    unseen, missing = (frame.assign(wood=pd.Categorical([name] * len(y))) for name in ("fir", None))
    assert_same(answers(model, unseen), answers(model, missing))


@each_case(where=lambda case: not case.takes_categories)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_column_of_words_is_otherwise_named(case, library):
    table, y = woods(case)
    with pytest.raises(ValueError, match="Column 'wood'"):
        case.make().fit(library.DataFrame(table), y)


@each_case(where=lambda case: not hasattr(case.prototype, "linkage"))
def test_columns_in_another_order_are_refused(case):
    X, y = examples(case)
    model = case.make().fit(frame := pd.DataFrame(named(X)), y)
    with pytest.raises(ValueError, match=r"(?i)feature.names"):
        answers(model, frame.iloc[:, ::-1])


@each_case(text=True)
def test_texts_in_any_container(case):
    X, y = examples(case)
    expected = answers(case.make(n_jobs=1).fit(X, y), X)
    for hold in (tuple, np.array, lambda X: np.array(X, object), pd.Series, pl.Series):
        before = contents(held := hold(X))
        assert_same(answers(case.make(n_jobs=1).fit(held, y), held), expected)
        assert contents(held) == before


@each_case(where=lambda case: not case.tags.target_tags.required and not case.variant, text=True)
def test_combining_marks_stay_in_their_words(case):
    words = ["कमल", "किताब", "पानी"]
    model = case.make().fit([" ".join(words)])
    assert set(words) <= set(model.vocabulary_)
