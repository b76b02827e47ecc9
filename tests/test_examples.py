import runpy
import sys

import matplotlib
import pytest

from tests.support import ROOT

matplotlib.use("agg")
ARGUMENTS = {"demo.py": ["--rows", "1500"]}


@pytest.mark.filterwarnings("ignore:.*non-interactive")
@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "examples").glob("*.py")))
def test_an_example_runs_and_reports(name, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, *ARGUMENTS.get(name, [])])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    assert capsys.readouterr().out
