"""The perceptrons for classes and for numbers."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target

from skmlx._base.increments import class_numbers, declared_classes
from skmlx._base.inputs import check_target, encode_labels
from skmlx._base.sklearn_private import StrOptions, fit_context
from skmlx._base.sparse_output import csr_type
from skmlx._math.links import inverse_link
from skmlx._math.losses import Loss
from skmlx._runtime.jit import Array
from skmlx.neural_network._base import LOSSES, BaseMLP

_SHARED_DOC = """
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The units in each hidden layer.
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
        The hidden units' function.
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The first two step once for each batch. L-BFGS uses all rows for each step, which suits small data.
    alpha : float, default=1e-4
        The L2 penalty on the weights, which is added to the summed loss of each batch.
    batch_size : int or "auto", default="auto"
        The rows in a batch; "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        The schedule for "sgd". "invscaling" divides the first rate by the rows seen to the power `power_t`.
        "adaptive" divides the rate by 5 whenever progress stalls.
    learning_rate_init, power_t : float, default=1e-3 and 0.5
        The first learning rate, and the exponent of "invscaling".
    max_iter, max_fun : int, default=200 and 15000
        The most epochs or L-BFGS steps, and the most evaluations of the loss by L-BFGS.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    random_state : int, RandomState or None, default=None
        Seeds the first weights, the order of the rows and the validation split.
    tol, n_iter_no_change : float and int, default=1e-4 and 10
        Progress has stalled after more than this many epochs in a row that gain less than `tol`. L-BFGS stops
        once no entry of the gradient exceeds `tol`.
    verbose : bool, default=False
        Whether to print each epoch's loss; for L-BFGS, to show a progress bar.
    warm_start : bool, default=False
        Whether a later fit starts from the present weights.
    momentum, nesterovs_momentum : float and bool, default=0.9 and True
        The momentum of "sgd", and whether it looks ahead.
    early_stopping, validation_fraction : bool and float, default=False and 0.1
        Whether to hold out this share of the rows, measure progress by the score on them, and keep the best weights.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999 and 1e-8
        How slowly Adam forgets gradients and their squares, and what it adds to its divisor.
    n_jobs : int, default=None
        Threads. None means every core.

    Attributes
    ----------
    coefs_, intercepts_ : lists of arrays
        Each layer's weights, of shape (inputs, outputs), and its intercepts.
    loss_, loss_curve_, best_loss_
        The penalised training loss at the end, after each epoch, and at its lowest (None with early stopping).
    validation_scores_, best_validation_score_
        The held-out score after each epoch, and its highest. None without early stopping.
    n_iter_, t_ : int
        The epochs or steps of the last call, and the rows seen in all epochs.
    n_layers_, n_outputs_, out_activation_
        The layers, counting the inputs; the width of the last; and the name of its function.
    n_features_in_, feature_names_in_
        The width of X, and its column names if it had any."""


def _check_y(estimator: BaseMLP, y: Any, n_rows: int, *, numeric: bool) -> Array:
    y = check_target(estimator, y, n_rows, numeric=numeric, multi_output=True)
    return column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y


class MLPClassifier(ClassifierMixin, BaseMLP):
    __doc__ = f"""A feed-forward network that minimises cross-entropy. A multi-label y has 0 and 1, or -1 and 1.

    Parameters
    ----------{_SHARED_DOC}
    classes_ : array of shape (n_classes,)
        The labels; for a multi-label y, its column numbers.
    """
    loss = "log_loss"
    classes_: Array
    _has_sparse_labels, _absent_label = False, 0

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encode(self, y: Any, n_rows: int, classes: Array | None, *, reset: bool) -> tuple[Array, int, str]:
        if reset:
            self._has_sparse_labels = sparse.issparse(y)
        y = _check_y(self, y, n_rows, numeric=False)
        if y.ndim == 2:
            if (kind := type_of_target(y)) != "multilabel-indicator" or not np.isin(y, (-1, 0, 1)).all():
                raise ValueError(
                    f"Unknown label type: {kind}. A y with several columns must hold 0 and 1, or -1 and 1."
                )
            if reset or y.min() < 0:
                self._absent_label = int(min(y.min(), 0))
            found, targets = np.arange(y.shape[1]), (y > 0).astype(np.int64)
        else:
            found, numbers = encode_labels(y) if classes is None else (classes, class_numbers(y, classes))
            targets = numbers[:, None]
        if not reset and classes is None and not np.array_equal(found, self.classes_):
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous call to fit. "
                f"Previously got {self.classes_}, `y` has {found}"
            )
        self.classes_ = found
        if y.ndim == 1 and len(found) > 2:
            return targets, len(found), "softmax"
        return targets, targets.shape[1], "logistic"

    def _decisions(self, raw: Array) -> Array:
        """The likeliest targets, in the form that `_encode` gives."""
        return raw.argmax(axis=1, keepdims=True) if self.out_activation_ == "softmax" else (raw > 0).astype(np.int64)

    def _validation_score(self, raw: Array, targets: Array, weights: Array) -> float:
        return float(np.average((self._decisions(raw) == targets).all(axis=1), weights=weights))

    @available_if(BaseMLP._is_stochastic)
    @fit_context(prefer_skip_nested_validation=True)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call must list all `classes`."""
        return self._train(X, y, sample_weight, declared_classes(self, classes), is_partial=True)

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class; for a multi-label model, a matrix in the form that y had."""
        decisions = self._decisions(self._raw(X))
        if decisions.shape[1] == 1:
            return self.classes_.take(decisions[:, 0], mode="clip")
        decisions = np.where(decisions, 1, self._absent_label)
        return csr_type()(decisions) if self._has_sparse_labels else decisions

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, or of each label, of shape (n_rows, n_classes)."""
        raw = self._raw(X)
        return inverse_link(Loss(LOSSES[self.out_activation_]), np.hstack([-raw, raw]) if raw.shape[1] == 1 else raw)

    def predict_log_proba(self, X: Any) -> Array:
        """The log of `predict_proba`."""
        return np.log(self.predict_proba(X))


class MLPRegressor(RegressorMixin, BaseMLP):
    __doc__ = f"""A feed-forward network for one numeric target or several.

    Parameters
    ----------
    loss : {{"squared_error", "poisson"}}, default="squared_error"
        The Poisson loss is for targets that are not negative, and has a log link.{_SHARED_DOC}
    """

    _parameter_constraints = BaseMLP._parameter_constraints | {"loss": [StrOptions({"squared_error", "poisson"})]}

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _encode(self, y: Any, n_rows: int, classes: Array | None, *, reset: bool) -> tuple[Array, int, str]:
        targets = _check_y(self, y, n_rows, numeric=True).reshape(n_rows, -1)
        if self.loss == "poisson" and targets.min() < 0:
            raise ValueError("loss='poisson' needs targets that are not negative.")
        return targets, targets.shape[1], "exp" if self.loss == "poisson" else "identity"

    def _means(self, raw: Array) -> Array:
        return inverse_link(Loss(LOSSES[self.out_activation_]), raw)

    def _validation_score(self, raw: Array, targets: Array, weights: Array) -> float:
        means = self._means(raw)
        return r2_score(targets, means, sample_weight=weights) if np.isfinite(means).all() else np.nan

    @available_if(BaseMLP._is_stochastic)
    @fit_context(prefer_skip_nested_validation=True)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        return self._train(X, y, sample_weight, None, is_partial=True)

    def predict(self, X: Any) -> Array:
        """The expected targets, of shape (n_rows,) or (n_rows, n_outputs)."""
        means = self._means(self._raw(X))
        return means[:, 0] if means.shape[1] == 1 else means
