"""Exact trees, forests of 50, and 10 stages of boosting."""

import pickle

import pandas as pd
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.feature_extraction.text import TfidfVectorizer

from .common import Fit, Predict, Split, hold_out, left_out, needs, peer, real_table, tracked

LIBRARIES = ["skmlx", "sklearn", "sklearnex"]
MODELS = {"tree": "DecisionTree", "forest": "RandomForest", "extra": "ExtraTrees", "boosting": "GradientBoosting"}
REGRESSION = ("regression", "bike_sharing")
PREDICTED = [f"{family}/{name}" for family in MODELS for name in ("binary", "adult", "bike_sharing")] + [
    "forest/10-class"
]


def halves(X, y):
    return Split(X[: len(y) // 2], X[len(y) // 2 :], y[: len(y) // 2], y[len(y) // 2 :])


def load(case):
    name = case.partition("/")[2]
    if name in ("binary", "10-class"):
        shape = {"n_clusters_per_class": 4} if name == "binary" else {"n_classes": 10}
        return halves(*make_classification(200_000, 28, n_informative=20, random_state=0, **shape))
    if name == "regression":
        return halves(*make_friedman1(200_000, 28, noise=1, random_state=0))
    if name == "digits":
        return hold_out(*load_digits(return_X_y=True))
    X, y = real_table(name)
    y = y.to_numpy() if name in REGRESSION else pd.factorize(y)[0]
    if name == "sms_spam":
        return hold_out(TfidfVectorizer().fit_transform(X.iloc[:, 0]), y)
    # The peers take neither categories nor, all of them, missing values.
    numbers = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    return hold_out(numbers.astype(float).fillna(-1).to_numpy(), y)


class Trees:
    load = staticmethod(load)
    n_stages, shared_models = 10, PREDICTED
    skip_params = [
        *left_out(["forest/binary", "forest/regression", "forest/10-class", "forest/flights"], ["sklearn"]),
        *left_out(["extra/regression"], LIBRARIES),
    ]

    def make(self, case, library):
        family, name = case.split("/")
        if library == "sklearnex" and (family in ("tree", "boosting") or name == "sms_spam"):
            raise NotImplementedError("scikit-learn-intelex would hand this to scikit-learn")
        module = peer(f"{library}.{'tree' if family == 'tree' else 'ensemble'}")
        kind = getattr(module, MODELS[family] + ("Regressor" if name in REGRESSION else "Classifier"))
        options = {"tree": {}, "boosting": {"n_estimators": self.n_stages}}.get(
            family, {"n_estimators": 50, "n_jobs": -1}
        )
        return kind(random_state=0, **options)


class TreeFit(Trees, Fit):
    params = [
        [f"{family}/{name}" for family in MODELS for name in ("binary", "regression", "adult", "digits", "sms_spam")]
        + [f"forest/{name}" for name in ("10-class", "flights", "covertype_sample", "bike_sharing", "diabetes130")],
        LIBRARIES,
    ]


class TreePredict(Trees, Predict):
    params = [PREDICTED, LIBRARIES]

    @needs("recall_model")
    @tracked("bytes")
    def track_pickled_size(self, case, library):
        return len(pickle.dumps(self.fitted))
