import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from skmlx.feature_extraction.text import WindowTagger, Word2Vec
from tests.support import saved_copies


class Recorder(BaseEstimator):
    def fit(self, X, y):
        self.X_ = X
        return self

    def predict(self, X):
        return np.full(len(X), "O")


@pytest.fixture
def loaded(tmp_path):
    (tmp_path / "vectors").write_text("3 2\nmr 1 0\nbrown 0 1\nthe -1 -1\n")
    return Word2Vec.load_word2vec_format(tmp_path / "vectors")


@pytest.fixture
def tagged(rng):
    """A word is a name if it follows "mr"."""
    X = [rng.choice(["mr", "brown", "the"], size).tolist() for size in rng.integers(0, 9, 150)]
    return X, [["NAME" if i and tokens[i - 1] == "mr" else "O" for i in range(len(tokens))] for tokens in X]


def test_edges_and_unknown_words_are_zeros(loaded):
    X, y = [["Mr", "brown"], [], ["zebra", "the"]], [["O", "NAME"], [], ["O", "O"]]
    tagger = WindowTagger(loaded, Recorder(), window=1).fit(X, y)
    assert tagger.classifier_.X_.tolist() == [
        [0, 0, 1, 0, 0, 1],
        [1, 0, 0, 1, 0, 0],
        [0, 0, 0, 0, -1, -1],
        [0, 0, -1, -1, 0, 0],
    ]
    assert tagger.predict(X) == [["O", "O"], [], ["O", "O"]]
    assert tagger.predict([[]]) == [[]]
    assert tagger.score(X, y) == 3 / 4


def test_a_search_tunes_the_window_and_keeps_trained_vectors(tagged):
    trained = Word2Vec(8, random_state=0, n_jobs=1).fit([*tagged[0], ["elsewhere"] * 5])
    tagger = WindowTagger(trained, LogisticRegression(C=1e4))
    search = GridSearchCV(tagger, {"window": [0, 1]}, cv=2).fit(*tagged)
    assert (search.best_params_, search.best_score_) == ({"window": 1}, 1)
    assert "elsewhere" in search.best_estimator_.embeddings_.vocabulary_
    with pytest.raises(ValueError, match="already trained"):
        tagger.set_params(embeddings__vector_size=4)


def test_a_search_over_embeddings(tagged, loaded):
    useless = FrozenEstimator(Word2Vec(2, min_count=1).fit(["other words"]))
    tagger = WindowTagger(Word2Vec(), LogisticRegression())
    search = GridSearchCV(tagger, {"embeddings": [useless, loaded]}, cv=2).fit(*tagged)
    assert search.cv_results_["mean_test_score"][0] < 0.9 < search.best_score_


def test_untrained_embeddings_are_trained_on_a_copy(tagged, tmp_path):
    tagger = WindowTagger(Word2Vec(random_state=0), LogisticRegression(C=1e4)).set_params(embeddings__vector_size=6)
    assert tagger.fit(*tagged).score(*tagged) == 1
    assert tagger.embeddings_.vectors_.shape == (3, 6)
    assert not hasattr(tagger.embeddings, "vectors_")
    for copy in saved_copies(tagger, tmp_path):
        assert copy.predict(tagged[0]) == tagged[1]


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (["mr brown"], [["O", "NAME"]], "Split the sentences"),
        ([["mr", "brown"]], [["O"]], "Sentence 0 has 2 tokens, but 1 tags"),
        ([["mr"], ["brown"]], [["O"]], "2 sentences"),
        ([["mr", None]], [["O", "O"]], "must be strings"),
        ([["mr", "brown"]], [["O", None]], "missing tags"),
        ([[]], [[]], "no tokens"),
    ],
)
def test_bad_input_is_refused(loaded, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        WindowTagger(loaded, Recorder()).fit(X, y)
