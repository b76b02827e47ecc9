"""Linear models beside scikit-learn, scikit-learn-intelex and skglm, each at its default tolerance.

A case is "model/data". Quality is the training objective (lower is better), or for SGD the held-out score.
"""

import warnings

import numpy as np
from scipy import sparse, special
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, make_classification
from sklearn.feature_extraction.text import TfidfVectorizer

from .common import Fit, Predict, Split, left_out, peer, real_table

warnings.simplefilter("ignore")  # the peers often stop at max_iter


def dense_classes(n_classes, is_scaled=True):
    X, y = make_classification(210_000, 100, n_informative=20, n_classes=n_classes, random_state=0)
    rng = np.random.default_rng(0)
    return np.ascontiguousarray(X if is_scaled else (X + rng.normal(size=100)) * 10 ** rng.uniform(-1, 2, 100)), y


def sparse_rows(n_rows, n_columns, per_row):
    """Like TF-IDF: columns of very unequal frequency, and rows of length one."""
    rng = np.random.default_rng(0)
    columns = (n_columns * rng.random(n_rows * per_row) ** 3).astype(np.int32)
    X = sparse.csr_array((rng.random(len(columns)), (np.arange(len(columns), dtype=np.int32) // per_row, columns)))
    X.data /= np.repeat(np.sqrt(X.power(2).sum(axis=1)), np.diff(X.indptr))
    return X, rng


def sparse_classes(n_classes):
    X, rng = sparse_rows(210_000, 50_000, 50)
    return X, (4 * X @ rng.normal(size=(X.shape[1], n_classes)) + rng.gumbel(size=(X.shape[0], n_classes))).argmax(1)


def sparse_targets():
    X, rng = sparse_rows(52_500, 50_000, 50)
    return X, X @ (10 * rng.normal(size=X.shape[1]) * (rng.random(X.shape[1]) < 0.02)) + rng.normal(size=X.shape[0])


def dense_targets(n_rows, n_columns, dtype=np.float64):
    """Neighbouring columns are correlated, and up to 50 matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows * 21 // 20, n_columns))
    X = 0.8 * X + 0.6 * np.roll(X, 1, axis=1)
    coef = rng.permutation(rng.normal(size=n_columns) * (np.arange(n_columns) < 50)) / 5
    return X.astype(dtype), (X @ coef + rng.normal(size=len(X))).astype(dtype)


def text(name):
    texts, y = real_table(name)
    order = np.random.default_rng(0).permutation(len(y))
    return TfidfVectorizer().fit_transform(texts.iloc[order, 0]), y.factorize()[0][order]


DATA = {
    "binary": lambda: dense_classes(2),
    "10-class": lambda: dense_classes(10),
    "binary-unscaled": lambda: dense_classes(2, False),
    "10-class-unscaled": lambda: dense_classes(10, False),
    "binary-sparse": lambda: sparse_classes(2),
    "10-class-sparse": lambda: sparse_classes(10),
    "tall": lambda: dense_targets(200_000, 100),
    "tall-float32": lambda: dense_targets(200_000, 100, np.float32),
    "broad": lambda: dense_targets(20_000, 1000),
    "wide": lambda: dense_targets(500, 5000),
    "sparse": sparse_targets,
    "sms": lambda: text("sms_spam"),
    "banking77": lambda: text("banking77"),
    "digits": lambda: load_digits(return_X_y=True),
    "cancer": lambda: load_breast_cancer(return_X_y=True),
    "diabetes": lambda: load_diabetes(return_X_y=True),
}
_EPOCHS = {"max_iter": 10, "tol": None, "random_state": 0}
MODELS = {
    "perceptron": ("Perceptron", _EPOCHS | {"n_jobs": -1}),
    "hinge": ("SGDClassifier", _EPOCHS | {"n_jobs": -1}),
    "log": ("SGDClassifier", _EPOCHS | {"n_jobs": -1, "loss": "log_loss"}),
    "squared": ("SGDRegressor", _EPOCHS),
    "logistic": ("LogisticRegression", {}),
    "logistic-l1": ("LogisticRegression", {"l1_ratio": 1.0, "solver": "liblinear", "random_state": 0}),
    "svc": ("LinearSVC", {"random_state": 0}),
    "svc-hinge": ("LinearSVC", {"loss": "hinge", "random_state": 0}),
    "svc-l1": ("LinearSVC", {"penalty": "l1", "random_state": 0}),
    "lasso": ("Lasso", {"alpha": 0.02}),
    "weak-lasso": ("Lasso", {"alpha": 5e-5}),
    "enet": ("ElasticNet", {"alpha": 0.02}),
    "lasso-cv": ("LassoCV", {"n_jobs": -1}),
    "enet-cv": ("ElasticNetCV", {"n_jobs": -1}),
    "ols": ("LinearRegression", {}),
    "ridge": ("Ridge", {}),
    "ridge-cv": ("RidgeCV", {}),
}
_OFFERED = {"sklearnex": ("LogisticRegression", "LinearRegression", "Ridge"), "skglm": ("Lasso", "ElasticNet")}


def objective(model, X, y):
    name, coef = type(model).__name__, np.atleast_2d(model.coef_).astype(float)
    scores, l1, l2 = X @ coef.T + model.intercept_, np.abs(coef).sum(), np.square(coef).sum() / 2
    if name == "LogisticRegression":
        scores = np.hstack([0 * scores, scores]) if len(coef) == 1 else scores
        loss = (special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]).sum()
        return loss + (l1 + abs(model.intercept_[0]) if model.l1_ratio else l2)
    if name == "LinearSVC":
        shortfalls = (1 - np.where(y[:, None] == model.classes_[-len(coef) :], scores, -scores)).clip(0)
        penalty = (
            l1 + np.abs(model.intercept_).sum()
            if model.penalty == "l1"
            else l2 + model.intercept_ @ model.intercept_ / 2
        )
        return (shortfalls if model.loss == "hinge" else shortfalls**2).sum() + penalty
    errors, alpha = np.square(scores[:, 0] - y), getattr(model, "alpha_", getattr(model, "alpha", 0))
    if name.startswith(("Lasso", "ElasticNet")):
        ratio = getattr(model, "l1_ratio", 1.0)
        return errors.mean() / 2 + alpha * (ratio * l1 + (1 - ratio) * l2)
    return errors.sum() / 2 + alpha * l2


class _Linear:
    @staticmethod
    def load(case):
        X, y = DATA[case.partition("/")[2]]()
        n_rows = len(y) * 20 // 21
        return Split(X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])

    def make(self, case, library):
        name, params = MODELS[case.partition("/")[0]]
        if library in _OFFERED and name not in _OFFERED[library]:
            raise NotImplementedError
        module = library if library == "skglm" else f"{library}.{'svm' if name == 'LinearSVC' else 'linear_model'}"
        return getattr(peer(module), name)(**params)


class _Convex(_Linear):
    def quality(self, model, data):
        return objective(model, data.X, data.y)


def _cases(**data_by_model):
    return [f"{model.replace('_', '-')}/{data}" for model, names in data_by_model.items() for data in names.split()]


class SgdFit(_Linear, Fit):
    params = [
        _cases(
            perceptron="binary 10-class",
            hinge="binary 10-class binary-sparse 10-class-sparse",
            log="binary 10-class",
            squared="tall sparse",
        ),
        ["skmlx", "sklearn"],
    ]


class LogisticFit(_Convex, Fit):
    params = [
        _cases(
            logistic="binary binary-unscaled 10-class 10-class-unscaled binary-sparse banking77 digits cancer",
            logistic_l1="binary sms",
        ),
        ["skmlx", "sklearn", "sklearnex"],
    ]
    skip_params = left_out(["logistic-l1/binary", "logistic-l1/sms"], ["sklearnex"])  # it calls scikit-learn


class SvcFit(_Convex, Fit):
    params = [
        _cases(svc="binary binary-sparse sms banking77 digits", svc_hinge="digits sms", svc_l1="sms"),
        ["skmlx", "sklearn"],
    ]


class LassoFit(_Convex, Fit):
    params = [
        _cases(
            lasso="tall broad wide",
            weak_lasso="sparse",
            enet="tall wide",
            lasso_cv="tall wide diabetes",
            enet_cv="tall wide",
        ),
        ["skmlx", "sklearn", "sklearnex", "skglm"],
    ]
    skip_params = left_out(["lasso/tall", "enet/tall"], ["skglm"])  # it compiles in every process


class LeastSquaresFit(_Convex, Fit):
    params = [
        _cases(ols="tall tall-float32 broad", ridge="tall tall-float32 broad wide sparse", ridge_cv="tall wide"),
        ["skmlx", "sklearn", "sklearnex"],
    ]


class LinearPredict(_Linear, Predict):
    params = [_cases(logistic="binary digits", ridge="tall"), ["skmlx", "sklearn", "sklearnex"]]
