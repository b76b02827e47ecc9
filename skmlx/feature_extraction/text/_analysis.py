"""From a document to its terms: the steps that users can call or replace, and their compiled equivalents."""

import functools
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from skmlx._base.estimator import Estimator
from skmlx._base.frames import is_frame
from skmlx._engines.text import cutting
from skmlx._engines.text.characters import combining_marks, word_roles
from skmlx._engines.text.cutting import Cutter
from skmlx._engines.text.patterns import pattern_cutter
from skmlx._engines.text.spans import pack
from skmlx._engines.text.table import TermTable

WORD_PATTERN = r"(?u)\b\w\w+\b"
_BLANKS = re.compile(r"\s{2,}")


def as_documents(corpus: Any) -> Any:
    """The corpus as something quick to iterate over, whose items are its documents."""
    if isinstance(corpus, str | bytes):
        raise ValueError("Iterable over raw text documents expected, string object received.")
    if isinstance(corpus, list):
        return corpus
    if hasattr(type(corpus), "to_list"):
        return corpus.to_list()
    if is_frame(corpus):  # iterating would give the columns or their names
        frame = nw.from_native(corpus, eager_only=True)
        if len(frame.columns) != 1:
            raise ValueError(f"Expected one column of documents, and got a frame with the columns {frame.columns}.")
        return frame.get_column(frame.columns[0]).to_list()
    return corpus.tolist() if isinstance(corpus, np.ndarray) and corpus.ndim == 1 else corpus


def _require_text(document: Any) -> str:
    if not isinstance(document, str):
        raise ValueError(f"{document!r:.80} is an invalid document, expected byte or unicode string.")
    return document


