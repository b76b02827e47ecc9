"""Vectorisers and Word2Vec, on short real texts and on Debian's `dict-gcide`."""

import functools
import gzip
import re
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.feature_extraction import text as sklearn_text

from skmlx._runtime.threads import thread_count
from skmlx.feature_extraction import text

from .common import real_table

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")


@functools.cache
def definitions():
    """The dictionary's paragraphs, without pronunciations and bracketed notes."""
    if not GCIDE.exists():
        raise NotImplementedError("dict-gcide is not installed")
    plain = re.sub(r"\\[^\\\n]*\\|\[[^\]]*\]", "", gzip.decompress(GCIDE.read_bytes()).decode("latin-1"))
    return [" ".join(paragraph.split()) for paragraph in plain.split("\n\n")]


@functools.cache
def corpus(name):
    if name in ("sms_spam", "banking77"):
        return real_table(name)[0].iloc[:, 0].tolist()
    paragraphs = definitions()[:60_000]
    if name == "articles":
        return [" ".join(paragraphs[start : start + 100]) for start in range(0, len(paragraphs), 100)]
    return [paragraph.translate(CYRILLIC) for paragraph in paragraphs] if name == "cyrillic" else paragraphs


class Tfidf:
    cases = {
        "gcide": ("gcide", {}),
        "gcide_bigrams": ("gcide", {"ngram_range": (1, 2)}),
        "articles_pruned": ("articles", {"stop_words": "english", "min_df": 2, "max_features": 10_000}),
        "cyrillic": ("cyrillic", {}),
        "sms": ("sms_spam", {}),
        "banking_char_wb": ("banking77", {"analyzer": "char_wb", "ngram_range": (2, 5)}),
        "sms_char": ("sms_spam", {"analyzer": "char", "ngram_range": (1, 3)}),
        "banking_own_pattern": ("banking77", {"token_pattern": "[a-z']+", "ngram_range": (1, 2)}),
    }
    params, param_names = [list(cases), ["skmlx", "sklearn"]], ["case", "library"]
    number, rounds, repeat, warmup_time = 1, 1, (3, 7, 10.0), 0

    def setup(self, case, library):
        name, options = self.cases[case]
        self.make = functools.partial((text if library == "skmlx" else sklearn_text).TfidfVectorizer, **options)
        self.documents = corpus(name)
        self.fitted = self.make().fit(self.documents[::2])
        self.fitted.transform(self.documents[:1])

    def time_fit_transform(self, case, library):
        self.make().fit_transform(self.documents)

    def time_transform(self, case, library):
        self.fitted.transform(self.documents)

    def time_one_document(self, case, library):
        self.fitted.transform(self.documents[-1:])

    time_one_document.number = 20


@functools.cache
def token_lists():
    return [re.findall("[a-z]+", paragraph.lower()) for paragraph in definitions()]


class SkipGram:
    """Both libraries get the same token lists, settings and threads."""

    cases = {"gcide": {}, "gcide_300_dimensions": {"vector_size": 300, "negative": 15, "epochs": 1}}
    params, param_names = [list(cases), ["skmlx", "gensim"]], ["case", "library"]
    number, rounds, repeat, warmup_time, timeout = 1, 1, 1, 0, 600

    def setup(self, case, library):
        self.sentences, self.pairs, self.vectors = token_lists(), real_table("wordsim353"), None
        text.Word2Vec(epochs=1).fit(self.sentences[:100])

    def time_fit(self, case, library):
        if library == "skmlx":
            model = text.Word2Vec(**self.cases[case]).fit(self.sentences)
            self.vectors = model.vocabulary_, model.vectors_
        else:
            from gensim.models import Word2Vec

            model = Word2Vec(self.sentences, sg=1, workers=thread_count(None), **self.cases[case]).wv
            self.vectors = model.key_to_index, model.vectors

    def track_wordsim353(self, case, library):
        if self.vectors is None:
            self.time_fit(case, library)
        (vocabulary, vectors), (pairs, judged) = self.vectors, self.pairs
        rows = np.array([[vocabulary.get(word.lower(), -1) for word in pair] for pair in pairs.to_numpy()])
        known, units = rows.min(axis=1) >= 0, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return stats.spearmanr(units[rows[known]].prod(axis=1).sum(axis=1), judged[known]).statistic

    track_wordsim353.unit = "Spearman correlation"
