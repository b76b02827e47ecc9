"""`TfidfTransformer` and `TfidfVectorizer`."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skmlx._base.estimator import N_JOBS, NON_NEGATIVE, Estimator, all_or_nothing
from skmlx._base.inputs import FLOATS, check_features, check_matrix
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._base.sparse_output import csr_from, csr_type
from skmlx._engines.text.weighting import compress, document_frequencies, weigh
from skmlx._runtime.jit import Array
from skmlx._runtime.threads import thread_count
from skmlx.feature_extraction.text._analysis import WORD_PATTERN
from skmlx.feature_extraction.text._count import CountVectorizer


def _refuse_unseen_terms(X: Any, idf: Array) -> None:
    if len(unseen := X.indices[np.isinf(idf[X.indices]) & (X.data != 0)]):
        raise ValueError(
            f"No training document had the term of column {unseen[0]}, so its idf is infinity and the row has no "
            "norm. Pass smooth_idf=True."
        )


class TfidfTransformer(OneToOneFeatureMixin, TransformerMixin, Estimator, auto_wrap_output_keys=None):
    """Weigh a matrix of counts by term frequency times inverse document frequency.

    With N documents, of which df have the term, its idf is `log((N + s) / (df + s)) + idf_offset`, where s is 1
    with `smooth_idf` and otherwise 0. The textbook's `count / length * log(N / df)` is
    `relative_tf=True, idf_offset=0, smooth_idf=False, norm=None`.

    Parameters
    ----------
    norm : {"l1", "l2"} or None, default="l2"
        Scale each row to length 1 in this norm.
    use_idf : bool, default=True
        Multiply by the idf.
    smooth_idf : bool, default=True
        Count one more document, which has every term.
    sublinear_tf : bool, default=False
        Use `1 + log(count)` for a count.
    relative_tf : bool, default=False
        Divide by the document's length, which is the sum of its row of counts. Any `norm` cancels that, so
        pass `norm=None` too.
    idf_offset : float, default=1.0
        Added to the logarithm. At 0, a term that every document has weighs nothing, and with
        `smooth_idf=False` the idf is the plain `log(N / df)`.
    n_jobs : int or None, default=None
        Threads; None uses every core.

    Attributes
    ----------
    idf_ : ndarray of shape (n_features,)
        Each term's idf; only with `use_idf`.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X had column names.
    """

    _parameter_constraints: dict[str, Any] = {
        "norm": [StrOptions({"l1", "l2"}), None],
        "use_idf": ["boolean"],
        "smooth_idf": ["boolean"],
        "sublinear_tf": ["boolean"],
        "relative_tf": ["boolean"],
        "idf_offset": [NON_NEGATIVE],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
        relative_tf: bool = False,
        idf_offset: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @all_or_nothing
    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the idf from a dense or sparse matrix of counts."""
        dtypes = (*FLOATS, np.int64, np.int32)
        return self._learn(check_features(self, X, reset=True, accept_sparse=("csr",), dtypes=dtypes))

    def transform(self, X: Any, copy: bool = True) -> Any:
        """Return the weights as a CSR matrix. Without `copy`, a CSR matrix of floats may be overwritten."""
        if hasattr(self, "idf_") and not hasattr(self, "n_features_in_"):  # weights that were saved elsewhere
            counts = check_matrix(X, self, accept_sparse=("csr",))
        else:
            counts = check_features(self, X, reset=False, accept_sparse=("csr",))
        if self.sublinear_tf and counts.min() < 0:
            raise ValueError("X has a negative count, which has no logarithm. Set sublinear_tf=False.")
        values = counts.data if sparse.issparse(counts) else counts
        if max(values.max(initial=0), -values.min(initial=0)) > (1e35 if values.itemsize == 4 else 1e150):
            raise ValueError(f"X has counts so large that their weights overflow {values.dtype}. Rescale X.")
        if not sparse.issparse(counts):
            return self._weigh(csr_from(*compress(counts), counts.shape[1]), self.n_jobs)
        if copy or not counts.data.flags.writeable:
            return self._weigh(csr_type()(counts, copy=True), self.n_jobs)
        counts = self._weigh(csr_type()(counts), self.n_jobs)
        return X if type(X) is type(counts) and np.may_share_memory(X.data, counts.data) else counts

    def _learn(self, X: Any) -> Self:
        if self.relative_tf and self.norm:
            message = f"relative_tf=True has no effect, since norm={self.norm!r} rescales each row. Pass norm=None."
            warnings.warn(message, stacklevel=5)
        self.n_features_in_ = X.shape[1]
        self._forget("idf_")
        if self.use_idf:
            idf = np.log((X.shape[0] + self.smooth_idf) / (document_frequencies(X) + self.smooth_idf)) + self.idf_offset
            self.idf_ = idf.astype(X.dtype if X.dtype in FLOATS else np.float64)
        return self

    def _weigh(self, X: Any, n_jobs: int | None) -> Any:
        idf = getattr(self, "idf_", None)
        if idf is not None and np.shape(idf) != X.shape[1:]:
            raise ValueError(f"X has {X.shape[1]} features, but idf_ has shape {np.shape(idf)}.")
        if idf is not None and self.norm and not self.smooth_idf:
            _refuse_unseen_terms(X, np.asarray(idf))
        weigh(X, idf, self.sublinear_tf, self.relative_tf, self.norm, thread_count(n_jobs))
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class TfidfVectorizer(CountVectorizer):
    """Turn documents into a sparse matrix of tf-idf weights: `CountVectorizer`, then `TfidfTransformer`.

    Parameters
    ----------
    input, encoding, decode_error, strip_accents, lowercase, preprocessor, tokenizer, analyzer, stop_words
        How documents are read and cut into terms; see `CountVectorizer`.
    token_pattern, ngram_range, max_df, min_df, max_features, vocabulary, binary, n_jobs
        Which terms are counted, and how; see `CountVectorizer`.
    dtype : {np.float64, np.float32}, default=np.float64
        The type of the weights.
    norm, use_idf, smooth_idf, sublinear_tf, relative_tf, idf_offset
        How counts become weights; see `TfidfTransformer`.

    Attributes
    ----------
    vocabulary_ : dict
        Each term's column.
    fixed_vocabulary_ : bool
        Whether `vocabulary` was given.
    idf_ : ndarray of shape (n_features,)
        Each term's idf; only with `use_idf`.
    """

    _parameter_constraints = CountVectorizer._parameter_constraints | TfidfTransformer._parameter_constraints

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
        analyzer: Any = "word",
        stop_words: Any = None,
        token_pattern: str | None = WORD_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Any = None,
        binary: bool = False,
        dtype: Any = np.float64,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
        relative_tf: bool = False,
        idf_offset: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    @property
    def idf_(self) -> Array:
        return self._fitted_transformer().idf_

    @idf_.setter
    def idf_(self, idf: Array) -> None:
        if not self.use_idf:
            raise ValueError("idf_ cannot be set when use_idf=False.")
        if self.vocabulary is not None:
            self._adopt_vocabulary()
        if hasattr(self, "vocabulary_") and len(idf) != len(self.vocabulary_):
            raise ValueError(f"idf_ has {len(idf)} weights, but the vocabulary has {len(self.vocabulary_)} terms.")
        self._tfidf = self._new_transformer()
        self._tfidf.idf_ = idf

    def fit(self, raw_documents: Any, y: Any = None) -> Self:
        """Learn the vocabulary and the idf from an iterable of documents."""
        self._learn(raw_documents)
        return self

    def fit_transform(self, raw_documents: Any, y: Any = None) -> Any:
        """Learn the vocabulary and the idf, and return the documents' weights, in one pass over them."""
        counts = self._learn(raw_documents)
        return self._tfidf._weigh(counts, self.n_jobs)

    def transform(self, raw_documents: Any) -> Any:
        """Return the weights as a CSR matrix, with a row for each document."""
        return self._fitted_transformer()._weigh(super().transform(raw_documents), self.n_jobs)

    def _learn(self, documents: Any) -> Any:
        if self._count_type() != self.dtype:
            warnings.warn(f"A float64 or float32 'dtype' should be used. {self.dtype} becomes float64.", stacklevel=3)
        counts = super().fit_transform(documents)
        self._tfidf = self._new_transformer()._learn(counts)
        return counts

    def _count_type(self) -> np.dtype[Any]:
        return np.dtype(self.dtype if np.dtype(self.dtype) in FLOATS else np.float64)

    def _new_transformer(self) -> TfidfTransformer:
        return TfidfTransformer(**{name: getattr(self, name) for name in TfidfTransformer._parameter_constraints})

    def _fitted_transformer(self) -> TfidfTransformer:
        if not hasattr(self, "_tfidf"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")
        return self._tfidf
