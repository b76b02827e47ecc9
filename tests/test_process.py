"""The package as a whole: its command line, its patch, and boosters under threads, forks, signals and cold caches."""

import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn.ensemble

import skmlx
from skmlx.ensemble import HistGradientBoostingClassifier, XGBRegressor
from tests.support import ROOT, run_python

X = np.random.default_rng(0).normal(size=(50_000, 4))


def fit_and_predict(seed=0):
    return XGBRegressor(n_estimators=5, subsample=0.9, random_state=seed, n_jobs=2).fit(X, X[:, 0]).predict(X)


def test_several_threads_fit_and_predict_at_once():
    shared = XGBRegressor(n_estimators=5, n_jobs=2).fit(X, X[:, 1])
    with ThreadPoolExecutor(4) as pool:
        fits, predictions = list(pool.map(fit_and_predict, range(4))), list(pool.map(shared.predict, [X] * 8))
    np.testing.assert_array_equal(fits, [fit_and_predict(seed) for seed in range(4)])
    np.testing.assert_array_equal(predictions, [shared.predict(X)] * 8)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_forked_child_can_fit():
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit_and_predict).get(300), expected)


SEARCH = """
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from skmlx.ensemble import XGBClassifier
search = GridSearchCV(XGBClassifier(n_estimators=5), {"max_depth": [1, 2]}, n_jobs=2, error_score="raise")
print(search.fit(*load_iris(return_X_y=True)).cv_results_["mean_test_score"])
"""


def test_a_parallel_search_fills_a_cold_cache_and_survives_damage_to_it(tmp_path):
    cold = run_python("-c", SEARCH, SKMLX_CACHE_DIR=tmp_path)
    assert all(float(score) > 0.9 for score in cold.strip("[]\n").split())
    smallest = sorted(tmp_path.iterdir(), key=lambda path: path.stat().st_size)  # the quickest to compile again
    smallest[0].write_bytes(b"")
    smallest[1].write_bytes(smallest[1].read_bytes()[:500])
    smallest[2].write_bytes(smallest[3].read_bytes())
    assert run_python("-c", SEARCH, SKMLX_CACHE_DIR=tmp_path) == cold


def test_a_search_needs_no_writable_cache():
    serial = SEARCH.replace("n_jobs=2", "n_jobs=1")
    assert run_python("-c", serial, SKMLX_CACHE_DIR=ROOT / "README.md/cache") == run_python("-c", serial)


ENDLESS = """
import signal, time, numpy as np
from skmlx.ensemble import XGBRegressor
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(200_000, 20))
XGBRegressor(n_estimators=1).fit(X[:99], X[:99, 0])
try:
    print("fitting", flush=True)
    XGBRegressor(n_estimators=10**6, max_depth=0, n_jobs=2).fit(X, np.sin(1e6 * X[:, 0]))
except KeyboardInterrupt:
    print(XGBRegressor(n_estimators=20, n_jobs=2).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99)
"""


def test_ctrl_c_stops_a_fit_and_leaves_the_pool_usable():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, text=True, cwd=ROOT) as child:
        try:
            assert child.stdout.readline() == "fitting\n"
            time.sleep(1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=300)[0] == "True\n"
        finally:
            child.kill()


def test_the_patch_swaps_namesakes_and_is_undone():
    original = sklearn.ensemble.HistGradientBoostingClassifier
    skmlx.patch_sklearn()
    skmlx.patch_sklearn()
    try:
        assert sklearn.ensemble.HistGradientBoostingClassifier is HistGradientBoostingClassifier
        assert not hasattr(sklearn.ensemble, "XGBRegressor")
    finally:
        skmlx.unpatch_sklearn()
    assert sklearn.ensemble.HistGradientBoostingClassifier is original


def test_importing_touches_no_gpu_and_asking_for_one_never_falls_back():
    code = """
import sys, skmlx
skmlx.patch_sklearn()
print([name for name in sys.modules if name.startswith(("cupy", "numba.cuda.", "skmlx._runtime.cuda"))])
try:
    skmlx.ensemble.XGBRegressor(device="cuda").fit([[0]], [0])
except RuntimeError as error:
    print(error)
"""
    loaded, error = run_python("-c", code, CUDA_VISIBLE_DEVICES="").splitlines()
    assert (loaded, error.endswith(", or set device='cpu'.")) == ("[]", True)


def test_info_names_versions_threads_cache_and_gpu(tmp_path):
    lines = dict(
        line.split(maxsplit=1)
        for line in run_python("-m", "skmlx", "info", SKMLX_CACHE_DIR=tmp_path, OMP_NUM_THREADS=1).splitlines()
    )
    assert (lines["skmlx"], lines["threads"], lines["cache"]) == (
        skmlx.__version__,
        "1",
        f"{tmp_path} (0 kernels, 0.0 MB)",
    )
    assert {"numba", "scikit-learn", "gpu"} < set(lines)


@pytest.mark.slow
def test_after_warming_up_a_search_compiles_nothing(tmp_path):
    assert run_python("-m", "skmlx", "warmup", "--only", "boosting", SKMLX_CACHE_DIR=tmp_path).startswith("boosting")
    compiled = set(tmp_path.iterdir())
    run_python("-c", SEARCH, SKMLX_CACHE_DIR=tmp_path)
    assert set(tmp_path.iterdir()) == compiled


@pytest.mark.slow
def test_a_wheel_works_outside_the_checkout(tmp_path, monkeypatch):
    run_python("-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, f"git+{ROOT.as_uri()}")
    run_python("-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl"))
    monkeypatch.chdir(tmp_path)
    assert str(tmp_path) in run_python(
        "-c", f"{SEARCH}import skmlx; print(skmlx.__file__)", PYTHONPATH=tmp_path / "site"
    )
