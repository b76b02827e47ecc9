import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC

import skmlx.dask
from skmlx.ensemble import XGBClassifier
from skmlx.linear_model import LogisticRegression
from skmlx.preprocessing import StandardScaler

CUTS = [0, 1, 40, 40]


@pytest.fixture
def table(rng):
    X = rng.normal(size=(90, 3))
    return X, np.array(["low", "middle", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])]


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_an_array_gives_an_array(spread, table, method):
    model = LogisticRegression().fit(*table)
    expected = getattr(model, method)(table[0])
    for X in (spread(table[0], CUTS), da.from_array(table[0], (25, 2))):
        lazy = skmlx.dask.predict(model, X, method)
        assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
        assert lazy.compute() == pytest.approx(expected)


def test_a_frame_keeps_its_index_and_gets_labels(spread, table):
    X = pd.DataFrame(table[0], np.arange(90)[::-1], list("abc"))
    scaler = StandardScaler().set_output(transform="pandas").fit(X)
    pd.testing.assert_frame_equal(
        skmlx.dask.predict(scaler, spread(X, CUTS), "transform").compute(), scaler.transform(X)
    )
    X["town"] = np.repeat(["Oslo", "Lima"], 45)
    model, lazy = XGBClassifier(n_estimators=2).fit(X, table[1]), spread(X, CUTS)
    expected = pd.DataFrame(model.predict_proba(X), X.index, model.classes_)
    pd.testing.assert_frame_equal(skmlx.dask.predict(model, lazy, "predict_proba").compute(), expected)
    assert lazy.assign(answer=skmlx.dask.predict(model, lazy)).answer.compute().tolist() == model.predict(X).tolist()


def test_sparse_chunks_stay_sparse(spread):
    X = sparse.random_array((90, 5), density=0.3, format="csr", rng=0)
    model = StandardScaler(with_mean=False).fit(X)
    assert not (skmlx.dask.predict(model, spread(X, CUTS), "transform").compute() != model.transform(X)).nnz


def test_a_pipeline_that_needs_a_real_row(client, table):
    X = pd.DataFrame({"town": np.repeat(["Oslo", "Lima", "Pune"], 30)})
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, table[1])
    assert skmlx.dask.predict(model, dd.from_pandas(X, 4)).compute().tolist() == model.predict(X).tolist()


def test_the_types_that_are_promised_are_those_of_the_answer(spread, table):
    counts = (10 * table[0]).astype(np.int32)
    lazy = skmlx.dask.predict(Binarizer().fit(counts), spread(counts, CUTS), "transform")
    assert lazy.dtype == lazy.compute().dtype == np.int32
    X = pd.DataFrame({"size": table[0][:, 0], "count": counts[:, 1], "level": table[1]})
    model = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    expected = model.set_output(transform="pandas").fit_transform(X)
    lazy = skmlx.dask.predict(model, spread(X, CUTS), "transform")
    pd.testing.assert_frame_equal(lazy.compute(), expected, check_dtype=False)
    assert lazy.dtypes.tolist()[:2] == lazy.compute().dtypes.tolist()[:2] == [np.float64, np.int32]


def test_columns_are_numbered_if_no_names_fit(spread, table):
    X = pd.DataFrame(table[0], columns=list("abc"))
    pairs = make_pipeline(SVC(decision_function_shape="ovo")).fit(X, table[1])
    unnamed = make_pipeline(FunctionTransformer(np.asarray), StandardScaler()).fit(X)
    for model, method in (pairs, "decision_function"), (unnamed, "transform"):
        found = skmlx.dask.predict(model, spread(X, CUTS), method).compute()
        pd.testing.assert_frame_equal(found, pd.DataFrame(getattr(model, method)(X)))


def test_it_is_lazy_and_keeps_the_model_as_it_stood(client, table):
    (X, y), model = table, LogisticRegression().fit(*table)
    unreadable = da.from_array(X, 30).map_blocks(lambda block: 1 / 0, meta=X[:0])
    failing, lazy = skmlx.dask.predict(model, unreadable), skmlx.dask.predict(model, da.from_array(X, 30))
    expected = model.predict(X)
    model.fit(X, y[::-1])
    np.testing.assert_array_equal(lazy.compute(), expected)
    with pytest.raises(ZeroDivisionError):
        failing.compute()


def test_mistakes_are_reported_at_once(client, table):
    X, model = da.from_array(table[0], 30), LogisticRegression().fit(*table)
    with pytest.raises(NotFittedError):
        skmlx.dask.predict(LogisticRegression(), X)
    with pytest.raises(ValueError, match="row by row"):
        skmlx.dask.predict(model, X, "score")
    with pytest.raises(ValueError, match="expecting 3 features"):
        skmlx.dask.predict(model, X[:, :2])
    with pytest.raises(TypeError, match="must be a Dask array"):
        skmlx.dask.predict(model, table[0])
    with pytest.raises(TypeError, match="a table for each target"):
        skmlx.dask.predict(KNeighborsClassifier().fit(table[0], table[0] > 0), X, "predict_proba")
