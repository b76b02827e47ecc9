"""Naive Bayes for counts and for binary features."""

import abc
import warnings
from typing import Any

import numpy as np

from skmlx._base.estimator import N_JOBS, NON_NEGATIVE
from skmlx._base.inputs import FLOATS, check_features
from skmlx._base.ranges import finite_result
from skmlx._engines.bayes.counts import class_counts, linear_posterior
from skmlx._engines.bayes.posterior import Posterior
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import total
from skmlx._runtime.threads import thread_count
from skmlx.naive_bayes._base import BaseNB

_LEAST_ALPHA = 1e-10

_SHARED_DOC = """
    alpha : float or array of shape (n_features,), default=1.0
        The pseudo-count added to each count.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether to learn the probabilities of the classes, or to take them as equal.
    class_prior : array of shape (n_classes,), default=None
        Fixed probabilities of the classes, which override `fit_prior`.
    n_jobs : int, default=None
        Threads. None means every core.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : arrays of shape (n_classes,)
        The labels, the training weight of each, and the log of its probability.
    feature_count_, feature_log_prob_ : arrays of shape (n_classes, n_features)
        The weighted counts, and log P(feature | class) after smoothing.
    n_features_in_, feature_names_in_
        The width of X, and its column names if it had any.
    """


class BaseDiscreteNB(BaseNB):
    _parameter_constraints: dict[str, Any] = {
        "alpha": [NON_NEGATIVE, "array-like"],
        "force_alpha": ["boolean"],
        "fit_prior": ["boolean"],
        "class_prior": ["array-like", None],
        "n_jobs": N_JOBS,
    }
    class_count_: Array
    feature_count_: Array

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.poor_score = True
        return tags

    @abc.abstractmethod
    def _totals(self, smoothed: Array, alpha: Array) -> Array:
        """What the smoothed counts are fractions of."""

    @abc.abstractmethod
    def _write_coefficients(self, out: Array) -> None:
        """Fill `out` (n_features + 1, n_classes) so that log P(row | class) = [counts, 1] @ out."""

    def _counts(self, values: Array) -> Array:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            self._require_finite(values)
        return values

    def _training_counts(self, values: Array) -> Array:
        return self._counts(values)

    def _check_rows(self, X: Any, *, reset: bool) -> Any:
        return check_features(self, X, reset=reset, accept_sparse=("csr",), dtypes=(*FLOATS, np.int64), finite=False)

    def _smoothing(self) -> Array:
        alpha = np.asarray(self.alpha, np.float64)
        if alpha.ndim and alpha.shape != (self.n_features_in_,):
            raise ValueError(
                "When alpha is an array, it should contains `n_features`. "
                f"Got {alpha.size} elements instead of {self.n_features_in_}."
            )
        if not alpha.min() >= 0:
            raise ValueError("All values in alpha must be greater than 0.")
        if self.force_alpha or alpha.min() >= _LEAST_ALPHA:
            return alpha
        warnings.warn(
            f"alpha too small will result in numeric errors, setting alpha = {_LEAST_ALPHA:.1e}. "
            "Use `force_alpha=True` to keep alpha unchanged.",
            stacklevel=2,
        )
        return np.maximum(alpha, _LEAST_ALPHA)

    def _learn(self, X: Any, labels: Array, weights: Array, *, reset: bool) -> None:
        n_classes, n_threads, to_counts = len(self.classes_), thread_count(self.n_jobs), self._training_counts

        def tally(X: Any, labels: Array, weights: Array) -> tuple[Array, Array]:
            mass = np.bincount(labels, weights if len(weights) else None, n_classes).astype(np.float64)
            return mass, class_counts(X, to_counts, labels, weights, n_classes, n_threads)

        mass, counts = total(tally, X, labels, weights)
        self._adopt(*((mass, counts) if reset else (self.class_count_ + mass, self.feature_count_ + counts)))

    def _adopt(self, mass: Array, counts: Array) -> None:
        """Become the model of rows that have this weight and these counts in each class."""
        self.class_count_, self.feature_count_, alpha = mass, counts, self._smoothing()
        priors = mass / mass.sum() if self.fit_prior else np.full(len(mass), 1 / len(mass))
        smoothed = counts + alpha
        totals = finite_result(self, self._totals(smoothed, alpha))
        smoothed /= np.where(totals > 0, totals, 1)
        with np.errstate(divide="ignore"):
            self.feature_log_prob_ = np.asfortranarray(np.log(smoothed, out=smoothed))  # as prediction reads it
            self.class_log_prior_ = np.log(priors if self.class_prior is None else self._check_priors(self.class_prior))

    def _posterior(self, X: Any, *, up_to_a_constant: bool) -> Posterior:
        coef = np.empty((X.shape[1] + 1, len(self.classes_)))
        self._write_coefficients(coef)
        coef[-1] += self.class_log_prior_
        return linear_posterior(X, self._counts, coef, thread_count(self.n_jobs))


class MultinomialNB(BaseDiscreteNB):
    __doc__ = f"""Naive Bayes for counts, such as those of words: each class draws its tokens from one distribution.

    Parameters
    ----------{_SHARED_DOC}"""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _training_counts(self, values: Array) -> Array:
        if self._counts(values).min(initial=0) < 0:
            raise ValueError("Negative values in data passed to MultinomialNB (input X).")
        return values

    def _totals(self, smoothed: Array, alpha: Array) -> Array:
        return smoothed.sum(axis=1, keepdims=True)

    def _write_coefficients(self, out: Array) -> None:
        # Finite, so that a token which a class rules out (alpha=0) costs nothing in rows that lack it.
        np.maximum(self.feature_log_prob_.T, -1e200, out=out[:-1])
        out[-1] = 0


class BernoulliNB(BaseDiscreteNB):
    __doc__ = f"""Naive Bayes for features that are present or absent, where absence is evidence too.

    Parameters
    ----------
    binarize : float or None, default=0.0
        A feature is present if it exceeds this. None says that X already holds zeros and ones.{_SHARED_DOC}"""

    _parameter_constraints = BaseDiscreteNB._parameter_constraints | {"binarize": [NON_NEGATIVE, None]}

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _counts(self, values: Array) -> Array:
        values = super()._counts(values)
        return values if self.binarize is None else (values > self.binarize).view(np.uint8)

    def _totals(self, smoothed: Array, alpha: Array) -> Array:
        totals = self.class_count_[:, None] + 2 * alpha
        if self.binarize is None and ((smoothed < 0) | (smoothed > totals * (1 + 1e-6))).any():
            raise ValueError("binarize=None needs X to hold zeros and ones: a probability falls outside [0, 1].")
        return totals

    def _write_coefficients(self, out: Array) -> None:
        # Both are kept finite, or a feature that a class always or never has (alpha=0) would give NaN.
        tiny = np.finfo(float).tiny
        present, absent = np.maximum(self.feature_log_prob_, np.log(tiny)), np.exp(self.feature_log_prob_)
        np.log(np.maximum(np.subtract(1, absent, out=absent), tiny, out=absent), out=absent)
        np.subtract(present.T, absent.T, out=out[:-1])
        out[-1] = np.einsum("kj->k", absent)
