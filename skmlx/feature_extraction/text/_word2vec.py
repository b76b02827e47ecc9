"""`Word2Vec`."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_scalar

from skmlx._base.estimator import N_JOBS, NON_NEGATIVE, POSITIVE, Estimator
from skmlx._base.inputs import draw_seed
from skmlx._base.memory import require_memory
from skmlx._base.progress import progress
from skmlx._base.sklearn_private import Interval, fit_context
from skmlx._engines.embeddings.corpus import Corpus, token_batches
from skmlx._engines.embeddings.pooling import mean_vectors
from skmlx._engines.embeddings.skipgram import SkipGram
from skmlx._engines.text.cutting import Pieces
from skmlx._engines.text.spans import pack, unpack
from skmlx._engines.text.table import TermTable
from skmlx._runtime.jit import Array
from skmlx._runtime.stream import run_stream
from skmlx._runtime.threads import thread_count
from skmlx.feature_extraction.text._analysis import as_documents
from skmlx.feature_extraction.text._vector_files import read_vectors, write_vectors
from skmlx.feature_extraction.text._vocabulary import VocabularyMixin, terms_by_column

_COUNT = [Interval(Integral, 1, 2**31, closed="left")]
_USED_AFTER_TRAINING = ("lowercase", "n_jobs", "random_state", "verbose")


def texts_or_token_lists(corpus: Any) -> Iterator[Any]:
    for document in as_documents(corpus):
        if isinstance(document, str | list | tuple):
            yield document
        elif isinstance(document, Iterable) and not isinstance(document, bytes):
            yield list(document)
        else:
            raise ValueError(f"A document must be a string or a list of tokens, and one is {document!r:.80}.")


def _documents(X: Any) -> Iterator[Any]:
    """A single column, as imputers and `ColumnTransformer` hand on, holds texts rather than lists of one token."""
    return texts_or_token_lists(X[:, 0] if isinstance(X, np.ndarray) and X.shape[1:] == (1,) else X)


class Word2Vec(VocabularyMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Learn word vectors by skip-gram with negative sampling, and turn each document into its mean vector.

    A document is a text or a list of tokens. A text is cut into runs of word characters; tokens are used as they
    are. `fit` reads its input once, so that may be a generator, and larger than memory.

    Parameters
    ----------
    vector_size : int, default=100
        The number of dimensions.
    window : int, default=5
        How far the context of a word may reach on either side. Each window's reach is drawn from 1 to this.
    min_count : int, default=5
        Rarer words get no vector.
    negative : int, default=5
        How many noise words each true pair is contrasted with.
    ns_exponent : float, default=0.75
        Noise words are drawn in proportion to their count to this power.
    sample : float, default=1e-3
        Words that make up more than about this share of the corpus are thinned out; 0 keeps all.
    epochs : int, default=5
        Passes over the corpus.
    alpha, min_alpha : float, default=0.025 and 0.0001
        The learning rate falls linearly from the first to the second.
    lowercase : bool, default=True
        Lower the case of texts in `fit`, and afterwards of any word that is not found as it stands.
    random_state : int, RandomState, Generator or None, default=None
        The seed. It fixes the vectors only with `n_jobs=1`, since threads update them without locks.
    n_jobs : int or None, default=None
        Threads; None uses every core.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    vocabulary_ : dict
        Each word's row of `vectors_`, commonest first.
    vectors_ : float32 ndarray of shape (n_words, vector_size)
    counts_ : ndarray of shape (n_words,), or None
        How often each word occurred; None if the vectors were loaded.
    """

    vectors_: Array

    _parameter_constraints: dict[str, Any] = {
        **dict.fromkeys(["vector_size", "window", "min_count", "epochs"], _COUNT),
        "negative": [Interval(Integral, 1, 2**16, closed="left")],
        "ns_exponent": [Interval(Real, None, None, closed="neither")],
        "sample": [Interval(Real, 0, 1, closed="left")],
        "alpha": [POSITIVE],
        "min_alpha": [NON_NEGATIVE],
        "lowercase": ["boolean"],
        "random_state": ["random_state", np.random.Generator],
        "n_jobs": N_JOBS,
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        vector_size: int = 100,
        *,
        window: int = 5,
        min_count: int = 5,
        negative: int = 5,
        ns_exponent: float = 0.75,
        sample: float = 1e-3,
        epochs: int = 5,
        alpha: float = 0.025,
        min_alpha: float = 0.0001,
        lowercase: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._set_parameters(locals())

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn vectors from an iterable of texts or token lists. Vectors that were loaded stay as they are."""
        if self._is_loaded():
            return self._refuse_training_settings()
        with Corpus() as corpus:
            corpus.read(_documents(X), self.lowercase)
            words, counts, row_of = corpus.vocabulary(self.min_count)
            if not words:
                raise ValueError(f"No word occurs min_count={self.min_count} times, so the vocabulary is empty.")
            if corpus.longest_document < 2:
                raise ValueError("No document has two tokens. Pass texts or token lists, not one list of tokens.")
            require_memory(12 * len(words) * self.vector_size, "Training", "Raise min_count or lower vector_size.")
            model = SkipGram(
                corpus,
                counts,
                row_of,
                size=self.vector_size,
                window=int(self.window),
                negative=int(self.negative),
                exponent=self.ns_exponent,
                sample=self.sample,
                seed=draw_seed(self.random_state),
            )
            vocabulary = dict(zip(words, itertools.count()))

            def fitted() -> dict[str, Any]:
                return {"vocabulary_": vocabulary, "vectors_": model.vectors.copy(), "counts_": counts}

            rates = np.linspace(self.alpha, self.min_alpha, self.epochs + 1)
            with progress(self, self.epochs, fitted=fitted, X=X, y=y) as epochs:
                for epoch in epochs:
                    model.run_epoch(rates[epoch], rates[epoch + 1], thread_count(self.n_jobs))
        if not np.isfinite(model.vectors).all():
            raise ValueError(f"Training diverged. Lower alpha={self.alpha}.")
        self._drop_cached()
        self.__dict__.update(fitted())
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit`, then `transform`. An iterator is gathered into a list first, since it is needed twice."""
        documents = list(X) if isinstance(X, Iterator) else X
        return self.fit(documents).transform(documents)

    def transform(self, X: Any) -> Array:
        """Return each document's mean vector, as float32. Unknown words are left out; if all are, it is zero."""
        vectors, table = self._checked_vectors(), self._word_table()

        def average(batch: Pieces, worker: int) -> Array:
            tokens, bounds = batch
            rows = table.find(tokens)
            if self.lowercase and len(unknown := np.flatnonzero(rows < 0)):
                rows[unknown] = table.find(pack([token.lower() for token in unpack(tokens.take(unknown))]))
            return mean_vectors(vectors, rows, bounds)

        parts = run_stream(average, token_batches(_documents(X), lowercase=False), thread_count(self.n_jobs))
        return np.concatenate([vectors[:0], *parts])

    def most_similar(
        self, positive: str | Sequence[str], negative: str | Sequence[str] | None = None, topn: int = 10
    ) -> list[tuple[str, float]]:
        """Return the `topn` other words nearest by cosine, with their cosines.

        The query is the sum of the unit vectors of the `positive` words, less those of the `negative` words.
        """
        vectors = self._checked_vectors()
        check_scalar(topn, "topn", Integral, min_val=1)
        negative = () if negative is None else negative
        added, taken = ([given] if isinstance(given, str) else list(given) for given in (positive, negative))
        rows = self._rows(added + taken)
        if not len(rows):
            raise ValueError("Give at least one word.")
        if rows.min() < 0:
            raise KeyError(f"{(added + taken)[rows.argmin()]!r} is not in the vocabulary.")
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        norms[norms == 0] = 1
        query = np.repeat(np.array([1, -1], np.float32), [len(added), len(taken)]) @ (vectors[rows] / norms[rows, None])
        cosines = vectors @ query / norms / (np.linalg.norm(query) or 1)
        cosines[rows] = -np.inf
        cut = max(len(cosines) - topn, 0)
        best = np.flatnonzero((cosines >= np.partition(cosines, cut)[cut]) & (cosines > -np.inf))
        best = best[np.argsort(-cosines[best], kind="stable")[:topn]]
        return list(zip(unpack(self._word_table().terms().take(best)), cosines[best].tolist(), strict=True))

    def save_word2vec_format(self, path: Any, *, binary: bool = False) -> None:
        """Write the vectors in word2vec's text or binary format, as UTF-8; compressed if the name ends in `.gz`."""
        vectors = self._checked_vectors()
        write_vectors(path, terms_by_column(self.vocabulary_).tolist(), vectors, binary)

    @classmethod
    def load_word2vec_format(
        cls, path: Any, *, binary: bool = False, encoding: str = "utf-8", limit: int | None = None
    ) -> Self:
        """Read vectors in word2vec's text or binary format; with `limit`, only that many words.

        The vectors are fixed: `fit` and `clone` keep them, so the model can go into pipelines and searches.
        `lowercase` is on if no word has a capital.
        """
        if limit is not None:
            check_scalar(limit, "limit", Integral, min_val=1)
        vocabulary, vectors = read_vectors(path, binary, encoding, limit)
        model = cls(vectors.shape[1], lowercase=all(word == word.lower() for word in vocabulary))
        model.__dict__.update(vocabulary_=vocabulary, vectors_=vectors, counts_=None)
        return model

    def _is_loaded(self) -> bool:
        return getattr(self, "counts_", ()) is None

    def _refuse_training_settings(self) -> Self:
        for name, default in Word2Vec(self._n_features_out).get_params().items():
            if name not in _USED_AFTER_TRAINING and getattr(self, name) != default:
                raise ValueError(f"These vectors were loaded, so {name} has no effect. Train a new Word2Vec instead.")
        return self

    def _checked_vectors(self) -> Array:
        check_is_fitted(self)
        vectors = np.ascontiguousarray(self.vectors_, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(self.vocabulary_):
            raise ValueError(f"vectors_ has shape {vectors.shape}, but vocabulary_ has {len(self.vocabulary_)} words.")
        return vectors

    def _rows(self, tokens: Sequence[str]) -> Array:
        """Each token's row of the vectors, or -1."""
        rows = np.fromiter(map(self.vocabulary_.get, tokens, itertools.repeat(-1)), np.int32, len(tokens))
        if self.lowercase:
            unknown = np.flatnonzero(rows < 0)
            rows[unknown] = [self.vocabulary_.get(str.lower(tokens[i]), -1) for i in unknown.tolist()]
        return rows

    def _word_table(self) -> TermTable:
        if (table := self._table()) is None:
            raise ValueError("The words of vocabulary_ must be strings.")
        return table

    @property
    def _n_features_out(self) -> int:
        return self.vectors_.shape[1]

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self) if self._is_loaded() else super().__sklearn_clone__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        tags.non_deterministic = self.n_jobs != 1
        return tags
