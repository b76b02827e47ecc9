"""One row of the survey: which rows there are, and the call that each stands for."""

import contextlib
import functools
import inspect
from typing import NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from ..benchmarks.common import first_rows
from . import data
from .counterparts import find
from .subjects import SUBJECTS

WIDTHS = {"narrow": 4, "medium": 20, "wide": 200}
SIZES = ("small", "usual", "large")
USES = ("predict", "transform", "kneighbors", "score_samples", "predict_proba", "decision_function", "score")
TRAINING = ("fit", "partial_fit", "fit_transform", "pipeline", "search")


class Cell(NamedTuple):
    subject: str
    way: str
    container: str = "numpy"
    size: str = "usual"
    variant: str = "default"
    width: str = "medium"

    def __str__(self):
        return "/".join(self)

    @property
    def n_rows(self):
        usual = SUBJECTS[self.subject].rows // (3 if self.width == "wide" else 1)
        return {"small": 150, "usual": usual, "large": 10 * usual}[self.size]


def plan(name):
    """Every way at every size, and then one factor at a time. Rows that share a fitted model are adjacent."""
    subject, ours = SUBJECTS[name], find("skmlx", name)
    if not inspect.isclass(ours):
        containers = ["pandas", "polars", *(["list"] if "pairs" in subject.data else ["float32", "csr"])]
        containers *= subject.data != "tagged"
        yield from (Cell(name, "call", size=size) for size in SIZES)
        yield from (Cell(name, "call", container, size) for container in containers for size in SIZES[:2])
        yield from (Cell(name, "call", variant=variant) for variant in subject.variants)
        return
    model = ours(**subject.base)
    uses = [way for way in USES if hasattr(model, way)]
    main = ["fit", *uses[:1]]
    one_row = ["one_row"] if uses else []
    others = [way for way in TRAINING[1:3] if hasattr(model, way)]
    for size in SIZES:
        ways = main if size == "large" else ["fit", *uses, *one_row, *others]
        yield from (Cell(name, way, size=size) for way in ways)
    yield Cell(name, "pipeline")
    if "score" in uses:
        yield Cell(name, "search", size="small")
    if subject.data == "texts":
        containers = ["pandas", "polars"]
    else:
        containers = ["fortran", "float32", "fortran32", "pandas", "pandas-mixed", "polars"]
        containers += ["csr"] * (get_tags(model).input_tags.sparse and name != "StandardScaler")
        yield from (Cell(name, way, width=width) for width in ("narrow", "wide") for way in main)
    for container in containers:
        is_array = container.startswith("f")
        yield from (Cell(name, way, container) for way in main + one_row * (not is_array))
        yield from (Cell(name, way, container, "small") for way in main if container in ("pandas", "csr"))
    yield from (Cell(name, way, variant=variant) for variant in subject.variants for way in main)
    if name == "StandardScaler":
        yield from (Cell(name, way, "csr", variant="uncentred") for way in main + one_row)


def _settings(cell):
    subject = SUBJECTS[cell.subject]
    parameters = subject.base | ({} if cell.variant == "default" else subject.variants[cell.variant])
    return parameters.pop("data", subject.data), parameters.pop("weighted", False), parameters


@functools.lru_cache(2)
def _held(kind, n_rows, width, container):
    """The training part and the test part, which are as large as each other."""
    X, y = data.make(kind, 2 * n_rows, WIDTHS[width], container == "csr")
    parts = slice(n_rows), slice(n_rows, None)
    return [data.CONTAINERS[container](X[part], None if y is None else y[part]) for part in parts]


def _build(cell, library, n_jobs):
    """The estimator or function with its parameters, the data, and the keywords that go with the training data."""
    kind, is_weighted, parameters = _settings(cell)
    found = find(library, cell.subject)
    accepted = inspect.signature(found).parameters
    extras = {"random_state": 0} | ({} if n_jobs is None else {"n_jobs": n_jobs})
    parameters |= {name: value for name, value in extras.items() if name in accepted or library == "xgboost"}
    weights = {"sample_weight": np.random.default_rng(0).gamma(2, size=cell.n_rows)} if is_weighted else {}
    return functools.partial(found, **parameters), _held(kind, cell.n_rows, cell.width, cell.container), weights


def thread_settings(cell, library):
    """A peer that is serial by default is timed on every core too, except where that is sure to lose or to win."""
    found = find(library, cell.subject)
    if library in ("skmlx", "xgboost") or "n_jobs" not in inspect.signature(found).parameters:
        return [None]
    if cell.size == "small" or cell.way == "one_row" or cell.subject == "LogisticRegression":
        return [None]
    return [-1] if cell.size == "large" and cell.way in TRAINING else [None, -1]


_fitted = {}


def call_of(cell, library, n_jobs):
    """What to time, or None if the library has no such method."""
    make, ((X, y), (X_test, y_test)), weights = _build(cell, library, n_jobs)
    if cell.way == "call":
        return functools.partial(make, *([X] if y is None else [X, y]), **weights)
    model, key = make(), (library, n_jobs, cell._replace(way="fit"))
    if cell.way == "fit":
        for stale in [other for other in _fitted if other[2] != key[2]]:
            del _fitted[stale]
        return lambda: _fitted.__setitem__(key, make().fit(X, y, **weights))
    if cell.way in ("pipeline", "search"):
        return hasattr(model, "get_params") and _composite(cell.way, model, X, y, X_test)
    method = next(way for way in USES if hasattr(find("skmlx", cell.subject)(), way)) if cell.way == "one_row" else None
    if not hasattr(model, method := method or cell.way):
        return None
    if cell.way in TRAINING:
        needs_classes = method == "partial_fit" and is_classifier(model)
        call = functools.partial(getattr(model, method), X, y, **({"classes": np.unique(y)} if needs_classes else {}))
        if method == "partial_fit":
            call()  # the later calls are the usual ones
        return call
    if key not in _fitted:
        _fitted[key] = model.fit(X, y, **weights)
    arguments = {"one_row": [X_test[:1]], "score": [X_test, y_test]}.get(cell.way, [X_test])
    return functools.partial(getattr(_fitted[key], method), *arguments)


def _composite(way, model, X, y, X_test):
    if way == "search":
        name, value = next((name, value) for name, value in model.get_params().items() if name != "n_jobs")
        return functools.partial(GridSearchCV(model, {name: [value]}, cv=3, error_score="raise").fit, X, y)
    pipeline = make_pipeline(FunctionTransformer(), model)

    def fit_and_use():
        pipeline.fit(X, y)
        with contextlib.suppress(StopIteration):
            getattr(pipeline, next(way for way in USES if hasattr(pipeline, way)))(X_test)

    return fit_and_use


def quality(cell, library, n_jobs):
    """The held-out score of the model that a timed `fit` left, where it has one."""
    model = _fitted.get((library, n_jobs, cell))
    if not hasattr(model, "score") or cell.subject == "PCA":  # whose score is slow, and fails on sparse rows
        return None
    X_test, y_test = _build(cell, library, n_jobs)[1][1]
    return float(model.score(X_test[:500], first_rows(y_test, 500)))
