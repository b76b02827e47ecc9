"""A whole process that imports one family, fits a small model and uses it: with the kernel cache, and without."""

import os
import subprocess
import sys
import tempfile

from .common import Benchmark

TABLE = "import numpy as np; X = np.random.default_rng(0).random((500, 20)); y = (X[:, 0] > X[:, 1]).astype(int)"
CASES = {  # the module, the name, and its use
    "boosting": ("ensemble", "HistGradientBoostingClassifier", "().fit(X, y).predict(X)"),
    "trees": ("ensemble", "RandomForestClassifier", "().fit(X, y).predict(X)"),
    "linear": ("linear_model", "LogisticRegression", "().fit(X, y).predict(X)"),
    "kernel machines": ("svm", "SVC", "().fit(X, y).predict(X)"),
    "neighbours": ("neighbors", "KNeighborsClassifier", "().fit(X, y).predict(X)"),
    "k-means": ("cluster", "KMeans", "().fit(X).predict(X)"),
    "hierarchy": ("cluster", "AgglomerativeClustering", "().fit(X)"),
    "densities": ("neighbors", "KernelDensity", "().fit(X).score(X)"),
    "mixtures": ("mixture", "GaussianMixture", "(2).fit(X).predict(X)"),
    "decomposition": ("decomposition", "PCA", "(2).fit(X).transform(X)"),
    "naive Bayes": ("naive_bayes", "GaussianNB", "().fit(X, y).predict(X)"),
    "perceptrons": ("neural_network", "MLPClassifier", "(max_iter=20).fit(X, y).predict(X)"),
    "scaling": ("preprocessing", "StandardScaler", "().fit_transform(X)"),
    "text": ("feature_extraction.text", "TfidfVectorizer", "().fit_transform(map(str, X))"),
    "metrics": ("metrics", "f1_score", "(y, y[::-1])"),
}


def run(case, library, **environment):
    module, name, use = CASES[case]
    code = f"{TABLE}; from {library}.{module} import {name}; {name}{use}"
    subprocess.run([sys.executable, "-P", "-W", "ignore", "-c", code], env=os.environ | environment, check=True)


class WarmStart(Benchmark):
    params, repeat = [list(CASES), ["skmlx", "sklearn"]], 1

    def setup(self, case, library):
        if library == "skmlx":
            run(case, library)  # fills the cache

    def time_process(self, case, library):
        run(case, library)


class ColdStart(Benchmark):
    """scikit-learn has no cache, so its warm start is the one to compare with."""

    params, repeat = [list(CASES), ["skmlx"]], 1

    def time_process(self, case, library):
        with tempfile.TemporaryDirectory() as empty:
            run(case, library, SKMLX_CACHE_DIR=empty)
