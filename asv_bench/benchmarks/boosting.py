"""Histogram boosting beside XGBoost, LightGBM and scikit-learn: 100 rounds at a rate of 0.1, on every core."""

import importlib

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

from .common import Fit, Predict, hold_out, real_table

LIBRARIES = ["skmlx", "xgboost", "lightgbm", "sklearn"]


def synthetic(n_rows, n_features, n_classes=2, n_test=None):
    n_test = n_test or n_rows // 4
    X, y = make_classification(n_rows + n_test, n_features, n_informative=20, n_classes=n_classes, random_state=0)
    return hold_out(X.astype(np.float32), y, n_test)


def texts():
    X, y = real_table("banking77")
    return hold_out(TfidfVectorizer().fit_transform(X.iloc[:, 0]), (y.astype("category").cat.codes % 2).to_numpy())


def random_sparse():
    rng = np.random.default_rng(0)
    X = sparse.random(125_000, 2000, density=0.01, format="csr", dtype=np.float32, rng=rng)
    return hold_out(X, X @ (rng.normal(size=2000) * rng.random(2000) ** 8) > 0)


def table(name):
    X, y = real_table(name)
    return hold_out(X, y.to_numpy() if name == "bike_sharing" else np.unique(y, return_inverse=True)[1])


DATA = {
    "500k x 28": lambda: synthetic(500_000, 28, n_test=100_000),
    "3k x 28": lambda: synthetic(3000, 28),
    "150 x 28": lambda: synthetic(150, 28),
    "regression 200k x 10": lambda: hold_out(*make_friedman1(250_000, noise=1, random_state=0)),
    "10 classes 20k x 28": lambda: synthetic(20_000, 28, n_classes=10),
    "digits": lambda: hold_out(*load_digits(return_X_y=True)),
    "wide 2k x 500": lambda: synthetic(2000, 500),
    "sparse 100k x 2000": random_sparse,
    "sparse text": texts,
    **{name: lambda name=name: table(name) for name in ("flights", "adult", "diabetes130", "bike_sharing")},
}
REGRESSIONS = ("regression 200k x 10", "bike_sharing")
MULTI_CLASS = ("10 classes 20k x 28", "digits")
LEAF_WISE = ["500k x 28", "3k x 28", "flights", "adult", "sparse text"]

PREDICTED = ["500k x 28", "leaf-wise 500k x 28", "10 classes 20k x 28", "flights", "sparse text"]


def make_booster(library, task, leaf_wise, softmax):
    """Depth 6 with XGBoost's other defaults, or 31 leaves with those of LightGBM and scikit-learn."""
    n_jobs = joblib.cpu_count()
    if library == "lightgbm":
        shape = (
            {} if leaf_wise else dict(max_depth=6, num_leaves=64, min_child_samples=1, min_child_weight=1, reg_lambda=1)
        )
        return getattr(importlib.import_module("lightgbm"), f"LGBM{task}")(n_jobs=n_jobs, verbose=-1, **shape)
    module = importlib.import_module(library if library == "xgboost" else f"{library}.ensemble")
    if library == "sklearn" or (library == "skmlx" and leaf_wise):
        shape = {} if leaf_wise else dict(max_depth=6, max_leaf_nodes=None, l2_regularization=1)
        return getattr(module, f"HistGradientBoosting{task}")(early_stopping=False, **shape)
    shape = dict(grow_policy="lossguide", max_leaves=31, max_depth=0) if leaf_wise else {}
    scale = 2 if softmax else 1  # XGBoost doubles softmax's hessian, and this undoes it
    shape |= dict(learning_rate=0.1 * scale, reg_lambda=scale, min_child_weight=scale)
    return getattr(module, f"XGB{task}")(enable_categorical=True, n_jobs=n_jobs, **shape)


class _Boosting:
    shared_models = PREDICTED

    @staticmethod
    def load(case):
        return DATA[case.removeprefix("leaf-wise ")]()

    def make(self, case, library):
        name = case.removeprefix("leaf-wise ")
        if library == "sklearn" and name.startswith(("sparse", "flights", "diabetes")):
            raise NotImplementedError("It takes neither sparse input nor more than 255 categories.")
        task = "Regressor" if name in REGRESSIONS else "Classifier"
        return make_booster(library, task, leaf_wise=name != case, softmax=name in MULTI_CLASS)

    def quality(self, model, data):
        """AUC for two classes, accuracy for more, and R2 for regression."""
        if is_classifier(model) and len(model.classes_) == 2:
            return roc_auc_score(data.y_test, model.predict_proba(data.X_test)[:, 1])
        return model.score(data.X_test, data.y_test)


class BoostingFit(_Boosting, Fit):
    params = [[*DATA, *(f"leaf-wise {name}" for name in LEAF_WISE)], LIBRARIES]


class BoostingPredict(_Boosting, Predict):
    params = [PREDICTED, LIBRARIES]
