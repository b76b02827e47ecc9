import gzip

import numpy as np
import pytest
from gensim.models import KeyedVectors
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skmlx.feature_extraction.text import Word2Vec

WORDS = ["the", "Paris", "naïve", "中文", "no\u00a0break", "line\u2028separator", "1.5", "#"]
TEXT = "2 3\ncat 0.125000 -1.500000 2.000000\ndog 1.000000 0.250000 -0.750000\n"
VECTORS = [[0.125, -1.5, 2], [1, 0.25, -0.75]]


@pytest.fixture
def peer(rng):
    vectors = KeyedVectors(5)
    vectors.add_vectors(WORDS, rng.normal(size=(len(WORDS), 5)))
    return vectors


def load(tmp_path, content, **options):
    (tmp_path / "vectors").write_bytes(content.encode() if isinstance(content, str) else content)
    return Word2Vec.load_word2vec_format(tmp_path / "vectors", **options)


@pytest.mark.parametrize("name", ["vectors", "vectors.gz"])
@pytest.mark.parametrize("binary", [False, True])
def test_round_trip_through_gensim(peer, tmp_path, binary, name):
    path = str(tmp_path / name)
    peer.save_word2vec_format(path, binary=binary)
    model = Word2Vec.load_word2vec_format(path, binary=binary)
    assert list(model.vocabulary_) == WORDS
    assert_array_equal(model.vectors_, peer.vectors)
    assert_array_equal(model.transform(["Paris"])[0], peer["Paris"])
    assert list(Word2Vec.load_word2vec_format(path, binary=binary, limit=2).vocabulary_) == WORDS[:2]

    model.save_word2vec_format(path, binary=binary)
    returned = KeyedVectors.load_word2vec_format(path, binary=binary)
    assert returned.index_to_key == WORDS
    assert_array_equal(returned.vectors, peer.vectors)

    with pytest.raises(ValueError, match=f"binary={not binary}"):
        Word2Vec.load_word2vec_format(path, binary=not binary)


@pytest.mark.parametrize("query", [("the", []), (["the", "中文"], ["Paris"])])
@pytest.mark.parametrize("topn", [3, 50])
def test_most_similar_agrees_with_gensim(peer, tmp_path, query, topn):
    peer.save_word2vec_format(str(tmp_path / "vectors"))
    found = Word2Vec.load_word2vec_format(tmp_path / "vectors").most_similar(*query, topn=topn)
    expected = peer.most_similar(*query, topn=topn)
    assert list(dict(found)) == list(dict(expected))
    assert dict(found) == pytest.approx(dict(expected), abs=1e-6)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", "  \n"),
        TEXT.replace("\n", "\n\n"),
        TEXT.replace(" ", "\t"),
        TEXT.rstrip(),
        TEXT.replace("2 3", "3 3") + "cat 9 9 9",
    ],
)
def test_text_as_people_save_it(tmp_path, content):
    model = load(tmp_path, content)
    assert (model.vocabulary_, model.vectors_.tolist()) == ({"cat": 0, "dog": 1}, VECTORS)


def test_another_encoding(tmp_path):
    assert list(load(tmp_path, TEXT.replace("cat", "é").encode("utf-16"), encoding="utf-16").vocabulary_) == [
        "é",
        "dog",
    ]


def test_every_truncation_is_refused(tmp_path):
    load(tmp_path, TEXT).save_word2vec_format(tmp_path / "binary", binary=True)
    binary = (tmp_path / "binary").read_bytes()
    for content, is_binary in [(TEXT[:-1], False), (binary[:-1], True)]:
        for length in range(4, len(content)):
            with pytest.raises(ValueError, match="truncated"):
                load(tmp_path, content[:length], binary=is_binary)
    (tmp_path / "cut.gz").write_bytes(gzip.compress(binary)[:-12])
    with pytest.raises(ValueError, match="ended before"):
        Word2Vec.load_word2vec_format(tmp_path / "cut.gz", binary=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "first line"),
        (TEXT[4:], "first line"),
        (TEXT.replace("2 3", "1 3"), "more words"),
        (TEXT.replace("2 3", "2 4"), "line 2 should hold"),
        (TEXT.replace("0.25", "0,25"), "line 3 has a bad number"),
        (TEXT.replace("2.000000", "nan"), "'cat' holds NaN"),
        (TEXT.replace("2 3", "99999999999 300"), "GiB"),
    ],
)
def test_a_damaged_file_is_explained(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        load(tmp_path, content)


def test_a_word_that_the_format_cannot_hold_overwrites_nothing(tmp_path):
    (tmp_path / "vectors").write_text(TEXT)
    with pytest.raises(ValueError, match="new york"):
        Word2Vec(min_count=1).fit([["in", "new york"]]).save_word2vec_format(tmp_path / "vectors")
    assert (tmp_path / "vectors").read_text() == TEXT


def test_loaded_vectors_survive_clone_and_fit(tmp_path):
    model = load(tmp_path, TEXT)
    assert_array_equal(clone(model).fit_transform(["Cat", "cat dog"]), [VECTORS[0], np.mean(VECTORS, axis=0)])
    with pytest.raises(ValueError, match="epochs has no effect"):
        model.set_params(epochs=9).fit(["cat dog"])
