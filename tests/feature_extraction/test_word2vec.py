import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skmlx._engines.embeddings import corpus, sampling
from skmlx._engines.embeddings.skipgram import SkipGram
from skmlx.feature_extraction.text import Word2Vec
from tests.support import saved_copies

TOPICS = [[f"{topic}{number}" for number in range(10)] for topic in "abcd"]


def topical_sentences(count=600):
    rng = np.random.default_rng(0)
    return [rng.choice(TOPICS[i % 4], 12).tolist() for i in range(count)]


def quick(**params):
    return Word2Vec(**{"vector_size": 12, "sample": 0, "random_state": 0, "n_jobs": 1} | params)


@pytest.fixture(scope="module")
def model():
    return quick().fit(topical_sentences())


def assert_knows_the_topics(model):
    for topic in TOPICS:
        assert {word for word, _ in model.most_similar(topic[0], topn=9)} == set(topic[1:])


@pytest.mark.parametrize("params", [{}, {"n_jobs": 2}, {"negative": 20}, {"window": 10**9}, {"sample": 0.01}], ids=str)
def test_words_of_one_topic_come_together(params):
    assert_knows_the_topics(quick(**params).fit(topical_sentences(1500)))


def test_updates_match_plain_gradient_descent():
    """With one word to draw as noise and a window of 1, nothing is left to chance."""
    sentence = ["noise", "b", "c", "noise", "b", "noise"]
    with corpus.Corpus() as stream:
        stream.read([sentence], lowercase=False)
        words, counts, row_of = stream.vocabulary(1)
        trainer = SkipGram(stream, counts, row_of, size=11, window=1, negative=5, exponent=500, sample=0, seed=0)
        trainer.vectors *= 10
        inputs, outputs = trainer.vectors.astype(float), np.zeros((3, 11))
        for _ in range(3):
            trainer.run_epoch(0.05, 0.05, 1)
    rows = [words.index(word) for word in sentence]
    for centre in list(range(6)) * 3:
        for word in [rows[j] for j in (centre - 1, centre + 1) if 0 <= j < 6]:
            targets = [rows[centre]] + [0] * (5 if rows[centre] else 0)
            steps = 0.05 * (np.eye(len(targets))[0] - 1 / (1 + np.exp(-outputs[targets] @ inputs[word])))
            change = np.zeros(11)
            for target, step in zip(targets, steps, strict=True):
                change += step * outputs[target]
                outputs[target] += step * inputs[word]
            inputs[word] += change
    assert_allclose(trainer.vectors, inputs, atol=2e-4)


@given(st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=30))
def test_the_alias_table_has_the_asked_distribution(weights):
    stands, aliases = sampling.alias_table(np.array(weights)).T
    chances = stands / 2**32 + np.bincount(aliases, 1 - stands / 2**32, len(weights))
    assert_allclose(chances / len(weights), np.divide(weights, sum(weights)), atol=1e-8)


def test_subsampling_keeps_the_stated_share():
    keep = sampling.keep_probabilities(np.array([90_000, 10_000, 10]), 0.01)
    assert_allclose(keep, [0.1165, 0.4162, 1], atol=1e-3)
    numbers, out = np.repeat(np.int32([0, 1, 2, 3, -1]), 20_000), np.empty(100_000, np.int32)
    numbers.flags.writeable = False
    kept = out[: sampling.subsample(numbers, np.int32([0, 1, 2, -1]), keep, 5, out)]
    assert_allclose(np.bincount(kept + 1) / 20_000, [1, *keep], atol=0.01)


def test_one_thread_is_reproducible_and_the_container_changes_nothing(model, monkeypatch):
    sentences = topical_sentences()
    texts = [" ".join(tokens).upper() + "." for tokens in sentences]
    monkeypatch.setattr(corpus, "BYTES_IN_MEMORY", 100)
    for held in (texts, iter(texts), pd.Series(texts), np.array(sentences), (iter(tokens) for tokens in sentences)):
        assert_array_equal(quick().fit(held).vectors_, model.vectors_)
    assert not np.array_equal(quick(random_state=1).fit(texts).vectors_, model.vectors_)


