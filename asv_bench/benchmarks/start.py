"""A whole process that imports one family, fits a small model and uses it: with the kernel cache, and without."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import scratch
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


def run(case, library, cache):
    module, name, use = CASES[case]
    code = f"{TABLE}; from {library}.{module} import {name}; {name}{use}"
    environment = os.environ | {"SKMLX_CACHE_DIR": str(cache.absolute())}
    subprocess.run([sys.executable, "-P", "-W", "ignore", "-c", code], env=environment, check=True)


class _Start(Benchmark):
    """Each family has a kernel cache of its own, which the cold start leaves for the warm one."""

    repeat = 1

    def setup(self, case, library):
        self.spare = tempfile.TemporaryDirectory()
        self.cache = scratch.path("kernels", case) if scratch.FOLDER.is_dir() else Path(self.spare.name, "kernels")


class ColdStart(_Start):
    """scikit-learn has no cache, so its warm start is the one to compare with."""

    params = [list(CASES), ["skmlx"]]

    def time_process(self, case, library):
        shutil.rmtree(self.cache, ignore_errors=True)
        run(case, library, self.cache)


class WarmStart(_Start):
    params = [list(CASES), ["skmlx", "sklearn"]]

    def setup(self, case, library):
        super().setup(case, library)
        if library == "skmlx" and not self.cache.exists():
            run(case, library, self.cache)

    def time_process(self, case, library):
        run(case, library, self.cache)
