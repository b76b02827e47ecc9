"""Features from text: counts, tf-idf weights and word vectors."""

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS as ENGLISH_STOP_WORDS

from skmlx.feature_extraction.text._count import CountVectorizer
from skmlx.feature_extraction.text._tagger import WindowTagger
from skmlx.feature_extraction.text._tfidf import TfidfTransformer, TfidfVectorizer
from skmlx.feature_extraction.text._word2vec import Word2Vec

__all__ = ["CountVectorizer", "TfidfTransformer", "TfidfVectorizer", "WindowTagger", "Word2Vec"]
