"""What every naive Bayes classifier does with labels, batches and Bayes' rule."""

import abc
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from skmlx._base.estimator import Estimator, all_or_nothing
from skmlx._base.increments import class_numbers, declared_classes
from skmlx._base.inputs import check_target, check_weights, encode_labels
from skmlx._base.sklearn_private import fit_context
from skmlx._engines.bayes.posterior import Posterior
from skmlx._runtime.jit import Array, readonly
from skmlx._runtime.remote import each


class BaseNB(ClassifierMixin, Estimator, abc.ABC):
    _fits_remote_rows = True

    @abc.abstractmethod
    def _check_rows(self, X: Any, *, reset: bool) -> Any:
        """X, not yet scanned for NaN: the pass that reads it anyway does that."""

    @abc.abstractmethod
    def _learn(self, X: Any, labels: Array, weights: Array, *, reset: bool) -> None:
        """Take in a batch. `weights` is empty if all are one."""

    @abc.abstractmethod
    def _posterior(self, X: Any, *, up_to_a_constant: bool) -> Posterior:
        """With `up_to_a_constant`, each row's log joint may lack a term that all classes share."""

    def _probability_type(self, X: Any) -> np.dtype:
        return np.dtype(np.float64)

    def _check_priors(self, priors: Any) -> Array:
        priors = np.array(priors, np.float64)
        if priors.shape != self.classes_.shape:
            raise ValueError("Number of priors must match number of classes.")
        if not (priors >= 0).all():
            raise ValueError("Priors must be non-negative.")
        return priors

    def _take_batch(self, X: Any, y: Any, sample_weight: Any, classes: Array | None, *, reset: bool) -> Self:
        X = self._check_rows(X, reset=reset)
        y, weights = check_target(self, y, X.shape[0]), check_weights(sample_weight, X)
        self.classes_, labels = encode_labels(y) if classes is None else (classes, class_numbers(y, classes))
        self._learn(X, labels, each(readonly, np.empty(0) if weights is None else weights), reset=reset)
        return self

    @fit_context(prefer_skip_nested_validation=True)
    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone."""
        return self._take_batch(X, y, sample_weight, None, reset=True)

    @fit_context(prefer_skip_nested_validation=True)
    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from these rows too. The first call must list all `classes`."""
        classes = declared_classes(self, classes)
        return self._take_batch(X, y, sample_weight, classes, reset=not hasattr(self, "classes_"))

    def _ask(self, X: Any, question: Callable[[Posterior, np.dtype], Array]) -> Array:
        X = self._check_rows(X, reset=False)
        posterior = self._posterior(X, up_to_a_constant=question is not Posterior.log_joint)
        return question(posterior, self._probability_type(X))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        numbers = self._ask(X, lambda posterior, _: posterior.labels())
        return self.classes_[numbers]

    def predict_proba(self, X: Any) -> Array:
        """P(class | row), of shape (n_rows, n_classes)."""
        return self._ask(X, Posterior.probabilities)

    def predict_log_proba(self, X: Any) -> Array:
        """log P(class | row), which stays finite where the probability would round to zero."""
        return self._ask(X, Posterior.log_probabilities)

    def predict_joint_log_proba(self, X: Any) -> Array:
        """log P(class) + log P(row | class)."""
        return self._ask(X, Posterior.log_joint)
