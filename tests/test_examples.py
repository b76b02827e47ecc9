import runpy
import sys
import tempfile

import matplotlib
import matplotlib.pyplot as plt
import pytest

from tests.support import ROOT

matplotlib.use("agg")
ARGUMENTS = {"demo.py": ["--rows", "1500"]}
WITHOUT_A_PLOT = {"demo.py", "text_features.py"}


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "examples").glob("*.py")))
def test_an_example_reports_and_leaves_only_its_plot(name, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SKMLX_DATA_DIR", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("a window would block the script"))
    monkeypatch.setattr(sys, "argv", [name, *ARGUMENTS.get(name, [])])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    plt.close("all")
    printed, files = capsys.readouterr().out, [path for path in tmp_path.rglob("*") if path.is_file()]
    assert printed
    assert len(files) == (name not in WITHOUT_A_PLOT)
    assert all(path.parent != tmp_path and f"Plot: {path}" in printed for path in files)
    assert f"examples/{name}" in (ROOT / "docs" / "examples.md").read_text()
