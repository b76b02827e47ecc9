"""What counts as a diverged stochastic gradient descent, and the learning rate at which none can."""

import numpy as np

from skmlx._engines.linear.design import NonFiniteError
from skmlx._engines.linear.sgd import Descent, Examples, Iterate
from skmlx._engines.linear.sgd_epoch import total_loss
from skmlx._engines.linear.sgd_state import Rule
from skmlx._math import losses
from skmlx._runtime.jit import Array

# Only a loss whose slope is unbounded can feed on its own errors. These are their curvatures.
_CURVATURE = {losses.SQUARED: 1.0, losses.SQUARED_HINGE: 2.0, losses.SQUARED_EPSILON_INSENSITIVE: 2.0}
_DIVERGED = 100.0  # times the loss of predicting zero
_HOPELESS = 1e12  # likewise: no use in going on
_WATCHED_ROWS = 256


def stable_rate(examples: Examples, rule: Rule) -> float:
    """A learning rate at which no row's step overshoots."""
    squares = examples.design.row_squares + 1.0
    squares = squares if examples.weights is None else squares * examples.weights
    heaviest = squares[examples.rows].max() * max(1.0, examples.label_weights.max())
    return 1.0 / (_CURVATURE[rule.loss] * heaviest)


def _mean_loss(examples: Examples, rule: Rule, coef: Array | None, rows: Array) -> float:
    """Over some rows, of the given coefficients or of predicting zero."""
    if coef is None:
        scores = np.zeros((len(rows), len(examples.labels)))
    elif len(rows) <= _WATCHED_ROWS:
        scores = examples.design.take_rows(rows).scores(coef)
    else:
        scores = examples.design.scores(coef)[rows]
    weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
    return total_loss(rule, scores, examples.y[rows], weights, examples.labels) / weights.sum()


class Watchdog:
    """Tells a diverged descent by a loss far above that of predicting zero, and above where it started."""

    def __init__(self, examples: Examples, rule: Rule, start: Iterate, earlier_baseline: float) -> None:
        self._examples, self._rule, self._start = examples, rule, start
        self.is_needed = rule.loss in _CURVATURE
        # The baseline never falls, since one small batch of `partial_fit` may have targets near zero.
        self.baseline = max(earlier_baseline, _mean_loss(examples, rule, None, examples.rows) if self.is_needed else 0)
        if not np.isfinite(self.baseline):
            raise NonFiniteError
        self.alarm = _HOPELESS * self.baseline if self.is_needed else np.inf  # no lower loss is hopeless

    def _exceeds(self, loss: float, factor: float) -> bool:
        if not self.is_needed or loss <= factor * self.baseline:
            return False
        return not loss <= _mean_loss(self._examples, self._rule, self._start.coef, self._examples.rows)

    def is_hopeless(self, descent: Descent) -> bool:
        return self._exceeds(descent.loss_curve[-1], _HOPELESS)

    def has_diverged(self, descent: Descent) -> bool:
        if not self.is_needed:
            return False
        if self.is_hopeless(descent):
            return True
        end, rows = descent.iterate(), self._examples.rows
        sample = rows[:: -(-len(rows) // _WATCHED_ROWS)]
        return any(
            all(self._exceeds(_mean_loss(self._examples, self._rule, coef, some), _DIVERGED) for some in (sample, rows))
            for coef in (end.coef, end.average)
            if coef is not None
        )
