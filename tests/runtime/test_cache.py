"""Fresh processes, on a copy of the runtime with a kernel whose helper and constant live in other files."""

import shutil

import pytest

from tests.support import ROOT, run_python

SOURCES = {
    "constant": "STEP = 1",
    "callee": """
from skmlx._runtime.jit import helper
from skmlx.constant import STEP
@helper
def step(x): return x + STEP""",
    "caller": """
from skmlx import (
    callee,
)
from skmlx._runtime.jit import kernel
@kernel
def run(x): return callee.step(x)
print(run(10), "loaded" if run.stats.cache_hits else "compiled")""",
}


@pytest.fixture
def project(tmp_path):
    shutil.copytree(ROOT / "skmlx/_runtime", tmp_path / "skmlx/_runtime")
    for name, source in (SOURCES | {"__init__": ""}).items():
        (tmp_path / f"skmlx/{name}.py").write_text(source)
    return tmp_path


def run(project, cache="cache", **environment):
    arguments = "-B", "-P", "-m", "skmlx.caller"
    return run_python(*arguments, PYTHONPATH=project, SKMLX_CACHE_DIR=project / cache, **environment).strip()


def test_code_is_reused_until_a_source_a_flag_or_the_file_changes(project):
    assert [run(project), run(project)] == ["11 compiled", "11 loaded"]
    (project / "skmlx/constant.py").write_text("STEP = 2")
    assert run(project) == "12 compiled"
    (entry,) = (project / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert [run(project), run(project)] == ["12 compiled", "12 loaded"]
    assert run(project, NUMBA_BOUNDSCHECK=1) == "12 compiled"


def test_loading_leaves_numbas_library_unimported(project):
    (project / "skmlx/caller.py").write_text("""
import sys, numpy as np
from skmlx._runtime.jit import kernel
@kernel
def run(x): return x.view(np.int64)[0] + int(x[1])
print(run(np.arange(2.0)), "numba.np.arrayobj" in sys.modules)""")
    assert [run(project), run(project)] == ["1 True", "1 False"]


def test_a_folder_that_cannot_be_made_is_no_error(project):
    assert run(project, cache="skmlx/constant.py/cache") == "11 compiled"
