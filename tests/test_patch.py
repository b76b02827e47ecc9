"""Unchanged scripts and notebooks: `python -m skmlx run`, `%load_ext skmlx` and `patch_sklearn`."""

import copy
import inspect
import os
import pickle
import signal
import subprocess
import sys

import joblib
import numpy as np
import pytest
import sklearn.ensemble
import sklearn.linear_model
import sklearn.metrics
import sklearn.naive_bayes
from IPython.core.interactiveshell import InteractiveShell
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators
from traitlets.config import Config

import skmlx.linear_model
from skmlx._patch import namesakes
from tests.support import ROOT, run_python
from tests.upstream.harness import patched

X, y = load_iris(return_X_y=True)

SELF_PORTRAIT = """
import atexit, pickle, sys
class Local: pass
print(__name__, __file__, __package__, __spec__ and __spec__.name, sys.argv, sys.path, sorted(globals()))
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Local()))) is Local))
def fail():
    raise ValueError("mine")
exec(sys.argv[1])
"""

WORKERS = """
import multiprocessing
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
import helper

def library(_):
    return GaussianNB.__module__

if __name__ == "__main__":
    X, y = load_iris(return_X_y=True)
    alone, shared = (cross_val_predict(helper.Mine(), X, y, method="predict_proba", n_jobs=n) for n in (1, 2))
    print((alone == shared).all(), *helper.libraries())
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(library, [0]))
"""

HELPER = """
from joblib import Parallel, delayed
from sklearn.naive_bayes import GaussianNB

class Mine(GaussianNB): pass

def library():
    return Mine.__base__.__module__

def libraries():
    return {library(), *Parallel(2)(delayed(library)() for _ in range(2))}
"""


def outcome(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["app/__main__.py", "fail()", "--help", "-m", "--", "run"], 1),
        (["-m", "app", "sys.exit(7)", "-h"], 7),
        slow(["app", "pass"], 0),
        slow(["./app/__main__.py", "--"], 1),
        slow(["-m", "app", "fail()"], 1),
        slow(["app/__main__.py", "sys.exit('why')"], 1),
        slow(["app/__main__.py", "raise KeyboardInterrupt"], -signal.SIGINT),
        slow(["broken.py"], 1),
    ],
)
def test_a_script_cannot_tell_run_from_python(command, status, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__main__.py").write_text(SELF_PORTRAIT)
    (tmp_path / "broken.py").write_text("x = = 1\n")
    expected = outcome(tmp_path, *command)
    assert expected[0] == status
    assert outcome(tmp_path, "-m", "skmlx", "run", *command) == expected


def test_a_missing_script_is_named(tmp_path):
    status, _, message = outcome(tmp_path, "-m", "skmlx", "run", "absent.py")
    assert status == 2
    assert "absent.py" in message
    assert "Traceback" not in message


def test_workers_are_patched_too(tmp_path):
    (tmp_path / "script.py").write_text(WORKERS)
    (tmp_path / "helper.py").write_text(HELPER)
    printed = run_python("-m", "skmlx", "run", tmp_path / "script.py")
    assert printed.split() == ["True", "skmlx.naive_bayes", "skmlx.naive_bayes"]


@pytest.mark.slow
def test_workers_that_joblib_kept_follow_the_patch():
    def libraries():
        task = joblib.delayed(lambda: __import__("sklearn.svm").svm.SVC.__module__.partition(".")[0])
        return set(joblib.Parallel(2)(task() for _ in range(4)))

    assert libraries() == {"sklearn"}
    with patched():
        assert libraries() == {"skmlx"}
    assert libraries() == {"sklearn"}


def test_the_extension_loads_reloads_and_unloads(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell takes it over
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    theirs, ours = sklearn.linear_model.Ridge, skmlx.linear_model.Ridge
    try:
        for magic, expected in [("load_ext", ours), ("reload_ext", ours), ("unload_ext", theirs)]:
            shell.run_cell(f"%{magic} skmlx\nfrom sklearn.linear_model import Ridge").raise_error()
            assert shell.user_ns["Ridge"] is expected
    finally:
        skmlx.unpatch_sklearn()


def test_unpatching_leaves_no_trace():
    namesakes()
    modules = [module for path, module in sys.modules.items() if path.startswith(("sklearn.", "multiprocessing."))]
    before = [dict(vars(module)) for module in modules]
    with patched():
        pass
    for module, names in zip(modules, before, strict=True):
        assert all(vars(module)[name] is value for name, value in names.items())


def test_the_patch_imports_no_extra():
    code = "import sys, skmlx; skmlx.patch_sklearn(); print({'dask', 'skmlx.dask', 'xgboost'} & set(sys.modules))"
    assert run_python("-c", code).strip() == "set()"


def test_isinstance_holds_for_real_models_only_under_the_patch():
    forest, path = sklearn.ensemble.RandomForestClassifier(), sklearn.linear_model.LogisticRegressionCV()
    with patched():

        class Mine(sklearn.ensemble.RandomForestClassifier):
            pass

        assert isinstance(forest, sklearn.ensemble.RandomForestClassifier)
        assert isinstance(path, sklearn.linear_model.LogisticRegression)
        assert issubclass(type(path), sklearn.linear_model.LogisticRegression)
        assert not isinstance(forest, (Mine, sklearn.ensemble.RandomForestRegressor))
    assert not isinstance(path, skmlx.linear_model.LogisticRegression)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (sklearn.naive_bayes.GaussianNB(var_smoothing=0.1), X),
        (KernelRidge(kernel="rbf"), X),
        (sklearn.ensemble.RandomForestClassifier(3), X),
        (
            make_pipeline(TfidfVectorizer(), sklearn.naive_bayes.MultinomialNB()),
            [f"w{a} w{b}" for a, b in X[:, :2] * 10],
        ),
    ],
)
def test_real_models_load_copy_and_save_under_the_patch(model, rows, tmp_path):
    saved = pickle.dumps(model.fit(rows, y))
    joblib.dump(model, tmp_path / "model")
    with patched():
        loaded = pickle.loads(saved)
        saved_again = pickle.dumps(loaded)
        copies = [loaded, copy.copy(loaded), copy.deepcopy(loaded), joblib.load(tmp_path / "model")]
        for other in [*copies, pickle.loads(saved_again)]:
            assert type(other) is type(model)
            assert vars(other).keys() == vars(model).keys()
            assert_allclose(other.predict(rows), model.predict(rows))
        assert type(clone(loaded).fit(rows, y)) is type(model)
    assert b"skmlx" not in saved_again
    assert_allclose(pickle.loads(saved_again).predict(rows), model.predict(rows))


