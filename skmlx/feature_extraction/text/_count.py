"""`CountVectorizer`."""

import itertools
import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, metadata_routing

from skmlx._base.estimator import COUNT, N_JOBS
from skmlx._base.inputs import check_matrix
from skmlx._base.sklearn_private import HasMethods, Interval, RealNotInt, StrOptions, fit_context
from skmlx._base.sparse_output import csr_from
from skmlx._engines.text import counting
from skmlx._engines.text.rows import CountRows
from skmlx._engines.text.spans import Spans, unpack
from skmlx._engines.text.table import TermTable
from skmlx._engines.text.weighting import document_frequencies
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.feature_extraction.text._analysis import WORD_PATTERN, BaseAnalyzer, as_documents
from skmlx.feature_extraction.text._vocabulary import VocabularyMixin, terms_by_column

_SHORT = 256  # characters
_DOCUMENT_COUNT = [Interval(RealNotInt, 0, 1, closed="both"), COUNT]


class CountVectorizer(VocabularyMixin, BaseAnalyzer):
    r"""Turn documents into a sparse matrix that counts their words or character n-grams.

    Parameters
    ----------
    input : {"content", "filename", "file"}, default="content"
        Whether each document is its text or bytes, a path, or an object with `read`.
    encoding : str, default="utf-8"
        How bytes are decoded.
    decode_error : {"strict", "ignore", "replace"}, default="strict"
        What to do with bytes that the encoding does not allow.
    strip_accents : {"ascii", "unicode"}, callable or None, default=None
        After NFKD normalisation, "unicode" drops the accents and "ascii" all that is not ASCII.
    lowercase : bool, default=True
        Lower the case first.
    preprocessor : callable or None, default=None
        Replaces `lowercase` and `strip_accents`.
    tokenizer : callable or None, default=None
        Replaces `token_pattern`.
    stop_words : "english", list or None, default=None
        Words to drop before n-grams are formed.
    token_pattern : str or None, default=r"(?u)\b\w\w+\b"
        What a word is; with a group, the part that it captures. The default takes two or more word characters,
        and keeps combining marks in their word.
    ngram_range : (int, int), default=(1, 1)
        The fewest and the most words or characters in a term.
    analyzer : {"word", "char", "char_wb"} or callable, default="word"
        What terms are made of. "char_wb" stays within words, each padded with a space on either side. A
        function takes a decoded document and gives its terms.
    max_df, min_df : int or float, default=1.0 and 1
        Keep the terms that occur in at most and at least this many documents; a float is a share of them.
    max_features : int or None, default=None
        Keep only this many of the commonest terms.
    vocabulary : mapping, iterable or None, default=None
        The terms to count, or a map from each to its column. Nothing is then learnt or pruned.
    binary : bool, default=False
        Count a term once however often a document has it.
    dtype : dtype, default=np.int64
        The type of the counts.
    n_jobs : int or None, default=None
        Threads; None uses every core. Your own functions always run on the calling thread.

    Attributes
    ----------
    vocabulary_ : dict
        Each term's column.
    fixed_vocabulary_ : bool
        Whether `vocabulary` was given.
    """

    __metadata_request__fit = {"raw_documents": metadata_routing.UNUSED}
    __metadata_request__transform = {"raw_documents": metadata_routing.UNUSED}

    _parameter_constraints: dict[str, Any] = {
        "input": [StrOptions({"content", "filename", "file"})],
        "encoding": [str],
        "decode_error": [StrOptions({"strict", "ignore", "replace"})],
        "strip_accents": [StrOptions({"ascii", "unicode"}), callable, None],
        "lowercase": ["boolean"],
        "preprocessor": [callable, None],
        "tokenizer": [callable, None],
        "stop_words": [StrOptions({"english"}), list, None],
        "token_pattern": [str, None],
        "ngram_range": [tuple],
        "analyzer": [StrOptions({"word", "char", "char_wb"}), callable],
        "max_df": _DOCUMENT_COUNT,
        "min_df": _DOCUMENT_COUNT,
        "max_features": [COUNT, None],
        "vocabulary": [Mapping, HasMethods("__iter__"), None],
        "binary": ["boolean"],
        "dtype": "no_validation",
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: Any = None,
        lowercase: bool = True,
        preprocessor: Any = None,
        tokenizer: Any = None,
        stop_words: Any = None,
        token_pattern: str | None = WORD_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: Any = "word",
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Any = None,
        binary: bool = False,
        dtype: Any = np.int64,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Learn the vocabulary from an iterable of documents."""
        self.fit_transform(raw_documents)
        return self

    @fit_context(prefer_skip_nested_validation=True)
    def fit_transform(self, raw_documents: Any, y: Any = None) -> Any:
        """Learn the vocabulary and return the documents' counts, in one pass over them."""
        self._check_analysis()
        if self.vocabulary is not None:
            self._adopt_vocabulary()
            if self.lowercase and any(isinstance(term, str) and term != term.lower() for term in self.vocabulary_):
                warnings.warn(
                    "Upper case characters found in vocabulary while 'lowercase' is True. "
                    "These entries will not be matched with any documents",
                    stacklevel=3,
                )
            return self._count_known(raw_documents)

        terms: Any
        if cut := self._cutter():
            parts, terms = counting.count_all(self._texts(raw_documents), cut, thread_count(self.n_jobs))
        else:
            parts, terms = counting.count_all_objects(self._term_lists(raw_documents), thread_count(self.n_jobs))
        n_terms = len(terms.starts if isinstance(terms, Spans) else terms)
        if not n_terms:
            raise ValueError("The documents give an empty vocabulary: they hold no terms, or only stop words.")
        X = self._matrix(parts, n_terms)
        if len(kept := self._columns_to_keep(X)) < n_terms:
            X, terms = X[:, kept], terms.take(kept)
        self.vocabulary_ = dict(zip(unpack(terms) if cut else terms, itertools.count()))
        self.fixed_vocabulary_ = False
        self._remember_table(TermTable.of(terms) if cut else None)
        return X

    def transform(self, raw_documents: Any) -> Any:
        """Return the counts of the known terms as a CSR matrix, with a row for each document."""
        self._require_vocabulary()
        return self._count_known(raw_documents)

    def inverse_transform(self, X: Any) -> list[Array]:
        """Return the terms that each row of X holds."""
        terms = self.get_feature_names_out()
        X = sparse.csr_array(check_matrix(X, self, accept_sparse=("csr",)) != 0)
        if X.shape[1] != len(terms):
            raise ValueError(f"X has {X.shape[1]} columns, but the vocabulary has {len(terms)} terms.")
        return np.split(np.array(terms.tolist())[X.indices], X.indptr[1:-1])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the term of each column. Documents have no input features, so the argument is for pipelines."""
        self._require_vocabulary()
        return terms_by_column(self.vocabulary_)

    def _require_vocabulary(self) -> None:
        if not hasattr(self, "vocabulary_"):
            if self.vocabulary is None:
                raise NotFittedError("Vocabulary not fitted or provided")
            self._adopt_vocabulary()
        if not self.vocabulary_:
            raise ValueError("Vocabulary is empty")

    def _adopt_vocabulary(self) -> None:
        if isinstance(self.vocabulary, Mapping):
            vocabulary = dict(self.vocabulary)
            terms_by_column(vocabulary)
        else:
            terms = sorted(self.vocabulary) if isinstance(self.vocabulary, set | frozenset) else list(self.vocabulary)
            vocabulary = dict(zip(terms, itertools.count()))
            if len(vocabulary) < len(terms):
                repeated = next(term for column, term in enumerate(terms) if vocabulary[term] != column)
                raise ValueError(f"Duplicate term in vocabulary: {repeated!r}")
        if not vocabulary:
            raise ValueError("An empty vocabulary was given, so there is nothing to count.")
        self.vocabulary_, self.fixed_vocabulary_ = vocabulary, True

    def _count_known(self, documents: Any) -> Any:
        documents = as_documents(documents)
        if self._is_one_short_text(documents) and self._table():
            parts = [counting.count_few(self.build_analyzer()(documents[0]), self.vocabulary_)]
        elif (cut := self._cutter()) and (table := self._table()):
            parts = counting.count_known(self._texts(documents), cut, table, thread_count(self.n_jobs))
        else:
            parts = counting.count_known_objects(self._term_lists(documents), self.vocabulary_)
        return self._matrix(parts, len(self.vocabulary_))

    def _is_one_short_text(self, documents: Any) -> bool:
        is_one_text = type(documents) is list and len(documents) == 1 and type(documents[0]) is str
        return is_one_text and len(documents[0]) <= _SHORT and self.input == "content" and self.analyzer == "word"

    def _count_type(self) -> np.dtype[Any]:
        return np.dtype(self.dtype)

    def _matrix(self, parts: list[CountRows], n_terms: int) -> Any:
        dtype = self._count_type()
        columns, counts, lengths = zip(*parts, strict=True) if parts else [(np.empty(0, np.int32),)] * 3
        indices, indptr = np.concatenate(columns), np.zeros(1 + sum(map(len, lengths)), np.int64)
        np.add.accumulate(np.concatenate(lengths), out=indptr[1:])
        if self.binary:
            data = np.ones(len(indices), dtype)
        else:
            if dtype.kind in "iu" and dtype.itemsize < 4:
                most = max(part.max(initial=0) for part in counts)
                if most > np.iinfo(dtype).max:
                    raise ValueError(f"A document has a term {most} times, which dtype={dtype} cannot hold.")
            data = np.concatenate(counts, dtype=dtype, casting="unsafe")
        indptr = indptr.astype(np.int32) if len(indices) < 2**31 else indptr
        return csr_from(data, indices, indptr, n_terms)

    def _columns_to_keep(self, X: Any) -> Array:
        n_documents, n_terms = X.shape
        fewest, most = (df * (1 if isinstance(df, Integral) else n_documents) for df in (self.min_df, self.max_df))
        if most < fewest:
            raise ValueError("max_df corresponds to < documents than min_df")
        kept = np.arange(n_terms)
        if fewest > 1 or most < n_documents:
            frequencies = document_frequencies(X)
            kept = np.flatnonzero((fewest <= frequencies) & (frequencies <= most))
        if not len(kept):
            raise ValueError("After pruning, no terms remain. Widen the range from min_df to max_df.")
        if self.max_features is not None and len(kept) > self.max_features:
            # NumPy's default sort, on totals of this type, breaks ties as scikit-learn does.
            totals = np.asarray(X.sum(axis=0)).ravel()[kept]
            kept = np.sort(kept[np.argsort(-totals)[: self.max_features]])
        return kept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
