"""The GPU paths, checked on a machine without one."""

import pytest

from tests.support import ROOT, run_python

pytest.importorskip("numba_cuda")


def test_every_kernel_runs_in_the_simulator_and_compiles_to_ptx(tmp_path):
    report = run_python(
        "-m",
        "pytest",
        "-q",
        "-m",
        "gpu and not slow",
        ROOT / "tests/cuda",
        NUMBA_ENABLE_CUDASIM=1,
        SKMLX_TEST_LAUNCHES=tmp_path,
    )
    assert " passed" in report
    compiled = run_python(ROOT / "tests/compile_launches.py", tmp_path)
    assert compiled.count("compiled") == len(list(tmp_path.iterdir()))