def test_a_long_text_is_learnt_to_its_end():
    filler = np.random.default_rng(0).integers(100, size=40_000).astype(str).tolist()
    text = " ".join(filler + [word for tokens in topical_sentences(1500) for word in tokens])
    assert_knows_the_topics(quick(window=2).fit([text]))


def test_no_window_is_cut_between_slabs(monkeypatch):
    params = {"window": 1, "ns_exponent": 500, "min_count": 1, "alpha": 0.05, "min_alpha": 0.05}
    text = ["a b c a d e a f", "g a b"]
    whole = quick(**params).fit(text).vectors_
    for size in (1, 3):
        monkeypatch.setattr(corpus, "SLAB_TOKENS", size)
        assert_array_equal(quick(**params).fit(text).vectors_, whole)


def test_the_vocabulary_is_by_falling_count():
    model = quick(min_count=2).fit(["I saw पानी, I saw I", "पानी पानी पानी once"])
    assert model.vocabulary_ == {"पानी": 0, "i": 1, "saw": 2}
    assert model.counts_.tolist() == [4, 3, 2]


def test_a_document_becomes_its_mean_vector(model):
    expected = model.vectors_[[model.vocabulary_[word] for word in ("a1", "b2", "a1")]].mean(axis=0)
    found = model.transform(["A1 b2, unknown a1", ["A1", "b2", "?", "a1"], "unknown", []])
    assert_allclose(found, [expected, expected, np.zeros(12), np.zeros(12)], atol=1e-7)
    assert model.transform([]).shape == (0, 12)


def test_a_row_number_edited_in_the_vocabulary_never_reaches_past_the_vectors():
    model = quick(min_count=1).fit(["one two two three three three"])
    expected = model.transform(["three"])
    model.vocabulary_["three"] = 3
    assert_array_equal(model.transform(["THREE"]), expected)


def test_in_a_pipeline_with_named_output():
    texts, y = [" ".join(tokens) for tokens in topical_sentences()], np.arange(600) % 4
    pipeline = make_pipeline(quick(), LogisticRegression()).set_output(transform="pandas")
    assert pipeline.fit(iter(texts), y).score(texts, y) == 1
    assert pipeline[-1].feature_names_in_[-1] == "word2vec11"


def test_bad_input_is_refused(model):
    for documents, cause in [
        ("one text", "string object"),
        (["a b", None], "one is None"),
        ([["a", 3]], "one is 3"),
        (["rare words"], "min_count"),
        (["word"] * 9, "two tokens"),
    ]:
        with pytest.raises(ValueError, match=cause):
            quick().fit(documents)
    with pytest.raises(ValueError, match="diverged"):
        quick(alpha=1e6).fit(topical_sentences())
    with pytest.raises(KeyError, match="zebra"):
        model.most_similar("zebra")
    with pytest.raises(NotFittedError):
        clone(model).transform(["a1"])


def test_saved_models(model, tmp_path):
    for copy in saved_copies(model, tmp_path):
        assert_array_equal(copy.transform(["a1 c3"]), model.transform(["a1 c3"]))
        assert copy.most_similar("a1") == model.most_similar("a1")


def test_a_column_of_texts_is_read_as_texts():
    texts = ["the cat sat", "the dog ran"]
    model = Word2Vec(4, min_count=1, random_state=0, n_jobs=1)
    assert_array_equal(clone(model).fit_transform(np.array(texts, object)[:, None]), model.fit_transform(texts))


def test_texts_find_the_capitals_that_token_lists_taught():
    model = Word2Vec(4, min_count=1).fit([["in", "Paris"]])
    assert_array_equal(model.transform(["Paris", "In"]), model.vectors_[::-1])
