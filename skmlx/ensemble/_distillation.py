"""A small model that learns from a large one's probabilities."""

import inspect
from typing import Any, Self

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from skmlx._base.estimator import FRACTION, POSITIVE, Estimator, all_or_nothing
from skmlx._base.frames import is_frame
from skmlx._base.inputs import check_weights
from skmlx._base.memory import require_memory
from skmlx._base.sklearn_private import HasMethods, fit_context
from skmlx._base.sparse_input import refuse_malformed
from skmlx._runtime.jit import Array


def _tempered(probabilities: Array, temperature: float) -> Array:
    """The softmax of the log probabilities over the temperature."""
    odds = (probabilities / probabilities.max(axis=1, keepdims=True)).astype(np.float64) ** (1 / temperature)
    return odds / odds.sum(axis=1, keepdims=True)


def _stacked_frames(X: Any, more: Any) -> Any:
    """Frames that were read apart often differ in number types and in category levels. X's categories stay such."""
    top, bottom = (nw.from_native(frame, eager_only=True) for frame in (X, more))
    if top.implementation != bottom.implementation:
        raise ValueError("X and X_unlabelled must be data frames of the same library.")
    if top.implementation.is_pandas():
        return nw.concat([top, bottom]).to_native().astype(dict.fromkeys(X.select_dtypes("category"), "category"))
    common = []
    for name, dtype in top.schema.items():
        if dtype != bottom.schema.get(name, dtype):
            column = nw.col(name)
            if dtype in (nw.Categorical, nw.Enum):
                common.append(column.cast(nw.String).cast(nw.Categorical))
            else:
                common.append(column.cast(nw.Float64 if dtype.is_numeric() or dtype == nw.Boolean else dtype))
    return nw.concat([frame.with_columns(common) for frame in (top, bottom)]).to_native()


def _stacked(X: Any, more: Any) -> Any:
    if is_frame(X) != is_frame(more):
        raise ValueError("X and X_unlabelled must both be data frames, or neither.")
    if is_frame(X):
        return _stacked_frames(X, more)
    if sparse.issparse(X) or sparse.issparse(more):
        refuse_malformed(X, more)
        return sparse.vstack([sparse.csr_array(X), sparse.csr_array(more)], format="csr")
    return [*X, *more] if isinstance(X, list) else np.concatenate([X, more])


def _weight_parameter(model: Any, *, is_teacher: bool) -> str:
    """The name under which `fit` takes weights. A pipeline passes them to its last step.

    A teacher may take them among other keywords, as searches and voters do. A student may not: a search would split
    the copies of one row between its folds, and a frozen model would learn nothing.
    """
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        inner = _weight_parameter(last, is_teacher=is_teacher)
        return inner if get_config()["enable_metadata_routing"] else f"{name}__{inner}"
    takes_keywords = any(each.kind == each.VAR_KEYWORD for each in inspect.signature(model.fit).parameters.values())
    if not (has_fit_parameter(model, "sample_weight") or (is_teacher and takes_keywords)):
        raise TypeError(f"{type(model).__name__} does not take sample weights, which DistilledClassifier must pass it.")
    return "sample_weight"


class DistilledClassifier(ClassifierMixin, MetaEstimatorMixin, Estimator):
    """A student trained on a teacher's probabilities. The teacher is not kept, so the model is as small as the student.

    The student sees each row once for each class, weighted by the teacher's probability of that class. Its log loss
    on those rows is its cross-entropy with the teacher.

    Parameters
    ----------
    teacher : classifier with `predict_proba`
        It is cloned and fitted. Wrap one that is already fitted in `sklearn.frozen.FrozenEstimator`.
    student : classifier that takes `sample_weight`, or a pipeline that ends in one
        It is cloned and fitted.
    temperature : float, default=1.0
        Divides the teacher's log probabilities, so that values above 1 show the student more about unlikely
        classes. `predict_proba` undoes it.
    min_probability : float, default=1e-3
        Copies with less probability than this, after tempering, are dropped to bound memory. The likeliest class of
        each row, and the likeliest row of each class, always stay.

    Attributes
    ----------
    student_ : classifier
        The fitted student.
    classes_ : array of shape (n_classes,)
        The labels.
    n_features_in_, feature_names_in_
        The width of X, and its column names if it had any.
    """

    _parameter_constraints: dict[str, Any] = {
        "teacher": [HasMethods(["fit", "predict_proba"])],
        "student": [HasMethods(["fit", "predict"])],
        "temperature": [POSITIVE],
        "min_probability": [FRACTION],
    }

    def __init__(self, teacher: Any, student: Any, *, temperature: float = 1.0, min_probability: float = 1e-3) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags, members = (
            super().__sklearn_tags__(),
            [get_tags(model).input_tags for model in (self.teacher, self.student)],
        )
        tags.input_tags.sparse = all(member.sparse for member in members)
        tags.input_tags.allow_nan = all(member.allow_nan for member in members)
        return tags

    def _lessons(self, probabilities: Array, weights: Array) -> tuple[Array, Array, Array]:
        """The row, the class number and the weight of each copy."""
        soft = _tempered(probabilities, self.temperature)
        kept = soft >= np.minimum(self.min_probability, soft.max(axis=1, keepdims=True))
        kept[(soft * (weights > 0)[:, None]).argmax(axis=0), np.arange(soft.shape[1])] = True
        soft *= kept
        soft *= (weights / soft.sum(axis=1))[:, None]
        rows, numbers = np.nonzero(soft)
        return rows, numbers, soft[rows, numbers]

    @fit_context(prefer_skip_nested_validation=False)
    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_unlabelled: Any = None) -> Self:
        """Fit the teacher on X and y, and then the student on X and on `X_unlabelled`, whose rows have weight 1."""
        student_weights = _weight_parameter(self.student, is_teacher=False)
        if y is not None and np.prod(np.asarray(y).shape[1:]) > 1:
            raise ValueError("DistilledClassifier takes one label for each row, and y has several columns.")
        weighing = {} if sample_weight is None else {_weight_parameter(self.teacher, is_teacher=True): sample_weight}
        teacher = clone(self.teacher).fit(X, y, **weighing)
        (X,) = indexable(validate_data(self, X, skip_check_array=True))
        probabilities = teacher.predict_proba(X)
        if (weights := check_weights(sample_weight, probabilities)) is None:
            weights = np.ones(len(probabilities))
        if X_unlabelled is not None:
            more = teacher.predict_proba(X_unlabelled)
            X, probabilities = _stacked(X, X_unlabelled), np.vstack([probabilities, more])
            weights = np.append(weights, np.ones(len(more)))
        rows, numbers, weights = self._lessons(probabilities, weights)
        row_bytes = 12 * X.nnz / X.shape[0] if sparse.issparse(X) else 8 * getattr(self, "n_features_in_", 1)
        require_memory(len(rows) * row_bytes, f"Copying {len(rows):,} rows for the student", "Raise min_probability.")
        labels = np.asarray(teacher.classes_)[numbers]
        self.student_ = clone(self.student).fit(_safe_indexing(X, rows), labels, **{student_weights: weights})
        self.classes_ = self.student_.classes_
        return self

    def predict(self, X: Any) -> Array:
        """The student's class for each row."""
        check_is_fitted(self)
        return self.student_.predict(X)

    @available_if(lambda self: hasattr(getattr(self, "student_", self.student), "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        """The student's probabilities, brought back to a temperature of 1."""
        check_is_fitted(self)
        probabilities = self.student_.predict_proba(X)
        return probabilities if self.temperature == 1 else _tempered(probabilities, 1 / self.temperature)
