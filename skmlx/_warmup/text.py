import numpy as np
from scipy import sparse

from skmlx.feature_extraction.text import TfidfTransformer, TfidfVectorizer, Word2Vec


def exercise() -> None:
    texts = ["one two three", "two three four"]
    for analyzer in ("word", "char", "char_wb"):
        TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2)).fit(texts).transform(texts)
    TfidfVectorizer(token_pattern="[a-z]+").fit(texts)
    for dtype in (np.float64, np.float32):
        TfidfTransformer().fit_transform(np.eye(2, dtype=dtype))
        for index_type in (np.int32, np.int64):
            indices = np.arange(2, dtype=index_type)
            TfidfTransformer().fit_transform(sparse.csr_array((np.ones(2, dtype), (indices, indices))))
    Word2Vec(min_count=1).fit_transform(texts)
