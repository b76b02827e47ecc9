import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skmlx._base import categories
from skmlx._base.categories import check_table, fit_table
from skmlx._base.estimator import Estimator
from skmlx._base.frames import frame_columns
from skmlx._base.inputs import check_features, check_target, check_weights, encode_labels
from skmlx._base.memory import require_memory

NAN = np.nan


class Reader(Estimator):
    def fit(self, X, categorical_features=None):
        self.X_, self.categories_ = fit_table(
            self, X, categorical_features, finite="allow-nan", accept_sparse=("csr", "csc")
        )
        return self

    def read(self, X):
        return check_table(self, X, self.categories_, finite="allow-nan", accept_sparse=("csr", "csc"))


NUMBERS = {"a": [1, None, 3], "b": [True, False, None], "c": [0.5, 1.5, None]}


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(NUMBERS),
        pd.DataFrame(NUMBERS).convert_dtypes(),
        pd.DataFrame(NUMBERS).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(NUMBERS).astype("category"),
        pl.DataFrame(NUMBERS),
        pl.DataFrame(NUMBERS).to_arrow(),
        [list(row) for row in zip(*NUMBERS.values(), strict=True)],
        np.ma.masked_equal([[1, 1, 0.5], [9, 0, 1.5], [3, 9, 9]], 9),
        np.array([[1, 1, 0.5], [NAN, 0, 1.5], [3, NAN, NAN]], ">f8"),
    ],
)
def test_every_container_gives_the_same_numbers(X):
    matrix = Reader().fit(X).X_
    assert matrix.dtype == np.float64
    np.testing.assert_array_equal(matrix, [[1, 1, 0.5], [NAN, 0, 1.5], [3, NAN, NAN]])


WOODS = {"wood": ["elm", None, "ash", "elm"], "age": [1, 2, 3, 4]}
TABLES = [
    (pd.DataFrame(WOODS), "from_dtype"),
    (pd.DataFrame(WOODS, dtype=object), "from_dtype"),
    (pd.DataFrame(WOODS).astype({"wood": pd.CategoricalDtype(["yew", "elm", "ash"])}), ["wood"]),
    (pl.DataFrame(WOODS), "from_dtype"),
    (pl.DataFrame(WOODS).cast({"wood": pl.Categorical}), [True, False]),
    (pl.DataFrame(WOODS).cast({"wood": pl.Enum(["yew", "elm", "ash"])}), "from_dtype"),
    (pd.DataFrame(WOODS).convert_dtypes().to_numpy(), [0]),
]


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(("X", "marked"), TABLES)
def test_categories_match_by_name(X, marked):
    reader = Reader().fit(X, marked)
    assert reader.categories_[0].tolist() == ["ash", "elm"]
    for other, _ in TABLES:
        np.testing.assert_array_equal(reader.read(other), [[1, 1], [NAN, 2], [0, 3], [1, 4]])
    for wood in ("yew", None, NAN):
        np.testing.assert_array_equal(reader.read(pd.DataFrame({"wood": [wood], "age": [1]})), [[NAN, 1]])


def test_numeric_categories_match_across_types():
    reader = Reader().fit(pd.DataFrame({"zip": pd.Categorical([30, 10, 20])}), "from_dtype")
    for frame in (pd.DataFrame, pl.DataFrame):
        np.testing.assert_array_equal(reader.read(frame({"zip": [20.0, NAN, 15.0]}))[:, 0], [1, NAN, NAN])
    with pytest.raises(ValueError, match="column 'zip' were like 10 in fit, and are now like '20'"):
        reader.read(pd.DataFrame({"zip": ["20"]}))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("column", [["ash", "elm"], np.array(["2020-01-01", "2021-01-01"], "M8[ms]")])
def test_a_column_that_is_not_numbers_is_named(frame, column):
    with pytest.raises((TypeError, ValueError), match="Column 'odd'"):
        Reader().fit(frame({"fine": [1, 2], "odd": column}))


@pytest.mark.parametrize(
    ("field", "position", "value"), [("indices", 0, 3), ("indices", 1, -1), ("indptr", 1, 5), ("indptr", 3, 9)]
)
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix])
def test_a_malformed_sparse_matrix_is_refused(container, field, position, value):
    X = container(np.eye(3))
    getattr(X, field)[position] = value
    with pytest.raises(ValueError, match="malformed"):
        Reader().fit(X)


def test_duplicate_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert Reader().fit(X).X_.data.tolist() == [2, 4]
    assert X.data.tolist() == [1, 2, 3]


@given(rows=st.lists(st.lists(st.integers(0, 3), max_size=3), min_size=1, max_size=5))
def test_any_order_of_entries_is_made_canonical(rows):
    indices, indptr = np.array([j for row in rows for j in row], int), np.cumsum([0, *map(len, rows)])
    X = sparse.csr_array((np.ones(len(indices)), indices, indptr), shape=(len(rows), 4))
    checked = Reader().fit(X).X_
    assert checked.indices.tolist() == [j for row in rows for j in sorted(set(row))]
    assert checked.toarray().tolist() == [[row.count(j) for j in range(4)] for row in rows]


