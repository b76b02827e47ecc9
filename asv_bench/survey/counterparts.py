"""Each library's way to do a subject. One that wraps other estimators is a single call that fits and uses it."""

import functools
import importlib
import itertools

import joblib
import numpy as np
from scipy import sparse, stats
from sklearn import ensemble, metrics
from sklearn.utils import _safe_indexing

from .subjects import SUBJECTS

GRIDS = {
    "Ridge": {"alpha": [0.01, 0.1, 1, 10, 100]},
    "KNeighborsRegressor": {"n_neighbors": [1, 3, 5, 9, 15]},
    "DecisionTreeRegressor": {"min_samples_leaf": [1, 3, 5, 9, 15]},
}
WINDOW, VECTORS = 2, dict(vector_size=32, epochs=1, min_count=2)


def _namesake(library, name):
    return getattr(importlib.import_module(f"{library}.{SUBJECTS[name].module}"), name)


_ours = functools.partial(_namesake, "skmlx")


def _agreement(a, b, axis):
    return np.mean(a == b, axis=axis)


def _bootstrap(y, guess, n_resamples):
    return stats.bootstrap((y, guess), _agreement, paired=True, method="percentile", n_resamples=n_resamples)


def _paired_bootstrap(y, guess, n_resamples):
    gains = (np.asarray(guess) == np.asarray(y)) - 1.0
    return stats.bootstrap((gains,), np.mean, method="percentile", n_resamples=n_resamples)


def _permutation_test(y, guess, n_resamples, other=None):
    y = np.asarray(y)
    return stats.permutation_test(
        (guess, y if other is None else other),
        lambda a, b, axis: _agreement(a, y, axis) - _agreement(b, y, axis),
        permutation_type="samples",
        n_resamples=n_resamples,
    )


def _rivals(y, guess):
    return {"guess": guess, "truth": y, "backwards": guess[::-1]}


def _compare_models(y, guess, n_resamples):
    rivals = _rivals(y, guess).values()
    intervals = [_bootstrap(y, rival, n_resamples) for rival in rivals]
    return intervals, [_permutation_test(y, a, n_resamples, b) for a, b in itertools.combinations(rivals, 2)]


def _search(library, name, X, y, model="Ridge", n_jobs=None, **options):
    search = _namesake(library, name)(_namesake(library, model)(), GRIDS[model], cv=3, n_jobs=n_jobs, **options)
    return search.fit(X, y).predict(X)


def _our_bias_and_variance(X, y, n_rounds):
    return _ours("bias_variance_decomposition")(_ours("DecisionTreeRegressor")(), X, y, X, y, n_rounds=n_rounds)


def _bagged_bias_and_variance(X, y, n_rounds, n_jobs=None):
    trees = ensemble.RandomForestRegressor(n_rounds, n_jobs=n_jobs).fit(X, y).estimators_
    errors = np.array([tree.predict(X) for tree in trees]) - np.asarray(y)
    return np.mean(errors**2), np.mean(errors.mean(axis=0) ** 2), errors.var(axis=0).mean()


def _teacher_and_student(library, n_jobs):
    teacher = _namesake(library, "RandomForestClassifier")(10, min_samples_leaf=5, n_jobs=n_jobs, random_state=0)
    return teacher, _namesake(library, "DecisionTreeClassifier")(max_leaf_nodes=32, random_state=0)


def _our_distillation(X, y):
    return _ours("DistilledClassifier")(*_teacher_and_student("skmlx", None)).fit(X, y).predict(X)


def _distillation(X, y, n_jobs=None):
    teacher, student = _teacher_and_student("sklearn", n_jobs)
    soft = sparse.coo_array(teacher.fit(X, y).predict_proba(X))
    return student.fit(_safe_indexing(X, soft.row), teacher.classes_[soft.col], sample_weight=soft.data).predict(X)


def _gensim_vectors(sentences, **parameters):
    train = importlib.import_module("gensim.models").Word2Vec
    return train(sentences, sg=1, workers=joblib.cpu_count(), **parameters).wv


class _Gensim:
    def __init__(self, **parameters):
        self.parameters = parameters

    def fit(self, X, y):
        _gensim_vectors([text.lower().rstrip(".").split() for text in X], **self.parameters)
        return self


def _our_tagging(X, y):
    return _ours("WindowTagger")(_ours("Word2Vec")(**VECTORS), _ours("RidgeClassifier")(), WINDOW).fit(X, y).predict(X)


def _tagging(X, y):
    words = _gensim_vectors(X, **VECTORS)
    vectors = np.vstack([words.vectors, np.zeros_like(words.vectors[:1])])

    def windows():
        padded = (
            [-1] * WINDOW + [words.key_to_index.get(token, -1) for token in tokens] + [-1] * WINDOW for tokens in X
        )
        rows = [row[start : start + 2 * WINDOW + 1] for row in padded for start in range(len(row) - 2 * WINDOW)]
        return vectors[rows].reshape(len(rows), -1)

    return _namesake("sklearn", "RidgeClassifier")().fit(windows(), list(itertools.chain(*y))).predict(windows())


# Where a library's version is not found under our own path and name, or takes other arguments.
COUNTERPARTS = {
    ("skmlx", "entropy"): lambda p, q: _ours("entropy")(p),
    ("skmlx", "permutation_test"): lambda y, guess, **k: _ours("permutation_test")(y, guess, y, **k),
    ("skmlx", "paired_bootstrap_test"): lambda y, guess, **k: _ours("paired_bootstrap_test")(y, guess, y, **k),
    ("skmlx", "compare_models"): lambda y, guess, **k: _ours("compare_models")(y, _rivals(y, guess), **k),
    ("skmlx", "bias_variance_decomposition"): _our_bias_and_variance,
    ("skmlx", "DistilledClassifier"): _our_distillation,
    ("skmlx", "WindowTagger"): _our_tagging,
    **{
        (library, name): functools.partial(_search, library, name)
        for library in ("skmlx", "sklearn")
        for name in ("GridSearchCV", "RandomizedSearchCV")
    },
    ("sklearn", "mutual_information"): metrics.mutual_info_score,
    ("sklearn", "bias_variance_decomposition"): _bagged_bias_and_variance,
    ("sklearn", "DistilledClassifier"): _distillation,
    ("scipy", "entropy"): lambda p, q: stats.entropy(p),
    ("scipy", "kl_divergence"): stats.entropy,
    ("scipy", "cross_entropy"): lambda p, q: stats.entropy(p) + stats.entropy(p, q),
    ("scipy", "pearson"): stats.pearsonr,
    ("scipy", "spearman"): stats.spearmanr,
    ("scipy", "kendall"): stats.kendalltau,
    ("scipy", "bootstrap_ci"): _bootstrap,
    ("scipy", "paired_bootstrap_test"): _paired_bootstrap,
    ("scipy", "permutation_test"): _permutation_test,
    ("scipy", "compare_models"): _compare_models,
    ("gensim", "Word2Vec"): _Gensim,
    ("gensim", "WindowTagger"): _tagging,
}


def find(library, name):
    """The library's class or function for a subject, or None."""
    if (library, name) in COUNTERPARTS:
        return COUNTERPARTS[library, name]
    if library in ("xgboost", "skglm"):
        is_namesake = name.startswith("XGB") or name in ("Lasso", "ElasticNet")
        return getattr(importlib.import_module(library), name, None) if is_namesake else None
    try:
        found = _namesake(library, name)
    except (ModuleNotFoundError, AttributeError):
        return None
    return found if found.__module__.startswith((library, "daal4py")) else None