def test_a_model_saved_under_the_patch_loads_without_it():
    with patched():
        model = sklearn.naive_bayes.GaussianNB().fit(X, y)
        saved = pickle.dumps(model)
    assert_array_equal(pickle.loads(saved).predict_proba(X), model.predict_proba(X))


def test_the_state_of_a_real_subclass_is_refused():
    class Mine(skmlx.linear_model.Ridge):
        pass

    with patched(), pytest.raises(ValueError, match="without the patch"):
        Mine().__setstate__({"coef_": np.ones(2)})


@pytest.mark.parametrize("name", ["RandomForestClassifier", "HistGradientBoostingClassifier"])
def test_a_subclass_may_write_its_own_getstate(name):
    with patched():

        class Mine(getattr(sklearn.ensemble, name)):
            def __getstate__(self):
                return dict(vars(self))

        model = Mine().fit(X, y)
        expected = model.predict_proba(X)
        assert_array_equal(copy.deepcopy(model).predict_proba(X), expected)


def test_wrappers_default_to_our_estimators():
    with patched():
        defaults = [
            sklearn.ensemble.BaggingClassifier(n_estimators=1).fit(X, y).estimators_[0],
            sklearn.ensemble.AdaBoostRegressor(n_estimators=1).fit(X, y).estimators_[0],
            sklearn.ensemble.StackingClassifier([("nb", sklearn.naive_bayes.GaussianNB())]).fit(X, y).final_estimator_,
            CalibratedClassifierCV(cv=2).fit(X, y).calibrated_classifiers_[0].estimator,
        ]
    assert {type(model).__module__.partition(".")[0] for model in defaults} == {"skmlx"}


@pytest.mark.parametrize(("ours", "theirs"), [pytest.param(*row[2:], id=row[1]) for row in namesakes()])
def test_arguments_mean_the_same_by_position_and_by_name(ours, theirs):
    methods = [name for name, _ in inspect.getmembers(theirs, inspect.isfunction) if not name.startswith("_")]
    for mine, other in [(ours, theirs), *((getattr(ours, name), getattr(theirs, name)) for name in methods)]:
        found, expected = (inspect.signature(function).parameters.values() for function in (mine, other))
        in_order = [[p.name for p in given if p.kind is p.POSITIONAL_OR_KEYWORD] for given in (found, expected)]
        assert in_order[0][: len(in_order[1])] == in_order[1]
        if not any(p.kind is p.VAR_KEYWORD for p in found):
            assert {p.name for p in expected if p.kind is not p.VAR_KEYWORD} <= {p.name for p in found}


def test_all_estimators_lists_each_name_once():
    names = [name for name, _ in all_estimators()]
    with patched():
        assert [name for name, _ in all_estimators()] == names


def test_a_metric_is_refused_as_a_scorer():
    with patched(), pytest.raises(ValueError, match="make_scorer"):
        cross_val_score(sklearn.naive_bayes.GaussianNB(), X, y, scoring=sklearn.metrics.accuracy_score)
