"""`bias_variance_decomposition`."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_consistent_length, check_scalar

from skmlx._base.inputs import check_matrix, draw_seed
from skmlx._base.seeds import borrowed_generator
from skmlx._base.sparse_input import refuse_malformed
from skmlx._runtime.jit import Array
from skmlx.metrics._correlation import finite_numbers
from skmlx.metrics._labels import cell_for_each_row, read_targets
from skmlx.metrics._options import check_option


class Decomposition(NamedTuple):
    """Means over the test rows. `bias` includes the noise in the targets, which one label a row cannot separate."""

    expected_loss: float
    bias: float
    variance: float


def bias_variance_decomposition(
    estimator: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    loss: str = "squared_error",
    n_rounds: int = 100,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Decomposition:
    """Split an estimator's test loss into bias and variance, by fitting it to bootstrap samples.

    The main prediction for a row is the mean of the fits' predictions, or their commonest label (Domingos, 2000).
    The bias is its loss against the target, and the variance is the fits' loss against it. For squared error the
    two add up to the expected loss. For 0-1 loss they need not: variance helps where the main prediction is wrong.

    Parameters
    ----------
    estimator : estimator
        It is cloned. Any `random_state` in it that is None gets a seed for each round.
    X_train, y_train, X_test, y_test : array-like
    loss : {"squared_error", "zero_one"}, default="squared_error"
    n_rounds : int, default=100
        The number of fits.
    random_state : int, RandomState, Generator or None, default=None
    n_jobs : int or None, default=None
        Fits to run at once, with joblib's meaning: None is one.

    Returns
    -------
    Decomposition
        With `expected_loss`, `bias` (squared, for squared error) and `variance`.
    """
    check_option("loss", loss, ("squared_error", "zero_one"))
    check_scalar(n_rounds, "n_rounds", Integral, min_val=2)
    refuse_malformed(X_train, y_train)
    X_train, y_train = indexable(X_train, y_train)
    check_consistent_length(X_test, y_test)
    y_test = finite_numbers(y_test, "y_test") if loss == "squared_error" else np.asarray(y_test)
    seeds = np.random.default_rng(draw_seed(random_state)).integers(2**31, size=(n_rounds, 2)).tolist()
    rounds = (delayed(_fit_and_predict)(estimator, X_train, y_train, X_test, *pair) for pair in seeds)
    predictions = np.array(Parallel(n_jobs)(rounds))
    if predictions[0].size != y_test.size:
        raise ValueError(f"y_test has shape {y_test.shape}, but the predictions have {predictions[0].shape}.")
    split = _squared_error if loss == "squared_error" else _zero_one
    return Decomposition(*map(float, split(y_test.ravel(), predictions.reshape(n_rounds, -1))))


def _fit_and_predict(estimator: Any, X: Any, y: Any, X_test: Any, sample_seed: int, model_seed: int) -> Array:
    model = clone(estimator)
    unseeded = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    model.set_params(**{name: (model_seed + offset) % 2**31 for offset, name in enumerate(unseeded)})
    with borrowed_generator(sample_seed) as random:
        drawn = random.randint(np.shape(y)[0], size=np.shape(y)[0])
    X, y = _safe_indexing(X, drawn), _safe_indexing(y, drawn)
    if get_tags(model).input_tags.pairwise:  # the columns of a precomputed kernel are training rows too
        X, X_test = (check_matrix(pairs, accept_sparse=("csr",))[:, drawn] for pairs in (X, X_test))
    return np.asarray(model.fit(X, y).predict(X_test))


def _squared_error(y: Array, predictions: Array) -> tuple[Any, ...]:
    errors = predictions.astype(np.float64) - y
    return np.mean(errors**2), np.mean(errors.mean(axis=0) ** 2), errors.var(axis=0).mean()


def _zero_one(y: Array, predictions: Array) -> tuple[Any, ...]:
    cells = cell_for_each_row(*read_targets(np.tile(y, len(predictions)), predictions.ravel(), None)[:2])
    true, predicted = cells.true[: len(y)], cells.predicted.reshape(predictions.shape)
    main = stats.mode(predicted).mode
    return np.mean(predicted != true), np.mean(main != true), np.mean(predicted != main)
