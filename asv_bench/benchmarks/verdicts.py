"""Classification metrics beside scikit-learn's, and the bootstrap beside SciPy's."""

import functools

import numpy as np
import pandas as pd
import sklearn.metrics
from scipy import stats

import skmlx.metrics
from skmlx.stats import bootstrap_ci

from .common import Benchmark, tracked
from .memory import memory_rise

NAMES = np.array([f"class {number}" for number in range(10)])


def labels(n_rows, n_classes):
    rng = np.random.default_rng(0)
    y_true, guesses = rng.integers(n_classes, size=(2, n_rows))
    return y_true, np.where(rng.random(n_rows) < 0.8, y_true, guesses)


class Metrics(Benchmark):
    cases = {
        "1m_10_classes": (1_000_000, 10, np.asarray),
        "1m_booleans": (1_000_000, 2, lambda y: y > 0),
        "100k_1000_classes": (100_000, 1000, np.asarray),
        "100k_strings": (100_000, 10, NAMES.take),
        "100k_pandas_strings": (100_000, 10, lambda y: pd.Series(NAMES[y])),
        "10k_floats": (10_000, 3, lambda y: y.astype(float)),
        "200_rows": (200, 3, np.asarray),
    }
    params = [list(cases), ["skmlx", "sklearn"]]

    def setup(self, case, library):
        super().setup(case, library)
        if hasattr(self, "y"):
            return
        n_rows, n_classes, hold = self.cases[case]
        self.y = [hold(y) for y in labels(n_rows, n_classes)]
        self.module = skmlx.metrics if library == "skmlx" else sklearn.metrics
        self.module.f1_score(*(y[:150] for y in self.y), average="macro")

    def time_accuracy(self, case, library):
        self.module.accuracy_score(*self.y)

    def time_confusion(self, case, library):
        self.module.confusion_matrix(*self.y)

    def time_macro_f1(self, case, library):
        self.module.f1_score(*self.y, average="macro")

    def time_kappa(self, case, library):
        self.module.cohen_kappa_score(*self.y)

    @tracked("bytes")
    def track_memory(self, case, library):
        return memory_rise(lambda: self.time_macro_f1(case, library))

    @tracked("macro F1")
    def track_quality(self, case, library):
        return self.module.f1_score(*self.y, average="macro")


class Bootstrap(Benchmark):
    """A percentile interval from 1,000 resamples of 10,000 rows."""

    cases = {
        "f1_macro": functools.partial(sklearn.metrics.f1_score, average="macro"),
        "roc_auc": sklearn.metrics.roc_auc_score,
        "r2": sklearn.metrics.r2_score,
    }
    params = [list(cases), ["skmlx", "scipy"]]

    def setup(self, case, library):
        super().setup(case, library)
        y_true, y_pred = labels(10_000, 2 if case == "roc_auc" else 5)
        self.y = y_true, y_pred if case == "f1_macro" else np.random.default_rng(0).normal(y_pred)
        self.interval(case, library, n_resamples=2)

    def interval(self, case, library, n_resamples=1000):
        if library == "skmlx":
            return bootstrap_ci(*self.y, metric=case, n_resamples=n_resamples)[1:]
        options = {"paired": True, "n_resamples": n_resamples, "method": "percentile"}
        return stats.bootstrap(self.y, self.cases[case], **options).confidence_interval

    def time_interval(self, case, library):
        self.interval(case, library)

    @tracked("bytes")
    def track_memory(self, case, library):
        return memory_rise(lambda: self.interval(case, library))

    @tracked("width of the interval")
    def track_quality(self, case, library):
        return float(np.ptp(self.interval(case, library)))
