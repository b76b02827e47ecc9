"""Grid searches, with five folds and the refit.

"stock" is scikit-learn's search over our estimator, and "sklearn" is that search over its own.
"""

import importlib

import numpy as np
from sklearn import model_selection
from sklearn.datasets import make_classification, make_regression
from sklearn.pipeline import make_pipeline

import skmlx.model_selection

from .common import Comparison, Fit, hold_out, left_out, needs, real_table


def classes(n_rows, n_features, n_classes=2):
    informative = max(3, n_features // 3)
    shape = dict(n_informative=informative, n_redundant=0, n_classes=n_classes, random_state=0)
    return lambda: make_classification(n_rows, n_features, **shape)


def numbers(n_rows, n_features):
    return lambda: make_regression(n_rows, n_features, noise=50, random_state=0)


def documents(name):
    def load():
        table, labels = real_table(name)
        return table.iloc[:, 0].tolist(), labels.factorize()[0]

    return load


def articles():
    """Texts of 300 words on two topics, with Zipf's frequencies."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in rng.choice(list("etaoinshrdlu"), (30_000, 6))])
    topics, ranks = rng.integers(2, size=4000), rng.zipf(1.2, (4000, 300)) % (len(words) - 1)
    ranks += topics[:, None] * (rng.random(ranks.shape) < 0.1)
    return [" ".join(row) for row in words[ranks].tolist()], topics


def single(path, **parameters):
    module, _, name = path.rpartition(".")
    return lambda package: getattr(importlib.import_module(f"{package}.{module}"), name)(**parameters)


def chained(*steps):
    return lambda package: make_pipeline(*(step(package) for step in steps))


NEIGHBOURS = {"n_neighbors": [1, 3, 5, 9, 15, 25], "weights": ["uniform", "distance"]}
KNN = single("neighbors.KNeighborsClassifier"), NEIGHBOURS
SIZES = [20, 40, 60, 80, 100]
RIDGE = single("linear_model.Ridge"), {"alpha": np.logspace(-3, 3, 20)}
SGD = {"sgdclassifier__alpha": np.logspace(-6, -1, 6), "sgdclassifier__loss": ["hinge", "log_loss", "modified_huber"]}


def text(**options):
    words = single("feature_extraction.text.TfidfVectorizer", **options)
    return chained(words, single("linear_model.SGDClassifier", random_state=0)), SGD


CASES = {  # the data, the model and the grid
    "knn_20k_x_32": (classes(20_000, 32), *KNN),
    "knn_5k_x_300": (classes(5000, 300, 10), *KNN),
    "knn_50k_x_4": (classes(50_000, 4), *KNN),
    "knn_1k_x_20": (classes(1000, 20), *KNN),
    "forest_5k_x_20": (
        classes(5000, 20),
        single("ensemble.RandomForestClassifier", random_state=0),
        {"n_estimators": SIZES},
    ),
    "boosting_3k_x_10": (
        numbers(3000, 10),
        single("ensemble.GradientBoostingRegressor", random_state=0),
        {"n_estimators": SIZES},
    ),
    "histogram_20k_x_30": (
        classes(20_000, 30),
        single("ensemble.HistGradientBoostingClassifier", early_stopping=False),
        {"max_iter": SIZES},
    ),
    "ridge_50k_x_100": (numbers(50_000, 100), *RIDGE),
    "ridge_3k_x_600": (numbers(3000, 600), *RIDGE),
    "ridge_500_x_5k": (numbers(500, 5000), *RIDGE),
    "ridge_1k_x_20": (numbers(1000, 20), *RIDGE),
    "lasso_20k_x_200": (numbers(20_000, 200), single("linear_model.Lasso"), {"alpha": np.logspace(-2, 1, 20)}),
    "logistic_20k_x_50": (
        classes(20_000, 50, 4),
        single("linear_model.LogisticRegression"),
        {"C": np.logspace(-3, 2, 10)},
    ),
    "svc_3k_x_50": (classes(3000, 50), single("svm.SVC"), {"C": [0.3, 1, 3, 10, 30], "gamma": ["scale", 0.01]}),
    "kernel_ridge_2k_x_200": (
        numbers(2000, 200),
        single("kernel_ridge.KernelRidge", kernel="rbf"),
        {"alpha": np.logspace(-3, 1, 8)},
    ),
    "text_sms_spam": (documents("sms_spam"), *text()),
    "text_sms_bigrams": (documents("sms_spam"), *text(ngram_range=(1, 2))),
    "text_banking77": (documents("banking77"), *text()),
    "text_4k_articles": (articles, *text()),
}

BESIDE_SKLEARN = [
    "knn_1k_x_20",
    "histogram_20k_x_30",
    "ridge_50k_x_100",
    "lasso_20k_x_200",
    "svc_3k_x_50",
    "text_sms_spam",
]


def load(case):
    return hold_out(*CASES[case][0]())


class Search(Fit):
    params = [list(CASES), ["skmlx", "stock", "sklearn"]]
    skip_params = [
        *left_out([case for case in CASES if case not in BESIDE_SKLEARN], ["sklearn"]),
        *left_out(["text_banking77"], params[1]),
    ]
    load = staticmethod(load)

    def make(self, case, library):
        _, model, grid = CASES[case]
        searches = skmlx.model_selection if library == "skmlx" else model_selection
        if library != "sklearn":
            return searches.GridSearchCV(model("skmlx"), grid)
        # Its estimators mostly use one core, so its search gets the others.
        return searches.GridSearchCV(model("sklearn"), grid, n_jobs=-1)


class StockSearchWorkers(Comparison):
    """Workers must not slow scikit-learn's search down by fighting with our estimators' threads."""

    params = [["knn_20k_x_32", "forest_5k_x_20", "histogram_20k_x_30", "ridge_50k_x_100"], [1, -1]]
    param_names, skip_params = ["case", "n_jobs"], left_out(["knn_20k_x_32", "histogram_20k_x_30"], [1, -1])
    load = staticmethod(load)

    def make(self, case, n_jobs):
        _, model, grid = CASES[case]
        return model_selection.GridSearchCV(model("skmlx"), grid, n_jobs=n_jobs)

    @needs("new_model")
    def time_fit(self, case, n_jobs):
        self.model.fit(self.data.X, self.data.y)
