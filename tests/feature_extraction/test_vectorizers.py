import io
import itertools
import pickle
import re
import sys
import threading
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction import text as peer

from skmlx._engines.text import characters, counting, patterns, spans
from skmlx.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from tests.support import real_table, saved_copies

FRUIT = ["apple banana apple", "Banana cherry", "", "cherry, cherry and DURIAN"]
SCRIPTS = "aab_1 \t\n\u00a0\u3000.\0éΣςßЖ中\U00020000😀\ud800"
MARKS = "\u0301\u093f\ufe0f"
SIZES = st.sampled_from([(1, 1), (1, 2), (2, 2), (2, 4), (5, 6), (3, 10**30), (0, 2)])


def assert_same_counts(documents, unseen, kind="CountVectorizer", **params):
    ours, theirs = globals()[kind](**params), getattr(peer, kind)(**params)
    pairs = [(ours.fit_transform(documents), theirs.fit_transform(documents))]
    assert ours.vocabulary_ == theirs.vocabulary_
    pairs += [(model.transform(unseen), theirs.transform(unseen)) for model in (ours, pickle.loads(pickle.dumps(ours)))]
    for found, expected in pairs:
        assert (type(found), found.dtype, found.shape) == (type(expected), expected.dtype, expected.shape)
        assert found.has_canonical_format
        assert abs(found - expected).max() <= 1e-6 if found.dtype == np.float32 else abs(found - expected).max() < 1e-12


def random_documents(rng, n_documents, length):
    words = np.array(["".join(rng.choice(list("abcdeéж"), size)) for size in rng.integers(1, 20, 5000)])
    return [" ".join(rng.choice(words, size)) for size in rng.integers(0, length, n_documents)]


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"analyzer": "char"},
        {"analyzer": "char_wb"},
        {"token_pattern": r"\b\w+\b", "stop_words": ["a", "aa"]},
        {"token_pattern": r"(?u)\w{3,}", "lowercase": False, "binary": True},
        {"token_pattern": r"(a+)b?", "strip_accents": "unicode"},
        {"token_pattern": r"[^b]*", "stop_words": ["a"]},
        {"strip_accents": "ascii"},
        {"tokenizer": str.split, "token_pattern": None, "stop_words": ["a"]},
    ],
    ids=str,
)
@given(st.lists(st.text(SCRIPTS, max_size=40), min_size=1, max_size=6), SIZES)
def test_counts_equal_scikit_learns(params, texts, sizes):
    documents = [*texts[1:], "aaa aab aba aab baa aaa aab"]
    assert_same_counts(documents, texts, ngram_range=sizes, **params)


COMPILED = [r"[a-z']+", r"(?u)\b[^\d\W][^\d\W]+\b", r"\w+|[^\w\s]", r"\b(a\w*)\b", r"(?i)[aж]{2,3}", r"(?a)\b.\w+?\B"]
INTERPRETED = [r"^a+", r"(a)+", r"(a){0}b", r"a(?=b)", r"(?:a*)+b", r"(?i:a)b", r"a{300}|b", r"[ab]*a[ab]{12}"]


@pytest.mark.parametrize("pattern", COMPILED + INTERPRETED)
def test_patterns_match_as_in_python(pattern, rng, monkeypatch):
    if pattern in COMPILED:
        monkeypatch.delattr(patterns, "_find_all")
    texts = ["".join(rng.choice(list(SCRIPTS + MARKS + "ab'"), size)) for size in rng.integers(0, 40, 100)]
    assert_same_counts(["aa ab 1", "aaa" * 9 + "b"] * 2, texts, token_pattern=pattern)


def random_expression(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "[ab]", "[^a]", ".", r"\w", r"\W", "é", " ", r"a\b", r"\b.", r"\B."])
    a, b = (random_expression(rng, rng.integers(depth)) for _ in range(2))
    times = rng.choice(["?", "*", "+", "{2}", "{1,3}", "{2,}"]) + rng.choice(["", "?"])
    return rng.choice([a + b, f"(?:{a}|{b})", f"(?:{a}){times}{b}", f"{a}(?:{b}){times}", f"{a}(?:|{b})"])


def test_random_expressions_match_as_in_python(rng):
    texts = ["".join(rng.choice(list("aabb é\n中"), size)) for size in rng.integers(0, 16, 40)]
    for _ in range(300):
        pattern = re.compile(random_expression(rng, 4))
        found, bounds = patterns.pattern_cutter(pattern)(spans.pack(texts))
        words = spans.unpack(found)
        assert [words[a:b] for a, b in itertools.pairwise(bounds)] == list(map(pattern.findall, texts)), pattern