def _in_turn(steps: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for step in steps:
        value = step(value)
    return value


@functools.cache
def _accents() -> dict[int, None]:
    return dict.fromkeys(map(ord, filter(unicodedata.combining, combining_marks())))


def _without_accents(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKD", text).translate(_accents())


def _as_ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


@functools.cache
def _words_with_marks() -> re.Pattern[str]:
    # The look-ahead spares ASCII the search through the marks.
    return re.compile(rf"\w(?:\w+|(?=[^\0-\x7f])[{combining_marks()}])+")


def _word_ngrams(sizes: tuple[int, int], stop_words: frozenset[str] | None, tokens: Any) -> list[str]:
    if stop_words is not None:
        tokens = [token for token in tokens if token not in stop_words]
    if sizes[1] == 1:
        return tokens
    tokens = list(tokens)
    grams = [""] * (len(tokens) + 1) if sizes[0] == 0 else []  # an n-gram of no words fits at every position
    for size in range(max(sizes[0], 1), min(sizes[1], len(tokens)) + 1):
        grams += tokens if size == 1 else map(" ".join, zip(*(tokens[k:] for k in range(size)), strict=False))
    return grams


def _slices(sizes: tuple[int, int], text: str) -> list[str]:
    fitting = range(sizes[0], min(sizes[1], len(text)) + 1)
    return [text[start : start + size] for size in fitting for start in range(len(text) - size + 1)]


def _character_ngrams(sizes: tuple[int, int], text: str) -> list[str]:
    return _slices(sizes, _BLANKS.sub(" ", text))


def _padded_word_ngrams(sizes: tuple[int, int], text: str) -> list[str]:
    return [gram for word in text.split() for gram in _slices(sizes, f" {word} ") or [f" {word} "]]


@functools.lru_cache(8)
def _stop_table(stop_words: frozenset[Any]) -> TermTable:
    return TermTable.of(pack([word for word in stop_words if isinstance(word, str)]))


class BaseAnalyzer(Estimator):
    """The part of a vectoriser that reads documents. Subclasses may override any public method."""

    input: str
    encoding: str
    decode_error: str
    strip_accents: Any
    lowercase: bool
    preprocessor: Any
    tokenizer: Any
    stop_words: Any
    token_pattern: Any
    ngram_range: Any
    analyzer: Any

    def decode(self, doc: Any) -> Any:
        """Read a document from where `input` says, and decode it if it is bytes."""
        if self.input == "filename":
            with open(doc, "rb") as file:
                doc = file.read()
        elif self.input == "file":
            doc = doc.read()
        if doc is np.nan:
            raise ValueError("np.nan is an invalid document, expected byte or unicode string.")
        return doc.decode(self.encoding, self.decode_error) if isinstance(doc, bytes) else doc

    def build_preprocessor(self) -> Callable[[Any], Any]:
        """Return the function that lowers the case of a text and strips its accents."""
        if self.preprocessor is not None:
            return self.preprocessor
        steps: list[Any] = [str.lower] if self.lowercase else []
        if self.strip_accents:
            named = {"unicode": _without_accents, "ascii": _as_ascii}
            if not callable(self.strip_accents) and self.strip_accents not in named:
                raise ValueError(f"strip_accents={self.strip_accents!r} is not 'unicode', 'ascii' or a function.")
            steps.append(self.strip_accents if callable(self.strip_accents) else named[self.strip_accents])
        return steps[0] if len(steps) == 1 else functools.partial(_in_turn, steps)

    def build_tokenizer(self) -> Callable[[Any], Any]:
        """Return the function that splits a text into tokens."""
        if self.tokenizer is not None:
            return self.tokenizer
        return self._pattern().findall

    def _pattern(self) -> re.Pattern[str]:
        if self.token_pattern is None:
            raise ValueError("With token_pattern=None, a tokenizer is needed to find the words.")
        pattern = _words_with_marks() if self.token_pattern == WORD_PATTERN else re.compile(self.token_pattern)
        if pattern.groups > 1:
            raise ValueError("More than 1 capturing group in token pattern: it is unclear which is the token.")
        return pattern

    def get_stop_words(self) -> frozenset[str] | None:
        """Return the set of stop words, or None."""
        if not isinstance(self.stop_words, str):
            return None if self.stop_words is None else frozenset(self.stop_words)
        if self.stop_words != "english":
            raise ValueError(f"The only built-in list of stop words is 'english', not {self.stop_words!r}.")
        return ENGLISH_STOP_WORDS

    def build_analyzer(self) -> Callable[[Any], Any]:
        """Return the function that takes a document all the way to its list of terms."""
        steps: list[Any] = [self.decode]
        if callable(self.analyzer):
            return functools.partial(_in_turn, [*steps, self.analyzer])
        if (
            self.preprocessor is None
            and (self.lowercase or self.strip_accents)
            and self._inherits("build_preprocessor")
        ):
            steps.append(_require_text)
        steps.append(self.build_preprocessor())
        if self.analyzer == "word":
            steps += self.build_tokenizer(), functools.partial(_word_ngrams, self.ngram_range, self.get_stop_words())
        elif self.analyzer in ("char", "char_wb"):
            ngrams = _character_ngrams if self.analyzer == "char" else _padded_word_ngrams
            steps.append(functools.partial(ngrams, self.ngram_range))
        else:
            raise ValueError(f"analyzer={self.analyzer!r} is not 'word', 'char', 'char_wb' or a function.")
        return functools.partial(_in_turn, steps)

    def _inherits(self, method: str) -> bool:
        return getattr(getattr(self, method), "__func__", None) is getattr(BaseAnalyzer, method)

    def _cutter(self) -> Cutter | None:
        """The compiled equivalent of the steps after preprocessing, if there is one."""
        if callable(self.analyzer) or not self._inherits("build_analyzer") or self.ngram_range[0] < 1:
            return None
        sizes = int(self.ngram_range[0]), int(self.ngram_range[1])
        if self.analyzer in ("char", "char_wb"):
            ngrams = cutting.character_ngrams if self.analyzer == "char" else cutting.padded_word_ngrams
            return functools.partial(ngrams, sizes=sizes)
        if self.analyzer != "word" or self.tokenizer is not None or not self._inherits("build_tokenizer"):
            return None
        if self.token_pattern == WORD_PATTERN:
            split: Cutter = functools.partial(cutting.words, roles=word_roles(), min_length=2)
        else:
            split = pattern_cutter(self._pattern())
        stop_table = _stop_table(frozenset(stop_words)) if (stop_words := self.get_stop_words()) else None
        return functools.partial(cutting.word_ngrams, sizes=sizes, split=split, stop_words=stop_table)

    def _texts(self, corpus: Any) -> Iterable[str]:
        """The preprocessed documents, for a cutter."""
        documents, preprocess = as_documents(corpus), self.build_preprocessor()
        if self.input != "content" or not self._inherits("decode"):
            documents = map(self.decode, documents)
        else:
            documents = (doc if type(doc) is str else self.decode(doc) for doc in documents)
        if self.preprocessor is not None or not self._inherits("build_preprocessor"):  # these may take anything
            return map(_require_text, map(preprocess, documents))
        return (preprocess(doc if type(doc) is str else _require_text(doc)) for doc in documents)

    def _term_lists(self, corpus: Any) -> Iterable[list[Any]]:
        return map(list, map(self.build_analyzer(), as_documents(corpus)))

    def _check_analysis(self) -> None:
        if len(self.ngram_range) != 2 or not all(
            isinstance(size, Integral) and int(size) >= 0 for size in self.ngram_range
        ):
            raise ValueError(f"ngram_range must be two whole numbers, not {self.ngram_range}.")
        if self.ngram_range[0] > self.ngram_range[1]:
            raise ValueError(
                f"Invalid value for ngram_range={self.ngram_range} lower boundary larger than the upper boundary."
            )
        no_words = self.analyzer != "word" and "'analyzer' != 'word'"
        custom = callable(self.analyzer) and "'analyzer' is callable"
        overruled = [
            ("token_pattern", self.token_pattern, self.tokenizer is not None and "'tokenizer' is not None"),
            ("token_pattern", self.token_pattern not in (None, WORD_PATTERN), no_words),
            ("tokenizer", self.tokenizer, no_words),
            ("stop_words", self.stop_words, no_words),
            ("preprocessor", self.preprocessor, custom),
            ("ngram_range", self.ngram_range != (1, 1), custom),
        ]
        for name, given, reason in overruled:
            if given and reason:
                warnings.warn(f"The parameter {name!r} will not be used since {reason}", stacklevel=4)
        if self.analyzer == "word" and (stop_words := self.get_stop_words()):
            self._warn_if_unreachable(stop_words)

    def _warn_if_unreachable(self, stop_words: frozenset[str]) -> None:
        preprocess, tokenize = self.build_preprocessor(), self.build_tokenizer()
        try:
            strays = {token for word in stop_words for token in tokenize(preprocess(word))}.difference(stop_words)
        except Exception:  # users' steps may expect records rather than text
            return
        if strays:
            warnings.warn(
                "Your stop_words may be inconsistent with your preprocessing. "
                f"Tokenizing the stop words generated tokens {sorted(strays)} not in stop_words.",
                stacklevel=5,
            )
