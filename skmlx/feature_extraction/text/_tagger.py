"""`WindowTagger`."""

import copy
import itertools
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skmlx._base.estimator import Estimator
from skmlx._base.memory import require_memory
from skmlx._base.sklearn_private import HasMethods, Interval, fit_context
from skmlx._engines.text.spans import bounds_of
from skmlx._runtime.jit import Array
from skmlx.feature_extraction.text._word2vec import Word2Vec, texts_or_token_lists

_FEATURES_PER_BATCH = 2**24


def _lists(sequences: Any, name: str) -> list[Any]:
    lists = list(texts_or_token_lists(sequences))
    if any(isinstance(item, str) for item in lists):
        raise ValueError(f"{name} must hold a list for each sentence, not a string. Split the sentences first.")
    return lists


def _flat_tags(sentences: list[Any], y: Any) -> list[Any]:
    tag_lists = _lists(y, "y")
    if len(tag_lists) != len(sentences):
        raise ValueError(f"X has {len(sentences)} sentences, but y has {len(tag_lists)} lists of tags.")
    for number, (tokens, tags) in enumerate(zip(sentences, tag_lists, strict=True)):
        if len(tokens) != len(tags):
            raise ValueError(f"Sentence {number} has {len(tokens)} tokens, but {len(tags)} tags.")
    if not (flat := list(itertools.chain.from_iterable(tag_lists))):
        raise ValueError("X holds no tokens.")
    if len({isinstance(tag, str) for tag in flat}) > 1:
        raise ValueError("y mixes strings with numbers or missing tags.")
    return flat


def _features(vectors: Array, rows: Array) -> Array:
    features = vectors.take(rows, axis=0)
    features[rows < 0] = 0
    return features.reshape(len(rows), -1)


class WindowTagger(MetaEstimatorMixin, Estimator):
    """Tag each token from its vector and those of its neighbours.

    X is a list of token lists, and y a list of tag lists. Unknown words, and places beyond the ends of a
    sentence, have a vector of zeros.

    Parameters
    ----------
    embeddings : Word2Vec
        If it is already trained or loaded, it is used as it is, and `clone` keeps it. Otherwise a copy is
        trained on X. To search over several that are trained, wrap each in scikit-learn's `FrozenEstimator`.
    classifier : estimator
        A copy learns the tags from the vectors of each window, laid side by side from left to right.
    window : int, default=2
        How many tokens to take on either side.

    Attributes
    ----------
    embeddings_ : Word2Vec
    classifier_ : estimator
    classes_ : ndarray
        The tags.
    """

    _parameter_constraints: dict[str, Any] = {
        "embeddings": [Word2Vec, FrozenEstimator],
        "classifier": [HasMethods(["fit", "predict"])],
        "window": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(self, embeddings: Any, classifier: Any, window: int = 2) -> None:
        self._set_parameters(locals())

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any) -> Self:
        """Learn the tags of a list of sentences."""
        sentences = _lists(X, "X")
        tags = np.array(_flat_tags(sentences, y))
        embeddings = self.embeddings.estimator if isinstance(self.embeddings, FrozenEstimator) else self.embeddings
        embeddings = copy.copy(embeddings) if self._has_vectors() else clone(embeddings).fit(sentences)
        vectors = embeddings._checked_vectors()
        size = 4 * len(tags) * (2 * self.window + 1) * vectors.shape[1]
        require_memory(size, "The matrix of windows", "Use a smaller window, shorter vectors or fewer sentences.")
        features = _features(vectors, self._windows(embeddings, sentences))
        self.embeddings_, self.classifier_ = embeddings, clone(self.classifier).fit(features, tags)
        self.classes_ = np.unique(tags)
        return self

    def predict(self, X: Any) -> list[list[Any]]:
        """Return a list of tags for each sentence."""
        sentences = _lists(X, "X")
        tags = iter(self._predict_flat(sentences))
        return [list(itertools.islice(tags, len(tokens))) for tokens in sentences]

    def score(self, X: Any, y: Any) -> float:
        """Return the share of tokens that get the right tag."""
        sentences = _lists(X, "X")
        pairs = zip(_flat_tags(sentences, y), self._predict_flat(sentences), strict=True)
        return float(np.mean([true == predicted for true, predicted in pairs]))

    def set_params(self, **params: Any) -> Self:
        """Set parameters, but not those of embeddings that are already trained: they would have no effect."""
        nested = [name for name in params if name.startswith("embeddings__")]
        if nested and hasattr(params.get("embeddings", self.embeddings), "vectors_"):
            raise ValueError(f"Cannot set {nested[0]}: the embeddings are already trained. Pass a new Word2Vec.")
        return super().set_params(**params)

    def _has_vectors(self) -> bool:
        return hasattr(self.embeddings, "vectors_")

    def _windows(self, embeddings: Word2Vec, sentences: list[Any]) -> Array:
        """For each token, the rows of the vectors in its window; -1 for a vector of zeros."""
        tokens = list(itertools.chain.from_iterable(sentences))
        if not all(issubclass(kind, str) for kind in set(map(type, tokens))):
            raise ValueError("Tokens must be strings.")
        # Lay the sentences out with a window's gap around each.
        places = np.arange(len(tokens))
        places += self.window * bounds_of(sentences).searchsorted(places, "right")
        spaced = np.full(len(tokens) + self.window * (len(sentences) + 1), -1, np.int32)
        spaced[places] = embeddings._rows(tokens)
        return spaced[places[:, None] + np.arange(-self.window, self.window + 1)]

    def _predict_flat(self, sentences: list[Any]) -> list[Any]:
        check_is_fitted(self)
        vectors, windows = self.embeddings_._checked_vectors(), self._windows(self.embeddings_, sentences)
        batch_size = 1 + _FEATURES_PER_BATCH // (windows.shape[1] * vectors.shape[1])
        tags = []
        for start in range(0, len(windows), batch_size):
            tags += np.asarray(self.classifier_.predict(_features(vectors, windows[start:][:batch_size]))).tolist()
        return tags

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self._has_vectors():
            twin.embeddings = self.embeddings
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array, tags.target_tags.required = True, False, True
        return tags