@pytest.mark.parametrize("params", [{}, {"ngram_range": (1, 2), "stop_words": ["aa"], "binary": True}], ids=str)
@given(st.lists(st.text(SCRIPTS + MARKS, max_size=40), max_size=6))
def test_a_document_alone_gets_the_row_that_it_has_among_others(params, texts):
    documents = [*texts, "aa bb cc bb"]
    model = TfidfVectorizer(**params).fit([*documents[::2], "bb cc"])
    rows = [model.transform([document]) for document in documents]
    for row in rows:
        row.check_format()
    assert_array_equal(sparse.vstack(rows).toarray(), model.transform(documents * 2)[: len(rows)].toarray())


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
@given(st.lists(st.text(SCRIPTS + MARKS, max_size=40), max_size=6), SIZES)
def test_the_analyzer_gives_the_terms_that_are_counted(analyzer, texts, sizes):
    documents = [*texts, "aa bb cc dd ee ff"]
    model = CountVectorizer(analyzer=analyzer, ngram_range=sizes)
    expected = peer.CountVectorizer(analyzer=model.build_analyzer())
    assert_array_equal(model.fit_transform(documents).toarray(), expected.fit_transform(documents).toarray())
    assert model.vocabulary_ == expected.vocabulary_


def test_character_tables_agree_with_python():
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    for roles, pattern in [
        (characters.word_roles() == characters.MAKES_WORD, r"\w"),
        (characters.non_space_roles(), r"\S"),
    ]:
        assert "".join(map(chr, np.flatnonzero(roles))) == "".join(re.findall(pattern + "+", everything))
    assert characters.combining_marks() == "".join(c for c in everything if unicodedata.category(c)[0] == "M")


def test_combining_marks_stay_in_their_words():
    words = ["कमल", "किताब", "पानी", "cafe\u0301", "שָׁלוֹם"]
    model = TfidfVectorizer().fit([" ".join(words) + " ❤\ufe0f\ufe0f"])
    assert model.get_feature_names_out().tolist() == sorted(words)


@pytest.mark.parametrize(
    "params",
    [
        {"ngram_range": (1, 2)},
        {"analyzer": "char_wb", "ngram_range": (2, 3), "sublinear_tf": True, "norm": "l1"},
        {"min_df": 3, "max_df": 0.06, "max_features": 500, "dtype": np.float32},
        {"tokenizer": str.split, "token_pattern": None, "max_features": 700, "norm": None, "smooth_idf": False},
    ],
    ids=str,
)
def test_many_batches_and_long_rows(rng, params, monkeypatch):
    monkeypatch.setattr(counting, "BATCH_CHARACTERS", 5000)
    documents = random_documents(rng, 120, 400)
    assert_same_counts(documents[:100], documents[100:], "TfidfVectorizer", **params)


def test_thread_count_changes_nothing(rng, monkeypatch):
    monkeypatch.setattr(counting, "BATCH_CHARACTERS", 2000)
    documents = random_documents(rng, 500, 50)
    one, three = (TfidfVectorizer(n_jobs=n_jobs).fit_transform(iter(documents)) for n_jobs in (1, 3))
    assert (one != three).nnz == 0


@pytest.mark.parametrize("name", ["sms_spam", "banking77"])
def test_real_texts(name):
    texts = real_table(name)[0].iloc[:, 0]
    assert_same_counts(texts[::2], texts[1::2], "TfidfVectorizer", ngram_range=(1, 2), stop_words="english")


def test_terms_with_long_shared_prefixes():
    documents = [" ".join("x" * length + ending for ending in "abé") for length in [*range(1, 40), 50_000]]
    assert_same_counts(documents, documents[::3])


def test_terms_need_not_be_strings():
    assert_same_counts([[3, 1, 3], [], [2, 1]], [[3, 7]], analyzer=list)
    assert_same_counts([[(1, 2), (0, 5)], [(1, 2)]], [[(0, 5)]], analyzer=list)


def test_users_code_stays_on_the_calling_thread(monkeypatch):
    monkeypatch.setattr(counting, "BATCH_CHARACTERS", 10)
    threads = set()
    CountVectorizer(preprocessor=lambda text: threads.add(threading.get_ident()) or text, n_jobs=2).fit(FRUIT * 50)
    assert threads == {threading.get_ident()}


def test_overridden_methods_are_used():
    class Initials(CountVectorizer):
        def build_tokenizer(self):
            return lambda text: [word[0] for word in text.split()]

    class Reversed(CountVectorizer):
        def decode(self, doc):
            return doc[::-1]

    assert list(Initials().fit(FRUIT).vocabulary_) == ["a", "b", "c", "d"]
    assert "elppa" in Reversed().fit(FRUIT).vocabulary_


