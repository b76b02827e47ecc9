"""Vectorisers and Word2Vec, on short real texts and on Debian's `dict-gcide`."""

import functools
import gzip
import re
from pathlib import Path

import joblib
import numpy as np
from scipy import stats

from .common import Fit, Predict, Split, left_out, peer, real_table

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


class Tfidf(Fit, Predict):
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
    params, method = [list(cases), ["skmlx", "sklearn"]], "transform"
    shared_models = cases

    @classmethod
    def load(cls, case):
        documents = corpus(cls.cases[case][0])
        return Split(documents, documents, None, None)

    def make(self, case, library):
        return peer(f"{library}.feature_extraction.text").TfidfVectorizer(**self.cases[case][1])

    def train(self):
        self.model.fit_transform(self.data.X)

    def quality(self, model, data):
        """The mean sum of a document's weights, on which the libraries must agree."""
        return model.transform(data.X_test[:500]).sum(axis=1).mean()


class Gensim:
    def __init__(self, **parameters):
        self.train = functools.partial(peer("gensim.models").Word2Vec, sg=1, workers=joblib.cpu_count(), **parameters)

    def fit(self, X, y):
        trained = self.train(X).wv
        self.vocabulary_, self.vectors_ = trained.key_to_index, trained.vectors
        return self


class SkipGram(Fit):
    """Both libraries get the same token lists, settings and threads."""

    cases = {
        "gcide": {},
        "gcide_one_epoch": {"epochs": 1},
        "gcide_300_dimensions": {"vector_size": 300, "negative": 15, "epochs": 1},
    }
    params, shares_data = [list(cases), ["skmlx", "gensim"]], False
    skip_params = left_out(["gcide", "gcide_300_dimensions"], params[1])

    def setup(self, case, library):
        super().setup(case, library)
        self.repeat = 1

    @staticmethod
    def load(case):
        pairs, judged = real_table("wordsim353")
        return Split([re.findall("[a-z]+", paragraph.lower()) for paragraph in definitions()], pairs, None, judged)

    def make(self, case, library):
        return (peer("skmlx.feature_extraction.text").Word2Vec if library == "skmlx" else Gensim)(**self.cases[case])

    def warm_up(self, model, data):
        model.fit(data.X[:2000], None)

    def quality(self, model, data):
        """Spearman's correlation with people's judgements in WordSim-353."""
        rows = np.array([[model.vocabulary_.get(word.lower(), -1) for word in pair] for pair in data.X_test.to_numpy()])
        known, units = rows.min(axis=1) >= 0, model.vectors_ / np.linalg.norm(model.vectors_, axis=1, keepdims=True)
        return stats.spearmanr(units[rows[known]].prod(axis=1).sum(axis=1), data.y_test[known]).statistic