def test_the_short_path_checks_as_much():
    with pytest.raises(NotFittedError):
        check_features(Reader(), np.ones((1, 2)), reset=False)
    reader, X = Reader().fit(np.ones((2, 2))), np.ones((1, 2))
    assert check_features(reader, X, reset=False) is X
    for bad, message in [(X[:, :1], "1 features"), (X * NAN, "NaN"), (X[:0], "0 sample"), (X[0], "2D")]:
        with pytest.raises(ValueError, match=message):
            check_features(reader, bad, reset=False)


@pytest.mark.parametrize("labels", [[3, 0] * 9, [True, False] * 9, [-1, 7], [2.0, 1.0], np.array(["b", "a"], object)])
def test_labels_are_encoded_as_numpy_would(labels):
    classes, numbers = encode_labels(np.asarray(labels))
    expected = np.unique(labels, return_inverse=True)
    assert (classes.dtype, classes.tolist(), numbers.tolist()) == (expected[0].dtype, *map(list, expected))


def test_bad_targets_weights_and_sizes_name_their_cause():
    for weights, message in [([1, -1], "Negative"), ([0, 0], "non-zero"), (NAN, "NaN"), ([1], "shape")]:
        with pytest.raises(ValueError, match=message):
            check_weights(weights, np.ones((2, 1)))
    with pytest.raises(ValueError, match="NaN"):
        check_target(Reader(), np.array([1, None]), 2, numeric=True)
    with pytest.raises(ValueError, match=r"The matrix needs 1,024,000\.0 GiB.*Sample"):
        require_memory(1000 * 2**40, "The matrix", "Sample the rows.")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_numbers_written_as_text_are_numbers_unless_a_word_strays_among_them(frame):
    texts = [f"{number / 4}" for number in range(30)]
    reader = Reader().fit(frame({"size": [*texts, None], "grade": ["1", "2", "3+"] * 10 + ["1"]}), "from_dtype")
    np.testing.assert_array_equal(reader.X_[:, 0], [*np.arange(30) / 4, NAN])
    assert (reader.categories_[0], reader.categories_[1].tolist()) == (None, ["1", "2", "3+"])
    with pytest.raises(ValueError, match=r"'size' holds numbers, but also \['\?'\]"):
        Reader().fit(frame({"size": [*texts, "?"]}), "from_dtype")


def test_categories_match_whatever_the_batch_or_the_precision():
    mixed = pd.DataFrame({"code": [1, 2, "a", "b" * 10_000]})
    reader = Reader().fit(mixed, "from_dtype")
    assert [reader.read(mixed[i : i + 1]).item() for i in range(4)] == [0, 1, 2, 3]
    assert reader.categories_[0].nbytes < 100
    tenths = np.array([[0.1], [0.2]])
    assert Reader().fit(tenths, [0]).read(tenths.astype(np.float32)).tolist() == [[0], [1]]


@pytest.mark.parametrize("dtype", [object, "category"])
def test_numbers_among_text_keep_their_categories_in_a_batch_without_the_text(dtype):
    X = pd.DataFrame({"size": pd.Series([1, 2.5, *(f"x{i}" for i in range(50)), 7], dtype=dtype)})
    reader = Reader().fit(X[:-1], [0])
    assert reader.read(X[:2]).tolist() == [[0], [1]]
    if dtype == "category":  # its type shows that it has not changed, so 7 is merely unseen
        assert np.isnan(reader.read(X[-1:]))
    pieces = [categories._categories_present(frame_columns(piece), [True])[0] for piece in (X[:2], X[2:3])]
    assert categories._united(pieces).tolist() == ["1", "2.5", "x0"]  # as on a cluster


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_a_few_rows_get_the_categories_that_they_have_among_many(frame):
    X = frame(pd.DataFrame({"code": pd.Categorical([None, *(f"c{i % 99}" for i in range(1200))])}))
    reader = Reader().fit(X, "from_dtype")
    for rows in (slice(1), slice(3), slice(50, 51)):
        np.testing.assert_array_equal(reader.read(X[rows]), reader.X_[rows])


def test_a_sparse_frame_stays_sparse_only_if_its_gaps_are_zeros():
    dummies = pd.get_dummies(pd.Series(["a", "b"]), sparse=True)
    assert Reader().fit(dummies, "from_dtype").X_.toarray().tolist() == [[1, 0], [0, 1]]
    gappy = pd.DataFrame({"a": pd.arrays.SparseArray([1.0, NAN])})
    np.testing.assert_array_equal(Reader().fit(gappy, "from_dtype").X_, [[1], [NAN]])


@pytest.mark.parametrize("has_duplicates", [False, True])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
def test_unsorted_sparse_rows_are_sorted_in_a_copy(rng, kind, has_duplicates):
    lines = [rng.choice(300, length, replace=has_duplicates) for length in rng.integers(0, 70, 300)]
    indices, indptr = np.concatenate(lines), np.cumsum([0, *map(len, lines)])
    X = kind((rng.normal(size=len(indices)), indices.copy(), indptr), (300, 300))
    expected = X.copy()
    expected.sum_duplicates()
    found = check_features(Reader(), X, reset=True, accept_sparse=("csr", "csc"))
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    np.testing.assert_array_equal(X.indices, indices)