@pytest.mark.parametrize(
    "hold",
    [
        tuple,
        iter,
        np.array,
        pd.Series,
        pl.Series,
        pd.Categorical,
        lambda texts: pd.DataFrame({"text": texts}),
        lambda texts: pl.DataFrame({"text": texts}),
        lambda texts: [text.encode() for text in texts],
        lambda texts: [f"\ufeff{text}\r\n" for text in texts],
    ],
)
def test_the_container_changes_nothing(hold):
    assert (TfidfVectorizer().fit_transform(hold(FRUIT)) != TfidfVectorizer().fit_transform(FRUIT)).nnz == 0


def test_files_are_read_while_they_are_open():
    def files():
        for text in FRUIT:
            with io.BytesIO(text.encode("utf-16")) as file:
                yield file

    assert CountVectorizer(input="file", encoding="utf-16").fit_transform(files()).sum() == 9


@pytest.mark.parametrize(
    "params", [{}, {"tokenizer": str.split, "token_pattern": None}, {"analyzer": "char", "lowercase": False}]
)
@pytest.mark.parametrize("bad", [None, pd.NA, float("nan"), 7])
def test_a_missing_document_is_named(params, bad, monkeypatch):
    monkeypatch.setattr(counting, "BATCH_CHARACTERS", 10)
    with pytest.raises(ValueError, match="is an invalid document"):
        CountVectorizer(**params).fit([*FRUIT * 9, bad])


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="one column of documents"):
        CountVectorizer().fit(pd.DataFrame({"title": FRUIT, "body": FRUIT}))
    with pytest.raises(ValueError, match="200 times"):
        CountVectorizer(dtype=np.int8).fit(["ha " * 200])
    with pytest.raises(ValueError, match="empty vocabulary"):
        CountVectorizer().fit([])


def test_no_documents_give_no_rows():
    assert TfidfVectorizer().fit(FRUIT).transform([]).shape == (0, 5)


def test_an_edited_vocabulary_takes_effect():
    model = CountVectorizer().fit(FRUIT)
    model.vocabulary_["pear"] = model.vocabulary_.pop("apple")
    assert model.transform(["apple pear pear"]).toarray().tolist() == [[0, 2, 0, 0, 0]]
    model.vocabulary_ = {"fig": 1, "kiwi": 0}
    assert model.transform(["fig"]).toarray().tolist() == [[0, 1]]
    model.vocabulary_ = {"fig": 9}
    with pytest.raises(ValueError, match="doesn't contain index 0"):
        model.transform(["fig"])


def test_the_textbook_form():
    model = TfidfVectorizer(relative_tf=True, idf_offset=0, smooth_idf=False, norm=None)
    weights = model.fit_transform(FRUIT).toarray()
    assert_allclose(weights[0], [0, 2 / 3 * np.log(4 / 1), 1 / 3 * np.log(4 / 2), 0, 0])
    assert_allclose(weights[3], np.array([np.log(4), 0, 0, 2 * np.log(2), np.log(4)]) / 4)
    assert not weights[2].any()


def test_a_stored_zero_is_a_zero():
    stored = sparse.csr_array(([2, 0, 1, 3], [0, 1, 0, 1], [0, 2, 4]))
    found, expected = (TfidfTransformer(sublinear_tf=True).fit_transform(X) for X in (stored, stored.toarray()))
    assert_allclose(found.toarray(), expected.toarray())


def test_the_configured_sparse_interface_is_used():
    with sklearn.config_context(sparse_interface="sparray"):
        assert type(TfidfVectorizer().fit_transform(FRUIT)) is sparse.csr_array


def test_saved_models(tmp_path):
    model = TfidfVectorizer(ngram_range=(1, 2)).fit(FRUIT)
    for copy in saved_copies(model, tmp_path):
        assert (copy.transform(FRUIT) != model.transform(FRUIT)).nnz == 0


def test_a_norm_that_cancels_relative_tf_is_pointed_out():
    with pytest.warns(UserWarning, match="Pass norm=None"):
        TfidfVectorizer(relative_tf=True).fit(["one two", "two"])


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_an_unseen_term_without_smoothing_is_refused():
    model = TfidfVectorizer(vocabulary=["cat", "dog"], smooth_idf=False).fit(["cat"])
    assert model.transform(["cat"]).toarray().tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="column 1, so its idf is infinity"):
        model.transform(["cat dog"])
