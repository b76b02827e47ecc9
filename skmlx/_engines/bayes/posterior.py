"""Bayes' rule, a run of rows at a time. Scores are (classes, rows), so that loops over the rows vectorise."""

import contextlib
import dataclasses
from collections.abc import Callable

import numpy as np

from skmlx._math.elementary import exp, log
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_chunks, single_threaded_blas


@kernel
def _best_classes(scores: Array, top: Array, labels: Array) -> None:
    """Write each row's first highest score and its class."""
    for i in range(len(top)):
        top[i], labels[i] = scores[0, i], 0
    for k in range(1, len(scores)):
        for i in range(len(top)):
            score, best, label = scores[k, i], top[i], labels[i]
            top[i], labels[i] = (score if score > best else best), (k if score > best else label)


@kernel
def _normalise(scores: Array, top: Array, totals: Array, entropy: Array) -> None:
    """Turn the scores into probabilities and `top` into their log-sum-exp. The last two arguments start as zeros."""
    for k in range(len(scores)):
        for i in range(len(top)):
            gap = scores[k, i] - top[i] if scores[k, i] != top[i] else 0.0  # even if both are -inf
            odds = exp(gap)
            scores[k, i] = odds
            totals[i] += odds
            entropy[i] -= odds * gap if odds > 0 else 0.0
    for i in range(len(top)):
        log_total, totals[i] = log(totals[i]), 1.0 / totals[i]
        top[i] += log_total
        entropy[i] = entropy[i] * totals[i] + log_total
    for k in range(len(scores)):
        for i in range(len(top)):
            scores[k, i] *= totals[i]


def normalise(scores: Array) -> tuple[Array, Array]:
    """Turn joint log probabilities into posteriors in place, and return each row's log evidence and entropy."""
    top, (totals, entropy) = scores.max(axis=0), np.zeros((2, scores.shape[1]))
    _normalise(scores, top, totals, entropy)
    return top, entropy


@dataclasses.dataclass(frozen=True)
class Posterior:
    """All that can be asked of a model about some rows."""

    joint: Callable[[int, int], Array]  # a fresh, C-ordered float64 array of log p(class, row) for a run of rows
    n_rows: int
    n_classes: int
    chunk: int
    n_threads: int
    calls_blas: bool = False

    def _fill(self, out: Array, answer: Callable[[Array], Array]) -> Array:
        def fill(start: int, stop: int) -> None:
            out[start:stop] = answer(self.joint(start, stop)).T

        with single_threaded_blas() if self.calls_blas else contextlib.nullcontext():
            run_chunks(fill, self.n_rows, self.chunk, self.n_threads)
        return out

    def labels(self) -> Array:
        def answer(scores: Array) -> Array:
            labels = np.empty(scores.shape[1], np.intp)
            _best_classes(scores, np.empty(len(labels)), labels)
            return labels

        return self._fill(np.empty(self.n_rows, np.intp), answer)

    def log_evidence(self, dtype: np.dtype) -> Array:
        return self._fill(np.empty(self.n_rows, dtype), lambda scores: normalise(scores)[0])

    def log_joint(self, dtype: np.dtype) -> Array:
        return self._fill(np.empty((self.n_rows, self.n_classes), dtype), lambda scores: scores)

    def log_probabilities(self, dtype: np.dtype) -> Array:
        def answer(scores: Array) -> Array:
            scores -= scores.max(axis=0)  # or huge scores would absorb the log of the total
            return scores - normalise(scores.copy())[0]

        return self._fill(np.empty((self.n_rows, self.n_classes), dtype), answer)

    def probabilities(self, dtype: np.dtype) -> Array:
        def answer(scores: Array) -> Array:
            normalise(scores)
            return scores

        return self._fill(np.empty((self.n_rows, self.n_classes), dtype), answer)
