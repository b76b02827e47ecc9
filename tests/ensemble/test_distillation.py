import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from skmlx.ensemble import DistilledClassifier
from tests.support import saved_copies


@pytest.mark.parametrize("temperature", [0.5, 1, 4])
def test_a_student_of_the_teachers_form_becomes_the_teacher(temperature, tmp_path):
    X, y = load_iris(return_X_y=True)
    teacher = LogisticRegression(C=0.02).fit(X, y)
    student = LogisticRegression(C=1e9, tol=1e-9, solver="newton-cg")
    model = DistilledClassifier(FrozenEstimator(teacher), student, temperature=temperature, min_probability=0).fit(X, y)
    for copy in saved_copies(model, tmp_path):
        assert_allclose(copy.predict_proba(X), teacher.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame, sparse.coo_array, np.ndarray.tolist])
def test_unlabelled_rows_are_taught_too(container):
    X, y = load_iris(return_X_y=True)
    teacher, student = MultinomialNB(), MultinomialNB()
    model = DistilledClassifier(teacher, student, min_probability=0)
    model.fit(container(X[::3]), y[::3], X_unlabelled=container(X[1::3]))
    rows = np.vstack([X[::3], X[1::3]])
    assert_allclose(model.student_.feature_count_, teacher.fit(X[::3], y[::3]).predict_proba(rows).T @ rows)


def test_negligible_copies_are_dropped_but_no_weight_is_lost():
    X, y = load_iris(return_X_y=True)
    model = DistilledClassifier(MultinomialNB(), DecisionTreeClassifier(), min_probability=0.9).fit(X, y)
    assert model.student_.tree_.n_node_samples[0] <= len(X) + 3
    assert model.student_.tree_.weighted_n_node_samples[0] == pytest.approx(len(X))


def test_pipelines_on_text():
    pipeline, texts = make_pipeline(CountVectorizer(), MultinomialNB()), ["good film", "bad film"]
    model = DistilledClassifier(pipeline, pipeline).fit(texts, ["up", "down"], [1, 1], X_unlabelled=["good fun"])
    assert_array_equal(model.predict(["fun", "bad"]), ["up", "down"])


def test_a_student_without_weights_is_refused():
    with pytest.raises(TypeError, match="KNeighborsClassifier does not take sample weights"):
        DistilledClassifier(MultinomialNB(), KNeighborsClassifier()).fit([[0], [1]], [0, 1])


def test_the_student_gains_over_labels_alone(rng):
    X, y = load_digits(return_X_y=True)
    labelled, unlabelled, test = np.split(rng.permutation(len(y)), [200, 1300])
    student = DecisionTreeClassifier(criterion="log_loss", max_leaf_nodes=50, random_state=0)
    model = DistilledClassifier(LogisticRegression(C=0.01, max_iter=500), student)
    model.fit(X[labelled], y[labelled], X_unlabelled=X[unlabelled])
    assert model.score(X[test], y[test]) > student.fit(X[labelled], y[labelled]).score(X[test], y[test]) + 0.05


@pytest.mark.parametrize(
    "teacher",
    [VotingClassifier([("only", MultinomialNB())], voting="soft"), GridSearchCV(MultinomialNB(), {"alpha": [1]})],
)
def test_weights_reach_a_teacher_that_wraps_another(teacher):
    X, y = load_iris(return_X_y=True)
    wrapped, plain = (
        DistilledClassifier(each, MultinomialNB()).fit(X, y, y + 1) for each in (teacher, MultinomialNB())
    )
    assert_allclose(wrapped.predict_proba(X), plain.predict_proba(X))


def test_a_frozen_student_is_refused():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(TypeError, match="FrozenEstimator does not take sample weights"):
        DistilledClassifier(MultinomialNB(), FrozenEstimator(MultinomialNB().fit(X, y))).fit(X, y)


@pytest.mark.parametrize(
    "frame",
    [
        lambda numbers, words: pd.DataFrame({"number": numbers, "word": pd.Categorical(words)}),
        lambda numbers, words: pl.DataFrame(
            {"number": numbers, "word": pl.Series(words, dtype=pl.Enum(sorted({*words})))}
        ),
    ],
)
def test_unlabelled_frames_may_differ_in_levels_and_number_types(frame):
    X, y, more = frame(np.arange(90), list("abc" * 30)), [0, 1, 0] * 30, frame(np.full(4, 0.5), list("bcbc"))
    booster = HistGradientBoostingClassifier(max_iter=10)
    model = DistilledClassifier(booster, booster).fit(X, y, X_unlabelled=more)
    assert_array_equal(model.student_.is_categorical_, [False, True])
    assert_array_equal(model.predict(X), y)


def test_frames_of_two_libraries_are_refused():
    columns = {"count": [1, 2, 3, 4]}
    with pytest.raises(ValueError, match="same library"):
        DistilledClassifier(MultinomialNB(), MultinomialNB()).fit(
            pl.DataFrame(columns), [0, 1, 0, 1], X_unlabelled=pd.DataFrame(columns)
        )
